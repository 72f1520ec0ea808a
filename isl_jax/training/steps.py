"""`init` and `step`, for users with a loop of their own."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array
from jax.sharding import Mesh

from isl_jax.losses.binned import isl_loss, sliced_isl_loss
from isl_jax.losses.conditional import crps_isl_loss
from isl_jax.losses.inputs import as_count, as_degrees
from isl_jax.losses.sharding import by_rows, on_any_mesh
from isl_jax.losses.slicing import Axes, Combined, Orthogonal, Projections, Slicer, as_slicer
from isl_jax.nn.adapters import as_network
from isl_jax.stats.noise import Noise, NoiseLike, as_noise
from isl_jax.training.conditional import Conditional
from isl_jax.training.matching import Loss, Matching, Progressive, parameter_names
from isl_jax.training.state import Learner, Objective, StepInfo, TrainState

# Shared objects: two equal Optax optimisers compare unequal, and a new one would recompile.
_DEFAULT_OPTIMIZER = optax.adam(1e-3, b2=0.99)
_SLICER_OPTIMIZER = optax.adam(3e-3, b1=0.5, b2=0.99)
_CONDITIONAL_DRAWS = 16


def new_state(
    generator: Learner, critic: Learner | None, noise: Noise, objective: Objective
) -> TrainState:
    """Returns the state at step zero."""
    zero = jnp.asarray(np.int32(0))
    return TrainState(generator, critic, noise, objective, step=zero, stage=zero, skipped=zero)


@jax.jit(static_argnums=2)
def _start_slicer(slicer: Slicer, key: Array, dim: int) -> Any:
    return slicer.init(key, dim)


def example_inputs(key: Array, noise: Noise, context: Any) -> list[Any]:
    """Inputs to initialise a generator with."""
    rows = 2 if context is None else len(jax.tree.leaves(context)[0])
    example = jax.eval_shape(lambda: noise(key, rows))
    return [np.zeros(example.shape, example.dtype), *([] if context is None else [context])]


def column_and_random_slices(dim: int) -> Slicer | None:
    """The default slices of conditional training."""
    return Combined((Axes(), Orthogonal(8))) if dim > 1 else None


def init(
    key: Array,
    generator: Any,
    noise: NoiseLike,
    optimizer: optax.GradientTransformation = _DEFAULT_OPTIMIZER,
    *,
    params: Any = None,
    context: Any = None,
    loss: Loss | None = None,
    k: int | Sequence[int] | Progressive | None = None,
    projections: Projections | None = None,
    slicer_optimizer: optax.GradientTransformation = _SLICER_OPTIMIZER,
    samples: int | None = None,
    averaging: int = 1,
) -> TrainState:
    """Returns the state from which `step` and `train` start.

    Args:
        key: Initialises the generator and the slicer.
        generator: Maps `(n, dim)` noise to `n` rows. A Linen module, an NNX module, or a function
            `apply(params, noise)`. A `train`, `training`, `is_training`, `deterministic` or
            `use_running_average` keyword of its call is set to the mode.
        noise: A noise law, a number of standard normals, or a function `draw(key, n)`.
        optimizer: Any Optax optimiser.
        params: Starting parameters, required with a plain function.
        context: Example rows of context. They make the state conditional: the generator maps
            `(noise, context)` to rows, and a batch is `(data, context)`. The loss takes `draws`,
            and is given `context` if it names it. The default is `crps_isl_loss` with K = 16.
        loss: `loss(samples, data)`, or `loss(key, samples, data)` if its first parameter is named
            `key`. A parameter named `draws` gets K fresh samples for each observation instead of
            one pool. The default is `isl_loss` for one column and `sliced_isl_loss` for more.
        k: K for the loss: one value, several at once, or a `Progressive` schedule.
        projections: For a sliced loss: a count, a `(p, d)` array or a `Slicer`.
        slicer_optimizer: Moves a slicer that learns.
        samples: The size of the generated pool. The default is the batch's size.
        averaging: Sample with a moving average of the parameters over about this many steps.

    Examples:
        >>> import isl_jax as isl
        >>> key = jax.random.key(0)
        >>> state = isl.init(key, isl.MLP(2), isl.Normal(4), optax.adam(1e-3))
        >>> state, info = isl.step(key, state, jax.random.normal(key, (256, 2)))
        >>> state.sample(key, 5).shape
        (5, 2)
    """
    generator_key, slicer_key = jax.random.split(key)
    noise = as_noise(noise)
    inputs = example_inputs(key, noise, context)
    network = as_network(generator_key, generator, params, *inputs)
    learner = Learner.start(optimizer, *network, as_count(averaging, "averaging"))
    rows = jax.tree.leaves(jax.eval_shape(lambda: learner.evaluate(key, *inputs)))[0]
    dim = math.prod(rows.shape[1:])
    if loss is None and context is not None:
        loss = crps_isl_loss
        projections = column_and_random_slices(dim) if projections is None else projections
    elif loss is None:
        loss = isl_loss if dim == 1 and projections is None else sliced_isl_loss
    names = parameter_names(loss)
    if k is not None and not {"k", "draws"} & set(names):
        raise ValueError("k was given, but the loss has no parameter named k or draws.")
    if projections is not None and "projections" not in names:
        raise ValueError("projections was given, but the loss has no parameter of that name.")
    if k is not None and not isinstance(k, Progressive):
        k = as_count(k, "k") if "draws" in names else as_degrees(k)

    if projections is None and "projections" in names:
        # A slicer bound with functools.partial may need its parameters trained.
        bound = getattr(loss, "keywords", {}).get("projections")
        projections = bound if isinstance(bound, Slicer) else None
    slicer = None if projections is None else as_slicer(projections, dim)
    slicer_params = None if slicer is None else _start_slicer(slicer, slicer_key, dim)
    if context is not None:
        if "draws" not in names or isinstance(k, Progressive) or slicer_params is not None:
            raise ValueError(
                "With a context, the loss needs a parameter named draws, as crps_isl_loss has, "
                "one fixed k, and slices that do not learn."
            )
        objective = Conditional(slicer, loss, as_count(k or _CONDITIONAL_DRAWS, "k"))
        return new_state(learner, None, noise, objective)
    critic = (
        None if slicer_params is None else Learner.start(slicer_optimizer, None, slicer_params, {})
    )
    return new_state(learner, critic, noise, Matching(slicer, loss, k, samples))


@jax.jit(static_argnames="mesh")
def step(
    key: Array, state: TrainState, batch: Any, *, mesh: Mesh | None = None
) -> tuple[TrainState, StepInfo]:
    """Takes one training step. An update that is not finite is skipped and counted.

    Args:
        key: The step's number is folded into it, so one key serves a whole run.
        state: From `init` or `with_critic`.
        batch: `(n, ...)` rows, or `(rows, context)` for a conditional state.
        mesh: Splits the batch and the samples over all its devices; the state is replicated. A
            batch that is already sharded brings its own mesh.
    """
    return on_any_mesh(_step, key, state, batch, mesh=mesh)


def _step(key: Array, state: TrainState, batch: Any) -> tuple[TrainState, StepInfo]:
    key = jax.random.fold_in(key, state.step)
    updated, loss = state.objective.update(key, state, by_rows(batch))
    # Optimiser states are left out: some hold infinity on purpose, and NaN reaches the parameters.
    learners = [learner for learner in (updated.generator, updated.critic) if learner]
    leaves = jax.tree.leaves([loss, [(learner.params, learner.buffers) for learner in learners]])
    floats = [leaf for leaf in leaves if jnp.issubdtype(leaf.dtype, jnp.floating)]
    is_sound = jnp.isfinite(jnp.concatenate([leaf.ravel() for leaf in floats])).all()
    kept = jax.lax.cond(is_sound, lambda: updated, lambda: state)
    counted = dataclasses.replace(kept, step=state.step + 1, skipped=state.skipped + ~is_sound)
    return counted, StepInfo(loss, state.stage, ~is_sound)
