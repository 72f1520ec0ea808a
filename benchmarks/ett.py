"""Table 8's data under the standard protocol: 12/4/4 months, z-scores from the training months.

Nothing is fitted to the validation months, which only choose among states and maps. Every test
window is scored, except for the paper's model, whose roll-outs start at every 29th.
"""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view

import isl_jax as isl
from benchmarks import datasets
from benchmarks.harness import Benchmark, Scores, keys, timed
from benchmarks.joint_methods import PAPER_LOSS

SETS, HORIZONS = ("ETTh1", "ETTh2", "ETTm1", "ETTm2"), (96, 192, 336, 720)
# MSE from the README of github.com/VEWOXIC/FITS, rerun there without dropping the last test batch.
QUOTED = {
    "PatchTST (quoted)": [
        [0.385, 0.413, 0.440, 0.456],
        [0.274, 0.338, 0.367, 0.391],
        [0.292, 0.330, 0.365, 0.419],
        [0.163, 0.219, 0.276, 0.368],
    ],
    "FITS (quoted)": [
        [0.375, 0.407, 0.430, 0.427],
        [0.271, 0.331, 0.354, 0.378],
        [0.309, 0.338, 0.366, 0.414],
        [0.163, 0.217, 0.268, 0.349],
    ],
}


class Split(NamedTuple):
    """A data set, cut at the end of its test months."""

    frame: pd.DataFrame
    day: int
    lookback: int
    train_end: int
    test_start: int

    @property
    def std(self) -> np.ndarray:
        return self.frame[: self.train_end].to_numpy().std(axis=0)

    def windows(self, start: int, end: int | None, horizon: int) -> np.ndarray:
        """`(channels, n, lookback + horizon)` z-scores, for forecasts from `start` to `end`."""
        values = (self.frame[start - self.lookback : end].to_numpy() / self.std).astype(np.float32)
        return sliding_window_view(values.T, self.lookback + horizon, axis=1)


@functools.cache
def split(name: str) -> Split:
    if name == "generated":
        walk = np.random.default_rng(0).normal(size=(1400, 2)).cumsum(axis=0)
        return Split(
            pd.DataFrame(walk, pd.date_range("2020", periods=1400, freq="h")), 24, 48, 900, 1200
        )
    day, lookback = (96, 720) if "m" in name else (24, 336)
    frame = datasets.read_csv(f"{name}.csv", index_col=0, parse_dates=True)
    return Split(frame[: 600 * day], day, lookback, 360 * day, 480 * day)


Method = Callable[[str, int, int], Scores]


def point_errors(windows: np.ndarray, weights: np.ndarray) -> dict[str, float]:
    """Scores the forecast `window @ weights`, whose CRPS is its absolute error."""
    sums, lookback = np.zeros(2), len(weights)
    for channel in windows:
        errors = np.ascontiguousarray(channel[:, :lookback]) @ weights - channel[:, lookback:]
        sums += np.mean(errors**2), np.mean(np.abs(errors))
    mse, mae = sums / len(windows)
    return {"MSE": mse, "MAE": mae, "CRPS": mae}


def naive(is_seasonal: bool, name: str, horizon: int, seed: int) -> Scores:
    data = split(name)
    period = data.day if is_seasonal else 1
    weights = np.eye(data.lookback, dtype=np.float32)[:, np.arange(horizon) % period - period]
    return point_errors(data.windows(data.test_start, None, horizon), weights)


def ridge(name: str, horizon: int, seed: int) -> Scores:
    """One map for all channels, on windows less their mean."""
    data = split(name)
    size, products = data.lookback, 0.0
    for channel in data.windows(size, data.train_end, horizon):
        rows = channel - channel[:, :size].mean(axis=1, keepdims=True)
        products += rows[:, :size].T @ rows / len(rows) / data.frame.shape[1]
    maps = []
    for penalty in (0.01, 0.1, 1, 10):
        slopes = np.linalg.solve(products[:, :size] + penalty * np.eye(size), products[:, size:])
        maps.append(np.float32(slopes - slopes.mean(axis=0) + 1 / size))
    checks = data.windows(data.train_end, data.test_start, horizon)[:, ::5]
    best = min(maps, key=lambda weights: point_errors(checks, weights)["MSE"])
    return point_errors(data.windows(data.test_start, None, horizon), best)


def fitted(data: Split, horizon: int, seed: int, **options: Any) -> tuple[isl.Forecaster, float]:
    defaults = {"lookback": data.lookback, "held_out": data.test_start - data.train_end}
    known, options = data.frame[: data.test_start], defaults | options
    return timed(
        isl.fit_forecaster,
        keys(seed)[1],
        known,
        horizon=horizon,
        refit=False,
        progress=False,
        **options,
    )


