"""Gaussian mixtures fitted by EM, with their size chosen on held-out rows."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

MOST_COMPONENTS = 1024
_ITERATIONS = 40
# EM stops when the mean log density gains less than this for each dimension.
_TOLERANCE = 7e-4
_VARIANCE_FLOOR = 1e-7
# Rows times moments: it bounds EM's time and memory.
_BUDGET = 1_500_000
_MOST_ROWS = 40_000
_TRIAL_FITS, _FINAL_FITS = 2, 8
_FOLDS, _ENOUGH_HELD_OUT = 5, 750


class Design(NamedTuple):
    """How flexible a mixture is.

    Attributes:
        size: The number of components in one fit.
        shrinkage: The rows' worth of the average covariance that each component borrows, for each
            dimension. It keeps a component from closing in on a few rows.
    """

    size: int
    shrinkage: float = 0.3


class Mixture(NamedTuple):
    """`(c,)` weights, `(c, d)` means and `(c, d, d)` covariances."""

    weights: np.ndarray
    means: np.ndarray
    covariances: np.ndarray


def standard_normal(dim: int) -> Mixture:
    """The mixture of one standard component."""
    return Mixture(np.ones(1), np.zeros((1, dim)), np.eye(dim)[None])


def _moments(rows: np.ndarray) -> np.ndarray:
    """Each row's 1, x and xxᵀ. In these terms both halves of EM are one matrix product."""
    i, j = np.triu_indices(rows.shape[1])
    return np.column_stack([np.ones(len(rows)), rows, rows[:, i] * rows[:, j]])


def _expect(mixture: Mixture, moments: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the `(c, n)` responsibilities and the `(n,)` log densities."""
    i, j = np.triu_indices(mixture.means.shape[1])
    precisions = np.linalg.inv(mixture.covariances)
    linear = np.einsum("cij,cj->ci", precisions, mixture.means)
    log_volumes = np.linalg.slogdet(2 * math.pi * mixture.covariances)[1]
    constant = np.log(mixture.weights) - (log_volumes + np.sum(linear * mixture.means, axis=1)) / 2
    quadratic = precisions[:, i, j] * np.where(i == j, -0.5, -1)
    logs = np.column_stack([constant, linear, quadratic]) @ moments.T
    peak = logs.max(axis=0)
    logs -= peak
    shares = np.exp(np.maximum(logs, -60, dtype=np.float32))
    total = shares.sum(axis=0)
    shares /= total
    return shares, peak + np.log(total)


def _maximise(shares: np.ndarray, moments: np.ndarray, dim: int, borrowed: float) -> Mixture:
    sums = shares.astype(float) @ moments
    sums = sums[sums[:, 0] > 0.5]
    counts, means = sums[:, 0], sums[:, 1 : dim + 1] / sums[:, :1]
    i, j = np.triu_indices(dim)
    scatter = np.empty((len(sums), dim, dim))
    scatter[:, i, j] = scatter[:, j, i] = sums[:, dim + 1 :]
    scatter -= counts[:, None, None] * means[:, :, None] * means[:, None, :]
    pooled = scatter.sum(axis=0) / counts.sum()
    covariances = (scatter + borrowed * pooled) / (counts + borrowed)[:, None, None]
    return Mixture(counts / counts.sum(), means, covariances + _VARIANCE_FLOOR * np.eye(dim))


def _first_assignment(rng: np.random.Generator, rows: np.ndarray, size: int) -> np.ndarray:
    """Greedy k-means++, which gives every separate mode a component."""
    norms = np.sum(rows**2, axis=1)
    nearest = np.sum((rows - rng.choice(rows)) ** 2, axis=1)
    labels = np.zeros(len(rows), int)
    for label in range(1, size):
        cumulative = np.cumsum(nearest)
        picks = np.searchsorted(cumulative, rng.random(4) * cumulative[-1])
        distances = np.maximum(norms[picks, None] + norms - 2 * rows[picks] @ rows.T, 0)
        best = distances[np.minimum(distances, nearest).sum(axis=1).argmin()]
        labels[best < nearest] = label
        nearest = np.minimum(nearest, best)
    return labels == np.arange(size)[:, None]


def _fit_once(rng: np.random.Generator, rows: np.ndarray, design: Design) -> Mixture:
    moments, dim = _moments(rows), rows.shape[1]
    shares, previous = _first_assignment(rng, rows, design.size), -np.inf
    for _ in range(_ITERATIONS):
        mixture = _maximise(shares, moments, dim, design.shrinkage * dim)
        shares, logs = _expect(mixture, moments)
        if logs.mean() - previous < _TOLERANCE * dim:
            break
        previous = logs.mean()
    return mixture


def _affordable(rng: np.random.Generator, rows: np.ndarray) -> np.ndarray:
    most = min(_MOST_ROWS, max(8000, _BUDGET // math.comb(rows.shape[1] + 2, 2)))
    return rows if len(rows) <= most else rng.choice(rows, most, replace=False)


class DesignSearch:
    """Finds the design with the best held-out log density for whitened rows.

    A design replaces the best so far only if it gains more than a standard error.
    """

    def __init__(self, rng: np.random.Generator, shuffled: np.ndarray) -> None:
        self._rng, self.best = rng, Design(1)
        size = max(1, len(shuffled) // _FOLDS)
        # A small table holds out several folds in turn, as one would show too little.
        starts = range(0, min(_FOLDS * size, _ENOUGH_HELD_OUT), size)
        folds = [np.split(np.roll(shuffled, -start, axis=0), [size]) for start in starts]
        self._folds = [(_affordable(rng, a), _moments(_affordable(rng, b))) for b, a in folds]
        plain = standard_normal(shuffled.shape[1])
        self._logs = np.concatenate([_expect(plain, held_out)[1] for _, held_out in self._folds])

    @property
    def log_density(self) -> float:
        """The best design's mean held-out log density."""
        return float(self._logs.mean())

    def _trial(self, design: Design, rows: np.ndarray, held_out: np.ndarray) -> np.ndarray:
        fits = [_fit_once(self._rng, rows, design) for _ in range(_TRIAL_FITS)]
        return logsumexp([_expect(fit, held_out)[1] for fit in fits], axis=0, b=1 / len(fits))

    def _consider(self, design: Design) -> None:
        logs = np.concatenate([self._trial(design, *fold) for fold in self._folds])
        gains = logs - self._logs
        if gains.mean() > gains.std() / math.sqrt(len(gains)):
            self.best, self._logs = design, logs

    def grow(self, sizes: Iterable[int]) -> None:
        """Tries rising sizes, until they are too many for the rows or have stopped gaining."""
        n, dim = self._folds[0][0].shape
        for size in sizes:
            if size * (dim + 4) > n or size > max(8, 4 * self.best.size):
                break
            self._consider(Design(size))

    def tune_shrinkage(self) -> None:
        """Tries less shrinkage, which suits thin shapes, and more, which suits few rows."""
        for shrinkage in (0.06, 1.5) if self.best.size > 1 else ():
            self._consider(Design(self.best.size, shrinkage))


def fit_mixture(rng: np.random.Generator, rows: np.ndarray, design: Design) -> Mixture:
    """Averages several EM fits to whitened rows, which evens out their luck."""
    if design.size == 1:
        return standard_normal(rows.shape[1])
    repeats = min(_FINAL_FITS, MOST_COMPONENTS // design.size)
    fits = [_fit_once(rng, _affordable(rng, rows), design) for _ in range(repeats)]
    weights, means, covariances = map(np.concatenate, zip(*fits, strict=True))
    return Mixture(weights / repeats, means, covariances)
