"""The space that a generator works in, and the way back to the data's units."""

import dataclasses
import functools
import math
from collections.abc import Hashable
from typing import Any, Self

import numpy as np

from isl_jax.models.tables import Table, per_column
from isl_jax.stats.arrays import Normals, Values, namespace
from isl_jax.stats.columns import Column, Encoder, encode, ranked_columns, standardised_columns
from isl_jax.stats.marginal import Marginal, fit_marginal
from isl_jax.stats.whitening import Whitening
from isl_jax.storage.codec import storable

COLUMN_MAPS = ("auto", "standardize")


@storable
@dataclasses.dataclass(frozen=True)
class Space:
    """Column maps, then for the default generator a whitening of the columns that vary freely.

    Attributes:
        laws: Each column's options for `fit_marginal`, or None if columns are only standardised.
    """

    row_shape: tuple[int, ...]
    names: tuple[Hashable, ...]
    columns: list[Column]
    laws: list[dict[str, Any]] | None = None
    whitening: Whitening | None = None

    @property
    def tail_index(self) -> dict[Hashable, tuple[float, float]]:
        pairs = zip(self.names, (column.marginal for column in self.columns), strict=True)
        return {name: (law.lower.index, law.upper.index) for name, law in pairs if law}

    @property
    def free(self) -> list[int]:
        """The columns that are neither constant nor a copy; or the first, if there are none."""
        return [
            j for j, column in enumerate(self.columns) if column.source == j and column.scale
        ] or [0]

    def encode(
        self, values: np.ndarray, rng: np.random.Generator, encoders: list[Encoder] | None = None
    ) -> np.ndarray:
        """Maps `(n, d)` values to the rows that the generator learns."""
        encoded = encode(self.columns, values, rng, encoders)
        if self.whitening is None:
            return encoded.reshape(len(values), *self.row_shape)
        return self.whitening.whiten(encoded[:, self.free])

    def encoder(self, whole: np.ndarray, rng: np.random.Generator) -> Encoder:
        """Returns `encode` for a batch of more rows from the law of `whole`."""
        pairs = zip(self.columns, whole.T, strict=True)
        return functools.partial(self.encode, encoders=[one.encoder(x, rng) for one, x in pairs])

    def _outputs(self, generated: Values, normal: Normals) -> list[Values]:
        """Returns the generator's output for each column."""
        rows = generated.reshape(generated.shape[0], math.prod(generated.shape[1:])).astype(float)
        if self.whitening is not None:
            rows = self.whitening.colour(rows, normal)
        present = range(len(self.columns)) if self.whitening is None else self.free
        outputs = dict(zip(present, rows.T.copy(), strict=True))
        return [outputs.get(column.source, rows[:, 0]) for column in self.columns]

    def decode(self, generated: Values, normal: Normals) -> Values:
        """Maps generated rows to `(n, *row_shape)` values in the data's units."""
        pairs = zip(self.columns, self._outputs(generated, normal), strict=True)
        values = namespace(generated).stack([column.decode(x) for column, x in pairs], axis=1)
        return values.reshape(generated.shape[0], *self.row_shape)

    def refitted(self, values: np.ndarray) -> Self:
        """Returns the space with each column's law fitted to other `(n, d)` values."""
        for name, column, own in zip(self.names, self.columns, values.T, strict=True):
            by_source = own[np.argsort(values[:, column.source], kind="stable")]
            if np.any(np.diff(by_source) < 0) or (not column.scale and np.ptp(own)):
                raise ValueError(
                    f"data column {name!r} was constant or followed another when the model was "
                    "fitted, and now does not. Fit a new model."
                )
        if self.laws is None:
            return self
        pairs = zip(self.columns, fit_marginals(values, self.names, self.laws), strict=True)
        return dataclasses.replace(self, columns=[one._replace(marginal=law) for one, law in pairs])

    def calibrated(
        self, generated: np.ndarray, values: np.ndarray, rng: np.random.Generator
    ) -> Self:
        """Returns the space that gives each column its fitted law, given many generated rows."""
        shared = {column.source for j, column in enumerate(self.columns) if column.source != j}
        parts = zip(
            self.columns, self._outputs(generated, rng.standard_normal), values.T, strict=True
        )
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


def fit_marginals(
    values: np.ndarray, names: tuple[Hashable, ...], laws: list[dict[str, Any]]
) -> list[Marginal]:
    """Fits each of `(n, d)` columns with its options."""
    for name, column, law in zip(names, values.T, laws, strict=True):
        check_bounds(column, name, *law["bounds"])
    return [fit_marginal(column, **law) for column, law in zip(values.T, laws, strict=True)]


def fit_space(table: Table, column_map: str, bounds: Any, tail_index: Any, rounding: bool) -> Space:
    """Fits the column maps. `fit` documents the arguments."""
    if column_map not in COLUMN_MAPS:
        raise ValueError(f"column_map must be one of {COLUMN_MAPS}, got {column_map!r}.")
    if column_map != "auto":
        if bounds is not None or tail_index is not None:
            raise ValueError("bounds and tail_index need column_map='auto'.")
        return Space(table.row_shape, table.names, standardised_columns(table.values))
    laws = []
    options = per_column(bounds, table, "bounds"), per_column(tail_index, table, "tail_index")
    for name, limits, indices in zip(table.names, *options, strict=True):
        if not all(index is None or -1 < index <= 10 for index in indices):
            raise ValueError(
                f"tail_index for column {name!r} must be above -1 and at most 10, got {indices}."
            )
        laws.append({"bounds": limits, "tail_index": indices, "rounding": rounding})
    columns = ranked_columns(table.values, fit_marginals(table.values, table.names, laws))
    return Space(table.row_shape, table.names, columns, laws)
