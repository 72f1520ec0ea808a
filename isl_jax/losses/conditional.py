"""Conditional ISL: ranks must be uniform given the context, and not only on average."""

import functools
import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from isl_jax.losses.inputs import as_ensemble, as_float, weigh, weigh_cells
from isl_jax.losses.numerics import matmul, sum_over_blocks
from isl_jax.losses.scores import cell_crps
from isl_jax.losses.slicing import Axes, Projections, Slicer, View, as_slicer, mean_over_views

_DEGREE = 4
# The width of the soft comparison, in mean deviations of an observation's draws.
_SOFTNESS = 0.2
_BLOCK_PAIRS = 2**20


@functools.cache
def _legendre_table(k: int) -> np.ndarray:
    """Maps the elementary symmetric polynomials of K comparisons to Legendre moments."""
    top = min(_DEGREE, k)
    table = np.zeros((top + 1, top))
    for degree in range(1, top + 1):
        shifted = np.polynomial.Legendre.basis(degree, domain=(0, 1))
        powers = np.asarray(shifted.convert(kind=np.polynomial.Polynomial).coef, float)
        table[: degree + 1, degree - 1] = powers * math.sqrt(2 * degree + 1) / degree
    return table / np.array([[math.comb(k, power)] for power in range(top + 1)], float)


def _rank_moments(key: Array, draws: Array, data: Array) -> Array:
    """`(n, d, degrees)` statistics of each observation's rank, of mean zero if it is uniform."""
    spread = jnp.mean(jnp.abs(draws - draws.mean(axis=1, keepdims=True)), axis=1, keepdims=True)
    width = _SOFTNESS * lax.stop_gradient(jnp.where(spread == 0, 1, spread))
    # The sigmoid blurs the draws, and the logistic noise blurs the observation alike.
    below = jax.nn.sigmoid((data[:, None] - draws) / width + jax.random.logistic(key, width.shape))
    table = _legendre_table(draws.shape[1])
    sums = [jnp.sum(below**power, axis=1) for power in range(1, len(table))]
    symmetric = [jnp.ones_like(data)]
    for order in range(1, len(table)):  # Newton's identities
        terms = [(-1) ** i * symmetric[order - 1 - i] * sums[i] for i in range(order)]
        symmetric.append(sum(terms[1:], terms[0]) / order)
    return matmul(jnp.stack(symmetric, axis=-1), table)


def _standardised(context: Array, weights: Array) -> Array:
    """Centres and scales the columns, so that rows have a mean square norm of one."""
    context, weights = weigh(lax.stop_gradient(context), weights > 0, "weights")
    context -= context[jnp.argmax(weights)]
    context -= jnp.average(context, axis=0, weights=weights)
    variances = jnp.average(context**2, axis=0, weights=weights)
    return context / jnp.sqrt(jnp.where(variances == 0, 1, variances * jnp.sum(variances > 0)))


