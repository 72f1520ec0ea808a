"""Tables 4, 5 and 6 and Figure 4: GANs on the ring and the grid, with and without ISL first.

In the rows "ISL + ...", seconds leave out the pretraining, which is the row "ISL alone".
"""

import functools

import jax
import numpy as np

import isl_jax as isl
from benchmarks import planar
from benchmarks.gan_methods import adversarial, budgets
from benchmarks.harness import Benchmark
from benchmarks.peers import Sampler

DEFAULT = "fit, then fine_tune"
# The paper's Table 4: modes and %HQ on the ring, then on the grid.
QUOTED = {
    "VEEGAN": [(8.0, 86.8), (24.4, 74.2)],
    "Pointwise": [(8.0, 87.5), (25.0, 76.7)],
    "BourGAN": [(8.0, 99.9), (25.0, 94.9)],
    "DynGAN": [(8.0, 99.5), (25.0, 96.0)],
    "the paper's GAN": [(6.3, 98.2), (17.1, 92.5)],
    "the paper's WGAN": [(7.7, 86.4), (24.8, 83.7)],
    "the paper's ISL + GAN": [(8.0, 97.9), (24.6, 96.8)],
    "the paper's ISL + WGAN": [(8.0, 97.4), (25.0, 96.0)],
}


def defaults(steps: int | None, key: jax.Array, rows: np.ndarray) -> Sampler:
    model = isl.fit(key, rows, steps=steps, progress=False)
    return isl.fine_tune(key, model, rows, steps=steps, progress=False).sample


def main() -> None:
    with Benchmark("gans", __doc__) as bench:
        n, (first, updates) = bench.setting("points", 20_000, 500), budgets(bench)
        methods = {
            DEFAULT: functools.partial(
                defaults, bench.setting("steps (None is the default)", None, 10)
            ),
            "ISL alone": adversarial(None, first, 0),
            "ISL + GAN": adversarial("gan", first, updates),
            "ISL + WGAN": adversarial("wgan", first, updates),
            "GAN": adversarial("gan", 0, updates),
            "WGAN": adversarial("wgan", 0, updates),
        }
        targets = bench.cases(planar.MODES[:2])
        for index, target in enumerate(targets):
            for name, fit in methods.items():
                run = functools.partial(planar.measure, target, fit, n)
                bench.run(
                    "table4", {"target": target.name, "method": name}, run, peer=name != DEFAULT
                )
            for name, figures in QUOTED.items():
                scores = dict(zip(["least modes", "%HQ"], figures[index], strict=True))
                labels = {"target": target.name, "method": f"{name} (quoted)"}
                bench.run("table4", labels, lambda _, scores=scores: scores, peer=True)
        if bench.wants("figure4"):
            bench.save_figure(planar.panels(targets, methods, n), "figure4")

        settings = [("table5", "critic_steps", ratio) for ratio in (1, 2, 3, 4, 5)]
        settings += [("table6", "batch_size", size) for size in (64, 128, 252, 512)]
        for table, option, value in bench.cases(settings):
            for name, steps in {"WGAN": 0, "ISL + WGAN": first}.items():
                fit = adversarial("wgan", steps, updates // 2, **{option: value})
                run = functools.partial(planar.measure, targets[0], fit, n)
                bench.run(table, {option: str(value), "method": name}, run, peer=True)


if __name__ == "__main__":
    main()
