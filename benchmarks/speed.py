"""The losses' value and gradient against their peers', in one run. Run it on a quiet machine.

"MB" is the memory that the compiled function needs beyond its inputs. Each JAX version has its own
results file.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import ot

import isl_jax as isl
from benchmarks.harness import Benchmark, Scores, keys, timed, typical_seconds
from benchmarks.peers import sliced_wasserstein_loss
from isl_jax.losses.numerics import matmul

SHAPES = [
    (1000, 2, 16),
    (1000, 100, 128),
    (16_384, 16, 64),
    (1000, 8, 16),
    (4000, 8, 32),
    (50_000, 3, 16),
]
GROWTH = [((10**4, 16, 64), (10**5, 16, 64)), ((10**5, 16, 64), (10**6, 16, 64))]
GROWTH += [((4096, 16, 32), (4096, 16, 320)), ((4096, 16, 320), (4096, 16, 3200))]
PAPER_K = 10
Shape = tuple[int, int, int]
Loss = Callable[[jax.Array, jax.Array, jax.Array, int], jax.Array]


def directions(key: jax.Array, dim: int, slices: int) -> jax.Array:
    normals = jax.random.normal(key, (dim, slices))
    return normals / jnp.linalg.norm(normals, axis=0)


def sliced_isl(key: jax.Array, samples: jax.Array, data: jax.Array, slices: int) -> jax.Array:
    return isl.sliced_isl_loss(key, samples, data, projections=slices)


def projection(key: jax.Array, samples: jax.Array, data: jax.Array, slices: int) -> jax.Array:
    """The three products that any sliced loss needs."""
    along = directions(key, data.shape[1], slices)
    return jnp.mean(jnp.maximum(matmul(samples, along), matmul(data, along)))


def pot(key: jax.Array, samples: jax.Array, data: jax.Array, slices: int) -> jax.Array:
    along = directions(key, data.shape[1], slices)
    weights = jnp.full(len(data), 1 / len(data))
    return ot.wasserstein_1d(samples @ along, data @ along, weights, weights, p=2).mean()


def energy(key: jax.Array, samples: jax.Array, data: jax.Array, slices: int) -> jax.Array:
    def apart(left: jax.Array, right: jax.Array) -> jax.Array:
        squares = jnp.sum(left**2, 1)[:, None] + jnp.sum(right**2, 1) - 2 * left @ right.T
        return jnp.sqrt(jnp.maximum(squares, 1e-6)).mean()

    return 2 * apart(samples, data) - apart(samples, samples)


def surrogate(key: jax.Array, draws: jax.Array, data: jax.Array, slices: int) -> jax.Array:
    return isl.sliced_surrogate_loss(key, draws, data, projections=slices)


def scalar_isl(key: jax.Array, samples: jax.Array, data: jax.Array, slices: int) -> jax.Array:
    return isl.isl_loss(samples, data)


def by_sorting(key: jax.Array, samples: jax.Array, data: jax.Array, slices: int) -> jax.Array:
    return jnp.mean((jnp.sort(samples[:, 0]) - jnp.sort(data[:, 0])) ** 2)


LOSSES = {
    "sliced_isl_loss": sliced_isl,
    "projection alone": projection,
    "OTT-JAX": sliced_wasserstein_loss,
    "POT, JAX back end": pot,
    "energy distance": energy,
    "the paper's surrogate": surrogate,
}


@functools.cache
def costs(loss: Loss, shape: Shape, seconds: float, seed: int) -> dict[str, float]:
    (n, dim, slices), (key, sample_key, data_key) = shape, keys(seed)
    drawn = (n, PAPER_K, dim) if loss is surrogate else (n, dim)
    inputs = key, 1.2 * jax.random.normal(sample_key, drawn), jax.random.normal(data_key, (n, dim))
    jax.clear_caches()
    function = jax.jit(jax.value_and_grad(lambda *inputs: loss(*inputs, slices), argnums=1))
    first = timed(function, *jax.block_until_ready(inputs))[1]
    memory = function.lower(*inputs).compile().memory_analysis()
    return {
        "first call, s": first,
        "later calls, ms": 1000 * typical_seconds(lambda: function(*inputs), seconds),
        "MB": (memory.temp_size_in_bytes + memory.output_size_in_bytes) / 1e6,
    }


def race(loss: Loss, ours: Loss, *settings: Any) -> Scores:
    own, base = costs(loss, *settings), costs(ours, *settings)
    return own | {"time over ISL's": own["later calls, ms"] / base["later calls, ms"]}


def growth(shapes: tuple[Shape, Shape], *settings: Any) -> Scores:
    small, large = (costs(sliced_isl, shape, *settings) for shape in shapes)
    return {
        "time ratio": large["later calls, ms"] / small["later calls, ms"],
        "memory ratio": large["MB"] / small["MB"],
        "larger, ms": large["later calls, ms"],
        "larger, MB": large["MB"],
    }


def named(shape: Shape) -> str:
    return " × ".join(f"{size:,}" for size in shape)


def main() -> None:
    with Benchmark(f"speed-{jax.__version__}", __doc__, seeds=3) as bench:
        seconds = bench.setting("seconds for each timing", 0.4, 0.0)
        for shape in bench.cases(SHAPES):
            # The other peers are timed on the first three shapes.
            for name, loss in LOSSES.items():
                is_main = loss in (sliced_isl, sliced_wasserstein_loss)
                if is_main or shape in SHAPES[:3]:
                    run = functools.partial(race, loss, sliced_isl, shape, seconds)
                    labels = {"rows × columns × slices": named(shape), "loss": name}
                    bench.run("losses", labels, run, peer=not is_main)

        shape = bench.setting("scalar points", 10**6, 1000), 1, 1
        for name, loss in {"isl_loss": scalar_isl, "Wasserstein by sorting": by_sorting}.items():
            run = functools.partial(race, loss, scalar_isl, shape, seconds)
            bench.run("losses", {"rows × columns × slices": named(shape), "loss": name}, run)

        for shapes in bench.cases(GROWTH):
            labels = {"from": named(shapes[0]), "to": named(shapes[1])}
            bench.run("growth", labels, functools.partial(growth, shapes, seconds), peer=True)


if __name__ == "__main__":
    main()
