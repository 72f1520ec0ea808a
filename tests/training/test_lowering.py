"""Every loss and training step lowers for accelerators, which needs no such device."""

import jax
import numpy as np
import pytest

import isl_jax as isl
from isl_jax.forecasting import fit as forecasting

KEY = jax.random.key(0)
RNG = np.random.default_rng(0)
ROWS, DRAWS = RNG.random((64, 3), np.float32), RNG.random((64, 4, 3), np.float32)
LOSSES = {
    "isl": lambda x: isl.isl_loss(x[:, 0, 0], ROWS[:, 0]),
    "marginal": lambda x: isl.marginal_isl_loss(x[:, 0], ROWS),
    "sliced": lambda x: isl.sliced_isl_loss(KEY, x[:, 0], ROWS),
    "in blocks": lambda x: isl.sliced_isl_loss(KEY, x[:, 0], np.tile(ROWS, (200, 1))),
    "worst of": lambda x: isl.sliced_isl_loss(KEY, x[:, 0], ROWS, projections=isl.WorstOf()),
    "surrogate": lambda x: isl.surrogate_loss(x[..., 0], ROWS[:, 0]),
    "marginal surrogate": lambda x: isl.marginal_surrogate_loss(x, ROWS),
    "sliced surrogate": lambda x: isl.sliced_surrogate_loss(KEY, x, ROWS),
    "conditional": lambda x: isl.conditional_isl_loss(KEY, x, ROWS, ROWS),
    "CRPS and ISL": lambda x: isl.crps_isl_loss(KEY, x, ROWS, ROWS),
    "CRPS": lambda x: isl.crps_loss(x, ROWS),
    "energy": lambda x: isl.energy_score(x, ROWS),
}


def assert_lowers(function, *args):
    exported = jax.export.export(jax.jit(function), platforms=("cuda", "tpu"))(*args)
    assert "callback" not in exported.mlir_module().split("#loc")[0]
    assert exported.platforms == ("cuda", "tpu")


def assert_step_lowers(state, batch):
    assert_lowers(lambda batch: jax.tree.leaves(isl.step(KEY, state, batch)), batch)


@pytest.mark.parametrize("name", LOSSES)
def test_losses(name):
    assert_lowers(jax.value_and_grad(LOSSES[name]), DRAWS)


@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((64, 1), {"k": isl.Progressive((2, 4))}),
        ((64, 2), {}),
        ((64, 5), {}),
        ((8, 16, 16), {"generator": isl.DCGANGenerator((16, 16))}),
    ],
)
def test_the_steps_of_fit(shape, options):
    rows = np.random.default_rng(0).random(shape, np.float32)
    assert_step_lowers(isl.fit(KEY, rows, steps=0, **options).state, rows)


def test_the_conditional_step():
    assert_step_lowers(isl.init(KEY, isl.ConditionalMLP(3), 3, context=ROWS), (ROWS, ROWS))


@pytest.mark.parametrize("objective", ["gan", "wgan", "wgan-gp", "mmd"])
def test_adversarial_steps(objective):
    start = isl.init(KEY, isl.MLP(3), 4)
    state = isl.with_critic(KEY, start, isl.Critic(), objective=objective, isl_weight=1.0)
    assert_step_lowers(state, ROWS)


@pytest.mark.parametrize("design", ["direct", "recurrent", "paper"])
def test_forecasting_steps(design, monkeypatch):
    monkeypatch.setattr(forecasting, "train_then", lambda _, key, state, draw, **__: (state, draw))
    state, draw = isl.fit_forecaster(KEY, ROWS, horizon=4, design=design)
    assert_lowers(lambda key: jax.tree.leaves(isl.step(key, state, draw(key, 4))), KEY)
