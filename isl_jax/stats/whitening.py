"""Principal components, with variances that hold on unseen rows."""

from typing import NamedTuple

import numpy as np
import scipy

from isl_jax.stats.arrays import Normals, Values
from isl_jax.storage.codec import storable

_MOST_AXES = 512
_FOLDS = 5
# With this many rows for each column, the sample variances need no correction.
_AMPLE_ROWS = 50
_VARIANCE_FLOOR = 1e-10


@storable
class Whitening(NamedTuple):
    """A linear map between `(n, d)` rows and `(n, q)` uncorrelated ones of unit variance.

    Attributes:
        mean: `(d,)`.
        axes: `(q, d)`, orthonormal, the widest first.
        scales: `(q,)` standard deviations along the axes.
        rest: The standard deviation in each direction off the axes.
    """

    mean: np.ndarray
    axes: np.ndarray
    scales: np.ndarray
    rest: float

    def whiten(self, rows: np.ndarray) -> np.ndarray:
        return (rows - self.mean) @ (self.axes.T / self.scales)

    def colour(self, latent: Values, normal: Normals) -> Values:
        """Undoes `whiten`, filling the directions off the axes with normal noise."""
        rows = latent @ (self.axes * self.scales[:, None]) + self.mean
        if len(self.axes) == len(self.mean):
            return rows
        noise = self.rest * normal(rows.shape)
        return rows + noise - (noise @ self.axes.T) @ self.axes

    @property
    def log_volume(self) -> float:
        """The logarithm of the factor by which `colour` stretches volumes."""
        return float(
            np.log(self.scales).sum() + (len(self.mean) - len(self.axes)) * np.log(self.rest)
        )


def _principal_axes(centred: np.ndarray, count: int) -> np.ndarray:
    if len(centred) < centred.shape[1]:
        return np.linalg.svd(centred, full_matrices=False)[2][:count]
    return np.linalg.eigh(centred.T @ centred)[1].T[::-1][:count]


def fit_whitening(rows: np.ndarray) -> Whitening:
    """Fits the map to rows of standardised columns.

    With few rows, the sample overstates the wide axes and understates the narrow ones. Each
    variance is then measured on rows that did not choose its axis.
    """
    n, dim = rows.shape
    mean = rows.mean(axis=0)
    centred = rows - mean
    count = max(1, min(dim, _MOST_AXES, n - n // _FOLDS - 2))
    axes = _principal_axes(centred, count)
    if n >= _AMPLE_ROWS * dim or n < 2 * _FOLDS:
        variances = np.mean((centred @ axes.T) ** 2, axis=0)
    else:
        folds = [np.arange(n) % _FOLDS == fold for fold in range(_FOLDS)]
        unseen = [centred[fold] @ _principal_axes(centred[~fold], count).T for fold in folds]
        variances = np.mean(np.concatenate(unseen) ** 2, axis=0)
        variances = scipy.optimize.isotonic_regression(variances, increasing=False).x
    rest = (np.sum(centred**2) / n - variances.sum()) / max(dim - count, 1)
    scales = np.sqrt(np.maximum(np.append(variances, rest), _VARIANCE_FLOOR))
    return Whitening(mean, axes, scales[:-1], float(scales[-1]))
