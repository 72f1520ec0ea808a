"""What `fit` returns."""

import dataclasses
from collections.abc import Hashable, Sequence
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from isl_jax.losses.inputs import as_count
from isl_jax.models.conditioning import Conditioning
from isl_jax.models.pixels import PixelSpace
from isl_jax.models.saving import probe_noise, save, wave
from isl_jax.models.space import Space
from isl_jax.models.tables import read_like
from isl_jax.stats.arrays import Normals, Values
from isl_jax.storage.archive import PathLike
from isl_jax.storage.codec import storable
from isl_jax.training.progress import History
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


@storable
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
    space: Space | PixelSpace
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
        return self.space.tail_index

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
        rng, n, context = host_rng(key), as_count(n, "n", least=0), self.read_context(context)
        features = self.conditioning.features(context) if self.conditioning else None
        return self._decode(self._generate(key, n, features), rng.standard_normal, n, context)

    def read_context(self, context: Any) -> np.ndarray | None:
        """Checks that a context is given if and only if the model has one, and reads it."""
        self._check_context(context)
        return None if self.conditioning is None else self.conditioning.read(context)

    def _check_context(self, context: Any) -> None:
        if self.conditioning is None and context is not None:
            raise ValueError("context was given, but the model was fitted without one.")
        if self.conditioning is not None and context is None:
            raise ValueError("The model was fitted with a context: pass context=.")

    def _decode(self, generated: Values, normal: Normals, n: int, context: Values) -> Values:
        values = self.space.decode(generated, normal)
        if self.conditioning is None:
            return values
        rest = values.reshape(context.shape[0], n, len(self.columns))
        values = self.conditioning.with_trend(rest, context)
        return values.reshape(context.shape[0], n, *self.space.row_shape)

    def pure_sample(self, key: Array, n: int, *, context: ArrayLike | None = None) -> Array:
        """Draws from the same law as `sample`, as a pure function for use under `jit` and `grad`.

        `n` is static, and may be symbolic. The result has JAX's default float, so turn on
        `jax_enable_x64` for columns such as timestamps.
        """
        self._check_context(context)
        generator_key, normal_key = jax.random.split(key)
        if self.conditioning is None:
            generated = self.state.sample(generator_key, n)
        else:
            context = jnp.asarray(context, float)
            context = context.reshape(context.shape[0], len(self.conditioning.names))
            generated = self.state.sample(generator_key, n, self.conditioning.features(context))
            generated = generated.reshape(context.shape[0] * n, *generated.shape[2:])
        with jax.default_matmul_precision("highest"):
            return self._decode(generated, lambda x: jax.random.normal(normal_key, x), n, context)

    def export(self, platforms: Sequence[str] | None = None) -> "jax.export.Exported":
        """Exports `pure_sample` for any batch size, to be called without this library.

        Its `call(key, rows)` draws one sample for each of `rows`: the contexts of a conditional
        model, or else any `(n,)` float array.
        """

        def sample(key: Array, rows: Array) -> Array:
            if self.conditioning is None:
                return self.pure_sample(key, rows.shape[0])
            return self.pure_sample(key, 1, context=rows)[:, 0]

        shape = *jax.export.symbolic_shape("n"), *getattr(self.conditioning, "row_shape", ())
        inputs = jax.random.key(0), jax.ShapeDtypeStruct(shape, jnp.result_type(float))
        return jax.export.export(jax.jit(sample), platforms=platforms)(*inputs)

    def encode(self, key: Array, data: Any) -> np.ndarray:
        """Maps the training data to the rows that the generator makes, for a loop of your own."""
        if self.conditioning is not None:
            raise ValueError("encode needs a model that was fitted without a context.")
        values = read_like(data, "data", self.space.row_shape, self.columns, fewest=2).values
        return self.space.encode(values, host_rng(key)).astype(np.float32)

    def with_params(self, params: Any, buffers: Any = None) -> Self:
        """Returns the model with generator parameters, and buffers, from a loop of your own."""
        own = self.state.generator
        buffers = own.buffers if buffers is None else buffers
        learner = dataclasses.replace(
            own, params=params, buffers=buffers, average=None, averaging=1
        )
        return dataclasses.replace(self, state=dataclasses.replace(self.state, generator=learner))

    def save(self, path: PathLike) -> None:
        """Writes one file, atomically, for `isl_jax.load`."""
        save(self, path, "model")

    def probe_inputs(self) -> list[Array]:
        """Fixed inputs of the generator, with which a saved file is checked."""
        inputs = [probe_noise(self.state, 4)]
        if self.conditioning is not None:
            context = wave((4, len(self.conditioning.names))) * self.conditioning.map.scales
            inputs.append(self.conditioning.features(context + self.conditioning.map.centres))
        return inputs

    def calibrated(
        self, key: Array, values: np.ndarray, features: np.ndarray | None = None
    ) -> Self:
        """Returns the model with each column's law matched to the `(n, d)` training values.

        For a conditional model, that is the law over all the training contexts' `features`.
        """
        if isinstance(self.space, PixelSpace) or not self.tail_index:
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
