"""Blurred copies of histograms, laid side by side so that each later stage is one operation."""

import functools
import math

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from isl_jax.losses.numerics import matmul

_SMOOTH_NODES = 64
# Each copy is padded with empty nodes to whole runs of this length.
_RUN = 16


@functools.cache
def _smoothing_kernel(nodes: int, width: float) -> np.ndarray:
    """A `(nodes, coarse nodes)` matrix that blurs a histogram and keeps its mass.

    The kernel is Student's t with 3 degrees of freedom, so distant samples still feel the data.
    Mass that falls off the grid stays on its end nodes: renormalising would repel those samples.
    """
    coarse = min(nodes, max(_SMOOTH_NODES, math.ceil(nodes / width)))
    edges = np.arange(1, coarse) * (nodes / coarse) - 0.5
    t = (edges - np.arange(nodes)[:, None]) / (width * math.sqrt(3))
    kernel = np.diff(0.5 + (t / (1 + t**2) + np.arctan(t)) / math.pi, prepend=0, append=1)
    return np.pad(kernel, ((0, 0), (0, -coarse % _RUN)))


class Blurs:
    """Maps `(slices, nodes)` histograms to `(slices, size)`: one copy for each width.

    Attributes:
        copy_of: `(size,)`, the copy that each node belongs to.
    """

    def __init__(self, nodes: int, widths: tuple[float, ...]) -> None:
        kernels = [_smoothing_kernel(nodes, width) for width in widths if width]
        self._kernel = np.hstack([np.zeros((nodes, 0)), *kernels])
        self._sharp_copies, self._padding = widths.count(0), -nodes % _RUN
        sizes = [nodes + self._padding] * self._sharp_copies + [k.shape[1] for k in kernels]
        self.copy_of = np.repeat(np.arange(len(widths)), sizes)
        self._membership = np.eye(len(widths))[self.copy_of]

    def __call__(self, histograms: Array) -> Array:
        sharp = jnp.pad(histograms, ((0, 0), (0, self._padding)))
        return jnp.hstack([*[sharp] * self._sharp_copies, matmul(histograms, self._kernel)])

    def totals(self, values: Array) -> Array:
        """Sums each copy: `(slices, widths)`."""
        return matmul(values, self._membership)

    def spread(self, totals: Array) -> Array:
        """Gives each node its copy's value."""
        return matmul(totals, self._membership.T)

    def mid_cdf(self, masses: Array) -> Array:
        """`cumsum(masses) - masses / 2` in each copy. Two small products beat a cumsum."""
        runs, copy = lax.optimization_barrier(masses).reshape(-1, _RUN), self.copy_of[::_RUN]
        within = matmul(runs, np.triu(np.ones((_RUN, _RUN))) - np.eye(_RUN) / 2)
        totals = runs.sum(axis=1).reshape(len(masses), -1)
        before = matmul(totals, np.triu(copy[:, None] == copy, 1)).reshape(-1, 1)
        return lax.optimization_barrier((before + within).reshape(masses.shape))
