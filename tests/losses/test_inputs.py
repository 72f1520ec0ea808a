"""The inputs that users bring to the pooled losses."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import isl_jax as isl

KEY = jax.random.key(0)
sliced = functools.partial(isl.sliced_isl_loss, KEY, projections=8)
LOSSES = {
    "scalar": (isl.isl_loss, 1),
    "marginal": (isl.marginal_isl_loss, 3),
    "sliced": (sliced, 3),
}
with_gradient = functools.cache(lambda loss: jax.jit(jax.value_and_grad(loss)))


@pytest.fixture(params=LOSSES)
def case(request):
    loss, dim = LOSSES[request.param]
    rng = np.random.default_rng(0)
    return loss, rng.normal(0.3, 1.2, (400, dim)), rng.normal(size=(500, dim))


@pytest.mark.parametrize(
    ("scale", "shift"), [(1e-6, 0), (1e6, 0), (1e-25, 0), (1e25, 0), (1, 1000), (-1, 0)]
)
def test_units_and_origin_do_not_matter(case, scale, shift):
    loss, samples, data = case
    assert loss(samples * scale + shift, data * scale + shift) == pytest.approx(
        float(loss(samples, data)), rel=1e-3
    )


def test_row_order_does_not_matter(case):
    loss, samples, data = case
    assert loss(samples[::-1], data[np.argsort(data[:, 0])]) == pytest.approx(
        float(loss(samples, data)), rel=1e-4
    )


@pytest.mark.parametrize("distance", [-1000, -100, -20, 20, 100, 1000])
def test_distant_samples_are_pulled_to_the_data(case, distance):
    loss, samples, data = case
    gradient = with_gradient(loss)(samples + distance, data)[1]
    assert np.isfinite(gradient).all()
    assert gradient.sum() * distance > 0


@pytest.mark.parametrize("outlier", [1e4, 1e10])
def test_one_outlier_in_the_data_barely_matters(case, outlier):
    loss, samples, data = case
    expected = float(loss(samples, data))
    data[7] = outlier
    assert loss(samples, data) == pytest.approx(expected, rel=0.1)


@pytest.mark.parametrize("zeros", [0.47, 0.9])
@pytest.mark.parametrize("rest", [np.ones_like, np.exp])
def test_atoms_cost_no_more_than_a_continuous_law(zeros, rest):
    rng = np.random.default_rng(0)
    smooth = rng.normal(size=(2, 50, 1000))
    atoms = np.where(rng.random(smooth.shape) < zeros, 0, rest(smooth))
    losses = jax.vmap(isl.isl_loss)
    assert losses(*atoms).mean() < 1.2 * losses(*smooth).mean()


def test_degenerate_inputs_are_finite(case):
    loss, samples, data = case
    one_constant = np.where(np.arange(data.shape[1]) == 0, 0.1, data)
    for pair in [
        (0 * samples + 0.1, 0 * data + 0.1),
        (samples, 0 * data),
        (0 * samples, data),
        (one_constant[:400], one_constant),
    ]:
        value, gradient = with_gradient(loss)(*pair)
        assert np.isfinite(value)
        assert np.isfinite(gradient).all()
    value, gradient = with_gradient(loss)(data, data)
    assert value < 1e-5
    assert np.isfinite(gradient).all()


@pytest.mark.parametrize("side", [0, 1])
def test_one_nan_gives_nan(case, side):
    loss, *pair = case
    pair[side][3, 0] = np.nan
    assert np.isnan(loss(*pair))


@pytest.mark.parametrize("wrap", [lambda f: f, jax.jit])
@pytest.mark.parametrize(
    "shapes", [((0, 3), (5, 3)), ((4, 3), (0, 3)), ((4, 2), (5, 3)), ((5,), (5, 3))]
)
def test_bad_shapes_are_named(case, wrap, shapes):
    with pytest.raises(ValueError, match="shape") as error:
        wrap(case[0])(*map(np.zeros, shapes))
    assert all(str(shape) in str(error.value) for shape in shapes)


def test_a_column_against_a_vector_is_not_broadcast():
    samples, data = np.random.default_rng(0).normal(size=(2, 400))
    assert isl.isl_loss(samples[:, None], data) == isl.isl_loss(samples, data)
    with pytest.raises(ValueError, match="sliced_isl_loss"):
        isl.isl_loss(samples.reshape(-1, 2), data.reshape(-1, 2))


def test_a_mask_of_the_wrong_length_is_named(case):
    loss, samples, data = case
    with pytest.raises(ValueError, match=r"data_weights.*\(400,\).*\(500, "):
        loss(samples, data, data_weights=np.ones(400, bool))


@pytest.mark.parametrize(
    "option",
    [
        {"k": 0},
        {"k": 10**6},
        {"k": 2.5},
        {"ord": 3},
        {"bins": 2},
        {"widths": ()},
        {"projections": 0},
    ],
)
def test_bad_options_are_named(option):
    with pytest.raises((ValueError, TypeError), match=next(iter(option))):
        isl.sliced_isl_loss(KEY, np.zeros((4, 3)), np.zeros((4, 3)), **option)


def test_repeating_directions_changes_nothing():
    samples, data, directions = np.split(np.random.default_rng(0).normal(size=(203, 3)), [100, 200])
    twice = sliced(samples, data, projections=np.tile(directions, (2, 1)))
    assert twice == pytest.approx(float(sliced(samples, data, projections=directions)), rel=1e-5)


def test_vmap_is_a_loop(case):
    loss, samples, data = case
    stacks = (
        np.stack([samples + shift for shift in range(4)]),
        np.stack([data * (1 + s) for s in range(4)]),
    )
    np.testing.assert_allclose(jax.vmap(loss)(*stacks), list(map(loss, *stacks)), rtol=1e-4)


def test_masked_nan_is_as_good_as_removed(case):
    loss, samples, data = case
    padded = [np.concatenate([pool, np.full_like(pool[:9], np.nan)]) for pool in (samples, data)]
    masks = {"sample_weights": np.arange(409) < 400, "data_weights": np.arange(509) < 500}
    value, gradient = with_gradient(loss)(*padded, **masks)
    expected = with_gradient(loss)(samples, data)
    assert value == pytest.approx(float(expected[0]), rel=1e-4)
    np.testing.assert_allclose(gradient[:400], expected[1], atol=1e-5)
    assert not gradient[400:].any()


@pytest.mark.parametrize(("n", "dim", "slices"), [(10**6, 16, 64), (4096, 16, 4096)])
def test_memory_is_bounded_under_grad(n, dim, slices):
    pool = jax.ShapeDtypeStruct((n, dim), jnp.float32)
    gradient = jax.jit(jax.grad(functools.partial(sliced, projections=slices)))
    assert gradient.lower(pool, pool).compile().memory_analysis().temp_size_in_bytes < 400e6


@pytest.mark.parametrize("dtype", [jnp.bfloat16, jnp.float16, jnp.int16, np.float64])
def test_ranks_use_at_least_float32(dtype):
    samples, data = (np.random.default_rng(0).normal(size=(2, 3000)) * [[30], [20]]).astype(dtype)
    loss = isl.isl_loss(samples, data)
    assert loss.dtype == jnp.float32
    assert loss == isl.isl_loss(samples.astype(np.float32), data.astype(np.float32))


def test_sharded_rows_give_the_same_loss(run_python):
    run_python(
        """
        import jax, numpy as np, isl_jax as isl
        pools = np.random.default_rng(0).normal(size=(2, 512, 3)) * [[[1.5]], [[1]]]
        key = jax.random.key(0)
        loss = jax.jit(jax.value_and_grad(lambda x, y: isl.sliced_isl_loss(key, x, y)))
        expected = loss(*pools)
        for kind in (jax.sharding.AxisType.Auto, jax.sharding.AxisType.Explicit):
            mesh = jax.make_mesh((2,), ("rows",), axis_types=(kind,))
            with jax.set_mesh(mesh):
                value, gradient = loss(*jax.device_put(list(pools), jax.P("rows")))
            np.testing.assert_allclose(value, expected[0], rtol=1e-4)
            # Rounding can move a point into the next bin, where its slope differs.
            gaps = np.abs(np.asarray(gradient) - np.asarray(expected[1]))
            assert np.mean(gaps > 1e-6) < 0.01 and gaps.max() < 1e-4
        """,
        JAX_NUM_CPU_DEVICES="2",
        JAX_PLATFORMS="cpu",
    )
