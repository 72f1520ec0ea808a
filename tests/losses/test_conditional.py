import functools

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import isl_jax as isl

KEY = jax.random.key(0)
RNG = np.random.default_rng(0)
DRAWS, DATA, CONTEXT = (RNG.normal(size=shape) for shape in [(40, 6, 3), (40, 3), (40, 2)])
LOSSES = {
    "crps": lambda draws, data, context, **options: isl.crps_loss(draws, data, **options),
    "energy": lambda draws, data, context, **options: isl.energy_score(draws, data, **options),
    "pooled": lambda draws, data, _, **options: isl.marginal_surrogate_loss(draws, data, **options),
    "conditional": functools.partial(isl.conditional_isl_loss, KEY),
    "sliced default": functools.partial(isl.crps_isl_loss, KEY, projections=4),
}


@pytest.mark.parametrize("k", [2, 6, 100])
def test_scores_follow_their_definitions(k):
    draws = np.random.default_rng(k).normal(size=(40, k, 3))
    errors, pairs = draws - DATA[:, None], draws[:, :, None] - draws[:, None]
    for loss, size in [
        (isl.crps_loss, np.abs),
        (isl.energy_score, lambda x: np.linalg.norm(x, axis=-1)),
    ]:
        expected = size(errors).mean() - size(pairs).mean() * k / (k - 1) / 2
        assert loss(draws, DATA) == pytest.approx(expected, rel=1e-4)
    assert isl.crps(draws, DATA) == pytest.approx(float(isl.crps_loss(draws, DATA)), rel=1e-4)


def test_two_draws_are_enough_for_the_true_scale_to_win():
    values = np.random.default_rng(0).normal(size=(200_000, 3))
    losses = [isl.crps_loss(scale * values[:, 1:], values[:, 0]) for scale in (0.85, 1, 1.15)]
    assert np.argmin(losses) == 1


def test_a_sampler_that_ignores_the_context_passes_the_pooled_test_but_not_the_conditional_loss():
    rng = np.random.default_rng(0)
    x, noise = rng.normal(size=(3000, 1)), rng.normal(size=(3000, 17))
    y, aware, blind = 2 * x[:, 0] + noise[:, 0], 2 * x + noise[:, 1:], 5**0.5 * noise[:, 1:]
    assert isl.uniformity_test(KEY, blind, y).p_value > 0.01
    assert abs(isl.conditional_isl_loss(KEY, aware, y, x)) < 0.002
    assert isl.conditional_isl_loss(KEY, blind, y, x) > 0.05


def test_pairs_within_a_group_are_left_out():
    draws, data = (np.repeat(x, 10, axis=0) for x in (DRAWS, DATA))
    loss = functools.partial(isl.conditional_isl_loss, KEY, draws, data, np.repeat(CONTEXT, 10, 0))
    assert loss(groups=np.arange(400) // 10) < loss() - 0.01


@pytest.mark.parametrize("loss", LOSSES.values(), ids=LOSSES)
def test_masked_rows_count_for_nothing(loss):
    mask = np.arange(40) < 30
    spoiled = [np.concatenate([x[:30], x[30:] * np.nan]) for x in (DRAWS, DATA, CONTEXT)]
    value, gradient = jax.value_and_grad(loss)(*spoiled, weights=mask)
    assert value == pytest.approx(
        float(loss(DRAWS[:30], DATA[:30], CONTEXT[:30])), rel=1e-3, abs=1e-6
    )
    assert np.isfinite(gradient).all()
    assert not gradient[30:].any()
    assert np.isnan(loss(*spoiled, weights=~mask))


def test_a_mask_may_name_single_values():
    mask = np.abs(DATA) < 1
    cells = np.moveaxis(DRAWS, 1, 2)[mask], DATA[mask]
    masked = DRAWS, np.where(mask, DATA, np.nan)
    assert isl.crps_loss(*masked, weights=mask) == pytest.approx(
        float(isl.crps_loss(*cells)), rel=1e-5
    )
    assert isl.crps(*masked, mask=mask) == pytest.approx(isl.crps(*cells))
    assert np.isfinite(isl.conditional_isl_loss(KEY, *masked, CONTEXT, weights=mask))


@given(
    scale=st.sampled_from([1e-6, 0.1, 7.0, 1e6]),
    shift=st.floats(-10, 10),
    unit=st.floats(1e-6, 1e6),
)
def test_the_default_loss_has_no_units(scale, shift, unit):
    moved = scale * (DRAWS + shift), scale * (DATA + shift), CONTEXT * [unit, 1]
    expected = float(isl.crps_isl_loss(KEY, DRAWS, DATA, CONTEXT))
    assert isl.crps_isl_loss(KEY, *moved) == pytest.approx(expected, rel=1e-3)


def test_equal_values_give_a_finite_gradient():
    gradient = jax.grad(LOSSES["sliced default"])(0 * DRAWS, 0 * DATA, 0 * CONTEXT)
    assert np.isfinite(gradient).all()


def test_wrong_shapes_are_named():
    with pytest.raises(ValueError, match="2 or more draws"):
        isl.crps_loss(DRAWS[:, :1], DATA)
    with pytest.raises(ValueError, match=r"context \(39, 2\)"):
        isl.conditional_isl_loss(KEY, DRAWS, DATA, CONTEXT[1:])
    with pytest.raises(ValueError, match=r"\(40, 2\).*\(40, 3\)"):
        isl.crps_loss(DRAWS, DATA, weights=CONTEXT)
