"""Toy distributions with known laws, from the paper's experiments."""

import dataclasses
import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import ArrayLike
from scipy.special import ndtr

from isl_jax.stats.noise import GeneralizedPareto, Uniform

Sampler = Callable[[Array, int], Array]


@dataclasses.dataclass(frozen=True, eq=False)
class Target:
    """A law to draw from with `target.sample(key, n)`, which is traceable."""

    name: str
    sample: Sampler = dataclasses.field(repr=False)


@dataclasses.dataclass(frozen=True, eq=False)
class ScalarTarget(Target):
    """A one-dimensional law, with its CDF in float64."""

    _cdf: Callable[[np.ndarray], np.ndarray] = dataclasses.field(repr=False)

    def cdf(self, values: ArrayLike) -> np.ndarray:
        """The probability of a draw at or below each value."""
        return self._cdf(np.asarray(values, float))

    def quantile(self, probabilities: ArrayLike) -> np.ndarray:
        """The inverse of `cdf`, by bisection."""
        probabilities = np.asarray(probabilities, float)
        position = np.zeros_like(probabilities)
        for halving in range(60):
            position += np.where(self.cdf(np.sinh(position)) < probabilities, 32, -32) / 2**halving
        return np.sinh(position)


@dataclasses.dataclass(frozen=True, eq=False)
class ModesTarget(Target):
    """An equal mixture of round Gaussians at `centres`, with standard deviation `std`."""

    centres: np.ndarray = dataclasses.field(repr=False)
    std: float


def normal(mean: float = 4.0, std: float = 2.0) -> ScalarTarget:
    """The normal law."""
    return ScalarTarget(
        f"N({mean:g}, {std:g})",
        lambda key, n: mean + std * jax.random.normal(key, (n,)),
        lambda x: ndtr((x - mean) / std),
    )


def uniform(low: float = -2.0, high: float = 2.0) -> ScalarTarget:
    """The uniform law."""
    return ScalarTarget(
        f"U({low:g}, {high:g})",
        lambda key, n: Uniform(1, low, high)(key, n)[:, 0],
        lambda x: np.clip((x - low) / (high - low), 0, 1),
    )


def cauchy(location: float = 1.0, scale: float = 2.0) -> ScalarTarget:
    """The Cauchy law, with tail index ξ = 1 on both sides."""

    def sample(key: Array, n: int) -> Array:
        # The cotangent of a small angle stays accurate where a tangent near π/2 does not.
        pareto = GeneralizedPareto(1.0)(key, n)[:, 0]
        return location + scale * jnp.sign(pareto) / jnp.tan(math.pi / 2 / (1 + jnp.abs(pareto)))

    return ScalarTarget(
        f"Cauchy({location:g}, {scale:g})",
        sample,
        lambda x: np.arctan2(scale, location - x) / math.pi,
    )


def pareto(shape: float = 1.0, scale: float = 1.0) -> ScalarTarget:
    """The Pareto law above `scale`, with tail index ξ = 1 / shape."""
    excess = GeneralizedPareto(1 / shape, two_sided=False)
    return ScalarTarget(
        f"Pareto({shape:g}, {scale:g})",
        lambda key, n: scale * (1 + excess(key, n)[:, 0] / shape),
        lambda x: 1 - (scale / np.maximum(x, scale)) ** shape,
    )


def mixture(name: str, *parts: ScalarTarget) -> ScalarTarget:
    """An equal mixture of scalar laws."""

    def sample(key: Array, n: int) -> Array:
        choice_key, *keys = jax.random.split(key, len(parts) + 1)
        draws = jnp.stack([part.sample(k, n) for part, k in zip(parts, keys, strict=True)])
        return draws[jax.random.randint(choice_key, (n,), 0, len(parts)), jnp.arange(n)]

    return ScalarTarget(name, sample, lambda x: np.mean([part.cdf(x) for part in parts], axis=0))


def model_1() -> ScalarTarget:
    """N(5, 2) and N(-1, 1)."""
    return mixture("Model 1", normal(5, 2), normal(-1, 1))


