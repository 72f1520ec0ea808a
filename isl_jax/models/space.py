"""The space that a generator works in, and the way back to the data's units."""

import dataclasses
from collections.abc import Hashable
from typing import Any, Self

import numpy as np

from isl_jax.models.tables import Table, per_column
from isl_jax.stats.columns import Column, encode, ranked_columns, standardised_columns
from isl_jax.stats.marginal import fit_marginal
from isl_jax.stats.whitening import Whitening

COLUMN_MAPS = ("auto", "standardize")


@dataclasses.dataclass(frozen=True)
class Space:
    """Column maps, then for the default generator a whitening of the columns that vary freely."""

    row_shape: tuple[int, ...]
    names: tuple[Hashable, ...]
    columns: list[Column]
    whitening: Whitening | None = None

    @property
    def free(self) -> list[int]:
        """The columns that are neither constant nor a copy; or the first, if there are none."""
        return [
            j for j, column in enumerate(self.columns) if column.source == j and column.scale
        ] or [0]

    def encode(self, values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Maps `(n, d)` values to the rows that the generator learns."""
        encoded = encode(self.columns, values, rng)
        if self.whitening is None:
            return encoded.reshape(len(values), *self.row_shape)
        return self.whitening.whiten(encoded[:, self.free])

    def _outputs(self, generated: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
        """Returns the generator's output for each column."""
        rows = generated.reshape(len(generated), int(np.prod(generated.shape[1:]))).astype(float)
        if self.whitening is not None:
            rows = self.whitening.colour(rows, rng)
        present = range(len(self.columns)) if self.whitening is None else self.free
        outputs = dict(zip(present, np.ascontiguousarray(rows.T), strict=True))
        return [outputs.get(column.source, rows[:, 0]) for column in self.columns]

    def decode(self, generated: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Maps generated rows to `(n, *row_shape)` values in the data's units."""
        pairs = zip(self.columns, self._outputs(generated, rng), strict=True)
        values = np.column_stack([column.decode(outputs) for column, outputs in pairs])
        return values.reshape(len(generated), *self.row_shape)

    def calibrated(
        self, generated: np.ndarray, values: np.ndarray, rng: np.random.Generator
    ) -> Self:
        """Returns the space that gives each column its fitted law, given many generated rows."""
        shared = {column.source for j, column in enumerate(self.columns) if column.source != j}
        parts = zip(self.columns, self._outputs(generated, rng), values.T, strict=True)
        columns = [
            column.calibrated(outputs, own, always=column.source in shared)
            for column, outputs, own in parts
        ]
        return dataclasses.replace(self, columns=columns)


def check_bounds(values: np.ndarray, name: Hashable, low: Any, high: Any) -> None:
    """Refuses declared bounds that the column crosses."""
    limits = [-np.inf if low is None else low, np.inf if high is None else high]
    outside = (values < limits[0]) | (values > limits[1]) | np.isnan(limits).any()
    if outside.any():
        raise ValueError(
            f"bounds for column {name!r} are ({low}, {high}), but row {outside.argmax()} holds "
            f"{values[outside.argmax()]}. Widen the bounds or drop the row."
        )


def fit_space(table: Table, column_map: str, bounds: Any, tail_index: Any, rounding: bool) -> Space:
    """Fits the column maps. `fit` documents the arguments."""
    if column_map not in COLUMN_MAPS:
        raise ValueError(f"column_map must be one of {COLUMN_MAPS}, got {column_map!r}.")
    if column_map != "auto":
        if bounds is not None or tail_index is not None:
            raise ValueError("bounds and tail_index need column_map='auto'.")
        return Space(table.row_shape, table.names, standardised_columns(table.values))
    marginals = []
    options = per_column(bounds, table, "bounds"), per_column(tail_index, table, "tail_index")
    for name, values, limits, indices in zip(table.names, table.values.T, *options, strict=True):
        check_bounds(values, name, *limits)
        if not all(index is None or -1 < index <= 10 for index in indices):
            raise ValueError(
                f"tail_index for column {name!r} must be above -1 and at most 10, got {indices}."
            )
        marginals.append(fit_marginal(values, bounds=limits, tail_index=indices, rounding=rounding))
    return Space(table.row_shape, table.names, ranked_columns(table.values, marginals))
