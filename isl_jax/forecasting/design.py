"""What every kind of forecaster provides to training and to sampling."""

import abc
from typing import NamedTuple

import numpy as np
from jax import Array

from isl_jax.stats.arrays import Values
from isl_jax.training.conditional import Examples
from isl_jax.training.state import TrainState

#: The longest lookback, and the longest horizon.
MAX_SPAN = 4096


class Timeline(NamedTuple):
    """A batch of encoded series, ready to be cut into windows.

    Attributes:
        inputs: `(batch, time, channels)`, with gaps filled from the past.
        targets: The same with NaN in the gaps.
        stale: The same shape: the steps since each channel was last seen.
        position: `(batch,)`, the phase of the first rows.
    """

    inputs: Values
    targets: Values
    stale: Values
    position: Values


class Windows(NamedTuple):
    """What forecasts start from.

    Attributes:
        values: `(batch, lookback, channels)`.
        stale: `(batch, channels)`, as in `Timeline`, at the last step.
        position: `(batch,)`, the phase of the first step to forecast.
    """

    values: Values
    stale: Values
    position: Values


def cut(timeline: Timeline, series: Values, origins: Values, lookback: int) -> Windows:
    """The windows that end just before `origins`, each in one of the timeline's series."""
    values = timeline.inputs[series[:, None], origins[:, None] + np.arange(-lookback, 0)]
    return Windows(values, timeline.stale[series, origins - 1], timeline.position[series] + origins)


class Design(abc.ABC):
    """A way to forecast: the parts around the trained network. A pytree."""

    lookback: int
    horizon: int
    #: Whether `forecast` can give each step's quantiles directly.
    has_quantiles = False

    @property
    def period(self) -> int:
        return 1

    @abc.abstractmethod
    def timeline(self, encoded: np.ndarray, position: int | None) -> Timeline:
        """Prepares `(batch, time, channels)` values. With no position, the phase is inferred."""

    @abc.abstractmethod
    def examples(self, key: Array | None, timeline: Timeline, origins: Array) -> Examples:
        """A batch from the timeline's first series, with a mask. With no key it is fixed."""

    @abc.abstractmethod
    def forecast(
        self, key: Array, state: TrainState, windows: Windows, n: int, quantiles: bool
    ) -> Array:
        """Returns `(channels, batch, horizon, n)` encoded paths, or quantiles at (i + ½) / n."""
