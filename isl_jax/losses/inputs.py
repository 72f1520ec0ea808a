"""Shape and dtype checks shared by the losses. They run while tracing, so once for each shape."""

import math
import operator
from collections.abc import Iterable, Sequence
from typing import Any

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

MAX_K = 16_384


def as_float(values: ArrayLike) -> Array:
    """Converts to a real array of at least float32: narrower types would merge ranks."""
    # Outside jit, even a conversion that changes nothing costs more than a small loss.
    if isinstance(values, Array) and values.dtype in ("float32", "float64"):
        return values
    array = jnp.asarray(values)
    if jnp.iscomplexobj(array):
        raise TypeError(f"Complex values have no ranks; got dtype {array.dtype}.")
    return array.astype(jnp.promote_types(array.dtype, jnp.float32))


def row_size(rows: Array) -> int:
    """The number of values in a row."""
    return math.prod(rows.shape[1:])


def as_pools(samples: ArrayLike, data: ArrayLike) -> tuple[Array, Array]:
    """Returns `(m, d)` samples and `(n, d)` data, flattening each row."""
    samples, data = as_float(samples), as_float(data)
    shapes = f"samples have shape {samples.shape} and data has shape {data.shape}"
    if min(samples.ndim, data.ndim, samples.size, data.size) == 0:
        raise ValueError(f"Both need at least one row and one column, but {shapes}.")
    if (samples.shape[1:] or (1,)) != (data.shape[1:] or (1,)):
        raise ValueError(f"Rows must have the same shape, but {shapes}.")
    dtype = jnp.result_type(samples, data)
    samples, data = (pool.reshape(len(pool), -1).astype(dtype) for pool in (samples, data))
    return samples, data


def as_draws(draws: ArrayLike, data: ArrayLike, *, scalar: bool = False) -> tuple[Array, Array]:
    """Returns `(n, K, d)` draws and `(n, d)` data. With `scalar`, d must be 1."""
    draws, data = as_float(draws), as_float(data)
    shapes = f"draws have shape {draws.shape} and data has shape {data.shape}"
    if draws.ndim < 2 or data.ndim < 1 or draws.size == 0 or len(draws) != len(data):
        raise ValueError(f"Expected (n, K, ...) draws and (n, ...) data, not empty, but {shapes}.")
    if (draws.shape[2:] or (1,)) != (data.shape[1:] or (1,)):
        raise ValueError(f"Each draw must have the shape of an observation, but {shapes}.")
    if scalar and data.size != len(data):
        raise ValueError(f"Expected (n, K) draws and (n,) data, but {shapes}.")
    return draws.reshape(*draws.shape[:2], -1), data.reshape(len(data), -1)


def as_ensemble(draws: ArrayLike, data: ArrayLike) -> tuple[Array, Array]:
    """Like `as_draws`, for scores that compare the draws with each other."""
    draws, data = as_draws(draws, data)
    if draws.shape[1] < 2:
        raise ValueError(f"Each observation needs 2 or more draws; their shape is {draws.shape}.")
    return draws, data


def weigh(rows: Array, weights: ArrayLike | None, name: str) -> tuple[Array, Array]:
    """Returns the rows, with those of weight zero blanked, and `(n,)` weights of at most 1.

    Blanking keeps a masked NaN out of values and gradients. A negative weight becomes NaN.
    """
    if weights is None:
        return rows, jnp.ones(len(rows), rows.dtype)
    weights = jnp.asarray(weights).astype(rows.dtype)
    if weights.shape != rows.shape[:1]:
        raise ValueError(
            f"{name} needs one entry for each row: its shape is {weights.shape} "
            f"and the rows' shape is {rows.shape}."
        )
    kept = jnp.expand_dims(weights != 0, tuple(range(1, rows.ndim)))
    return jnp.where(kept, rows, 0), jnp.where(weights < 0, jnp.nan, weights / weights.max())


def weigh_cells(draws: Array, data: Array, weights: ArrayLike | None) -> tuple[Array, Array, Array]:
    """Like `weigh`, for `(n, K, d)` draws and `(n, d)` data, with weights for rows or cells."""
    weights = jnp.ones(len(data)) if weights is None else jnp.asarray(weights)
    if weights.shape[:1] != data.shape[:1] or weights.size not in (len(data), data.size):
        raise ValueError(
            f"weights needs one entry for each row or each value: its shape is {weights.shape} "
            f"and the data's is {data.shape}."
        )
    weights = jnp.broadcast_to(weights.reshape(len(data), -1), data.shape)
    values, weights = (x.reshape(data.shape) for x in weigh(data.ravel(), weights.ravel(), ""))
    return jnp.where(weights[:, None] != 0, draws, 0), values, weights


def as_count(value: Any, name: str, *, least: int = 1, most: int | None = None) -> int:
    """Returns a Python integer within its limits."""
    try:
        count = operator.index(value)
    except TypeError:
        raise TypeError(
            f"{name} must be a Python integer (a static argument under jit), got {value!r}."
        ) from None
    if count < least or (most is not None and count > most):
        limits = f"at least {least}" if most is None else f"between {least} and {most:,}"
        raise ValueError(f"{name} must be {limits}, got {count:,}.")
    return count


def as_degrees(k: int | Sequence[int]) -> tuple[int, ...]:
    """Returns one or several values of K as a tuple."""
    several = isinstance(k, Iterable) and getattr(k, "ndim", 1) > 0
    degrees = tuple(as_count(one, "k", most=MAX_K) for one in (k if several else [k]))  # type: ignore[union-attr]
    if not degrees:
        raise ValueError("k must hold at least one value.")
    return degrees


def check_ord(ord: int) -> None:
    """Accepts the l1 and l2 norms."""
    if ord not in (1, 2):
        raise ValueError(f"ord must be 1 or 2, got {ord!r}.")
