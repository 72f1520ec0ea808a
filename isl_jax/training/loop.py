"""The one training loop: compiled chunks of steps, with the host in between."""

import math
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from tqdm.auto import tqdm

from isl_jax.losses.inputs import as_count
from isl_jax.training.batches import BatchSource, as_arrays, as_source
from isl_jax.training.checkpoint import Checkpointer, CheckpointLike, labelled
from isl_jax.training.progress import History, Progress
from isl_jax.training.state import StepInfo, TrainState
from isl_jax.training.steps import step

_LONGEST_CHUNK = 512
# Chunks last about this long, which is how soon Ctrl-C and the progress bar respond.
_CHUNK_SECONDS = 0.25
_MOST_SKIPS_IN_A_ROW = 20

T = TypeVar("T")


class TrainResult(NamedTuple):
    """The final state, or with held-out data the best one, and the history of the run."""

    state: TrainState
    history: History


Callback = Callable[[TrainState, History], bool | None]


class _CutShort(BaseException):
    def __init__(self, message: str, result: TrainResult) -> None:
        super().__init__(message)
        self.state, self.history = result
        self.model: Any = None


class TrainingDiverged(_CutShort, ValueError):
    """Updates kept being non-finite. `state`, and from a fit `model`, hold the last good one."""


class TrainingInterrupted(_CutShort, KeyboardInterrupt):
    """Ctrl-C stopped training. `state`, and from a fit `model`, hold the work so far."""


@jax.jit(static_argnames="batch_size")
def _run_chunk(
    key: Array, state: TrainState, source: BatchSource, length: int, batch_size: int
) -> tuple[TrainState, StepInfo]:
    """Takes `length` steps. The length is traced, so chunks of any length share one compilation."""
    batch_key, step_key = jax.random.split(key)

    def advance(index: Array, carry: tuple[TrainState, StepInfo]) -> tuple[TrainState, StepInfo]:
        state, infos = carry
        batch = source(jax.random.fold_in(batch_key, state.step), batch_size)
        state, info = step(step_key, state, batch)
        return state, jax.tree.map(lambda all, one: all.at[index].set(one), infos, info)

    blank = StepInfo(*(jnp.zeros(_LONGEST_CHUNK, dtype) for dtype in (float, jnp.int32, bool)))
    return lax.fori_loop(0, length, advance, (state, blank))


@jax.jit
def _evaluate(key: Array, state: TrainState, batch: Any) -> Array:
    return state.objective.value(state.params, key, state, batch, False)[0]


class _Run:
    """The host's side of a run: it sizes chunks, keeps the record, and notices divergence."""

    def __init__(
        self, key: Array, state: TrainState, data: Any, batch_size: int, held_out: Any
    ) -> None:
        self.key, self.source, self.batch_size = key, as_source(data), batch_size
        self.held_out = held_out if held_out is None or callable(held_out) else as_arrays(held_out)
        self.progress, self.history, self.chunk = Progress(state, state), History(), 1

    @property
    def result(self) -> TrainResult:
        return TrainResult(self.progress.result, self.history)

    def advance(self, most: int) -> int:
        """Takes at most `most` steps, and returns how many."""
        count, started = min(self.chunk, most), time.perf_counter()
        state, infos = _run_chunk(
            self.key, self.progress.state, self.source, count, self.batch_size
        )
        for name, values in infos._asdict().items():
            getattr(self.history, name).extend(np.asarray(values)[:count].tolist())
        self.progress = self.progress._replace(state=state)
        affordable = count * _CHUNK_SECONDS / (time.perf_counter() - started)
        self.chunk = int(np.clip(affordable, 1, _LONGEST_CHUNK))
        return count

    def check_finite(self, steps: int) -> None:
        recent = self.history.skipped[-_MOST_SKIPS_IN_A_ROW:]
        if all(recent) and len(recent) == min(steps, _MOST_SKIPS_IN_A_ROW):
            raise TrainingDiverged(
                f"The last {len(recent)} updates, up to step {self.progress.state.step}, were not "
                "finite. Check the data and the loss for NaN, or lower the learning rate. This "
                "error's .state (or .model, from a fit) holds the last good one.",
                self.result,
            )

    def score(self) -> None:
        if self.held_out is None:
            return
        state, is_function = self.progress.state, callable(self.held_out)
        score = self.held_out(state) if is_function else _evaluate(self.key, state, self.held_out)
        self.history.held_out[int(state.step)] = float(score)
        self.progress = self.progress.scored(float(score))


