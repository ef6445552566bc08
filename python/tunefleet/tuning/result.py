"""What a run gives back, and what it tells those who watch it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from tunefleet.calling.load import load_config
from tunefleet.calling.loaded import LoadedKernel
from tunefleet.errors import TuningFailed, UsageError
from tunefleet.measure.runners import Runner
from tunefleet.records.record import Record
from tunefleet.task import Task
from tunefleet.units import duration, speed


@dataclass
class Result:
    """`best` is the winner's fresh record from the final, or None if no candidate worked."""

    task: Task
    best: Record | None
    trials: list[Record]  # Each configuration once, resumed ones first.
    resumed: int = 0
    failure: str = ""  # Why there is no best.

    def load(self, runner: Runner | None = None) -> LoadedKernel:
        """The winner as a function on NumPy arrays."""
        if self.best is None:
            raise TuningFailed(str(self))
        return load_config(self.task, self.best.config, runner)

    def __str__(self) -> str:
        best = self.best
        if best is None or best.cost is None:
            return f"{self.task}: {self.failure}"
        notes = [speed(best.flop, best.cost)]
        if best.interval:
            notes.append(f"95% within {duration(best.interval[0])} to {duration(best.interval[1])}")
        if best.conditions and best.conditions.modelled:
            notes.append("modelled")
        return f"{self.task}: {', '.join(notes)}; best of {len(self.trials)} is {best.config}"

    __repr__ = __str__


class Observer:
    """A callback that wants to hear of more than new trials."""

    def start(self, tasks: Sequence[Task], budget: int | None) -> None:
        """`budget` counts the resumed trials too."""

    def resumed(self, task: Task, trial: Record) -> None:
        """A trial that the log already held."""

    def trial(self, task: Task, trial: Record) -> bool | None:
        """A new trial, which is in the log by now. Returning True ends the search."""
        return None

    def final(self, task: Task, winner: Record) -> None:
        """The winner's fresh measurement."""

    def end(self, results: Sequence[Result], interrupted: bool) -> None:
        """Comes last, however the run ends. `interrupted` means Ctrl-C."""


class Callback(Observer):
    def __init__(self, function: Callable[[Record], object]) -> None:
        if not callable(function):
            raise UsageError(f"a callback must be a function or an Observer, not {function!r}")
        self.function = function

    def trial(self, task: Task, trial: Record) -> bool:
        answer = self.function(trial)  # Not any true value: `file.write` returns a count.
        return answer is True or answer is np.True_
