"""How a context is prepared for a generator, and the part of the data that is linear in it."""

from typing import NamedTuple

import numpy as np

from isl_jax.stats.arrays import Values, namespace
from isl_jax.stats.columns import standard_frame
from isl_jax.stats.marginal import Marginal
from isl_jax.storage.codec import storable

_QUANTILES = 17
# Standardised values stay nearly linear up to this size, and grow like a logarithm beyond it.
_KNEE = 3.0
_PENALTIES = np.logspace(-7, 2, 19)
# A larger share of equal values is an atom, which a trend would smear.
_MOST_TIES = 0.02


@storable
class ContextMap(NamedTuple):
    """Maps `(n, c)` contexts in any units to well-scaled features.

    Attributes:
        centres, scales: `(c,)`. A scale of 0 marks a column that never varied, which is ignored.
        quantiles: `(c, q)`, to add each column's size and rank as features, or None.
    """

    centres: np.ndarray
    scales: np.ndarray
    quantiles: np.ndarray | None

    def standardise(self, context: Values) -> Values:
        return (context - self.centres) / np.where(self.scales > 0, self.scales, np.inf)

    def features(self, context: Values) -> Values:
        xp = namespace(context)
        tamed = _KNEE * xp.arcsinh(self.standardise(context) / _KNEE)
        if self.quantiles is None:
            return tamed
        # Ranks resolve a column of many orders of magnitude, and sizes often set a spread.
        levels = np.linspace(-1.5, 1.5, _QUANTILES)
        ranks = [xp.interp(context[:, j], own, levels) for j, own in enumerate(self.quantiles)]
        return xp.concatenate(
            [tamed, xp.abs(tamed), xp.stack(ranks, axis=1) * (self.scales > 0)], axis=1
        )


def fit_context_map(context: np.ndarray, with_ranks: bool) -> ContextMap:
    """Fits the map to `(n, c)` contexts."""
    centres, scales = np.transpose([standard_frame(column) for column in context.T])
    quantiles = np.quantile(context, np.linspace(0, 1, _QUANTILES), axis=0).T
    return ContextMap(centres, scales, quantiles if with_ranks else None)


def ridge(features: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns `(c, d)` slopes and `(n, d)` leave-one-out residuals, for centred inputs.

    The penalty is the one with the least leave-one-out error.
    """
    left, singular, right = np.linalg.svd(features, full_matrices=False)
    projected, squares = left.T @ targets, left**2

    def residuals(penalty: float) -> np.ndarray:
        kept = singular**2 / (singular**2 + penalty)
        unexplained = np.maximum(1 - squares @ kept - 1 / len(features), 1e-9)
        return (targets - left @ (kept[:, None] * projected)) / unexplained[:, None]

    best = min(_PENALTIES * len(features), key=lambda penalty: np.abs(residuals(penalty)).mean())
    return right.T @ (projected * (singular / (singular**2 + best))[:, None]), residuals(best)


def _robust_slopes(features: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Ridge with Huber's weights, so that heavy-tailed noise does not tilt it."""
    errors = values - np.median(values)
    for _ in range(4):
        usual = 2 * np.median(np.abs(errors)) or 1.0
        weights = usual / np.maximum(np.abs(errors), usual)
        x, y = (a - np.average(a, axis=0, weights=weights) for a in (features, values))
        root = np.sqrt(weights)[:, None]
        slopes = ridge(x * root, y[:, None] * root)[0][:, 0]
        errors = y - x @ slopes
    return slopes


def trend_slopes(features: np.ndarray, values: np.ndarray, marginal: Marginal) -> np.ndarray:
    """The slopes of one column on the standardised context, or zeros if a trend would do harm.

    Taking the trend out lets samples follow a context beyond the range seen in training.
    """
    none = np.zeros(features.shape[1])
    ties = np.unique(values, return_counts=True)[1].max()
    if ties > max(2, _MOST_TIES * len(values)) or not (
        marginal.lower.scale and marginal.upper.scale
    ):
        return none
    slopes = _robust_slopes(features, values)
    trend = features @ slopes
    rest = values - trend
    sizes = [np.mean(np.abs(x - np.median(x))) for x in (rest, values)]
    is_useful = sizes[0] < 0.9 * sizes[1] and np.ptp(rest) < 1.5 * np.ptp(values)
    margin = np.ptp(rest) / 4
    is_inside = (
        marginal.least < trend.min() + rest.min() - margin
        and trend.max() + rest.max() + margin < marginal.most
    )
    return slopes if is_useful and is_inside else none
