import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import isl_jax as isl

KEY = jax.random.key(0)
DATA = np.random.default_rng(0).normal([2, -1], 1, (2000, 2)).astype(np.float32)
ADAM = optax.adam(0.01, b1=0.5)


def shift(params, noise):
    return params + noise


def game(critic=None, **options):
    start = isl.init(KEY, shift, 2, params=jnp.zeros(2))
    options = {"optimizer": ADAM, "critic_optimizer": ADAM} | options
    return isl.with_critic(KEY, start, critic or isl.Critic(1, (16,), 0), **options)


def run(state, steps):
    return isl.train(KEY, state, DATA, steps=steps, batch_size=256, progress=False).state


@pytest.mark.parametrize("objective", ["gan", "wgan", "wgan-gp", "mmd"])
def test_each_game_finds_the_data(objective):
    state = run(game(objective=objective, critic_steps=4, averaging=100), 800)
    np.testing.assert_allclose(state.params, [2, -1], atol=0.25)
    if objective == "wgan":
        assert max(abs(leaf).max() for leaf in jax.tree.leaves(state.critic.params)) <= 0.05


def test_only_the_critic_learns_in_the_warm_up_and_at_its_own_ratio():
    state = run(game(warm_up=5, critic_steps=3), 5)
    chex.assert_trees_all_equal(state.params, jnp.zeros(2))
    assert state.critic.optimizer_state[0].count == 15
    assert run(state, 1).params.all()


def test_the_isl_term_trains_where_the_critic_is_blind():
    def blind(params, rows):
        return params * jnp.ones(len(rows))

    state = run(game(blind, critic_params=1.0, isl_weight=1.0), 400)
    np.testing.assert_allclose(state.params, [2, -1], atol=0.25)


def test_mistakes_are_named():
    with pytest.raises(ValueError, match="objective must be one of"):
        game(objective="hinge")
    with pytest.raises(ValueError, match="5 critic steps"):
        isl.step(KEY, game(objective="wgan"), DATA[:9])
