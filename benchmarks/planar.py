"""Figure 3 with Table 3, and the ring and the grid: two-dimensional targets."""

import functools
from collections.abc import Sequence

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.figure import Figure

import isl_jax as isl
from benchmarks import peers
from benchmarks.gan_methods import adversarial, budgets, from_scratch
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


def panels(targets: Sequence[Target], methods: dict[str, peers.Fitter], n: int) -> Figure:
    """The first seed's samples of each method on each target."""
    size = 2.4 * len(methods), 2.5 * len(targets)
    figure, axes = plt.subplots(
        len(targets), len(methods), figsize=size, layout="constrained", squeeze=False
    )
    for row, target in zip(axes, targets, strict=True):
        for ax, (name, fit) in zip(row, methods.items(), strict=True):
            samples, _, test, _ = fitted(target, fit, n, 0)
            isl.plot.scatter(samples, test, ax=ax)
            limits = test.mean(axis=0) + 1.3 * np.ptp(test, axis=0) * [[-0.5], [0.5]]
            ax.set(xticks=[], yticks=[], xlim=limits[:, 0], ylim=limits[:, 1])
            ax.set_title(name, fontsize=10)
            ax.get_legend().set_visible(ax is axes[0, 0])
    return figure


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
        games = from_scratch(bench) | {"ISL + GAN": adversarial("gan", *budgets(bench))}
        for table, targets in bench.cases([("shapes", SHAPES), ("modes", MODES)]):
            for target in bench.cases(targets):
                for name, fit in (methods | games if table == "shapes" else methods).items():
                    run = functools.partial(measure, target, fit, n)
                    bench.run(
                        table, {"target": target.name, "method": name}, run, peer=name != DEFAULT
                    )
        if bench.wants("figure3"):
            shown = {name: methods[name] for name in (DEFAULT, "the paper's setting")} | games
            bench.save_figure(panels(bench.cases(SHAPES), shown, n), "figure3")


if __name__ == "__main__":
    main()
