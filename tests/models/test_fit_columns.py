"""What `fit` does with each kind of column. Most of it holds before any training step."""

import pickle

import jax
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import isl_jax as isl

KEY = jax.random.key(0)
T = isl.targets


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def samples_of(data, n=20_000, **options):
    return isl.fit(KEY, data, steps=0, **options).sample(KEY, n)


def test_every_container_gives_the_same_fit(rng):
    values = rng.poisson(3, 500)
    expected = samples_of(values)
    for data in (
        values.tolist(),
        values.astype(float),
        jax.numpy.asarray(values),
        pd.Series(values),
        pd.Series(values, dtype="Int64"),
    ):
        np.testing.assert_array_equal(samples_of(data), expected)
    np.testing.assert_array_equal(samples_of(pd.DataFrame({"x": values})), expected[:, None])
    np.testing.assert_array_equal(samples_of(values > 2), samples_of((values > 2).astype(int)))


@pytest.mark.parametrize("row_shape", [(), (1,), (2,), (2, 2, 1)])
def test_samples_have_the_shape_of_a_row(rng, row_shape):
    model = isl.fit(KEY, rng.normal(size=(100, *row_shape)), steps=0)
    assert model.sample(KEY, 7).shape == (7, *row_shape)
    assert model.sample(KEY, 0).shape == (0, *row_shape)


@pytest.mark.parametrize(
    "target", [T.uniform(), T.model_2(), T.cauchy(), T.pareto(), T.model_3()], ids=lambda t: t.name
)
def test_scalar_laws_are_accurate_far_into_the_tail(target):
    samples = samples_of(target.sample(KEY, 300_000), 10**6)
    assert isl.ks_distance(samples, target) < 0.004
    assert 1 / 1.5 < 1e4 * (1 - target.cdf(np.quantile(samples, 1 - 1e-4))) < 1.5


def test_timestamps_and_extreme_units_keep_their_spread(rng):
    centre, unit = np.array([1.7e9, 0, 0, 0]), np.array([1, 1e-8, 1e8, 1])
    standard = rng.normal(size=(3000, 4)) @ np.triu(np.ones((4, 4)))
    samples = (samples_of(centre + unit * standard) - centre) / unit
    np.testing.assert_allclose(samples.mean(axis=0), standard.mean(axis=0), atol=0.06)
    np.testing.assert_allclose(np.cov(samples.T), np.cov(standard.T), rtol=0.08)


def test_bounds_hold_without_piling_up(rng):
    data = np.column_stack([rng.beta(0.7, 0.7, 300), rng.exponential(size=300)])
    samples = samples_of(data, 100_000, bounds={0: (0, 1)}).astype(np.float32)
    assert samples.min() > 0
    assert samples[:, 0].max() < 1
    assert (samples.min(axis=0) < data.min(axis=0)).all()
    # In float32 the true law has about one sample at its upper end. Clipping would leave hundreds.
    assert max(np.sum(x == end) for x in samples.T for end in (x.min(), x.max())) < 20


def test_a_heavy_tail_does_not_pile_up_at_a_bound(rng):
    data = rng.pareto(0.7, 3000)
    samples = samples_of(data[data < 1000], 100_000, bounds=(0, 1000), tail_index=(None, 1.4))
    assert samples.max() < 1000
    assert np.mean(samples > 990) < 3e-4


def test_an_infinite_bound_lifts_the_default_one(rng):
    assert samples_of(rng.exponential(size=200), bounds=(-np.inf, None)).min() < 0


def test_atoms_keep_their_mass_and_whole_numbers_stay_whole(rng):
    n = 20_000
    rain = rng.exponential(size=n) * (rng.random(n) > 0.47)
    returns = rng.normal(size=n) * (rng.random(n) > 0.005)
    data = np.column_stack([rain, returns, rng.normal(size=n).clip(max=1.1), rng.geometric(0.1, n)])
    samples = samples_of(data, 200_000)
    atoms = [0, 0, 1.1, 1]
    np.testing.assert_allclose(
        np.mean(samples == atoms, axis=0), np.mean(data == atoms, axis=0), rtol=0.1
    )
    assert samples[:, 2].max() == 1.1
    np.testing.assert_array_equal(samples[:, 3], samples[:, 3].round())


