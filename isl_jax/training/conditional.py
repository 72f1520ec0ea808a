"""Conditional training: score K draws for each context against its observation."""

import dataclasses
from typing import Any, NamedTuple

import jax
from jax import Array
from jax.tree_util import register_dataclass

from isl_jax.losses.sharding import by_rows
from isl_jax.losses.slicing import STATIC, Slicer
from isl_jax.training.matching import Loss, parameter_names
from isl_jax.training.state import Objective, TrainState


class Examples(NamedTuple):
    """A conditional batch. A plain tuple in this order serves too.

    Attributes:
        data: `(n, ...)` observations.
        context: What the generator is given for them: `(n, ...)`, or any pytree.
        weights, groups: For a loss that has parameters of these names, or None.
    """

    data: Array
    context: Any
    weights: Array | None = None
    groups: Array | None = None


@register_dataclass
@dataclasses.dataclass(frozen=True)
class Conditional(Objective):
    """Descends a loss on per-observation draws. `init` documents the fields."""

    slicer: Slicer | None
    loss: Loss = dataclasses.field(metadata=STATIC)
    k: int = dataclasses.field(metadata=STATIC)

    def value(
        self, params: Any, key: Array, state: TrainState, batch: Any, train: bool
    ) -> tuple[Array, Any]:
        if not isinstance(batch, tuple):
            raise TypeError("A conditional state takes a tuple (data, context) as its batch.")
        data, context, weights, groups = Examples(*batch)
        noise_key, network_key, loss_key = jax.random.split(key, 3)
        noise = by_rows(state.noise.for_each(noise_key, len(data), self.k))
        draws, embedding, buffers = state.generator.given(
            params, network_key, noise, context, train
        )
        if draws.size != self.k * data.size:
            raise ValueError(
                f"The generator makes rows of shape {draws.shape[2:]}, but the data's rows have "
                f"shape {data.shape[1:]}."
            )
        names = parameter_names(self.loss)
        if weights is not None and "weights" not in names:
            raise ValueError("The batch has weights, so the loss needs a parameter of that name.")
        offered = {
            "context": embedding,
            "weights": weights,
            "groups": groups,
            "projections": self.slicer,
        }
        options = {name: offered[name] for name in names if offered.get(name) is not None}
        keys = [loss_key] if names[0] == "key" else []
        draws = draws.reshape(len(data), self.k, *data.shape[1:])
        return self.loss(*keys, draws, data, **options), buffers
