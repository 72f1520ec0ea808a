"""Quality against time for whole fits, compilation included, and the time to draw samples.

Each point is a run of its own, with its own schedule. flowjax has its best preprocessing.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.figure import Figure

import isl_jax as isl
from benchmarks import datasets, peers
from benchmarks.harness import Benchmark, Scores, keys, timed
from isl_jax.stats.targets import Target

Halves = tuple[np.ndarray, np.ndarray]


class Task(NamedTuple):
    halves: Callable[[], Halves]
    score_name: str
    score: Callable[[np.ndarray, np.ndarray], float]
    preprocessing: str


def planar(target: Target, n: int) -> Task:
    def halves() -> Halves:
        return tuple(np.split(np.asarray(target.sample(keys(0)[0], 2 * n), float), 2))

    return Task(halves, "KL(model, data)", isl.kl_divergence, "standardised")


def real(name: str, score_name: str, score: Callable[..., float]) -> Task:
    return Task(functools.partial(datasets.halves, name), score_name, score, "normal scores")


def measure(task: Task, fit: peers.Fitter, drawn: int, seed: int) -> Scores:
    (train, test), (_, fit_key, sample_key) = task.halves(), keys(seed)
    sample, seconds = timed(fit, fit_key, train)
    scores = {"score": task.score(sample(sample_key, len(test)), test), "seconds": seconds}
    if not drawn:
        return scores
    # In parts, as a flow's memory grows with the draw. The first compiles.
    times = [timed(sample, key, drawn // 10)[1] for key in keys(seed, 11)]
    return scores | {"10⁶ samples, s": sum(times[1:])}


def curves(bench: Benchmark, tasks: dict[str, Task]) -> Figure:
    size = 3.4 * len(tasks), 3
    figure, axes = plt.subplots(1, len(tasks), figsize=size, layout="constrained", squeeze=False)
    for ax, (name, task) in zip(axes[0], tasks.items(), strict=True):
        for method in ("fit", "flowjax"):
            rows = [
                r for r in bench.summaries("fits") if (r["data"], r["method"]) == (name, method)
            ]
            ax.plot([r["seconds"] for r in rows], [r["score"] for r in rows], "o-", label=method)
        ax.set(title=name, xlabel="seconds", ylabel=task.score_name, xlim=(0, None))
    axes[0, 0].legend()
    return figure


def main() -> None:
    with Benchmark("fit_speed", __doc__, seeds=1) as bench:
        n, drawn = bench.setting("points", 20_000, 500), bench.setting("drawn", 10**6, 100)
        budgets = {
            "fit": (peers.ours, bench.setting("steps of fit", (0, None), (0,))),
            "flowjax": (peers.flow, bench.setting("steps of flowjax", (600, 2000, 6000), (5,))),
        }
        tasks = {
            "ring": planar(isl.targets.ring(), n),
            "grid": planar(isl.targets.grid(), n),
            "housing": real("housing", "classifier accuracy", isl.classifier_accuracy),
            "keystrokes": real("keystrokes subset", "KS", isl.ks_distance),
        }
        tasks = dict(bench.cases(list(tasks.items())))
        for name, task in tasks.items():
            for method, (fitter, counts) in budgets.items():
                given = [task.preprocessing] if method == "flowjax" else []
                for steps in counts:
                    fit, is_last = fitter(*given, steps=steps), steps == counts[-1]
                    shown = "default" if steps is None else str(steps)
                    labels = {"data": name, "method": method, "most steps": shown}
                    bench.run(
                        "fits", labels, functools.partial(measure, task, fit, drawn * is_last)
                    )
        bench.save_figure(curves(bench, tasks), "fit_speed")


if __name__ == "__main__":
    main()
