"""Table 10: K rising by Algorithm 1 against K = 10 throughout. Times leave out compilation."""

import functools

import isl_jax as isl
from benchmarks.harness import Benchmark, Scores, keys, timed
from benchmarks.paper_1d import BATCH, GENERATOR, LOSSES, TARGETS, K, data_of
from isl_jax.models.recipes import scheduled_adam
from isl_jax.stats.targets import ScalarTarget

RISING = isl.Progressive((2, 4, 6, 8, K))


def measure(target: ScalarTarget, loss: str, steps: int, seed: int) -> Scores:
    data_key, fit_key, sample_key = keys(seed)
    data, scores = data_of(target, data_key), {}
    for name, k in {"fixed": K, "rising": RISING}.items():
        state = isl.init(fit_key, GENERATOR, 1, scheduled_adam(1e-2, steps), loss=LOSSES[loss], k=k)
        run = functools.partial(isl.train, fit_key, state, data, batch_size=BATCH, progress=False)
        run(steps=1)
        (state, _), scores[f"{name}, seconds"] = timed(run, steps=steps)
        scores[f"{name}, KS"] = isl.ks_distance(state.sample(sample_key, 200_000), target)
    return scores | {"K reached": RISING.stages[int(state.stage)]}


def main() -> None:
    with Benchmark("table10_progressive", __doc__, seeds=3) as bench:
        steps = bench.setting("steps", 1000, 10)
        for target in bench.cases(TARGETS):
            for loss in LOSSES:
                labels = {"target": target.name, "loss": loss}
                bench.run("schedules", labels, functools.partial(measure, target, loss, steps))


if __name__ == "__main__":
    main()
