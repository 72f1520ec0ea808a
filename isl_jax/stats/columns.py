"""Monotone maps between a table's columns and the space that a generator works in."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import numpy as np
from scipy.special import ndtr, ndtri

from isl_jax.stats.arrays import Values
from isl_jax.stats.calibration import Calibration, fit_calibration
from isl_jax.stats.marginal import Marginal
from isl_jax.stats.metrics import ks_distance
from isl_jax.stats.tails import spread_ties
from isl_jax.storage.codec import storable

# With fewer distinct values, two columns can have the same ranks by chance.
_DISTINCT_FOR_SAME_RANKS = 12
# The Kolmogorov-Smirnov statistic, times root n, below which a generator needs no correction.
_KS_LIMIT = 1.36

Encoder = Callable[[np.ndarray, np.random.Generator], np.ndarray]


def standard_frame(column: np.ndarray) -> tuple[float, float]:
    """The median, and a scale that is 1 for a standard normal and finite for any tail."""
    low, median, high = np.quantile(column, ndtr([-1, 0, 1]))
    return float(median), float((high - low) / 2 or np.mean(np.abs(column - median)))


@storable
class Column(NamedTuple):
    """How one column is encoded for a generator and decoded from it.

    Attributes:
        centre, scale: The linear map, for a column that is not ranked.
        ranked: Whether the generator sees the column's normal scores.
        source: The column whose generated values this follows: itself, unless both rise together.
        marginal: The column's law, or None if values are only standardised.
        calibration: The map from generator output to the scores of `marginal`, where it is needed.
    """

    centre: float
    scale: float
    ranked: bool
    source: int
    marginal: Marginal | None = None
    calibration: Calibration | None = None

    def encode(self, values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Maps a whole column. Ties are spread at random, so that the generator sees no atoms."""
        if self.marginal is None:
            return (values - self.centre) / (self.scale or 1)
        shuffle = rng.permutation(len(values))
        order = shuffle[np.argsort(values[shuffle], kind="stable")]
        encoded = np.empty(len(values))
        if self.ranked:
            encoded[order] = ndtri((np.arange(len(values)) + 0.5) / len(values))
        else:
            encoded[order] = spread_ties(values[order] - self.centre) / self.scale
        return encoded

    def encoder(self, whole: np.ndarray, rng: np.random.Generator) -> Encoder:
        """Returns `encode` for a few more values, which take their ranks from `whole`."""
        if self.marginal is None:
            return self.encode
        ordered, encoded = np.sort(whole), np.sort(self.encode(whole, rng))

        def encode(values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
            first, last = ordered.searchsorted(values), ordered.searchsorted(values, "right")
            tied = encoded.take(rng.integers(first, np.maximum(last, first + 1)), mode="clip")
            return np.where(last > first, tied, np.interp(values, ordered, encoded))

        return encode

    def decode(self, outputs: Values) -> Values:
        """Maps generator output to the column's values."""
        if self.marginal is None:
            return self.centre + self.scale * outputs
        if self.calibration is not None:
            return self.marginal.quantile(self.calibration(outputs))
        if self.ranked:
            return self.marginal.quantile(outputs)
        return self.marginal.finish(self.centre + self.scale * outputs)

    def calibrated(self, outputs: np.ndarray, values: np.ndarray, always: bool) -> Self:
        """Returns the column with its law made exact, given a large sample of generator output.

        A linear column that the generator already has right is left alone: the data's own
        sampling noise would blur its tight relations with other columns.
        """
        if self.marginal is None:
            return self
        if not (self.ranked or always) and len(np.unique(values)) > 0.99 * len(values):
            # Half as far out again as any output went must still be within the bounds.
            reach = self.centre + self.scale * 1.5 * np.array([outputs.min(), outputs.max()])
            is_inside = self.marginal.least < reach[0] and reach[1] < self.marginal.most
            distance = ks_distance(self.centre + self.scale * outputs, values)
            if is_inside and distance * math.sqrt(min(len(values), len(outputs))) < _KS_LIMIT:
                return self._replace(calibration=None)
        return self._replace(calibration=fit_calibration(outputs))

    @property
    def may_be_linear(self) -> bool:
        """Whether both tails are light and open, so that the column needs no ranking."""
        tails = (self.marginal.lower, self.marginal.upper) if self.marginal else ()
        return all(tail.index <= 0 and tail.scale > 0 for tail in tails)


def standardised_columns(table: np.ndarray) -> list[Column]:
    """Maps that only centre and scale."""
    return [Column(*standard_frame(values), False, j) for j, values in enumerate(table.T)]


def ranked_columns(table: np.ndarray, marginals: Sequence[Marginal]) -> list[Column]:
    """Maps to normal scores. Columns that are equal, or have equal ranks, share one source."""
    first_with: dict[bytes, int] = {}
    columns = []
    for j, (values, marginal) in enumerate(zip(table.T, marginals, strict=True)):
        distinct, ranks = np.unique(values, return_inverse=True)
        is_telling = len(distinct) >= _DISTINCT_FOR_SAME_RANKS
        source = first_with.setdefault((ranks if is_telling else values).tobytes(), j)
        columns.append(Column(*standard_frame(values), True, source, marginal))
    return columns


def encode(
    columns: Sequence[Column],
    table: np.ndarray,
    rng: np.random.Generator,
    encoders: Sequence[Encoder] | None = None,
) -> np.ndarray:
    """Maps an `(n, d)` table to the generator's space, by default as whole columns."""
    encoders = encoders or [column.encode for column in columns]
    sources = sorted({column.source for column in columns})
    encoded = {j: encoders[j](table[:, j], rng) for j in sources}
    return np.column_stack([encoded[column.source] for column in columns])
