"""Light-tailed scalar targets, in three units: default `fit`, and the loss alone on an MLP."""

import functools
from typing import Any

import numpy as np

import isl_jax as isl
from benchmarks.harness import Benchmark, Scores, keys, timed
from isl_jax.stats.targets import ScalarTarget

TARGETS = [
    isl.targets.normal(),
    isl.targets.uniform(),
    isl.targets.model_1(),
    isl.targets.model_2(),
]


def measure(target: ScalarTarget, n: int, options: dict[str, Any], seed: int) -> Scores:
    data_key, fit_key, sample_key = keys(seed)
    data = np.asarray(target.sample(data_key, n), float)
    scores = {}
    for name, unit in {"KS": 1, "KS, × 1000": 1e3, "KS, × 0.001": 1e-3}.items():
        model, seconds = timed(isl.fit, fit_key, data * unit, progress=False, **options)
        scores[name] = isl.ks_distance(model.sample(sample_key, n) / unit, target)
        scores.setdefault("seconds", seconds)
    return scores


def main() -> None:
    with Benchmark("one_dimension", __doc__) as bench:
        n = bench.setting("points", 10**6, 2000)
        steps = bench.setting("steps (None is the default)", None, 10)
        alone = {"generator": isl.MLP(1, (32, 32, 32)), "column_map": "standardize", "steps": steps}
        for target in bench.cases(TARGETS):
            for method, options in {"default fit": {}, "loss alone, plain MLP": alone}.items():
                labels = {"target": target.name, "method": method}
                bench.run(
                    "ks", labels, functools.partial(measure, target, n, options), peer=bool(options)
                )


if __name__ == "__main__":
    main()
