"""Scores of samples against data or a known law. They run on the host, in float64.

A NaN in any input gives NaN.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from isl_jax.stats.targets import ScalarTarget

Reference = ArrayLike | ScalarTarget


def _sorted_column(values: ArrayLike, name: str) -> np.ndarray:
    array = np.asarray(values, float)
    if array.size == 0 or array.shape[1:] not in ((), (1,)) or array.ndim == 0:
        raise ValueError(f"{name} must have shape (n,) with n > 0, got {array.shape}.")
    return np.full(1, np.nan) if np.isnan(array).any() else np.sort(array.ravel())


def _quantiles(law: Reference, probabilities: ArrayLike, name: str) -> np.ndarray:
    if isinstance(law, ScalarTarget):
        return law.quantile(probabilities)
    values = _sorted_column(law, name)
    return np.interp(np.asarray(probabilities) * len(values) - 0.5, np.arange(len(values)), values)


def ks_distance(samples: ArrayLike, reference: Reference | Callable[..., ArrayLike]) -> float:
    """The Kolmogorov-Smirnov distance (the paper's KSD) to data, a target or a continuous CDF.

    Examples:
        >>> ks_distance([1, 2, 3, 4], [3, 4, 5, 6])
        0.5
    """
    values = _sorted_column(samples, "samples")
    cdf = reference.cdf if isinstance(reference, ScalarTarget) else reference
    if callable(cdf):
        gaps = np.asarray(cdf(values), float) - np.arange(len(values)) / len(values)
        return float(np.max([gaps, 1 / len(values) - gaps]))
    data = _sorted_column(cdf, "reference")
    if np.isnan(values[0]) or np.isnan(data[0]):
        return np.nan
    points = np.concatenate([values, data])
    shares = [np.searchsorted(side, points, "right") / len(side) for side in (values, data)]
    return float(np.abs(shares[0] - shares[1]).max())


def _quantile_gaps(samples: ArrayLike, reference: Reference, trim: float) -> np.ndarray:
    levels = trim + (1 - 2 * trim) * (np.arange(10_000) + 0.5) / 10_000
    return _quantiles(samples, levels, "samples") - _quantiles(reference, levels, "reference")


def quantile_mae(samples: ArrayLike, reference: Reference, *, trim: float = 0.01) -> float:
    """The paper's MAE: the mean absolute gap between the two quantile functions.

    It covers probabilities from `trim` to `1 - trim`; over all of them it is infinite for Cauchy.
    """
    return float(np.mean(np.abs(_quantile_gaps(samples, reference, trim))))


def quantile_mse(samples: ArrayLike, reference: Reference, *, trim: float = 0.01) -> float:
    """The paper's MSE: like `quantile_mae`, with squared gaps."""
    return float(np.mean(_quantile_gaps(samples, reference, trim) ** 2))


def quantile_ratios(
    samples: ArrayLike, reference: Reference, probabilities: ArrayLike = (0.99, 0.999)
) -> np.ndarray:
    """The samples' quantiles over the reference's. One is perfect."""
    ours = _quantiles(samples, probabilities, "samples")
    return ours / _quantiles(reference, probabilities, "reference")


def ccdf_area(samples: ArrayLike, data: ArrayLike) -> float:
    """The paper's A_CCDF: the area between the two log-log survival curves.

    It takes the absolute gap, which the paper's formula leaves out. The sum runs over the data's
    positive values, and a sample quantile at or below zero counts as the least of them.
    """
    observed = _sorted_column(data, "data")[::-1]
    rank = np.arange(1, len(observed) + 1)
    generated = _quantiles(samples, 1 - (rank - 0.5) / len(observed), "samples")
    kept = ~(observed <= 0)
    if not kept.any():
        raise ValueError("ccdf_area takes logarithms, but data has no positive value.")
    generated = np.where(generated <= 0, observed[kept][-1], generated)
    gaps = np.abs(np.log(observed[kept] / generated[kept]))
    return float(np.sum(gaps * np.log1p(1 / rank[kept])))
