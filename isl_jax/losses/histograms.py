"""From two samples to a pair of histograms on each slice, in linear time and with no sort."""

import jax
import jax.numpy as jnp
from jax import Array, lax

from isl_jax.losses.numerics import matmul, sum_over_blocks

# Points this many mean deviations from the centre count half when the frame is estimated.
_OUTLIER_DISTANCE = 8.0
# The squash maps this many mean deviations from the centre to the quartiles of the grid.
_SQUASH_UNIT = 2.0
_BLOCK_ELEMENTS = 2**18


def bin_linearly(positions: Array, masses: Array, nodes: int) -> Array:
    """Shares each mass between the two nodes around its position.

    Args:
        positions: `(slices, n)`, between 0 and `nodes - 1`.
        masses: Broadcasts to the shape of `positions`.
        nodes: The number of nodes.

    Returns:
        `(slices, nodes)`.
    """
    slices = len(positions)
    cell = jnp.clip(positions.astype(jnp.int32), 0, nodes - 2)
    upper = (positions - cell) * masses
    # One scatter of pairs into a flat table is faster than two scatters or a batched one.
    shares = jnp.stack([masses - upper, upper], axis=-1).reshape(-1, 2)
    index = (cell + nodes * jnp.arange(slices)[:, None]).ravel()
    table = (
        jnp.zeros((slices * nodes, 2), shares.dtype).at[index].add(shares, mode="promise_in_bounds")
    )
    table = table.reshape(slices, nodes, 2)
    return table[..., 0] + jnp.pad(table[:, :-1, 1], ((0, 0), (1, 0)))


@jax.custom_jvp
def _squash(x: Array) -> Array:
    return x / (1 + jnp.abs(x))


# Autodiff would subtract two nearly equal terms and lose the gradient of distant samples.
_squash.defjvps(lambda tangent, _, x: tangent * (1 / (1 + jnp.abs(x))) ** 2)


def _nonzero(scale: Array) -> Array:
    return jnp.where(scale == 0, 1, scale)


def _robust_frame(data: Array, weights: Array) -> tuple[Array, Array]:
    """Returns the columns' centres, and row weights that discount outliers and sum to one.

    Each reweighting squares an outlier's influence, so two do the job of a median.
    """
    weights = weights[:, None]
    trust = weights / weights.sum()
    centre = jnp.sum(trust * data, axis=0)
    for _ in range(2):
        offsets = data - centre
        reach = _OUTLIER_DISTANCE * _nonzero(jnp.sum(trust * jnp.abs(offsets), axis=0))
        distances = jnp.mean(jnp.square(offsets / reach), axis=1, keepdims=True)
        trust = weights / (1 + distances)
        trust /= trust.sum()
        centre += jnp.sum(trust * offsets, axis=0)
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

    def project(rows: Array) -> Array:
        return (rows - centre).T if directions is None else matmul(directions, (rows - centre).T)

    def deviation(rows: Array, weights: Array) -> Array:
        return jnp.sum(jnp.abs(project(rows)) * weights, axis=1)

    scale = sum_over_blocks(deviation, data, trust, block_size)
    # Constant data has no scale of its own, so it borrows the samples'.
    borrowed = matmul(sample_weights / sample_weights.sum(), jnp.abs(samples - centre))
    borrowed = borrowed if directions is None else matmul(jnp.abs(directions), borrowed)
    scale = jnp.where(scale == 0, _nonzero(lax.stop_gradient(borrowed)), scale)
    gain = 1 / (_SQUASH_UNIT * scale[:, None])

    def counts(rows: Array, weights: Array) -> Array:
        positions = (_squash(project(rows) * gain) + 1) * ((nodes - 1) / 2)
        return bin_linearly(positions, weights, nodes)

    def histogram(rows: Array, weights: Array) -> Array:
        total = sum_over_blocks(counts, rows, weights, block_size)
        return total / total.sum(axis=1, keepdims=True)

    return histogram(samples, sample_weights), histogram(data, data_weights)
