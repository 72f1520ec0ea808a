"""One column's law as a function of a normal score: a table for the body, a GPD for each tail."""

import dataclasses
import math
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from isl_jax.stats.arrays import Values, add_beyond, log_ndtr, namespace
from isl_jax.stats.tails import estimate_tail
from isl_jax.storage.codec import storable

KNOTS = 1024
# An extreme value that this many rows share is a cap, and nothing lies beyond it.
_CAP_COUNT = 3
_MOST_DECIMALS = 6
_BOUND_PRIOR_ROWS = 10
# Kolmogorov-Smirnov statistics, times root n, above which the table follows the data more closely:
# over the whole column, and between two knots.
_WHOLE_LIMIT, _LOCAL_LIMIT = 0.5, 1.2
# Tails stop short of the largest float, at this share of its logarithm.
_LARGEST_LOG_SHARE = 0.8

Pair = tuple[float | None, float | None]


def gpd_excess(hazard: Values, index: float) -> Values:
    """The value that a unit GPD exceeds with probability `exp(-hazard)`."""
    xp = namespace(hazard)
    largest = _LARGEST_LOG_SHARE * math.log(xp.finfo(hazard.dtype).max)
    return xp.expm1(xp.minimum(index * hazard, largest)) / index if index else hazard


def gpd_hazard(excess: Values, index: float) -> Values:
    """The inverse of `gpd_excess`."""
    xp = namespace(excess)
    return xp.log1p(xp.maximum(index * excess, -1 + 1e-12)) / index if index else excess


@storable
@dataclasses.dataclass(frozen=True)
class Tail:
    """The law of the distance beyond one end of the table.

    Attributes:
        index: The GPD's ξ.
        scale: The GPD's scale; 0 where the column is capped.
        room: The distance to the column's bound, which samples approach but never reach.
    """

    index: float
    scale: float
    room: float

    def distance(self, hazard: Values) -> Values:
        """The distance that the tail exceeds with probability `exp(-hazard)`."""
        xp = namespace(hazard)
        if not 0 < self.room < math.inf:
            return self.scale * gpd_excess(hazard, self.index)
        if self.index <= 0:
            return -self.room * xp.expm1(-self.scale * gpd_excess(hazard, self.index) / self.room)
        # A heavy tail is cut at the bound. Squeezed like a light one, it would pile up there.
        beyond = math.exp(-gpd_hazard(self.room / self.scale, self.index))
        return self.scale * gpd_excess(-xp.log(beyond + (1 - beyond) * xp.exp(-hazard)), self.index)

    def extend(self, values: Values, scores: Values, end: float) -> Values:
        """Adds the tail to the values whose normal scores are beyond `end`."""
        return add_beyond(
            values,
            scores - end,
            lambda x: self.distance(float(log_ndtr(-end)) - log_ndtr(-end - x)),
        )


@storable
class Marginal(NamedTuple):
    """A rising map from a standard normal score to a column's values. Its size is fixed.

    Attributes:
        scores: `(KNOTS,)` normal scores.
        values: `(KNOTS,)` values at those scores. A flat stretch is an atom.
        lower, upper: The tails.
        least, most: The extreme values that a sample may take.
        decimals: The decimals that values are rounded to, or None.
    """

    scores: np.ndarray
    values: np.ndarray
    lower: Tail
    upper: Tail
    least: float
    most: float
    decimals: int | None

    def quantile(self, scores: Values) -> Values:
        """Maps normal scores to values."""
        values = namespace(scores).interp(scores, self.scores, self.values)
        values = self.upper.extend(values, scores, float(self.scores[-1]))
        return self.finish(-self.lower.extend(-values, -scores, -float(self.scores[0])))

    def finish(self, values: Values) -> Values:
        """Rounds values as the column is rounded, and keeps rounding error off its bounds."""
        xp = namespace(values)
        if self.decimals is not None:
            values = xp.round(values, self.decimals)
        return xp.clip(values, self.least, self.most)


def count_decimals(values: np.ndarray) -> int | None:
    """The fewest decimals that all values are rounded to, or None."""
    largest = max(values.max(), -values.min())
    for decimals in range(_MOST_DECIMALS + 1):
        # Rounding finer than float64 resolves would pass for any column.
        if largest * 10.0**decimals > 2**53:
            break
        if all(np.array_equal(np.round(x, decimals), x) for x in (values[:1], values)):
            return decimals
    return None


