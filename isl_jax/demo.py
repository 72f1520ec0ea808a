"""Fits a built-in target, prints its scores and saves a picture: `python -m isl_jax.demo`."""

import argparse
import time

import jax

import isl_jax as isl


def main() -> None:
    """Runs the demo."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", default="demo.png", help="where to save the picture")
    output = parser.parse_args().output

    data_key, test_key, fit_key, sample_key = jax.random.split(jax.random.key(0), 4)
    target = isl.targets.circle_of_gaussians()
    data, unseen = target.sample(data_key, 20_000), target.sample(test_key, 20_000)
    print(f"Fitting {len(data):,} points of the {target.name}")
    started = time.perf_counter()
    model = isl.fit(fit_key, data)
    print(f"{model} in {time.perf_counter() - started:.0f} s")

    samples = model.sample(sample_key, len(unseen))
    scores = isl.mode_scores(samples, target)
    print(f"modes covered         {scores.modes} of {len(target.centres)}")
    print(f"spread                {scores.spread:.3f}  (1 is right)")
    print(f"KL from unseen data   {isl.kl_divergence(unseen, samples):.3f}  (0 is right)")
    print(f"novelty               {isl.novelty(samples, data, unseen):.3f}  (copying scores 0)")
    isl.plot.pairs(samples, unseen, names=["x", "y"]).savefig(output, dpi=150)
    print(f"Saved {output}")


if __name__ == "__main__":
    main()
