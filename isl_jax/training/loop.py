"""The one training loop: compiled chunks of steps, with the host in between."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import jax
from jax import Array
from jax.sharding import Mesh
from tqdm.auto import tqdm

from isl_jax.losses.inputs import as_count
from isl_jax.training.checkpoint import Checkpointer, CheckpointLike, labelled, signature
from isl_jax.training.processes import agreed, check_same, leads
from isl_jax.training.progress import History
from isl_jax.training.run import Run
from isl_jax.training.state import TrainState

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


def _result(run: Run) -> TrainResult:
    return TrainResult(run.progress.result, run.history)


def _check_finite(run: Run, steps: int) -> None:
    recent = run.history.skipped[-_MOST_SKIPS_IN_A_ROW:]
    if all(recent) and len(recent) == min(steps, _MOST_SKIPS_IN_A_ROW):
        raise TrainingDiverged(
            f"The last {len(recent)} updates, up to step {run.progress.state.step}, were not "
            "finite. Check the data and the loss for NaN, or lower the learning rate. This "
            "error's .state (or .model, from a fit) holds the last good one.",
            _result(run),
        )


def train(
    key: Array,
    state: TrainState,
    data: Any,
    *,
    steps: int,
    batch_size: int | None = None,
    held_out: Any = None,
    patience: int | None = None,
    callbacks: Sequence[Callback] = (),
    check_every: int = 100,
    checkpoint: CheckpointLike = None,
    mesh: Mesh | None = None,
    progress: bool = True,
) -> TrainResult:
    """Takes `steps` more steps. The result does not depend on how a run is split into calls.

    Args:
        key: Draws batches and noise. Pass the same one to continue a run.
        state: From `init`, or from an earlier run.
        data: An array of rows, or a tuple of them, which may be memory-mapped; a traceable function
            `draw(key, n)` of fresh batches; or an iterator of batches, whose end ends the run.
        steps: The most steps to take.
        batch_size: The rows in a batch: by default 512, or as many as in an iterator's first.
            A smaller array is used whole.
        held_out: Rows to take the loss on at each check, or a function `score(state)`. The state
            with the lowest score is returned.
        patience: Stop after this many checks without a better held-out score.
        callbacks: Functions `callback(state, history)`, called at each check. True stops the run.
        check_every: The number of steps between checks. The last step is checked too.
        checkpoint: A path or a `Checkpoint` that the run is saved to at checks. If the file is
            there, the same call resumes from it and ends as an unbroken run would.
        mesh: Splits each batch over its devices. Each of its processes must make the same call.
        progress: Whether to show a progress bar.

    Raises:
        TrainingDiverged: If 20 updates in a row, or all of them, were not finite.
        TrainingInterrupted: On Ctrl-C.
    """
    run = Run(key, state, data, batch_size, held_out, mesh)
    check_every, first = as_count(check_every, "check_every"), int(state.step)
    end = first + as_count(steps, "steps", least=0)
    settings = {"batch_size": run.batch_size, "check_every": check_every, "first step": first}
    file = labelled(checkpoint)
    saver = file and Checkpointer(file, key, run.example, settings, leads(mesh))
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
        check_same(lambda: signature((jax.random.key_data(key), done, run.example)), mesh)
        shown = progress and steps > 0 and leads(mesh)
        with tqdm(total=steps, initial=done - first, disable=not shown, unit="step") as bar:
            while done < end and run.progress.checks_since < (patience or math.inf):
                count = run.advance(min(end - done, check_every - done % check_every))
                if not run.history.loss:
                    raise ValueError(f"data ended before one batch of {run.batch_size} rows.")
                done += count
                end = end if count else done
                bar.set_postfix(loss=run.history.loss[-1], refresh=False)
                bar.update(count)
                _check_finite(run, steps)
                if done % check_every and done < end:
                    continue
                run.score()
                checked = run.progress
                if saver and saver.is_due:
                    saver.save(checked, run.history)
                stops = [callback(checked.state, run.history) for callback in callbacks]
                if agreed(any(stops), mesh):
                    break
    except KeyboardInterrupt:
        raise TrainingInterrupted(
            f"Stopped at step {run.progress.state.step}. This error's .state (or .model, from a "
            "fit) holds the work so far; in a notebook, use sys.last_value.",
            _result(run),
        ) from None
    finally:
        if saver and checked:
            saver.save(checked, run.history)
    return _result(run)


def train_then(finish: Callable[[TrainResult], T], *args: Any, **options: Any) -> T:
    """Returns `finish(train(...))`. An error that stops the run early gets that as its `model`."""
    try:
        return finish(train(*args, **options))
    except _CutShort as stop:
        stop.model = finish(TrainResult(stop.state, stop.history))
        raise
