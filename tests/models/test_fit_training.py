"""The quality of default fits, and training through `fit`."""

import jax
import numpy as np
import pytest

import isl_jax as isl

KEY, OTHER_KEY = jax.random.split(jax.random.key(0))
T = isl.targets


def fit(data, **options):
    return isl.fit(KEY, data, progress=False, **options)


@pytest.mark.parametrize("angle", [0.0, 0.5])
def test_every_mode_of_a_moved_grid_is_sharp(angle):
    turn = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    target = T.modes("grid", 100 * T.grid().centres @ turn - 7, 5.0)
    data, unseen = np.split(np.asarray(target.sample(KEY, 16_000)), 2)
    samples = fit(data[np.argsort(data[:, 0])]).sample(KEY, 8000)
    modes, high_quality, spread = isl.mode_scores(samples, target)
    assert modes == 25
    assert high_quality > 95
    assert 0.85 < spread < 1.15
    assert isl.novelty(samples, data, unseen) > 0.9


def test_a_second_fit_compiles_nothing_and_repeats_the_first(compilations):
    first, second = (T.two_rings().sample(key, 8000) for key in (KEY, OTHER_KEY))
    samples = fit(first).sample(KEY, 10)
    compilations.clear()
    assert not np.array_equal(fit(second).sample(KEY, 999)[:10], samples)
    np.testing.assert_array_equal(isl.fit(KEY, first, progress=True).sample(KEY, 10), samples)
    assert compilations == []


@pytest.mark.slow
def test_two_processes_give_identical_samples(run_python):
    code = """
        import jax, isl_jax as isl
        key = jax.random.key(0)
        print(isl.fit(key, isl.targets.ring().sample(key, 500), steps=20).sample(key, 5).tolist())
    """
    assert run_python(code) == run_python(code)


@pytest.mark.slow
def test_the_loss_alone_learns_a_shape():
    data, unseen = np.split(np.asarray(T.two_rings().sample(KEY, 20_000)), 2)
    before, after = (
        fit(data, components=1, steps=steps).sample(KEY, 10_000) for steps in (0, 4000)
    )
    assert isl.kl_divergence(after, unseen) < isl.kl_divergence(before, unseen) / 3


@pytest.mark.slow
def test_the_loss_alone_fits_a_scalar_law():
    target = T.model_1()
    model = fit(
        1000 * target.sample(KEY, 10**6),
        generator=isl.MLP(1, (32, 32, 32)),
        column_map="standardize",
    )
    assert isl.ks_distance(model.sample(KEY, 10**6) / 1000, target) < 0.004


@pytest.mark.slow
def test_pareto_isl_has_both_tails():
    target = T.cauchy()
    data = target.sample(KEY, 10**6)
    samples = fit(
        data, noise=isl.GeneralizedPareto.matching(data), column_map="standardize"
    ).sample(KEY, 10**6)
    assert isl.ks_distance(samples, target) < 0.003
    np.testing.assert_allclose(isl.quantile_ratios(samples, target, [1e-4, 1 - 1e-4]), 1, atol=0.4)


@pytest.mark.slow
def test_a_small_table_is_not_memorised():
    rng = np.random.default_rng(0)
    rows = np.exp(
        rng.normal(size=(2150, 3)) @ rng.normal(size=(3, 6)) / 3 + rng.normal(size=(2150, 6)) / 4
    )
    model = fit(rows[:150])
    assert len(model.history.loss) < 3000
    assert isl.novelty(model.sample(KEY, 2000), rows[:150], rows[150:]) > 0.9


@pytest.mark.parametrize("n", [80, 1000])
def test_a_low_rank_table_keeps_its_plane_and_its_noise(n):
    target = T.low_rank(KEY, 100)
    data, unseen = np.split(np.asarray(target.sample(OTHER_KEY, n + 4000), float), [n])
    axes = np.linalg.eigh(np.cov(unseen.T))[1]
    ours, theirs = (
        (rows @ axes).var(axis=0) for rows in (fit(data, steps=0).sample(KEY, 4000), data)
    )
    np.testing.assert_allclose(ours[-2:], theirs[-2:], rtol=0.1)
    assert 0.5 < ours[:-2].sum() / theirs[:-2].sum() < 2


def test_joint_extremes_are_kept():
    data = np.asarray(T.heavy_pair().sample(KEY, 200_000))
    shares = [
        np.all(x > np.quantile(x, 0.99, axis=0), axis=1).mean()
        for x in (fit(data, steps=0).sample(KEY, 200_000), data)
    ]
    assert shares[0] == pytest.approx(shares[1], rel=0.25)


def test_ctrl_c_leaves_a_model():
    def interrupt(*_):
        raise KeyboardInterrupt

    with pytest.raises(isl.TrainingInterrupted) as error:
        fit(T.two_rings().sample(KEY, 8000), callbacks=[interrupt])
    assert np.linalg.norm(error.value.model.sample(KEY, 1000), axis=1).mean() == pytest.approx(
        5 / 3, abs=0.1
    )


def test_divergence_leaves_a_model():
    with pytest.raises(isl.TrainingDiverged) as error:
        fit(T.normal().sample, loss=lambda samples, data: samples.sum() * np.nan)
    assert isl.ks_distance(error.value.model.sample(KEY, 10_000), T.normal()) < 0.02
