"""`tune` and `tune_all`."""

import inspect
import math
import numbers
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence, Sized
from concurrent.futures import Executor
from dataclasses import replace
from typing import Any

from tunefleet import search
from tunefleet.build.builder import Builder
from tunefleet.errors import UsageError
from tunefleet.measure.runners import Runner, or_local
from tunefleet.records import Record
from tunefleet.search.schedule import require_weight
from tunefleet.task import Task, require_task
from tunefleet.tuning.loop import Budget
from tunefleet.tuning.progress import Progress
from tunefleet.tuning.result import Callback, Observer, Result
from tunefleet.tuning.run import Path, Run


def tune(
    task: Task,
    trials: int | None = None,
    log: Path | None = None,
    tuner: str | search.Tuner = "auto",
    seed: int = 0,
    runner: Runner | None = None,
    **options: Any,
) -> Result:
    """Finds the task's fastest correct configuration. The options are those of `tune_all`."""
    known = inspect.signature(tune_all).parameters.keys() - {"tasks"}
    for name in options.keys() - known:
        raise UsageError(f"tune has no option {name!r}; it has: {', '.join(sorted(known))}")
    return tune_all([task], trials, log, tuner, seed, runner, **options)[0]


def tune_all(
    tasks: Iterable[Task],
    trials: int | None = None,
    log: Path | None = None,
    tuner: str | search.Tuner = "auto",
    seed: int = 0,
    runner: Runner | None = None,
    *,
    seconds: float | None = None,
    early_stopping: int | None = None,
    weights: Sequence[float] | None = None,
    warm_start: Path | Iterable[Path] = (),
    callbacks: Iterable[Callable[[Record], object] | Observer] = (),
    executor: Executor | None = None,
    jobs: int | None = None,
    build_timeout: float = 60,
    final: bool = True,
    progress: bool = True,
) -> list[Result]:
    """Spends one budget where the tasks' weighted total gains most. Gives a result for each.

    `trials` counts those resumed from `log`; left out, it is 200 a task, or unlimited if `seconds`
    is given. A task ends after `early_stopping` trials with no new best. The tuner also learns
    from the logs in `warm_start`. A callback gets each new trial, and returns True to stop.
    Raises TuningFailed if it stopped early because every candidate failed alike.
    """
    given = list(tasks) if isinstance(tasks, Iterable) else [tasks]
    distinct, chosen = _distinct(given, weights)
    budget = Budget(
        _limit("trials", trials, numbers.Integral, 0),
        _limit("seconds", seconds, numbers.Real, 0),
        _limit("early_stopping", early_stopping, numbers.Integral, 1),
    )
    if trials is None and seconds is None:
        budget.trials = sum(task.default_trials for task in distinct)
    if not isinstance(tuner, str) and (len(distinct) > 1 or not isinstance(tuner, search.Tuner)):
        raise UsageError(f"tuner= is one of {', '.join(search.NAMES)}, or a Tuner for one task")
    if not isinstance(seed, numbers.Integral):
        raise UsageError(f"seed= must be a whole number, not {seed!r}")
    if not isinstance(log, str | os.PathLike | None):
        raise UsageError(f"log= must be a path, not {log!r}")
    if not isinstance(callbacks, Iterable):
        raise UsageError(f"callbacks= must be a list of functions, not {callbacks!r}")
    observers = [each if isinstance(each, Observer) else Callback(each) for each in callbacks]
    sources = [warm_start] if isinstance(warm_start, str | os.PathLike) else list(warm_start or ())
    run = Run(
        or_local(runner),
        tuner,
        seed,
        [Progress(), *observers] if progress else observers,
        lambda spare: Builder(
            executor, jobs if executor or jobs is not None else spare, build_timeout
        ),
        final,
    )
    results = run.tune(distinct, budget, log, sources)
    return [replace(results[kept], task=task) for task, kept in zip(given, chosen, strict=True)]


def _limit(name: str, value: Any, kind: type, least: int) -> float:
    if value is None:
        return math.inf
    if not isinstance(value, kind) or not value >= least:  # type: ignore[operator]
        noun = "a whole number" if kind is numbers.Integral else "a number"
        raise UsageError(f"{name}= must be {noun}, {least} or more, not {value!r}")
    return float(min(value, 1e18))  # type: ignore[call-overload]


def _distinct(
    tasks: list[Task], weights: Sequence[float] | None
) -> tuple[dict[Task, float], list[Task]]:
    """A task that is listed twice is tuned once, and weighs twice as much."""
    for task in tasks:
        require_task(task)
    weights = [task.weight for task in tasks] if weights is None else weights
    if not isinstance(weights, Sized) or len(weights) != len(tasks):
        raise UsageError(f"weights= must list a number for each of the {len(tasks)} tasks")
    firsts: dict[object, Task] = {}
    chosen = [firsts.setdefault((task.workload, task.device), task) for task in tasks]
    totals: defaultdict[Task, float] = defaultdict(float)
    for at, kept in enumerate(chosen):
        if kept is not tasks[at] and _outline(kept) != _outline(tasks[at]):
            raise UsageError(
                f"two different tasks are both {kept}, and a log could not tell them apart.\n"
                "Fix: give their templates different names, or pass what differs to .task()"
            )
        totals[kept] += require_weight(weights[at])
    return totals, chosen


def _outline(task: Task) -> list[object]:
    kernel = task.sample
    code = [getattr(kernel, name, None) for name in ("source", "defines", "options")]
    return [task.space.range_length, repr(kernel.arguments), *code]
