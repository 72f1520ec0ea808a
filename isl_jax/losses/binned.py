"""The default ISL losses: one pool of samples against one pool of data."""

import functools
from collections.abc import Sequence
from typing import Any

import jax
from jax import Array
from jax.typing import ArrayLike

from isl_jax.losses.estimator import Estimator
from isl_jax.losses.inputs import as_degrees, as_float, as_pools, row_size, weigh
from isl_jax.losses.sharding import on_any_mesh
from isl_jax.losses.slicing import Axes, Projections, Slicer, View, as_slicer, mean_over_views

DEFAULT_K = 256
BINS, WIDTHS = 256, (0.0, 4.0, 16.0)
# Many slices train as well on a coarser grid, and their histograms are a large share of the cost.
SLICED_BINS, SLICED_WIDTHS = 128, (0.0, 4.0)


@jax.jit(static_argnums=0)
def _loss(estimator: Estimator, *args: Any) -> Array:
    return on_any_mesh(functools.partial(_mean_over_slices, estimator), *args)


def _mean_over_slices(
    estimator: Estimator,
    key: Array,
    slicer: Slicer,
    slicer_params: Any,
    pools: tuple[Array, Array],
    weights: tuple[ArrayLike | None, ArrayLike | None],
) -> Array:
    pools = as_pools(*pools)
    samples, sample_weights = weigh(pools[0], weights[0], "sample_weights")
    data, data_weights = weigh(pools[1], weights[1], "data_weights")

    def score(view: View) -> Array:
        rows = view.features(samples), view.features(data)
        return estimator(*rows, sample_weights, data_weights, view.directions)

    return mean_over_views(key, slicer, slicer_params, data.shape[1], score)


def isl_loss(
    samples: ArrayLike,
    data: ArrayLike,
    *,
    k: int | Sequence[int] = DEFAULT_K,
    ord: int = 2,
    dual: bool = False,
    sample_weights: ArrayLike | None = None,
    data_weights: ArrayLike | None = None,
    bins: int = BINS,
    widths: Sequence[float] = WIDTHS,
) -> Array:
    """The invariant statistical loss between two scalar samples, in linear time.

    Q_K is the law of an observation's rank among K generated samples (Eq. 1 and 6). The loss is
    `sqrt(K+1) * ||Q_K - 1/(K+1)||_2`, or `||Q_K - 1/(K+1)||_1`, averaged over `k` and `widths`.
    It does not depend on the units, and is NaN if any point with a weight is not finite.

    Args:
        samples: `(m,)` generated values, one pool for all observations.
        data: `(n,)` observations.
        k: K, or several. K resolves about sqrt(K) features, and barely changes the cost.
        ord: 1 or 2, the norm.
        dual: Whether to rank the samples among the data instead.
        sample_weights: `(m,)` weights or a mask. Points of weight zero may be NaN.
        data_weights: `(n,)`, likewise.
        bins: The number of nodes that both samples are binned on.
        widths: Widths, in nodes, of the kernels that blur both samples alike. Wide ones give a
            gradient across gaps; 0 is no blur.

    Returns:
        A scalar, zero when the samples equal the data.

    Examples:
        >>> data = jax.random.normal(jax.random.key(0), (1000,))
        >>> bool(isl_loss(data + 0.1, data) < isl_loss(data + 1.0, data))
        True
    """
    pools = as_float(samples), as_float(data)
    if row_size(pools[1]) > 1:
        raise ValueError(
            f"isl_loss takes one column, but samples have shape {pools[0].shape} and data has "
            f"shape {pools[1].shape}. Use sliced_isl_loss or marginal_isl_loss."
        )
    estimator = Estimator(as_degrees(k), ord, dual, bins, tuple(widths))
    return _loss(estimator, None, Axes(), None, pools, (sample_weights, data_weights))


def marginal_isl_loss(
    samples: ArrayLike,
    data: ArrayLike,
    *,
    k: int | Sequence[int] = DEFAULT_K,
    ord: int = 2,
    dual: bool = False,
    sample_weights: ArrayLike | None = None,
    data_weights: ArrayLike | None = None,
    bins: int = BINS,
    widths: Sequence[float] = WIDTHS,
) -> Array:
    """The mean of `isl_loss` over the columns of `(m, d)` samples and `(n, d)` data.

    It is blind to dependence between columns. The options are those of `isl_loss`.
    """
    estimator = Estimator(as_degrees(k), ord, dual, bins, tuple(widths))
    pools = as_float(samples), as_float(data)
    return _loss(estimator, None, Axes(), None, pools, (sample_weights, data_weights))


def sliced_isl_loss(
    key: Array,
    samples: ArrayLike,
    data: ArrayLike,
    *,
    projections: Projections = 64,
    slicer_params: Any = None,
    k: int | Sequence[int] = DEFAULT_K,
    ord: int = 2,
    dual: bool = False,
    sample_weights: ArrayLike | None = None,
    data_weights: ArrayLike | None = None,
    bins: int = SLICED_BINS,
    widths: Sequence[float] = SLICED_WIDTHS,
) -> Array:
    """The mean of `isl_loss` over one-dimensional slices of the rows (Eq. 4).

    Args:
        key: Draws the directions. Use a new one at each step.
        samples: `(m, d)` generated rows. Rows with more axes are flattened.
        data: `(n, d)` observed rows.
        projections: A number of random directions, a `(p, d)` array, or a `Slicer`.
        slicer_params: The parameters of a slicer that learns, from its `init`.
        k, ord, dual, sample_weights, data_weights, bins, widths: As in `isl_loss`.

    Returns:
        A scalar.

    Examples:
        >>> key = jax.random.key(0)
        >>> data = jax.random.normal(key, (500, 3))
        >>> jax.grad(sliced_isl_loss, argnums=1)(key, 2 * data, data).shape
        (500, 3)
    """
    estimator = Estimator(as_degrees(k), ord, dual, bins, tuple(widths))
    pools = as_float(samples), as_float(data)
    slicer = as_slicer(projections, row_size(pools[1]))
    return _loss(estimator, key, slicer, slicer_params, pools, (sample_weights, data_weights))
