"""Where the default generator starts: a working space, and a Gaussian mixture in it."""

import dataclasses
import math
from typing import NamedTuple

import numpy as np

from isl_jax.models.space import Space
from isl_jax.stats.columns import encode
from isl_jax.stats.mixture import Mixture, choose_size, fit_mixture
from isl_jax.stats.whitening import fit_whitening

# The mixture covers this many leading principal components; the others start as normals.
_MIXED_AXES = 32
_FEWEST_ROWS_TO_CHOOSE = 20


class Start(NamedTuple):
    """A space, the data's rows in it, and the mixture's size and held-out score."""

    space: Space
    rows: np.ndarray
    size: int
    score: float

    def mixture(self, rng: np.random.Generator, used: np.ndarray) -> Mixture:
        """Fits the mixture to the rows with the indices `used`."""
        return fit_mixture(rng, self.rows[used, :_MIXED_AXES], self.size)


def _entropy(columns: np.ndarray) -> float:
    """The sum of the columns' entropies, from spacings, up to a constant that depends on n."""
    ordered = np.sort(columns, axis=0)
    step = max(1, math.isqrt(len(ordered)) // 4)
    return float(np.log(np.maximum(ordered[step:] - ordered[:-step], 1e-12)).mean(axis=0).sum())


def _try_space(
    rng: np.random.Generator, space: Space, values: np.ndarray, size: int | None
) -> Start:
    encoded = encode(space.columns, values, rng)[:, space.free]
    whitening = fit_whitening(encoded)
    rows = whitening.whiten(encoded)
    log_density = -math.log(2 * math.pi * math.e) / 2 * min(rows.shape[1], _MIXED_AXES)
    if size is None and len(rows) >= _FEWEST_ROWS_TO_CHOOSE:
        held_out, used = np.split(rng.permutation(rows[:, :_MIXED_AXES]), [len(rows) // 5])
        size, log_density = choose_size(rng, used, held_out)
    # Adding the columns' entropies cancels the column maps' Jacobians, so spaces can be compared.
    score = log_density - whitening.log_volume + _entropy(encoded)
    return Start(dataclasses.replace(space, whitening=whitening), rows, size or 1, score)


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
    if len(space.free) == 1:
        return _try_space(rng, space, values, size or 1)
    ranked = _try_space(rng, space, values, size)
    columns = [column._replace(ranked=not column.may_be_linear) for column in space.columns]
    if not may_unrank or all(
        a.ranked == b.ranked for a, b in zip(columns, space.columns, strict=True)
    ):
        return ranked
    linear = _try_space(rng, dataclasses.replace(space, columns=columns), values, size)
    return linear if linear.score > ranked.score else ranked
