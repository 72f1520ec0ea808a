"""`fit`'s default settings, by the number of columns and by how good the start is."""

import functools
from typing import NamedTuple

import optax

from isl_jax.losses.binned import isl_loss, sliced_isl_loss
from isl_jax.losses.slicing import Combined, LearnedFeatures, Orthogonal, Slicer, Sphere
from isl_jax.training.matching import Loss

# Spare noise dimensions let a generator tear the space between modes.
SPARE_NOISE = 6

# Shared objects, so that another fit compiles nothing.
_SCALAR_LOSS = functools.partial(isl_loss, k=(64, 1024), bins=1024, widths=(0, 8, 64))
_PLANAR_LOSS = functools.partial(sliced_isl_loss, k=1024, bins=512, widths=(0, 2, 8))
_TABLE_LOSS = functools.partial(sliced_isl_loss, k=16, bins=64, widths=(0, 4))


class Recipe(NamedTuple):
    """Settings that work together."""

    loss: Loss
    slicer: Slicer | None
    hidden: tuple[int, ...]
    batch_size: int
    steps: int
    learning_rate: float


IMAGE_RECIPE = Recipe(
    _TABLE_LOSS, Combined((Sphere(64), LearnedFeatures(32, (128,)))), (), 128, 1500, 2e-3
)


def recipe(dim: int, starts_at_data: bool) -> Recipe:
    """The defaults for `dim` columns. A generator that starts at the data takes smaller steps."""
    if dim == 1:
        return Recipe(_SCALAR_LOSS, None, (32, 32, 32), 2048, 5000, 5e-3)
    if dim <= 3:
        # Straight slices see everything here, given a K that resolves narrow modes.
        steps, rate = (2000, 3e-4) if starts_at_data else (12_000, 5e-3)
        return Recipe(_PLANAR_LOSS, Orthogonal(16), (64, 64, 64), 512, steps, rate)
    # Random slices go blind above a few dimensions.
    slicer = Combined((Orthogonal(16), LearnedFeatures(16, (64, 64))))
    steps, rate = (3000, 3e-4) if starts_at_data else (6000, 2e-3)
    return Recipe(_TABLE_LOSS, slicer, (128, 128), 512, steps, rate)


@functools.cache
def scheduled_adam(
    learning_rate: float, steps: int, momentum: float = 0.9, weight_decay: float = 0.0
) -> optax.GradientTransformation:
    """Adam with clipping, warm-up and cosine decay. Cached, as a new one would recompile."""
    schedule = optax.warmup_cosine_decay_schedule(
        learning_rate / 100,
        learning_rate,
        min(100, steps // 10),
        max(steps, 1),
        learning_rate / 1000,
    )
    adam = optax.adamw(schedule, b1=momentum, b2=0.99, weight_decay=weight_decay)
    return optax.chain(optax.clip_by_global_norm(1.0), adam)
