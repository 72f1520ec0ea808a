"""The methods that the multivariate benchmarks compare."""

import functools

import isl_jax as isl
from benchmarks import peers
from benchmarks.harness import Benchmark
from isl_jax.models.recipes import scheduled_adam

DEFAULT = "default fit"
# The paper gives no RBF width. At 0.1 the generator collapses to a point.
PAPER_LOSS = functools.partial(isl.sliced_surrogate_loss, width=0.4)


def library_methods(bench: Benchmark, dim: int) -> dict[str, peers.Fitter]:
    """The default, its two ablations, the paper's setting, and sliced Wasserstein."""
    steps = bench.setting("steps (None is the default)", None, 10)
    fixed = bench.setting("steps of the paper's setting and of sliced Wasserstein", 4000, 10)
    return {
        DEFAULT: peers.ours(steps=steps),
        "zero steps": peers.ours(steps=0),
        "no mixture": peers.ours(components=1, steps=steps),
        "sliced Wasserstein, no mixture": peers.ours(
            components=1, loss=peers.sliced_wasserstein_loss, steps=fixed
        ),
        "the paper's setting": peers.ours(
            generator=isl.MLP(dim, (32, 32, 32), residual=True),
            noise=dim,
            loss=PAPER_LOSS,
            k=10,
            projections=isl.Sphere(10),
            optimizer=scheduled_adam(5e-3, fixed),
            steps=fixed,
            batch_size=256,
            column_map="standardize",
            held_out=0,
        ),
    }
