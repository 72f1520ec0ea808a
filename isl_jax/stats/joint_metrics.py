"""Scores of `(n, d)` samples as a whole. They run on the host; a NaN in any input gives NaN."""

import math
from typing import NamedTuple

import numpy as np
import scipy
from numpy.typing import ArrayLike

from isl_jax.stats.targets import ModesTarget

# Above this many columns a k-d tree is slower than a matrix product.
_TREE_COLUMNS = 10
_MOST_DENSITY_ROWS = 20_000


def _tables(**named: ArrayLike) -> list[np.ndarray]:
    arrays = [np.atleast_1d(np.asarray(values, float)) for values in named.values()]
    if min(a.size for a in arrays) == 0 or len({a.shape[1:] or (1,) for a in arrays}) > 1:
        shapes = ", ".join(f"{name} {a.shape}" for name, a in zip(named, arrays, strict=True))
        raise ValueError(f"Expected rows of one shape and at least one of each, got {shapes}.")
    return [array.reshape(len(array), -1) for array in arrays]


def _any_nan(*tables: np.ndarray) -> bool:
    return not all(np.isfinite(table).all() for table in tables)


def neighbour_distances(queries: np.ndarray, rows: np.ndarray, k: int = 1) -> np.ndarray:
    """The distance from each query to its k-th nearest row."""
    if k > len(rows):
        raise ValueError(f"{k} neighbours are needed, but there are only {len(rows)} rows.")
    if rows.shape[1] <= _TREE_COLUMNS:
        return scipy.spatial.KDTree(rows).query(queries, [k])[0][:, 0]
    queries, rows = queries - rows.mean(axis=0), rows - rows.mean(axis=0)
    half_norms = np.sum(rows**2, axis=1) / 2
    blocks = np.array_split(queries, math.ceil(len(queries) * len(rows) / 2**22))
    nearest = [np.argpartition(half_norms - block @ rows.T, k - 1)[:, k - 1] for block in blocks]
    return np.linalg.norm(queries - rows[np.concatenate(nearest)], axis=1)


class ModeScores(NamedTuple):
    """How well samples sit on a target's modes.

    Attributes:
        modes: The modes that hold a fifth of their fair share within 3 standard deviations.
        high_quality: %HQ, the percentage of samples that near a centre. A 2-D law has 98.9.
        spread: The median distance to the nearest centre over its true value.
    """

    modes: float
    high_quality: float
    spread: float


def mode_scores(samples: ArrayLike, target: ModesTarget) -> ModeScores:
    """Modes covered, %HQ and spread (the paper's section 4.3)."""
    rows, centres = _tables(samples=samples, centres=target.centres)
    if _any_nan(rows):
        return ModeScores(np.nan, np.nan, np.nan)
    distances, nearest = scipy.spatial.KDTree(centres).query(rows)
    is_near = distances <= 3 * target.std
    shares = np.bincount(nearest[is_near], minlength=len(centres)) / len(rows)
    true_median = target.std * math.sqrt(scipy.special.chdtri(rows.shape[1], 0.5))
    return ModeScores(
        int(np.sum(shares >= 0.2 / len(centres))),
        float(100 * is_near.mean()),
        float(np.median(distances) / true_median),
    )


def kl_divergence(first: ArrayLike, second: ArrayLike, *, neighbours: int = 5) -> float:
    """KL(first ‖ second) in nats, from nearest-neighbour distances. For laws without atoms."""
    p, q = _tables(first=first, second=second)
    if _any_nan(p, q):
        return np.nan
    ratios = neighbour_distances(p, q, neighbours) / neighbour_distances(p, p, neighbours + 1)
    return float(p.shape[1] * np.mean(np.log(ratios)) + math.log(len(q) / (len(p) - 1)))


def js_divergence(samples: ArrayLike, data: ArrayLike, *, components: int = 2) -> float:
    """The Jensen-Shannon divergence in nats, by kernel density on the data's leading components.

    Each density is fitted on half of its rows and read on the other half. The time grows with the
    square of the rows, so at most 20,000 of each are used, evenly spaced.
    """
    tables = _tables(samples=samples, data=data)
    if _any_nan(*tables):
        return np.nan
    tables = [table[:: math.ceil(len(table) / _MOST_DENSITY_ROWS)] for table in tables]
    axes = np.linalg.svd(tables[1] - tables[1].mean(axis=0), full_matrices=False)[2][:components]
    projected = [axes @ table.T for table in tables]
    densities = [scipy.stats.gaussian_kde(points[:, ::2]) for points in projected]
    total = 0.0
    for own, points in enumerate(projected):
        logs = [density.logpdf(points[:, 1::2]) for density in densities]
        total += np.mean(math.log(2) + logs[own] - np.logaddexp(*logs)) / 2
    return float(total)


def novelty(samples: ArrayLike, train: ArrayLike, held_out: ArrayLike) -> float:
    """How far samples lie from the training rows, relative to held-out rows: a ratio of medians.

    Copying the training rows scores 0, and the true law 1. Columns are standardised.
    """
    tables = _tables(samples=samples, train=train, held_out=held_out)
    if _any_nan(*tables):
        return np.nan
    scale = tables[1].std(axis=0)
    generated, seen, unseen = (table / np.where(scale > 0, scale, 1) for table in tables)
    distances = [np.median(neighbour_distances(rows, seen)) for rows in (generated, unseen)]
    return float(distances[0] / distances[1]) if distances[1] else np.nan


def classifier_accuracy(
    samples: ArrayLike, data: ArrayLike, *, jitter: ArrayLike = 0.0, seed: int = 0
) -> float:
    """How often gradient-boosted trees tell samples from held-out data. 0.5 is perfect.

    It needs scikit-learn.

    Args:
        samples: `(n, d)`.
        data: `(n, d)` rows that the model has not seen.
        jitter: The width of uniform noise added to both, for each column, to hide rounding.
        seed: Seeds the noise, the three folds and the classifier.
    """
    from sklearn.ensemble import HistGradientBoostingClassifier
    from sklearn.model_selection import StratifiedKFold, cross_val_score

    generated, observed = _tables(samples=samples, data=data)
    if generated.shape != observed.shape:
        raise ValueError(
            f"Pass as many samples as data, got {generated.shape} and {observed.shape}."
        )
    if _any_nan(generated, observed):
        return np.nan
    rows = np.concatenate([generated, observed])
    rows += np.random.default_rng(seed).uniform(-0.5, 0.5, rows.shape) * np.asarray(jitter)
    labels = np.arange(len(rows)) < len(generated)
    folds = StratifiedKFold(3, shuffle=True, random_state=seed)
    classifier = HistGradientBoostingClassifier(random_state=seed)
    return float(cross_val_score(classifier, rows, labels, cv=folds).mean())
