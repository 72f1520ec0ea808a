"""Scores of many forecasts, summed block by block."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from isl_jax.stats.forecast_metrics import ordered_coverage, ordered_crps, ordered_quantiles


class Backtest(NamedTuple):
    """Mean scores for each step and channel: `(horizon, channels)`, in the series' units.

    Attributes:
        mse: Of the forecast's mean.
        mae: Of its median.
        crps: The continuous ranked probability score.
        coverage: For each level, the share of values inside that central interval.
        count: The number of values scored. Gaps are left out.
    """

    mse: np.ndarray
    mae: np.ndarray
    crps: np.ndarray
    coverage: dict[float, np.ndarray]
    count: np.ndarray  # type: ignore[assignment]

    def __repr__(self) -> str:
        scores = {"mse": self.mse, "mae": self.mae, "crps": self.crps}
        scores |= {f"coverage[{level}]": shares for level, shares in self.coverage.items()}
        means = ", ".join(f"{name}={np.nanmean(values):.3g}" for name, values in scores.items())
        return f"Backtest({means})"


def score_blocks(
    blocks: Iterable[tuple[np.ndarray, np.ndarray]], levels: Sequence[float], fair: bool
) -> Backtest:
    """Scores pairs of `(channels, batch, horizon, n)` sorted draws and the values that came."""
    totals = np.zeros(())
    for ordered, future in blocks:
        scores = [
            np.ones_like(future),
            (ordered @ np.full(ordered.shape[-1], 1 / ordered.shape[-1]) - future) ** 2,
            np.abs(ordered_quantiles(ordered, 0.5, fair) - future),
            ordered_crps(ordered, future, fair),
            *(ordered_coverage(ordered, future, level, fair) for level in levels),
        ]
        totals = totals + np.sum(scores, axis=2, where=~np.isnan(future))
    count = totals[0].T
    mse, mae, crps, *shares = totals[1:].mT / np.where(count > 0, count, np.nan)
    return Backtest(mse, mae, crps, dict(zip(levels, shares, strict=True)), count.astype(int))
