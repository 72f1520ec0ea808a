import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from isl_jax.stats.calibration import fit_calibration
from isl_jax.stats.marginal import fit_marginal

SCORES = np.linspace(-8, 8, 2001)


@settings(max_examples=300)
@given(
    law=st.sampled_from(
        [
            stats.norm(),
            stats.cauchy(),
            stats.levy(),
            stats.poisson(2),
            stats.beta(0.1, 0.1),
            stats.bernoulli(0.05),
        ]
    ),
    n=st.sampled_from([2, 3, 5, 20, 300, 5000]),
    scale=st.sampled_from([1e-8, 1.0, -1.0, 1e8]),
    zeros=st.sampled_from([0.0, 0.5, 0.95]),
    seed=st.integers(0, 100),
)
def test_any_column_gives_a_finite_rising_map_that_keeps_its_sign(law, n, scale, zeros, seed):
    rng = np.random.default_rng(seed)
    column = law.rvs(n, random_state=rng) * scale * (rng.random(n) >= zeros)
    values = fit_marginal(column).quantile(SCORES)
    assert np.isfinite(values).all()
    assert (np.diff(values) >= 0).all()
    for holds in (lambda x: x > 0, lambda x: x >= 0, lambda x: x < 0, lambda x: x == np.round(x)):
        assert holds(values).all() or not holds(column).all()


@pytest.mark.parametrize("law", [stats.norm(3, 0.01), stats.t(1), stats.lognorm(1)])
def test_calibration_recovers_normal_scores_beyond_its_table(law):
    calibration = fit_calibration(law.ppf((np.arange(100_000) + 0.5) / 100_000))
    scores = np.linspace(-3, 4.3, 50)
    np.testing.assert_allclose(calibration(law.ppf(stats.norm.cdf(scores))), scores, atol=0.12)
