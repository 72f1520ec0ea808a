"""`fit_forecaster`: from a series in any units to a forecaster, in one call."""

import functools
import math
from collections.abc import Sequence
from typing import Any, Literal

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array, lax
from jax.sharding import Mesh
from jax.tree_util import Partial

from isl_jax.forecasting.calendar import Series, read_series
from isl_jax.forecasting.channels import encode, fit_channels
from isl_jax.forecasting.design import MAX_SPAN, Design, Timeline
from isl_jax.forecasting.direct import Direct
from isl_jax.forecasting.forecaster import Forecaster
from isl_jax.forecasting.recipes import DESIGNS, recipe
from isl_jax.forecasting.recurrent import Recurrent
from isl_jax.losses.inputs import as_count, weigh_cells
from isl_jax.losses.scores import cell_crps
from isl_jax.losses.slicing import Projections
from isl_jax.models.held_out import Improvement
from isl_jax.models.model import host_rng
from isl_jax.models.recipes import scheduled_adam
from isl_jax.training.checkpoint import CheckpointLike, labelled
from isl_jax.training.conditional import Examples
from isl_jax.training.loop import Callback, TrainResult, train_then
from isl_jax.training.matching import Loss, parameter_names
from isl_jax.training.state import TrainState
from isl_jax.training.steps import init

_FEWEST_WINDOWS = 8
_HELD_OUT_SHARE, _FEWEST_HELD_OUT_VALUES = 0.15, 200
_HELD_OUT_BLOCKS, _HELD_OUT_BATCHES, _HELD_OUT_DRAWS = 16, 3, 16


