import sys

import jax
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import isl_jax as isl

SAMPLES, DATA = np.random.default_rng(0).pareto(1, (2, 2000, 3))


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def test_forecast_and_image_plots_show_their_input():
    paths = np.random.default_rng(0).normal([0, 5], 1, (200, 12, 2))
    median = isl.plot.fan(paths, paths[0], paths[1], channel=1).axes[0].lines[1]
    np.testing.assert_allclose(median.get_ydata(), 5, atol=0.3)
    bars = isl.plot.ranks(jax.random.key(0), paths[:, 1:, 0] / 5, paths[:, 0, 0]).axes[0].patches[0]
    assert bars.get_data().values[[0, -1]].min() > 3
    grid = isl.plot.image_grid(np.ones((7, 4, 6, 3)), columns=4).axes[0].images[0]
    assert grid.get_array().shape == (12, 32, 3)


def test_survival_has_the_slope_of_the_tail():
    x, y = isl.plot.survival(-SAMPLES[:, 0], -DATA[:, 0], side="lower").axes[0].lines[0].get_data()
    assert np.polyfit(np.log(x[x > 10]), np.log(y[x > 10]), 1)[0] == pytest.approx(-1, abs=0.3)


def test_qq_puts_the_data_across_and_the_samples_up():
    x, y = isl.plot.qq(2 * DATA[:, 0], DATA[:, 0]).axes[0].lines[1].get_data()
    np.testing.assert_allclose(y, 2 * x)


def test_hill_marks_the_chosen_threshold():
    assert (
        isl.plot.hill(DATA[:, 0]).axes[0].lines[1].get_xdata()[0]
        == isl.estimate_tail(DATA[:, 0]).count
    )


def test_pairs_uses_the_column_names():
    figure = isl.plot.pairs(SAMPLES, pd.DataFrame(DATA, columns=list("abc")))
    assert [ax.get_xlabel() for ax in figure.axes] == ["", "", "", "a", "b", "c"]


def test_a_missing_matplotlib_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    with pytest.raises(ImportError, match=r"\[plot\] extra"):
        isl.plot.scatter(SAMPLES[:, :2], DATA[:, :2])


def test_diagnostics_finds_the_worst_column_and_pair():
    key, frame = jax.random.key(0), pd.DataFrame(DATA, columns=list("abc"))
    model = isl.fit(key, frame, steps=0)
    axes = isl.plot.diagnostics(key, model, frame.assign(b=3 * frame.b, c=frame.a)).axes
    assert axes[1].get_title().startswith("column b")
    assert (axes[3].get_xlabel(), axes[3].get_ylabel()) == ("column a", "column c")


def test_diagnostics_shows_a_context_a_series_and_images():
    key, (y, x) = jax.random.key(0), DATA[:300, :2].T
    conditional = isl.fit(key, y, context=x, steps=0)
    assert isl.plot.diagnostics(key, conditional, y, context=x).axes[3].get_xlabel() == "context 0"
    with pytest.raises(ValueError, match="pass context="):
        isl.plot.diagnostics(key, conditional, y)

    fan = isl.plot.diagnostics(key, isl.fit_forecaster(key, y, horizon=12), y).axes[0]
    np.testing.assert_array_equal(fan.lines[-1].get_ydata(), y[-12:])

    images = np.random.default_rng(0).random((10, 16, 16))
    model = isl.fit(key, images, generator=isl.DCGANGenerator((16, 16), 2), steps=0)
    assert isl.plot.diagnostics(key, model, images).axes[1].images[0].get_array().shape[0] == 8 * 18


def test_training_shows_the_loss_and_the_held_out_scores():
    loss, scores = isl.plot.training(isl.History([3, 2, 1], held_out={5: 0.0, 8: -1.0})).axes
    assert loss.lines[0].get_xydata().tolist() == [[5, 3], [6, 2], [7, 1]]
    assert scores.lines[0].get_xydata().tolist() == [[5, 0], [8, -1]]
