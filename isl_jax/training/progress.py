"""How far a run has come: its state, its record, and the best state so far."""

import dataclasses
import math
from typing import NamedTuple

from isl_jax.storage.codec import storable
from isl_jax.training.state import TrainState


@storable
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

    def until(self, length: int, step: int) -> "History":
        """A copy of the first `length` entries, with the scores up to `step`."""
        scores = {at: score for at, score in self.held_out.items() if at <= step}
        return History(self.loss[:length], self.stage[:length], self.skipped[:length], scores)

    def __repr__(self) -> str:
        return f"History({len(self.loss)} steps, {len(self.held_out)} held-out scores)"


class Progress(NamedTuple):
    """All that a run needs to go on, besides its arguments and its history.

    Attributes:
        best: The state with the lowest held-out score, which is `best_score`.
        checks_since: The checks since that one.
    """

    state: TrainState
    best: TrainState
    best_score: float = math.inf
    checks_since: int = 0

    def scored(self, score: float) -> "Progress":
        """Takes note of the present state's held-out score."""
        if score < self.best_score:
            return Progress(self.state, self.state, score, 0)
        return self._replace(checks_since=self.checks_since + 1)

    @property
    def result(self) -> TrainState:
        return self.best if self.best_score < math.inf else self.state
