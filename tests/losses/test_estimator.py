"""The binned estimator against independent references."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import isl_jax as isl

KEY = jax.random.key(0)


def exact_rank_pmf(samples, data, k):
    """Q_K by Eq. 5 and 6, from the samples' empirical CDF, in float64."""
    cdf = np.searchsorted(np.sort(samples), data) / len(samples)
    return stats.binom.pmf(np.arange(k + 1)[:, None], k, cdf).mean(axis=1)


def scaled_norm(pmf, ord):
    return np.linalg.norm(pmf - 1 / len(pmf), ord) * len(pmf) ** (1 - 1 / ord)


def pools(n=4000, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(0.4, 1.4, n), rng.normal(size=n)


@pytest.mark.parametrize(("k", "ord"), [(1, 2), (10, 1), (10, 2), (256, 1), (256, 2), (3000, 2)])
def test_agrees_with_float64_reference(k, ord):
    samples, data = pools()
    loss = isl.isl_loss(samples, data, k=k, ord=ord, widths=(0,), bins=1024)
    assert loss == pytest.approx(scaled_norm(exact_rank_pmf(samples, data, k), ord), rel=0.02)


def test_agrees_with_monte_carlo_hard_ranks():
    draws, data = pools(10 * 100_000)
    draws, data = draws.reshape(-1, 10), data[:100_000]
    loss = isl.isl_loss(draws.ravel(), data, k=10, ord=1, widths=(0,))
    assert loss == pytest.approx(11 * float(isl.rank_discrepancy(KEY, draws, data)), rel=0.03)


def test_dual_ranks_the_samples_among_the_data():
    samples, data = pools()
    loss = isl.isl_loss(samples, data, k=10, dual=True, widths=(0,), bins=1024)
    assert loss == pytest.approx(scaled_norm(exact_rank_pmf(data, samples, 10), 2), rel=0.02)


def test_several_k_give_the_mean():
    each = [isl.isl_loss(*pools(), k=k) for k in (4, 100)]
    assert isl.isl_loss(*pools(), k=(4, 100)) == pytest.approx(np.mean(each), rel=1e-3)


def test_whole_weights_act_as_repeats():
    samples, data = pools(300)
    counts = np.arange(300) % 3
    weighted = isl.isl_loss(samples, data, sample_weights=counts, data_weights=counts)
    assert weighted == pytest.approx(
        float(isl.isl_loss(samples.repeat(counts), data.repeat(counts))), rel=1e-4
    )


def test_axes_as_directions_agree_with_the_marginal_loss():
    samples, data = (pool.reshape(-1, 2) for pool in pools())
    each = [isl.isl_loss(samples[:, j], data[:, j]) for j in range(2)]
    assert isl.marginal_isl_loss(samples, data) == pytest.approx(np.mean(each), rel=0.01)
    finer = {"bins": 256, "widths": (0, 4, 16)}
    assert isl.sliced_isl_loss(KEY, samples, data, projections=np.eye(2), **finer) == pytest.approx(
        np.mean(each), rel=0.01
    )


def test_blocks_of_rows_change_nothing(monkeypatch):
    samples, data = (pool.reshape(-1, 3) for pool in pools(3 * 3001))

    def value_and_grad():
        jax.clear_caches()
        return jax.jit(jax.value_and_grad(isl.sliced_isl_loss, argnums=1))(KEY, samples, data)

    whole = value_and_grad()
    monkeypatch.setattr("isl_jax.losses.histograms._BLOCK_ELEMENTS", 1)
    value, gradient = value_and_grad()
    assert value == pytest.approx(float(whole[0]), rel=1e-4)
    assert np.linalg.norm(gradient - whole[1]) < 0.01 * np.linalg.norm(gradient)


def test_gradients_agree_with_finite_differences():
    rng = np.random.default_rng(0)
    point = [rng.normal(0.3, 1.3, (200, 3)), rng.normal(size=(150, 3)), rng.normal(size=(5, 3))]
    with jax.enable_x64():
        loss = jax.jit(
            jax.value_and_grad(lambda x: isl.sliced_isl_loss(KEY, x[0], x[1], projections=x[2]))
        )
        for moved, gradient in enumerate(loss(point)[1]):
            direction = rng.normal(size=gradient.shape)
            ends = [
                [x + h * direction if i == moved else x for i, x in enumerate(point)]
                for h in (1e-8, -1e-8)
            ]
            difference = (loss(ends[0])[0] - loss(ends[1])[0]) / 2e-8
            assert np.vdot(gradient, direction) == pytest.approx(float(difference), rel=1e-3)


@pytest.mark.parametrize("law", [stats.norm, stats.uniform(-1, 2), stats.cauchy, stats.laplace])
def test_the_loss_is_least_at_the_true_scale(law):
    samples, data = law.rvs(size=(2, 400, 1000), random_state=0)
    scales = np.linspace(0.9, 1.1, 21)
    mean_loss = jax.jit(lambda scale: jax.vmap(isl.isl_loss)(scale * samples, data).mean())
    assert scales[np.argmin([mean_loss(scale) for scale in scales])] == pytest.approx(1, abs=0.0201)


@given(st.sampled_from(["normal", "cauchy", "poisson", "binomial"]), st.integers(0, 1000))
def test_theorem_1_equal_laws_have_uniform_ranks(law, seed):
    rng, shape = np.random.default_rng(seed), (20_000, 8)
    values = {
        "normal": rng.normal(size=shape),
        "cauchy": rng.standard_cauchy(shape),
        "poisson": rng.poisson(1.0, shape),
        "binomial": rng.binomial(1, 0.2, shape),
    }[law]
    shares = isl.rank_histogram(jax.random.key(seed), values[:, 1:], values[:, 0])
    np.testing.assert_allclose(shares, 1 / 8, atol=0.011)


@given(st.floats(-1, 1), st.floats(0.5, 2))
def test_theorem_2_ranks_are_as_close_to_uniform_as_the_densities_are(mean, std):
    grid, step = np.linspace(-20, 20, 8001, retstep=True)
    distance = np.abs(stats.norm.pdf(grid) - stats.norm.pdf(grid, mean, std)).sum() * step
    values = np.random.default_rng(0).normal(size=(20_000, 8))
    shares = isl.rank_histogram(KEY, mean + std * values[:, 1:], values[:, 0])
    assert jnp.abs(shares - 1 / 8).max() <= distance + 0.01
    assert isl.isl_loss(mean + std * values[:, 0], values[:, 0], k=7, ord=1) <= distance + 1e-3
