"""The losses' value and gradient against OTT-JAX's sliced Wasserstein. Run on a quiet machine."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

import isl_jax as isl
from benchmarks.harness import Benchmark, Scores, keys, timed
from benchmarks.peers import sliced_wasserstein_loss

SHAPES = [(1000, 2, 16), (1000, 100, 128), (16_384, 16, 64), (4000, 8, 32), (100_000, 3, 16)]
Loss = Callable[[jax.Array, jax.Array, jax.Array], jax.Array]


def race(ours: Loss, peer: Loss, shape: tuple[int, ...], seconds: float, seed: int) -> Scores:
    key, sample_key, data_key = keys(seed)
    inputs = key, 1.2 * jax.random.normal(sample_key, shape), jax.random.normal(data_key, shape)
    first, later = [], []
    for loss in (ours, peer):
        jax.clear_caches()
        function = jax.jit(jax.value_and_grad(loss, argnums=1))
        first.append(timed(function, *inputs)[1])
        times: list[float] = []
        while sum(times) < seconds or len(times) < 3:
            times.append(timed(function, *inputs)[1])
        later.append(np.median(times))
    return {
        "ISL, ms": 1000 * later[0],
        "peer, ms": 1000 * later[1],
        "speed ratio": later[1] / later[0],
        "ISL first call, s": first[0],
        "peer first call, s": first[1],
    }


def main() -> None:
    with Benchmark("speed", __doc__, seeds=3) as bench:
        seconds = bench.setting("seconds for each timing", 0.5, 0.0)
        for n, dim, slices in bench.cases(SHAPES):
            ours = functools.partial(isl.sliced_isl_loss, projections=slices)
            peer = functools.partial(sliced_wasserstein_loss, slices=slices)
            labels = {"shape": f"n = {n:,}, d = {dim}, {slices} slices", "peer": "OTT-JAX"}
            bench.run("losses", labels, functools.partial(race, ours, peer, (n, dim), seconds))

        n = bench.setting("scalar points", 10**6, 1000)
        scalar = functools.partial(
            race,
            lambda key, samples, data: isl.isl_loss(samples, data),
            lambda key, samples, data: jnp.mean((jnp.sort(samples) - jnp.sort(data)) ** 2),
            (n,),
            seconds,
        )
        bench.run(
            "losses", {"shape": f"n = {n:,}, one column", "peer": "Wasserstein by sorting"}, scalar
        )


if __name__ == "__main__":
    main()
