"""Short series with only the horizon given: CRPS against seasonal naive's error, and coverage.

Each row fits 20 independent series of 300 steps and scores the 24 steps after each.
"""

import functools
from collections.abc import Callable

import matplotlib.pyplot as plt
import numpy as np
import scipy

import isl_jax as isl
from benchmarks.harness import Benchmark, Scores, keys, timed

LENGTH, HORIZON, PERIOD = 300, 24, 12
TIME = np.arange(LENGTH + HORIZON)
Maker = Callable[[np.random.Generator], np.ndarray]


def cycle(rng: np.random.Generator) -> np.ndarray:
    angle = 2 * np.pi * TIME / PERIOD + rng.uniform(0, 7)
    return np.sin(angle) + 0.4 * np.cos(2 * angle)


def noise(rng: np.random.Generator, memory: float = 0.0) -> np.ndarray:
    return scipy.signal.lfilter([1], [1, -memory], rng.normal(size=len(TIME)))


SERIES: dict[str, Maker] = {
    "season": lambda rng: 3 * cycle(rng) + noise(rng),
    "season and trend": lambda rng: 100 + 0.2 * TIME + 5 * cycle(rng) + noise(rng),
    "season and AR(1)": lambda rng: 3 * cycle(rng) + noise(rng, 0.8),
    "growing season": lambda rng: 50 * np.exp(TIME / 120 + 0.2 * cycle(rng) + 0.04 * noise(rng)),
    "trend": lambda rng: 0.5 * TIME + noise(rng),
    "random walk with drift": lambda rng: 0.3 * TIME + noise(rng, 1.0),
    "seasonal counts": lambda rng: rng.poisson(np.exp(0.3 + cycle(rng))).astype(float),
}


def forecast(make: Maker, seed: int) -> tuple[np.ndarray, np.ndarray, float]:
    series, (_, fit_key, sample_key) = make(np.random.default_rng(seed)), keys(seed)
    forecaster, seconds = timed(isl.fit_forecaster, fit_key, series[:LENGTH], horizon=HORIZON)
    return series, forecaster.sample(sample_key, series[:LENGTH], 500), seconds


def measure(make: Maker, count: int, seed: int) -> Scores:
    series, paths, seconds = map(
        np.array, zip(*(forecast(make, seed * count + i) for i in range(count)), strict=True)
    )
    future, naive = series[:, LENGTH:], series[:, LENGTH - PERIOD + np.arange(HORIZON) % PERIOD]
    return {
        "CRPS over naive's error": isl.crps(paths, future) / np.abs(naive - future).mean(),
        "90% coverage": isl.coverage(paths, future),
        "of the horizon's mean": isl.coverage(paths.mean(axis=2), future.mean(axis=1)),
        "seconds": seconds[0],
    }


def main() -> None:
    with Benchmark("short_series", __doc__, seeds=3) as bench:
        count = bench.setting("series", 20, 2)
        figure, axes = plt.subplots(2, 4, figsize=(16, 6), layout="constrained")
        for ax, (name, make) in zip(axes.flat, bench.cases(list(SERIES.items())), strict=False):
            bench.run("scores", {"series": name}, functools.partial(measure, make, count))
            series, paths, _ = forecast(make, 0)
            isl.plot.fan(paths, series[:LENGTH], series[LENGTH:], ax=ax)
            ax.set_title(name)
            ax.get_legend().set_visible(name == "trend")
        axes.flat[-1].remove()
        bench.save_figure(figure, "short_series")


if __name__ == "__main__":
    main()
