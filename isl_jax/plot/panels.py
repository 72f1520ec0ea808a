"""Single plots of samples against data."""

from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from isl_jax.losses.inputs import as_draws
from isl_jax.losses.ranks import rank_histogram
from isl_jax.stats.tails import Side, estimate_tail, hill_curve
from isl_jax.training.progress import History

if TYPE_CHECKING:
    from matplotlib.axes import Axes

DATA_COLOUR, SAMPLE_COLOUR = "#555555", "#d95f02"
_MOST_POINTS, _MOST_BARS = 5000, 21


def subplots(*grid: int, **options: Any) -> Any:
    """Matplotlib's, imported on use."""
    try:
        import matplotlib.pyplot as plt
    except ImportError as error:
        raise ImportError(
            "Plots need Matplotlib: install isl_jax with its [plot] extra."
        ) from error
    return plt.subplots(*grid, layout="constrained", **options)


def _axes(ax: "Axes | None") -> Any:
    return ax or subplots(figsize=(5, 4))[1]


def _column(values: ArrayLike) -> np.ndarray:
    column = np.asarray(values, float)
    if column.shape[1:] not in ((), (1,)):
        raise ValueError(f"This plot takes one column, got shape {column.shape}.")
    return column.ravel()


def _both(samples: Any, data: Any) -> list[tuple[Any, dict[str, Any]]]:
    return [
        (data, {"color": DATA_COLOUR, "label": "data"}),
        (samples, {"color": SAMPLE_COLOUR, "label": "samples"}),
    ]


def histogram(samples: ArrayLike, data: ArrayLike, *, ax: "Axes | None" = None) -> Any:
    """Both densities, over the data's central 98% and a margin."""
    ax = _axes(ax)
    low, high = np.quantile(_column(data), [0.01, 0.99])
    margin = (high - low) / 8 or 1
    edges = np.linspace(low - margin, high + margin, int(np.clip(np.size(data) ** 0.5, 15, 100)))
    for values, style in _both(_column(samples), _column(data)):
        is_data = style["label"] == "data"
        density = np.histogram(values, edges)[0] / (len(values) * np.diff(edges))
        ax.stairs(density, edges, fill=is_data, alpha=0.35 if is_data else 1, **style)
    ax.set_ylabel("density")
    ax.legend()
    return ax.figure


def survival(
    samples: ArrayLike, data: ArrayLike, *, side: Side = "upper", ax: "Axes | None" = None
) -> Any:
    """Log-log survival curves of the positive (or negative) values. The slope is -1/ξ."""
    ax = _axes(ax)
    sign = 1 if side == "upper" else -1
    for values, style in _both(_column(samples), _column(data)):
        descending = np.sort(sign * values)[::-1]
        ranks = np.unique(np.geomspace(1, max(1, int(np.sum(descending > 0))), 400).astype(int))
        ax.loglog(descending[ranks - 1], ranks / len(values), **style)
    ax.set(xlabel="x", ylabel="P(X > x)" if side == "upper" else "P(X < -x)")
    ax.legend()
    return ax.figure


def qq(samples: ArrayLike, data: ArrayLike, *, ax: "Axes | None" = None) -> Any:
    """The samples' quantiles against the data's, on asinh axes if a tail is heavy."""
    ax = _axes(ax)
    observed = _column(data)
    half = np.geomspace(1 / len(observed), 0.5, 100)
    ours, theirs = (
        np.quantile(x, np.concatenate([half, 1 - half])) for x in (_column(samples), observed)
    )
    ax.plot(theirs, theirs, color=DATA_COLOUR, linewidth=0.8)
    ax.plot(theirs, ours, ".", color=SAMPLE_COLOUR)
    if max(estimate_tail(observed, "lower").index, estimate_tail(observed, "upper").index) > 0:
        width = float(np.mean(np.abs(np.quantile(observed, [0.1, 0.9])))) or 1
        ax.set_xscale("asinh", linear_width=width)
        ax.set_yscale("asinh", linear_width=width)
    ax.set(xlabel="data quantile", ylabel="sample quantile")
    return ax.figure


