"""Noise laws for a generator's input. Each is a pytree, called as `noise(key, n) -> (n, dim)`."""

import abc
import dataclasses
from collections.abc import Callable, Sequence
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import ndtri
from jax.tree_util import register_dataclass
from numpy.typing import ArrayLike

from isl_jax.losses.inputs import as_count
from isl_jax.losses.slicing import STATIC
from isl_jax.stats.tails import SIDES, estimate_tail
from isl_jax.storage.codec import storable

# Draws stop at e^69, about 1e30, which leaves a network room below the float32 limit.
_LARGEST_LOG = 69.0


class Noise(abc.ABC):
    """A law to draw noise from."""

    @abc.abstractmethod
    def __call__(self, key: Array, n: int, *, stratified: bool = False) -> Array:
        """Draws `(n, dim)` noise.

        With `stratified`, the rows together cover the law more evenly but are not independent.
        """

    def for_each(self, key: Array, rows: int, k: int) -> Array:
        """Draws `(rows, k, dim)` noise."""
        noise = self(key, rows * k)
        return noise.reshape(rows, k, *noise.shape[1:])


def _probabilities(key: Array, n: int, dim: int, stratified: bool) -> tuple[Array, Array]:
    """Draws uniforms as (is in the lower half, distance from that end).

    A float32 uniform can be 0 and cannot be within 6e-8 of 1. This form reaches 1e-10 at both ends.
    """
    bits = jax.random.bits(key, (n, as_count(dim, "dim")), jnp.uint32)
    fraction = ((bits >> 1).astype(float) + 0.5) * 2.0**-31
    lower, tail = (bits & 1) == 1, fraction / 2
    if stratified and n > 1:
        row = jnp.arange(n)
        within = (jnp.minimum(row, n - 1 - row) + fraction[:, 0]) / n
        lower = lower.at[:, 0].set((2 * row < n) ^ (within > 0.5))
        tail = tail.at[:, 0].set(jnp.minimum(within, 1 - within))
    return lower, tail


@storable
@register_dataclass
@dataclasses.dataclass(frozen=True)
class Normal(Noise):
    """Standard normal noise."""

    dim: int = dataclasses.field(default=1, metadata=STATIC)

    def __call__(self, key: Array, n: int, *, stratified: bool = False) -> Array:
        noise = jax.random.normal(key, (n, as_count(self.dim, "dim")))
        if not stratified:
            return noise
        lower, tail = _probabilities(jax.random.fold_in(key, 1), n, 1, stratified)
        return noise.at[:, :1].set(jnp.where(lower, 1, -1) * ndtri(tail))


@storable
@register_dataclass
@dataclasses.dataclass(frozen=True)
class Uniform(Noise):
    """Uniform noise between `low` and `high`."""

    dim: int = dataclasses.field(default=1, metadata=STATIC)
    low: float = -1.0
    high: float = 1.0

    def __call__(self, key: Array, n: int, *, stratified: bool = False) -> Array:
        lower, tail = _probabilities(key, n, self.dim, stratified)
        reach = (self.high - self.low) * tail
        return jnp.where(lower, self.low + reach, self.high - reach)


@storable
@register_dataclass
@dataclasses.dataclass(frozen=True)
class LogNormal(Noise):
    """Noise whose logarithm is normal with the given `mean` and standard deviation `std`."""

    dim: int = dataclasses.field(default=1, metadata=STATIC)
    mean: float = 0.0
    std: float = 1.0

    def __call__(self, key: Array, n: int, *, stratified: bool = False) -> Array:
        logs = self.mean + self.std * Normal(self.dim)(key, n, stratified=stratified)
        return jnp.exp(jnp.minimum(logs, _LARGEST_LOG))


@storable
@register_dataclass
@dataclasses.dataclass(frozen=True)
class GeneralizedPareto(Noise):
    """GPD noise `(U**-ξ - 1) / ξ` (the paper's Definition 3), exponential at ξ = 0.

    Attributes:
        index: The tail index ξ, or one for each dimension. Below 0 the law is bounded.
        dim: The number of dimensions, when `index` is a single number.
        two_sided: Whether to give each draw a random sign. A piecewise-linear network of
            one-sided scalar noise has only one heavy tail.

    Examples:
        >>> GeneralizedPareto((1.0, 0.5))(jax.random.key(0), 3).shape
        (3, 2)
    """

    index: float | Sequence[float] | Array = 1.0
    dim: int = dataclasses.field(default=1, metadata=STATIC)
    two_sided: bool = dataclasses.field(default=True, metadata=STATIC)

    @classmethod
    def matching(cls, data: ArrayLike) -> Self:
        """Two-sided noise with, for each column of `data`, the index of its heavier side."""
        columns = np.asarray(data, float).reshape(np.shape(data)[0], -1).T
        return cls(tuple(max(estimate_tail(x, side).index for side in SIDES) for x in columns))

    def __call__(self, key: Array, n: int, *, stratified: bool = False) -> Array:
        index = jnp.asarray(self.index, float).ravel()
        if 1 not in (self.dim, len(index)) and self.dim != len(index):
            raise ValueError(f"index has {len(index)} values, but dim is {self.dim}.")
        lower, tail = _probabilities(key, n, max(self.dim, len(index)), stratified)
        if self.two_sided:
            sign, hazard = jnp.where(lower, -1, 1), -jnp.log(2 * tail)
        else:
            sign, hazard = jnp.ones(()), -jnp.where(lower, jnp.log1p(-tail), jnp.log(tail))
        growth = jnp.expm1(jnp.minimum(index * hazard, _LARGEST_LOG))
        return sign * jnp.where(index == 0, hazard, growth / jnp.where(index == 0, 1, index))


@storable
@register_dataclass
@dataclasses.dataclass(frozen=True)
class NoiseMixture(Noise):
    """Takes each row from one of several laws of the same dimension, equally or by `weights`."""

    components: Sequence[Noise]
    weights: Sequence[float] | Array | None = None

    def __call__(self, key: Array, n: int, *, stratified: bool = False) -> Array:
        choice_key, *keys = jax.random.split(key, len(self.components) + 1)
        draws = [
            law(k, n, stratified=stratified) for law, k in zip(self.components, keys, strict=True)
        ]
        if len({draw.shape for draw in draws}) != 1:
            raise ValueError(f"components must share a shape, got {[d.shape for d in draws]}.")
        weights = None if self.weights is None else jnp.asarray(self.weights, float)
        choice = jax.random.choice(choice_key, len(draws), (n,), p=weights)
        return jnp.stack(draws)[choice, jnp.arange(n)]


@register_dataclass
@dataclasses.dataclass(frozen=True)
class FunctionNoise(Noise):
    """A user's `draw(key, n)`."""

    draw: Callable[[Array, int], Array] = dataclasses.field(metadata=STATIC)

    def __call__(self, key: Array, n: int, *, stratified: bool = False) -> Array:
        return self.draw(key, n)


NoiseLike = Noise | int | Callable[[Array, int], Array]


def as_noise(noise: NoiseLike) -> Noise:
    """Reads a number as that many standard normals, and a function as `draw(key, n)`."""
    if isinstance(noise, Noise):
        return noise
    return FunctionNoise(noise) if callable(noise) else Normal(as_count(noise, "noise"))
