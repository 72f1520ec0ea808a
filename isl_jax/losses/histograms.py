"""From two samples to a pair of histograms on each slice, in linear time and with no sort."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from isl_jax.losses.numerics import matmul, sum_over_blocks
from isl_jax.losses.sharding import sum_over_devices

# Points this many mean deviations from the centre count half when the frame is estimated.
_OUTLIER_DISTANCE = 8.0
# The squash maps this many mean deviations from the centre to the quartiles of the grid.
_SQUASH_UNIT = 2.0
_BLOCK_ELEMENTS = 2**18


def bin_linearly(positions: Array, masses: Array, tables: Array, shape: tuple[int, int]) -> Array:
    """Shares each mass between the two nodes around its position.

    Args:
        positions: Between 0 and `nodes - 1`.
        masses: Broadcasts to the shape of `positions`.
        tables: Likewise: the row of the result that each mass goes to.
        shape: The result's, `(tables, nodes)`.
    """
    cell = jnp.clip(positions.astype(jnp.int32), 0, shape[1] - 2)
    index = (cell + shape[1] * tables).ravel().astype(jnp.uint32)
    masses, upper = (x.ravel() for x in jnp.broadcast_arrays(masses, (positions - cell) * masses))
    whole, moved = _sum_pairs(shape[0] * shape[1], index, masses, upper)
    return (whole - moved + jnp.pad(moved[:-1], (1, 0))).reshape(shape)


def _sum_at(size: int, index: Array, values: Array) -> Array:
    zeros = jnp.zeros((size, *values.shape[1:]), values.dtype)
    return zeros.at[index].add(values, mode="promise_in_bounds")


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def _sum_pairs(size: int, index: Array, first: Array, second: Array) -> tuple[Array, Array]:
    """One scatter of pairs is faster than two scatters, but two gathers are faster than one."""
    sums = _sum_at(size, index, jnp.stack([first, second], axis=1))
    return sums[:, 0], sums[:, 1]


@_sum_pairs.defjvp
def _sum_pairs_jvp(size: int, primals: tuple[Array, ...], tangents: tuple[Array, ...]) -> Any:
    # Fused with its neighbours, the backward pass's gather would make their loop a scalar one.
    apart = lax.optimization_barrier
    index = apart(primals[0])
    changes = tuple(apart(_sum_at(size, index, apart(tangent))) for tangent in tangents[1:])
    return _sum_pairs(size, index, *primals[1:]), changes


@jax.custom_jvp
def _squash(x: Array) -> Array:
    return x / (1 + jnp.abs(x))


# Autodiff would subtract two nearly equal terms and lose the gradient of distant samples.
_squash.defjvps(lambda tangent, _, x: tangent * (1 / (1 + jnp.abs(x))) ** 2)


def _nonzero(scale: Array) -> Array:
    return jnp.where(scale == 0, 1, scale)


def _weighted_sum(values: Array, weights: Array, axis: int) -> Array:
    terms = values * weights
    # Without a select in between, XLA's CPU back end takes 20 times as long on one column.
    return jnp.sum(jnp.where(jnp.isinf(terms), jnp.nan, terms), axis=axis)


def _robust_frame(data: Array, weights: Array) -> tuple[Array, Array]:
    """Returns the columns' centres, and row weights that discount outliers and sum to one.

    Each reweighting squares an outlier's influence, so two do the job of a median.
    """
    weights = weights[:, None]
    trust = weights / weights.sum()
    centre = _weighted_sum(data, trust, 0)
    for _ in range(2):
        offsets = data - centre
        reach = _OUTLIER_DISTANCE * _nonzero(_weighted_sum(jnp.abs(offsets), trust, 0))
        distances = jnp.mean(jnp.square(offsets / reach), axis=1, keepdims=True)
        trust = weights / (1 + distances)
        trust /= trust.sum()
        centre += _weighted_sum(offsets, trust, 0)
    return centre, trust[:, 0]


def slice_histograms(
    samples: Array,
    data: Array,
    sample_weights: Array,
    data_weights: Array,
    directions: Array | None,
    nodes: int,
) -> tuple[Array, Array]:
    """Bins both samples on a common grid along each direction.

    Args:
        samples: `(m, d)`.
        data: `(n, d)`. It alone sets the grid, unless it is constant.
        sample_weights: `(m,)`.
        data_weights: `(n,)`.
        directions: `(slices, d)`, or None for the coordinate axes.
        nodes: The size of the grid.

    Returns:
        The samples' and the data's histograms, `(slices, nodes)` each, with rows that sum to one.
    """
    centre, trust = _robust_frame(data, data_weights)
    slices = data.shape[1] if directions is None else len(directions)
    block_size = max(_BLOCK_ELEMENTS // slices, 4 * nodes)

    def summed(total: Callable[[Array, Array], Array], rows: Array, weights: Array) -> Array:
        in_blocks = functools.partial(sum_over_blocks, total, block_size=block_size)
        return sum_over_devices(in_blocks, rows, weights)

    def project(rows: Array) -> Array:
        return (rows - centre).T if directions is None else matmul(directions, (rows - centre).T)

    def deviation(rows: Array, weights: Array) -> Array:
        return _weighted_sum(jnp.abs(project(rows)), weights, 1)

    scale = summed(deviation, data, trust)
    # Constant data has no scale of its own, so it borrows the samples'.
    borrowed = (
        _weighted_sum(jnp.abs(samples - centre), sample_weights[:, None], 0) / sample_weights.sum()
    )
    borrowed = borrowed if directions is None else matmul(jnp.abs(directions), borrowed)
    scale = jnp.where(scale == 0, _nonzero(lax.stop_gradient(borrowed)), scale)
    gain = 1 / (_SQUASH_UNIT * scale[:, None])

    def counts(rows: Array, weights: Array) -> Array:
        positions = (_squash(project(rows) * gain) + 1) * ((nodes - 1) / 2)
        return bin_linearly(positions, weights, jnp.arange(slices)[:, None], (slices, nodes))

    def histogram(rows: Array, weights: Array) -> Array:
        total = summed(counts, rows, weights)
        return total / total.sum(axis=1, keepdims=True)

    return histogram(samples, sample_weights), histogram(data, data_weights)
