"""One small model of each kind. Run as a script, it writes the files of a new format version."""

import sys
from pathlib import Path

import jax
import numpy as np
import pandas as pd

import isl_jax as isl

KEY = jax.random.key(0)
NORMALS = np.random.default_rng(0).normal(size=(120, 2))
TABLE = pd.DataFrame({"claim": np.exp(2 * NORMALS[:, 0]), "count": NORMALS.sum(axis=1).round()})
SERIES = TABLE.set_index(pd.date_range("2020", periods=120))
IMAGES = np.random.default_rng(0).integers(256, size=(20, 4, 4))
FEW = {"steps": 2, "held_out": 0, "progress": False}
SIZES = {"horizon": 3, "lookback": 4}


def tuned():
    noise = isl.NoiseMixture([isl.GeneralizedPareto((0.5, 0.0)), isl.Uniform(2), isl.LogNormal(2)])
    model = isl.fit(KEY, TABLE, generator=isl.MLP(2, (4,), jax.nn.tanh), noise=noise, steps=0)
    return isl.fine_tune(KEY, model, TABLE, isl_weight=0, **FEW)


KINDS = {
    "column": lambda: isl.fit(KEY, TABLE["claim"]),
    "table": lambda: isl.fit(KEY, TABLE, steps=0),
    "tuned": tuned,
    "conditional": lambda: isl.fit(
        KEY, NORMALS @ [5, 1], context=NORMALS[:, :1], loss=isl.crps_loss, **FEW
    ),
    "images": lambda: isl.fit(
        KEY, IMAGES, generator=isl.DCGANGenerator((4, 4), 2), noise=2, steps=0
    ),
    "direct": lambda: isl.fit_forecaster(KEY, SERIES, loss=isl.crps_loss, **SIZES, **FEW),
    "recurrent": lambda: isl.fit_forecaster(KEY, SERIES, design="recurrent", steps=0, **SIZES),
    "paper": lambda: isl.fit_forecaster(KEY, SERIES, design="paper", steps=0, **SIZES),
}


def draw(fitted, n=4):
    if isinstance(fitted, isl.Forecaster):
        return fitted.sample(KEY, SERIES, n)
    return (
        fitted.sample(KEY, n, context=[[0.5]])[0] if fitted.conditioning else fitted.sample(KEY, n)
    )


def quartiles(fitted):
    """Unlike samples, these do not depend on how a JAX version draws random numbers."""
    return np.quantile(draw(fitted, 20_000), [0.25, 0.5, 0.75], axis=0)


def shift(params, noise):
    return params + noise


def gap(samples, data):
    return (samples.mean() - data.mean()) ** 2


def small_state():
    return isl.init(KEY, shift, 1, params=np.float32(0), loss=gap)


def small_run(**options):
    return isl.train(
        KEY, small_state(), NORMALS[:, 0] + 5, check_every=5, progress=False, **options
    )


if __name__ == "__main__":
    folder, expected = Path(sys.argv[1]), {}
    for kind, make in KINDS.items():
        (fitted := make()).save(folder / f"{kind}.isl")
        expected[kind] = quartiles(fitted)
    state = small_run(steps=10, checkpoint=folder / "checkpoint.isl").state
    isl.save_state(folder / "state.isl", state)
    np.savez(folder / "expected.npz", params=state.params, **expected)