def hill(data: ArrayLike, *, side: Side = "upper", ax: "Axes | None" = None) -> Any:
    """Hill's estimate against the number of extreme points, with the chosen threshold marked."""
    ax = _axes(ax)
    curve, chosen = hill_curve(data, side), estimate_tail(data, side)
    counts = np.unique(np.geomspace(2, max(2, len(curve) // 2), 400).astype(int))
    ax.semilogx(counts, curve[counts - 1], color=DATA_COLOUR)
    verdict = f"ξ = {chosen.index:.2f}" if chosen.index else "light tail"
    ax.axvline(chosen.count, color=SAMPLE_COLOUR, label=verdict)
    ax.set(xlabel="extreme points used", ylabel="Hill's estimate", ylim=(0, None))
    ax.legend()
    return ax.figure


def scatter(samples: ArrayLike, data: ArrayLike, *, ax: "Axes | None" = None) -> Any:
    """Equally many `(n, 2)` samples and data, at most 5,000 of each."""
    ax = _axes(ax)
    tables = np.asarray(samples, float), np.asarray(data, float)
    if any(table.shape[1:] != (2,) for table in tables):
        raise ValueError(
            f"scatter takes two columns, got shapes {[t.shape for t in tables]}. Use pairs."
        )
    count = min(_MOST_POINTS, *map(len, tables))
    for table, style in _both(*tables):
        shown = np.random.default_rng(0).choice(table, count, replace=False)
        ax.scatter(*shown.T, s=3, alpha=0.5, linewidths=0, **style)
    ax.legend(markerscale=4, loc="upper right")
    return ax.figure


def pairs(
    samples: ArrayLike, data: ArrayLike, *, names: Sequence[Hashable] | None = None, most: int = 6
) -> Any:
    """Histograms of the first `most` columns, and a scatter plot of each pair."""
    generated, observed = (
        np.asarray(x, float).reshape(np.shape(x)[0], -1) for x in (samples, data)
    )
    labels = list(getattr(data, "columns", range(observed.shape[1])) if names is None else names)[
        :most
    ]
    size = len(labels)
    figure, axes = subplots(size, size, figsize=(2 * size + 1, 2 * size + 1), squeeze=False)
    for (row, column), ax in np.ndenumerate(axes):
        if row < column:
            ax.remove()
            continue
        if row == column:
            histogram(generated[:, row], observed[:, row], ax=ax)
            ax.set(yticks=[], ylabel=None)
        else:
            scatter(generated[:, [column, row]], observed[:, [column, row]], ax=ax)
            ax.set_ylabel(labels[row] if column == 0 else None)
        ax.set_xlabel(labels[column] if row == size - 1 else None)
        ax.tick_params(labelsize=7)
        if row:
            ax.get_legend().remove()
    return figure


def fan(
    paths: ArrayLike,
    history: ArrayLike,
    future: ArrayLike | None = None,
    *,
    channel: int = 0,
    ax: "Axes | None" = None,
) -> Any:
    """One channel's forecast: the median, the 50% and 90% bands, and one path.

    `paths` is `(n, horizon)` or `(n, horizon, channels)`, from `Forecaster.sample`.
    """
    ax = ax or subplots(figsize=(8, 3.5))[1]
    paths = np.atleast_3d(paths)[..., channel]
    steps = np.arange(paths.shape[1])

    def line(series: ArrayLike) -> np.ndarray:
        return np.asarray(series, float).reshape(np.shape(series)[0], -1)[:, channel]

    past = line(history)[-max(3 * len(steps), 50) :]
    ax.plot(np.arange(-len(past), 0), past, color=DATA_COLOUR, label="data")
    for level in (0.9, 0.5):
        band = np.quantile(paths, [(1 - level) / 2, (1 + level) / 2], axis=0)
        ax.fill_between(steps, *band, color=SAMPLE_COLOUR, alpha=0.2, linewidth=0)
    ax.plot(steps, np.median(paths, axis=0), color=SAMPLE_COLOUR, label="median, 50% and 90%")
    ax.plot(steps, paths[0], color=SAMPLE_COLOUR, linewidth=0.5, label="one path")
    if future is not None:
        ax.plot(line(future), color=DATA_COLOUR)
    ax.set_xlabel("steps ahead")
    ax.legend(loc="upper left")
    return ax.figure


def ranks(key: Array, draws: ArrayLike, data: ArrayLike, *, ax: "Axes | None" = None) -> Any:
    """The histogram of `(n, ...)` observations' ranks among their `(n, K, ...)` draws.

    Flat is calibrated, a U is too narrow, and a hump too wide. The band holds 95% of bars if the
    observations are independent. Observations that are NaN are left out.
    """
    ax = _axes(ax)
    draws, data = as_draws(np.asarray(draws), np.asarray(data))
    draws, data = draws.mT.reshape(data.size, -1), data.ravel()
    shares = np.asarray(rank_histogram(key, draws, data, weights=~np.isnan(data)))
    groups = np.array_split(shares, min(len(shares), _MOST_BARS))
    edges = np.cumsum([0, *map(len, groups)]) - 0.5
    ax.stairs(
        [group.mean() * len(shares) for group in groups], edges, fill=True, color=SAMPLE_COLOUR
    )
    error = 1.96 * np.sqrt((len(groups) - 1) / np.sum(~np.isnan(data)))
    ax.axhspan(1 - error, 1 + error, color=DATA_COLOUR, alpha=0.3, linewidth=0)
    ax.axhline(1, color=DATA_COLOUR, linewidth=0.8)
    ax.set(xlabel="rank", ylabel="share over uniform")
    return ax.figure


def image_grid(images: ArrayLike, *, columns: int = 10, ax: "Axes | None" = None) -> Any:
    """Up to `columns` squared `(n, height, width)` or `(n, height, width, colours)` images."""
    shown = np.asarray(images, float)[: columns**2]
    shown = shown.reshape(*shown.shape[:3], -1)
    if np.ndim(images) not in (3, 4) or shown.shape[3] not in (1, 3, 4):
        raise ValueError(f"images must have 1, 3 or 4 colours, got shape {np.shape(images)}.")
    shown = (shown - shown.min()) / (np.ptp(shown) or 1)
    shown = np.pad(shown, ((0, -len(shown) % columns), (1, 1), (1, 1), (0, 0)))
    rows = [np.hstack(row) for row in shown.reshape(-1, columns, *shown.shape[1:])]
    ax = ax or subplots(figsize=(6, 6))[1]
    ax.imshow(np.vstack(rows), cmap="gray", vmin=0, vmax=1)
    ax.set_axis_off()
    return ax.figure


def training(history: History, *, ax: "Axes | None" = None) -> Any:
    """The loss, averaged over stretches of steps, and the held-out score."""
    ax = _axes(ax)
    ax.set(xlabel="step", ylabel="loss")
    if not history.loss:
        ax.text(0.5, 0.5, "no step was taken", ha="center", transform=ax.transAxes)
        ax.set(xticks=[], yticks=[])
        return ax.figure
    steps = min(history.held_out, default=0) + np.arange(len(history.loss))
    stretches = np.array_split(np.column_stack([steps, history.loss]), min(len(steps), 100))
    ax.plot(*np.transpose([part.mean(axis=0) for part in stretches]), color=SAMPLE_COLOUR)
    if history.held_out:
        twin: Any = ax.twinx()
        twin.plot(*zip(*history.held_out.items(), strict=True), "o:", color=DATA_COLOUR)
        twin.set_ylabel("held-out score (dots; the lowest is kept)")
    return ax.figure
