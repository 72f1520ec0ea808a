"""A run between checks: it feeds compiled chunks of steps, sizes them, and keeps the record."""

import time
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.sharding import Mesh

from isl_jax.losses.inputs import as_count
from isl_jax.training.batches import BatchSource, as_arrays, as_source, is_iterator
from isl_jax.training.processes import agreed, local, replicated
from isl_jax.training.progress import History, Progress
from isl_jax.training.state import StepInfo, TrainState
from isl_jax.training.steps import step
from isl_jax.training.streams import Queue, Stream, count_rows, fill_queue

_BATCH_SIZE = 512
_LONGEST_CHUNK = 512
# Chunks last about this long, which is how soon Ctrl-C and the progress bar respond.
_CHUNK_SECONDS = 0.25


@jax.jit(static_argnames="batch_size")
def _run_chunk(
    key: Array, state: TrainState, source: BatchSource | Queue, length: int, batch_size: int
) -> tuple[TrainState, StepInfo]:
    """Takes `length` steps. The length is traced, so chunks of any length share one compilation."""
    batch_key, step_key = jax.random.split(key)

    def advance(index: Array, carry: tuple[TrainState, StepInfo]) -> tuple[TrainState, StepInfo]:
        state, infos = carry
        if isinstance(source, Queue):
            batch = jax.tree.map(lambda batches: batches[index], source.batches)
        else:
            batch = source(jax.random.fold_in(batch_key, state.step), batch_size)
        state, info = step(step_key, state, batch)
        return state, jax.tree.map(lambda all, one: all.at[index].set(one), infos, info)

    blank = StepInfo(*(jnp.zeros(_LONGEST_CHUNK, dtype) for dtype in (float, jnp.int32, bool)))
    return lax.fori_loop(0, length, advance, (state, blank))


@jax.jit
def _evaluate(key: Array, state: TrainState, batch: Any) -> Array:
    return state.objective.value(state.params, key, state, batch, False)[0]


class Run:
    """The host's side of a run. `train` documents the arguments.

    Between chunks the state is on one device, so that scores, callbacks and files need no mesh.
    """

    def __init__(
        self,
        key: Array,
        state: TrainState,
        data: Any,
        batch_size: int | None,
        held_out: Any,
        mesh: Mesh | None,
    ) -> None:
        source = as_source(data, key, int(state.step))
        self.example = source.example if isinstance(source, Stream) else source
        if batch_size is None:
            batch_size = count_rows(self.example) if is_iterator(data) else _BATCH_SIZE
        self.batch_size = as_count(batch_size, "batch_size")
        self.progress, self.history = Progress(state, state), History()
        self._source = source if isinstance(source, Stream) else replicated(source, mesh)
        self._held_out = held_out if held_out is None or callable(held_out) else as_arrays(held_out)
        self._key, self._mesh, self._chunk = key, mesh, 1
        self._batches: Iterator[Any] | None = None

    def _next_source(self, most: int) -> tuple[Any, int]:
        if not isinstance(self._source, Stream):
            return self._source, most
        if self._batches is None:
            self._batches = self._source.batches(self.batch_size, int(self.progress.state.step))
        queue, count = fill_queue(self._batches, most)
        return replicated(queue, self._mesh), count

    def advance(self, most: int) -> int:
        """Takes at most `most` steps, and returns how many: 0 if the data has run out."""
        started = time.perf_counter()
        source, count = self._next_source(min(self._chunk, most))
        if not count:
            return 0
        key, state = replicated((self._key, self.progress.state), self._mesh)
        state, infos = local(_run_chunk(key, state, source, count, self.batch_size), self._mesh)
        for name, values in infos._asdict().items():
            getattr(self.history, name).extend(np.asarray(values)[:count].tolist())
        self.progress = self.progress._replace(state=state)
        affordable = count * _CHUNK_SECONDS / (time.perf_counter() - started)
        self._chunk = agreed(int(np.clip(affordable, 1, _LONGEST_CHUNK)), self._mesh)
        return count

    def score(self) -> None:
        """Scores the present state on the held-out data, if there is any."""
        state, held_out = self.progress.state, self._held_out
        if held_out is None:
            return
        score = held_out(state) if callable(held_out) else _evaluate(self._key, state, held_out)
        self.history.held_out[int(state.step)] = score = agreed(float(score), self._mesh)
        self.progress = self.progress.scored(score)
