"""Section 4.4: DCGAN against ISL then DCGAN on all of MNIST, in equal processor time.

A classifier, trained here, labels 10,000 samples. "TV" is the total variation from the training
set's digit shares. "uniformity p" is the paper's test: the mean Kolmogorov-Smirnov p-value of the
labels of 1,000 samples. "Fréchet" is the distance from the test set in the classifier's features.
--paper runs Table 7's fixed settings instead, and --seconds sets another budget.
"""

import functools
import time
from typing import Any

import flax.linen as nn
import jax
import matplotlib.pyplot as plt
import numpy as np
import optax
import scipy

import isl_jax as isl
from benchmarks import datasets
from benchmarks.harness import Benchmark, Scores, keys
from benchmarks.joint_methods import PAPER_LOSS

PRETRAINING_SHARE = 0.15
# Constant rates, as the clock ends each run.
PRETRAINING_OPTIMIZER = optax.adam(2e-3, b1=0.5, b2=0.99)
TABLE_7 = {
    "fit": {
        "loss": PAPER_LOSS,
        "k": 10,
        "projections": isl.Sphere(10),
        "batch_size": 1000,
        "steps": 600,
        "optimizer": optax.adam(1e-3),
        "noise": 100,
    },
    "fine_tune": {
        "batch_size": 128,
        "steps": 10_000,
        "optimizer": optax.adam(1e-5),
        "critic_optimizer": optax.adam(1e-5),
        "warm_up": 0,
        "isl_weight": 0.0,
    },
}


class Classifier(nn.Module):
    @nn.compact
    def __call__(self, images: jax.Array) -> tuple[jax.Array, jax.Array]:
        features = nn.relu(isl.DCGANDiscriminator(64, width=32)(images / 255))
        return nn.Dense(10)(features), features


def train_classifier(images: np.ndarray, labels: np.ndarray, steps: int) -> Any:
    """Returns a function from images to labels and features."""
    optimizer, rng = optax.adamw(optax.cosine_decay_schedule(2e-3, steps)), np.random.default_rng(0)
    params = Classifier().init(jax.random.key(0), images[:1])

    @jax.jit
    def step(params: Any, state: Any, images: jax.Array, labels: jax.Array) -> tuple[Any, Any]:
        def loss(params: Any) -> jax.Array:
            logits = Classifier().apply(params, images)[0]
            return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean()

        updates, state = optimizer.update(jax.grad(loss)(params), state, params)
        return optax.apply_updates(params, updates), state

    state = optimizer.init(params)
    for _ in range(steps):
        batch = rng.integers(len(images), size=64)
        moved = np.roll(images[batch], rng.integers(-1, 2, 2), axis=(1, 2))
        params, state = step(params, state, moved, labels[batch])
    apply = jax.jit(Classifier().apply)

    def classify(images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        parts = [apply(params, np.float32(part)) for part in np.array_split(images, 20)]
        logits, features = map(np.concatenate, zip(*parts, strict=True))
        return logits.argmax(axis=1), features.astype(float)

    return classify


def until(deadline: float) -> list[Any]:
    return [lambda *_: time.process_time() > deadline]


def generate(
    images: np.ndarray, pretrain: bool, seconds: float, paper: bool, seed: int
) -> isl.Model:
    (_, key, tune_key), now = keys(seed), time.process_time()
    first = {
        "optimizer": PRETRAINING_OPTIMIZER,
        "steps": 10**6,
        "callbacks": until(now + PRETRAINING_SHARE * seconds),
    }
    second = {"steps": 10**6, "warm_up": 50 * pretrain, "callbacks": until(now + seconds)}
    first, second = (TABLE_7["fit"], TABLE_7["fine_tune"]) if paper else (first, second)
    model = isl.fit(key, images, progress=False, **first | ({} if pretrain else {"steps": 0}))
    second = second if pretrain else second | {"isl_weight": 0.0}
    return isl.fine_tune(tune_key, model, images, progress=False, **second)


def frechet(first: np.ndarray, second: np.ndarray) -> float:
    a, b = np.cov(first.T), np.cov(second.T)
    overlap = np.sqrt(np.linalg.eigvals(a @ b).real.clip(0)).sum()
    return float(np.sum((first.mean(0) - second.mean(0)) ** 2) + np.trace(a + b) - 2 * overlap)


def scores(
    samples: np.ndarray, classify: Any, shares: np.ndarray, test_features: np.ndarray
) -> Scores:
    labels, features = classify(samples)
    own = np.bincount(labels, minlength=10) / len(labels)
    spread = (labels + np.random.default_rng(0).random(len(labels))) / 10
    tests = [scipy.stats.kstest(part, "uniform").pvalue for part in np.array_split(spread, 10)]
    return {
        "TV": np.abs(own - shares).sum() / 2,
        "uniformity p": np.mean(tests),
        "Fréchet": frechet(features, test_features),
        "least share, %": 100 * own.min(),
        "worst share, %": 100 * own.max(),
        "first seed's shares of 0 to 9, %": " ".join(f"{100 * share:.1f}" for share in own),
    }


def main() -> None:
    options = {"--seconds": {"type": float, "default": 300}, "--paper": {"action": "store_true"}}
    with Benchmark("mnist", __doc__, seeds=3, options=options) as bench:
        seconds = bench.setting("processor seconds a run", bench.options.seconds, 0)
        paper = bench.setting("Table 7's settings", bench.options.paper, False)
        rng = np.random.default_rng(0)
        generated = rng.integers(256, size=(1000, 16, 16)), rng.integers(10, size=1000)
        (train, labels), (test, answers) = (
            generated if bench.quick else datasets.mnist(part) for part in ("train", "t10k")
        )
        classify = train_classifier(train, labels, bench.setting("classifier steps", 2000, 2))
        guesses, test_features = classify(test)
        shares = np.bincount(labels) / len(labels)
        score = functools.partial(
            scores, classify=classify, shares=shares, test_features=test_features
        )
        accuracy = {"test accuracy, %": 100 * np.mean(guesses == answers)}
        bench.run("classifier", {"data": "MNIST"}, lambda _: accuracy, peer=True)
        bench.run(
            "digits", {"method": "training images"}, lambda _: score(train[: len(test)]), peer=True
        )

        figure, axes = plt.subplots(1, 2, figsize=(11, 5.8), layout="constrained")
        for ax, (name, pretrain) in zip(
            axes[::-1], {"ISL + DCGAN": True, "DCGAN": False}.items(), strict=True
        ):

            def measure(
                seed: int, ax: Any = ax, name: str = name, pretrain: bool = pretrain
            ) -> Scores:
                model = generate(train, pretrain, seconds, paper, seed)
                samples = model.sample(keys(seed)[0], len(test))
                if seed == 0:
                    isl.plot.image_grid(samples, ax=ax)
                    ax.set_title(name)
                    bench.save_figure(figure, "mnist")
                return {**score(samples), "GAN steps": len(model.history.loss)}

            bench.run("digits", {"method": name}, measure)


if __name__ == "__main__":
    main()
