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

from isl_jax.losses.blurs import Blurs
from isl_jax.losses.histograms import bin_linearly, slice_histograms
from isl_jax.losses.inputs import as_count, check_ord
from isl_jax.losses.numerics import matmul, safe_norm

# Singular values below this share of the largest add less than its square to a norm.
_NEGLIGIBLE = 1e-3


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
        # The leading singular vectors give the same l2 norms, and are about 3.5 sqrt(K) in number.
        vectors, values, _ = np.linalg.svd(table, full_matrices=False)
        table = (vectors * values)[:, values > _NEGLIGIBLE * values[0]] * math.sqrt(k + 1)
    # Subnormal numbers slow a matrix product down.
    return np.where(np.abs(table) < 1e-12, 0, table)


def _level_masses(
    blurs: Blurs, reference: Array, ranked: Array, levels: int, offset: float
) -> Array:
    """Bins the blurred `ranked - reference` by reference CDF: `(slices, widths, levels + 1)`.

    The levels are finer near 0 and 1, where binomials are narrower. The last entry is mass that is
    spread evenly over (0, 1).
    """
    reference, ranked = blurs(reference), blurs(ranked)
    cdf = blurs.mid_cdf(reference)
    angle = jnp.sqrt(cdf + offset) - jnp.sqrt(1 - cdf + offset)
    positions = (angle / (math.sqrt(1 + offset) - math.sqrt(offset)) + 1) * ((levels - 1) / 2)
    # The reference's own ranks are exactly uniform. Binning them cancels the binning error where
    # the two laws agree, but adds false minima where they are apart, so each form gets its share.
    excess = ranked - reference
    apart = blurs.totals(excess**2) / blurs.totals(ranked**2 + reference**2)
    masses = excess + blurs.spread(apart) * reference
    tables = apart.shape[1] * jnp.arange(len(apart))[:, None] + blurs.copy_of
    binned = bin_linearly(positions, masses, tables, (apart.size, levels))
    return jnp.concatenate([binned.reshape(*apart.shape, levels), -apart[..., None]], axis=2)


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
        masses = _level_masses(Blurs(self.bins, self.widths), reference, ranked, levels, offset)
        tables = [_binomial_table(k, levels, offset, self.ord) for k in self.degrees]
        norms = [safe_norm(matmul(masses, t), self.ord) for t in tables]
        return jnp.mean(jnp.stack(norms), axis=(0, 2))
