"""Hard ranks (the paper's Eq. 1), their histogram, and the discrepancy d_K."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from isl_jax.losses.inputs import as_draws, as_float, weigh


@jax.jit
def _ranks(key: Array, draws: Array, data: Array) -> Array:
    draws, data = (array[..., 0] for array in as_draws(draws, data, scalar=True))
    below = jnp.sum(draws < data[:, None], axis=1)
    tied = jnp.sum(draws == data[:, None], axis=1)
    ranks = below + jax.random.randint(key, data.shape, 0, tied + 1)
    return jnp.where(jnp.isnan(data) | jnp.isnan(draws).any(axis=1), jnp.nan, ranks)


@jax.jit
def _histogram(key: Array, draws: Array, data: Array, weights: ArrayLike | None) -> Array:
    ranks, weights = weigh(_ranks(key, draws, data), weights, "weights")
    counts = jnp.bincount(ranks.astype(jnp.int32), weights, length=draws.shape[1] + 1)
    return jnp.where(jnp.isnan(ranks).any(), jnp.nan, counts / counts.sum())


@jax.jit
def _discrepancy(*arguments: Any) -> Array:
    histogram = _histogram(*arguments)
    return jnp.mean(jnp.abs(histogram - 1 / len(histogram)))


def hard_ranks(key: Array, draws: ArrayLike, data: ArrayLike) -> Array:
    """Counts the draws below each observation, breaking ties at random (Eq. 1).

    Args:
        key: Breaks ties, so that a correct model with atoms has uniform ranks too.
        draws: `(n, K)`, K fresh samples for each observation.
        data: `(n,)`.

    Returns:
        `(n,)` whole numbers from 0 to K, as floats, so that a NaN input gives a NaN rank.

    Examples:
        >>> hard_ranks(jax.random.key(0), [[1.0, 2.0, 3.0]], [2.5]).tolist()
        [2.0]
    """
    return _ranks(key, as_float(draws), as_float(data))


def rank_histogram(
    key: Array, draws: ArrayLike, data: ArrayLike, *, weights: ArrayLike | None = None
) -> Array:
    """The `(K+1,)` shares of the `hard_ranks`: an estimate of Q_K.

    `weights` is `(n,)`: weights or a mask over the observations.
    """
    return _histogram(key, as_float(draws), as_float(data), weights)


def rank_discrepancy(
    key: Array, draws: ArrayLike, data: ArrayLike, *, weights: ArrayLike | None = None
) -> Array:
    """The paper's d_K, `mean |Q_K - 1/(K+1)|`, from `rank_histogram`. It has no gradient."""
    return _discrepancy(key, as_float(draws), as_float(data), weights)
