import numpy as np
import pytest
from scipy import stats

import isl_jax as isl


@pytest.mark.parametrize(
    ("law", "index"),
    [(stats.cauchy(), 1), (stats.t(2), 0.5), (stats.pareto(3), 1 / 3), (stats.levy(), 2)],
)
def test_heavy_tails_get_their_index(law, index):
    estimates = [isl.estimate_tail(x).index for x in law.rvs((9, 100_000), random_state=0)]
    assert np.median(estimates) == pytest.approx(index, rel=0.2)


@pytest.mark.parametrize(
    "law", [stats.norm(), stats.uniform(), stats.gamma(3), stats.poisson(4), stats.bernoulli(0.3)]
)
@pytest.mark.parametrize("n", [5, 200, 20_000])
def test_light_tails_are_rarely_called_heavy(law, n):
    assert (
        np.mean([isl.estimate_tail(x).index > 0 for x in law.rvs((40, n), random_state=0)]) <= 0.1
    )


def test_sides_are_separate_and_units_do_not_matter():
    values = -stats.pareto(1).rvs(20_000, random_state=0)
    lower = isl.estimate_tail(values, "lower")
    assert lower.index == pytest.approx(1, rel=0.15)
    assert lower.count == np.sum(values < lower.threshold - 1e-9)
    assert isl.estimate_tail(values, "upper").index == 0
    assert isl.estimate_tail(values * 1e-8 + 5, "lower").index == pytest.approx(
        lower.index, rel=1e-3
    )


def test_ties_and_zeros_do_not_mislead():
    values = np.round(stats.cauchy.rvs(size=50_000, random_state=0)).clip(0)
    assert isl.estimate_tail(values).index == pytest.approx(1, rel=0.15)


def test_hill_curve_is_the_mean_log_excess():
    values = np.random.default_rng(0).pareto(1, 101)
    top = np.sort(values - np.median(values))[::-1]
    assert isl.hill_curve(values)[9] == pytest.approx(np.log(top[:10] / top[10]).mean())


def test_nan_is_refused():
    with pytest.raises(ValueError, match="row 2"):
        isl.estimate_tail([1.0, 2.0, np.nan])
