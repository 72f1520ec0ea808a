"""Maps between a series' channels and the scale that a forecaster works in.

Unlike a table's column maps they are not ranks, because a series may leave the range it had.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from isl_jax.forecasting.calendar import Series
from isl_jax.models.space import check_bounds
from isl_jax.models.tables import Table, per_column
from isl_jax.stats.marginal import fit_marginal
from isl_jax.storage.codec import storable

# The share of values at an end of the range that makes it an atom.
_ATOM_SHARE = 0.02
# The log density that a logarithmic scale must gain, for each value.
_LOG_GAIN = 0.05


@storable
class End(NamedTuple):
    """One end of a channel's range.

    Attributes:
        limit: The furthest value that a sample may take.
        margin: For an atom, how far outside the limit it is encoded, so that it keeps its mass.
    """

    limit: float
    margin: float


def _warp(values: np.ndarray, knee: float) -> np.ndarray:
    return np.arcsinh(values / knee) if knee else values


@storable
class Channel(NamedTuple):
    """One channel's map. What training showed of it holds for as long as the history agrees.

    Attributes:
        knee: Values above it are on a logarithmic scale; 0 keeps the scale linear.
        centre, scale: The standardisation after that. A scale of 0 marks a constant.
        decimals: The decimals that values are rounded to, or None.
        source: The first channel that was equal to this one throughout.
        declared: The user's lower and upper bound, or None. A history may not cross them.
    """

    knee: float
    centre: float
    scale: float
    lower: End
    upper: End
    decimals: int | None
    source: int
    declared: tuple[float | None, float | None]

    def encode(self, values: np.ndarray) -> np.ndarray:
        warped = _warp(values, self.knee)
        for end, sign in ((self.lower, -1), (self.upper, 1)):
            warped = warped + sign * end.margin * (values == end.limit)
        return (warped - self.centre) / (self.scale or 1)

    def decode(self, encoded: np.ndarray, history: np.ndarray) -> np.ndarray:
        """Maps `(batch, horizon, n)` forecasts back, given their `(batch, time)` histories."""
        if not self.scale:
            last = np.where(np.isnan(history), 0, np.arange(history.shape[1])).max(axis=1)
            return np.zeros(encoded.shape) + history[np.arange(len(history)), last, None, None]
        values = encoded * np.float64(self.scale)
        values += self.centre
        if self.knee:
            values = self.knee * np.sinh(values.clip(-300, 300))
        ends = []
        for end, sign in ((self.lower, -1), (self.upper, 1)):
            if math.isfinite(end.limit):
                # A history beyond a bound that was only inferred lifts it.
                holds = ~(sign * history > sign * end.limit).any(axis=1)
                limit = np.where(holds, end.limit, sign * np.inf)[:, None, None]
                ends.append((np.minimum if sign > 0 else np.maximum, limit))
                # Reflecting keeps samples from piling up at a bound that is not an atom.
                values = values if end.margin else ends[-1][0](values, 2 * limit - values)
        if self.decimals is not None:
            is_round = ~(np.abs(np.round(history, self.decimals) - history) > 0).any(axis=1)
            values[is_round] = np.round(values[is_round], self.decimals)
        for inside, limit in ends:
            values = inside(values, limit)
        return values


def _knee(values: np.ndarray) -> float:
    """Chooses a logarithmic scale for a positive channel whose changes grow with its level."""
    pairs = np.column_stack([values[:-1], values[1:]])
    pairs = pairs[(pairs > 0).all(axis=1)]
    if np.nanmin(values) < 0 or len(pairs) < 20 or not np.diff(pairs).any():
        return 0.0
    # A low knee would stretch the jumps to and from zero, and with them every interval.
    has_zeros = np.mean(values == 0) >= _ATOM_SHARE
    knee = float(2 * pairs.mean() if has_zeros else np.quantile(pairs, 0.05) / 2)
    linear, warped = (np.log(np.abs(np.diff(x)).mean()) for x in (pairs, _warp(pairs, knee)))
    return knee if linear - warped - np.log(np.hypot(pairs, knee)).mean() > _LOG_GAIN else 0.0


def _fit_channel(values: np.ndarray, bounds: Any, rounding: bool, source: int) -> Channel:
    seen = values[~np.isnan(values)]
    law = fit_marginal(seen, bounds=bounds, tail_index=(0, 0), rounding=rounding)
    distinct, counts = np.unique(seen, return_counts=True)
    if len(distinct) == 1:
        return Channel(0.0, seen[0], 0.0, End(-np.inf, 0), End(np.inf, 0), None, source, bounds)
    knee = _knee(values)
    margin = float(np.diff(_warp(seen, knee)).std()) / 2
    ends = []
    for limit, outer, inner in ((law.least, 0, 1), (law.most, -1, -2)):
        is_cap = limit == distinct[outer] or counts[outer] > 3 * counts[inner] or len(distinct) == 2
        is_atom = is_cap and counts[outer] >= max(3, _ATOM_SHARE * len(seen))
        ends.append(End(float(distinct[outer]), margin) if is_atom else End(limit, 0.0))
    unscaled = Channel(knee, 0.0, 1.0, ends[0], ends[1], law.decimals, source, bounds)
    encoded = unscaled.encode(seen)
    return unscaled._replace(centre=float(encoded.mean()), scale=float(encoded.std()))


def fit_channels(series: Series, bounds: Any, rounding: bool) -> list[Channel]:
    """Fits each channel's map. `fit_forecaster` documents the arguments."""
    all_bounds = per_column(bounds, Table(series.values, series.row_shape, series.names), "bounds")
    first_with: dict[bytes, int] = {}
    channels = []
    for j, (name, values) in enumerate(zip(series.names, series.values.T, strict=True)):
        if np.sum(~np.isnan(values)) < 2:
            raise ValueError(
                f"series column {name!r} has fewer than 2 values to train on. Drop it."
            )
        check_bounds(values, name, *all_bounds[j])
        source = first_with.setdefault(values.tobytes(), j)
        channels.append(_fit_channel(values, all_bounds[j], rounding, source))
    return channels


def encode(channels: list[Channel], values: np.ndarray) -> np.ndarray:
    """Maps `(..., channels)` values."""
    return np.stack([one.encode(values[..., j]) for j, one in enumerate(channels)], axis=-1)


def decode(channels: list[Channel], encoded: np.ndarray, history: np.ndarray) -> np.ndarray:
    """Maps `(channels, batch, horizon, n)` forecasts back, given `(batch, time, channels)`."""
    values = np.empty(encoded.shape)
    for j, channel in enumerate(channels):
        values[j] = channel.decode(encoded[j], history[..., j])
        if channel.source != j:
            is_copy = ~(np.abs(history[..., j] - history[..., channel.source]) > 0).any(axis=1)
            values[j, is_copy] = values[channel.source, is_copy]
    return values
