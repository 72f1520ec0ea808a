"""`fine_tune`: lets a critic sharpen a fitted model."""

import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
import optax
from jax import Array
from jax.sharding import Mesh

from isl_jax.losses.binned import sliced_isl_loss
from isl_jax.losses.conditional import crps_isl_loss
from isl_jax.losses.inputs import as_count
from isl_jax.losses.slicing import Sphere, as_slicer
from isl_jax.models.held_out import crps_score, kernel_score, split_rows
from isl_jax.models.model import Model, host_rng
from isl_jax.models.pixels import PixelSpace
from isl_jax.models.recipes import recipe, scheduled_adam
from isl_jax.models.tables import read_like
from isl_jax.nn.critics import Critic
from isl_jax.nn.dcgan import DCGANDiscriminator
from isl_jax.training.adversarial import DEFAULT_CRITIC_STEPS, PENALISED_GAMES, Game, with_critic
from isl_jax.training.checkpoint import CheckpointLike, labelled
from isl_jax.training.conditional import Conditional
from isl_jax.training.loop import Callback, TrainResult, train_then
from isl_jax.training.matching import Matching
from isl_jax.training.state import Objective
from isl_jax.training.steps import column_and_random_slices

_MMD_FEATURES = 8
_CRITIC_UPDATES = 5000
_IMAGE_LOSS = functools.partial(sliced_isl_loss, k=8, bins=32, widths=(2,))
# A shared object, so that another run compiles nothing.
_IMAGE_OPTIMIZER = optax.adam(2e-3, b1=0.5, b2=0.99)


def _isl_term(dim: int, is_conditional: bool, has_pixels: bool) -> Objective:
    if is_conditional:
        return Conditional(column_and_random_slices(dim), crps_isl_loss, 4)
    if has_pixels:
        return Matching(Sphere(64), _IMAGE_LOSS, None, None)
    slicer = as_slicer(16, dim) if dim > 1 else None
    return Matching(slicer, recipe(dim, starts_at_data=True).loss, None, None)


def fine_tune(
    key: Array,
    model: Model,
    data: Any,
    *,
    objective: Game = "gan",
    context: Any = None,
    critic: Any = None,
    critic_params: Any = None,
    optimizer: optax.GradientTransformation | None = None,
    critic_optimizer: optax.GradientTransformation | None = None,
    steps: int | None = None,
    batch_size: int | None = None,
    critic_steps: int | None = None,
    warm_up: int | None = None,
    isl_weight: float | None = None,
    held_out: float | None = None,
    callbacks: Sequence[Callback] = (),
    checkpoint: CheckpointLike = None,
    mesh: Mesh | None = None,
    progress: bool = True,
) -> Model:
    """Continues a fitted model with adversarial training, and returns a new one.

    For a table, the state that scores best on held-out rows is kept. That may be the model's own.

    Args:
        key: The same key gives the same model.
        model: From `fit`, `fine_tune` or `load`. A fit with `steps=0` trains from scratch.
        data: Rows with the model's columns. Each column's law is fitted to them anew.
        objective: "gan", "wgan", "wgan-gp" or "mmd".
        context: Required for a conditional model.
        critic, critic_params, critic_steps: As in `with_critic`. The critic sees encoded rows. The
            default is `Critic`, or `DCGANDiscriminator` for images.
        optimizer, critic_optimizer: Any Optax optimisers. The default is Adam.
        steps: The generator's steps, warm-up included. The default makes 5,000 critic steps.
        batch_size: The rows in each step of either network.
        warm_up: The first steps, in which only the critic learns. The default is a twentieth.
        isl_weight: The weight of an ISL term that keeps modes from being lost; 0 turns it off. The
            default is 0.1, or 3 for images.
        held_out: The share of rows to choose the best state on: by default 1/8, or 0 for images.
        callbacks, checkpoint, mesh: As in `train`.
        progress: Whether to show a progress bar.

    Raises:
        TrainingDiverged, TrainingInterrupted: With the model so far as `.model`.
    """
    rng = host_rng(key)
    critic_key, train_key, score_key, calibration_key = jax.random.split(key, 4)
    if not isinstance(model, Model):
        raise TypeError(f"model must be a Model from fit or load, got {type(model).__name__}.")
    values = read_like(data, "data", model.space.row_shape, model.columns, fewest=2).values
    features = None
    if (given := model.read_context(context)) is not None:
        assert model.conditioning
        values, features = (
            model.conditioning.without_trend(values, given),
            model.conditioning.features(given),
        )
    space = model.space.refitted(values)
    rows, has_pixels = space.encode(values, rng), isinstance(space, PixelSpace)
    used, held = split_rows(rng, len(rows), (not has_pixels) / 8 if held_out is None else held_out)

    ratio = DEFAULT_CRITIC_STEPS.get(objective, 1) if critic_steps is None else critic_steps
    ratio = as_count(ratio, "critic_steps")
    steps = as_count(_CRITIC_UPDATES // ratio if steps is None else steps, "steps", least=0)
    warm_up = steps // 20 if warm_up is None else as_count(warm_up, "warm_up", least=0)
    size = (64 if has_pixels else 256) if batch_size is None else as_count(batch_size, "batch_size")
    if critic is None:
        outputs = _MMD_FEATURES if objective == "mmd" else 1
        is_penalised = objective in PENALISED_GAMES
        critic = (
            DCGANDiscriminator(outputs, batch_norm=not is_penalised)
            if has_pixels
            else Critic(outputs)
        )
    state = with_critic(
        critic_key,
        model.state,
        critic,
        objective=objective,
        optimizer=optimizer
        or (_IMAGE_OPTIMIZER if has_pixels else scheduled_adam(1e-3, max(0, steps - warm_up), 0.5)),
        critic_optimizer=critic_optimizer
        or (_IMAGE_OPTIMIZER if has_pixels else scheduled_adam(3e-3, steps * ratio, 0.5)),
        critic_params=critic_params,
        context=None if features is None else features[:2],
        critic_steps=ratio,
        warm_up=warm_up,
        isl=_isl_term(math.prod(rows.shape[1:]), features is not None, has_pixels),
        isl_weight=(3.0 if has_pixels else 0.1) if isl_weight is None else isl_weight,
        averaging=int(np.clip(steps // 30, 1, 50 if has_pixels else 200)),
    )
    # A table smaller than a batch is repeated, so that every critic step has its rows.
    used = np.resize(used, max(len(used), min(size, len(used)) * ratio))
    if features is None:
        training, score = rows[used], kernel_score(score_key, rows[held]) if len(held) else None
    else:
        training = rows[used], features[used]
        score = crps_score(score_key, rows[held], features[held]) if len(held) else None

    def finish(result: TrainResult) -> Model:
        tuned = dataclasses.replace(model, state=result.state, space=space, history=result.history)
        return tuned.calibrated(calibration_key, values, features)

    return train_then(
        finish,
        train_key,
        state,
        training,
        steps=steps,
        batch_size=size * ratio,
        held_out=score,
        callbacks=callbacks,
        check_every=250 if score else 50,
        checkpoint=labelled(checkpoint, f"fine_tune with {objective} for {steps} steps"),
        mesh=mesh,
        progress=progress,
    )
