"""What a conditional model keeps about its context."""

import dataclasses
from collections.abc import Hashable
from typing import Any

import numpy as np

from isl_jax.models.space import Space, fit_space
from isl_jax.models.tables import Table, per_column, read_like
from isl_jax.stats.columns import ranked_columns
from isl_jax.stats.context import ContextMap, fit_context_map, trend_slopes
from isl_jax.stats.marginal import Marginal, fit_marginal

_TREND_VALUES = 2**18


@dataclasses.dataclass(frozen=True)
class Conditioning:
    """The context's columns and maps, and the data's linear trend in it.

    Attributes:
        slopes: `(c, d)`, on the standardised context. The model's space holds what is left.
        originals: For each column with a trend, its own law, which rounds and bounds samples.
    """

    row_shape: tuple[int, ...]
    names: tuple[Hashable, ...]
    map: ContextMap
    slopes: np.ndarray
    originals: dict[int, Marginal]

    def read(self, context: Any) -> np.ndarray:
        """Returns a user's contexts as `(n, c)` values."""
        return read_like(context, "context", self.row_shape, self.names).values

    def features(self, context: np.ndarray) -> np.ndarray:
        """What the generator is given."""
        features = self.map.features(context).astype(np.float32)
        is_flat = self.map.quantiles is not None or not self.row_shape
        return features if is_flat else features.reshape(len(context), *self.row_shape)

    def trend(self, context: np.ndarray) -> np.ndarray:
        return self.map.standardise(context) @ self.slopes

    def restore(self, rest: np.ndarray, context: np.ndarray) -> np.ndarray:
        """Adds the trend to `(len(context), n, d)` samples."""
        values = rest + self.trend(context)[:, None]
        for j, marginal in self.originals.items():
            values[..., j] = marginal.finish(values[..., j])
        return values


def fit_conditioning(
    rng: np.random.Generator, table: Table, context: Table, is_default: bool, **space_options: Any
) -> tuple[Conditioning, Space]:
    """Fits the context's maps and the trend, and a space to the data without its trend."""
    if len(context.values) != len(table.values):
        raise ValueError(
            f"context needs one row for each row of data, but has {len(context.values):,} "
            f"against {len(table.values):,}."
        )
    space = fit_space(table, **space_options)
    context_map = fit_context_map(context.values, with_ranks=is_default)
    features = context_map.standardise(context.values)
    slopes = np.zeros((features.shape[1], len(space.columns)))
    marginals = [column.marginal for column in space.columns if column.marginal]
    few = rng.permutation(len(features))[: max(2000, _TREND_VALUES // len(slopes))]
    for j, marginal in enumerate(marginals):
        slopes[:, j] = trend_slopes(features[few], table.values[few, j], marginal)
    originals = {j: marginal for j, marginal in enumerate(marginals) if slopes[:, j].any()}
    if originals:
        rest = table.values - features @ slopes
        indices = per_column(space_options["tail_index"], table, "tail_index")
        for j in originals:
            marginals[j] = fit_marginal(
                rest[:, j], bounds=(-np.inf, np.inf), tail_index=indices[j], rounding=False
            )
        space = dataclasses.replace(space, columns=ranked_columns(rest, marginals))
    return Conditioning(context.row_shape, context.names, context_map, slopes, originals), space
