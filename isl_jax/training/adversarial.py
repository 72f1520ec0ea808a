"""Adversarial training: a critic learns to tell samples from data, and the generator to fool it."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, Literal, get_args

import jax
import jax.numpy as jnp
import optax
from jax import Array, lax
from jax.tree_util import register_dataclass

from isl_jax.losses.inputs import as_count
from isl_jax.losses.numerics import safe_norm
from isl_jax.losses.sharding import by_rows
from isl_jax.losses.slicing import STATIC
from isl_jax.nn.adapters import as_network
from isl_jax.training.matching import as_rows
from isl_jax.training.state import Learner, Objective, TrainState
from isl_jax.training.steps import example_inputs, new_state

Game = Literal["gan", "wgan", "wgan-gp", "mmd"]
GAMES, PENALISED_GAMES = get_args(Game), ("wgan-gp", "mmd")
DEFAULT_CRITIC_STEPS = {"gan": 1, "wgan": 5, "wgan-gp": 5, "mmd": 3}
# A shared object: two equal Optax optimisers compare unequal, and a new one would recompile.
_DEFAULT_OPTIMIZER = optax.adam(2e-4, b1=0.5, b2=0.99)
_KERNEL_SHAPES = (0.2, 1.0, 5.0)


def _kernel(left: Array, right: Array) -> Array:
    """A sum of rational quadratic kernels, whose gradients reach further than Gaussians'."""
    squares = jnp.sum((left[:, None] - right) ** 2, axis=-1)
    return jnp.sum(jnp.stack([(1 + squares / (2 * a)) ** -a for a in _KERNEL_SHAPES]), axis=0)


def _squared_mmd(fake: Array, real: Array) -> Array:
    apart = 1 - jnp.eye(len(fake))
    within = jnp.sum(apart * (_kernel(fake, fake) + _kernel(real, real))) / apart.sum()
    return within - 2 * _kernel(fake, real).mean()


def _critic_loss(game: str, fake: Array, real: Array) -> Array:
    if game == "gan":
        return jax.nn.softplus(fake).mean() + jax.nn.softplus(-real).mean()
    return -_squared_mmd(fake, real) if game == "mmd" else fake.mean() - real.mean()


def _generator_loss(game: str, fake: Array, real: Array) -> Array:
    if game == "gan":
        return jax.nn.softplus(-fake).mean()
    return _squared_mmd(fake, real) if game == "mmd" else real.mean() - fake.mean()


def _gradient_penalty(
    key: Array, witness: Callable[[Array], Array], fake: Array, real: Array
) -> Array:
    share = jax.random.uniform(key, (len(real),) + (1,) * (real.ndim - 1))
    slopes = jax.grad(lambda rows: witness(rows).sum())(fake + share * (real - fake))
    # Only slopes above one are penalised, so a critic may go flat once the two laws agree.
    return jnp.mean(jax.nn.relu(safe_norm(slopes.reshape(len(real), -1)) - 1) ** 2)


@register_dataclass
@dataclasses.dataclass(frozen=True)
class Adversarial(Objective):
    """Steps the critic on parts of the batch, then the generator. See `with_critic`."""

    isl: Objective | None
    isl_weight: float
    warm_up: int
    clip: float
    penalty: float
    game: str = dataclasses.field(metadata=STATIC)
    critic_steps: int = dataclasses.field(metadata=STATIC)

    def _generate(
        self,
        params: Any,
        key: Array,
        state: TrainState,
        part: tuple[Array, ...],
        train: bool = True,
    ) -> tuple[Array, Any]:
        (noise_key, network_key), (real, *context) = jax.random.split(key), part
        noise, learner = by_rows(state.noise(noise_key, len(real))), state.generator
        output, buffers = learner.network(
            params, learner.buffers, network_key, noise, *context, train=train
        )
        return as_rows(output[0] if isinstance(output, tuple) else output, real), buffers

    def _judge(
        self, critic: Learner, params: Any, key: Array, context: list[Array], rows: Array
    ) -> tuple[Array, Any]:
        output, buffers = critic.apply(params, key, rows, *context)
        return output.reshape(len(rows), -1), buffers

    def _step_critic(
        self, state: TrainState, critic: Learner, key: Array, part: tuple[Array, ...]
    ) -> Learner:
        sample_key, judge_key, penalty_key = jax.random.split(key, 3)
        fake, _ = self._generate(state.generator.params, sample_key, state, part)

        def value(params: Any) -> tuple[Array, Any]:
            judge = functools.partial(self._judge, critic, params, judge_key, list(part[1:]))
            (on_fake, _), (on_real, buffers) = judge(fake), judge(part[0])
            loss = _critic_loss(self.game, on_fake, on_real)

            def witness(rows: Array) -> Array:
                scores = judge(rows)[0]
                is_kernel = self.game == "mmd"
                return (
                    (_kernel(scores, on_real) - _kernel(scores, on_fake)).mean(1)
                    if is_kernel
                    else scores
                )

            if self.game in PENALISED_GAMES:
                loss += self.penalty * _gradient_penalty(penalty_key, witness, fake, part[0])
            return loss, buffers

        (loss, buffers), gradients = jax.value_and_grad(value, has_aux=True)(critic.params)
        critic = critic.descend(gradients, buffers, loss)
        if self.game != "wgan":
            return critic
        clipped = jax.tree.map(lambda x: x.clip(-self.clip, self.clip), critic.params)
        return dataclasses.replace(critic, params=clipped)

    def value(
        self, params: Any, key: Array, state: TrainState, batch: Any, train: bool
    ) -> tuple[Array, Any]:
        assert state.critic
        sample_key, judge_key, isl_key = jax.random.split(key, 3)
        part = batch if isinstance(batch, tuple) else (batch,)
        fake, buffers = self._generate(params, sample_key, state, part, train)
        judge = functools.partial(
            self._judge, state.critic, state.critic.params, judge_key, list(part[1:])
        )
        loss = _generator_loss(self.game, judge(fake)[0], judge(part[0])[0])
        if self.isl is not None:
            loss += self.isl_weight * self.isl.value(params, isl_key, state, batch, train)[0]
        return loss, buffers

    def update(self, key: Array, state: TrainState, batch: Any) -> tuple[TrainState, Array]:
        assert state.critic
        arrays = batch if isinstance(batch, tuple) else (batch,)
        size = len(arrays[0]) // self.critic_steps
        if size < 2:
            raise ValueError(
                f"A batch needs 2 rows for each of the {self.critic_steps} critic steps, but has "
                f"{len(arrays[0])}. Lower critic_steps, or use more rows."
            )
        # Interleaved parts, as a batch keeps the order of the rows.
        parts = tuple(
            x[: size * self.critic_steps].reshape(size, -1, *x.shape[1:]).swapaxes(0, 1)
            for x in arrays
        )
        keys = jax.random.split(key, self.critic_steps + 1)
        critic, _ = lax.scan(
            lambda critic, own: (self._step_critic(state, critic, *own), None),
            state.critic,
            (keys[1:], parts),
        )
        state = dataclasses.replace(state, critic=critic)
        last = tuple(part[-1] for part in parts) if isinstance(batch, tuple) else parts[0][-1]
        moved, loss = super().update(keys[0], state, last)
        return lax.cond(state.step < self.warm_up, lambda: state, lambda: moved), loss


