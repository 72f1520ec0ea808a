"""Table 2, on subsets of the paper's data, and three more heavy-tailed data sets.

Each is fitted on one half and scored on the other. "floor" scores the training half itself. With
two columns, each score is the worse column's. Quantile columns are ratios to the held-out half.
"""

import functools

import numpy as np

import isl_jax as isl
from benchmarks import datasets, peers
from benchmarks.harness import Benchmark, Scores, keys, timed
from benchmarks.tail_methods import other_noises, pareto_gan, pareto_isl

SETS = ["Danish fire total", "keystrokes subset", "Wikipedia subset", "loss and ALAE", "rain"]


def measure(halves: tuple[np.ndarray, np.ndarray], fit: peers.Fitter, n: int, seed: int) -> Scores:
    (train, test), (_, fit_key, sample_key) = halves, keys(seed)
    sample, seconds = timed(fit, fit_key, train)
    columns = list(zip(sample(sample_key, n).T, test.T, strict=True))
    distances = np.array([isl.ks_distance(*pair) for pair in columns])
    floors = np.array([isl.ks_distance(*pair) for pair in zip(train.T, test.T, strict=True)])
    ratios = np.array([isl.quantile_ratios(*pair) for pair in columns])
    furthest = ratios[np.abs(ratios - 1).argmax(axis=0), [0, 1]]
    return {
        "KS": distances.max(),
        "KS above floor": (distances - floors).max(),
        "A_CCDF": max(isl.ccdf_area(*pair) for pair in columns),
        "99%": furthest[0],
        "99.9%": furthest[1],
        "seconds": seconds,
    }


def main() -> None:
    with Benchmark("real_tails", __doc__) as bench:
        n = bench.setting("samples", 10**6, 5000)
        steps = bench.setting("steps (None is the default)", None, 10)
        flow_steps = bench.setting("flow steps", 6000, 10)
        for name in bench.cases(SETS):
            if bench.quick and not datasets.has_local_folder():
                name, halves = "generated", tuple(np.random.default_rng(0).pareto(2, (2, 1000, 1)))
            else:
                halves = datasets.halves(name)
            dim = halves[0].shape[1]
            methods = {
                "floor": lambda key, rows: lambda key, n: rows,
                "default fit": peers.ours(steps=steps),
            }
            # With one column the default takes no step, so there is no zero-step row to add.
            methods |= {"default fit, zero steps": peers.ours(steps=0)} if dim > 1 else {}
            methods |= {
                "Pareto-ISL": pareto_isl(steps),
                "Pareto GAN": pareto_gan(steps),
            } | other_noises(dim, steps)
            for preprocessing in bench.cases(["asinh", "normal scores"]):
                methods[f"flowjax, {preprocessing}"] = peers.flow(preprocessing, steps=flow_steps)
            for method, fit in methods.items():
                run = functools.partial(measure, halves, fit, n)
                bench.run(
                    "table2", {"data": name, "method": method}, run, peer=method != "default fit"
                )


if __name__ == "__main__":
    main()
