"""What `fit_forecaster` returns."""

import dataclasses
import math
from collections.abc import Hashable, Iterator, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from isl_jax.forecasting.backtest import Backtest, score_blocks
from isl_jax.forecasting.calendar import Clock, read_series
from isl_jax.forecasting.channels import Channel, decode, encode
from isl_jax.forecasting.design import MAX_SPAN, Design, Timeline, Windows, cut
from isl_jax.losses.inputs import as_count
from isl_jax.models.model import check_key
from isl_jax.models.saving import probe_noise, save, wave
from isl_jax.models.space import check_bounds
from isl_jax.models.tables import in_order_of
from isl_jax.stats.forecast_metrics import as_levels, ordered_quantiles
from isl_jax.storage.archive import PathLike
from isl_jax.storage.codec import storable
from isl_jax.training.progress import History
from isl_jax.training.state import TrainState

_BLOCK_VALUES, _MOST_BLOCK_PATHS = 2**20, 256
# Of a long history, this many lookbacks or periods serve to fill gaps and to find the phase.
_KEPT_SPANS = 8


@jax.jit(static_argnames=("n", "quantiles"))
def _forecast(
    key: Array,
    block: int,
    design: Design,
    state: TrainState,
    windows: Windows,
    n: int,
    quantiles: bool,
) -> Array:
    return design.forecast(jax.random.fold_in(key, block), state, windows, n, quantiles)


def _power_of_two(count: int) -> int:
    """Blocks are padded to such sizes, so that most calls compile nothing."""
    return 1 << max(count - 1, 0).bit_length()


class _Request(NamedTuple):
    """`(batch, time, channels)` values, and for each forecast its series and first step."""

    values: np.ndarray
    timeline: Timeline
    series: np.ndarray
    origins: np.ndarray


