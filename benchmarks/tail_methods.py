"""The methods that the heavy-tail benchmarks compare."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import isl_jax as isl
from benchmarks import peers
from benchmarks.peers import Fitter, Sampler


def pareto_isl(steps: int | None, **options: Any) -> Fitter:
    """The paper's Pareto-ISL: a ReLU network on GPD noise with Hill's index, and no column map."""

    def fit(key: jax.Array, rows: np.ndarray) -> Sampler:
        return peers.ours(
            noise=isl.GeneralizedPareto.matching(rows),
            column_map="standardize",
            steps=steps,
            **options,
        )(key, rows)

    return fit


def root_energy_distance(samples: jax.Array, data: jax.Array) -> jax.Array:
    """The energy distance under the root of the Euclidean metric, which is finite for ξ < 2."""

    def apart(left: jax.Array, right: jax.Array) -> jax.Array:
        squares = jnp.sum((left[:, None] - right).reshape(len(left), len(right), -1) ** 2, axis=-1)
        return jnp.sum((squares + 1e-8) ** 0.25)

    n = len(samples)
    return 2 * apart(samples, data) / n**2 - apart(samples, samples) / (n * (n - 1))


def pareto_gan(steps: int | None) -> Fitter:
    """Pareto GAN (Huster et al., 2021): the same network and noise, on a root energy distance."""
    return pareto_isl(steps, loss=root_energy_distance, batch_size=256)


def other_noises(dim: int, steps: int | None) -> dict[str, Fitter]:
    """The same network and loss on lighter noise."""
    noises = {
        "uniform": isl.Uniform(dim),
        "normal": isl.Normal(dim),
        "log-normal": isl.LogNormal(dim),
    }
    return {
        f"ISL, {name} noise": peers.ours(noise=noise, column_map="standardize", steps=steps)
        for name, noise in noises.items()
    }