def _fit_tail(outward: np.ndarray, bound: float, index: float | None) -> tuple[Tail, float]:
    """Fits the upper tail of a sorted array. Returns it with the value at which it starts."""
    n, top = len(outward), outward[-1]
    at_top = n - np.searchsorted(outward, top)
    is_binary = n > 2 and outward[n - at_top - 1] == outward[0]
    if top == bound or at_top == n or (index is None and (at_top >= _CAP_COUNT or is_binary)):
        return Tail(0.0, 0.0, 0.0), top
    estimate = estimate_tail(outward)
    index = estimate.index if index is None else index
    # A light tail takes over late, as an exponential one is a poor fit to a sharp edge.
    count = math.isqrt(n) if index > 0 else max(5, math.isqrt(n) // 4)
    count = max(at_top, min(count, n // 4))
    start = outward[n - count - 1]
    excesses, room = outward[outward > start] - start, float(bound - start)
    if index <= 0:
        if room < math.inf:
            excesses = -room * np.log1p(-np.minimum(excesses / room, 1 - 1e-15))
        scale = float(excesses.mean() * (1 - index))
        # A scale above the room makes the density infinite at the bound, which needs evidence.
        doubt = _BOUND_PRIOR_ROWS / (_BOUND_PRIOR_ROWS + len(excesses))
        return Tail(index, scale - doubt * max(0, scale - room), room), start
    scale = float(np.median(excesses))
    for _ in range(50):
        # The fixed point makes the excesses' mean hazard one, as it is under the true law.
        scale *= float(np.mean(gpd_hazard(excesses / scale, index)))
    return Tail(index, scale, room), start


def _choose_knots(levels: np.ndarray, values: np.ndarray, n: int) -> np.ndarray:
    """Picks the points of a rising polyline that keep its CDF accurate, without its noise.

    A knot at every one of `n` values would give a density as clumpy as their spacings.
    """
    scores = ndtri(levels)
    spread = np.linspace(scores[0], scores[-1], min(KNOTS // 8, 2 + int(n ** (1 / 3))))
    knots = np.append(np.searchsorted(scores, spread), len(levels) - 1).clip(max=len(levels) - 1)
    knots = np.unique(knots)
    is_atom = np.append(np.diff(values) == 0, False)
    is_atom[1:] |= is_atom[:-1].copy()
    while len(knots) < KNOTS:
        # The error in probability: how far each point's level is from where the table puts it.
        segment = np.searchsorted(knots, np.arange(len(levels)), "right").clip(max=len(knots) - 1)
        left, right = knots[segment - 1], knots[segment]
        width = values[right] - values[left]
        along = np.divide(values - values[left], width, out=np.zeros(len(width)), where=width > 0)
        mass = levels[right] - levels[left]
        errors = (
            np.abs(ndtr(scores[left] + along * (scores[right] - scores[left])) - levels) + 1e-15
        )
        is_noise = errors < np.minimum(_LOCAL_LIMIT * np.sqrt(mass), _WHOLE_LIMIT) / math.sqrt(n)
        errors[is_noise & ~is_atom] = errors[knots] = 0
        worst = np.maximum.reduceat(errors, knots[:-1]) if len(knots) > 1 else errors
        candidates = np.flatnonzero((errors == worst[segment - 1]) & (errors > 0))
        if not len(candidates):
            break
        room = min(KNOTS - len(knots), 1 + len(knots) // 3)
        knots = np.union1d(knots, candidates[np.argsort(-errors[candidates], kind="stable")[:room]])
    return knots


def _limit(outward: np.ndarray, bound: float, decimals: int | None) -> float:
    """The largest value that a sample may take: the bound only if the data reaches it."""
    if outward[-1] == bound or bound == math.inf:
        return bound
    if decimals is None:
        # Strictly inside for float32 too, as samples are often cast to it.
        inside = bound - max(abs(bound) * 2.0**-23, 1e-37)
    else:
        inside = np.round((math.ceil(round(bound * 10**decimals, 6)) - 1) / 10**decimals, decimals)
    return float(max(inside, outward[-1]))


def fit_marginal(
    column: np.ndarray,
    *,
    bounds: Pair = (None, None),
    tail_index: Pair = (None, None),
    rounding: bool = True,
) -> Marginal:
    """Fits a finite float64 column.

    Args:
        column: `(n,)`.
        bounds: The lower and upper bound. None means 0 if no value crosses 0, else no bound.
        tail_index: The lower and upper ξ. None means estimate it.
        rounding: Whether samples keep the column's number of decimals.
    """
    ordered = np.sort(column)
    distinct, counts = np.unique(ordered, return_counts=True)
    low = (0.0 if ordered[0] >= 0 else -math.inf) if bounds[0] is None else bounds[0]
    high = (0.0 if ordered[-1] <= 0 else math.inf) if bounds[1] is None else bounds[1]
    lower, start = _fit_tail(-ordered[::-1], -low, tail_index[0])
    upper, end = _fit_tail(ordered, high, tail_index[1])
    start, end = min(-start, end), max(-start, end)

    # A repeated value is an atom, flat over its share of probability; a lone one is a point.
    above = np.cumsum(counts)
    inset = np.where(counts > 1, 0, 0.5)
    levels = np.column_stack([above - counts + inset, above - inset]) / len(ordered)
    in_body = (distinct >= start) & (distinct <= end)
    kept = np.column_stack([in_body, in_body & (counts > 1)])
    levels = levels[kept].clip(ndtr(-7), ndtr(7))
    values = np.column_stack([distinct, distinct])[kept]
    knots = _choose_knots(levels, values, len(ordered))
    knots = np.pad(knots, (0, KNOTS - len(knots)), mode="edge")

    decimals = count_decimals(distinct) if rounding else None
    least, most = -_limit(-ordered[::-1], -low, decimals), _limit(ordered, high, decimals)
    return Marginal(ndtri(levels[knots]), values[knots], lower, upper, least, most, decimals)