def scored(forecaster: isl.Forecaster, data: Split, seed: int, stride: int = 1) -> dict[str, float]:
    key, horizon = keys(seed)[2], forecaster.horizon
    test = forecaster.backtest(key, data.frame, start=data.test_start, stride=stride, n=30)
    covered = []
    for origin in np.linspace(data.test_start, len(data.frame) - horizon, 40).astype(int):
        means = forecaster.sample(key, data.frame[:origin], 64).mean(axis=1)
        covered.append(isl.coverage([means], [data.frame[origin : origin + horizon].mean()]))
    return {
        "MSE": np.mean(test.mse / data.std**2),
        "MAE": np.mean(test.mae / data.std),
        "CRPS": np.mean(test.crps / data.std),
        "90% coverage": test.coverage[0.9].mean(),
        "of the horizon's mean": np.mean(covered),
    }


def direct(name: str, horizon: int, seed: int, **options: Any) -> Scores:
    forecaster, seconds = fitted(split(name), horizon, seed, **options)
    return scored(forecaster, split(name), seed) | {"seconds a cell": seconds}


def paper(**options: Any) -> Method:
    """One fit serves every horizon, as the model is trained on single steps."""

    @functools.cache
    def fit(name: str, seed: int) -> tuple[isl.Forecaster, float]:
        return fitted(split(name), 1, seed, design="paper", lookback=48, **options)

    def method(name: str, horizon: int, seed: int) -> Scores:
        forecaster, seconds = fit(name, seed)
        design = dataclasses.replace(forecaster.design, horizon=horizon)
        longer = dataclasses.replace(forecaster, design=design)
        return scored(longer, split(name), seed, stride=29) | {"seconds a cell": seconds}

    return method


def by_horizon(method: Method, name: str, horizons: tuple[int, ...], seed: int) -> Scores:
    cells = {horizon: method(name, horizon, seed) for horizon in horizons}
    return {
        f"{score} {horizon}": cell[score]
        for score in ("MSE", "CRPS")
        for horizon, cell in cells.items()
        if score in cell
    }


def overall(method: Method, names: list[str], horizons: tuple[int, ...], seed: int) -> Scores:
    cells = pd.DataFrame([method(name, horizon, seed) for name in names for horizon in horizons])
    scores = dict(cells.mean())
    if "90% coverage" in cells:
        scores |= {
            "lowest cell": cells["90% coverage"].min(),
            "highest cell": cells["90% coverage"].max(),
        }
    return scores


def bare(name: str, seed: int, **options: Any) -> Scores:
    """A plain array of the training months, with nothing given but the horizon and the lookback."""
    data = split(name)
    data = data._replace(frame=data.frame.reset_index(drop=True))
    train = data.frame[: data.train_end].to_numpy()
    sizes = {"horizon": 96, "lookback": data.lookback}
    forecaster, seconds = timed(
        isl.fit_forecaster, keys(seed)[1], train, progress=False, **sizes, **options
    )
    return scored(forecaster, data, seed) | {"seconds": seconds}


def main() -> None:
    with Benchmark("ett", __doc__, seeds=3) as bench:
        names, horizons = bench.setting("data", list(SETS), ["generated"]), bench.cases(HORIZONS)
        short = bench.setting("options", {}, {"steps": 10})
        methods: dict[str, Method] = {
            "default": functools.partial(direct, **short),
            "zero steps": functools.partial(direct, steps=0),
            "CRPS alone": functools.partial(direct, loss=isl.crps_loss, **short),
            "ridge": ridge,
            "seasonal naive": functools.partial(naive, True),
            "repeat last": functools.partial(naive, False),
            "ISL-M": paper(**short),
        }
        for count in bench.cases([7, 10, 20]):
            methods[f"ISL-S{count}"] = paper(
                loss=PAPER_LOSS, projections=isl.Sphere(count), **short
            )
        for source, table in () if bench.quick else QUOTED.items():
            methods[source] = lambda name, horizon, _, table=table: {
                "MSE": table[SETS.index(name)][HORIZONS.index(horizon)]
            }
        for label, method in methods.items():
            method, peer = functools.cache(method), label != "default"
            for name in names:
                run = functools.partial(by_horizon, method, name, horizons)
                bench.run("cells", {"data": name, "method": label}, run, peer=peer)
            run = functools.partial(overall, method, names, horizons)
            bench.run("overall", {"method": label}, run, peer=peer)
        for name in names[:2]:
            bench.run("bare", {"data": name}, functools.partial(bare, name, **short), peer=True)

        if bench.wants("figure"):
            data, key = split(names[0]), keys(0)[2]
            forecaster, _ = fitted(data, 96, 0, **short)
            figure, axes = plt.subplots(1, 3, figsize=(15, 3.6), layout="constrained")
            history, future = data.frame[: data.test_start], data.frame[data.test_start :][:96]
            for ax, channel in zip(axes, (0, -1), strict=False):
                isl.plot.fan(
                    forecaster.sample(key, history, 500), history, future, channel=channel, ax=ax
                )
                ax.set_title(f"{names[0]}, {data.frame.columns[channel]}")
            origins = range(data.test_start, len(data.frame) - 96, 29)
            draws = [forecaster.sample(key, data.frame[:origin], 19) for origin in origins]
            isl.plot.ranks(key, draws, [data.frame[origin:][:96] for origin in origins], ax=axes[2])
            bench.save_figure(figure, "ett")


if __name__ == "__main__":
    main()