def with_critic(
    key: Array,
    state: TrainState,
    critic: Any,
    *,
    objective: Game = "gan",
    optimizer: optax.GradientTransformation = _DEFAULT_OPTIMIZER,
    critic_optimizer: optax.GradientTransformation = _DEFAULT_OPTIMIZER,
    critic_params: Any = None,
    context: Any = None,
    critic_steps: int | None = None,
    warm_up: int = 0,
    isl: Objective | None = None,
    isl_weight: float = 0.0,
    clip: float = 0.05,
    penalty: float = 10.0,
    averaging: int = 1,
) -> TrainState:
    """Returns an adversarial state at step zero, with the generator and noise of `state`.

    `step` and `train` take it like any other. Each critic step uses its own share of a batch.

    Args:
        key: Initialises the critic.
        state: From `init` to train from scratch, or from a run of ISL to continue that.
        critic: Maps rows to one score each, or for "mmd" to features. Any kind of network that
            `init` takes.
        objective: "gan" (non-saturating), "wgan" (clipped weights), "wgan-gp" or "mmd".
        optimizer, critic_optimizer: Any Optax optimisers.
        critic_params: Starting parameters, required with a plain function.
        context: Example rows, for a conditional generator. The critic maps `(rows, context)`.
        critic_steps: The critic's steps for each of the generator's: by default 1 for "gan", 3 for
            "mmd", and otherwise 5.
        warm_up: The first steps, in which only the critic learns.
        isl: The term to keep on, with slices that do not learn. The default is `state`'s own.
        isl_weight: Its weight in the generator's loss.
        clip: The bound on the critic's weights for "wgan".
        penalty: The weight of the gradient penalty for "wgan-gp" and "mmd".
        averaging: As in `init`.

    Examples:
        >>> import isl_jax as isl
        >>> key = jax.random.key(0)
        >>> state = isl.with_critic(key, isl.init(key, isl.MLP(2), 4), isl.Critic())
        >>> state, info = isl.step(key, state, jax.random.normal(key, (64, 2)))
    """
    if objective not in GAMES:
        raise ValueError(f"objective must be one of {GAMES}, got {objective!r}.")
    if isl_weight and isl is None and state.critic is not None:
        raise ValueError("isl_weight needs a state with no critic or learned slices, or pass isl=.")
    own, inputs = state.generator, example_inputs(key, state.noise, context)
    rows = jax.tree.leaves(jax.eval_shape(lambda: own.evaluate(key, *inputs)))[0]
    network = as_network(key, critic, critic_params, jnp.zeros(rows.shape), *inputs[1:])
    steps = DEFAULT_CRITIC_STEPS[objective] if critic_steps is None else critic_steps
    game = Adversarial(
        (isl or state.objective) if isl_weight else None,
        float(isl_weight),
        as_count(warm_up, "warm_up", least=0),
        float(clip),
        float(penalty),
        objective,
        as_count(steps, "critic_steps", most=100),
    )
    generator = Learner.start(optimizer, own.network, state.params, own.buffers, averaging)
    return new_state(generator, Learner.start(critic_optimizer, *network), state.noise, game)
