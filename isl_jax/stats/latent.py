"""The default generator's noise: a fitted Gaussian mixture, with spare dimensions."""

import dataclasses
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.tree_util import register_dataclass

from isl_jax.losses.slicing import STATIC
from isl_jax.stats.mixture import MOST_COMPONENTS, Mixture
from isl_jax.stats.noise import Noise, Uniform
from isl_jax.storage.codec import storable


@storable
@register_dataclass
@dataclasses.dataclass(frozen=True)
class MixtureNoise(Noise):
    """Standard normals, of which the leading ones follow a Gaussian mixture instead.

    Attributes:
        cumulative: `(c,)` running sum of the components' weights.
        means: `(c, r)`.
        factors: `(c, r, r)` Cholesky factors of the covariances.
        dim: The number of dimensions, at least r.
    """

    cumulative: Array
    means: Array
    factors: Array
    dim: int = dataclasses.field(metadata=STATIC)

    @classmethod
    def of(cls, mixture: Mixture, dim: int) -> Self:
        """Pads the mixture to a fixed size, so that another fit compiles nothing."""
        # Neighbours in space become neighbours in the list, which makes stratifying count.
        order = np.argsort(mixture.means[:, 0])
        padded = np.pad(order, (0, MOST_COMPONENTS - len(order)), mode="edge")
        cumulative = np.ones(MOST_COMPONENTS)
        cumulative[: len(order)] = np.cumsum(mixture.weights[order])
        arrays = cumulative, mixture.means[padded], np.linalg.cholesky(mixture.covariances)[padded]
        on_device = jax.device_put([array.astype(np.float32) for array in arrays])
        return cls(on_device[0], on_device[1], on_device[2], dim)

    def __call__(self, key: Array, n: int, *, stratified: bool = False) -> Array:
        choice_key, normal_key = jax.random.split(key)
        levels = Uniform(1, 0.0, 1.0)(choice_key, n, stratified=stratified)[:, 0]
        chosen = jnp.searchsorted(self.cumulative[:-1], levels)
        noise = jax.random.normal(normal_key, (n, self.dim))
        mixed = self.means.shape[1]
        spread = jnp.sum(self.factors[chosen] * noise[:, None, :mixed], axis=2)
        return noise.at[:, :mixed].set(self.means[chosen] + spread)
