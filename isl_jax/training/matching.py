"""Unconditional training: match generated samples to a batch, with K fixed or rising."""

import dataclasses
import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.tree_util import register_dataclass

from isl_jax.losses.inputs import as_degrees
from isl_jax.losses.numerics import matmul
from isl_jax.losses.sharding import by_rows
from isl_jax.losses.slicing import STATIC, Slicer
from isl_jax.stats.uniformity import uniformity_test
from isl_jax.training.state import Objective, TrainState

Loss = Callable[..., Array]
PAPER_K = 10
_TEST_DIRECTIONS = 8


@dataclasses.dataclass(frozen=True)
class Progressive:
    """The paper's Algorithm 1: move to the next K when the χ² test accepts uniform ranks.

    All stages compile once, together.

    Attributes:
        stages: Rising values of K.
        test_every: The number of steps between tests.
        level: The test's significance level.
    """

    stages: Sequence[int] = (2, 4, 6, 8, 10)
    test_every: int = 20
    level: float = 0.05

    def __post_init__(self) -> None:
        object.__setattr__(self, "stages", as_degrees(self.stages))
        if list(self.stages) != sorted(set(self.stages)):
            raise ValueError(f"stages must rise, got {self.stages}.")


def parameter_names(loss: Loss) -> list[str]:
    """Names the loss's parameters, which say what it takes: `key`, `draws`, `k`, `projections`."""
    return list(inspect.signature(loss).parameters)


def as_rows(generated: Array, batch: Array) -> Array:
    """Gives generated rows the shape of the batch's rows."""
    if generated.size * len(batch) != batch.size * len(generated):
        raise ValueError(
            f"The generator makes rows of shape {generated.shape[1:]}, but the data's rows have "
            f"shape {batch.shape[1:]}."
        )
    return generated.reshape(len(generated), *batch.shape[1:])


@register_dataclass
@dataclasses.dataclass(frozen=True)
class Matching(Objective):
    """Descends a loss between samples and data, while a slicer that learns ascends it.

    `init` documents the fields.
    """

    slicer: Slicer | None
    loss: Loss = dataclasses.field(metadata=STATIC)
    k: int | tuple[int, ...] | Progressive | None = dataclasses.field(metadata=STATIC)
    samples: int | None = dataclasses.field(metadata=STATIC)

    def _value(
        self, key: Array, state: TrainState, batch: Array, k: Any, params: Any, train: bool
    ) -> tuple[Array, Any]:
        """Returns the loss at `params`, the generator's and the slicer's, and the new buffers."""
        noise_key, network_key, loss_key = jax.random.split(key, 3)
        names = parameter_names(self.loss)
        options: dict[str, Any] = {}
        if "draws" in names:
            noise = state.noise(noise_key, len(batch) * (k or PAPER_K))
        else:
            noise = state.noise(noise_key, self.samples or len(batch), stratified=True)
            options |= {} if k is None else {"k": k}
        generator = state.generator
        generated, buffers = generator.network(
            params[0], generator.buffers, network_key, by_rows(noise), train=train
        )
        generated = as_rows(generated, batch)
        if "draws" in names:
            generated = generated.reshape(len(batch), -1, *batch.shape[1:])
        if self.slicer is not None:
            options |= {"projections": self.slicer}
            options |= {} if params[1] is None else {"slicer_params": params[1]}
        keys = [loss_key] if names[0] == "key" else []
        return self.loss(*keys, generated, batch, **options), buffers

    def _descend(
        self, k: Any, key: Array, state: TrainState, batch: Array
    ) -> tuple[TrainState, Array]:
        value = functools.partial(self._value, key, state, batch, k, train=True)
        params = state.generator.params, state.critic and state.critic.params
        (loss, buffers), gradients = jax.value_and_grad(value, has_aux=True)(params)
        generator = state.generator.descend(gradients[0], buffers, loss)
        ascent = jax.tree.map(jnp.negative, gradients[1])
        critic = state.critic and state.critic.descend(ascent, {}, -loss)
        return dataclasses.replace(state, generator=generator, critic=critic), loss

    def update(self, key: Array, state: TrainState, batch: Array) -> tuple[TrainState, Array]:
        if not isinstance(self.k, Progressive):
            return self._descend(self.k, key, state, batch)
        schedule = self.k
        step_key, test_key = jax.random.split(key)
        branches = [functools.partial(self._descend, k) for k in schedule.stages]
        state, loss = lax.switch(state.stage, branches, step_key, state, batch)

        tests = [
            functools.partial(_ranks_look_uniform, k, schedule.level) for k in schedule.stages[:-1]
        ]
        is_due = (state.step + 1) % schedule.test_every == 0
        which = jnp.where(is_due, state.stage, len(tests))
        accepted = lax.switch(which, [*tests, lambda *_: jnp.array(False)], test_key, state, batch)
        return dataclasses.replace(state, stage=state.stage + accepted), loss

    def value(
        self, params: Any, key: Array, state: TrainState, batch: Array, train: bool
    ) -> tuple[Array, Any]:
        k = self.k.stages[-1] if isinstance(self.k, Progressive) else self.k
        # Inside another objective, the state's critic is not this one's slicer.
        critic = state.critic if isinstance(state.objective, Matching) else None
        return self._value(key, state, batch, k, (params, critic and critic.params), train)


def _ranks_look_uniform(k: int, level: float, key: Array, state: TrainState, batch: Array) -> Array:
    draw_key, direction_key, tie_key = jax.random.split(key, 3)
    data = batch.reshape(len(batch), -1)
    # Pearson's test needs about five observations for each rank.
    k = max(1, min(k, len(data) // 5 - 1))
    draws = state.sample(draw_key, len(data) * k).reshape(len(data), k, -1)
    count = 1 if data.shape[1] == 1 else _TEST_DIRECTIONS
    directions = jax.random.normal(direction_key, (data.shape[1], count))
    tests = jax.vmap(uniformity_test, in_axes=(None, 2, 1))(
        tie_key, matmul(draws, directions), matmul(data, directions)
    )
    return jnp.all(tests.p_value > level / count)
