"""Proper scores of K fresh draws for each observation: the CRPS and the energy score."""

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from isl_jax.losses.inputs import as_ensemble, as_float, weigh, weigh_cells
from isl_jax.losses.numerics import safe_norm

# Up to this many draws, comparing all pairs is faster than sorting.
_PAIRWISE_DRAWS = 64


def cell_crps(draws: Array, data: Array) -> Array:
    """The fair CRPS of each cell of `(n, d)` data, given `(n, K, d)` draws."""
    k = draws.shape[1]
    errors = draws - data[:, None]
    if k <= _PAIRWISE_DRAWS:
        fixed = lax.stop_gradient(errors)
        signs = [jnp.sign(fixed - fixed[:, other, None]) for other in range(k)]
        # As whole numbers, they stay out of a fusion that is slow on XLA's CPU back end.
        lead = sum(signs[1:], signs[0]).astype(jnp.int32).astype(errors.dtype)
    else:
        errors, lead = jnp.sort(errors, axis=1), 2.0 * jnp.arange(k)[:, None] - (k - 1)
    # Half the mean distance between draws is linear in them, with weights set by their ranks.
    return jnp.mean(errors * (jnp.sign(errors) - lead / (k - 1)), axis=1)


@jax.jit
def _crps(draws: Array, data: Array, weights: ArrayLike | None) -> Array:
    draws, data, weights = weigh_cells(*as_ensemble(draws, data), weights)
    return jnp.average(cell_crps(draws, data), weights=weights)


def crps_loss(draws: ArrayLike, data: ArrayLike, *, weights: ArrayLike | None = None) -> Array:
    """The fair CRPS, `E|X - y| - E|X - X'| / 2`, averaged over observations and columns.

    It is unbiased for any K of 2 or more, so the true law minimises it.

    Args:
        draws: `(n, K, ...)`, K independent samples for each observation.
        data: `(n, ...)`.
        weights: Weights or a mask: `(n,)`, or the data's shape. Masked values may be NaN.

    Examples:
        >>> float(crps_loss([[1.0, 2.0]], [0.0]))
        1.0
    """
    return _crps(as_float(draws), as_float(data), weights)


@jax.jit
def _energy(draws: Array, data: Array, weights: ArrayLike | None) -> Array:
    draws, data = as_ensemble(draws, data)
    draws, _ = weigh(draws, weights, "weights")
    data, weights = weigh(data, weights, "weights")
    k = draws.shape[1]

    @jax.checkpoint
    def apart(shift: Array) -> Array:
        return safe_norm(draws - jnp.roll(draws, shift, axis=1)).mean(axis=1)

    # Each pair of draws is some shift apart; one shift at a time keeps memory linear in K.
    spread = lax.map(apart, jnp.arange(1, k)).mean(axis=0)
    return jnp.average(safe_norm(draws - data[:, None]).mean(axis=1) - spread / 2, weights=weights)


def energy_score(draws: ArrayLike, data: ArrayLike, *, weights: ArrayLike | None = None) -> Array:
    """`crps_loss` with Euclidean distances between whole rows, so that it sees dependence.

    `draws` is `(n, K, d)`, `data` is `(n, d)`, and `weights` is `(n,)`.
    """
    return _energy(as_float(draws), as_float(data), weights)
