"""From a generator's own output in one column to exact normal scores.

Passing through scores is what keeps the network's slope from changing a column's tail index.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from isl_jax.stats.marginal import gpd_hazard

_KNOTS = 513
# The table ends where this many samples lie beyond it.
_POINTS_BEYOND = 24
_SCORE_STEP = 0.7


class Calibration(NamedTuple):
    """A rising map from a column of generator output to normal scores.

    Attributes:
        outputs, scores: The table.
        slopes: Output for each unit of score at the lower and the upper end.
        growths: The rate at which those slopes grow beyond the ends; 0 for a Gaussian tail.
    """

    outputs: np.ndarray
    scores: np.ndarray
    slopes: tuple[float, float]
    growths: tuple[float, float]

    def __call__(self, outputs: np.ndarray) -> np.ndarray:
        scores = np.interp(outputs, self.outputs, self.scores)
        for sign, end, slope, growth in zip(
            (-1, 1), self.outputs[[0, -1]], self.slopes, self.growths, strict=True
        ):
            beyond = sign * outputs > sign * end
            scores[beyond] += sign * gpd_hazard(np.abs(outputs[beyond] - end) / slope, growth)
        return scores


def fit_calibration(outputs: np.ndarray) -> Calibration:
    """Fits the map to a large `(n,)` sample of generator output."""
    ordered = np.sort(outputs)
    end = -float(ndtri(_POINTS_BEYOND / len(ordered)))

    def quantiles(scores: np.ndarray) -> np.ndarray:
        return np.interp(ndtr(scores) * len(ordered) - 0.5, np.arange(len(ordered)), ordered)

    slopes, growths = [], []
    for sign in (-1, 1):
        steps = np.abs(np.diff(quantiles(sign * (end - _SCORE_STEP * np.arange(3)))))
        outer, inner = np.maximum(steps / _SCORE_STEP, 1e-12)
        growths.append(max(0.0, math.log(outer / inner) / _SCORE_STEP))
        slopes.append(outer * math.exp(growths[-1] * _SCORE_STEP / 2))
    # Even steps in the score serve the tails, and even steps in probability serve the body.
    body = ndtri(np.linspace(0, 1, _KNOTS + 2)[1:-1]).clip(-end, end)
    scores = np.sort(np.concatenate([np.linspace(-end, end, _KNOTS // 4), body]))
    return Calibration(quantiles(scores), scores, (slopes[0], slopes[1]), (growths[0], growths[1]))
