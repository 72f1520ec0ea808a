"""Which losses find the conditional law? CRPS on fresh rows, over the true law's.

"coverage" is that of the central 99% interval.
"""

import functools
from collections.abc import Callable

import numpy as np
import scipy

import isl_jax as isl
from benchmarks.harness import Benchmark, Scores, keys, timed

# A task returns (n, ...) contexts, and a function that draws (rows, m) values from the true law.
Law = Callable[[slice, int], np.ndarray]
Task = Callable[[np.random.Generator, int], tuple[np.ndarray, np.ndarray, Law]]
GARCH_LAGS = 16


def autoregressive(noise: Callable[[np.random.Generator, tuple[int, ...]], np.ndarray]) -> Task:
    def task(rng: np.random.Generator, n: int) -> tuple[np.ndarray, np.ndarray, Law]:
        series = scipy.signal.lfilter([1], [1, -0.9], noise(rng, (n + 101,)))[100:]
        x = series[:-1, None]
        return x, series[1:], lambda rows, m: 0.9 * x[rows] + noise(rng, (len(x[rows]), m))

    return task


def garch(rng: np.random.Generator, n: int) -> tuple[np.ndarray, np.ndarray, Law]:
    series, variances = rng.normal(size=n + GARCH_LAGS), np.ones(n + GARCH_LAGS)
    for t in range(1, len(series)):
        variances[t] = 0.05 + 0.2 * series[t - 1] ** 2 + 0.75 * variances[t - 1]
        series[t] *= variances[t] ** 0.5
    x = np.lib.stride_tricks.sliding_window_view(series[:-1], GARCH_LAGS)
    scale = variances[GARCH_LAGS:, None] ** 0.5
    return x, series[GARCH_LAGS:], lambda rows, m: scale[rows] * rng.normal(size=(len(x[rows]), m))


def regression(dim: int, draw: Callable[..., np.ndarray]) -> Task:
    def task(rng: np.random.Generator, n: int) -> tuple[np.ndarray, np.ndarray, Law]:
        x = rng.uniform(-2, 2, (n, dim))
        signal = x.sum(axis=1, keepdims=True) / dim**0.5

        def law(rows: slice, m: int) -> np.ndarray:
            return draw(rng, signal[rows], (len(signal[rows]), m))

        return x, law(slice(None), 1)[:, 0], law

    return task


def bimodal(rng: np.random.Generator, x: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    return np.sin(2 * x) + rng.choice([-1, 1], shape) * (0.5 + x / 4) + rng.normal(0, 0.1, shape)


TASKS = {
    "AR(1)": autoregressive(lambda rng, shape: rng.normal(size=shape)),
    "GARCH": garch,
    "bimodal": regression(1, bimodal),
    "bimodal, 8-D context": regression(8, bimodal),
    "Student t₂ noise": regression(
        1, lambda rng, x, shape: 3 * np.sin(2 * x) + rng.standard_t(2, shape)
    ),
    "AR(1), Student t₂ noise": autoregressive(lambda rng, shape: rng.standard_t(2, shape)),
    "400-fold scale": regression(1, lambda rng, x, shape: 20 ** (x / 2) * rng.normal(size=shape)),
}
LOSSES = {
    "default: both": {},
    "conditional ISL": {"loss": isl.conditional_isl_loss},
    "fair CRPS": {"loss": isl.crps_loss},
    "the paper's pooled loss": {
        "loss": functools.partial(isl.surrogate_loss, width=0.4),
        "k": 10,
        "held_out": 0,
    },
    "zero steps": {"steps": 0},
}


def measure(task: Task, n: int, options: dict | None, seed: int) -> Scores:
    x, y, law = task(np.random.default_rng(seed), 2 * n)
    (_, fit_key, sample_key), train, test, draws = keys(seed), slice(n), slice(n, None), 200
    if options is None:
        model, seconds = timed(isl.fit, fit_key, y[train])
        samples = model.sample(sample_key, n * draws).reshape(n, draws)
    else:
        model, seconds = timed(
            isl.fit, fit_key, y[train], context=x[train], progress=False, **options
        )
        samples = model.sample(sample_key, draws, context=x[test])
    return {
        "CRPS ratio": isl.crps(samples, y[test]) / isl.crps(law(test, draws), y[test]),
        "coverage": isl.coverage(samples, y[test], 0.99),
        "seconds": seconds,
    }


def main() -> None:
    with Benchmark("identification", __doc__, seeds=3) as bench:
        n = bench.setting("rows", 20_000, 500)
        short = bench.setting("options", {}, {"steps": 10})
        methods = {name: short | options for name, options in LOSSES.items()}
        for name, task in bench.cases(list(TASKS.items())):
            for method, options in (methods | {"ignore the context": None}).items():
                run = functools.partial(measure, task, n, options)
                labels = {"task": name, "loss": method}
                bench.run(
                    "crps", labels, run, peer=method not in ("default: both", "conditional ISL")
                )


if __name__ == "__main__":
    main()
