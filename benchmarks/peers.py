"""Other ways to fit a table. Each is `fit(key, rows) -> sample`, with `sample(key, n) -> rows`."""

from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from flowjax import bijections, distributions, flows
from flowjax.train import fit_to_data
from ott.tools.sliced import sliced_wasserstein
from scipy.special import ndtr, ndtri
from sklearn.mixture import GaussianMixture

import isl_jax as isl
from isl_jax.models.model import host_rng

Sampler = Callable[[jax.Array, int], np.ndarray]
Fitter = Callable[[jax.Array, np.ndarray], Sampler]
Preprocessed = tuple[np.ndarray, Callable[[np.ndarray], np.ndarray]]


def standardised(rows: np.ndarray) -> Preprocessed:
    """Returns the mapped rows and the way back."""
    mean, std = rows.mean(axis=0), rows.std(axis=0)
    return (rows - mean) / std, lambda z: z * std + mean


def asinh(rows: np.ndarray) -> Preprocessed:
    """Like `standardised`, after taming the tails."""
    centre = np.median(rows, axis=0)
    scale = np.subtract(*np.quantile(rows, [0.84, 0.16], axis=0)) / 2
    mapped, back = standardised(np.arcsinh((rows - centre) / scale))
    return mapped, lambda z: np.sinh(back(z)) * scale + centre


def normal_scores(rows: np.ndarray) -> Preprocessed:
    """Like `standardised`, through each column's ranks, with ties broken at random."""
    n, ordered = len(rows), np.sort(rows, axis=0)
    order = np.lexsort((np.random.default_rng(0).random(rows.T.shape), rows.T))

    def back(z: np.ndarray) -> np.ndarray:
        pairs = zip(z.T, ordered.T, strict=True)
        return np.column_stack(
            [np.interp(ndtr(own) * n - 0.5, np.arange(n), x) for own, x in pairs]
        )

    return ndtri((np.argsort(order).T + 0.5) / n), back


PREPROCESSING = {"standardised": standardised, "asinh": asinh, "normal scores": normal_scores}


def gaussian_copula(key: jax.Array, rows: np.ndarray) -> Sampler:
    """A Gaussian on normal scores."""
    scores, back = normal_scores(rows)
    mean, covariance = np.zeros(rows.shape[1]), np.corrcoef(scores.T)
    return lambda key, n: back(host_rng(key).multivariate_normal(mean, covariance, n))


def gaussian_mixture(preprocessing: str) -> Fitter:
    """scikit-learn's mixture, with its size chosen by BIC."""

    def fit(key: jax.Array, rows: np.ndarray) -> Sampler:
        mapped, back = PREPROCESSING[preprocessing](rows)
        seed = int(host_rng(key).integers(2**31))
        sizes = [size for size in (1, 2, 3, 5, 8, 12, 18, 25, 35, 50) if size <= len(rows) / 10]
        fits = [GaussianMixture(size, random_state=seed).fit(mapped) for size in sizes]
        best = min(fits, key=lambda mixture: mixture.bic(mapped))
        return lambda key, n: back(host_rng(key).permutation(best.sample(n)[0]))

    return fit


def flow(preprocessing: str, *, spline: bool = True, steps: int = 6000) -> Fitter:
    """A flowjax spline flow, or an affine coupling flow (RealNVP), stopped on held-out rows."""

    def fit(key: jax.Array, rows: np.ndarray) -> Sampler:
        init_key, train_key = jax.random.split(key)
        mapped, back = PREPROCESSING[preprocessing](rows)
        base = distributions.Normal(jnp.zeros(rows.shape[1]))
        if spline:
            knots = bijections.RationalQuadraticSpline(knots=16, interval=4)
            start = flows.masked_autoregressive_flow(
                init_key, base_dist=base, transformer=knots, flow_layers=4
            )
        else:
            start = flows.coupling_flow(init_key, base_dist=base, nn_width=32, nn_depth=2)
        batch = min(256, len(rows) // 10)
        epochs = max(1, round(steps * batch / (0.9 * len(rows))))
        schedule = optax.cosine_decay_schedule(
            3e-3, max(steps, epochs * int(0.9 * len(rows)) // batch)
        )
        fitted, _ = fit_to_data(
            train_key,
            start,
            jnp.asarray(mapped),
            optimizer=optax.chain(optax.clip_by_global_norm(5.0), optax.adam(schedule)),
            max_epochs=epochs,
            max_patience=20,
            batch_size=batch,
            show_progress=False,
        )
        return lambda key, n: back(np.asarray(_draw(fitted, key, n), float))

    return fit


@eqx.filter_jit
def _draw(fitted: Any, key: jax.Array, n: int) -> jax.Array:
    return fitted.sample(key, (n,))


def sliced_wasserstein_loss(
    key: jax.Array, samples: jax.Array, data: jax.Array, slices: int = 16
) -> jax.Array:
    """OTT-JAX's sliced Wasserstein distance, squared."""
    return sliced_wasserstein(samples, data, n_proj=slices, rng=key)[0]


def ours(**options: Any) -> Fitter:
    """`isl.fit` with the given options."""
    return lambda key, rows: isl.fit(key, rows, progress=False, **options).sample