def test_constants_and_copies_are_kept(rng):
    x, y = rng.normal(size=400), rng.poisson(1, 400)
    samples = samples_of(np.column_stack([np.full(400, 0.1), x, y, x, y, np.exp(x)]))
    assert (samples[:, 0] == 0.1).all()
    np.testing.assert_array_equal(samples[:, 1:3], samples[:, 3:5])
    assert stats.spearmanr(samples[:, 1], samples[:, 5]).statistic > 0.9999
    assert (samples_of(np.full((5, 2), 3.0)) == 3).all()


@pytest.mark.parametrize("shape", [(2, 2), (3, 2), (50, 2), (12, 30)])
def test_few_rows_give_a_sensible_fit(rng, shape):
    data = rng.normal(size=shape)
    samples = samples_of(data, 2000)
    assert np.median(samples.std(axis=0) / data.std(axis=0)) == pytest.approx(
        1.4, abs=0.6 + 2 * (len(data) < 4)
    )
    assert not (samples[:, None] == data).all(axis=2).any() or len(data) < 4


def test_each_column_and_side_has_its_own_tail(rng):
    data = pd.DataFrame({"light": rng.normal(size=5000), "claims": rng.pareto(1, 5000)})
    model = isl.fit(KEY, data, steps=0)
    assert model.tail_index == {"light": (0, 0), "claims": (0, pytest.approx(1, abs=0.2))}
    samples = model.sample(KEY, 10**6)
    assert np.abs(samples[:, 0]).max() < 9
    assert (samples.max(axis=0) > data.max()).all()
    assert "claims" in repr(model)


def test_the_tail_index_can_be_overridden(rng):
    model = isl.fit(KEY, rng.normal(size=2000), tail_index=(None, 0.5))
    assert model.tail_index == {0: (0, 0.5)}
    far, farther = np.quantile(model.sample(KEY, 10**6), [1 - 1e-3, 1 - 1e-4])
    assert farther > 1.3 * far


def test_the_model_does_not_grow_with_the_rows(rng):
    small, large = (
        len(pickle.dumps(isl.fit(KEY, rng.normal(size=n)).space)) for n in (500, 200_000)
    )
    assert large <= 1.01 * small


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ([], {}, "at least 2 rows"),
        ([[1.0, 2.0]], {}, "at least 2 rows"),
        ([[1.0, 2.0], [3.0]], {}, "equal length"),
        ([[1, 2], [3, np.inf], [np.nan, 4]], {}, "column 1 holds inf in row 1"),
        (np.ma.masked_equal([1, 2, 3], 3), {}, "row 2"),
        (
            pd.DataFrame({"a": [1, 2], "b": pd.array([1, None], "Int64")}),
            {},
            "'b' holds nan in row 1",
        ),
        (pd.DataFrame({"a": [1, 2], "town": ["Ely", "Rye"]}), {}, "'town' is not numeric: row 0"),
        ([0.5, 2.0], {"bounds": (0, 1)}, "row 1 holds 2.0"),
        ([0.5, 2.0], {"bounds": {"x": (0, 9)}}, "names column 'x'"),
        ([0.5, 2.0], {"tail_index": np.nan}, "tail_index"),
        ([0.5, 2.0], {"column_map": "none"}, "column_map"),
        ([0.5, 2.0], {"steps": -1}, "steps"),
    ],
)
def test_bad_input_is_named(data, options, message):
    with pytest.raises(ValueError, match=message):
        isl.fit(KEY, data, **options)


def test_a_missing_key_is_named():
    with pytest.raises(TypeError, match=r"jax\.random\.key"):
        isl.fit(0, [1.0, 2.0])
