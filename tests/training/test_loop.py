import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import isl_jax as isl
from isl_jax.training.batches import as_source

KEY = jax.random.key(0)
DATA = np.random.default_rng(0).normal(2, 0.5, 1000).astype(np.float32)
SGD = optax.sgd(0.05)


def shift(params, noise):
    return params + noise


def gap(samples, data):
    return (samples.mean() - data.mean()) ** 2


def run(state=None, data=DATA, optimizer=SGD, progress=False, **options):
    state = state or isl.init(KEY, shift, 1, optimizer, params=jnp.zeros(()), loss=gap)
    return isl.train(KEY, state, data, progress=progress, **options)


def poisoned(is_bad):
    """An optimiser that returns NaN whenever `is_bad(params)`."""
    return optax.chain(
        SGD, optax.stateless(lambda update, params: jnp.where(is_bad(params), jnp.nan, update))
    )


def test_splitting_a_run_changes_nothing(capsys):
    whole = run(steps=40)
    rest = run(run(steps=13, check_every=5).state, steps=27, progress=True)
    chex.assert_trees_all_equal(whole.state, rest.state)
    assert whole.history.loss[13:] == rest.history.loss
    assert "27/27" in capsys.readouterr().err


def test_data_may_be_a_function():
    assert run(data=isl.targets.normal(3, 1).sample, steps=200).state.params == pytest.approx(
        3, abs=0.1
    )


def test_every_row_is_equally_likely_in_a_batch():
    batches = jax.vmap(lambda key: as_source(np.arange(7), KEY, 0)(key, 5))(
        jax.random.split(KEY, 4000)
    )
    np.testing.assert_allclose(np.bincount(batches.ravel()) / batches.size, 1 / 7, atol=0.01)


def test_held_out_rows_choose_the_state_and_stop_the_run():
    state, history = run(steps=1000, held_out=DATA - 1, check_every=2, patience=3)
    assert state.params == pytest.approx(1, abs=0.15)
    assert (
        int(state.step) == min(history.held_out, key=history.held_out.get) == len(history.loss) - 6
    )


def test_a_callback_sees_each_check_and_may_stop():
    seen = []
    run(
        steps=100,
        check_every=10,
        callbacks=[lambda state, _: seen.append(int(state.step)) or len(seen) == 3],
    )
    assert seen == [10, 20, 30]


def test_a_bad_step_is_skipped_and_counted():
    state = run(steps=7).state
    after, info = isl.step(KEY, state, np.full(8, np.nan, np.float32))
    assert info.skipped
    assert (after.step, after.skipped, after.params) == (8, 1, state.params)
    assert run(after, steps=100).state.params == pytest.approx(2, abs=0.1)


def test_lasting_nan_raises_with_the_last_good_state():
    with pytest.raises(isl.TrainingDiverged, match="not finite") as error:
        run(optimizer=poisoned(lambda params: params > 1), steps=500)
    assert 1 < error.value.state.params < 1.2


def test_ctrl_c_keeps_the_work():
    def interrupt(*_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt) as error:
        run(steps=500, check_every=10, callbacks=[interrupt])
    assert error.value.state.step == len(error.value.history.loss) == 10
