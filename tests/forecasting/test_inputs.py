import functools
import tracemalloc

import jax
import numpy as np
import pandas as pd
import pytest

import isl_jax as isl

KEY = jax.random.key(0)
fit = functools.partial(isl.fit_forecaster, KEY, horizon=6, lookback=24, steps=0)
TIME = np.arange(480)
NOISE = np.random.default_rng(0).normal(size=480)
DAILY = 5 * (TIME % 24 == 8) + 2 * np.sin(TIME * np.pi / 12) + 0.3 * NOISE


def test_containers_give_the_same_forecast():
    counts = np.round(10 + DAILY).astype(int)
    expected = fit(counts).sample(KEY, counts, 4)
    assert expected.shape == (4, 6)
    for series in (counts.tolist(), jax.numpy.asarray(counts), pd.Series(counts)):
        np.testing.assert_array_equal(fit(series).sample(KEY, series, 4), expected)
    for series in (counts[:, None], pd.DataFrame({"sales": counts})):
        np.testing.assert_array_equal(fit(series).sample(KEY, series, 4), expected[..., None])


def test_units_change_nothing():
    series = np.column_stack([DAILY, NOISE])
    centre, unit = np.array([1.7e9, 0]), np.array([1, 1e-8])
    moved = centre + unit * series
    paths = (fit(moved, rounding=False).sample(KEY, moved, 4) - centre) / unit
    np.testing.assert_allclose(paths, fit(series).sample(KEY, series, 4), atol=0.02)


def test_channels_keep_their_kind():
    rng = np.random.default_rng(0)
    rain = rng.exponential(size=3000) * (rng.random(3000) > 0.47)
    columns = [rain, rng.lognormal(0, 1.5, 3000), rng.poisson(3, 3000), rain, np.full(3000, 0.1)]
    series = np.column_stack(
        [*columns, rng.normal(size=3000).clip(max=1), rng.beta(2, 1, 3000), rng.random(3000) < 0.3]
    )
    histories = series.reshape(50, 60, -1)
    paths = fit(series, bounds={6: (0, 1)}).sample(KEY, histories, 64).reshape(-1, 8).T
    assert np.mean(paths[0] == 0) == pytest.approx(0.47, abs=0.04)
    assert min(paths[0].min(), paths[2].min()) == 0 < paths[1].min()
    np.testing.assert_array_equal(paths[2], paths[2].round())
    np.testing.assert_array_equal(paths[0], paths[3])
    assert (paths[4] == 0.1).all()
    assert np.mean(paths[5] == 1) == pytest.approx(0.16, abs=0.04)
    assert paths[5].max() == 1
    assert 0 < paths[6].min() < paths[6].max() < 1
    assert np.sum(paths[6] == paths[6].max()) < 3
    assert set(paths[7]) == {0, 1}
    assert paths[7].mean() == pytest.approx(0.3, abs=0.05)


def test_a_history_beyond_an_inferred_bound_lifts_it_but_not_a_declared_one():
    assert fit(DAILY + 20).sample(KEY, DAILY - 20, 100).mean() == pytest.approx(-19, abs=2)
    with pytest.raises(ValueError, match="bounds for column 0"):
        fit(DAILY + 20, bounds=(0, None)).sample(KEY, DAILY - 20, 10)


@pytest.mark.parametrize(
    ("frequency", "period"),
    [("h", 24), ("15min", 96), ("D", 7), ("B", 5), ("W", 52), ("ME", 12), ("QS", 4), ("7min", 1)],
)
@pytest.mark.parametrize("zone", [None, "Europe/Madrid"])
def test_the_index_gives_the_period(frequency, period, zone):
    index = pd.date_range("2021-03-20", periods=480, freq=frequency, tz=zone)
    assert fit(pd.Series(NOISE, index)).period == period


def test_the_phase_comes_from_the_index_or_from_the_values():
    series = pd.Series(DAILY, pd.date_range("2021-01-01 05:00", periods=480, freq="h"))
    forecaster = fit(series.drop(series.index[100:103]), lookback=3)
    for end in (390, 397):
        means = [forecaster.mean(KEY, history) for history in (series[:end][-3:], DAILY[11:end])]
        np.testing.assert_allclose(*means, atol=1e-4)
        np.testing.assert_allclose(means[0], DAILY[end : end + 6], atol=1.2)


def test_a_history_alone_and_in_a_batch_give_the_same_forecast():
    forecaster, batch = fit(DAILY, period=24), np.stack([DAILY[i : i + 50] for i in range(3)])
    together = forecaster.quantiles(KEY, batch)
    assert together.shape == (3, 3, 6)
    np.testing.assert_allclose(together[2], forecaster.quantiles(KEY, batch[2]), atol=1e-4)
    sampled = np.quantile(forecaster.sample(KEY, batch, 5000)[2], [0.05, 0.5, 0.95], axis=0)
    np.testing.assert_allclose(together[2], sampled, atol=0.05)


def test_a_backtest_scores_what_quantiles_gives_in_bounded_memory():
    forecaster = fit(DAILY)
    errors = [
        forecaster.quantiles(KEY, DAILY[:end], 0.5, n=50) - DAILY[end : end + 6]
        for end in (400, 450)
    ]
    scores = forecaster.backtest(KEY, DAILY, start=400, stride=50)
    np.testing.assert_allclose(scores.mae[:, 0], np.abs(errors).mean(axis=0), atol=1e-4)
    tracemalloc.start()
    forecaster.backtest(KEY, np.tile(DAILY, 100), n=100)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 48_000 * 6 * 100 * 8 / 3


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fit(DAILY[:30]), "at least 37 steps"),
        (lambda: fit([1.0]), "at least 2 rows"),
        (lambda: fit(DAILY).sample(KEY, DAILY[:23], 1), "at least 24 steps"),
        (lambda: fit(DAILY).sample(KEY, DAILY * np.nan, 1), "has no value"),
        (lambda: fit(np.c_[DAILY, NOISE]).sample(KEY, DAILY, 1), r"shape \('time', 2\)"),
        (lambda: fit(np.where(TIME == 9, np.inf, DAILY)), "inf in row 9"),
        (lambda: fit(pd.DataFrame({"x": DAILY, "site": "a"})), "'site' is not numeric"),
        (lambda: fit(pd.DataFrame({"x": DAILY, "empty": np.nan})), "'empty' has fewer"),
        (lambda: fit(pd.Series(DAILY, pd.date_range("2020", periods=480)[::-1])), "time order"),
        (lambda: fit(DAILY, horizon=10**6), "horizon must be between"),
        (lambda: fit(DAILY, held_out=3), "held_out must be"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
