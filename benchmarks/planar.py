"""Figure 3 with Table 3, and the ring and the grid: two-dimensional targets, no discriminator."""

import functools

import matplotlib.pyplot as plt
import numpy as np

import isl_jax as isl
from benchmarks import peers
from benchmarks.harness import Benchmark, Scores, keys, timed
from benchmarks.joint_methods import DEFAULT, library_methods
from isl_jax.stats.targets import ModesTarget, Target

T = isl.targets
SHAPES = [T.dual_moon(), T.circle_of_gaussians(), T.two_rings()]
_TURN = np.array([[np.cos(0.5), np.sin(0.5)], [-np.sin(0.5), np.cos(0.5)]])
MODES = [T.ring(), T.grid(), T.modes("moved grid", 1000 * T.grid().centres @ _TURN + 30_000, 50.0)]


@functools.cache
def fitted(target: Target, fit: peers.Fitter, n: int, seed: int) -> tuple[np.ndarray, ...]:
    data_key, fit_key, sample_key = keys(seed)
    train, test = np.split(np.asarray(target.sample(data_key, 2 * n), float), 2)
    sample, seconds = timed(fit, fit_key, train)
    return sample(sample_key, n), train, test, np.float64(seconds)


def measure(target: Target, fit: peers.Fitter, n: int, seed: int) -> Scores:
    samples, train, test, seconds = fitted(target, fit, n, seed)
    scores = {
        "KL(data, model)": isl.kl_divergence(test, samples),
        "KL(model, data)": isl.kl_divergence(samples, test),
    }
    if isinstance(target, ModesTarget) and target in MODES:
        modes, quality, spread = isl.mode_scores(samples, target)
        scores = {"least modes": modes, "%HQ": quality, "spread": spread} | scores
    return scores | {"novelty": isl.novelty(samples, train, test), "seconds": seconds}


def main() -> None:
    with Benchmark("planar", __doc__) as bench:
        n = bench.setting("points", 20_000, 500)
        flow_steps = bench.setting("flow steps", 6000, 10)
        methods = library_methods(bench, 2) | {
            "flowjax spline": peers.flow("standardised", steps=flow_steps),
            "RealNVP": peers.flow("standardised", spline=False, steps=flow_steps),
            "Gaussian mixture": peers.gaussian_mixture("standardised"),
            "Gaussian copula": peers.gaussian_copula,
        }
        for table, targets in bench.cases([("modes", MODES), ("shapes", SHAPES)]):
            for target in bench.cases(targets):
                for name, fit in methods.items():
                    run = functools.partial(measure, target, fit, n)
                    bench.run(
                        table, {"target": target.name, "method": name}, run, peer=name != DEFAULT
                    )
            if not bench.wants(f"figure {table}"):
                continue
            shown = [name for name in methods if name not in ("zero steps", "Gaussian copula")]
            figure, axes = plt.subplots(3, len(shown), figsize=(17, 7.5), layout="constrained")
            for row, target in zip(axes, bench.cases(targets), strict=False):
                for ax, name in zip(row, shown, strict=True):
                    samples, _, test, _ = fitted(target, methods[name], n, 0)
                    isl.plot.scatter(samples, test, ax=ax)
                    limits = test.mean(axis=0) + 1.3 * np.ptp(test, axis=0) * [[-0.5], [0.5]]
                    ax.set(xticks=[], yticks=[], xlim=limits[:, 0], ylim=limits[:, 1])
                    ax.set_title(name, fontsize=10)
                    ax.get_legend().set_visible(ax is axes[0, 0])
            bench.save_figure(figure, table)


if __name__ == "__main__":
    main()
