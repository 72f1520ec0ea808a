"""Real tables, and a small wide one: can a classifier tell samples from the held-out half?

"jittered" adds uniform noise of one rounding step to both sides first. Peers that need
preprocessing are run with each kind.
"""

import functools

import numpy as np

import isl_jax as isl
from benchmarks import datasets, peers
from benchmarks.harness import Benchmark, Scores, keys, timed
from benchmarks.joint_methods import DEFAULT, library_methods

WIDE = "generated, 300 × 30"
SETS = [WIDE, "wine", "housing", "stock returns", "Danish fire parts", "Old Faithful"]


def wide_halves() -> tuple[np.ndarray, np.ndarray]:
    """Skewed columns with a Gaussian copula, so the copula peer is the right model here."""
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(3300, 4)) @ rng.normal(size=(4, 30)) / 2 + rng.normal(size=(3300, 30))
    rows = np.where(np.arange(30) % 2, scores, np.exp(scores / 2))
    return rows[:300], rows[300:]


def rounding_steps(rows: np.ndarray) -> np.ndarray:
    """Each column's coarsest power of ten that 90% of its values are multiples of, or 0."""
    steps = np.zeros(rows.shape[1])
    for decimals in range(6, -4, -1):
        steps[np.mean(np.round(rows, decimals) == rows, axis=0) > 0.9] = 10.0**-decimals
    return steps


def measure(halves: tuple[np.ndarray, np.ndarray], fit: peers.Fitter, seed: int) -> Scores:
    (train, test), (_, fit_key, sample_key) = halves, keys(seed)
    sample, seconds = timed(fit, fit_key, train)
    samples = sample(sample_key, len(test))
    return {
        "accuracy": isl.classifier_accuracy(samples, test, seed=seed),
        "jittered": isl.classifier_accuracy(samples, test, jitter=rounding_steps(train), seed=seed),
        "novelty": isl.novelty(samples, train, test),
        "seconds": seconds,
    }


def main() -> None:
    with Benchmark("tables", __doc__) as bench:
        flow_steps = bench.setting("flow steps", 6000, 10)
        for name in bench.cases(SETS):
            halves = wide_halves() if name == WIDE else datasets.halves(name)
            methods = library_methods(bench, halves[0].shape[1])
            methods["Gaussian copula"] = peers.gaussian_copula
            for kind in bench.cases(["normal scores", "asinh"]):
                methods[f"Gaussian mixture, {kind}"] = peers.gaussian_mixture(kind)
                methods[f"flowjax spline, {kind}"] = peers.flow(kind, steps=flow_steps)
            for method, fit in methods.items():
                is_peer = method not in (DEFAULT, "zero steps", "Gaussian copula")
                run = functools.partial(measure, halves, fit)
                bench.run("accuracy", {"data": name, "method": method}, run, peer=is_peer)


if __name__ == "__main__":
    main()
