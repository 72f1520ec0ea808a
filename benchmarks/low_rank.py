"""Figure 2: slices against marginals on the low-rank model of section 4.1, and default `fit`.

Variances are ratios to the data's: along its two leading axes, and off their plane.
"""

import functools
import time

import matplotlib.pyplot as plt
import numpy as np

import isl_jax as isl
from benchmarks import peers
from benchmarks.harness import Benchmark, Scores, keys, timed
from isl_jax.models.recipes import scheduled_adam

CHECKS = 8
LOSSES = {
    "10 slices": {"projections": 10},
    "20 slices": {"projections": 20},
    "marginals": {"loss": isl.marginal_isl_loss},
}


def halves(dim: int, n: int, seed: int) -> list[np.ndarray]:
    law_key, data_key = keys(seed, 5)[3:]
    return np.split(
        np.asarray(isl.targets.low_rank(law_key, dim).sample(data_key, 2 * n), float), 2
    )


def scores(samples: np.ndarray, test: np.ndarray, seconds: float) -> Scores:
    axes = np.linalg.eigh(np.cov(test.T))[1][:, ::-1]
    ours, theirs = (samples @ axes).var(axis=0), (test @ axes).var(axis=0)
    return {
        "JS": isl.js_divergence(samples[:2000], test[:2000]),
        "first variance": ours[0] / theirs[0],
        "second variance": ours[1] / theirs[1],
        "variance off the plane": ours[2:].sum() / theirs[2:].sum(),
        "seconds": seconds,
    }


def fit_scores(dim: int, n: int, fit: peers.Fitter, seed: int) -> Scores:
    (train, test), (_, fit_key, sample_key) = halves(dim, n, seed), keys(seed)
    sample, seconds = timed(fit, fit_key, train)
    samples = sample(sample_key, n)
    return {
        **scores(samples, test, seconds),
        "novelty": isl.novelty(samples[:1000], train, test[:1000]),
    }


@functools.cache
def trained(dim: int, n: int, loss: str, steps: int, seed: int) -> list[Scores]:
    """Trains a plain MLP, and scores it as it goes. The clock runs only while it trains."""
    (train, test), (_, fit_key, sample_key) = halves(dim, n, seed), keys(seed)
    scale, curve, seconds = train.std(), [], 0.0
    state = isl.init(
        fit_key, isl.MLP(dim, (10, 128)), 2, scheduled_adam(1e-2, steps), k=10, **LOSSES[loss]
    )
    for _ in range(CHECKS):
        started = time.perf_counter()
        state, _ = isl.train(fit_key, state, train / scale, steps=steps // CHECKS, progress=False)
        seconds += time.perf_counter() - started
        curve.append(scores(np.asarray(state.sample(sample_key, n), float) * scale, test, seconds))
    return curve


def final_scores(dim: int, n: int, loss: str, steps: int, seed: int) -> Scores:
    return trained(dim, n, loss, steps, seed)[-1]


def main() -> None:
    with Benchmark("low_rank", __doc__) as bench:
        n = bench.setting("rows", 5000, 300)
        steps = bench.setting("steps of the plain MLP", 1600, CHECKS)
        default = peers.ours(steps=bench.setting("steps (None is the default)", None, 10))
        figure, axes = plt.subplots(1, 2, figsize=(10, 3.8), layout="constrained", sharey=True)
        for ax, dim in zip(axes, bench.setting("columns", [100, 500], [20]), strict=False):
            for name, fit in {"default fit": default, "zero steps": peers.ours(steps=0)}.items():
                run = functools.partial(fit_scores, dim, n, fit)
                bench.run(
                    "variances", {"D": str(dim), "method": name}, run, peer=fit is not default
                )
            for loss in LOSSES:
                run = functools.partial(final_scores, dim, n, loss, steps)
                bench.run(
                    "variances", {"D": str(dim), "method": f"plain MLP, {loss}"}, run, peer=True
                )
                if bench.wants("figure2"):
                    curve = trained(dim, n, loss, steps, 0)
                    ax.plot(
                        [c["seconds"] for c in curve], [c["JS"] for c in curve], "o-", label=loss
                    )
            ax.set(
                title=f"D = {dim}",
                xlabel="seconds, with compilation",
                ylabel="Jensen-Shannon divergence",
            )
        if bench.wants("figure2"):
            axes[0].legend()
            bench.save_figure(figure, "figure2")


if __name__ == "__main__":
    main()
