import numpy as np
import pytest
from scipy import stats

import isl_jax as isl

VALUES = np.random.default_rng(0).normal(size=(20_000, 100))
DRAWS, DATA = VALUES[:, 1:], VALUES[:, 0]


def test_scores_of_the_true_normal_law():
    assert isl.mse(DRAWS, DATA) == pytest.approx(1, rel=0.03)
    assert isl.mae(DRAWS, DATA) == pytest.approx((2 / np.pi) ** 0.5, rel=0.03)
    assert isl.crps(DRAWS, DATA) == pytest.approx(np.pi**-0.5, rel=0.02)
    assert isl.quantile_loss(DRAWS, DATA, 0.9) == pytest.approx(stats.norm.pdf(1.2816), rel=0.03)
    assert isl.coverage(DRAWS[:, :19], DATA) == pytest.approx(0.9, abs=0.01)


@pytest.mark.parametrize("metric", [isl.mse, isl.mae, isl.crps, isl.quantile_loss, isl.coverage])
def test_nan_gives_nan_and_shapes_are_checked(metric):
    assert np.isnan(metric([[1.0, np.nan, 2.0]], [1.0]))
    assert np.isnan(metric([[1.0, 2.0]], [np.nan]))
    with pytest.raises(ValueError, match=r"\(20000, 99\).*\(99,\)"):
        metric(DRAWS, DRAWS[0])
