"""Where batches come from: arrays, a function that draws them, or a stream on the host."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.tree_util import Partial

from isl_jax.training.streams import Stream, count_rows, iterator_stream, mapped_stream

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
    if not count_rows(arrays):
        raise ValueError("data needs rows, but has none.")
    return arrays


def is_iterator(data: Any) -> bool:
    """Whether data yields batches, as a generator or a data loader does, and is not itself rows."""
    is_rows = isinstance(data, Sequence | Mapping) or hasattr(data, "__array__")
    return isinstance(data, Iterable) and not is_rows


def is_mapped(data: Any) -> bool:
    """Whether data is a memory-mapped array, or a tuple that holds one."""
    return any(isinstance(x, np.memmap) for x in (data if isinstance(data, tuple) else [data]))


def as_source(data: Any, key: Array, first_step: int) -> Partial | Stream:
    """Returns a stream, or `draw(key, size)` as a pytree so that arrays are not constants."""
    if isinstance(data, Partial | Stream):
        return data
    if is_mapped(data):
        return mapped_stream(jax.random.key_data(key).tolist(), data)
    if is_iterator(data):
        return iterator_stream(data, first_step)
    return Partial(data) if callable(data) else Partial(_rows_of, as_arrays(data))
