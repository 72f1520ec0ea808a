"""One figure that shows how well a model or a forecaster fits data."""

from typing import Any

import jax
import numpy as np
import scipy
from jax import Array

from isl_jax.forecasting.forecaster import Forecaster
from isl_jax.models.conditioning import check_rows
from isl_jax.models.model import Model, host_rng
from isl_jax.models.pixels import PixelSpace
from isl_jax.models.tables import in_order_of, read_like
from isl_jax.plot import panels
from isl_jax.stats.metrics import ks_distance

_DRAWS, _RANKED_ROWS, _FORECASTS = 19, 2000, 50
_MOST_VALUES, _COMPARED_COLUMNS = 2**22, 50


def _draws(key: Array, model: Model, rows: int, context: np.ndarray | None) -> np.ndarray:
    """`(rows, _DRAWS, d)` samples."""
    if context is None:
        return model.sample(key, rows * _DRAWS).reshape(rows, _DRAWS, -1)
    assert model.conditioning
    given = context.reshape(rows, *model.conditioning.row_shape)
    return model.sample(key, _DRAWS, context=given).reshape(rows, _DRAWS, -1)


def _worst_pair(samples: np.ndarray, data: np.ndarray) -> list[int]:
    """The two columns whose rank correlation the samples miss most."""
    ranked = (
        scipy.stats.rankdata(x[: 5 * _RANKED_ROWS, :_COMPARED_COLUMNS], axis=0)
        for x in (samples, data)
    )
    ours, theirs = (np.cov(ranks.T / len(ranks)) for ranks in ranked)
    pairs = np.transpose(np.triu_indices(len(ours), 1))
    return pairs[np.abs(ours - theirs)[*pairs.T].argmax()].tolist()


def _table(key: Array, model: Model, values: np.ndarray, context: np.ndarray | None) -> Any:
    draw_key, tie_key = jax.random.split(key)
    most = max(100, _MOST_VALUES // (_DRAWS * values.shape[1]))
    shown = host_rng(key).permutation(len(values))[:most]
    data = values[shown]
    draws = _draws(draw_key, model, len(data), None if context is None else context[shown])
    samples = draws.swapaxes(0, 1).reshape(-1, data.shape[1])
    worst = int(np.argmax(list(map(ks_distance, samples.T, data.T))))
    column, name = (samples[:, worst], values[:, worst]), f"column {model.columns[worst]}"
    name += ", the furthest from the data" * (data.shape[1] > 1)

    figure, axes = panels.subplots(2, 3, figsize=(13, 7))
    density, quantiles, tail, joint, ranks, history = axes.flat
    panels.histogram(*column, ax=density)
    panels.qq(*column, ax=quantiles)
    lower, upper = model.tail_index.get(model.columns[worst], (0, 0))
    is_lower = (lower > upper and column[1].min() < 0) or column[1].max() <= 0
    panels.survival(*column, side="lower" if is_lower else "upper", ax=tail)
    quantiles.set_title(name)
    if data.shape[1] > 1:
        pair = _worst_pair(samples, data)
        panels.scatter(samples[:, pair], data[:, pair], ax=joint)
        across, up = (f"column {model.columns[j]}" for j in pair)
        joint.set(xlabel=across, ylabel=up)
    elif context is not None and model.conditioning:
        given = context[shown, 0]
        both = (np.column_stack([given, y[:, 0]]) for y in (draws[:, 0], data))
        panels.scatter(*both, ax=joint)
        joint.set(xlabel=f"context {model.conditioning.names[0]}", ylabel=name)
    else:
        panels.hill(column[1], side="lower" if is_lower else "upper", ax=joint)
    panels.ranks(tie_key, draws[:_RANKED_ROWS], data[:_RANKED_ROWS], ax=ranks)
    panels.training(model.history, ax=history)
    return figure


def _images(key: Array, model: Model, values: np.ndarray) -> Any:
    figure, axes = panels.subplots(1, 3, figsize=(14, 4.5))
    shown = host_rng(key).permutation(len(values))[:64]
    grids = {
        "data": values[shown].reshape(-1, *model.space.row_shape),
        "samples": model.sample(key, 64),
    }
    for ax, (title, images) in zip(axes, grids.items(), strict=False):
        panels.image_grid(images, columns=8, ax=ax)
        ax.set_title(title)
    panels.training(model.history, ax=axes[2])
    return figure


def _series(key: Array, forecaster: Forecaster, series: Any) -> Any:
    series = in_order_of(series, "data", forecaster.columns)
    rows, horizon = getattr(series, "iloc", series), forecaster.horizon
    first, last = max(forecaster.lookback, forecaster.period), len(series) - horizon
    if last < first:
        raise ValueError(f"data needs at least {first + horizon:,} steps, but has {len(series):,}.")
    origins = range(last, first - 1, -horizon)[:_FORECASTS]
    keys = jax.random.split(key, len(origins))
    draws = [forecaster.sample(k, rows[:at], _DRAWS) for k, at in zip(keys, origins, strict=True)]

    figure, axes = panels.subplots(1, 3, figsize=(15, 3.8), width_ratios=(2, 1, 1))
    panels.fan(forecaster.sample(key, rows[:last], 256), rows[:last], rows[last:], ax=axes[0])
    axes[0].set_title(f"channel {forecaster.columns[0]}")
    futures = [np.asarray(rows[at : at + horizon], float) for at in origins]
    panels.ranks(key, draws, futures, ax=axes[1])
    axes[1].set_title(f"{len(origins)} forecasts")
    panels.training(forecaster.history, ax=axes[2])
    return figure


def diagnostics(key: Array, model: Model | Forecaster, data: Any, *, context: Any = None) -> Any:
    """Plots a fit against data, best of all data that it has not seen.

    A table gets the density, quantiles and tail of its worst column, its worst pair of columns, a
    rank histogram and the record of training. Images get a grid, and a forecaster its forecasts of
    the series' end. `context` is required for a conditional model.
    """
    if isinstance(model, Forecaster):
        return _series(key, model, data)
    values = read_like(data, "data", model.space.row_shape, model.columns, fewest=2).values
    if (given := model.read_context(context)) is not None:
        check_rows(values, given)
    if isinstance(model.space, PixelSpace):
        return _images(key, model, values)
    return _table(key, model, values, given)
