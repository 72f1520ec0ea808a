"""The networks inside forecasters."""

import math
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from isl_jax.nn.adapters import mode_arguments
from isl_jax.nn.generators import zero_dense
from isl_jax.storage.codec import storable

# Tables and biases see each of their entries rarely, so they take larger steps.
_TABLE_GAIN = 10.0
_RECENT, _BLOCKS = 48, 14


def _call(module: nn.Module, *inputs: Any, train: bool) -> Array:
    return module(*inputs, **mode_arguments(module.__call__, train))


class Past(NamedTuple):
    """What `DirectNetwork` knows. A row is one channel of one window.

    Attributes:
        window: `(rows, lookback)`, centred and scaled.
        summary: `(rows, 2)`, the logarithms of its volatility and of the gap that it ends in.
        channel: `(rows,)`.
        steps: `(steps,)`, the steps of the horizon to forecast.
        phase: `(rows, steps)`, their places in the seasonal cycle.
        table: `(rows, scores)`, the errors at evenly spaced normal scores from -5 to 5.
    """

    window: Array
    summary: Array
    channel: Array
    steps: Array
    phase: Array
    table: Array


@storable
class WindowEncoder(nn.Module):
    """Describes `(rows, lookback)` windows: recent values, block statistics, recent volatility."""

    @nn.compact
    def __call__(self, window: Array) -> Array:
        lookback = window.shape[1]
        size = math.ceil(lookback / _BLOCKS)
        blocks = window[:, lookback % size :].reshape(len(window), -1, size)
        fading = jnp.array([0.0, 0.5, 0.8, 0.95]) ** jnp.arange(lookback)[::-1, None]
        changes = jnp.diff(window, prepend=window[:, :1])
        sizes = [jnp.abs(x) @ (fading / fading.sum(axis=0)) for x in (window, changes)]
        logs = jnp.log(jnp.concatenate([blocks.std(axis=2), *sizes], axis=1) + 0.05)
        return jnp.concatenate(
            [jnp.arcsinh(window[:, -_RECENT:]), blocks.mean(axis=2), logs], axis=1
        )


@storable
class ErrorGenerator(nn.Module):
    """Shifts, scales and bends `(rows, steps)` errors. It starts by leaving them as they are."""

    horizon: int
    kinks: int = 2

    @nn.compact
    def __call__(self, noise: Array, embedding: Array, steps: Array) -> Array:
        zeros = nn.initializers.zeros
        heads = self.param("heads", zeros, (self.horizon, 2, embedding.shape[1]))
        biases = self.param("biases", zeros, (2, 1, self.horizon))
        shift, log_scale = jnp.einsum("rf,skf->krs", embedding, heads[steps])
        whole = zero_dense(2 + 2 * self.kinks)(embedding)[..., None]
        shift += whole[:, 0] + biases[0][:, steps]
        log_scale += whole[:, 1] + _TABLE_GAIN * biases[1][:, steps]
        shape = noise
        for kink in range(self.kinks):
            # Beyond each kink the slope changes by a factor, so the map keeps rising.
            sign, knee = (-1) ** kink, 0.5 + kink // 2 + 0.5 * jnp.tanh(whole[:, 2 + 2 * kink])
            shape += sign * jnp.expm1(whole[:, 3 + 2 * kink]) * nn.relu(sign * shape - knee)
        return shift + jnp.exp(log_scale) * shape


@storable
class DirectNetwork(nn.Module):
    """Maps `(rows, steps)` normal scores to a linear forecast's standardised errors."""

    encoder: nn.Module
    generator: nn.Module
    channels: int
    period: int
    features: int = 64

    @nn.compact
    def __call__(self, scores: Array, past: Past, train: bool) -> tuple[Array, Array]:
        described = _call(self.encoder, past.window, train=train).reshape(len(past.window), -1)
        channel = nn.Embed(self.channels, 8)(past.channel)
        inputs = jnp.concatenate([described, past.summary, channel], axis=1)
        embedding = nn.gelu(nn.Dense(self.features)(inputs))
        dropped = nn.Dropout(0.2, deterministic=not train)(embedding)

        cells = past.table.shape[1] - 1
        place = (scores / 10 + 0.5) * cells
        cell = place.astype(int).clip(0, cells - 1)
        below, above = (jnp.take_along_axis(past.table, cell + i, axis=1) for i in (0, 1))
        noise = jnp.broadcast_to(below + (place - cell) * (above - below), past.phase.shape)
        errors = _call(self.generator, noise, dropped, past.steps, train=train)

        cycle = self.param("cycle", nn.initializers.zeros, (2, self.channels, self.period))
        shift, log_scale = _TABLE_GAIN * cycle[:, past.channel[:, None], past.phase]
        return shift + jnp.exp(log_scale) * errors, embedding


@storable
class PaperGenerator(nn.Module):
    """The paper's section 5.3: BatchNorm on the state, 10 ReLU units, 5% dropout, a dense layer."""

    features: int

    @nn.compact
    def __call__(self, noise: Array, state: Array, train: bool) -> Array:
        state = nn.BatchNorm(use_running_average=not train)(state)
        hidden = nn.relu(nn.Dense(10)(jnp.concatenate([noise, state], axis=1)))
        return nn.Dense(self.features)(nn.Dropout(0.05, deterministic=not train)(hidden))


@storable
class Cell(nn.RNNCellBase):
    """A recurrent cell of `features` units: a GRU, or with `gated` off, one tanh layer."""

    features: int
    gated: bool = True

    @nn.compact
    def __call__(self, carry: Array, inputs: Array) -> tuple[Array, Array]:
        return (nn.GRUCell if self.gated else nn.SimpleCell)(self.features)(carry, inputs)

    @nn.nowrap
    def initialize_carry(self, rng: Array, input_shape: tuple[int, ...]) -> Array:
        return jnp.zeros((*input_shape[:-1], self.features))

    @property
    def num_feature_axes(self) -> int:
        return 1


@storable
class RecurrentNetwork(nn.Module):
    """A recurrent cell over `(batch, time, channels)`, and a generator of the next values."""

    encoder: nn.RNNCellBase
    generator: nn.Module

    def setup(self) -> None:
        self.scanned = nn.RNN(self.encoder, return_carry=True)

    def __call__(self, noise: Array, windows: Array, train: bool) -> tuple[Array, Array]:
        """Teacher forcing. Each window's rows of noise give the values after its last steps."""
        _, states = self.scanned(windows)
        states = states[:, -(len(noise) // len(windows)) :].reshape(len(noise), -1)
        return _call(self.generator, noise, states, train=train), states

    def roll_out(self, noise: Array, windows: Array) -> Array:
        """Maps `(horizon, batch * n, dim)` noise to as many values, feeding each one back in."""
        carry, states = self.scanned(windows)
        paths = noise.shape[1] // len(windows)
        start = jax.tree.map(lambda x: jnp.repeat(x, paths, axis=0), (carry, states[:, -1]))

        def advance(network: Any, now: Any, noise: Array) -> tuple[Any, Array]:
            values = _call(network.generator, noise, now[1], train=False)
            return network.encoder(now[0], values), values

        scan = nn.scan(advance, variable_broadcast=True, split_rngs={"params": False})
        return scan(self, start, noise)[1]
