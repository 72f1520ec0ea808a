import functools

import chex
import jax
import numpy as np
import optax
import pytest

import isl_jax as isl
from tests.storage import kinds
from tests.storage.kinds import KEY, NORMALS, SERIES, TABLE

ADAM = optax.adam(0.03)
QUICK_LOSS = functools.partial(isl.isl_loss, widths=(4,), bins=64)


def interrupt(*_):
    raise KeyboardInterrupt


def rising_k():
    schedule = isl.Progressive((2, 4), test_every=5)
    return isl.init(KEY, kinds.shift, 1, ADAM, params=np.float32(0), loss=QUICK_LOSS, k=schedule)


def train(state, steps, **options):
    return isl.train(KEY, state, NORMALS[:, 0], steps=steps, progress=False, **options)


def test_ten_steps_saved_and_ten_more_equal_twenty(tmp_path):
    whole, half = (train(rising_k(), steps).state for steps in (20, 10))
    assert half.stage == 1
    isl.save_state(tmp_path / "state", half)
    chex.assert_trees_all_equal(
        train(isl.load_state(tmp_path / "state", rising_k()), 10).state, whole
    )
    with pytest.raises(ValueError, match="like must be made as"):
        isl.load_state(tmp_path / "state", isl.init(KEY, isl.MLP(1, (2,)), 1))


def test_orbax_stores_a_train_state(tmp_path):
    orbax = pytest.importorskip("orbax.checkpoint", exc_type=ImportError)
    state = train(rising_k(), 10).state
    with orbax.StandardCheckpointer() as checkpointer:
        checkpointer.save(tmp_path / "state", state)
        checkpointer.wait_until_finished()
        restored = checkpointer.restore(tmp_path / "state", jax.device_put(rising_k()))
    chex.assert_trees_all_equal(train(restored, 10).state, train(state, 10).state)


def test_the_best_state_and_the_patience_are_resumed(tmp_path):
    options = {"steps": 100, "patience": 3, "held_out": lambda state: abs(state.params - 0.01)}
    whole = kinds.small_run(**options)
    stop_at_15 = [lambda state, _: state.step == 15]
    kinds.small_run(checkpoint=tmp_path / "run", callbacks=stop_at_15, **options)
    resumed = kinds.small_run(checkpoint=tmp_path / "run", **options)
    chex.assert_trees_all_equal(resumed.state, whole.state)
    assert resumed.history == whole.history
    assert (whole.state.step, len(whole.history.loss)) == (10, 25)


RUNS = {
    "fit": lambda **options: isl.fit(KEY, TABLE, steps=300, **options),
    "conditional": lambda **options: isl.fit(
        KEY, TABLE["claim"], context=NORMALS[:, 0], steps=80, **options
    ),
    "fine_tune": lambda **options: isl.fine_tune(
        KEY, kinds.KINDS["table"](), TABLE, steps=60, isl_weight=0, held_out=0, **options
    ),
    "forecaster": lambda **options: isl.fit_forecaster(
        KEY, SERIES, steps=120, batch_size=8, **kinds.SIZES, **options
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("run", RUNS.values(), ids=RUNS)
def test_an_interrupted_fit_gives_its_model_and_resumes_bit_for_bit(run, tmp_path):
    with pytest.raises(KeyboardInterrupt) as error:
        run(checkpoint=tmp_path / "run", callbacks=[interrupt], progress=False)
    assert np.isfinite(kinds.draw(error.value.model)).all()
    seen = []
    resumed = run(
        checkpoint=tmp_path / "run", callbacks=[lambda *_: seen.append(1)], progress=False
    )
    whole = run(progress=True)
    assert len(seen) == 1
    assert resumed.history == whole.history
    np.testing.assert_array_equal(kinds.draw(resumed), kinds.draw(whole))


@pytest.mark.slow
@pytest.mark.parametrize("run", [RUNS["conditional"], RUNS["fine_tune"], RUNS["forecaster"]])
def test_lasting_nan_raises_with_a_model(run):
    with pytest.raises(isl.TrainingDiverged) as error:
        run(optimizer=optax.sgd(np.nan), progress=False)
    assert np.isfinite(kinds.draw(error.value.model)).all()


def test_the_file_of_another_run_is_refused_and_kept(tmp_path):
    path = tmp_path / "run"
    kinds.small_run(steps=10, checkpoint=path)
    saved = path.read_bytes()
    options = {"steps": 10, "check_every": 5, "checkpoint": path, "progress": False}
    for key, data, message in [
        (jax.random.key(1), NORMALS[:, 0] + 5, "its key"),
        (KEY, NORMALS[:, 1] + 5, "data differs"),
    ]:
        with pytest.raises(ValueError, match=message):
            isl.train(key, kinds.small_state(), data, **options)
    with pytest.raises(ValueError, match="past the 5 asked for"):
        kinds.small_run(steps=5, checkpoint=path)
    assert path.read_bytes() == saved
