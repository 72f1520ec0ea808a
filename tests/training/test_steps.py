import functools

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import isl_jax as isl

KEY = jax.random.key(0)
ADAM = optax.adam(0.03)
DATA = np.random.default_rng(0).normal(2, 0.5, (4000, 2)).astype(np.float32)
quick_loss = functools.partial(isl.isl_loss, widths=(4,), bins=64)


def affine(params, noise):
    return params["shift"] + params["scale"] * noise


def affine_state(dim=1, **options):
    params = {"shift": jnp.zeros(dim), "scale": jnp.ones(dim)}
    return isl.init(KEY, affine, dim, ADAM, params=params, **options)


def moments_loss(samples, data):
    return jnp.sum((samples.mean(0) - data.mean(0)) ** 2 + (samples.std(0) - data.std(0)) ** 2)


@pytest.mark.parametrize(
    ("dim", "options"),
    [
        (1, {}),
        (2, {}),
        (2, {"loss": isl.marginal_isl_loss, "k": (8, 32)}),
        (2, {"loss": moments_loss, "samples": 300, "averaging": 10}),
        # The paper's narrow RBF drops mass between ranks, which rewards too wide a generator.
        (1, {"loss": functools.partial(isl.surrogate_loss, width=0.4), "k": 5}),
        (2, {"loss": functools.partial(isl.sliced_surrogate_loss, width=0.4), "projections": 4}),
    ],
)
def test_every_kind_of_loss_trains(dim, options):
    state = isl.train(
        KEY, affine_state(dim, **options), DATA[:, :dim], steps=300, batch_size=256, progress=False
    ).state
    np.testing.assert_allclose(state.params["shift"], 2, atol=0.2)
    np.testing.assert_allclose(abs(state.params["scale"]), 0.5, atol=0.2)


class Regularised(nn.Module):
    @nn.compact
    def __call__(self, noise, train):
        hidden = nn.BatchNorm(use_running_average=not train, momentum=0.5)(nn.Dense(8)(noise + 3))
        return nn.Dense(2)(nn.Dropout(0.1, deterministic=not train)(hidden))


def regularised_nnx():
    nnx = pytest.importorskip("flax.nnx", exc_type=ImportError)
    rngs = nnx.Rngs(0)
    layers = (
        nnx.Linear(2, 8, rngs=rngs),
        nnx.BatchNorm(8, momentum=0.5, rngs=rngs),
        nnx.Dropout(0.1, rngs=rngs),
    )
    return nnx.Sequential(lambda noise: noise + 3, *layers, nnx.Linear(8, 2, rngs=rngs))


@pytest.mark.parametrize("make", [Regularised, regularised_nnx])
def test_batch_norm_and_dropout_follow_the_mode(make):
    state = isl.init(KEY, make(), 2, ADAM, loss=moments_loss)
    for _ in range(150):
        state, _ = isl.step(KEY, state, DATA[:256])
    # The mean is right only if the running statistics were kept.
    np.testing.assert_allclose(state.sample(KEY, 2000).mean(0), 2, atol=0.15)
    noise, keys = DATA[:50], jax.random.split(KEY)
    np.testing.assert_array_equal(*(state.generator.evaluate(key, noise) for key in keys))
    assert not np.allclose(*(state.generator.apply(state.params, key, noise)[0] for key in keys))


def test_one_key_gives_new_noise_at_each_step():
    state = isl.init(KEY, isl.MLP(2, (4,)), 2, optax.set_to_zero(), loss=moments_loss)
    state, first = isl.step(KEY, state, DATA[:64])
    assert isl.step(KEY, state, DATA[:64])[1].loss != first.loss


def test_k_rises_only_when_the_ranks_are_uniform_and_compiles_once(compilations):
    state = affine_state(loss=quick_loss, k=isl.Progressive((2, 4, 8), test_every=10))
    compilations.clear()
    stages = isl.train(KEY, state, DATA[:, 0], steps=400, progress=False).history.stage
    assert not any(stages[:30])
    assert stages == sorted(stages)
    assert stages[-1] == 2
    assert sum("_run_chunk" in name for name in compilations) == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"loss": moments_loss, "k": 3}, "k was given"),
        ({"loss": isl.isl_loss, "projections": 3}, "projections was given"),
    ],
)
def test_options_that_the_loss_would_ignore_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        affine_state(**options)


def test_mistakes_about_the_generator_are_named():
    with pytest.raises(TypeError, match="params="):
        isl.init(KEY, affine, 1)
    with pytest.raises(ValueError, match=r"rows of shape \(1,\).*\(2,\)"):
        isl.step(KEY, affine_state(), DATA)
