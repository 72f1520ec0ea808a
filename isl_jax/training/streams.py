"""Batches that the host reads as training goes: from a memory-mapped array or an iterator."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import jax
import numpy as np

_QUEUED_VALUES, _MOST_QUEUED = 2**22, 128


class Stream(NamedTuple):
    """Data that stays on the host.

    Attributes:
        batches: Given a size and a step, yields the batches from that step on.
        example: Some of its rows, which tell one stream from another.
    """

    batches: Callable[[int, int], Iterator[Any]]
    example: Any


def count_rows(batch: Any) -> int:
    """The rows in an array, or in each of a tuple of arrays."""
    shapes = [np.shape(array) for array in jax.tree.leaves(batch)]
    if len({shape[:1] for shape in shapes}) != 1 or not shapes[0]:
        raise ValueError(f"data needs rows, as many in each array; the shapes are {shapes}.")
    return shapes[0][0]


def _rows(batch: Any, which: Any) -> Any:
    return jax.tree.map(lambda array: np.asarray(array[which]), batch)


def mapped_stream(seed: Any, arrays: Any, left_out: Any = ()) -> Stream:
    """Draws random rows of memory-mapped arrays, but none with an index in `left_out`."""
    rows = count_rows(arrays)
    shifts = np.sort(left_out) - np.arange(len(left_out))

    def batches(size: int, first: int) -> Iterator[Any]:
        for step in itertools.count(first):
            rng = np.random.default_rng([*seed, step])
            # One row from each of equal stretches, so the file is read in order.
            places = (np.arange(size) + rng.random(size)) * ((rows - len(shifts)) / size)
            index = places.astype(np.int64).clip(max=rows - len(shifts) - 1)
            yield _rows(arrays, index + np.searchsorted(shifts, index, "right"))

    return Stream(batches, _rows(arrays, slice(None, None, max(1, rows // 64))))


def _as_batch(batch: Any) -> Any:
    return tuple(map(np.asarray, batch)) if isinstance(batch, tuple) else np.asarray(batch)


def _regrouped(given: Iterator[Any], size: int) -> Iterator[Any]:
    waiting, count = [], 0
    for batch in given:
        waiting.append(batch)
        count += count_rows(batch)
        if count >= size:
            joined = jax.tree.map(lambda *parts: np.concatenate(parts), *waiting)
            starts = range(0, count - size + 1, size)
            yield from (_rows(joined, slice(start, start + size)) for start in starts)
            waiting, count = [_rows(joined, slice(starts[-1] + size, None))], count % size


def iterator_stream(batches: Iterable[Any], first_step: int) -> Stream:
    """Takes the rows in order, regrouped to the size asked for. The first go to `first_step`."""
    given = map(_as_batch, batches)
    example = next(given, None)
    if example is None:
        raise ValueError("data is an iterator with no batch left. Pass a fresh one.")

    def regrouped(size: int, step: int) -> Iterator[Any]:
        whole = _regrouped(itertools.chain([example], given), size)
        return itertools.islice(whole, step - first_step, None)

    return Stream(regrouped, example)


class Queue(NamedTuple):
    """The next steps' batches, stacked and padded to one length so that they compile once."""

    batches: Any


def fill_queue(batches: Iterator[Any], most: int) -> tuple[Queue | None, int]:
    """Reads at most `most` batches, and returns them with their number."""
    first = next(batches, None)
    if first is None:
        return None, 0
    values = sum(array.size for array in jax.tree.leaves(first))
    length = int(np.clip(_QUEUED_VALUES // values, 1, _MOST_QUEUED))
    read = [first, *itertools.islice(batches, min(most, length) - 1)]
    padded = read + [first] * (length - len(read))
    return Queue(jax.tree.map(lambda *parts: np.stack(parts), *padded)), len(read)
