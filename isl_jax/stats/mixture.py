"""Gaussian mixtures fitted by EM, with their size chosen on held-out rows."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

MOST_COMPONENTS = 1024
_SIZES = (2, 4, 8, 16, 32, 64, 128, 256)
_ITERATIONS = 40
_TOLERANCE = 2e-3
_VARIANCE_FLOOR = 1e-7
# Rows times moments: it bounds EM's time and memory.
_BUDGET = 1_500_000
_MOST_ROWS = 40_000
_TRIAL_FITS, _FINAL_FITS = 2, 8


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


def _maximise(shares: np.ndarray, moments: np.ndarray, dim: int) -> Mixture:
    sums = shares.astype(float) @ moments
    sums = sums[sums[:, 0] > 0.5]
    counts, means = sums[:, 0], sums[:, 1 : dim + 1] / sums[:, :1]
    i, j = np.triu_indices(dim)
    scatter = np.empty((len(sums), dim, dim))
    scatter[:, i, j] = scatter[:, j, i] = sums[:, dim + 1 :]
    scatter -= counts[:, None, None] * means[:, :, None] * means[:, None, :]
    # Each component borrows `dim` rows' worth of the average shape, so none shrinks onto a row.
    pooled = scatter.sum(axis=0) / counts.sum()
    covariances = (scatter + dim * pooled) / (counts + dim)[:, None, None]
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


def _fit_once(rng: np.random.Generator, rows: np.ndarray, size: int) -> Mixture:
    moments = _moments(rows)
    shares, previous = _first_assignment(rng, rows, size), -np.inf
    for _ in range(_ITERATIONS):
        mixture = _maximise(shares, moments, rows.shape[1])
        shares, logs = _expect(mixture, moments)
        if logs.mean() - previous < _TOLERANCE:
            break
        previous = logs.mean()
    return mixture


def _affordable(rng: np.random.Generator, rows: np.ndarray) -> np.ndarray:
    most = min(_MOST_ROWS, max(8000, _BUDGET // math.comb(rows.shape[1] + 2, 2)))
    return rows if len(rows) <= most else rng.choice(rows, most, replace=False)


def choose_size(
    rng: np.random.Generator, rows: np.ndarray, held_out: np.ndarray
) -> tuple[int, float]:
    """Returns the number of components for whitened rows, and its held-out log density.

    The size doubles until two doublings in a row gain less than a standard error.
    """
    rows, held_out = _affordable(rng, rows), _affordable(rng, held_out)
    moments = _moments(held_out)
    best_size, best = 1, _expect(standard_normal(rows.shape[1]), moments)[1]
    for size in _SIZES:
        if size * (rows.shape[1] + 4) > len(rows) or size > max(8, 4 * best_size):
            break
        trials = [_expect(_fit_once(rng, rows, size), moments)[1] for _ in range(_TRIAL_FITS)]
        logs = logsumexp(trials, axis=0) - math.log(_TRIAL_FITS)
        gains = logs - best
        if gains.mean() > gains.std() / math.sqrt(len(gains)):
            best_size, best = size, logs
    return best_size, float(best.mean())


def fit_mixture(rng: np.random.Generator, rows: np.ndarray, size: int) -> Mixture:
    """Averages several EM fits of `size` components to whitened rows, which evens out their luck."""
    if size == 1:
        return standard_normal(rows.shape[1])
    repeats = min(_FINAL_FITS, MOST_COMPONENTS // size)
    fits = [_fit_once(rng, _affordable(rng, rows), size) for _ in range(repeats)]
    weights, means, covariances = map(np.concatenate, zip(*fits, strict=True))
    return Mixture(weights / repeats, means, covariances)
