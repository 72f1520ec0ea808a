"""The one training loop: compiled chunks of steps, with the host in between."""

import dataclasses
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
from isl_jax.training.state import StepInfo, TrainState
from isl_jax.training.steps import step

_LONGEST_CHUNK = 512
# Chunks last about this long, which is how soon Ctrl-C and the progress bar respond.
_CHUNK_SECONDS = 0.25
_MOST_SKIPS_IN_A_ROW = 20

T = TypeVar("T")


@dataclasses.dataclass
class History:
    """The record of a run.

    Attributes:
        loss: The loss at each step.
        stage: The stage of K at each step.
        skipped: Whether each step's update was dropped for not being finite.
        held_out: The held-out score after each number of steps at which it was taken.
    """

    loss: list[float] = dataclasses.field(default_factory=list)
    stage: list[int] = dataclasses.field(default_factory=list)
    skipped: list[bool] = dataclasses.field(default_factory=list)
    held_out: dict[int, float] = dataclasses.field(default_factory=dict)

    def __repr__(self) -> str:
        return f"History({len(self.loss)} steps, {len(self.held_out)} held-out scores)"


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
    return state.objective.evaluate(key, state, batch)


class _BestSoFar:
    """Scores states on held-out data and remembers the best."""

    def __init__(self, key: Array, held_out: Any, history: History) -> None:
        self.key, self.history = key, history
        self.held_out = held_out if callable(held_out) else as_arrays(held_out)
        self.state: TrainState | None = None
        self.score, self.checks_since = np.inf, 0

    def check(self, state: TrainState) -> None:
        is_function = callable(self.held_out)
        score = float(
            self.held_out(state) if is_function else _evaluate(self.key, state, self.held_out)
        )
        self.history.held_out[int(state.step)] = score
        self.checks_since += 1
        if score < self.score:
            self.state, self.score, self.checks_since = state, score, 0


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
        progress: Whether to show a progress bar.

    Raises:
        TrainingDiverged: If 20 updates in a row, or all of them, were not finite.
        TrainingInterrupted: On Ctrl-C.
    """
    batch_size = as_count(batch_size, "batch_size")
    check_every = as_count(check_every, "check_every")
    source, history = as_source(data), History()
    best = None if held_out is None else _BestSoFar(key, held_out, history)
    done = int(state.step)
    end, length = done + as_count(steps, "steps", least=0), 1

    def result() -> TrainResult:
        return TrainResult(best.state if best and best.state else state, history)

    try:
        with tqdm(total=steps, disable=not (progress and steps), unit="step") as bar:
            if best and steps:
                best.check(state)
            while done < end:
                count = min(length, end - done, check_every - done % check_every)
                started = time.perf_counter()
                advanced, infos = _run_chunk(key, state, source, count, batch_size)
                for name, values in infos._asdict().items():
                    getattr(history, name).extend(np.asarray(values)[:count].tolist())
                state, done = advanced, done + count
                affordable = count * _CHUNK_SECONDS / (time.perf_counter() - started)
                length = int(np.clip(affordable, 1, _LONGEST_CHUNK))
                bar.set_postfix(loss=history.loss[-1], refresh=False)
                bar.update(count)

                recent = history.skipped[-_MOST_SKIPS_IN_A_ROW:]
                if all(recent) and len(recent) == min(steps, _MOST_SKIPS_IN_A_ROW):
                    raise TrainingDiverged(
                        f"The last {len(recent)} updates, up to step {done}, were not finite. "
                        "Check the data and the loss for NaN, or lower the learning rate. This "
                        "error's .state (or .model, from a fit) holds the last good one.",
                        result(),
                    )
                if done % check_every == 0 or done == end:
                    if best:
                        best.check(state)
                    stops = [callback(state, history) for callback in callbacks]
                    if any(stops) or (best and patience and best.checks_since >= patience):
                        break
    except KeyboardInterrupt:
        raise TrainingInterrupted(
            f"Stopped at step {done}. This error's .state (or .model, from a fit) holds the work "
            "so far; in a notebook, use sys.last_value.",
            result(),
        ) from None
    return result()


def train_then(finish: Callable[[TrainResult], T], *args: Any, **options: Any) -> T:
    """Returns `finish(train(...))`. An error that stops the run early gets that as its `model`."""
    try:
        return finish(train(*args, **options))
    except _CutShort as stop:
        stop.model = finish(TrainResult(stop.state, stop.history))
        raise
