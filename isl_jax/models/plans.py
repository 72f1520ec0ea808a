"""From `fit`'s arguments to a run: a starting state, its data, and the way to a model."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from jax import Array

from isl_jax.losses.binned import sliced_isl_loss
from isl_jax.models.conditioning import fit_conditioning
from isl_jax.models.held_out import Improvement, crps_score, kernel_score, split_rows
from isl_jax.models.model import Model
from isl_jax.models.pixels import PixelSpace, is_image
from isl_jax.models.recipes import IMAGE_RECIPE, SPARE_NOISE, recipe, scheduled_adam
from isl_jax.models.space import fit_space
from isl_jax.models.start import choose_start
from isl_jax.models.tables import Table
from isl_jax.nn.dcgan import DCGANGenerator
from isl_jax.nn.generators import MLP, ConditionalMLP
from isl_jax.stats.context import ridge
from isl_jax.stats.latent import MixtureNoise
from isl_jax.stats.whitening import fit_whitening
from isl_jax.training.loop import TrainResult
from isl_jax.training.state import TrainState
from isl_jax.training.steps import init

_PATIENCE = 4
_CONDITIONAL_STEPS, _CONDITIONAL_BATCH, _CONDITIONAL_RATE = 3000, 256, 5e-3
_MOST_RIDGE_ROWS = 20_000
_FEWEST_IMAGES, _IMAGE_NOISE = 1000, 64

Keys = tuple[Array, Array, Array]


class Choices(NamedTuple):
    """What the user asked `fit` for. None leaves the choice to the plan."""

    generator: Any
    params: Any
    noise: Any
    loss: Any
    k: Any
    projections: Any
    optimizer: Any
    steps: int | None
    held_out: float | None
    components: int | None
    space: dict[str, Any]

    @property
    def is_default(self) -> bool:
        return self.generator is None and self.noise is None

    def wants_pixels(self, table: Table) -> bool:
        """Whether the rows are mapped as images, and not column by column."""
        options = self.components, self.space["bounds"], self.space["tail_index"]
        is_plain = self.space["column_map"] == "auto" and all(x is None for x in options)
        # Few images are better served by a table's model than by a large network.
        is_for_network = self.generator is not None or len(table.values) >= _FEWEST_IMAGES
        is_pixels = is_image(table.row_shape) and is_for_network
        return is_plain and (is_pixels or isinstance(self.generator, DCGANGenerator))

    def split(self, rng: np.random.Generator, n: int, share: float) -> tuple[np.ndarray, ...]:
        """The indices of the rows to train on and to hold out, by default that share."""
        return split_rows(
            rng, n, share * (self.steps != 0) if self.held_out is None else self.held_out
        )


class Plan(NamedTuple):
    """The arguments of `train`, and the function that makes a model of its result.

    Attributes:
        held: The indices of the held-out rows.
        encoder: Builds `encode(values, rng, *context)`, which makes a batch of more rows.
    """

    state: TrainState
    data: Any
    steps: int
    batch_size: int
    held_out: Improvement | None
    patience: int | None
    check_every: int
    finish: Callable[[TrainResult], Model]
    held: np.ndarray
    encoder: Callable[[], Callable[..., Any]]


def unconditional_plan(rng: np.random.Generator, keys: Keys, table: Table, asked: Choices) -> Plan:
    """Plans to match the law of the table's rows."""
    init_key, score_key, calibration_key = keys
    space = fit_space(table, **asked.space)
    dim = len(space.free) if asked.is_default else math.prod(table.row_shape)
    used, held = asked.split(rng, len(table.values), (dim > 1) / 8)
    if asked.is_default:
        may_unrank = asked.space["tail_index"] is None
        start = choose_start(rng, space, table.values, asked.components, may_unrank)
        space, rows, dim = start.space, start.rows, start.rows.shape[1]
    else:
        rows = space.encode(table.values, rng)
    noise_dim = dim + SPARE_NOISE * (dim > 1)
    noise = (
        MixtureNoise.of(start.mixture(rng, used), noise_dim) if asked.is_default else asked.noise
    )

    starts_at_data = asked.is_default and asked.components != 1
    defaults = recipe(dim, starts_at_data)
    is_solved = starts_at_data and dim == 1 and space.columns[0].marginal and not asked.components
    steps, loss, projections = asked.steps, asked.loss, asked.projections
    if steps is None:
        steps = 0 if is_solved and loss is None else defaults.steps
    if loss is None:
        loss = sliced_isl_loss if dim == 1 and projections is not None else defaults.loss
        projections = defaults.slicer if projections is None else projections
    state = init(
        init_key,
        MLP(dim, defaults.hidden, residual=True) if asked.generator is None else asked.generator,
        noise_dim if noise is None else noise,
        asked.optimizer or scheduled_adam(defaults.learning_rate, steps, 0.9 if dim <= 3 else 0.5),
        params=asked.params,
        loss=loss,
        k=asked.k,
        projections=projections,
        averaging=max(1, steps // 30),
    )

    def finish(result: TrainResult) -> Model:
        state = result.state
        if asked.is_default and len(held) and not state.step:
            # Training never beat the start, so the held-out rows are free to improve it.
            mixture = start.mixture(rng, np.arange(len(rows)))
            state = dataclasses.replace(state, noise=MixtureNoise.of(mixture, noise_dim))
        model = Model(state, space, result.history)
        # One untrained column is already an exact normal score.
        return model if is_solved and not steps else model.calibrated(calibration_key, table.values)

    return Plan(
        state,
        # Batches take a row from each stretch, so one sorted column gives nearly noiseless ones.
        np.sort(rows[used], axis=0) if dim == 1 else rows[used],
        steps,
        defaults.batch_size,
        kernel_score(score_key, rows[held]) if len(held) else None,
        _PATIENCE if asked.steps is None and starts_at_data else None,
        250,
        finish,
        held,
        lambda: space.encoder(table.values, rng),
    )


def image_plan(rng: np.random.Generator, keys: Keys, table: Table, asked: Choices) -> Plan:
    """Plans to match the law of images, by default with a DCGAN generator."""
    init_key, score_key, _ = keys
    space = PixelSpace.fit(table, asked.space["rounding"])
    rows = space.encode(table.values, rng)
    used, held = asked.split(rng, len(rows), 0)
    steps = IMAGE_RECIPE.steps if asked.steps is None else asked.steps
    slicer = IMAGE_RECIPE.slicer if asked.loss is None else None
    state = init(
        init_key,
        DCGANGenerator(table.row_shape) if asked.generator is None else asked.generator,
        _IMAGE_NOISE if asked.noise is None else asked.noise,
        asked.optimizer or scheduled_adam(IMAGE_RECIPE.learning_rate, steps, 0.5),
        params=asked.params,
        loss=asked.loss or IMAGE_RECIPE.loss,
        k=asked.k,
        projections=slicer if asked.projections is None else asked.projections,
    )
    score = kernel_score(score_key, rows[held]) if len(held) else None

    def finish(result: TrainResult) -> Model:
        return Model(result.state, space, result.history)

    size = IMAGE_RECIPE.batch_size
    return Plan(state, rows[used], steps, size, score, None, 50, finish, held, lambda: space.encode)


def _linear_start(features: np.ndarray, rows: np.ndarray) -> dict[str, np.ndarray]:
    """The variables that start a `ConditionalMLP` as ridge regression with Gaussian errors."""
    slopes, errors = ridge(features - features.mean(axis=0), rows - rows.mean(axis=0))
    errors_space = fit_whitening(errors)
    mixing = np.zeros((rows.shape[1],) * 2)
    mixing[: len(errors_space.axes)] = errors_space.axes * errors_space.scales[:, None]
    offset = rows.mean(axis=0) - features.mean(axis=0) @ slopes
    start = {"slopes": slopes, "offset": offset, "mixing": mixing}
    return {name: value.astype(np.float32) for name, value in start.items()}


def conditional_plan(
    rng: np.random.Generator, keys: Keys, table: Table, context: Table, asked: Choices
) -> Plan:
    """Plans to match the law of the table's rows given the context's."""
    init_key, score_key, calibration_key = keys
    is_default = asked.generator is None
    conditioning, space = fit_conditioning(rng, table, context, is_default, **asked.space)
    rest = conditioning.without_trend(table.values, context.values)
    features = conditioning.features(context.values)
    used, held = asked.split(rng, len(rest), 1 / 8)
    rows, params = space.encode(rest, rng), asked.params
    if is_default:
        free = rows.reshape(len(rows), -1)[:, space.free]
        whitening = fit_whitening(free)
        space, rows = dataclasses.replace(space, whitening=whitening), whitening.whiten(free)
        few = used[:_MOST_RIDGE_ROWS]
        linear = _linear_start(features[few].astype(float), rows[few])
        params = {"params": params or {}, "linear": linear}
    dim = rows[0].size
    steps = _CONDITIONAL_STEPS if asked.steps is None else asked.steps
    state = init(
        init_key,
        ConditionalMLP(dim) if is_default else asked.generator,
        dim + 2 if asked.noise is None else asked.noise,
        asked.optimizer or scheduled_adam(_CONDITIONAL_RATE, steps, weight_decay=0.1),
        params=params,
        context=features[:2],
        loss=asked.loss,
        k=asked.k,
        projections=asked.projections,
        averaging=max(1, steps // 60),
    )

    def finish(result: TrainResult) -> Model:
        model = Model(result.state, space, result.history, conditioning)
        return model.calibrated(calibration_key, rest, features)

    def encoder() -> Callable[..., Any]:
        encode = space.encoder(rest, rng)
        return lambda values, rng, given: (
            encode(conditioning.without_trend(values, given), rng),
            conditioning.features(given),
        )

    return Plan(
        state,
        (rows[used], features[used]),
        steps,
        _CONDITIONAL_BATCH,
        crps_score(score_key, rows[held], features[held]) if len(held) else None,
        4 * _PATIENCE if asked.steps is None and is_default else None,
        50,
        finish,
        held,
        encoder,
    )
