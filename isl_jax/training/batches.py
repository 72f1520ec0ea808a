"""Where batches come from: arrays, or a function that draws them."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.tree_util import Partial

BatchSource = Callable[[Array, int], Any]


def _rows_of(arrays: Any, key: Array, size: int) -> Any:
    """Takes one row from each of `size` equal stretches, so a sorted file gives even batches."""
    rows = len(jax.tree.leaves(arrays)[0])
    if size >= rows:
        return arrays
    whole, part = np.divmod(np.arange(size) * rows, size)
    within = (part + jax.random.uniform(key, (size,)) * rows) / size
    index = jnp.minimum(whole + within.astype(jnp.int32), rows - 1)
    return jax.tree.map(lambda array: array[index], arrays)


def as_arrays(data: Any) -> Any:
    """Returns an array, or a tuple of arrays with equally many rows, on the device."""
    arrays = tuple(map(jnp.asarray, data)) if isinstance(data, tuple) else jnp.asarray(data)
    shapes = [array.shape for array in jax.tree.leaves(arrays)]
    if len({shape[:1] for shape in shapes}) != 1 or shapes[0][:1] in ((), (0,)):
        raise ValueError(f"data needs rows, as many in each array; the shapes are {shapes}.")
    return arrays


def as_source(data: Any) -> Partial:
    """Returns `draw(key, size)` as a pytree, so that arrays are arguments and not constants."""
    if isinstance(data, Partial):
        return data
    return Partial(data) if callable(data) else Partial(_rows_of, as_arrays(data))
