"""Pearson's χ² test of the rank histogram."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.special import gammaincc
from jax.typing import ArrayLike

from isl_jax.losses.inputs import as_float
from isl_jax.losses.ranks import rank_histogram


class UniformityResult(NamedTuple):
    """The χ² statistic, on K degrees of freedom, and its p-value."""

    statistic: Array
    p_value: Array


@jax.jit
def _test(key: Array, draws: Array, data: Array) -> UniformityResult:
    shares = rank_histogram(key, draws, data)
    ranks = len(shares)
    statistic = data.size * ranks * jnp.sum((shares - 1 / ranks) ** 2)
    return UniformityResult(statistic, gammaincc((ranks - 1) / 2, statistic / 2))


def uniformity_test(key: Array, draws: ArrayLike, data: ArrayLike) -> UniformityResult:
    """Tests whether the observations' ranks among their draws are uniform (Theorem 1).

    Args:
        key: Breaks ties.
        draws: `(n, K)`. They must be fresh for each observation: with shared draws the test
            rejects a perfect model. The p-value is accurate for n of about 5(K+1) or more.
        data: `(n,)`.

    Examples:
        >>> values = jax.random.normal(jax.random.key(0), (2000, 11))
        >>> test = uniformity_test(jax.random.key(1), 2 * values[:, 1:], values[:, 0])
        >>> bool(test.p_value < 0.001)
        True
    """
    return _test(key, as_float(draws), as_float(data))
