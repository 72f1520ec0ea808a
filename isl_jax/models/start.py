"""Where the default generator starts: a working space, and a Gaussian mixture in it."""

import dataclasses
import math
from typing import NamedTuple

import numpy as np

from isl_jax.models.space import Space
from isl_jax.stats.columns import encode
from isl_jax.stats.mixture import Design, DesignSearch, Mixture, fit_mixture
from isl_jax.stats.whitening import fit_whitening

# The mixture covers this many leading principal components; the others start as normals.
_MIXED_AXES = 32
_FEWEST_ROWS_TO_CHOOSE = 20
# Spaces are compared at the small sizes; only the winner pays for the large ones.
_SMALL_SIZES, _LARGE_SIZES = (2, 4, 8, 16, 32), (64, 128, 256)


class Start(NamedTuple):
    """A space, the data's rows in it, and the design of their mixture."""

    space: Space
    rows: np.ndarray
    design: Design

    def mixture(self, rng: np.random.Generator, used: np.ndarray) -> Mixture:
        """Fits the mixture to the rows with the indices `used`."""
        return fit_mixture(rng, self.rows[used, :_MIXED_AXES], self.design)


def _entropy(columns: np.ndarray) -> float:
    """The sum of the columns' entropies, from spacings, up to a constant that depends on n."""
    ordered = np.sort(columns, axis=0)
    step = max(1, math.isqrt(len(ordered)) // 4)
    return float(np.log(np.maximum(ordered[step:] - ordered[:-step], 1e-12)).mean(axis=0).sum())


class _Candidate:
    """A space, with the search for a mixture in it."""

    def __init__(
        self, rng: np.random.Generator, space: Space, values: np.ndarray, order: np.ndarray
    ) -> None:
        encoded = encode(space.columns, values, rng)[:, space.free]
        whitening = fit_whitening(encoded)
        self.space = dataclasses.replace(space, whitening=whitening)
        self.rows = whitening.whiten(encoded)
        self.search = DesignSearch(rng, self.rows[order, :_MIXED_AXES])
        # The columns' entropies cancel the column maps' Jacobians, so spaces can be compared.
        self._offset = _entropy(encoded) - whitening.log_volume

    def score(self) -> float:
        return self.search.log_density + self._offset


def choose_start(
    rng: np.random.Generator, space: Space, values: np.ndarray, size: int | None, may_unrank: bool
) -> Start:
    """Chooses between normal scores and, for light-tailed columns, the columns as they are.

    Scores suit skewed tables. Linear columns suit round clusters and linear relations, which
    ranking would bend.

    Args:
        rng: Breaks ties and seeds EM.
        space: Column maps to normal scores.
        values: `(n, d)`.
        size: The number of mixture components, or None to choose it.
        may_unrank: Whether to consider linear columns.
    """
    order = rng.permutation(len(values))
    candidates = [_Candidate(rng, space, values, order)]
    if len(space.free) == 1 or len(values) < _FEWEST_ROWS_TO_CHOOSE:
        return Start(candidates[0].space, candidates[0].rows, Design(size or 1))
    columns = [column._replace(ranked=not column.may_be_linear) for column in space.columns]
    if may_unrank and any(columns[j].ranked != space.columns[j].ranked for j in space.free):
        candidates.append(
            _Candidate(rng, dataclasses.replace(space, columns=columns), values, order)
        )
    for candidate in candidates:
        candidate.search.grow(_SMALL_SIZES)
    best = max(candidates, key=_Candidate.score)
    if size is None:
        best.search.grow(_LARGE_SIZES)
        best.search.tune_shrinkage()
    return Start(best.space, best.rows, best.search.best if size is None else Design(size))
