"""Reads data too large for memory: a random sample to start from, and a stream to train on."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sized
from typing import Any, NamedTuple

import numpy as np
from tqdm.auto import tqdm

from isl_jax.models.conditioning import check_rows
from isl_jax.models.tables import Table, in_order_of, read_table
from isl_jax.stats.metrics import ks_distance
from isl_jax.training.batches import is_iterator, is_mapped
from isl_jax.training.streams import Stream, iterator_stream, mapped_stream

_SAMPLE_VALUES, _MOST_ROWS = 2**23, 2**21
# Wide rows get up to four times the values, to reach this many rows.
_WANTED_ROWS = 2**15
_BLOCK_VALUES = 2**20
_FEWEST_DISTINCT, _FEWEST_EPOCHS = 100, 8
_COMPARED_ROWS, _COMPARED_COLUMNS = 20_000, 128
# The two-sample Kolmogorov-Smirnov statistic that equal laws pass 3 times in 10^8.
_DRIFT_LIMIT = 3.0
_ARGUMENTS = "data", "context"

Tables = tuple[Table, ...]


class Source(NamedTuple):
    """What `fit` learns from.

    Attributes:
        tables: The data and perhaps its context: all the rows, or a random sample.
        stream: If there are more rows to train on, gives them, without the tables' rows at the
            indices passed.
    """

    tables: Tables
    stream: Callable[[np.ndarray], Stream] | None = None


def _sample_size(width: int) -> int:
    wide = min(_WANTED_ROWS, 4 * _SAMPLE_VALUES // width)
    return max(2, min(_MOST_ROWS, max(_SAMPLE_VALUES // width, wide)))


def _checked(batches: Iterable[Any]) -> Iterator[Tables]:
    """Reads each batch as tables, which must be like the first's."""
    first: Tables = ()
    seen = 0
    for batch in batches:
        parts = batch if isinstance(batch, tuple) else (batch,)
        if not 1 <= len(parts) <= 2 or len(parts) != len(first or parts):
            raise ValueError("Each batch of data must be rows, or each a tuple (rows, context).")
        if np.shape(parts[0])[:1] == (0,):
            continue
        tables = tuple(
            read_table(
                in_order_of(part, name, first[i].names) if first else part,
                name,
                fewest=1,
                first_row=seen,
            )
            for i, (part, name) in enumerate(zip(parts, _ARGUMENTS, strict=False))
        )
        first = first or tables
        shapes = [(len(table.values), *table.row_shape) for table in tables]
        if shapes != [(shapes[0][0], *table.row_shape) for table in first]:
            raise ValueError(
                f"The batch at row {seen:,} has shapes {shapes}, but each needs equally many rows "
                f"of shapes {[table.row_shape for table in first]}."
            )
        seen += shapes[0][0]
        yield tables


