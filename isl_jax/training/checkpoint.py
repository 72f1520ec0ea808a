"""Checkpoints of a run, and files of a bare train state."""

import dataclasses
import time
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax import Array

from isl_jax.storage.archive import PathLike
from isl_jax.storage.files import filled, leaves_by_path, load_value, save_value
from isl_jax.training.progress import History, Progress
from isl_jax.training.state import TrainState

_SIGNATURE_VALUES = 2**20


def save_state(path: PathLike, state: TrainState) -> None:
    """Saves every array of a train state, the optimiser's too, in one file written atomically."""
    save_value(path, "state", leaves_by_path(state))


def load_state(path: PathLike, like: TrainState) -> TrainState:
    """Reads `save_state`'s file. `like` is a state from the same call of `init`."""
    mismatch = f"like must be made as the state in {path} was"
    return filled(like, load_value(path, "state"), mismatch)


@dataclasses.dataclass(frozen=True)
class Checkpoint:
    """Where a run saves itself, and resumes from if the file is there.

    Attributes:
        path: The file. It holds no data.
        seconds: The least time between saves. A run also saves when it ends or is interrupted.
        label: Must match too for a run to resume.
    """

    path: PathLike
    seconds: float = 60.0
    label: str = ""


CheckpointLike = Checkpoint | PathLike | None


def labelled(checkpoint: CheckpointLike, label: str = "") -> Checkpoint | None:
    """Reads a path as a `Checkpoint`, and adds to its label."""
    if checkpoint is None:
        return None
    own = checkpoint if isinstance(checkpoint, Checkpoint) else Checkpoint(checkpoint)
    return dataclasses.replace(own, label=own.label + label)


def signature(source: Any) -> np.ndarray:
    """A few sums that tell one data set from another, and survive another machine's rounding."""
    sums = []
    for leaf in jax.tree.leaves(source):
        values = np.ravel(leaf)[:: max(1, np.size(leaf) // _SIGNATURE_VALUES)]
        values = np.arcsinh(np.nan_to_num(values.astype(float)))
        pattern = np.cos(np.arange(len(values)))
        sums += [np.size(leaf), values @ pattern / max(np.linalg.norm(values), 1e-30)]
    return np.array(sums)


class Checkpointer:
    """Saves one run's progress, and refuses the file of another run."""

    def __init__(
        self,
        checkpoint: Checkpoint,
        key: Array,
        source: Any,
        settings: dict[str, Any],
        writes: bool,
    ) -> None:
        self._checkpoint, self._saved_at, self._writes = checkpoint, time.monotonic(), writes
        self._settings: dict[str, Any] = settings | {
            "key": jax.random.key_data(key).tolist(),
            "run": checkpoint.label,
        }
        self._data = signature(source)

    def resume(self, progress: Progress, history: History) -> tuple[Progress, History]:
        """Returns what the file holds. With no file it saves the start, so a bad path fails now."""
        path = self._checkpoint.path
        if not Path(path).exists():
            self.save(progress, history)
            return progress, history
        saved = load_value(path, "checkpoint")
        mismatch = f"checkpoint {path} is from another run; delete it or name another file"
        for name, value in self._settings.items():
            if saved["settings"][name] != value:
                raise ValueError(
                    f"{mismatch}: its {name} is {saved['settings'][name]!r}, not {value!r}."
                )
        if saved["data"].shape != self._data.shape or not np.allclose(
            saved["data"], self._data, 0, 1e-3
        ):
            raise ValueError(f"{mismatch}: its data differs.")
        return filled(progress, saved["progress"], mismatch), saved["history"]

    @property
    def is_due(self) -> bool:
        return time.monotonic() - self._saved_at >= self._checkpoint.seconds

    def save(self, progress: Progress, history: History) -> None:
        if not self._writes:
            return
        step = int(progress.state.step)
        content = {
            "settings": self._settings,
            "data": self._data,
            "progress": leaves_by_path(progress),
            "history": history.until(step - self._settings["first step"], step),
        }
        save_value(self._checkpoint.path, "checkpoint", content)
        self._saved_at = time.monotonic()
