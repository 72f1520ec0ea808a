"""Small numerical pieces that several losses need."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike


def matmul(left: Array, right: ArrayLike) -> Array:
    """A full-precision product. Accelerators default to TF32 or bfloat16, which changes ranks."""
    right = right if isinstance(right, Array) else jnp.asarray(right, left.dtype)
    return jnp.matmul(left, right, precision=lax.Precision.HIGHEST)


def safe_sqrt(squares: Array) -> Array:
    """A square root whose gradient at zero is zero. NaN stays NaN."""
    is_zero = squares == 0
    return jnp.where(is_zero, 0, jnp.sqrt(jnp.where(is_zero, 1, squares)))


def safe_norm(vectors: Array, ord: int = 2) -> Array:
    """The l1 or l2 norm of the last axis, with a zero gradient at zero."""
    if ord == 1:
        return jnp.sum(vectors * jnp.sign(vectors), axis=-1)
    return safe_sqrt(jnp.sum(vectors**2, axis=-1))


def sum_over_blocks(
    total: Callable[[Array, Array], Array], rows: Array, weights: Array, block_size: int
) -> Array:
    """Computes `total(rows, weights)`, a weighted sum over rows, one block of rows at a time.

    The backward pass recomputes each block, so memory follows the block and not the input.
    """
    count = -(-len(rows) // block_size)
    if count == 1:
        return total(rows, weights)
    # Padding copies the rows, so a count that needs none is better.
    count = next((even for even in range(count, 2 * count) if not len(rows) % even), count)
    padding = -len(rows) % count
    rows = jnp.pad(rows, ((0, padding), (0, 0))).reshape(count, -1, rows.shape[1])
    weights = jnp.pad(weights, (0, padding)).reshape(count, -1)
    block_total = jax.checkpoint(total, prevent_cse=False)
    zeros = jnp.zeros_like(jax.eval_shape(total, rows[0], weights[0]))
    return lax.scan(
        lambda so_far, block: (so_far + block_total(*block), None), zeros, (rows, weights)
    )[0]
