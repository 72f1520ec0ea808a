import functools

import jax
import numpy as np
import optax
import pandas as pd
import pytest

import isl_jax as isl

KEY = jax.random.key(0)
fit = functools.partial(isl.fit, KEY, progress=False)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.slow
@pytest.mark.parametrize(("loss", "limit"), [(None, 1.02), (isl.conditional_isl_loss, 1.05)])
def test_a_bimodal_law_is_learned(rng, loss, limit):
    x = rng.uniform(-2, 2, (12_000, 1))
    law = x + rng.choice([-1, 1], (len(x), 101)) * (1 + x / 4) + rng.normal(0, 0.2, (len(x), 101))
    y = law[:, 0]
    samples = fit(y[4000:], context=x[4000:], loss=loss, steps=1500).sample(
        KEY, 100, context=x[:4000]
    )
    assert isl.crps(samples, y[:4000]) < limit * isl.crps(law[:4000, 1:], y[:4000])


@pytest.mark.slow
def test_the_correlation_of_a_vector_follows_the_context(rng):
    x, a, b = rng.choice([-0.8, 0.8], 6000), *rng.normal(size=(2, 6000))
    model = fit(np.column_stack([a, x * a + 0.6 * b]), context=x, steps=600)
    correlations = [
        np.corrcoef(rows.T)[0, 1] for rows in model.sample(KEY, 4000, context=[-0.8, 0.8])
    ]
    np.testing.assert_allclose(correlations, [-0.8, 0.8], atol=0.1)


def test_heavy_noise_keeps_its_tail_around_a_trend_beyond_the_training_range(rng):
    x = 1.7e9 + rng.normal(size=30_000)
    y = 1e-8 * (5 * (x - 1.7e9) + rng.standard_t(2, len(x)))
    samples = fit(y, context=x, steps=0).sample(KEY, 200_000, context=[1.7e9 + 20])[0] * 1e8
    assert np.median(samples) == pytest.approx(100, abs=1)
    assert np.quantile(samples - 100, 0.999) == pytest.approx(22.3, rel=0.35)


def test_columns_keep_their_kind(rng):
    x = rng.normal(size=600)
    counts = rng.poisson(np.exp(x))
    y = np.column_stack([counts, np.exp(x + rng.normal(size=600)), counts, np.full(600, 3.5)])
    samples = fit(y, context=x, steps=0).sample(KEY, 20, context=x).reshape(-1, 4)
    np.testing.assert_array_equal(samples[:, 0], samples[:, 2].round())
    assert np.mean(samples[:, 0] == 0) == pytest.approx(np.mean(counts == 0), abs=0.02)
    assert samples[:, 1].min() > 0
    assert (samples[:, 3] == 3.5).all()


def test_context_columns_are_matched_by_name_and_checked(rng):
    frame = pd.DataFrame(rng.normal(size=(50, 2)), columns=["age", "height"])
    model = fit(frame["age"] + rng.normal(size=50), context=frame, steps=0)
    expected = model.sample(KEY, 3, context=frame)
    assert expected.shape == (50, 3)
    np.testing.assert_array_equal(model.sample(KEY, 3, context=frame[["height", "age"]]), expected)
    spoiled = frame.assign(height=frame["height"].mask(frame.index == 7))
    for call, message in [
        (lambda: model.sample(KEY, 3), "pass context="),
        (lambda: model.sample(KEY, 3, context=frame[["age"]]), "lacks.*height"),
        (lambda: model.sample(KEY, 3, context=[1.0, 2.0]), r"rows of shape \(2,\)"),
        (lambda: fit(frame["age"], context=spoiled), "context column 'height'.*row 7"),
        (lambda: fit(frame["age"], context=frame.assign(name="a")), "'name' is not numeric"),
        (lambda: fit(frame["age"], context=frame[1:]), "49 against 50"),
        (lambda: fit(frame["age"], context=frame, loss=isl.isl_loss), "named draws"),
        (lambda: fit(frame["age"]).sample(KEY, 3, context=frame), "without one"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


def test_a_plain_function_trains_in_a_loop_of_ones_own(rng):
    x = rng.normal(size=(256, 1)).astype(np.float32)
    state = isl.init(
        KEY,
        lambda slope, noise, x: slope * x + noise,
        1,
        optax.sgd(0.2),
        params=0.0,
        context=x,
        loss=isl.crps_loss,
    )
    for _ in range(100):
        state, _ = isl.step(KEY, state, (2 * x + rng.normal(size=x.shape), x))
    assert state.params == pytest.approx(2, abs=0.1)
    assert state.sample(KEY, 7, x).shape == (256, 7, 1)