class _Reservoir:
    """A uniform sample of the rows added so far, with data and context side by side."""

    def __init__(self, rng: np.random.Generator, like: Tables) -> None:
        self._rng, self._like, self.seen = rng, like, 0
        width = sum(len(table.names) for table in like)
        self.size = _sample_size(width)
        self._rows, self.origins = np.empty((self.size, width)), np.empty(self.size, np.int64)

    def add(self, tables: Tables) -> None:
        origins = self.seen + np.arange(len(tables[0].values))
        slots = np.where(origins < self.size, origins, self._rng.integers(origins + 1))
        kept = slots < self.size
        self._rows[slots[kept]] = np.hstack([table.values[kept] for table in tables])
        self.origins[slots[kept]] = origins[kept]
        self.seen += len(origins)

    def tables(self, which: Any = slice(None)) -> Tables:
        parts = np.hsplit(self._rows[: self.seen][which], [len(self._like[0].names)])
        return tuple(t._replace(values=x) for t, x in zip(self._like, parts, strict=False))

    def one_epoch(self) -> np.ndarray | None:
        """The rows of the data set that the stream goes round and round, if it does.

        Fitted as they come, the repeats would pass for atoms and leak into the held-out rows.
        """
        digests = np.sum(np.arcsinh(self._rows) * self._rng.random(self._rows.shape[1]), axis=1)
        _, firsts, counts = np.unique(digests, return_index=True, return_counts=True)
        epochs = np.median(counts)
        copies = np.maximum(np.rint(counts / epochs), 1).astype(int)
        # A discrete law also repeats rows, but its counts are not multiples of one number.
        expected = copies * (counts.sum() / copies.sum())
        is_same_law = np.mean((counts - expected) ** 2 / expected) < 1 + 4 / np.sqrt(len(counts))
        is_repeated = epochs >= _FEWEST_EPOCHS and len(counts) >= _FEWEST_DISTINCT
        return firsts.repeat(copies) if is_repeated and is_same_law else None

    def drifts(self) -> bool:
        """Whether the later half of the rows differs from the earlier, as in a sorted file."""
        count = min(_COMPARED_ROWS, self.size // 4)
        order = np.argsort(self.origins)
        halves = [self._rng.choice(half, count, False) for half in np.array_split(order, 2)]
        columns = self._rng.permutation(self._rows.shape[1])[:_COMPARED_COLUMNS]
        early, late = (self._rows[np.ix_(half, columns)].T for half in halves)
        return max(map(ks_distance, early, late)) * np.sqrt(count / 2) > _DRIFT_LIMIT


def _read_iterator(
    rng: np.random.Generator, batches: Iterable[Any], progress: bool
) -> tuple[_Reservoir, Source]:
    """Reads to the end, unless the batches have no length and seem to be an endless shuffle."""
    rest = _checked(batches)
    first = next(rest, None)
    if first is None:
        raise ValueError("data is an iterator with no rows left. Pass a fresh one.")
    sample = _Reservoir(rng, first)
    next_look = np.inf if isinstance(batches, Sized) else sample.size
    with tqdm(desc="reading", unit="row", unit_scale=True, delay=1, disable=not progress) as bar:
        for tables in itertools.chain([first], rest):
            sample.add(tables)
            bar.update(len(tables[0].values))
            if sample.seen < next_look:
                continue
            if (epoch := sample.one_epoch()) is not None:
                return sample, Source(sample.tables(epoch))
            if next_look > sample.size and not sample.drifts():
                return sample, Source(sample.tables(), _rest_of(rest, sample))
            next_look = 2 * sample.seen
    if sample.seen < 2:
        raise ValueError("data needs at least 2 rows, but its batches hold 1.")
    return sample, Source(sample.tables())


def _rest_of(rest: Iterator[Tables], sample: _Reservoir) -> Callable[[np.ndarray], Stream]:
    def stream(held: np.ndarray) -> Stream:
        # Should the batches run out, training goes on with the sample.
        used = np.delete(np.arange(sample.size), held)
        parts = np.array_split(np.random.default_rng(0).permutation(used), 64)
        tables = itertools.chain(rest, map(sample.tables, itertools.cycle(parts)))
        return iterator_stream((tuple(t.values for t in batch) for batch in tables), 0)

    return stream


def _read_mapped(rng: np.random.Generator, arrays: tuple[Any, ...], progress: bool) -> Source:
    check_rows(arrays[0], arrays[-1])
    rows = max(1, _BLOCK_VALUES * len(arrays[0]) // sum(array.size for array in arrays))
    starts = range(0, len(arrays[0]), rows)
    blocks = [tuple(array[start : start + rows] for array in arrays) for start in starts]
    (sample, source), seed = _read_iterator(rng, blocks, progress), rng.integers(2**32, size=2)
    return source._replace(stream=lambda held: mapped_stream(seed, arrays, sample.origins[held]))


def read_source(rng: np.random.Generator, data: Any, context: Any, progress: bool) -> Source:
    """Reads `fit`'s data and context, in bounded memory if they are mapped or come in batches."""
    if is_iterator(data):
        if context is not None:
            raise ValueError("With batches, yield (rows, context) tuples and leave context out.")
        return _read_iterator(rng, data, progress)[1]
    parts = (data,) if context is None else (data, context)
    if is_mapped(parts) and len(data):
        arrays = tuple(map(np.asarray, parts))
        if len(data) > _sample_size(sum(array[0].size for array in arrays)):
            return _read_mapped(rng, arrays, progress)
    return Source(tuple(map(read_table, parts, _ARGUMENTS)))


def encoded_stream(stream: Stream, seed: Any, encode: Callable[..., Any]) -> Stream:
    """Passes each batch's `(n, d)` values through `encode(values, rng, *context)`."""

    def batches(size: int, first: int) -> Iterator[Any]:
        for step, parts in enumerate(stream.batches(size, first), first):
            values, *context = (part.reshape(size, -1).astype(float) for part in parts)
            yield encode(values, np.random.default_rng([*seed, step]), *context)

    return stream._replace(batches=batches)
