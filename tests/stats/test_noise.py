import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import isl_jax as isl

KEY = jax.random.key(0)
N = 100_001


def one_sided(index):
    return isl.GeneralizedPareto(index, two_sided=False)


@pytest.mark.parametrize(
    ("noise", "cdf"),
    [
        (isl.Normal(), stats.norm.cdf),
        (isl.Uniform(1, -2.0, 3.0), stats.uniform(-2, 5).cdf),
        (isl.LogNormal(1, 1.0, 0.5), stats.lognorm(0.5, scale=np.e).cdf),
        *[(one_sided(index), stats.genpareto(index).cdf) for index in (1.0, 1e-7, 0.0, -0.5)],
        (
            isl.GeneralizedPareto(0.5),
            lambda x: 0.5 + np.sign(x) * stats.genpareto(0.5).cdf(abs(x)) / 2,
        ),
    ],
)
def test_laws_are_right_and_stratifying_makes_them_nearly_exact(noise, cdf):
    assert isl.ks_distance(noise(KEY, N), cdf) < 0.006
    assert isl.ks_distance(noise(KEY, N, stratified=True), cdf) < 2 / N


def test_each_dimension_has_its_own_index():
    for column, index in zip(one_sided((1.0, 0.2))(KEY, N).T, (1.0, 0.2), strict=True):
        assert isl.ks_distance(column, stats.genpareto(index).cdf) < 0.006


def test_a_mixture_follows_its_weights():
    noise = isl.NoiseMixture((isl.Uniform(1, 0.0, 1.0), isl.Uniform(1, 2.0, 3.0)), (0.8, 0.2))
    assert np.mean(noise(KEY, N) > 1.5) == pytest.approx(0.2, abs=0.005)


@pytest.mark.parametrize("index", [1.0, 8.0])
def test_the_most_extreme_bits_give_a_far_but_finite_draw(monkeypatch, index):
    bits = jnp.array([[0], [1], [2**32 - 2], [2**32 - 1]], jnp.uint32)
    monkeypatch.setattr(jax.random, "bits", lambda *_: bits)
    draws = one_sided(index)(KEY, 4)
    assert np.isfinite(draws).all()
    assert draws.max() > 1e9
    assert draws.min() > 0
