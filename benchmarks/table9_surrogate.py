"""Table 9 and Figure 8: how closely each loss follows the true rank histogram during training.

The truth is the l1 distance of Q_K from uniform, (K+1) d_K, from 100,000 hard ranks. Both
estimates see 1,000 observations. "hard ranks" shows the error that this sample size alone causes.
"""

import functools

import jax
import matplotlib.pyplot as plt
import numpy as np

import isl_jax as isl
from benchmarks.harness import Benchmark, Scores, keys
from benchmarks.paper_1d import BATCH, GENERATOR, LOSSES, OPTIMIZER, TARGETS, K, data_of
from isl_jax.stats.targets import ScalarTarget

CHECKS = 20


@jax.jit
def losses(key: jax.Array, state: isl.TrainState, data: jax.Array) -> dict[str, jax.Array]:
    draws = state.sample(key, len(data) * K).reshape(-1, K)
    few, batch = draws[:BATCH], data[:BATCH]
    return {
        "truth": (K + 1) * isl.rank_discrepancy(key, draws, data),
        "surrogate": isl.surrogate_loss(few, batch, ord=1),
        "default": isl.isl_loss(few.ravel(), batch, k=K, ord=1),
        "default, no blur": isl.isl_loss(few.ravel(), batch, k=K, ord=1, widths=(0,)),
        "hard ranks": (K + 1) * isl.rank_discrepancy(key, few, batch),
    }


@functools.cache
def curves(target: ScalarTarget, steps: int, seed: int) -> dict[str, np.ndarray]:
    data_key, fit_key, score_key = keys(seed)
    data, seen = data_of(target, data_key), []
    state = isl.init(fit_key, GENERATOR, 1, OPTIMIZER, loss=LOSSES["surrogate"], k=K)

    def record(state: isl.TrainState, _: isl.History) -> None:
        seen.append(losses(jax.random.fold_in(score_key, state.step), state, data))

    isl.train(
        fit_key,
        state,
        data,
        steps=steps,
        batch_size=BATCH,
        callbacks=[record],
        check_every=steps // CHECKS,
        progress=False,
    )
    return {name: np.array([check[name] for check in seen]) for name in seen[0]}


def measure(target: ScalarTarget, steps: int, seed: int) -> Scores:
    values = curves(target, steps, seed)
    errors = {
        name: np.abs(curve - values["truth"]) for name, curve in values.items() if name != "truth"
    }
    scores = {"true loss": values["truth"].mean()} | {
        name: error.mean() for name, error in errors.items()
    }
    return scores | {f"{name}, largest": errors[name].max() for name in ("surrogate", "default")}


def main() -> None:
    with Benchmark("table9_surrogate", __doc__, seeds=3) as bench:
        steps = bench.setting("steps", 1000, CHECKS)
        for target in bench.cases(TARGETS):
            bench.run("errors", {"target": target.name}, functools.partial(measure, target, steps))

        figure, axes = plt.subplots(1, 3, figsize=(12, 3.5), layout="constrained")
        for ax, target in zip(axes, bench.cases(TARGETS[::3]), strict=False):
            for name, curve in curves(target, steps, 0).items():
                ax.semilogy(
                    np.arange(1, CHECKS + 1) * steps / CHECKS,
                    curve,
                    label=name,
                    lw=1 + 2 * (name == "truth"),
                )
            ax.set(title=target.name, xlabel="step of training with the surrogate")
        axes[0].legend()
        bench.save_figure(figure, "figure8")


if __name__ == "__main__":
    main()
