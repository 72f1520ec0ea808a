"""What `fit` returns."""

import dataclasses
from collections.abc import Hashable
from typing import Any, Self

import jax
import numpy as np
from jax import Array

from isl_jax.losses.inputs import as_count
from isl_jax.models.conditioning import Conditioning
from isl_jax.models.space import Space
from isl_jax.training.loop import History
from isl_jax.training.state import TrainState

# Rows are generated in blocks of one size, so any n shares one compilation.
_BLOCK_ROWS, _BLOCK_VALUES = 4096, 2**19
_CALIBRATION_VALUES = 2**22


def check_key(key: Array) -> None:
    """Refuses a first argument that is not a JAX key."""
    if not isinstance(key, Array | np.ndarray) or (
        key.dtype != np.uint32 and not jax.dtypes.issubdtype(key.dtype, jax.dtypes.prng_key)
    ):
        raise TypeError(
            f"The first argument must be a key such as jax.random.key(0), got {type(key).__name__}."
        )


def host_rng(key: Array) -> np.random.Generator:
    """A NumPy generator seeded by a JAX key."""
    check_key(key)
    return np.random.default_rng(np.asarray(jax.random.key_data(key)))


@jax.jit(static_argnums=3)
def _block(key: Array, index: int, state: TrainState, size: int, features: Array | None) -> Array:
    key = jax.random.fold_in(key, index)
    return state.sample(key, size) if features is None else state.sample(key, 1, features)[:, 0]


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Model:
    """A fitted generator, with the maps back to the data's units.

    Attributes:
        state: The train state. Its generator works in `space`, not in the data's units.
        space: The column maps.
        history: The record of training.
        conditioning: The context's maps, or None.
    """

    state: TrainState
    space: Space
    history: History
    conditioning: Conditioning | None = None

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

    @property
    def _block_rows(self) -> int:
        return int(np.clip(_BLOCK_VALUES // len(self.columns), 64, _BLOCK_ROWS))

    def _generate(self, key: Array, n: int, features: np.ndarray | None = None) -> np.ndarray:
        """Returns `n` rows of generator output, or `n` for each row of `features` in turn."""
        size, total = self._block_rows, n if features is None else n * len(features)
        blocks = []
        for index in range(max(1, -(-total // size))):
            rows = np.arange(index * size, (index + 1) * size) // max(n, 1)
            given = None if features is None else features.take(rows, axis=0, mode="clip")
            blocks.append(_block(key, index, self.state, size, given))
        return np.concatenate(blocks)[:total]

    def sample(self, key: Array, n: int, *, context: Any = None) -> np.ndarray:
        """Draws `(n, *row_shape)` rows in the data's units.

        They are a float64 NumPy array, as float32 cannot hold timestamps or large counts.

        Args:
            key: The same key gives the same rows.
            n: The number of rows.
            context: For a conditional model, rows like those it was fitted with. The result is
                then `(len(context), n, *row_shape)`.
        """
        rng, n = host_rng(key), as_count(n, "n", least=0)
        if self.conditioning is None:
            if context is not None:
                raise ValueError("context was given, but the model was fitted without one.")
            return self.space.decode(self._generate(key, n), rng)
        if context is None:
            raise ValueError("The model was fitted with a context: pass context=... to sample.")
        context = self.conditioning.read(context)
        rest = self.space.decode(self._generate(key, n, self.conditioning.features(context)), rng)
        values = self.conditioning.restore(
            rest.reshape(len(context), n, len(self.columns)), context
        )
        return values.reshape(len(context), n, *self.space.row_shape)

    def calibrated(
        self, key: Array, values: np.ndarray, features: np.ndarray | None = None
    ) -> Self:
        """Returns the model with each column's law matched to the `(n, d)` training values.

        For a conditional model, that is the law over all the training contexts' `features`.
        """
        if not self.tail_index:
            return self
        n = int(np.clip(_CALIBRATION_VALUES // len(self.columns), 2**14, 2**20))
        generated = self._generate(key, n if features is None else -(-n // len(features)), features)
        space = self.space.calibrated(generated, values, host_rng(key))
        return dataclasses.replace(self, space=space)

    def __repr__(self) -> str:
        size = sum(leaf.size for leaf in jax.tree.leaves(self.params))
        heavy = {
            name: (round(a, 2), round(b, 2))
            for name, (a, b) in self.tail_index.items()
            if a > 0 or b > 0
        }
        tails = heavy if len(heavy) <= 8 else f"{len(heavy)} columns"
        given = f"context_shape={self.conditioning.row_shape}, " if self.conditioning else ""
        return (
            f"Model(row_shape={self.space.row_shape}, {given}parameters={size:,}, "
            f"steps={int(self.state.step):,} kept of {len(self.history.loss):,}, "
            f"heavy_tails={tails})"
        )
