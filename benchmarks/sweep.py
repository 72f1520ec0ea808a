"""The public functions through each way of calling them, at a small and a large size.

"vmapped" is a jitted call on four inputs, for each input.
"""

import functools
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np

import isl_jax as isl
from benchmarks.harness import Benchmark, Scores, timed, typical_seconds
from isl_jax.training.matching import parameter_names

KEY, DIM, K = jax.random.key(0), 5, 8
# The part of `(n, K, DIM)` draws that each function takes.
POOL, COLUMN, DRAWS, COLUMN_DRAWS = np.s_[:, 0], np.s_[:, 0, 0], np.s_[:], np.s_[..., 0]
LOSSES = {
    isl.isl_loss: COLUMN,
    isl.marginal_isl_loss: POOL,
    isl.sliced_isl_loss: POOL,
    isl.surrogate_loss: COLUMN_DRAWS,
    isl.marginal_surrogate_loss: DRAWS,
    isl.sliced_surrogate_loss: DRAWS,
    isl.crps_loss: DRAWS,
    isl.energy_score: DRAWS,
    isl.conditional_isl_loss: DRAWS,
    isl.crps_isl_loss: DRAWS,
    isl.hard_ranks: COLUMN_DRAWS,
    isl.rank_histogram: COLUMN_DRAWS,
    isl.rank_discrepancy: COLUMN_DRAWS,
    isl.uniformity_test: COLUMN_DRAWS,
}
IMPORT = """
import time, jax, flax.linen, optax
started = time.perf_counter()
import isl_jax
print(time.perf_counter() - started)
"""


def array_function(function: Callable[..., Any], n: int, seconds: float, seed: int) -> Scores:
    rng, names, cut = np.random.default_rng(seed), parameter_names(function), LOSSES[function]
    draws, data = rng.normal(size=(n, K, DIM))[cut], rng.normal(size=(n, DIM))
    arrays = [draws, data[:, 0] if cut in (COLUMN, COLUMN_DRAWS) else data]
    arrays = jax.device_put(arrays + [data] * ("context" in names))
    call = functools.partial(function, KEY) if names[0] == "key" else function
    four = [jax.numpy.stack([array] * 4) for array in arrays]
    first = timed(call, *arrays)[1]
    ways = (call, arrays), (jax.jit(call), arrays), (jax.jit(jax.vmap(call)), four)
    eager, jitted, mapped = (
        1000 * typical_seconds(functools.partial(way, *inputs), seconds) for way, inputs in ways
    )
    return {
        "first call, s": first,
        "eager, ms": eager,
        "jitted, ms": jitted,
        "eager over jitted": eager / jitted,
        "vmapped, ms": mapped / 4,
    }


def twice(call: Callable[[int], Any], seed: int) -> Scores:
    """Calls with one data set, then with another of the same shape."""
    compiled = []

    def record(event: str, *_: Any, **__: Any) -> None:
        compiled.append(event.endswith("backend_compile_duration"))

    first = timed(call, seed)[1]
    jax.monitoring.register_event_duration_secs_listener(record)
    second = timed(call, seed + 1)[1]
    jax.monitoring.unregister_event_duration_listener(record)
    return {
        "first call, s": first,
        "second call, s": second,
        "second's compilations": sum(compiled),
    }


def host_calls(n: int, folder: Path, options: dict[str, Any]) -> dict[str, Callable[[int], Any]]:
    """Each takes a seed. The later ones use what the fits before them made."""
    made: dict[str, Any] = {}

    @functools.cache
    def table(seed: int) -> np.ndarray:
        rng = np.random.default_rng(seed)
        return np.round(rng.gamma(2, size=(n, DIM)).cumsum(axis=1), 2)

    @functools.cache
    def draws(seed: int) -> np.ndarray:
        return np.random.default_rng(seed).normal(size=(n, K, DIM))

    def series(seed: int) -> np.ndarray:
        return table(seed)[:, :2] + 5 * np.sin(np.arange(n) / 4)[:, None]

    def keep(name: str, fit: Callable[..., Any], *args: Any, **more: Any) -> None:
        made[name] = fit(KEY, *args, progress=False, **options, **more)

    pair = (isl.ks_distance, isl.quantile_mae, isl.quantile_ratios, isl.ccdf_area)
    calls = {
        "fit": lambda s: keep("model", isl.fit, table(s)),
        "sample, n rows": lambda s: made["model"].sample(KEY, n),
        "fine_tune": lambda s: keep("tuned", isl.fine_tune, made["model"], table(s)),
        "save": lambda s: made["model"].save(folder / "model"),
        "load": lambda s: isl.load(folder / "model"),
        "fit, with a context": lambda s: keep(
            "given", isl.fit, table(s)[:, 0], context=table(s)[:, 1:]
        ),
        "sample, 20 for n contexts": lambda s: made["given"].sample(
            KEY, 20, context=table(s)[:, 1:]
        ),
        "fit_forecaster": lambda s: keep("forecaster", isl.fit_forecaster, series(s), horizon=24),
        "forecast, 1,000 paths": lambda s: made["forecaster"].sample(KEY, series(s), 1000),
        "forecast, quantiles": lambda s: made["forecaster"].quantiles(KEY, series(s)),
        "backtest": lambda s: made["forecaster"].backtest(KEY, series(s)),
        "four scores of a column": lambda s: [f(table(0)[:, 0], table(1)[:, 0]) for f in pair],
        "estimate_tail": lambda s: isl.estimate_tail(table(s)[:, 0]),
        "novelty": lambda s: isl.novelty(table(0), table(1), table(2)),
    }
    for score in (isl.kl_divergence, isl.js_divergence, isl.classifier_accuracy):
        calls[score.__name__] = lambda s, score=score: score(table(0), table(1))
    scores = (isl.crps, isl.coverage, isl.quantile_loss, isl.mse, isl.mae)
    return calls | {"five scores of draws": lambda s: [f(draws(0), table(0)) for f in scores]}


def import_time(seed: int) -> Scores:
    return {"first call, s": float(subprocess.check_output([sys.executable, "-c", IMPORT]))}


def main() -> None:
    with Benchmark("sweep", __doc__, seeds=1) as bench, tempfile.TemporaryDirectory() as folder:
        seconds = bench.setting("seconds for each timing", 0.2, 0.0)
        for function in bench.cases(list(LOSSES)):
            for n in bench.cases((300, 7000)):
                run = functools.partial(array_function, function, n, seconds)
                bench.run("arrays", {"function": function.__name__, "rows": f"{n:,}"}, run)
        options = bench.setting("options", {}, {"steps": 0})
        for n in bench.cases((700, 150_000)):
            for name, call in host_calls(n, Path(folder), options).items():
                bench.run("host", {"call": name, "n": f"{n:,}"}, functools.partial(twice, call))
        bench.run("host", {"call": "import, after JAX, Flax and Optax"}, import_time)


if __name__ == "__main__":
    main()
