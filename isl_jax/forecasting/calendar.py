"""Reads a series. A regular datetime index gives it a period, a phase, and gaps for lost rows."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from isl_jax.models.tables import read_table
from isl_jax.storage.codec import storable

_DAY = 86_400 * 10**9


@storable
class Clock(NamedTuple):
    """The spacing of a regular index: `step` times a `unit` ("month", "business day" or "ns")."""

    unit: str
    step: int

    def ticks(self, times: np.ndarray) -> np.ndarray:
        """Counts units since 1970."""
        if self.unit == "business day":
            return np.busday_count("1970-01-01", times.astype("datetime64[D]"))
        return times.astype("datetime64[M]" if self.unit == "month" else "datetime64[ns]").astype(
            int
        )

    def fits(self, times: np.ndarray) -> bool:
        """Whether the times are on this clock's grid, with most of them next to each other."""
        steps = np.diff(self.ticks(times))
        return bool(np.all((steps > 0) & (steps % self.step == 0))) and (
            not len(steps) or np.mean(steps == self.step) >= 0.5
        )

    @property
    def period(self) -> int:
        """The steps in a year of months or weeks, a week of days, or a day of anything shorter."""
        if self.unit == "business day":
            return 5
        if self.unit == "ns" and self.step >= _DAY:
            return {_DAY: 7, 7 * _DAY: 52}.get(self.step, 1)
        cycle = 12 if self.unit == "month" else _DAY
        return 1 if cycle % self.step else cycle // self.step


class Series(NamedTuple):
    """`(time, channels)` float64 values with NaN for gaps.

    Attributes:
        position: The first row's number of steps on `clock`, or None without a clock.
    """

    values: np.ndarray
    row_shape: tuple[int, ...]
    names: tuple[Hashable, ...]
    clock: Clock | None
    position: int | None


def _times(series: Any, argument: str) -> np.ndarray | None:
    index = series.index if hasattr(series, "iloc") else None
    index = index.to_timestamp() if index is not None and hasattr(index, "to_timestamp") else index
    if index is None or index.dtype.kind != "M":
        return None
    times = np.asarray(index.tz_convert(None) if index.tz else index, "datetime64[ns]")
    steps = np.diff(times)
    if not np.all(steps > np.timedelta64(0, "s")):
        row = np.argmin(steps > np.timedelta64(0, "s")) + 1
        raise ValueError(
            f"{argument} must be in time order with no repeated time, but row {row} is at "
            f"{index[row]}, after {index[row - 1]}. Sort the index, or pass .to_numpy()."
        )
    # Daylight saving makes days uneven in UTC, and hours uneven on the wall clock.
    is_daily = len(steps) and steps.min() >= np.timedelta64(23, "h")
    return np.asarray(index.tz_localize(None), times.dtype) if is_daily else times


def _find_clock(times: np.ndarray) -> Clock | None:
    usual = int(np.quantile(np.diff(times).astype(int), 0.5, method="lower"))
    clock = Clock("ns", usual)
    if usual > 28 * _DAY:
        clock = Clock("month", round(usual / (30.44 * _DAY)))
    elif usual == _DAY and np.is_busday(times.astype("datetime64[D]")).all():
        clock = Clock("business day", 1)
    # An index that would be mostly gaps, such as trading hours, is read as evenly spaced rows.
    is_dense = np.ptp(clock.ticks(times)) // clock.step < 2 * len(times)
    return clock if is_dense and clock.fits(times) else None


def read_series(series: Any, argument: str, clock: Clock | None = None, *, is_new: bool) -> Series:
    """Reads `(time,)` or `(time, channels)` values. A new series brings its own clock."""
    values, row_shape, names = read_table(series, argument, fewest=1 + is_new, gaps=True)
    if len(row_shape) > 1:
        raise ValueError(
            f"{argument} must have shape (time,) or (time, channels), got {np.shape(series)}."
        )
    times = _times(series, argument)
    clock = _find_clock(times) if is_new and times is not None else clock
    if times is None or clock is None:
        return Series(values, row_shape, names, None, None)
    if not clock.fits(times):
        raise ValueError(
            f"{argument} must have the spacing of the series that was fitted, {clock.step:,} "
            f"{clock.unit}. Resample it, or pass .to_numpy()."
        )
    rows = clock.ticks(times) // clock.step
    spaced = np.full((rows[-1] - rows[0] + 1, values.shape[1]), np.nan)
    spaced[rows - rows[0]] = values
    return Series(spaced, row_shape, names, clock, int(rows[0]))
