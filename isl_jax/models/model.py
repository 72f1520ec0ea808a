"""What `fit` returns."""

import dataclasses
from collections.abc import Hashable
from typing import Any, Self

import jax
import numpy as np
from jax import Array

from isl_jax.losses.inputs import as_count
from isl_jax.models.space import Space
from isl_jax.training.loop import History
from isl_jax.training.state import TrainState

# Rows are generated in blocks of one size, so any n shares one compilation.
_BLOCK_ROWS, _BLOCK_VALUES = 4096, 2**19
_CALIBRATION_VALUES = 2**22


def host_rng(key: Array) -> np.random.Generator:
    """A NumPy generator seeded by a JAX key."""
    if not isinstance(key, Array | np.ndarray) or (
        key.dtype != np.uint32 and not jax.dtypes.issubdtype(key.dtype, jax.dtypes.prng_key)
    ):
        raise TypeError(
            f"The first argument must be a key such as jax.random.key(0), got {type(key).__name__}."
        )
    return np.random.default_rng(np.asarray(jax.random.key_data(key)))


@jax.jit(static_argnums=3)
def _block(key: Array, index: int, state: TrainState, size: int) -> Array:
    return state.sample(jax.random.fold_in(key, index), size)


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Model:
    """A fitted generator, with the maps back to the data's units.

    Attributes:
        state: The train state. Its generator works in `space`, not in the data's units.
        space: The column maps.
        history: The record of training.
    """

    state: TrainState
    space: Space
    history: History

    @property
    def params(self) -> Any:
        """The generator's parameters."""
        return self.state.params

    @property
    def columns(self) -> tuple[Hashable, ...]:
        """The columns' names, or their numbers."""
        return self.space.names

    @property
    def tail_index(self) -> dict[Hashable, tuple[float, float]]:
        """Each mapped column's lower and upper ξ. 0 is a light or capped tail."""
        pairs = zip(self.columns, (column.marginal for column in self.space.columns), strict=True)
        return {name: (law.lower.index, law.upper.index) for name, law in pairs if law}

    def _generate(self, key: Array, n: int) -> np.ndarray:
        size = int(np.clip(_BLOCK_VALUES // len(self.columns), 64, _BLOCK_ROWS))
        blocks = [_block(key, index, self.state, size) for index in range(max(1, -(-n // size)))]
        return np.concatenate(blocks)[:n]

    def sample(self, key: Array, n: int) -> np.ndarray:
        """Draws `(n, *row_shape)` rows in the data's units.

        They are a float64 NumPy array, as float32 cannot hold timestamps or large counts.
        """
        rng = host_rng(key)
        return self.space.decode(self._generate(key, as_count(n, "n", least=0)), rng)

    def calibrated(self, key: Array, values: np.ndarray) -> Self:
        """Returns the model with each column's law matched to the `(n, d)` training values."""
        if not self.tail_index:
            return self
        n = int(np.clip(_CALIBRATION_VALUES // len(self.columns), 2**14, 2**20))
        space = self.space.calibrated(self._generate(key, n), values, host_rng(key))
        return dataclasses.replace(self, space=space)

    def __repr__(self) -> str:
        size = sum(leaf.size for leaf in jax.tree.leaves(self.params))
        heavy = {
            name: (round(a, 2), round(b, 2))
            for name, (a, b) in self.tail_index.items()
            if a > 0 or b > 0
        }
        tails = heavy if len(heavy) <= 8 else f"{len(heavy)} columns"
        return (
            f"Model(row_shape={self.space.row_shape}, parameters={size:,}, "
            f"steps={int(self.state.step):,} kept of {len(self.history.loss):,}, "
            f"heavy_tails={tails})"
        )
