"""The score that `fit` stops on.

The training loss cannot serve: slices that learn change it as they go. This kernel score is
proper, so the true law beats both a blurred generator and one that has memorised its rows.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from isl_jax.losses.numerics import matmul
from isl_jax.training.state import TrainState

MOST_ROWS = 2048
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


class HeldOutScore:
    """Scores a state against the first one that it saw, which scores 0. Lower is better.

    Two standard errors are added, so that noise alone does not replace a good start.
    """

    def __init__(self, key: Array, rows: np.ndarray) -> None:
        # The asinh tames heavy tails and is nearly linear on normal scores.
        self.key, self.rows = key, np.arcsinh(rows.reshape(len(rows), -1) / 3)
        few = self.rows[:512]
        norms = np.sum(few**2, axis=1)
        squares = (norms[:, None] + norms - 2 * few @ few.T)[np.triu_indices(len(few), 1)].clip(0)
        self.widths = np.maximum(np.quantile(squares, _WIDTH_QUANTILES), 1e-6)
        self.weights = 1 / np.mean(_kernels(squares, self.widths), axis=1)
        self.first: np.ndarray | None = None

    def __call__(self, state: TrainState) -> float:
        scores = np.asarray(_row_scores(self.key, state, self.rows, self.widths, self.weights))
        if self.first is None:
            self.first = scores
        changes = scores - self.first
        return float(changes.mean() + 2 * changes.std() / np.sqrt(len(changes)))
