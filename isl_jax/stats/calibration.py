"""From a generator's own output in one column to exact normal scores.

Passing through scores is what keeps the network's slope from changing a column's tail index.
"""

import functools
import math
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from isl_jax.stats.arrays import Values, add_beyond, namespace
from isl_jax.stats.marginal import gpd_hazard
from isl_jax.storage.codec import storable

_KNOTS = 513
# The table ends where this many samples lie beyond it.
_POINTS_BEYOND = 24
_SCORE_STEP = 0.7


@storable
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

    def __call__(self, outputs: Values) -> Values:
        scores = namespace(outputs).interp(outputs, self.outputs, self.scores)
        for side, sign in ((0, -1), (-1, 1)):
            excess = sign * (outputs - float(self.outputs[side])) / float(self.slopes[side])
            hazard = functools.partial(gpd_hazard, index=self.growths[side])
            scores = sign * add_beyond(sign * scores, excess, hazard)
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
