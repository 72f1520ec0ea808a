import functools

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import isl_jax as isl

KEY = jax.random.key(0)
DATA, OTHER = np.random.default_rng(0).normal(size=(2, 1000, 20)).astype(np.float32)
SHIFTED = OTHER + np.eye(20)[0]
loss = functools.partial(isl.sliced_isl_loss, KEY, k=8, bins=64, widths=(0,))


def directions(slicer, dim):
    return np.asarray(slicer.views(KEY, None, dim, None)[0].directions)


def test_orthogonal_directions_come_in_orthonormal_blocks():
    blocks = directions(isl.Orthogonal(12), 5)
    assert blocks.shape == (12, 5)
    np.testing.assert_allclose(blocks[5:10] @ blocks[5:10].T, np.eye(5), atol=1e-5)
    few = directions(isl.Orthogonal(3), 50)
    np.testing.assert_allclose(few @ few.T, np.eye(3), atol=1e-5)


def test_planar_directions_are_evenly_spaced():
    x, y = directions(isl.Orthogonal(8), 2).T
    np.testing.assert_allclose(np.diff(np.arctan2(y, x)), np.pi / 8, atol=1e-5)


def test_sphere_directions_are_isotropic():
    many = directions(isl.Sphere(5000), 3)
    np.testing.assert_allclose(many.T @ many / 5000, np.eye(3) / 3, atol=0.02)


def test_axes_are_blind_to_dependence_and_slices_are_not():
    dependent = np.column_stack([DATA[:, 0], DATA[::-1, 0]]), np.column_stack([DATA[:, 0]] * 2)
    assert loss(*dependent, projections=isl.Axes()) < 1e-4
    assert loss(*dependent, projections=8) > 0.2


def test_the_worst_candidates_beat_random_ones():
    worst = loss(SHIFTED, DATA, projections=isl.WorstOf(8, 256))
    assert worst > 2 * loss(SHIFTED, DATA, projections=isl.Sphere(256))


def test_a_feature_map_sees_what_straight_slices_miss():
    shell = OTHER / np.linalg.norm(OTHER, axis=1, keepdims=True) * 20**0.5
    radius = isl.Features(lambda rows: jnp.linalg.norm(rows, axis=1), isl.Axes())
    assert loss(shell, DATA, projections=radius) > 5 * loss(shell, DATA, projections=32)


@pytest.mark.parametrize(
    "slicer",
    [
        isl.Ascent(4),
        isl.LearnedFeatures(4, (16,)),
        isl.Features(jnp.tanh, isl.Ascent(4)),
        isl.Combined((isl.Sphere(4), isl.Ascent(4))),
    ],
)
def test_ascent_finds_the_difference(slicer):
    frozen = optax.set_to_zero()
    shifted = lambda params, noise: noise + params  # noqa: E731
    state = isl.init(
        KEY,
        shifted,
        20,
        frozen,
        params=jnp.eye(20)[0],
        loss=functools.partial(isl.sliced_isl_loss, bins=64, widths=(0,)),
        k=8,
        projections=slicer,
        slicer_optimizer=optax.adam(0.03),
    )
    losses = isl.train(KEY, state, DATA, steps=100, progress=False).history.loss
    assert np.mean(losses[-10:]) > 1.8 * losses[0]


def test_a_slicer_that_learns_asks_for_its_parameters():
    with pytest.raises(ValueError, match="slicer_params"):
        loss(SHIFTED, DATA, projections=isl.Ascent())


def test_directions_of_the_wrong_width_are_named():
    with pytest.raises(ValueError, match=r"\(p, 20\).*\(4, 3\)"):
        loss(SHIFTED, DATA, projections=np.ones((4, 3)))