@storable
@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Forecaster:
    """A fitted forecaster.

    A history has the layout of the series that was fitted, `(time,)` or `(time, channels)`, with at
    least `lookback` rows, and may have gaps. A leading batch axis is kept in the result. Results
    are float64 NumPy arrays in the series' units.

    Attributes:
        state: The train state.
        design: The fixed parts around the network.
        channels: The maps to and from the series' units.
        clock: The spacing of the series' datetime index, or None.
        history: The record of training.
    """

    state: TrainState
    design: Design
    channels: list[Channel]
    row_shape: tuple[int, ...]
    columns: tuple[Hashable, ...]
    clock: Clock | None
    history: History

    @property
    def horizon(self) -> int:
        """The number of steps in a forecast."""
        return self.design.horizon

    @property
    def lookback(self) -> int:
        """The number of past steps that a forecast reads."""
        return self.design.lookback

    @property
    def period(self) -> int:
        """The number of steps in the seasonal cycle; 1 for none."""
        return self.design.period

    def _read(self, history: Any, argument: str) -> tuple[np.ndarray, int | None, tuple[int, ...]]:
        """Returns `(batch, time, channels)` values, their position, and the shape of the batch."""
        history, count = in_order_of(history, argument, self.columns), len(self.channels)
        shape = np.shape(history)
        is_column = count == 1 and shape[1:] == (1,)
        is_batch = len(shape) == 3 or (len(shape) == 2 and not self.row_shape and not is_column)
        is_batch = is_batch and not hasattr(history, "iloc")
        if not shape or (shape[1 + is_batch :] or (1,)) != (count,):
            raise ValueError(
                f"{argument} must have shape {('time', *self.row_shape)} like the series that was "
                f"fitted, or one more leading axis, but its shape is {shape}."
            )
        rows = np.reshape(history, (-1, count)) if is_batch else history
        series = read_series(rows, argument, self.clock, is_new=False)
        for name, channel, column in zip(self.columns, self.channels, series.values.T, strict=True):
            check_bounds(column, name, *channel.declared)
        values = series.values.reshape(shape[0] if is_batch else 1, -1, count)
        needed = self.lookback if series.position is not None else max(self.lookback, self.period)
        if values.shape[1] < needed:
            reason = "the lookback" if needed == self.lookback else "one period, to find the phase"
            raise ValueError(
                f"{argument} needs at least {needed:,} steps ({reason}), but has "
                f"{values.shape[1]:,}."
            )
        return values, series.position, shape[:is_batch]

    def _at_the_end(self, history: Any) -> tuple[_Request, tuple[int, ...]]:
        values, position, batch = self._read(history, "history")
        dropped = max(0, values.shape[1] - _KEPT_SPANS * max(self.lookback, self.period))
        values, position = values[:, dropped:], None if position is None else position + dropped
        is_empty = np.isnan(values).all(axis=1).any(axis=0)
        if is_empty.any():
            raise ValueError(
                f"history column {self.columns[is_empty.argmax()]!r} has no value in its last "
                f"{values.shape[1]:,} steps. Give it at least one."
            )
        timeline = self.design.timeline(encode(self.channels, values), position)
        ends = np.full(len(values), values.shape[1])
        return _Request(values, timeline, np.arange(len(values)), ends), batch

    def _blocks(
        self, key: Array, request: _Request, n: int, quantiles: bool
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yields some forecasts' indices with their `(channels, batch, horizon, n)` values."""
        check_key(key)
        paths = n if quantiles else min(_power_of_two(n), _MOST_BLOCK_PATHS)
        repeats, total = max(1, -(-n // paths)), len(request.origins)
        per_window = len(self.channels) * (self.horizon * max(n, 1) + self.lookback)
        size = _power_of_two(min(total, max(1, _BLOCK_VALUES // per_window)))
        for block, first in enumerate(range(0, total, size)):
            rows = np.arange(first, min(first + size, total))
            series, origins = (x[np.resize(rows, size)] for x in request[2:])
            windows = cut(request.timeline, series, origins, self.lookback)
            parts = [
                _forecast(
                    key, block * repeats + part, self.design, self.state, windows, paths, quantiles
                )
                for part in range(repeats)
            ]
            encoded = np.concatenate(parts, axis=-1)[:, : len(rows), :, :n]
            seen = request.values[series[:, None], origins[:, None] + np.arange(-self.lookback, 0)]
            yield rows, decode(self.channels, encoded, seen[: len(rows)])

    def _ordered(
        self, key: Array, request: _Request, n: int
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for rows, values in self._blocks(key, request, as_count(n, "n"), self.design.has_quantiles):
            values.sort()
            yield rows, values

    def _arranged(self, blocks: list[np.ndarray], batch: tuple[int, ...]) -> np.ndarray:
        values = np.concatenate([block.transpose(1, 3, 2, 0) for block in blocks])
        return values.reshape(*batch, *values.shape[1:3], *self.row_shape)

    def sample(self, key: Array, history: Any, n: int) -> np.ndarray:
        """Draws `(n, horizon, channels)` paths, coherent over time and across channels."""
        request, batch = self._at_the_end(history)
        blocks = self._blocks(key, request, as_count(n, "n", least=0), quantiles=False)
        return self._arranged([values for _, values in blocks], batch)

    def mean(self, key: Array, history: Any, *, n: int = 500) -> np.ndarray:
        """The `(horizon, channels)` mean, from `n` quantiles or paths."""
        request, batch = self._at_the_end(history)
        means = [
            values.mean(axis=-1, keepdims=True) for _, values in self._ordered(key, request, n)
        ]
        return self._arranged(means, batch).squeeze(len(batch))

    def quantiles(
        self,
        key: Array,
        history: Any,
        levels: ArrayLike = (0.05, 0.5, 0.95),
        *,
        n: int | None = None,
    ) -> np.ndarray:
        """The `(levels, horizon, channels)` quantiles. The default `n` suits the furthest level."""
        (request, batch), levels = self._at_the_end(history), as_levels(levels)
        n = max(500, math.ceil(5 / np.minimum(levels, 1 - levels).min())) if n is None else n
        fair, blocks = not self.design.has_quantiles, self._ordered(key, request, n)
        quantiles = [ordered_quantiles(values, levels.ravel(), fair) for _, values in blocks]
        arranged = self._arranged(quantiles, batch)
        return arranged if levels.ndim else arranged.squeeze(len(batch))

    def backtest(
        self,
        key: Array,
        series: Any,
        *,
        start: int | None = None,
        stride: int = 1,
        n: int = 50,
        levels: Sequence[float] = (0.5, 0.9),
    ) -> Backtest:
        """Forecasts from every `stride`-th step of a series and scores that, in bounded memory.

        Args:
            key: Draws the paths.
            series: One series. Steps that the forecaster was fitted on flatter it.
            start: The first step to forecast; below zero, from the end. The default is `lookback`.
            stride: The steps between forecasts.
            n: The quantiles or paths in each forecast.
            levels: The probabilities of the central intervals to check.
        """
        values, position, batch = self._read(series, "series")
        length = values.shape[1]
        start = self.lookback if start is None else as_count(start, "start", least=-length) % length
        if batch or not self.lookback <= start <= length - self.horizon:
            raise ValueError(
                f"backtest needs one series with {self.lookback:,} steps before start and "
                f"{self.horizon:,} from it on, but its shape is {np.shape(series)} and start is "
                f"{start}."
            )
        encoded = encode(self.channels, values)
        if position is None and start >= self.period:
            # The phase comes from the steps before the first forecast, which cannot leak.
            position = int(self.design.timeline(encoded[:, :start], None).position[0])
        origins = np.arange(start, length - self.horizon + 1, as_count(stride, "stride"))
        request = _Request(values, self.design.timeline(encoded, position), 0 * origins, origins)
        blocks = (
            (ordered, values[0].T[:, origins[rows, None] + np.arange(self.horizon)])
            for rows, ordered in self._ordered(key, request, n)
        )
        return score_blocks(blocks, levels, fair=not self.design.has_quantiles)

    def save(self, path: PathLike) -> None:
        """Writes one file, atomically, for `isl_jax.load`."""
        save(self, path, "forecaster")

    def probe_inputs(self) -> list[Any]:
        """Fixed inputs of the network, with which a saved file is checked."""
        span = as_count(self.lookback, "lookback", most=MAX_SPAN) + as_count(
            self.horizon, "horizon", most=MAX_SPAN
        )
        values = wave((1, span, len(self.channels)))
        timeline = Timeline(values, values, jnp.zeros(values.shape, int), jnp.zeros(1, int))
        data, context, *_ = self.design.examples(None, timeline, jnp.array([self.lookback]))
        return [probe_noise(self.state, len(data)), context]

    def __repr__(self) -> str:
        return (
            f"Forecaster({type(self.design).__name__.lower()}, channels={len(self.channels)}, "
            f"horizon={self.horizon}, lookback={self.lookback}, period={self.period}, "
            f"steps={int(self.state.step):,} kept of {len(self.history.loss):,})"
        )
