import functools

import flax.linen as nn
import jax
import numpy as np
import optax
import pytest
from scipy import signal

import isl_jax as isl

KEY = jax.random.key(0)
fit = functools.partial(isl.fit_forecaster, KEY, progress=False)


def autoregression(length, memories, correlation=0.0):
    shocks = np.random.default_rng(0).multivariate_normal(
        [0, 0], [[1, correlation], [correlation, 1]], length
    )
    return np.column_stack(
        [signal.lfilter([1], [1, -m], x) for m, x in zip(memories, shocks.T, strict=True)]
    )


@pytest.mark.parametrize("slope", [0, 0.3])
def test_short_series_beat_seasonal_naive_with_honest_intervals(slope):
    time = np.arange(264)
    series = (
        slope * time
        + 3 * np.sin(time * np.pi / 6)
        + np.random.default_rng(0).normal(size=(20, 264))
    )
    paths = [fit(one[:240], horizon=24).sample(KEY, one[:240], 200) for one in series]
    naive = np.abs(np.tile(series[:, 228:240], 2) - series[:, 240:]).mean()
    assert isl.crps(paths, series[:, 240:]) < 0.65 * naive
    assert 0.85 < isl.coverage(paths, series[:, 240:]) < 0.95


def test_paths_are_coherent_over_time_and_across_unlike_channels():
    series = autoregression(8000, (0.95, 0.3), 0.7)
    forecaster = fit(series, horizon=8, lookback=16, steps=0)
    paths = forecaster.sample(KEY, series, 4000)
    assert np.corrcoef(paths[:, 0].T)[0, 1] == pytest.approx(0.7, abs=0.1)
    shocks = paths[:, 1:] - [0.95, 0.3] * paths[:, :-1]
    np.testing.assert_allclose(shocks.std(axis=0), 1, atol=0.12)
    expected = series[-1] * np.array([0.95, 0.3]) ** np.arange(1, 9)[:, None]
    np.testing.assert_allclose(forecaster.mean(KEY, series), expected, atol=0.35)


def test_gaps_are_skipped():
    series = autoregression(6000, (0.9, 0.9))
    holed = np.where(np.random.default_rng(1).random(series.shape) < 0.2, np.nan, series)
    holed[1000:1500] = np.nan
    whole, with_gaps = (fit(x[:5000], horizon=8, lookback=16, steps=0) for x in (series, holed))
    scores = [forecaster.backtest(KEY, series, start=5000) for forecaster in (whole, with_gaps)]
    assert scores[1].crps.mean() < 1.03 * scores[0].crps.mean()
    assert 0.86 < with_gaps.backtest(KEY, holed, start=5000).coverage[0.9].mean() < 0.94
    ending_in_gap = np.vstack([series, np.full((4, 2), np.nan)])
    spreads = [whole.sample(KEY, x, 4000)[:, 0].std(axis=0) for x in (series, ending_in_gap)]
    assert (spreads[1] > 1.4 * spreads[0]).all()


@pytest.mark.slow
def test_training_learns_changing_volatility():
    series, variance = np.random.default_rng(0).normal(size=24_000), np.ones(24_000)
    for t in range(1, len(series)):
        variance[t] = 0.05 + 0.2 * series[t - 1] ** 2 + 0.75 * variance[t - 1]
        series[t] *= variance[t] ** 0.5
    test = fit(series[:16_000], horizon=1).backtest(KEY, series, start=16_000)
    truth = variance[16_000:, None] ** 0.5 * np.random.default_rng(1).normal(size=(8000, 200))
    assert test.crps.mean() < 1.015 * isl.crps(truth, series[16_000:])


@pytest.mark.slow
def test_a_recurrent_forecaster_rolls_its_samples_out():
    series = autoregression(4000, (0.9, 0.9))
    paths = fit(series, horizon=4, lookback=8, design="recurrent", steps=400).sample(
        KEY, series, 2000
    )
    np.testing.assert_allclose((paths[:, 1:] - 0.9 * paths[:, :-1]).std(axis=0), 1, atol=0.2)


class LastValues(nn.Module):
    def __call__(self, window):
        return window[:, -2:]


class Widen(nn.Module):
    @nn.compact
    def __call__(self, noise, embedding, steps):
        return noise * self.param("scale", nn.initializers.constant(3.0), ())


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        {"encoder": LastValues(), "generator": Widen(), "loss": isl.energy_score},
        {"design": "paper"},
        {
            "design": "paper",
            "loss": functools.partial(isl.sliced_surrogate_loss, width=0.4),
            "projections": 7,
        },
    ],
)
def test_other_networks_and_losses_train(options):
    series = autoregression(600, (0.9, 0.9))
    forecaster = fit(
        series, horizon=4, lookback=8, steps=200, held_out=0, optimizer=optax.adam(0.01), **options
    )
    assert np.mean(forecaster.history.loss[-50:]) < 0.9 * np.mean(forecaster.history.loss[:5])
    assert np.isfinite(forecaster.sample(KEY, series, 5)).all()
