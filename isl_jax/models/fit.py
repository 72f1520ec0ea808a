"""`fit`: from data in any units to a model, in one call."""

from collections.abc import Sequence
from typing import Any, Literal

import jax
import optax
from jax import Array
from jax.sharding import Mesh

from isl_jax.losses.inputs import as_count
from isl_jax.losses.slicing import Projections
from isl_jax.models.large_data import encoded_stream, read_source
from isl_jax.models.model import Model, host_rng
from isl_jax.models.plans import Choices, conditional_plan, image_plan, unconditional_plan
from isl_jax.stats.noise import NoiseLike
from isl_jax.training.checkpoint import CheckpointLike, labelled
from isl_jax.training.loop import Callback, train_then
from isl_jax.training.matching import Loss, Progressive

_DRAWN_ROWS = 2**17


def fit(
    key: Array,
    data: Any,
    *,
    context: Any = None,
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
    checkpoint: CheckpointLike = None,
    mesh: Mesh | None = None,
    progress: bool = True,
) -> Model:
    """Learns the law of the data's rows, or their law given a context.

    Each column gets a monotone map with its own tails, bounds and atoms. The default generator
    starts as a Gaussian mixture, is trained with sliced ISL, and stops on held-out rows. For one
    column the map alone is the fit, so no step is taken unless you ask for training. 1,000 or more
    images of at least 16 × 16 pixels get one linear map and a DCGAN generator instead.

    Args:
        key: The same key gives the same model.
        data: `(n, ...)` numbers as a list, array, Series or DataFrame; a memory-mapped array or
            an iterator of batches, read in bounded memory; or a function `draw(key, n)`, from
            which 131,072 rows are taken.
        context: `(n, ...)` values to condition on, one row for each row of data. The model then
            draws data given a context, and is trained with CRPS plus conditional ISL.
        generator, params, noise, loss, k, projections: As in `init`. Your own generator or noise
            works on the mapped columns, with no whitening and no mixture.
        optimizer: Any Optax optimiser. The default is Adam with warm-up and cosine decay.
        steps: The number of steps. The default depends on the columns, and stops early.
        batch_size: The rows in a batch.
        held_out: The share of rows (at most 2,048) on which the best state is chosen. 0 keeps the
            last state. The default is 1/8, or 0 for one column with no context.
        components: The size of the starting mixture. The default is chosen on held-out rows; with
            1, training does all the work.
        column_map: "auto", or "standardize" to only centre and scale each column.
        bounds: `(low, high)` for all columns, or a mapping from column names or numbers to such
            pairs. None on a side means 0 if no value crosses 0; use infinity for no bound.
        tail_index: ξ in place of the estimate: a number, a `(lower, upper)` pair, or a mapping as
            for `bounds`.
        rounding: Whether samples keep each column's decimals, so that whole numbers stay whole.
        callbacks, checkpoint, mesh: As in `train`.
        progress: Whether to show a progress bar.

    Raises:
        ValueError: For data that is not finite and numeric, naming the column and the row.
        TrainingDiverged, TrainingInterrupted: With the model so far as `.model`.

    Examples:
        >>> import numpy as np
        >>> claims = np.random.default_rng(0).pareto(1.5, 5000)
        >>> model = fit(jax.random.key(0), claims)
        >>> model.sample(jax.random.key(1), 3).shape
        (3,)
    """
    rng = host_rng(key)
    data_key, init_key, train_key, score_key, calibration_key = jax.random.split(key, 5)
    data = data(data_key, _DRAWN_ROWS) if callable(data) else data
    (table, *given), stream = read_source(rng, data, context, progress)
    choices = Choices(
        generator=generator,
        params=params,
        noise=noise,
        loss=loss,
        k=k,
        projections=projections,
        optimizer=optimizer,
        steps=None if steps is None else as_count(steps, "steps", least=0),
        held_out=held_out,
        components=None if components is None else as_count(components, "components", most=256),
        space={
            "column_map": column_map,
            "bounds": bounds,
            "tail_index": tail_index,
            "rounding": rounding,
        },
    )
    if components is not None and (given or not choices.is_default):
        raise ValueError(
            "components sets the default noise; leave out generator, noise and context to use it."
        )
    keys = init_key, score_key, calibration_key
    if not given:
        planner = image_plan if choices.wants_pixels(table) else unconditional_plan
        plan = planner(rng, keys, table, choices)
    else:
        plan = conditional_plan(rng, keys, table, given[0], choices)
    if stream and plan.steps:
        seed = rng.integers(2**32, size=2)
        plan = plan._replace(data=encoded_stream(stream(plan.held), seed, plan.encoder()))
    return train_then(
        plan.finish,
        train_key,
        plan.state,
        plan.data,
        steps=plan.steps,
        batch_size=plan.batch_size if batch_size is None else batch_size,
        held_out=plan.held_out,
        patience=plan.patience,
        callbacks=callbacks,
        check_every=plan.check_every,
        checkpoint=labelled(checkpoint, f"fit for {plan.steps} steps"),
        mesh=mesh,
        progress=progress,
    )
