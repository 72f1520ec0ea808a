import functools

import jax
import numpy as np
import optax
import pandas as pd
import pytest

import isl_jax as isl

KEY = jax.random.key(0)
fit = functools.partial(isl.fit, KEY, steps=0)
fine_tune = functools.partial(isl.fine_tune, KEY, progress=False)


@pytest.mark.slow
def test_a_poor_model_improves():
    a, b = np.random.default_rng(0).normal(size=(2, 4000))
    data = np.column_stack([a, a**2 + 0.3 * b])
    model = fit(data, components=1)
    before, after = (
        isl.kl_divergence(m.sample(KEY, 4000), data)
        for m in (model, fine_tune(model, data, steps=750))
    )
    assert after < before / 3


@pytest.mark.slow
def test_a_ruinous_run_leaves_a_good_model_as_good():
    ring = isl.targets.ring()
    data = ring.sample(KEY, 4000)
    tuned = fine_tune(fit(data), data, steps=100, isl_weight=0, optimizer=optax.adam(0.1))
    modes, high_quality, _ = isl.mode_scores(tuned.sample(KEY, 4000), ring)
    assert (modes, int(tuned.state.step)) == (8, 0)
    assert high_quality > 97.9


@pytest.mark.slow
def test_a_small_awkward_table_keeps_its_columns_and_follows_new_data():
    rng = np.random.default_rng(0)
    counts = rng.poisson(2, 50)
    frame = pd.DataFrame({"n": counts, "copy": counts, "share": rng.beta(2, 2, 50), "one": 1.0})
    frame["time"] = 1.7e9 + rng.normal(size=50)
    model, later = fit(frame, bounds={"share": (0, 1)}), frame.assign(time=frame["time"] + 100)
    options = {"objective": "wgan", "steps": 10, "held_out": 0, "isl_weight": 0}
    samples = fine_tune(model, later[later.columns[::-1]], **options).sample(KEY, 2000).T
    np.testing.assert_array_equal(samples[0], samples[1].round())
    assert 0 < samples[2].min() < samples[2].max() < 1
    assert (samples[3] == 1).all()
    assert samples[4].mean() == pytest.approx(later["time"].mean(), abs=0.2)
    for data, message in [
        (frame.assign(share=2.0), "bounds for column 'share'"),
        (frame.assign(one=counts), "'one' was constant"),
        (frame.assign(time=np.nan), "'time' holds nan in row 0"),
        (frame.to_numpy()[:, :2], r"rows of shape \(5,\)"),
        (frame[:1], "at least 2 rows"),
    ]:
        with pytest.raises(ValueError, match=message):
            fine_tune(model, data)


@pytest.mark.slow
def test_a_conditional_model_stays_conditional():
    x, noise = np.random.default_rng(0).normal(size=(2, 1000))
    model = fit(3 * x + noise, context=x)
    samples = fine_tune(model, 3 * x + noise, context=x, steps=20, held_out=0).sample(
        KEY, 2000, context=[1.0]
    )
    assert (samples.mean(), samples.std()) == pytest.approx((3, 1), abs=0.3)
    with pytest.raises(ValueError, match="pass context="):
        fine_tune(model, x)


@pytest.mark.slow
def test_images_get_a_dcgan_and_keep_their_range():
    images = np.zeros((1000, 16, 16), np.uint8)
    images[:, :8] = np.random.default_rng(0).integers(200, 256, (1000, 8, 16))
    model = fine_tune(
        isl.fit(KEY, images, steps=60, batch_size=32, progress=False), images, steps=5, isl_weight=0
    )
    samples = model.sample(KEY, 50)
    assert isinstance(model.state.generator.network.module, isl.DCGANGenerator)
    assert set(np.unique(samples)) <= set(range(256))
    assert samples[:, :8].mean() > samples[:, 8:].mean() + 30


def test_pretrained_parameters_can_go_through_a_loop_of_ones_own():
    data = np.random.default_rng(0).normal(50, 10, (500, 2))
    generator = isl.MLP(2, (4,), residual=True)
    model = fit(data, generator=generator, column_map="standardize")
    assert abs(model.encode(KEY, data).mean()) < 0.1
    params = model.params | {"Dense_1": model.params["Dense_1"] | {"bias": np.ones(2, np.float32)}}
    assert model.with_params(params).sample(KEY, 5000).mean() == pytest.approx(60, abs=2)
