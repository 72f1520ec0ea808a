"""The linear forecast: ridge maps from a window to the whole horizon, averaged by their merit.

A window is described by its values less their mean, then that mean; targets lose the mean too.
Candidates differ in their reach into the past, their penalty, and the forecast that the penalty
pulls towards. Merit is the error on blocks of time that a fit has not seen.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

_FOLDS = 4
_PENALTIES = np.array([1e-5, 1e-4, 1e-3, 0.01, 0.03, 0.1, 0.3, 1, 3, 10, 1000])
_SCORED_STEPS = 32
# Multiplications for all the channels' cross products.
_BUDGET = 8e10
# Up to these sizes, each channel has a map of its own too.
_MOST_OWN_CHANNELS, _MOST_OWN_WEIGHTS = 32, 2**23
_OWN_GAIN = 4
_MOST_ERROR_ROWS, _MOST_ERROR_VALUES = 20_000, 2**22


class Ridge(NamedTuple):
    """A fit, with the errors that it makes on windows it has not seen.

    Attributes:
        weights: `(channels or 1, lookback + 1, horizon)`.
        origins: `(n,)`, the first forecast step of each window in `forecasts`.
        forecasts: `(channels, n, horizon)`.
    """

    weights: np.ndarray
    origins: np.ndarray
    forecasts: np.ndarray


def on_values(weights: np.ndarray) -> np.ndarray:
    """Turns `(..., lookback + 1)` weights into weights on the window's plain values."""
    on_mean = 1 + weights[..., -1:] - weights[..., :-1].sum(axis=-1, keepdims=True)
    return weights[..., :-1] + on_mean / (weights.shape[-1] - 1)


def _described(values: np.ndarray, origins: np.ndarray, lookback: int, horizon: int) -> np.ndarray:
    """`(n, lookback + 1 + horizon)`: each window's description, then its targets."""
    rows = sliding_window_view(values, lookback + horizon)[origins - lookback]
    mean = rows[:, :lookback].mean(axis=1, keepdims=True)
    return np.hstack([rows[:, :lookback] - mean, mean, rows[:, lookback:] - mean], dtype=np.float32)


