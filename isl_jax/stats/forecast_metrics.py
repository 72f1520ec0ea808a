"""Scores of `(n, K, ...)` draws against `(n, ...)` observations. They run on the host, in float64.

NaN gives NaN, unless `mask` leaves it out. `mask` is `(n,)` or has the data's shape, and is true
for the values to score.
"""

import numpy as np
from numpy.typing import ArrayLike


def _ordered(
    draws: ArrayLike, data: ArrayLike, mask: ArrayLike | None
) -> tuple[np.ndarray, np.ndarray]:
    """Returns `(cells, K)` sorted draws and `(cells,)` observations."""
    draws, data = np.asarray(draws, float), np.asarray(data, float)
    if draws.ndim < 2 or not draws.size or draws.shape[:1] + draws.shape[2:] != data.shape:
        raise ValueError(
            f"Expected (n, K, ...) draws and (n, ...) data, but draws have shape {draws.shape} and "
            f"data has shape {data.shape}. For one forecast, pass [paths] and [future]."
        )
    mask = np.ones(len(data), bool) if mask is None else np.asarray(mask, bool)
    if mask.shape not in (data.shape[:1], data.shape):
        raise ValueError(f"mask has shape {mask.shape}, but data has shape {data.shape}.")
    ordered = np.sort(np.moveaxis(draws, 1, -1)[mask].reshape(-1, draws.shape[1]))
    return ordered, np.where(np.isnan(ordered[:, -1]), np.nan, data[mask].ravel())


def as_levels(levels: ArrayLike) -> np.ndarray:
    """Accepts probabilities strictly between 0 and 1."""
    levels = np.asarray(levels, float)
    if not np.all((levels > 0) & (levels < 1)):
        raise ValueError(f"levels must be probabilities between 0 and 1, got {levels}.")
    return levels


def ordered_quantiles(ordered: np.ndarray, levels: ArrayLike, fair: bool = True) -> np.ndarray:
    """Quantiles of draws sorted along the last axis, which the levels replace.

    Args:
        ordered: `(..., K)`.
        levels: Probabilities.
        fair: Whether the draws are independent. Otherwise they are the quantiles at (i + ½) / K.
    """
    levels, k = as_levels(levels), ordered.shape[-1]
    place = np.clip(levels * (k + 1) - 1 if fair else levels * k - 0.5, 0, k - 1)
    below, above = (ordered[..., side(place).astype(int)] for side in (np.floor, np.ceil))
    return below + (place % 1) * (above - below)


def ordered_crps(ordered: np.ndarray, data: np.ndarray, fair: bool = True) -> np.ndarray:
    """Each observation's CRPS. The arguments are as in `ordered_quantiles`."""
    k = ordered.shape[-1]
    errors = ordered - data[..., None]
    spread = errors @ ((2 * np.arange(k) - (k - 1)) / (k * max(1, k - fair)))
    return np.abs(errors, out=errors) @ np.full(k, 1 / k) - spread


def ordered_coverage(
    ordered: np.ndarray, data: np.ndarray, level: float, fair: bool = True
) -> np.ndarray:
    """Whether each observation is in its central interval, as in `ordered_quantiles`."""
    ends = ordered_quantiles(ordered, [(1 - level) / 2, (1 + level) / 2], fair)
    return np.where(np.isnan(data), np.nan, (ends[..., 0] <= data) & (data <= ends[..., 1]))


def mse(draws: ArrayLike, data: ArrayLike, *, mask: ArrayLike | None = None) -> float:
    """The mean squared error of the draws' mean."""
    ordered, data = _ordered(draws, data, mask)
    return float(np.mean((ordered.mean(axis=1) - data) ** 2))


def mae(draws: ArrayLike, data: ArrayLike, *, mask: ArrayLike | None = None) -> float:
    """The mean absolute error of the draws' median."""
    return 2 * quantile_loss(draws, data, 0.5, mask=mask)


def crps(draws: ArrayLike, data: ArrayLike, *, mask: ArrayLike | None = None) -> float:
    """The fair CRPS. For a single draw it is the absolute error.

    Examples:
        >>> crps([[1.0, 2.0]], [0.0])
        1.0
    """
    return float(ordered_crps(*_ordered(draws, data, mask)).mean())


def quantile_loss(
    draws: ArrayLike,
    data: ArrayLike,
    levels: ArrayLike = (0.1, 0.5, 0.9),
    *,
    mask: ArrayLike | None = None,
) -> float:
    """The pinball loss of the draws' quantiles, averaged over `levels`."""
    (ordered, data), levels = _ordered(draws, data, mask), np.atleast_1d(np.asarray(levels))
    errors = data[:, None] - ordered_quantiles(ordered, levels)
    return float(np.mean(errors * (levels - (errors < 0))))


def coverage(
    draws: ArrayLike, data: ArrayLike, level: float = 0.9, *, mask: ArrayLike | None = None
) -> float:
    """The share of observations inside the draws' central interval of probability `level`."""
    return float(ordered_coverage(*_ordered(draws, data, mask), level).mean())
