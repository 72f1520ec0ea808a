from pathlib import Path

import jax
import numpy as np
import pytest

import isl_jax as isl
from tests.storage.kinds import KEY, draw

VERSION_1 = Path(__file__).with_name("version_1")


@pytest.mark.parametrize("kind", ["column", "table", "tuned", "conditional", "images"])
def test_an_exported_sampler_has_the_models_law_at_any_batch_size(kind):
    model = isl.load(VERSION_1 / f"{kind}.isl")
    exported = jax.export.deserialize(model.export(["cpu", "cuda", "tpu"]).serialize())
    rows = np.full((20_000, 1) if model.conditioning else 20_000, 0.5, np.float32)
    ours, theirs = np.asarray(exported.call(KEY, rows)), draw(model, 20_000)
    assert ours.shape == theirs.shape
    assert exported.call(KEY, rows[:3]).shape == theirs[:3].shape
    columns = zip(ours.reshape(20_000, -1).T, theirs.reshape(20_000, -1).T, strict=True)
    assert max(isl.ks_distance(*pair) for pair in columns) < 0.02


def test_the_pure_sampler_runs_under_jit_and_grad():
    model = isl.load(VERSION_1 / "conditional.isl")
    slope = jax.jit(jax.grad(lambda x: model.pure_sample(KEY, 2000, context=x).mean()))
    assert slope(np.zeros((1, 1), np.float32)).item() == pytest.approx(5, rel=0.2)
