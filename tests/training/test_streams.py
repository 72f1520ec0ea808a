import itertools

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import isl_jax as isl
from isl_jax.training.streams import mapped_stream

KEY = jax.random.key(0)
ROWS = np.arange(1000, dtype=np.float32)[:, None]


def shift(params, noise):
    return params + noise


def batch_mean(samples, data):
    """A loss whose history shows which rows each step was given."""
    return data.mean() + 1e-9 * samples.mean()


STATE = isl.init(KEY, shift, 1, optax.sgd(1.0), params=jnp.zeros(1), loss=batch_mean)


def means(data, **options):
    return isl.train(KEY, STATE, data, progress=False, **options).history.loss


@pytest.fixture
def mapped(tmp_path):
    np.save(tmp_path / "rows.npy", ROWS)
    return np.load(tmp_path / "rows.npy", mmap_mode="r")


def test_an_iterator_gives_one_batch_a_step_and_its_end_ends_the_run():
    seen = means(iter(np.split(ROWS, 10)), steps=50)
    np.testing.assert_allclose(seen, np.arange(10) * 100 + 49.5)


def test_ragged_batches_are_regrouped():
    seen = means(iter(np.split(ROWS, [7, 7, 450, 460])), steps=50, batch_size=100)
    np.testing.assert_allclose(seen, np.arange(10) * 100 + 49.5)


def test_no_batch_is_read_ahead():
    batches = iter(np.split(ROWS, 10))
    means(batches, steps=3)
    assert next(batches)[0, 0] == 300


@pytest.mark.parametrize(("data", "message"), [([], "no batch left"), ([ROWS[:5]], "one batch")])
def test_too_few_rows_are_refused(data, message):
    with pytest.raises(ValueError, match=message):
        means(iter(data), steps=3, batch_size=100)


@pytest.mark.parametrize("kind", ["iterator", "mapped"])
def test_a_resumed_run_sees_the_batches_of_an_unbroken_one(kind, mapped, tmp_path):
    def run(steps, **options):
        data = mapped if kind == "mapped" else iter(np.split(ROWS, 10))
        return means(data, steps=steps, batch_size=100, check_every=2, **options)

    run(4, checkpoint=tmp_path / "run")
    assert run(8, checkpoint=tmp_path / "run") == run(8)


def test_mapped_rows_are_drawn_evenly_but_for_those_left_out(mapped):
    batches = mapped_stream([0], mapped, [999, 0, 5, 6]).batches(100, 0)
    counts = np.bincount(np.ravel(list(itertools.islice(batches, 2000))).astype(int), None, 1000)
    assert np.flatnonzero(counts == 0).tolist() == [0, 5, 6, 999]
    assert np.abs(counts[counts > 0] - 200).max() < 60
