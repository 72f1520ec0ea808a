"""Tail indices: Hill's estimator with a threshold chosen from the data."""

import dataclasses
import math
from typing import Literal

import numpy as np
import scipy
from numpy.typing import ArrayLike

Side = Literal["lower", "upper"]
SIDES: tuple[Side, Side] = ("lower", "upper")

_FEWEST_POINTS = 10
# Standard errors of trend at which Hill's estimate counts as biased.
_TREND_LIMIT = 2.0
# Standard errors above an exponential tail at which a tail counts as heavy.
_HEAVY_LIMIT = 1.5


@dataclasses.dataclass(frozen=True)
class TailEstimate:
    """One side of a column.

    Attributes:
        index: ξ, where P(X > x) falls like x^(-1/ξ). It is 0 for a light tail.
        threshold: The value beyond which the estimate was made.
        count: The number of points beyond it.
    """

    index: float
    threshold: float
    count: int


def spread_ties(ordered: np.ndarray) -> np.ndarray:
    """Spreads equal values of a sorted array evenly, up to half-way to the nearer neighbour."""
    values, first, counts = np.unique(ordered, return_index=True, return_counts=True)
    if len(values) in (1, len(ordered)):
        return ordered
    gaps = np.diff(values)
    room = np.minimum(np.append(gaps, np.inf), np.insert(gaps, 0, np.inf))
    place = (np.arange(len(ordered)) - np.repeat(first, counts) + 0.5) / np.repeat(counts, counts)
    return ordered + (place - 0.5) * np.repeat(room, counts)


def _outward(values: ArrayLike, side: str) -> tuple[np.ndarray, float]:
    """Returns the distances beyond the median on one side, largest first, and the median."""
    column = np.asarray(values, float)
    if column.size == 0 or column.ndim == 0 or column.shape[1:] not in ((), (1,)):
        raise ValueError(f"values must have shape (n,) with n > 0, got {column.shape}.")
    if not np.isfinite(column).all():
        raise ValueError(
            f"values holds NaN or infinity, first in row {np.argmin(np.isfinite(column))}."
        )
    if side not in SIDES:
        raise ValueError(f"side must be 'lower' or 'upper', got {side!r}.")
    ordered = np.sort(column.ravel() if side == "upper" else -column.ravel())
    median = ordered[(len(ordered) - 1) // 2]
    # The median itself keeps the nearest ties from being spread across it.
    distances = spread_ties(np.append(0, ordered[ordered > median] - median))[:0:-1]
    return distances, median if side == "upper" else -median


def _log_spacings(distances: np.ndarray) -> np.ndarray:
    """Under a Pareto tail these are independent exponentials with mean ξ."""
    return -np.diff(np.log(distances)) * np.arange(1, len(distances))


def hill_curve(values: ArrayLike, side: Side = "upper") -> np.ndarray:
    """Hill's estimates from the 1, 2, 3, ... most extreme points, measured from the median."""
    spacings = _log_spacings(_outward(values, side)[0])
    return np.cumsum(spacings) / np.arange(1, len(spacings) + 1)


def _unbiased_count(spacings: np.ndarray, fewest: int) -> int:
    """The most points whose log spacings show no lasting trend, shrunk to leave a margin."""
    count = np.arange(1, len(spacings) + 1)
    total = np.cumsum(spacings)
    tilt = (count + 1) * total - 2 * np.cumsum(count * spacings)
    trend = np.abs(tilt) * np.sqrt(3 / count) / np.maximum(total, 1e-300)
    # The trend counts only where it stays over the limit while the count doubles.
    calm = np.cumsum(trend < _TREND_LIMIT)
    lasting = (calm[np.minimum(2 * count, len(count)) - 1] == calm) & (count >= fewest)
    return max(fewest, int(count[np.argmax(lasting)]) // 2)


def _is_heavier_than_exponential(distances: np.ndarray, count: int) -> bool:
    """The score test of a GPD's ξ = 0: exponential excesses have a squared variation of one."""
    excesses = (distances[:count] - distances[count]) / distances[0]
    return bool(excesses.var() > excesses.mean() ** 2 * (1 + 2 * _HEAVY_LIMIT / math.sqrt(count)))


def _corrected(hill: float, distances: np.ndarray, count: int) -> float:
    """Moves Hill's estimate towards a GPD's, as far as their gap exceeds the latter's noise.

    Hill's is the more precise, but assumes that the power law is centred on the median.
    """
    excesses = (distances[:count] - distances[count]) / distances[count]

    def index_at(log_rate: float) -> float:
        return float(np.log1p(math.exp(log_rate) * excesses).mean())

    likeliest = scipy.optimize.minimize_scalar(
        lambda log_rate: math.log(index_at(log_rate)) + index_at(log_rate) - log_rate,
        bounds=(-8, 12),
    )
    index = index_at(likeliest.x)
    variance = (1 + index) ** 2 / count
    return hill + (index - hill) * (1 - variance / max(variance, (index - hill) ** 2))


def estimate_tail(values: ArrayLike, side: Side = "upper") -> TailEstimate:
    """Estimates one side's tail index. It does not depend on the column's units or origin.

    Hill's estimator is positive for any data, so a tail counts as heavy only when it is
    significantly heavier than an exponential one.

    Examples:
        >>> rng = np.random.default_rng(0)
        >>> round(estimate_tail(rng.standard_cauchy(100_000)).index, 1)
        1.0
        >>> estimate_tail(rng.normal(size=100_000)).index
        0.0
    """
    distances, median = _outward(values, side)
    if len(distances) <= _FEWEST_POINTS:
        return TailEstimate(0.0, float(median), len(distances))
    spacings = _log_spacings(distances)[: max(_FEWEST_POINTS, len(distances) // 2)]
    fewest = max(_FEWEST_POINTS, math.isqrt(len(distances)) // 2)
    count = _unbiased_count(spacings, fewest)
    # The test needs more points than the index does.
    depth = min(len(distances) - 1, max(count, 4 * math.isqrt(len(distances))))
    threshold = float(median + distances[count] * (1 if side == "upper" else -1))
    if not _is_heavier_than_exponential(distances, depth):
        return TailEstimate(0.0, threshold, count)
    hill = float(spacings[:count].mean())
    return TailEstimate(
        _corrected(hill, distances, min(2 * count, len(spacings))), threshold, count
    )
