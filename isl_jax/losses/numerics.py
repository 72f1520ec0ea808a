"""Small numerical pieces that several losses need."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax


def matmul(left: Array, right: Array) -> Array:
    """A full-precision product. Accelerators default to TF32 or bfloat16, which changes ranks."""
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
    padding = -len(rows) % count
    rows = jnp.pad(rows, ((0, padding), (0, 0))).reshape(count, -1, rows.shape[1])
    weights = jnp.pad(weights, (0, padding)).reshape(count, -1)
    block_total = jax.checkpoint(total, prevent_cse=False)
    zeros = jnp.zeros_like(jax.eval_shape(total, rows[0], weights[0]))
    return lax.scan(
        lambda so_far, block: (so_far + block_total(*block), None), zeros, (rows, weights)
    )[0]


def on_any_mesh(function: Callable[..., Array], *args: Any) -> Array:
    """Returns the scalar `function(*args)`, leaving the sharding inside it to the compiler.

    Explicit mesh axes, the default of `jax.make_mesh`, refuse scatters of sharded rows.
    """
    meshes = [jax.typeof(leaf).sharding.mesh for leaf in jax.tree.leaves(args)]
    explicit = [mesh for mesh in meshes if mesh.explicit_axes]
    if not explicit:
        return function(*args)
    with jax.sharding.use_abstract_mesh(explicit[0]):
        return jax.sharding.auto_axes(function, out_sharding=jax.P())(*args)
