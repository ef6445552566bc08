"""Shares one budget among tasks, so that the weighted sum of their times falls fastest."""

import math
import numbers
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from tunefleet.errors import UsageError

FIRST_TRIALS = 3  # Every task gets these before any is favoured.
PATIENCE = 32  # Trials that a task with no success may run ahead of those that have one.
REAL_GAIN = 0.02  # A smaller improvement may be noise, and does not count as progress.


def require_weight(value: Any) -> float:
    if not isinstance(value, numbers.Real) or not 0 <= float(value) < math.inf:
        raise UsageError(f"a task's weight must be finite and not negative, not {value!r}")
    return int(value) if isinstance(value, numbers.Integral) else float(value)


@dataclass
class _Progress:
    weight: float
    first_trials: int
    trials: int = 0
    successes: int = 0
    seconds: float = 0.0
    best: float = math.inf
    gained_at: int = 0  # The trial of the last real improvement.
    mark: float = math.inf  # The best cost then.
    is_open: bool = True


class Scheduler:
    """Says which task gets the next trials. Tasks are numbered as their weights are.

    A weight is how often the task's kernel runs. With `by_time` the budget is in seconds, so a
    task whose trials are slow must promise more. The choice depends only on what was told.
    No task is favoured until each has had its `least` trials.
    """

    def __init__(
        self, weights: Sequence[float], *, by_time: bool = False, least: Sequence[int] = ()
    ) -> None:
        firsts = [max(count, FIRST_TRIALS) for count in least or [0] * len(weights)]
        self._tasks = list(map(_Progress, map(require_weight, weights), firsts))
        self._by_time = by_time

    def tell(self, task: int, cost: float | None, seconds: float = 0.0) -> None:
        """One trial: its cost, or None if it failed or was cut short, and the time it took."""
        progress = self._tasks[task]
        progress.trials += 1
        progress.seconds += seconds
        if cost is None:
            return
        progress.successes += 1
        progress.best = min(progress.best, cost)
        if cost < progress.mark * (1 - REAL_GAIN):
            progress.mark, progress.gained_at = cost, progress.trials

    def close(self, task: int) -> None:
        """Gives the task no more trials, as when its space is spent."""
        self._tasks[task].is_open = False

    def choose(self, pending: Mapping[int, int] | None = None) -> int | None:
        """The task that gets the next trials, or None if all are closed.

        `pending` counts each task's trials under way, which are taken to bring no gain.
        """
        tasks = {at: task for at, task in enumerate(self._tasks) if task.is_open}
        for at, count in (pending or {}).items():
            if count and at in tasks:
                tasks[at] = replace(tasks[at], trials=tasks[at].trials + count)
        working = [at for at, task in tasks.items() if task.successes]
        # There is no total until every task has a result, but a hopeless one must not take all.
        allowance = PATIENCE + 2 * sum(tasks[at].trials for at in working) / max(len(working), 1)
        needy = [
            at
            for at, task in tasks.items()
            if task.trials < (task.first_trials if task.successes else allowance)
        ]
        if needy or not working:
            return min(needy or tasks, key=lambda at: tasks[at].trials, default=None)
        return max(working, key=lambda at: (self._promise(tasks[at]), -tasks[at].trials))

    def _promise(self, task: _Progress) -> float:
        """The fall in the total that one more unit of the budget is expected to bring."""
        stalled = task.trials - task.gained_at
        # Gains dwindle both with trials and with trials since the last gain.
        share = 1 / ((task.trials + 4) * (stalled + 4))
        price = max(task.seconds / task.trials, 1e-6) if self._by_time else 1.0
        return task.weight * task.best * share / price