def _default_lookback(length: int, horizon: int, period: int, design: str) -> int:
    wanted = min(max(4 * horizon, 14 * period, 96), 720) if design == "direct" else 96
    return max(1, min(wanted, (length - horizon) // 3))


def _held_out_steps(series: Series, held_out: float | None, lookback: int, horizon: int) -> int:
    length, channels = series.values.shape
    if held_out is None:
        count = max(int(_HELD_OUT_SHARE * length), 2 * horizon)
        is_enough = count * channels >= _FEWEST_HELD_OUT_VALUES
        return count if is_enough and 3 * count <= length - lookback else 0
    count = int(held_out * length) if 0 <= held_out < 1 else as_count(held_out, "held_out", least=0)
    if 0 < count < horizon:
        raise ValueError(
            f"held_out must be 0 or at least the horizon, {horizon:,} steps, got {count:,}."
        )
    return count


def _origins(values: np.ndarray, first: int, lookback: int, horizon: int) -> np.ndarray:
    """The steps from `first` on whose window and future are whole enough to learn from."""
    origins = np.arange(first, len(values) - horizon + 1)
    seen = np.concatenate([[0], np.cumsum(np.mean(~np.isnan(values), axis=1))])
    shares = (seen[origins] - seen[origins - lookback]) / lookback
    ahead = (seen[origins + horizon] - seen[origins]) / horizon
    return origins[np.minimum(shares, ahead) >= 0.5 * seen[-1] / len(values)]


def _batch(
    form: str, design: Design, timeline: Timeline, origins: Array, key: Array, size: int
) -> Examples:
    origin_key, example_key = jax.random.split(key)
    batch = design.examples(example_key, timeline, jax.random.choice(origin_key, origins, (size,)))
    if form == "cells":
        return batch
    # Without gaps a row needs one weight, which every loss can take.
    rows = jnp.reshape(jnp.asarray(batch.weights), (len(batch.data), -1))[:, 0]
    return batch._replace(weights=rows if form == "rows" else None)


# Shared objects, so that another fit compiles nothing.
_BATCHES = {form: functools.partial(_batch, form) for form in ("cells", "rows", "none")}


@jax.jit
def _block_scores(
    key: Array, state: TrainState, design: Design, timeline: Timeline, blocks: Array
) -> Array:
    def score(origins: Array) -> Array:
        example_key, noise_key = jax.random.split(jax.random.fold_in(key, origins[0]))
        data, context, weights, _ = design.examples(example_key, timeline, origins)
        noise = state.noise.for_each(noise_key, len(data), _HELD_OUT_DRAWS)
        draws = state.generator.given(state.params, key, noise, context)[0]
        draws, data, cells = weigh_cells(draws, data, weights)
        return jnp.nan_to_num(
            jnp.mean(cell_crps(draws, data) * cells) * jnp.max(jnp.asarray(weights))
        )

    return lax.map(score, blocks)


def fit_forecaster(
    key: Array,
    series: Any,
    *,
    horizon: int,
    lookback: int | None = None,
    period: int | None = None,
    design: Literal["direct", "recurrent", "paper"] = "direct",
    encoder: nn.Module | None = None,
    generator: nn.Module | None = None,
    loss: Loss | None = None,
    k: int | None = None,
    projections: Projections | None = None,
    optimizer: optax.GradientTransformation | None = None,
    steps: int | None = None,
    batch_size: int | None = None,
    held_out: float | None = None,
    refit: bool = True,
    bounds: Any = None,
    rounding: bool = True,
    callbacks: Sequence[Callback] = (),
    checkpoint: CheckpointLike = None,
    mesh: Mesh | None = None,
    progress: bool = True,
) -> Forecaster:
    """Learns the law of a series' next `horizon` steps, given its past.

    The default starts as a ridge forecast with the errors that it makes out of sample. A network,
    trained with CRPS plus conditional ISL, then adapts those errors to the history.

    Args:
        key: The same key gives the same forecaster.
        series: `(time,)` or `(time, channels)`: an array, a Series or a DataFrame. NaN is a gap,
            and so is a row missing from a regular datetime index.
        horizon: The number of steps to forecast.
        lookback: The number of past steps to read. The default suits the horizon and the length.
        period: The steps in a seasonal cycle, or 1 for none. The default comes from the index.
        design: "direct"; "recurrent", which rolls one-step samples out; or "paper", the same with
            the paper's sizes and its loss ISL-M. For ISL-S, add `loss=sliced_surrogate_loss`.
        encoder: A Linen module. For "direct" it maps `(rows, lookback)` windows of one channel to
            features. Otherwise it is an RNN cell.
        generator: A Linen module. For "direct", `(noise, embedding, steps)` gives the errors at
            those steps, each from its own entry of the `(rows, steps)` noise. Otherwise
            `(noise, state)` gives the next `(rows, channels)`.
        loss, k, projections: As in `init` with a context.
        optimizer: Any Optax optimiser. The default is Adam with warm-up and cosine decay.
        steps: The number of steps. By default "direct" takes none if nothing is held out.
        batch_size: The windows in a batch.
        held_out: The steps at the end, or their share, on which the best state is
            chosen. The default is 15%, or none of a short series.
        refit: Whether the ridge forecast learns from those steps too if training never beats it.
        bounds, rounding: As in `fit`. A history that crosses an inferred bound lifts it.
        callbacks, checkpoint, mesh: As in `train`.
        progress: Whether to show a progress bar.

    Raises:
        ValueError: For a series that is too short, giving the length needed.
        TrainingDiverged, TrainingInterrupted: With the forecaster so far as `.model`.

    Examples:
        >>> sales = np.random.default_rng(0).poisson(20 + 10 * np.sin(np.arange(300) / 2))
        >>> forecaster = fit_forecaster(jax.random.key(0), sales, horizon=12)
        >>> forecaster.sample(jax.random.key(1), sales, 100).shape
        (100, 12)
    """
    rng = host_rng(key)
    init_key, train_key, score_key = jax.random.split(key, 3)
    if design not in DESIGNS:
        raise ValueError(f"design must be one of {DESIGNS}, got {design!r}.")
    data = read_series(series, "series", is_new=True)
    length, horizon = len(data.values), as_count(horizon, "horizon", most=MAX_SPAN)
    if period is None:
        period = data.clock.period if data.clock and design == "direct" else 1
        period = period if 3 * period <= length else 1
    elif as_count(period, "period") > 1 and design != "direct":
        raise ValueError(f"period needs design='direct'; {design!r} has no seasonal table.")
    if lookback is None:
        lookback = _default_lookback(length, horizon, period, design)
    lookback = as_count(lookback, "lookback", most=MAX_SPAN)
    held = _held_out_steps(data, held_out, lookback, horizon)
    needed = held + max(lookback + horizon + _FEWEST_WINDOWS - 1, 2 * period)
    if length < needed:
        raise ValueError(
            f"series needs at least {needed:,} steps for horizon {horizon:,}, lookback "
            f"{lookback:,}, period {period:,} and {held:,} held out, but has {length:,}."
        )
    known = length if refit else length - held
    channels = fit_channels(data._replace(values=data.values[:known]), bounds, rounding)
    encoded, position = encode(channels, data.values), data.position or 0

    ahead = horizon if design == "direct" else 1
    checks = _origins(encoded, length - held, lookback, ahead)

    def start(end: int) -> tuple[Design, np.ndarray]:
        origins = _origins(encoded[:end], lookback, lookback, ahead)
        if len(origins) < _FEWEST_WINDOWS:
            raise ValueError(
                f"series has too many gaps: it needs {_FEWEST_WINDOWS} stretches of "
                f"{lookback + horizon:,} steps that are mostly there. Shorten the lookback."
            )
        if design != "direct":
            return Recurrent(lookback, horizon), origins
        sizes = {"lookback": lookback, "horizon": horizon, "period": period, "position": position}
        is_log = [channel.knee > 0 for channel in channels]
        return Direct.fit(
            rng, encoded, origins, checks[checks >= end], is_log=is_log, **sizes
        ), origins

    defaults = recipe(
        design, encoder, generator, channels=len(channels), horizon=horizon, period=period
    )
    fixed, origins = start(length - held)
    timeline = jax.device_put(fixed.timeline(encoded[None], position))
    if steps is None:
        is_custom = any(part is not None for part in (encoder, generator, loss, held_out))
        steps = defaults.steps if held or is_custom or design != "direct" else 0
    if loss is None:
        loss, projections = defaults.loss, defaults.slicer if projections is None else projections
    form = "rows" if "weights" in parameter_names(loss) else "none"
    source = Partial(
        _BATCHES["cells" if np.isnan(encoded).any() else form], fixed, timeline, origins
    )
    example = jax.eval_shape(lambda: source(key, 1))
    state = init(
        init_key,
        defaults.network,
        defaults.noise,
        optimizer or scheduled_adam(defaults.learning_rate, as_count(steps, "steps", least=0)),
        context=jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), example.context),
        loss=loss,
        k=defaults.k if k is None else k,
        projections=projections,
        averaging=max(1, steps // 20),
    )
    score = None
    if len(checks):
        size = min(math.ceil(len(checks) / _HELD_OUT_BLOCKS), _HELD_OUT_BATCHES * defaults.windows)
        picks = np.linspace(0, len(checks) - 1, _HELD_OUT_BLOCKS * size).astype(int)
        blocks = checks[picks].reshape(_HELD_OUT_BLOCKS, size)
        score = Improvement(
            lambda state: _block_scores(score_key, state, fixed, timeline, blocks), 1
        )

    def finish(result: TrainResult) -> Forecaster:
        final = start(length)[0] if refit and held and not result.state.step else fixed
        layout = data.row_shape, data.names, data.clock
        return Forecaster(result.state, final, channels, *layout, result.history)

    return train_then(
        finish,
        train_key,
        state,
        source,
        steps=steps,
        batch_size=defaults.windows if batch_size is None else batch_size,
        held_out=score,
        callbacks=callbacks,
        checkpoint=labelled(checkpoint, f"fit_forecaster for {steps} steps"),
        mesh=mesh,
        progress=progress,
    )
