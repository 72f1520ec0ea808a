"""The paper's surrogate, as printed. It is biased and depends on units: see docs/paper.md."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from isl_jax.losses.inputs import as_draws, as_float, check_ord, row_size, weigh, weigh_cells
from isl_jax.losses.numerics import matmul, safe_norm
from isl_jax.losses.slicing import (
    Axes,
    Projections,
    Slicer,
    Sphere,
    View,
    as_slicer,
    mean_over_views,
)


@jax.jit(static_argnames=("ord", "scalar"))
def _loss(
    key: Array,
    slicer: Slicer,
    slicer_params: Any,
    inputs: tuple[Array, Array],
    weights: ArrayLike | None,
    slope: float,
    width: float,
    ord: int,
    scalar: bool = False,
) -> Array:
    check_ord(ord)
    inputs = as_draws(*inputs, scalar=scalar)
    draws, _ = weigh(inputs[0], weights, "weights")
    data, weights = weigh(inputs[1], weights, "weights")
    n, k, dim = draws.shape

    def score(view: View) -> Array:
        gaps = view.features(data)[:, None] - view.features(draws.reshape(-1, dim)).reshape(
            n, k, -1
        )
        if view.directions is not None:
            gaps = matmul(gaps, view.directions.T)
        soft_ranks = jax.nn.sigmoid(slope * gaps).sum(axis=1)
        bumps = jnp.exp(-((soft_ranks[..., None] - jnp.arange(k + 1)) ** 2) / (2 * width**2))
        return safe_norm(jnp.average(bumps, axis=0, weights=weights) - 1 / (k + 1), ord)

    return mean_over_views(key, slicer, slicer_params, dim, score)


def surrogate_loss(
    draws: ArrayLike,
    data: ArrayLike,
    *,
    slope: float = 10.0,
    width: float = 0.1,
    ord: int = 2,
    weights: ArrayLike | None = None,
) -> Array:
    """The paper's Eq. 2 and 3: sigmoid ranks, an RBF histogram, and its distance from uniform.

    Args:
        draws: `(n, K)`, K fresh samples for each observation.
        data: `(n,)`.
        slope: The sigmoid's α, in inverse units of the data.
        width: The RBF's ν, in ranks.
        ord: 1 or 2, the norm.
        weights: `(n,)` weights or a mask over the observations.

    Examples:
        >>> float(surrogate_loss([[-9.0], [9.0]], [0.0, 0.0]))  # one rank 1, one rank 0
        0.0
    """
    inputs = as_float(draws), as_float(data)
    return _loss(None, Axes(), None, inputs, weights, slope, width, ord, scalar=True)


@jax.jit(static_argnames="ord")
def _over_columns(
    draws: Array, data: Array, weights: ArrayLike | None, slope: float, width: float, ord: int
) -> Array:
    draws, data, weights = weigh_cells(*as_draws(draws, data), weights)
    is_seen = weights.max(axis=0) != 0

    def one(draws: Array, data: Array, weights: Array) -> Array:
        return surrogate_loss(draws, data, slope=slope, width=width, ord=ord, weights=weights)

    losses = jax.vmap(one, in_axes=(2, 1, 1))(draws, data, jnp.where(is_seen, weights, 1))
    return jnp.average(losses, weights=is_seen)


def marginal_surrogate_loss(
    draws: ArrayLike,
    data: ArrayLike,
    *,
    slope: float = 10.0,
    width: float = 0.1,
    ord: int = 2,
    weights: ArrayLike | None = None,
) -> Array:
    """The mean of `surrogate_loss` over the columns of `(n, K, d)` draws and `(n, d)` data.

    On a forecaster's draws this is the paper's ISL-M. It pools the ranks over time, so a sampler
    that ignores the past can satisfy it. `weights` is `(n,)` or `(n, d)`.
    """
    return _over_columns(as_float(draws), as_float(data), weights, slope, width, ord)


def sliced_surrogate_loss(
    key: Array,
    draws: ArrayLike,
    data: ArrayLike,
    *,
    projections: Projections = 10,
    slicer_params: Any = None,
    slope: float = 10.0,
    width: float = 0.1,
    ord: int = 2,
    weights: ArrayLike | None = None,
) -> Array:
    """The mean of `surrogate_loss` over slices (Algorithm 2).

    `draws` is `(n, K, d)` and `data` is `(n, d)`. A count of `projections` means independent
    directions on the sphere. On a forecaster's draws this is the paper's ISL-S. Algorithm 2 prints
    one set of K draws for the whole batch; to have that, broadcast it to `(n, K, d)`.
    """
    inputs = as_float(draws), as_float(data)
    is_count = isinstance(projections, int)
    slicer = Sphere(projections) if is_count else as_slicer(projections, row_size(inputs[1]))  # type: ignore[arg-type]
    return _loss(key, slicer, slicer_params, inputs, weights, slope, width, ord)
