"""Table 1, Figure 1 and appendix C.3: heavy-tailed targets with known laws.

"upper" and "lower" are the true probability beyond the model's 99.99% and 0.01% quantiles, over
1e-4; they are given for heavy sides. MAE and MSE cover the quantiles from 1% to 99%.
"""

import functools

import matplotlib.pyplot as plt
import numpy as np

import isl_jax as isl
from benchmarks import peers
from benchmarks.gan_methods import from_scratch
from benchmarks.harness import Benchmark, Scores, keys, timed
from benchmarks.tail_methods import other_noises, pareto_isl
from isl_jax.stats.targets import ScalarTarget, Target

T = isl.targets
# Each target, and whether its lower tail is heavy too.
TARGETS = [(T.model_4(), True), (T.cauchy(), True), (T.pareto(), False), (T.model_3(), False)]


@functools.lru_cache(maxsize=1)
def fitted_samples(
    target: Target, fit: peers.Fitter, n: int, seed: int
) -> tuple[np.ndarray, float]:
    data_key, fit_key, sample_key = keys(seed)
    sample, seconds = timed(
        fit, fit_key, np.asarray(target.sample(data_key, n), float).reshape(n, -1)
    )
    return sample(sample_key, 2 * n), seconds


def scalar_scores(
    target: ScalarTarget, two_sided: bool, fit: peers.Fitter, n: int, seed: int
) -> Scores:
    samples, seconds = fitted_samples(target, fit, n, seed)
    below, above = target.cdf(np.quantile(samples, [1e-4, 1 - 1e-4]))
    return {
        "KS": isl.ks_distance(samples, target),
        "MAE": isl.quantile_mae(samples, target),
        "MSE": isl.quantile_mse(samples, target),
        "upper": (1 - above) * 1e4,
        "lower": below * 1e4 if two_sided else "",
        "seconds": seconds,
    }


def joint_excess(rows: np.ndarray) -> float:
    return float(np.mean(np.all(rows > np.quantile(rows, 0.99, axis=0), axis=1)))


def pair_scores(target: Target, fit: peers.Fitter, n: int, seed: int) -> Scores:
    samples, seconds = fitted_samples(target, fit, n, seed)
    truth = np.asarray(target.sample(keys(seed, 4)[3], 4 * n), float)
    ratios = [
        isl.quantile_ratios(a, b, [0.001, 0.999]) for a, b in zip(samples.T, truth.T, strict=True)
    ]
    centre, scale = np.median(truth, axis=0), np.subtract(*np.quantile(truth, [0.75, 0.25], axis=0))
    ours, theirs = (np.arcsinh((rows[:20_000] - centre) / scale) for rows in (samples, truth))
    return {
        "largest quantile error": np.abs(np.array(ratios) - 1).max(),
        "KL(data, model)": isl.kl_divergence(theirs, ours),
        "KL(model, data)": isl.kl_divergence(ours, theirs),
        "joint excess ratio": joint_excess(samples) / joint_excess(truth),
        "seconds": seconds,
    }


def light_beside_heavy(fit: peers.Fitter, n: int, seed: int) -> Scores:
    rng, (_, fit_key, sample_key) = np.random.default_rng(seed), keys(seed)
    sample = fit(
        fit_key, np.column_stack([rng.normal(size=n // 100), rng.standard_cauchy(n // 100)])
    )
    return {"worst size of the normal column": np.abs(sample(sample_key, n)[:, 0]).max()}


def main() -> None:
    with Benchmark("heavy_tails", __doc__) as bench:
        n = bench.setting("points", 10**6, 5000)
        steps = bench.setting("steps (None is the default)", None, 10)
        flow = peers.flow("asinh", steps=bench.setting("flow steps", 6000, 10))
        main_methods = {"default fit": peers.ours(steps=steps), "Pareto-ISL": pareto_isl(steps)}
        others = other_noises(1, steps) | {"flowjax, asinh": flow} | from_scratch(bench)
        figure, axes = plt.subplots(2, 4, figsize=(14, 6), layout="constrained", sharey="row")
        panels = dict(
            zip(
                ["ISL, normal noise", "ISL, log-normal noise", "Pareto-ISL", "default fit"],
                axes.T,
                strict=True,
            )
        )
        for target, two_sided in bench.cases(TARGETS):
            for name, fit in (main_methods | others).items():
                measure = functools.partial(scalar_scores, target, two_sided, fit, n)
                bench.run(
                    "table1", {"target": target.name, "method": name}, measure, peer=name in others
                )
                if target is TARGETS[0][0] and name in panels and bench.wants("figure1"):
                    pair = fitted_samples(target, fit, n, 0)[0], target.sample(keys(0)[0], n)
                    isl.plot.histogram(*(np.clip(x, -50, 50) for x in pair), ax=panels[name][0])
                    isl.plot.survival(*pair, ax=panels[name][1])
                    panels[name][0].set(title=name, xlim=(-15, 15))
                    panels[name][1].set_xlim(0.1, 1e6)
        if bench.wants("figure1"):
            bench.save_figure(figure, "figure1")

        target = T.heavy_pair()
        others = {
            "default fit, zero steps": peers.ours(steps=0),
            "Pareto-ISL": pareto_isl(steps),
            "ISL, normal noise": other_noises(2, steps)["ISL, normal noise"],
            "flowjax, asinh": flow,
        }
        figure, axes = plt.subplots(
            1, 5, figsize=(17, 3.6), layout="constrained", sharex=True, sharey=True
        )
        for ax, (name, fit) in zip(
            axes, ({"default fit": main_methods["default fit"]} | others).items(), strict=True
        ):
            bench.run(
                "c3",
                {"method": name},
                functools.partial(pair_scores, target, fit, n),
                peer=name in others,
            )
            if bench.wants("figure9"):
                pair = fitted_samples(target, fit, n, 0)[0], target.sample(keys(0)[0], n)
                isl.plot.scatter(*map(np.arcsinh, pair), ax=ax)
                ax.set(title=name, xlabel="asinh X₀", ylabel="asinh X₁")
        if bench.wants("figure9"):
            bench.save_figure(figure, "figure9")

        for name, fit in main_methods.items():
            bench.run(
                "light",
                {"method": name},
                functools.partial(light_beside_heavy, fit, n),
                peer=name != "default fit",
            )


if __name__ == "__main__":
    main()
