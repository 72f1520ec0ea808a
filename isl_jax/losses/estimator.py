"""The binned estimator: how far the rank histogram Q_K is from uniform, given two histograms.

With F the data's CDF, G the generator's and b the binomial pmf (the paper's Eq. 5),
Q_K(n) - 1/(K+1) = ∫ b(n, K, G) d(F - G). See docs/estimator.md.
"""

import dataclasses
import functools
import math

import jax.numpy as jnp
import numpy as np
from jax import Array

from isl_jax.losses.histograms import bin_linearly, slice_histograms
from isl_jax.losses.inputs import as_count, check_ord
from isl_jax.losses.numerics import matmul, safe_norm

_SMOOTH_NODES = 64


@functools.cache
def _smoothing_kernel(nodes: int, width: float) -> np.ndarray:
    """A `(nodes, coarse nodes)` matrix that blurs a histogram and keeps its mass.

    The kernel is Student's t with 3 degrees of freedom, so distant samples still feel the data.
    Mass that falls off the grid stays on its end nodes: renormalising would repel those samples.
    """
    coarse = min(nodes, max(_SMOOTH_NODES, math.ceil(nodes / width)))
    edges = np.arange(1, coarse) * (nodes / coarse) - 0.5
    t = (edges - np.arange(nodes)[:, None]) / (width * math.sqrt(3))
    return np.diff(0.5 + (t / (1 + t**2) + np.arctan(t)) / math.pi, prepend=0, append=1)


@functools.cache
def _binomial_table(k: int, levels: int, offset: float, ord: int) -> np.ndarray:
    """Maps the result of `_level_masses` to a vector whose norm is the loss."""
    end = math.sqrt(1 + offset) - math.sqrt(offset)
    angle = np.linspace(-end, end, levels)[:, None]
    u = ((angle + np.sqrt(2 + 4 * offset - angle**2)) / 2) ** 2 - offset
    u = np.clip(u, 1e-15, 1 - 1e-15)
    n = np.arange(k + 1)
    log_choose = np.concatenate([[0], np.cumsum(np.log((k - n[:-1]) / n[1:]))])
    table = np.exp(log_choose + n * np.log(u) + (k - n) * np.log1p(-u))
    table = np.vstack([table, np.full(k + 1, 1 / (k + 1))])
    if ord == 2:
        # A triangular factor has the same l2 norms and no more columns than levels, whatever K.
        table = np.transpose(np.linalg.qr(table.T, mode="r")) * math.sqrt(k + 1)
    # Subnormal numbers slow a matrix product down.
    return np.where(np.abs(table) < 1e-12, 0, table)


def _level_masses(reference: Array, ranked: Array, levels: int, offset: float) -> Array:
    """Bins `ranked - reference` by the reference's CDF: `(slices, levels + 1)`.

    The levels are finer near 0 and 1, where binomials are narrower. The last entry is mass that is
    spread evenly over (0, 1).
    """
    cdf = jnp.cumsum(reference, axis=1) - reference / 2
    angle = jnp.sqrt(cdf + offset) - jnp.sqrt(1 - cdf + offset)
    positions = (angle / (math.sqrt(1 + offset) - math.sqrt(offset)) + 1) * ((levels - 1) / 2)
    # The reference's own ranks are exactly uniform. Binning them cancels the binning error where
    # the two laws agree, but adds false minima where they are apart, so each form gets its share.
    excess = ranked - reference
    apart = jnp.sum(excess**2, axis=1) / jnp.sum(ranked**2 + reference**2, axis=1)
    binned = bin_linearly(positions, excess + apart[:, None] * reference, levels)
    return jnp.concatenate([binned, -apart[:, None]], axis=1)


@dataclasses.dataclass(frozen=True)
class Estimator:
    """The settings of the binned estimator; `isl_loss` documents them."""

    degrees: tuple[int, ...]
    ord: int
    dual: bool
    bins: int
    widths: tuple[float, ...]

    def __post_init__(self) -> None:
        check_ord(self.ord)
        as_count(self.bins, "bins", least=8, most=4096)
        if not self.widths or not all(width >= 0 for width in self.widths):
            raise ValueError(f"widths must be one or more numbers >= 0, got {self.widths}.")

    def __call__(
        self,
        samples: Array,
        data: Array,
        sample_weights: Array,
        data_weights: Array,
        directions: Array | None,
    ) -> Array:
        """Returns the loss on each slice. The arguments are those of `slice_histograms`."""
        reference, ranked = slice_histograms(
            samples, data, sample_weights, data_weights, directions, self.bins
        )
        if self.dual:
            reference, ranked = ranked, reference
        levels = max(64, math.ceil(6 * math.sqrt(max(self.degrees))))
        offset = 0.5 / max(self.degrees)

        def on_levels(width: float) -> Array:
            if not width:
                return _level_masses(reference, ranked, levels, offset)
            kernel = jnp.asarray(_smoothing_kernel(self.bins, width), ranked.dtype)
            return _level_masses(matmul(reference, kernel), matmul(ranked, kernel), levels, offset)

        masses = jnp.stack([on_levels(width) for width in self.widths])
        tables = [_binomial_table(k, levels, offset, self.ord) for k in self.degrees]
        norms = [safe_norm(matmul(masses, jnp.asarray(t, masses.dtype)), self.ord) for t in tables]
        return jnp.mean(jnp.stack(norms), axis=(0, 1))
