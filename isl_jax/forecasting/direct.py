"""The default forecaster: a linear forecast of all steps at once, and a generator of its errors."""

import dataclasses
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.tree_util import register_dataclass
from scipy.special import ndtri

from isl_jax.forecasting.design import Design, Timeline, Windows, cut
from isl_jax.forecasting.errors import SCORES, Errors, fit_errors, relative_volatility
from isl_jax.forecasting.gaps import carry_forward, predict_gaps, steps_since_seen
from isl_jax.forecasting.ridge import fit_ridge, on_values
from isl_jax.forecasting.seasons import Seasons, fit_seasons
from isl_jax.losses.numerics import matmul
from isl_jax.losses.slicing import STATIC
from isl_jax.nn.forecasters import Past
from isl_jax.storage.codec import storable
from isl_jax.training.conditional import Examples
from isl_jax.training.state import TrainState

# A training batch scores this many of the horizon's steps.
SCORED_STEPS = 32


@storable
@register_dataclass
@dataclasses.dataclass(frozen=True)
class Direct(Design):
    """Forecasts each channel from its own past, and ties the channels together by their errors.

    Attributes:
        weights: `(channels or 1, horizon, lookback + 1)`, the ridge map.
        levels: `(channels,)`, how far a window's mean may be from the training mean and still be
            expected to return. What lies further out is a shift of level, and stays.
    """

    seasons: Seasons
    weights: Array
    levels: Array
    errors: Errors
    lookback: int = dataclasses.field(metadata=STATIC)
    horizon: int = dataclasses.field(metadata=STATIC)
    has_quantiles = True

    @classmethod
    def fit(
        cls,
        rng: np.random.Generator,
        encoded: np.ndarray,
        origins: np.ndarray,
        checks: np.ndarray,
        *,
        lookback: int,
        horizon: int,
        period: int,
        position: int,
        is_log: list[bool],
    ) -> Self:
        """Fits everything but the network to `(time, channels)` values, as in `fit_ridge`."""
        seasons = fit_seasons(encoded[: origins[-1] + horizon], period, position)
        targets = encoded - seasons.at(position + np.arange(len(encoded)))
        inputs = carry_forward(targets[None])[0]
        # A gap that holds its expected value leaves the map unbiased. Two rounds come near that.
        for _ in range(2 * int(np.isnan(targets).any())):
            next_step = fit_ridge(rng, inputs, origins, checks[:0], lookback, 1).weights[..., 0]
            inputs = predict_gaps(targets[None], on_values(next_step))[0]
        ridge = fit_ridge(rng, inputs, origins, checks, lookback, horizon)
        ahead, behind = (
            ridge.origins[:, None] + np.arange(*s) for s in ([horizon], [-lookback, 0])
        )
        errors = np.array([column[ahead] for column in targets.T]) - ridge.forecasts
        volatility = np.array([column[behind].std(axis=1) for column in inputs.T])
        levels = np.array([1.5 * np.abs(column[behind].mean(axis=1)).max() for column in inputs.T])
        law = fit_errors(rng, errors, volatility, len(origins), is_log)
        arrays = jax.tree.map(
            np.float32, (seasons, np.ascontiguousarray(ridge.weights.mT), levels, law)
        )
        seasons, weights, reach, law = jax.device_put(arrays)
        return cls(seasons, weights, reach, law, lookback, horizon)

    @property
    def period(self) -> int:
        return len(self.seasons.table)

    def timeline(self, encoded: np.ndarray, position: int | None) -> Timeline:
        seasons = Seasons(*map(np.asarray, self.seasons))
        first = np.full(len(encoded), (position or 0) % self.period)
        first = seasons.find_position(encoded) if position is None else first
        targets = encoded - seasons.at(first[:, None] + np.arange(encoded.shape[1]))
        inputs = predict_gaps(targets, on_values(np.asarray(self.weights)[:, 0]))
        return Timeline(np.float32(inputs), np.float32(targets), steps_since_seen(targets), first)

    def _start(self, windows: Windows, steps: Array) -> tuple[Array, Array, Past]:
        """Returns the `(channels, batch, steps)` location and spread, and the network's input."""
        values, stale = jnp.transpose(windows.values, (2, 0, 1)), windows.stale.T
        channels, batch, _ = values.shape
        mean = values.mean(axis=2, keepdims=True)
        level = mean.clip(-self.levels[:, None, None], self.levels[:, None, None])
        described = jnp.concatenate([values - mean, level], axis=2)
        location = mean + matmul(described, self.weights[:, steps].mT)

        law, channel = self.errors, jnp.arange(channels)
        volatility = relative_volatility(values.std(axis=2), law.usual[:, None])
        # A history that ends in a gap is in effect forecast further ahead.
        ahead = steps + stale[..., None]
        spread = law.spread[channel[:, None, None], jnp.minimum(ahead, self.horizon - 1)]
        spread *= (volatility ** law.power[:, None])[..., None]
        window = (values - mean) / (volatility * law.usual[:, None])[..., None]
        past = Past(
            window=window.transpose(1, 0, 2).reshape(-1, self.lookback),
            summary=jnp.stack([jnp.log(volatility).T, jnp.log1p(stale).T], axis=-1).reshape(-1, 2),
            channel=jnp.tile(channel, batch),
            steps=steps,
            phase=(jnp.repeat(windows.position, channels)[:, None] + steps) % self.period,
            table=jnp.tile(law.table, (batch, 1)),
        )
        return location, spread, past

    def examples(self, key: Array | None, timeline: Timeline, origins: Array) -> Examples:
        count = min(SCORED_STEPS, self.horizon)
        # One step from each of `count` equal stretches of the horizon.
        offsets = 0 if key is None else jax.random.randint(key, (count,), 0, self.horizon)
        steps = (jnp.arange(count) * self.horizon + offsets) // count
        windows = cut(timeline, jnp.zeros_like(origins), origins, self.lookback)
        location, spread, past = self._start(windows, steps)
        future = jnp.transpose(timeline.targets[0, origins[:, None] + steps], (2, 0, 1))
        errors = ((future - location) / spread).transpose(1, 0, 2).reshape(-1, count)
        # Weighted by their spread, the errors count as they do in the series' own scale.
        weights = ~jnp.isnan(errors) * spread.mean(axis=2).T.reshape(-1, 1)
        return Examples(errors, past, weights, jnp.repeat(origins, len(location)))

    def forecast(
        self, key: Array, state: TrainState, windows: Windows, n: int, quantiles: bool
    ) -> Array:
        shock_key, network_key = jax.random.split(key)
        steps = jnp.arange(self.horizon)
        location, spread, past = self._start(windows, steps)
        channels, batch, _ = location.shape
        if quantiles:
            levels = ndtri((np.arange(n) + 0.5) / n).clip(SCORES[0], SCORES[-1])
            scores = jnp.broadcast_to(levels[:, None], (batch * channels, n, 1))
        else:
            shocks = jax.random.normal(shock_key, (channels, batch * n * self.horizon))
            shocks = matmul(self.errors.over_channels, shocks).reshape(channels, batch * n, -1)
            scores = matmul(shocks, self.errors.over_time.mT).reshape(channels, batch, n, -1)
            scores = scores.transpose(1, 0, 2, 3).reshape(batch * channels, n, -1)
        errors = state.generator.given(state.params, network_key, scores, past)[0]
        errors = errors.reshape(batch, channels, n, -1).transpose(1, 0, 3, 2)
        cycle = self.seasons.table[(windows.position[:, None] + steps) % self.period]
        return (location + jnp.transpose(cycle, (2, 0, 1)))[..., None] + spread[..., None] * errors