def _kernel_mean(
    moments: Array, weights: Array, context: Array, groups: Array, bandwidths: Sequence[float]
) -> Array:
    """The weighted mean of `kernel(a, b) * moments[a] · moments[b]` over pairs of groups."""
    weighted = (moments * weights[..., None]).reshape(len(moments), -1)
    norms = jnp.sum(context**2, axis=1)

    def total(rows: Array, is_real: Array) -> Array:
        rows = rows[:, 0]
        squares = norms[rows, None] + norms - 2 * matmul(context[rows], context.T)
        kernel = sum(jnp.exp(-squares / (2 * width**2)) for width in bandwidths) / len(bandwidths)
        is_pair = (groups[rows, None] != groups) * is_real[:, None]
        products = jnp.sum(weighted[rows] * matmul(kernel * is_pair, weighted))
        return jnp.stack([products, jnp.sum(weights[rows] * matmul(is_pair, weights))])

    n = len(moments)
    block = max(1, _BLOCK_PAIRS // n)
    products, pairs = sum_over_blocks(total, jnp.arange(n)[:, None], jnp.ones_like(norms), block)
    return products / jnp.where(pairs == 0, 1, pairs)


@jax.jit
def _loss(
    key: Array,
    slicer: Slicer,
    inputs: tuple[Array, Array],
    context: Array,
    weights: ArrayLike | None,
    groups: Array,
    bandwidths: Sequence[float],
    isl_weight: float | None,
) -> Array:
    draws, data, cell_weights = weigh_cells(*inputs, weights)
    slice_key, blur_key = jax.random.split(key)
    context = _standardised(context, cell_weights.max(axis=1))

    def score(view: View) -> Array:
        values = view.features(draws.reshape(-1, data.shape[1])).reshape(*draws.shape[:2], -1)
        observed = view.features(data)
        if view.directions is not None:
            values, observed = (matmul(x, view.directions.T) for x in (values, observed))
        # A slice that mixes columns needs the whole row.
        own = cell_weights if isinstance(slicer, Axes) else cell_weights.min(axis=1, keepdims=True)
        own = jnp.broadcast_to(own, observed.shape)
        moments = _rank_moments(blur_key, values, observed)
        isl = _kernel_mean(moments, own, context, groups, bandwidths)
        if isl_weight is None:
            return isl
        unit = jnp.average(jnp.abs(observed - jnp.average(observed, weights=own)), weights=own)
        crps = jnp.average(cell_crps(values, observed), weights=own)
        return crps / jnp.where(unit == 0, 1, unit) + isl_weight * isl

    return mean_over_views(slice_key, slicer, None, data.shape[1], score)


def _checked(
    draws: ArrayLike,
    data: ArrayLike,
    context: ArrayLike,
    projections: Projections | None,
    weights: ArrayLike | None,
    groups: ArrayLike | None,
) -> tuple[Slicer, tuple[Array, Array], Array, ArrayLike | None, Array]:
    draws, data = as_ensemble(draws, data)
    context = as_float(context)
    groups = jnp.arange(len(data)) if groups is None else jnp.asarray(groups)
    if context.shape[:1] != data.shape[:1] or groups.shape != data.shape[:1]:
        raise ValueError(
            f"context and groups need one row for each observation, but data has shape "
            f"{data.shape}, context {context.shape} and groups {groups.shape}."
        )
    dim = data.size // len(data)
    slicer = Axes() if projections is None else as_slicer(projections, dim)
    return slicer, (draws, data), context.reshape(len(data), -1), weights, groups


def conditional_isl_loss(
    key: Array,
    draws: ArrayLike,
    data: ArrayLike,
    context: ArrayLike,
    *,
    projections: Projections | None = None,
    weights: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    bandwidths: Sequence[float] = (0.1, 0.3),
) -> Array:
    """How far the observations' ranks are from uniform among observations with like contexts.

    The first four Legendre moments of each rank are multiplied over pairs of observations, under a
    Gaussian kernel on their contexts. The mean is zero for the true conditional law, so one batch
    can give a value below zero. The time grows with n².

    Args:
        key: Blurs the observations and draws the directions.
        draws: `(n, K, ...)`, K independent samples for each observation. 8 to 16 are enough.
        data: `(n, ...)`.
        context: `(n, ...)`, or an embedding of it, in any units. It gets no gradient.
        projections: Slices, as in `sliced_isl_loss`. The default takes each column by itself.
        weights: Weights or a mask: `(n,)`, or the data's shape. Masked values may be NaN.
        groups: `(n,)` labels. Dependent observations, such as one sequence's, must share one.
        bandwidths: The kernel's widths, in root mean square distances from the mean context.

    Examples:
        >>> x, noise = jnp.split(jax.random.normal(jax.random.key(0), (500, 18)), [1], axis=1)
        >>> y, key = x[:, 0] + noise[:, 0], jax.random.key(1)
        >>> aware, blind = x + noise[:, 1:], 2**0.5 * noise[:, 1:]
        >>> [bool(conditional_isl_loss(key, draws, y, x) < 0.02) for draws in (aware, blind)]
        [True, False]
    """
    checked = _checked(draws, data, context, projections, weights, groups)
    return _loss(key, *checked, tuple(bandwidths), None)


def crps_isl_loss(
    key: Array,
    draws: ArrayLike,
    data: ArrayLike,
    context: ArrayLike,
    *,
    isl_weight: float = 1.0,
    projections: Projections | None = None,
    weights: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    bandwidths: Sequence[float] = (0.3, 1.0),
) -> Array:
    """The default conditional loss: `crps_loss` plus `isl_weight` times `conditional_isl_loss`.

    The CRPS is in units of the data's mean deviation. The arguments are the latter loss's. The
    kernel is wider, as the CRPS already sees local detail.
    """
    checked = _checked(draws, data, context, projections, weights, groups)
    return _loss(key, *checked, tuple(bandwidths), isl_weight)
