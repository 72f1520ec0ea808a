import jax
import numpy as np
import pytest
from scipy import stats

import isl_jax as isl

KEY = jax.random.key(0)
T = isl.targets
A, B, C = np.random.default_rng(0).normal(size=(3, 4000, 2))


@pytest.mark.parametrize(
    "make", [T.normal, T.uniform, T.cauchy, T.pareto, T.model_1, T.model_2, T.model_3, T.model_4]
)
def test_scalar_targets_follow_their_cdf(make):
    target, levels = make(), np.array([1e-4, 0.3, 0.9999])
    assert isl.ks_distance(target.sample(KEY, 100_000), target) < 0.006
    np.testing.assert_allclose(target.cdf(target.quantile(levels)), levels, rtol=1e-6)


@pytest.mark.parametrize("make", [T.ring, T.grid])
def test_the_true_law_has_the_reference_mode_scores(make):
    target = make()
    samples = target.sample(KEY, 50_000)
    np.testing.assert_allclose(
        isl.mode_scores(samples, target), (len(target.centres), 98.9, 1), rtol=0.01
    )
    assert isl.mode_scores(target.centres[:3], target) == (3, 100, 0)


def test_planar_targets_lie_where_their_densities_say():
    radii = np.linalg.norm(T.two_rings().sample(KEY, 20_000), axis=1)
    assert np.mean(radii > 1.5) == pytest.approx(2 / 3, abs=0.01)
    assert radii[radii > 1.5].std() == pytest.approx(0.125, rel=0.03)
    moons = np.asarray(T.dual_moon().sample(KEY, 20_000))
    assert np.mean(moons[:, 0] > 1) == pytest.approx(0.5, abs=0.02)


def test_ks_agrees_with_scipy_with_ties_too():
    assert isl.ks_distance(A[:, 0], stats.norm.cdf) == pytest.approx(
        stats.kstest(A[:, 0], "norm").statistic
    )
    tied = A[:, 0].round(), B[:300, 0].round()
    assert isl.ks_distance(*tied) == pytest.approx(stats.ks_2samp(*tied).statistic)


def test_quantile_scores_of_a_shift_and_a_scaling():
    x = np.exp(A[:, 0])
    assert isl.quantile_mae(x + 2, x) == pytest.approx(2)
    assert isl.quantile_mse(x + 2, x) == pytest.approx(4)
    np.testing.assert_allclose(isl.quantile_ratios(3 * x, x), 3)
    assert isl.ccdf_area(x / np.e, x) == pytest.approx(np.log(len(x) + 1))


def test_divergences_of_shifted_normals():
    assert isl.kl_divergence(A, B + np.array([1, 0])) == pytest.approx(0.5, abs=0.07)
    assert isl.js_divergence(A, B) == pytest.approx(0, abs=0.01)
    assert isl.js_divergence(A + 50, B) == pytest.approx(np.log(2))


@pytest.mark.parametrize("copies", [1, 8])
def test_novelty_exposes_copying(copies):
    fresh, train, held_out = (np.tile(x, copies) for x in (A, B, C))
    assert isl.novelty(fresh, train, held_out) == pytest.approx(1, abs=0.07)
    assert isl.novelty(train, train, held_out) == 0


def test_the_classifier_sees_rounding_unless_it_is_jittered():
    assert isl.classifier_accuracy(A[:1000], B[:1000].round()) > 0.9
    assert isl.classifier_accuracy(A[:1000], B[:1000].round(), jitter=1.0) < 0.56


def test_one_nan_gives_nan():
    bad = A.copy()
    bad[5] = np.nan
    for first, second in [(bad, B), (B, bad)]:
        for metric in (isl.kl_divergence, isl.js_divergence, isl.classifier_accuracy):
            assert np.isnan(metric(first, second))
        for metric in (
            isl.ks_distance,
            isl.quantile_mae,
            isl.quantile_mse,
            isl.quantile_ratios,
            isl.ccdf_area,
        ):
            assert np.isnan(metric(first[:, 0], second[:, 0])).all()
    assert np.isnan(
        [
            isl.novelty(bad, B, C),
            *isl.mode_scores(bad, T.ring()),
            isl.ks_distance(bad[:, 0], T.normal()),
        ]
    ).all()
