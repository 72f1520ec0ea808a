"""`fit`: from data in any units to a model, in one call."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import Any, Literal

import jax
import numpy as np
import optax
from jax import Array

from isl_jax.losses.binned import sliced_isl_loss
from isl_jax.losses.inputs import as_count
from isl_jax.losses.slicing import Projections
from isl_jax.models import held_out as stopping
from isl_jax.models.model import Model, host_rng
from isl_jax.models.recipes import SPARE_NOISE, recipe, scheduled_adam
from isl_jax.models.space import fit_space
from isl_jax.models.start import choose_start
from isl_jax.models.tables import read_table
from isl_jax.nn.generators import MLP
from isl_jax.stats.latent import MixtureNoise
from isl_jax.stats.noise import NoiseLike
from isl_jax.training.loop import (
    Callback,
    TrainingDiverged,
    TrainingInterrupted,
    TrainResult,
    train,
)
from isl_jax.training.matching import Loss, Progressive
from isl_jax.training.steps import init

_DRAWN_ROWS = 2**17
_CHECK_EVERY, _PATIENCE = 250, 4


def finish_even_if_cut_short(
    run: Callable[[], TrainResult], finish: Callable[[TrainResult], Any]
) -> Any:
    """Returns `finish(run())`. An error that stops the run early gets its model too."""
    try:
        return finish(run())
    except (TrainingDiverged, TrainingInterrupted) as stop:
        stop.model = finish(TrainResult(stop.state, stop.history))
        raise


def split_rows(rng: np.random.Generator, n: int, share: float) -> tuple[np.ndarray, np.ndarray]:
    """Returns the indices of the rows to train on and of those to hold out."""
    if not 0 <= share <= 0.5:
        raise ValueError(f"held_out must be a share between 0 and 0.5, got {share!r}.")
    count = min(int(n * share), stopping.MOST_ROWS)
    held, used = np.split(rng.permutation(n), [count if count > 1 else 0])
    return used, held


def fit(
    key: Array,
    data: Any,
    *,
    generator: Any = None,
    params: Any = None,
    noise: NoiseLike | None = None,
    loss: Loss | None = None,
    k: int | Sequence[int] | Progressive | None = None,
    projections: Projections | None = None,
    optimizer: optax.GradientTransformation | None = None,
    steps: int | None = None,
    batch_size: int | None = None,
    held_out: float | None = None,
    components: int | None = None,
    column_map: Literal["auto", "standardize"] = "auto",
    bounds: Any = None,
    tail_index: Any = None,
    rounding: bool = True,
    callbacks: Sequence[Callback] = (),
    progress: bool = True,
) -> Model:
    """Learns the law of the data's rows.

    Each column gets a monotone map with its own tails, bounds and atoms. The default generator
    starts as a Gaussian mixture, is trained with sliced ISL, and stops on held-out rows. For one
    column the map alone is the fit, so no step is taken unless you ask for training.

    Args:
        key: The same key gives the same model.
        data: `(n, ...)` numbers as a list, array, Series or DataFrame; or a function
            `draw(key, n)`, from which 131,072 rows are taken.
        generator, params, noise, loss, k, projections: As in `init`. Your own generator or noise
            works on the mapped columns, with no whitening and no mixture.
        optimizer: Any Optax optimiser. The default is Adam with warm-up and cosine decay.
        steps: The number of steps. The default depends on the columns, and stops early.
        batch_size: The rows in a batch.
        held_out: The share of rows (at most 2,048) on which the best state is chosen. 0 keeps the
            last state. The default is 1/8, or 0 for one column.
        components: The size of the starting mixture. The default is chosen on held-out rows; with
            1, training does all the work.
        column_map: "auto", or "standardize" to only centre and scale each column.
        bounds: `(low, high)` for all columns, or a mapping from column names or numbers to such
            pairs. None on a side means 0 if no value crosses 0; use infinity for no bound.
        tail_index: ξ in place of the estimate: a number, a `(lower, upper)` pair, or a mapping as
            for `bounds`.
        rounding: Whether samples keep each column's decimals, so that whole numbers stay whole.
        callbacks: As in `train`.
        progress: Whether to show a progress bar.

    Raises:
        ValueError: For data that is not finite and numeric, naming the column and the row.
        TrainingDiverged, TrainingInterrupted: With the model so far as `.model`.

    Examples:
        >>> claims = np.random.default_rng(0).pareto(1.5, 5000)
        >>> model = fit(jax.random.key(0), claims)
        >>> model.sample(jax.random.key(1), 3).shape
        (3,)
    """
    rng = host_rng(key)
    data_key, init_key, train_key, score_key, calibration_key = jax.random.split(key, 5)
    table = read_table(data(data_key, _DRAWN_ROWS) if callable(data) else data)
    space = fit_space(table, column_map, bounds, tail_index, rounding)
    is_default = generator is None and noise is None
    dim = len(space.free) if is_default else math.prod(table.row_shape)
    share = (dim > 1 and steps != 0) / 8 if held_out is None else held_out
    used, held = split_rows(rng, len(table.values), share)

    if is_default:
        size = None if components is None else as_count(components, "components", most=256)
        start = choose_start(rng, space, table.values, size, may_unrank=tail_index is None)
        space, rows = start.space, start.rows
        dim = rows.shape[1]
        noise_dim = dim + SPARE_NOISE * (dim > 1)
        noise = MixtureNoise.of(start.mixture(rng, used), noise_dim)
    elif components is not None:
        raise ValueError(
            "components sets the default noise; leave out generator and noise to use it."
        )
    else:
        rows = space.encode(table.values, rng)
        noise = dim + SPARE_NOISE * (dim > 1) if noise is None else noise

    defaults = recipe(dim, starts_at_data=is_default and components != 1)
    is_solved = is_default and dim == 1 and column_map == "auto" and components is None
    patience = _PATIENCE if steps is None and is_default and components != 1 else None
    if steps is None:
        steps = 0 if is_solved and loss is None else defaults.steps
    if loss is None:
        loss = sliced_isl_loss if dim == 1 and projections is not None else defaults.loss
        projections = defaults.slicer if projections is None else projections
    state = init(
        init_key,
        MLP(dim, defaults.hidden, residual=True) if generator is None else generator,
        noise,
        optimizer
        or scheduled_adam(
            defaults.learning_rate, as_count(steps, "steps", least=0), 0.9 if dim <= 3 else 0.5
        ),
        params=params,
        loss=loss,
        k=k,
        projections=projections,
        averaging=max(1, steps // 30),
    )
    # Batches take a row from each stretch, so one sorted column gives nearly noiseless batches.
    training = np.sort(rows[used], axis=0) if dim == 1 else rows[used]

    def run() -> TrainResult:
        return train(
            train_key,
            state,
            training,
            steps=steps,
            batch_size=defaults.batch_size if batch_size is None else batch_size,
            held_out=stopping.HeldOutScore(score_key, rows[held]) if len(held) else None,
            patience=patience,
            callbacks=callbacks,
            check_every=_CHECK_EVERY,
            progress=progress,
        )

    def finish(result: TrainResult) -> Model:
        state = result.state
        if is_default and len(held) and not state.step:
            # Training never beat the start, so the held-out rows are free to improve it.
            mixture = start.mixture(rng, np.arange(len(rows)))
            state = dataclasses.replace(state, noise=MixtureNoise.of(mixture, noise_dim))
        model = Model(state, space, result.history)
        # One untrained column is already an exact normal score.
        return model if is_solved and not steps else model.calibrated(calibration_key, table.values)

    return finish_even_if_cut_short(run, finish)
