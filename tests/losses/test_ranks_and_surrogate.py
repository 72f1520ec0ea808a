import jax
import numpy as np
import pytest
from scipy import special, stats

import isl_jax as isl

KEY = jax.random.key(0)


def printed_surrogate(draws, data, slope=10.0, width=0.1, ord=2):
    soft_ranks = special.expit(slope * (data[:, None] - draws)).sum(axis=1)
    ranks = np.arange(draws.shape[1] + 1)
    shares = [np.exp(-((soft_ranks - rank) ** 2) / (2 * width**2)).mean() for rank in ranks]
    return np.linalg.norm(1 / len(ranks) - np.array(shares), ord)


@pytest.mark.parametrize("options", [{}, {"slope": 3.0, "width": 0.4, "ord": 1}])
def test_surrogate_is_equations_2_and_3(options):
    values = np.random.default_rng(0).normal(size=(300, 11))
    inputs = values[:, 1:], values[:, 0]
    assert isl.surrogate_loss(*inputs, **options) == pytest.approx(
        printed_surrogate(*inputs, **options), rel=1e-4
    )


def test_sliced_surrogate_is_the_mean_over_directions():
    rng = np.random.default_rng(0)
    draws, data, directions = (
        rng.normal(size=(200, 5, 3)),
        rng.normal(size=(200, 3)),
        rng.normal(size=(4, 3)),
    )
    expected = np.mean([printed_surrogate(draws @ s, data @ s) for s in directions])
    assert isl.sliced_surrogate_loss(KEY, draws, data, projections=directions) == pytest.approx(
        expected, rel=1e-3
    )


def test_masked_observations_are_left_out():
    values = np.random.default_rng(0).normal(size=(60, 6))
    values[50:] = np.nan
    inputs, mask = (values[:, 1:], values[:, 0]), np.arange(60) < 50
    value, gradient = jax.value_and_grad(isl.surrogate_loss)(*inputs, weights=mask)
    assert value == pytest.approx(printed_surrogate(values[:50, 1:], values[:50, 0]), rel=1e-4)
    assert np.isfinite(gradient).all()
    expected = np.bincount((values[:50, 1:] < values[:50, :1]).sum(axis=1), minlength=6) / 50
    np.testing.assert_allclose(isl.rank_histogram(KEY, *inputs, weights=mask), expected, atol=1e-6)


@pytest.mark.parametrize(
    "shapes", [((5,), (5,)), ((4, 3), (5,)), ((0, 3), (0,)), ((5, 3, 2), (5, 2))]
)
def test_draws_are_never_guessed_from_a_shape(shapes):
    with pytest.raises(ValueError, match="draws have shape"):
        isl.surrogate_loss(*map(np.zeros, shapes))


@pytest.mark.parametrize("column", [0, 2])
def test_one_nan_gives_nan(column):
    values = np.random.default_rng(0).normal(size=(50, 4))
    values[3, column] = np.nan
    inputs = KEY, values[:, 1:], values[:, 0]
    assert np.flatnonzero(np.isnan(isl.hard_ranks(*inputs))).tolist() == [3]
    assert np.isnan([isl.rank_discrepancy(*inputs), *isl.uniformity_test(*inputs)]).all()
    assert np.isnan(isl.surrogate_loss(*inputs[1:]))


def test_uniformity_test_is_pearsons():
    values = np.random.default_rng(0).normal(size=(500, 6))
    expected = stats.chisquare(np.bincount((values[:, 1:] < values[:, :1]).sum(axis=1)))
    np.testing.assert_allclose(
        isl.uniformity_test(KEY, values[:, 1:], values[:, 0]), tuple(expected), rtol=1e-3
    )


@pytest.mark.parametrize("zeros", [0.0, 0.9])
def test_a_true_model_is_rejected_at_the_nominal_rate(zeros):
    rng, shape = np.random.default_rng(0), (2000, 300, 6)
    values = rng.exponential(size=shape) * (rng.random(shape) >= zeros)
    tests = jax.vmap(isl.uniformity_test)(
        jax.random.split(KEY, 2000), values[..., 1:], values[..., 0]
    )
    assert np.mean(tests.p_value < 0.05) == pytest.approx(0.05, abs=0.015)
