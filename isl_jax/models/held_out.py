"""The held-out rows, and the scores that training stops on.

The training loss cannot serve: slices that learn change it as they go. These scores are
proper, so the true law beats both a blurred generator and one that has memorised its rows.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from isl_jax.losses.numerics import matmul
from isl_jax.losses.scores import cell_crps
from isl_jax.training.state import TrainState

_MOST_ROWS = 2048
_DRAWS = 32
_SAMPLES = 2048
# The kernels' widths are these quantiles of the distances between held-out rows.
_WIDTH_QUANTILES = (0.003, 0.03, 0.3)


def _squared_distances(left: Array, right: Array) -> Array:
    norms = jnp.sum(left**2, axis=1)[:, None] + jnp.sum(right**2, axis=1)
    return jnp.maximum(norms - 2 * matmul(left, right.T), 0)


def _kernels(squares: Array | np.ndarray, widths: Array | np.ndarray) -> list[Array | np.ndarray]:
    return [(1 / (1 + squares / width)) ** 4 for width in widths]


@jax.jit
def _row_scores(key: Array, state: TrainState, rows: Array, widths: Array, weights: Array) -> Array:
    noise_key, network_key = jax.random.split(key)
    samples = state.generator.evaluate(network_key, state.noise(noise_key, 2 * _SAMPLES))
    samples = jnp.arcsinh(samples.reshape(len(samples), -1) / 3)

    def similarity(left: Array, right: Array) -> Array:
        kernels = _kernels(_squared_distances(left, right), widths)
        return weights @ jnp.stack([kernel.mean(axis=1) for kernel in kernels])

    return similarity(samples[:_SAMPLES], samples[_SAMPLES:]).mean() - 2 * similarity(rows, samples)


class Improvement:
    """Scores a state against the first one that it saw, which scores 0. Lower is better.

    Attributes:
        scores: Gives a state's score on each of several independent held-out parts.
        margin: The standard errors to add, so that noise alone does not replace a good start.
    """

    def __init__(self, scores: Callable[[TrainState], ArrayLike], margin: float) -> None:
        self.scores, self.margin = scores, margin
        self._first: np.ndarray | None = None

    def __call__(self, state: TrainState) -> float:
        scores = np.asarray(self.scores(state))
        if self._first is None:
            self._first = scores
        changes = scores - self._first
        return float(changes.mean() + self.margin * changes.std() / np.sqrt(len(changes)))


def kernel_score(key: Array, rows: np.ndarray) -> Improvement:
    """Scores an unconditional generator on held-out rows."""
    # The asinh tames heavy tails and is nearly linear on normal scores.
    rows = np.arcsinh(rows.reshape(len(rows), -1) / 3)
    few = rows[:512]
    norms = np.sum(few**2, axis=1)
    squares = (norms[:, None] + norms - 2 * few @ few.T)[np.triu_indices(len(few), 1)].clip(0)
    widths = np.maximum(np.quantile(squares, _WIDTH_QUANTILES), 1e-6)
    weights = 1 / np.mean(_kernels(squares, widths), axis=1)
    return Improvement(lambda state: _row_scores(key, state, rows, widths, weights), margin=2)


@jax.jit
def _sliced_crps(key: Array, state: TrainState, rows: Array, features: Array) -> Array:
    draw_key, direction_key = jax.random.split(key)
    rows = rows.reshape(len(rows), -1)
    draws = state.sample(draw_key, _DRAWS, features).reshape(len(rows), _DRAWS, -1)
    if rows.shape[1] > 1:
        directions = jax.random.normal(direction_key, (rows.shape[1], 16)) / rows.shape[1] ** 0.5
        draws, rows = draws @ directions, rows @ directions
    return cell_crps(draws, rows).mean(axis=1)


def crps_score(key: Array, rows: np.ndarray, features: np.ndarray) -> Improvement:
    """Scores a conditional generator on held-out rows and their contexts."""
    return Improvement(lambda state: _sliced_crps(key, state, rows, features), margin=0.5)


def split_rows(rng: np.random.Generator, n: int, share: float) -> tuple[np.ndarray, np.ndarray]:
    """Returns the indices of the rows to train on and of those to hold out."""
    if not 0 <= share <= 0.5:
        raise ValueError(f"held_out must be a share between 0 and 0.5, got {share!r}.")
    count = min(int(n * share), _MOST_ROWS)
    held, used = np.split(rng.permutation(n), [count if count > 1 else 0])
    return used, held
