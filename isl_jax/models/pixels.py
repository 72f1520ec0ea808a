"""The space of an image generator: one linear map for all pixels."""

import dataclasses
from collections.abc import Hashable
from typing import Self

import numpy as np

from isl_jax.models.tables import Table
from isl_jax.stats.arrays import Normals, Values, namespace
from isl_jax.stats.marginal import count_decimals
from isl_jax.storage.codec import storable

_SMALLEST_SIDE, _MOST_COLOURS = 16, 4


def is_image(row_shape: tuple[int, ...]) -> bool:
    """Whether rows are `(height, width)` or `(height, width, colours)`, and large enough."""
    height, width, *colours = (*row_shape, 0, 0)[: max(2, len(row_shape))]
    return (
        min(height, width) >= _SMALLEST_SIDE and len(colours) < 2 and sum(colours) <= _MOST_COLOURS
    )


@storable
@dataclasses.dataclass(frozen=True)
class PixelSpace:
    """Maps the range from `low` to `high` onto -1 to 1. Samples saturate there, as images do."""

    row_shape: tuple[int, ...]
    low: float
    high: float
    decimals: int | None

    @classmethod
    def fit(cls, table: Table, rounding: bool) -> Self:
        decimals = count_decimals(table.values) if rounding else None
        return cls(table.row_shape, float(table.values.min()), float(table.values.max()), decimals)

    @property
    def names(self) -> tuple[Hashable, ...]:
        return tuple(range(int(np.prod(self.row_shape))))

    @property
    def tail_index(self) -> dict[Hashable, tuple[float, float]]:
        return {}

    def refitted(self, values: np.ndarray) -> Self:
        """Returns the space with its range widened to hold `values`."""
        low, high = min(self.low, float(values.min())), max(self.high, float(values.max()))
        decimals = None if self.decimals is None else count_decimals(values)
        return dataclasses.replace(self, low=low, high=high, decimals=decimals)

    def encode(self, values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        shares = (values - self.low) / (self.high - self.low or 1)
        return (2 * shares.astype(np.float32) - 1).reshape(len(values), *self.row_shape)

    def decode(self, generated: Values, normal: Normals) -> Values:
        xp = namespace(generated)
        values = self.low + (self.high - self.low) * (generated.astype(float) + 1) / 2
        values = values if self.decimals is None else xp.round(values, self.decimals)
        return xp.clip(values, self.low, self.high).reshape(generated.shape[0], *self.row_shape)
