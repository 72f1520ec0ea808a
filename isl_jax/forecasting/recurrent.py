"""The paper's forecaster (Figure 7): one step at a time, with each sample fed back in."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.tree_util import register_dataclass

from isl_jax.forecasting.design import Design, Timeline, Windows, cut
from isl_jax.forecasting.gaps import carry_forward, steps_since_seen
from isl_jax.losses.slicing import STATIC
from isl_jax.nn.adapters import LinenNetwork
from isl_jax.storage.codec import storable
from isl_jax.training.conditional import Examples
from isl_jax.training.state import TrainState

# Teacher forcing scores this many steps at the end of each window.
SCORED_STEPS = 16


@storable
@register_dataclass
@dataclasses.dataclass(frozen=True)
class Recurrent(Design):
    """Trains a `RecurrentNetwork` with teacher forcing, and rolls it out."""

    lookback: int = dataclasses.field(metadata=STATIC)
    horizon: int = dataclasses.field(metadata=STATIC)

    def timeline(self, encoded: np.ndarray, position: int | None) -> Timeline:
        arrays = np.float32(carry_forward(encoded)), np.float32(encoded)
        return Timeline(*arrays, steps_since_seen(encoded), np.zeros(len(encoded), int))

    def examples(self, key: Array | None, timeline: Timeline, origins: Array) -> Examples:
        count = min(SCORED_STEPS, self.lookback)
        windows = cut(timeline, jnp.zeros_like(origins), origins, self.lookback)
        future = jnp.asarray(timeline.targets)[
            0, (origins[:, None] + jnp.arange(1 - count, 1)).ravel()
        ]
        is_whole = ~jnp.isnan(future).any(axis=1)
        return Examples(future, windows.values, is_whole, jnp.repeat(origins, count))

    def forecast(
        self, key: Array, state: TrainState, windows: Windows, n: int, quantiles: bool
    ) -> Array:
        batch, network = len(windows.values), state.generator.network
        assert isinstance(network, LinenNetwork)
        noise = state.noise.for_each(key, self.horizon, batch * n)
        variables = {"params": state.params, **state.generator.buffers}
        paths: Any = network.module.apply(
            variables, noise, windows.values, method="roll_out", rngs=jax.random.fold_in(key, 1)
        )
        return jnp.reshape(paths, (self.horizon, batch, n, -1)).transpose(3, 1, 0, 2)