def model_2() -> ScalarTarget:
    """N(5, 2), N(-1, 1) and N(-10, 3)."""
    return mixture("Model 2", normal(5, 2), normal(-1, 1), normal(-10, 3))


def model_3() -> ScalarTarget:
    """N(-5, 2) and Pareto(5, 1)."""
    return mixture("Model 3", normal(-5, 2), pareto(5, 1))


def model_4() -> ScalarTarget:
    """Cauchy(-1, 0.7) and Cauchy(1, 0.85)."""
    return mixture("Model 4", cauchy(-1, 0.7), cauchy(1, 0.85))


def modes(name: str, centres: ArrayLike, std: float) -> ModesTarget:
    """Round Gaussians of equal weight at the `(modes, d)` centres."""
    centres = np.asarray(centres, float)

    def sample(key: Array, n: int) -> Array:
        choice_key, noise_key = jax.random.split(key)
        chosen = jax.random.choice(choice_key, jnp.asarray(centres), (n,))
        return chosen + std * jax.random.normal(noise_key, chosen.shape)

    return ModesTarget(name, sample, centres, std)


def _octagon(radius: float) -> np.ndarray:
    angles = np.arange(8) * math.pi / 4
    return radius * np.stack([np.cos(angles), np.sin(angles)], axis=1)


def ring() -> ModesTarget:
    """Eight narrow Gaussians on the unit circle."""
    return modes("ring", _octagon(1), 0.01)


def grid() -> ModesTarget:
    """Twenty-five narrow Gaussians at {-4, -2, 0, 2, 4}²."""
    return modes("grid", [(x, y) for x in range(-4, 5, 2) for y in range(-4, 5, 2)], 0.05)


def circle_of_gaussians() -> ModesTarget:
    """Eight touching Gaussians at radius 2."""
    return modes("circle of Gaussians", _octagon(2), 2 / 3 * math.sin(math.pi / 8))


def _planar(name: str, density: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> Target:
    """The law with `density(x₀, radius)`, tabulated on cells of side 1/128 over [-4, 4]²."""
    cells = 1024
    axis = (np.arange(cells) + 0.5) * 8 / cells - 4
    cumulative = np.cumsum(density(axis[:, None], np.hypot(axis[:, None], axis)))
    cumulative /= cumulative[-1]

    def sample(key: Array, n: int) -> Array:
        uniforms = Uniform(3, 0.0, 1.0)(key, n)
        cell = jnp.searchsorted(jnp.asarray(cumulative), uniforms[:, 0])
        return (jnp.stack(jnp.divmod(cell, cells), axis=1) + uniforms[:, 1:]) * 8 / cells - 4

    return Target(name, sample)


def dual_moon() -> Target:
    """Two crescents at radius 2."""
    return _planar(
        "dual moon",
        lambda x, r: np.exp(-(((r - 2) / 0.2) ** 2) / 2 - ((np.abs(x) - 2) / 0.3) ** 2 / 2),
    )


def two_rings() -> Target:
    """Rings of radius 1 and 2."""
    return _planar(
        "two rings",
        lambda x, r: np.exp(-(((r - 1) / 0.125) ** 2) / 2) + np.exp(-(((r - 2) / 0.125) ** 2) / 2),
    )


def low_rank(key: Array, dim: int = 100, rank: int = 2) -> Target:
    """Section 4.1: `x = A z + ε`, with variance 10 for z, 0.01 for ε, and A drawn from `key`."""
    loadings = jax.random.normal(key, (rank, dim))

    def sample(key: Array, n: int) -> Array:
        noise = jax.random.normal(key, (n, rank + dim))
        return math.sqrt(10) * noise[:, :rank] @ loadings + 0.1 * noise[:, rank:]

    return Target(f"low rank, D = {dim}", sample)


def heavy_pair() -> Target:
    """Appendix C.3: `A + B` and the signed root of `A - B`, for Cauchy(0.5, 1) A and B."""

    def sample(key: Array, n: int) -> Array:
        a, b = cauchy(0.5, 1).sample(key, 2 * n).reshape(2, n)
        return jnp.stack([a + b, jnp.sign(a - b) * jnp.sqrt(jnp.abs(a - b))], axis=1)

    return Target("heavy pair", sample)