def _fold_products(
    values: np.ndarray, folds: list[np.ndarray], lookback: int, horizon: int
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the cross products of each fold's training windows then of all, and of each fold's.

    Training windows whose targets overlap a fold's are left out of it.
    """
    parts = np.empty((len(folds), 3, lookback + 1, lookback + 1 + horizon))
    for index, origins in enumerate(folds):
        edge = min(np.searchsorted(origins, origins[0] + horizon - 1), len(origins) // 2)
        for place, part in enumerate(np.split(origins, [edge, len(origins) - edge])):
            rows = _described(values, part, lookback, horizon)
            parts[index, place] = rows[:, : lookback + 1].T @ rows
    own = parts.sum(axis=1)
    others = own.sum(axis=0) - np.concatenate([own, np.zeros_like(own[:1])])
    others[1:-1] -= parts[:-1, 2]
    others[:-2] -= parts[1:, 0]
    return others, own


class _Family(NamedTuple):
    """Maps on the last `reach` values: less their mean, or as they are if `reverts`."""

    reach: int
    reverts: bool

    def features(self, described: np.ndarray) -> np.ndarray:
        """Maps a matrix whose rows follow a window's description."""
        recent = described[-1 - self.reach : -1]
        return recent + described[-1] if self.reverts else recent - recent.mean(axis=0)

    def weights(self, slopes: np.ndarray, lookback: int) -> np.ndarray:
        """The transpose of `features`."""
        weights = np.zeros((lookback + 1, slopes.shape[1]))
        weights[-1 - self.reach : -1] = slopes if self.reverts else slopes - slopes.mean(axis=0)
        weights[-1] = slopes.sum(axis=0) * self.reverts
        return weights

    def anchors(self, lookback: int) -> np.ndarray:
        """`(lookback + 1, 2)` forecasts to pull towards: a mean, and the last value."""
        anchors = np.zeros((lookback + 1, 2))
        anchors[-2, 1] = 1
        if self.reverts:
            anchors[-1, 0] = -1
        else:
            anchors[-1 - self.reach : -1, 0] = 1 / self.reach
        return anchors


class _Solver:
    """Solves one family on one set of cross products, for any anchor and penalty."""

    def __init__(self, family: _Family, products: np.ndarray) -> None:
        self.family, self.lookback = family, len(products) - 1
        self.anchors = family.anchors(self.lookback)
        gram, self.cross = np.split(family.features(products), [len(products)], axis=1)
        sizes, self.axes = np.linalg.eigh(family.features(gram.T))
        sizes = sizes.clip(0)
        self.gains = 1 / (sizes + _PENALTIES[:, None] * (sizes.mean() + 1e-12))
        self.pulls = self.axes.T @ gram @ self.anchors

    def errors(self, products: np.ndarray, steps: np.ndarray) -> np.ndarray:
        """`(anchors, penalties)` squared errors on other products, less the targets' squares."""
        gram, cross = products[:, : len(products)], products[:, len(products) :][:, steps]
        inner = self.family.features(self.family.features(gram).T)
        targets, errors = self.axes.T @ self.cross[:, steps], []
        for anchor, pull in zip(self.anchors.T, self.pulls.T, strict=True):
            slopes = self.axes @ (self.gains[:, :, None] * (targets - pull[:, None]))
            left = self.family.features(cross - (gram @ anchor)[:, None])
            alone = len(steps) * anchor @ gram @ anchor - 2 * anchor @ cross.sum(axis=1)
            errors.append(alone + np.sum(slopes * (inner @ slopes - 2 * left), axis=(1, 2)))
        return np.array(errors) / len(steps)

    def average(self, shares: np.ndarray) -> np.ndarray:
        """The sum of the maps, each times its `(anchors, penalties)` share."""
        gains = shares @ self.gains
        slopes = gains.sum(axis=0)[:, None] * (self.axes.T @ self.cross)
        slopes -= np.sum(gains.T * self.pulls, axis=1, keepdims=True)
        anchor = self.anchors @ shares.sum(axis=1, keepdims=True)
        return self.family.weights(self.axes @ slopes, self.lookback) + anchor


def _averaged_maps(
    products: tuple[np.ndarray, np.ndarray], squares: float, reverts: bool, evidence: float
) -> np.ndarray:
    """Returns the map for each fold, then the map on all windows."""
    others, own = products
    lookback, horizon = others.shape[1] - 1, others.shape[2] - others.shape[1]
    reaches = {math.ceil(lookback / 2**halving) for halving in range(lookback.bit_length())}
    families = [_Family(reach, kind) for reach in sorted(reaches) for kind in {False, reverts}]
    solvers = [[_Solver(family, fold) for fold in others] for family in families]
    steps = _scored_steps(horizon)
    errors = [sum(s.errors(p, steps) for s, p in zip(row, own, strict=False)) for row in solvers]
    logs = np.log(np.maximum(squares + np.array(errors), 1e-6 * squares + 1e-30))
    shares = np.exp(evidence / 2 * (logs.min() - logs))
    shares *= shares.sum(axis=(1, 2), keepdims=True) > 0.02 * shares.sum() / len(families)
    kept = [(row, s / shares.sum()) for row, s in zip(solvers, shares, strict=True) if s.any()]
    return np.sum([[solver.average(own) for solver in row] for row, own in kept], axis=0)


def _scored_steps(horizon: int) -> np.ndarray:
    return np.unique(np.linspace(0, horizon - 1, _SCORED_STEPS).round().astype(int))


def _reverts(values: np.ndarray) -> bool:
    """Whether long stretches share one mean, so that a forecast may return to it."""
    return np.var([part.mean() for part in np.array_split(values, 8)]) < 0.06 * values.var()


def _own_share(errors: np.ndarray, change: np.ndarray, evidence: float) -> float:
    """How far to move from the shared map to a channel's own: the best share, if it gains much."""
    share = np.clip(np.sum(errors * change) / (np.sum(change**2) + 1e-30), 0, 1)
    gain = evidence * (1 - np.sum((errors - share * change) ** 2) / (np.sum(errors**2) + 1e-30))
    return float(share * gain**2 / (gain**2 + _OWN_GAIN**2))


def _thinned(rng: np.random.Generator, origins: np.ndarray, most: float) -> np.ndarray:
    return np.sort(rng.permutation(origins)[: max(100, int(most))])


def fit_ridge(
    rng: np.random.Generator,
    values: np.ndarray,
    origins: np.ndarray,
    checks: np.ndarray,
    lookback: int,
    horizon: int,
) -> Ridge:
    """Fits `(time, channels)` values with no gaps, on the forecasts that start at `origins`.

    Later ones at `checks`, which may be none, help to choose each channel's share of its own map.
    """
    channels, size = values.shape[1], (lookback + 1) * (lookback + 1 + horizon)
    has_own = channels <= _MOST_OWN_CHANNELS and channels * lookback * horizon <= _MOST_OWN_WEIGHTS
    folds = np.array_split(origins, _FOLDS)
    most_scored = min(_MOST_ERROR_ROWS, _MOST_ERROR_VALUES / (channels * horizon))
    scored = [_thinned(rng, fold, most_scored / _FOLDS) for fold in folds]
    # Overlapping windows are worth fewer independent ones, and a series changes as it goes.
    evidence = min(2 * len(origins) / (horizon + 1) + 10, 200)

    scored.append(_thinned(rng, checks, most_scored * len(checks) / len(origins)))
    known = values[: origins[-1] + horizon]
    own_maps, pooled, all_squares = [], (np.zeros(1), np.zeros(1)), 0.0
    for column in np.ascontiguousarray(known.T):
        used = [_thinned(rng, fold, _BUDGET / (channels * size * _FOLDS)) for fold in folds]
        products = _fold_products(column, used, lookback, horizon)
        every = np.concatenate(used)
        sums = np.concatenate([[0], np.cumsum(column)])
        means = (sums[every] - sums[every - lookback]) / lookback
        ahead = column[every + _scored_steps(horizon)[:, None]]
        squares = float(np.sum(np.mean((ahead - means) ** 2, axis=0)))
        pooled, all_squares = (
            (pooled[0] + products[0], pooled[1] + products[1]),
            all_squares + squares,
        )
        if has_own and channels > 1:
            own_maps.append(_averaged_maps(products, squares, _reverts(column), evidence))
    shared = _averaged_maps(pooled, all_squares, all(map(_reverts, known.T)), evidence)

    weights, forecasts = [], []
    for index, column in enumerate(values.T):
        rows = [_described(column, fold, lookback, horizon) for fold in scored]
        forecast = _unseen_forecasts(rows, shared)
        if own_maps:
            change = _unseen_forecasts(rows, own_maps[index]) - forecast
            errors = np.concatenate(rows)[:, lookback + 1 :] - forecast
            share = _own_share(errors, change, evidence)
            weights.append(shared[-1] + share * (own_maps[index][-1] - shared[-1]))
            forecast += share * change
        forecasts.append(forecast + np.concatenate(rows)[:, lookback, None])
    seen = np.concatenate(scored[:-1])
    return Ridge(np.array(weights or shared[-1:]), seen, np.array(forecasts)[:, : len(seen)])


def _unseen_forecasts(folds: list[np.ndarray], maps: np.ndarray) -> np.ndarray:
    pairs = zip(folds, maps.astype(np.float32), strict=True)
    return np.concatenate([rows[:, : len(weights)] @ weights for rows, weights in pairs])
