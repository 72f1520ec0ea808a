"""The methods that the heavy-tail benchmarks compare."""

import jax
import numpy as np

import isl_jax as isl
from benchmarks import peers
from benchmarks.peers import Fitter, Sampler


def pareto_isl(steps: int | None) -> Fitter:
    """The paper's Pareto-ISL: a ReLU network on GPD noise with Hill's index, and no column map."""

    def fit(key: jax.Array, rows: np.ndarray) -> Sampler:
        return peers.ours(
            noise=isl.GeneralizedPareto.matching(rows), column_map="standardize", steps=steps
        )(key, rows)

    return fit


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
