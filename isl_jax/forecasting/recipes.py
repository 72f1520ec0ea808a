"""The network, loss and schedule of each design."""

import functools
from typing import NamedTuple

import flax.linen as nn

from isl_jax.forecasting.direct import SCORED_STEPS
from isl_jax.losses.conditional import crps_isl_loss
from isl_jax.losses.slicing import Slicer
from isl_jax.losses.surrogate import marginal_surrogate_loss
from isl_jax.nn.forecasters import (
    Cell,
    DirectNetwork,
    ErrorGenerator,
    PaperGenerator,
    RecurrentNetwork,
    WindowEncoder,
)
from isl_jax.nn.generators import ConditionalMLP
from isl_jax.training.matching import PAPER_K, Loss
from isl_jax.training.steps import column_and_random_slices

DESIGNS = ("direct", "recurrent", "paper")
# The paper gives no RBF width. A narrow one drops mass between ranks, and training collapses.
_PAPER_LOSS = functools.partial(marginal_surrogate_loss, width=0.4)


class Recipe(NamedTuple):
    """Settings that work together. `windows` is the size of a batch."""

    network: nn.Module
    noise: int
    loss: Loss
    slicer: Slicer | None
    k: int
    windows: int
    steps: int
    learning_rate: float


def recipe(
    design: str,
    encoder: nn.Module | None,
    generator: nn.Module | None,
    *,
    channels: int,
    horizon: int,
    period: int,
) -> Recipe:
    """The defaults of one of `DESIGNS`, around the user's own modules if there are any."""
    for name, module in {"encoder": encoder, "generator": generator}.items():
        if not isinstance(module, nn.Module | None):
            raise TypeError(
                f"{name} must be a Flax Linen module, got {module!r}. For an NNX module, use "
                "flax.nnx.bridge.to_linen."
            )
    if design == "direct":
        parts = encoder or WindowEncoder(), generator or ErrorGenerator(horizon)
        network, noise = DirectNetwork(*parts, channels, period), min(SCORED_STEPS, horizon)
        # A short horizon has few errors in a window, so it takes more windows.
        rows = min(512, 4096 // noise)
        return Recipe(network, noise, crps_isl_loss, None, 8, max(4, rows // channels), 1000, 5e-4)
    if not isinstance(encoder, nn.RNNCellBase | None):
        raise TypeError(
            f"With design={design!r}, encoder must be a Linen RNN cell, got {encoder!r}."
        )
    if design == "paper":
        paper = RecurrentNetwork(
            encoder or Cell(5, gated=False), generator or PaperGenerator(channels)
        )
        return Recipe(paper, channels, _PAPER_LOSS, None, PAPER_K, 32, 1500, 1e-2)
    larger = RecurrentNetwork(encoder or Cell(32), generator or ConditionalMLP(channels, (32,)))
    return Recipe(
        larger, channels + 2, crps_isl_loss, column_and_random_slices(channels), 8, 16, 2000, 5e-3
    )
