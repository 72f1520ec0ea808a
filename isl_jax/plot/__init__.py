"""Plots of samples against data. They need the `plot` extra, and return a Matplotlib figure."""

from isl_jax.plot.overview import diagnostics
from isl_jax.plot.panels import (
    fan,
    hill,
    histogram,
    image_grid,
    pairs,
    qq,
    ranks,
    scatter,
    survival,
    training,
)

__all__ = [
    "diagnostics",
    "fan",
    "hill",
    "histogram",
    "image_grid",
    "pairs",
    "qq",
    "ranks",
    "scatter",
    "survival",
    "training",
]
