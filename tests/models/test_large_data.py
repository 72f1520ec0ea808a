import itertools
import tracemalloc

import jax
import numpy as np
import pandas as pd
import pytest

import isl_jax as isl
from isl_jax.models import large_data
from isl_jax.models.space import fit_space
from isl_jax.models.tables import read_table

KEY = jax.random.key(0)
SAMPLE = 4096


@pytest.fixture(autouse=True)
def _small_sample(monkeypatch):
    monkeypatch.setattr(large_data, "_MOST_ROWS", SAMPLE)
    monkeypatch.setattr(large_data, "_BLOCK_VALUES", 2**13)


def table(n, seed=0):
    x, noise = np.random.default_rng(seed).normal(size=(2, n))
    return np.column_stack([np.exp(x), np.round(3 * (x + noise))])


def as_mapped(path, rows):
    np.save(path, rows)
    return np.load(path, mmap_mode="r")


def read(data, context=None):
    return large_data.read_source(np.random.default_rng(0), data, context, False)


def assert_fits(model, rows):
    samples = model.sample(KEY, 20_000)
    assert max(map(isl.ks_distance, samples.T, rows.T)) < 0.03
    assert np.corrcoef(np.log(samples[:, 0]), samples[:, 1])[0, 1] == pytest.approx(0.7, abs=0.05)


def test_a_few_batches_give_the_fit_of_their_rows():
    frame = pd.DataFrame(table(900), columns=["a", "b"])
    batches = (
        frame[start : start + 200].iloc[:, :: (-1) ** i]
        for i, start in enumerate(range(0, 1200, 200))
    )
    whole, parts = read(frame), read(batches)
    np.testing.assert_array_equal(parts.tables[0].values, whole.tables[0].values)
    assert parts.tables[0].names == ("a", "b")
    assert parts.stream is None


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["mapped", "sorted batches", "endless batches"])
def test_large_data_is_fitted(kind, tmp_path):
    rows = table(60_000)
    rows = rows[rows[:, 0].argsort()]
    data = {
        "mapped": as_mapped(tmp_path / "rows.npy", rows),
        "sorted batches": iter(np.array_split(rows, 70)),
        "endless batches": (table(300, seed) for seed in itertools.count()),
    }[kind]
    model = isl.fit(KEY, data, steps=30, held_out=0, progress=False)
    assert len(model.history.loss) == 30
    assert_fits(model, rows)


@pytest.mark.slow
def test_batches_with_contexts_give_a_conditional_model():
    def batches():
        for seed in range(30):
            x, noise = np.random.default_rng(seed).normal(size=(2, 300))
            yield 5 * x + noise, x

    model = isl.fit(KEY, batches(), steps=30, progress=False)
    samples = model.sample(KEY, 2000, context=[-1, 1])
    assert len(model.history.loss) == 30
    np.testing.assert_allclose(samples.mean(axis=1), [-5, 5], atol=0.2)
    np.testing.assert_allclose(samples.std(axis=1), 1, atol=0.15)


def test_memory_follows_the_sample_and_not_the_file(tmp_path):
    mapped = as_mapped(tmp_path / "rows.npy", table(2_000_000))
    tracemalloc.start()
    source = read(mapped)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < mapped.nbytes / 10
    assert len(source.tables[0].values) == SAMPLE


def test_training_never_draws_a_held_out_row(tmp_path):
    source = read(as_mapped(tmp_path / "rows.npy", np.arange(5000.0)))
    drawn = list(itertools.islice(source.stream(np.arange(500)).batches(1000, 0), 100))
    assert set(range(5000)) - set(np.ravel(drawn)) == set(source.tables[0].values[:500, 0])


@pytest.mark.parametrize("kind", ["epochs", "with replacement"])
def test_a_small_table_that_repeats_is_read_once(kind):
    rows, rng = table(200), np.random.default_rng(0)
    endless = {
        "epochs": itertools.cycle(np.array_split(rows, 3)),
        "with replacement": (rng.choice(rows, 64) for _ in itertools.count()),
    }
    source = read(endless[kind])
    assert source.stream is None
    assert len(np.unique(source.tables[0].values, axis=0)) == 200
    assert len(source.tables[0].values) < 210


def test_a_discrete_law_is_not_taken_for_repeats():
    rng = np.random.default_rng(0)
    source = read(rng.poisson([3, 20], (256, 2)) for _ in itertools.count())
    np.testing.assert_allclose(source.tables[0].values.var(axis=0), [3, 20], rtol=0.1)


def test_more_rows_are_encoded_like_the_sample():
    rng, sample = np.random.default_rng(0), read_table(table(5000))
    space = fit_space(sample, "auto", None, None, True)
    more = space.encoder(sample.values, rng)(table(5000, seed=1), rng)
    assert max(map(isl.ks_distance, more.T, space.encode(sample.values, rng).T)) < 0.035


def test_errors_name_the_row_in_the_whole_data(tmp_path):
    rows = table(30_000)
    rows[29_000, 1] = np.nan
    for data in as_mapped(tmp_path / "rows.npy", rows), iter(np.split(rows[25_000:], 10)):
        with pytest.raises(ValueError, match=r"column 1 holds nan in row (29000|4000)\."):
            isl.fit(KEY, data)


@pytest.mark.parametrize(
    ("batches", "context", "message"),
    [
        ([], None, "no rows left"),
        ([np.ones((5, 2)), np.ones((5, 3))], None, "batch at row 5"),
        ([(np.ones(5), np.ones(4))], None, "equally many rows"),
        ([np.ones(5), (np.ones(5), np.ones(5))], None, "each a tuple"),
        ([np.ones(5)], np.ones(5), "leave context out"),
    ],
)
def test_bad_batches_are_refused(batches, context, message):
    with pytest.raises(ValueError, match=message):
        isl.fit(KEY, iter(batches), context=context)
