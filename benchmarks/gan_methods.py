"""Adversarial baselines, from scratch or after ISL, on one generator with no column map."""

import functools
from typing import Any

import jax
import numpy as np

import isl_jax as isl
from benchmarks.harness import Benchmark
from benchmarks.peers import Fitter, Sampler
from isl_jax.training.adversarial import DEFAULT_CRITIC_STEPS

NAMES = {"gan": "GAN", "wgan": "WGAN", "mmd": "MMD-GAN"}


def budgets(bench: Benchmark) -> tuple[int, int]:
    """The steps of ISL pretraining, and of the critic."""
    return bench.setting("pretraining steps", 16_000, 10), bench.setting("critic steps", 4000, 20)


@functools.cache
def _pretrained(key_data: tuple[int, ...], rows: bytes, dim: int, steps: int) -> isl.Model:
    return isl.fit(
        np.array(key_data, np.uint32),
        np.frombuffer(rows).reshape(-1, dim),
        generator=isl.MLP(dim, residual=True),
        noise=dim + 6,
        column_map="standardize",
        steps=steps,
        held_out=0,
        progress=False,
    )


def adversarial(
    objective: str | None, pretraining: int, critic_updates: int, **options: Any
) -> Fitter:
    """ISL for `pretraining` steps, then a game. Rows share their pretraining, which is timed once.

    From scratch the ISL term is off, the critic has no sinusoids, which suits it better there, and
    the steps are doubled.
    """

    def fit(key: jax.Array, rows: np.ndarray) -> Sampler:
        key_data = tuple(jax.random.key_data(key).tolist())
        model = _pretrained(key_data, rows.tobytes(), rows.shape[1], pretraining)
        if objective is None:
            return model.sample
        ratio = options.get("critic_steps", DEFAULT_CRITIC_STEPS[objective])
        fixed = {"steps": critic_updates // ratio, "held_out": 0, "progress": False}
        if not pretraining:
            critic = isl.Critic(8 if objective == "mmd" else 1, waves=0)
            fixed |= {"isl_weight": 0.0, "critic": critic, "steps": 2 * critic_updates // ratio}
        fixed |= {"batch_size": 128} if objective == "mmd" else {}
        return isl.fine_tune(key, model, rows, objective=objective, **fixed | options).sample

    return fit


def from_scratch(bench: Benchmark) -> dict[str, Fitter]:
    """The paper's three adversarial baselines."""
    return {name: adversarial(objective, 0, budgets(bench)[1]) for objective, name in NAMES.items()}