def train(
    key: Array,
    state: TrainState,
    data: Any,
    *,
    steps: int,
    batch_size: int = 512,
    held_out: Any = None,
    patience: int | None = None,
    callbacks: Sequence[Callback] = (),
    check_every: int = 100,
    checkpoint: CheckpointLike = None,
    progress: bool = True,
) -> TrainResult:
    """Takes `steps` more steps. The result does not depend on how a run is split into calls.

    Args:
        key: Draws batches and noise. Pass the same one to continue a run.
        state: From `init`, or from an earlier run.
        data: An array of rows, or a traceable function `draw(key, n)` of fresh batches.
        steps: The most steps to take.
        batch_size: The rows in a batch. Smaller data is used whole.
        held_out: Rows to take the loss on at each check, or a function `score(state)`. The state
            with the lowest score is returned.
        patience: Stop after this many checks without a better held-out score.
        callbacks: Functions `callback(state, history)`, called at each check. True stops the run.
        check_every: The number of steps between checks. The last step is checked too.
        checkpoint: A path or a `Checkpoint` that the run is saved to at checks. If the file is
            there, the same call resumes from it and ends as an unbroken run would.
        progress: Whether to show a progress bar.

    Raises:
        TrainingDiverged: If 20 updates in a row, or all of them, were not finite.
        TrainingInterrupted: On Ctrl-C.
    """
    run = _Run(key, state, data, as_count(batch_size, "batch_size"), held_out)
    check_every, first = as_count(check_every, "check_every"), int(state.step)
    end = first + as_count(steps, "steps", least=0)
    settings = {"batch_size": batch_size, "check_every": check_every, "first step": first}
    file = labelled(checkpoint)
    saver = file and Checkpointer(file, key, run.source, settings)
    checked = None
    try:
        if steps:
            run.score()
        if saver:
            run.progress, run.history = saver.resume(run.progress, run.history)
        done = int(run.progress.state.step)
        if done > end:
            raise ValueError(
                f"checkpoint is at step {done:,}, past the {end:,} asked for. Raise steps."
            )
        shown = progress and steps > 0
        with tqdm(total=steps, initial=done - first, disable=not shown, unit="step") as bar:
            while done < end and run.progress.checks_since < (patience or math.inf):
                count = run.advance(min(end - done, check_every - done % check_every))
                done += count
                bar.set_postfix(loss=run.history.loss[-1], refresh=False)
                bar.update(count)
                run.check_finite(steps)
                if done % check_every and done < end:
                    continue
                run.score()
                checked = run.progress
                if saver and saver.is_due:
                    saver.save(checked, run.history)
                stops = [callback(checked.state, run.history) for callback in callbacks]
                if any(stops):
                    break
    except KeyboardInterrupt:
        raise TrainingInterrupted(
            f"Stopped at step {run.progress.state.step}. This error's .state (or .model, from a "
            "fit) holds the work so far; in a notebook, use sys.last_value.",
            run.result,
        ) from None
    finally:
        if saver and checked:
            saver.save(checked, run.history)
    return run.result


def train_then(finish: Callable[[TrainResult], T], *args: Any, **options: Any) -> T:
    """Returns `finish(train(...))`. An error that stops the run early gets that as its `model`."""
    try:
        return finish(train(*args, **options))
    except _CutShort as stop:
        stop.model = finish(TrainResult(stop.state, stop.history))
        raise
