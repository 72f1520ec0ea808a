"""What persists from one training step to the next."""

import abc
import dataclasses
from typing import Any, NamedTuple, Self

import jax
import optax
from jax import Array
from jax.tree_util import register_dataclass

from isl_jax.losses.slicing import STATIC
from isl_jax.nn.adapters import Network
from isl_jax.stats.noise import Noise


@register_dataclass
@dataclasses.dataclass(frozen=True)
class Learner:
    """Parameters together with the optimiser that moves them.

    Attributes:
        buffers: The network's state without gradients, such as BatchNorm's statistics.
        average: A moving average of the parameters, used outside training, or None.
        network: What the parameters belong to; None for a slicer's.
        averaging: The number of recent steps that `average` spans.
    """

    params: Any
    buffers: Any
    optimizer_state: optax.OptState
    average: Any
    optimizer: optax.GradientTransformation = dataclasses.field(metadata=STATIC)
    network: Network = dataclasses.field(metadata=STATIC)
    averaging: int = dataclasses.field(metadata=STATIC)

    @classmethod
    def start(
        cls,
        optimizer: optax.GradientTransformation,
        network: Any,
        params: Any,
        buffers: Any,
        averaging: int = 1,
    ) -> Self:
        """Returns a learner with a fresh optimiser state."""
        state, average = _start_optimizer(optimizer, params), params if averaging > 1 else None
        return cls(params, buffers, state, average, optimizer, network, averaging)

    @property
    def settled_params(self) -> Any:
        """The parameters to use outside training."""
        return self.params if self.average is None else self.average

    def apply(self, params: Any, key: Array, *inputs: Any) -> tuple[Any, Any]:
        """Runs the network in training mode with `params`; returns the output and new buffers."""
        return self.network(params, self.buffers, key, *inputs, train=True)

    def evaluate(self, key: Array, *inputs: Any) -> Any:
        """Runs the network in evaluation mode."""
        return self.network(self.settled_params, self.buffers, key, *inputs, train=False)[0]

    def given(
        self, params: Any, key: Array, noise: Array, context: Any, train: bool = False
    ) -> tuple[Array, Any, Any]:
        """Runs a conditional network on `(n, K, ...)` noise.

        Work on the context alone is done once, and dropout is the same for all K draws.

        Returns:
            The draws; the embedding if the network returns `(rows, embedding)`, or else the
            context; and the new buffers.
        """

        def draw(noise: Array) -> tuple[Array, tuple[Any, Any]]:
            output, buffers = self.network(params, self.buffers, key, noise, context, train=train)
            rows, embedding = output if isinstance(output, tuple) else (output, context)
            return rows, (embedding, buffers)

        draws, others = jax.vmap(draw, in_axes=1, out_axes=(1, 0))(noise)
        embedding, buffers = jax.tree.map(lambda leaf: leaf[0], others)
        return draws, embedding, buffers

    def descend(self, gradients: Any, buffers: Any, loss: Array) -> Self:
        """Returns the learner after one update."""
        optimizer = optax.with_extra_args_support(self.optimizer)
        updates, state = optimizer.update(gradients, self.optimizer_state, self.params, value=loss)
        params = optax.apply_updates(self.params, updates)
        average = self.average
        if average is not None:
            average = jax.tree.map(
                lambda old, new: old + (new - old) / self.averaging, average, params
            )
        return dataclasses.replace(
            self, params=params, buffers=buffers, optimizer_state=state, average=average
        )


@jax.jit(static_argnums=0)
def _start_optimizer(optimizer: optax.GradientTransformation, params: Any) -> optax.OptState:
    return optimizer.init(params)


class Objective(abc.ABC):
    """A way to train: all that differs between one kind of training and another. A pytree."""

    @abc.abstractmethod
    def value(
        self, params: Any, key: Array, state: "TrainState", batch: Any, train: bool
    ) -> tuple[Array, Any]:
        """Returns the generator's loss at `params`, and its new buffers."""

    def update(self, key: Array, state: "TrainState", batch: Any) -> tuple["TrainState", Array]:
        """Returns the state after one update on `batch`, and the loss before it."""
        value_and_grad = jax.value_and_grad(self.value, has_aux=True)
        (loss, buffers), gradients = value_and_grad(state.generator.params, key, state, batch, True)
        generator = state.generator.descend(gradients, buffers, loss)
        return dataclasses.replace(state, generator=generator), loss


@register_dataclass
@dataclasses.dataclass(frozen=True)
class TrainState:
    """The whole state of training, as an ordinary pytree.

    Attributes:
        generator: The generator's parameters, buffers and optimiser.
        critic: The same for a slicer that learns or a discriminator, or None.
        noise: The law of the generator's input.
        objective: How a step is taken.
        step: The number of steps taken, skipped ones too.
        stage: The index of the present K in a progressive schedule.
        skipped: The number of updates dropped because they were not finite.
    """

    generator: Learner
    critic: Learner | None
    noise: Noise
    objective: Objective
    step: Array
    stage: Array
    skipped: Array

    @property
    def params(self) -> Any:
        """The generator's parameters, averaged if `init` was asked to."""
        return self.generator.settled_params

    @jax.jit(static_argnums=2)
    def sample(self, key: Array, n: int, context: Any = None) -> Array:
        """Draws `n` rows in evaluation mode, or `(len(context), n, ...)` given contexts."""
        noise_key, network_key = jax.random.split(key)
        if context is None:
            return self.generator.evaluate(network_key, self.noise(noise_key, n))
        noise = self.noise.for_each(noise_key, jax.tree.leaves(context)[0].shape[0], n)
        return self.generator.given(self.params, network_key, noise, context)[0]


class StepInfo(NamedTuple):
    """What a step reports: the loss before it, its stage of K, and whether it was skipped."""

    loss: Array
    stage: Array
    skipped: Array
