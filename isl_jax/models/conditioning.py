"""What a conditional model keeps about its context."""

import dataclasses
from collections.abc import Hashable
from typing import Any

import numpy as np

from isl_jax.models.space import Space, fit_marginals, fit_space
from isl_jax.models.tables import Table, read_like
from isl_jax.stats.arrays import Values, namespace
from isl_jax.stats.columns import ranked_columns
from isl_jax.stats.context import ContextMap, fit_context_map, trend_slopes
from isl_jax.stats.marginal import Marginal
from isl_jax.storage.codec import storable

_TREND_VALUES = 2**18


@storable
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

    def features(self, context: Values) -> Values:
        """What the generator is given."""
        features = self.map.features(context).astype(np.float32)
        is_flat = self.map.quantiles is not None or not self.row_shape
        return features if is_flat else features.reshape(context.shape[0], *self.row_shape)

    def without_trend(self, values: np.ndarray, context: np.ndarray) -> np.ndarray:
        check_rows(values, context)
        return values - self.map.standardise(context) @ self.slopes

    def with_trend(self, rest: Values, context: Values) -> Values:
        """Adds the trend to `(len(context), n, d)` samples."""
        if not self.originals:
            return rest
        values = rest + (self.map.standardise(context) @ self.slopes)[:, None]
        columns = [values[..., j] for j in range(values.shape[2])]
        for j, marginal in self.originals.items():
            columns[j] = marginal.finish(columns[j])
        return namespace(values).stack(columns, axis=2)


def check_rows(values: np.ndarray, context: np.ndarray) -> None:
    """Refuses a context that does not line up with the data."""
    if len(context) != len(values):
        raise ValueError(
            f"context needs one row for each row of data, but has {len(context):,} against "
            f"{len(values):,}."
        )


def fit_conditioning(
    rng: np.random.Generator, table: Table, context: Table, is_default: bool, **space_options: Any
) -> tuple[Conditioning, Space]:
    """Fits the context's maps and the trend, and a space to the data without its trend."""
    check_rows(table.values, context.values)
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
        unbounded = {"bounds": (-np.inf, np.inf), "rounding": False}
        laws = [
            law | unbounded if j in originals else law for j, law in enumerate(space.laws or ())
        ]
        columns = ranked_columns(rest, fit_marginals(rest, table.names, laws))
        space = dataclasses.replace(space, columns=columns, laws=laws)
    return Conditioning(context.row_shape, context.names, context_map, slopes, originals), space
