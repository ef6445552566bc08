"""One run: its log, its boards, its builder and those who watch it."""

import logging
import math
import os
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

from tunefleet import records, search
from tunefleet.build.builder import Builder
from tunefleet.build.cpu import is_host
from tunefleet.errors import TuningFailed
from tunefleet.measure.pool import Pool
from tunefleet.measure.runners import Runner
from tunefleet.records import Record
from tunefleet.search.history import Archive
from tunefleet.task import Task
from tunefleet.tuning import resume
from tunefleet.tuning.finals import run_final
from tunefleet.tuning.loop import Budget, Loop
from tunefleet.tuning.result import Observer, Result
from tunefleet.tuning.standing import Standing

Path = str | os.PathLike[str]
logger = logging.getLogger("tunefleet")


@dataclass
class Run:
    runner: Runner
    tuner: str | search.Tuner
    seed: int
    observers: list[Observer]
    make_builder: Callable[[int | None], Builder]
    holds_finals: bool

    def tune(
        self, tasks: dict[Task, float], budget: Budget, log: Path | None, sources: list[Path]
    ) -> dict[Task, Result]:
        self._standings: list[Standing] = []
        if not tasks:
            return {}
        others = _read(sources, tasks)
        logged = _read([log] if log and os.path.isfile(log) else [], tasks)
        self._logged: defaultdict[tuple[Any, ...], list[Record]] = defaultdict(list)
        for record in logged:
            self._logged[record.task, record.args].append(record)
        # A log's other shapes help a tuner that learns, but would reorder a grid unasked.
        self._archives = {
            learns: Archive(record for record in found if not record.final)
            for learns, found in ((True, logged + others), (False, others))
        }
        with ExitStack() as stack:
            self._log = stack.enter_context(records.Log(log)) if log else None
            total = min(budget.trials, sum(_most_trials(task) for task in tasks))
            for observer in self.observers:
                observer.start(list(tasks), int(total) if budget.trials < math.inf else None)
            stack.push(self._end)
            for kind in dict.fromkeys(task.device for task in tasks):
                group = {task: weight for task, weight in tasks.items() if task.device == kind}
                done = [each.result() for each in self._standings]
                trials = budget.trials - sum(len(result.trials) for result in done)
                if trials < math.inf:
                    trials = max(trials, 0) * len(group) // (len(tasks) - len(done))
                seconds = budget.seconds * len(group) / len(tasks)
                self._tune_kind(kind, group, Budget(trials, seconds, budget.patience))
        results = {standing.task: standing.result() for standing in self._standings}
        if all(standing.failures.is_hopeless for standing in self._standings):
            failure = TuningFailed(f"stopped early. {self._standings[0].result()}")
            failure.results = list(results.values())
            raise failure
        for result in results.values():
            if result.best is None and result.trials:
                logger.warning("%s", result)
        return results

    def _tune_kind(self, kind: str, tasks: dict[Task, float], budget: Budget) -> None:
        policy = self.runner.policy
        with self.runner.open(kind) as pool, self.make_builder(self._build_jobs(pool)) as builder:
            standings = [self._stand(task, pool) for task in tasks]
            turns = self._shares_cores(pool) and builder.is_local and not pool.device.modelled
            weights = list(tasks.values())
            Loop(standings, weights, pool, builder, policy, budget, turns, self._emit).run()
            for standing in standings:
                if self.holds_finals and not standing.final and not pool.device.modelled:
                    self._hold_final(standing, pool, builder)

    def _shares_cores(self, pool: Pool) -> bool:
        """Whether a build would slow a local trial down. A GPU has cores and a clock of its own."""
        return self.runner.is_local and not pool.device.limits.get("is_gpu")

    def _build_jobs(self, pool: Pool) -> int | None:
        """A server on this machine is left a core, since builds overlap its trials."""
        is_here = pool.board.name.partition("/")[0] == os.uname().nodename and is_host(pool.board)
        if self._shares_cores(pool) or pool.device.modelled or not is_here:
            return None
        return max(1, len(os.sched_getaffinity(0)) - 1)

    def _stand(self, task: Task, pool: Pool) -> Standing:
        tuner = self.tuner
        if isinstance(tuner, str):
            own = (
                task.default_tuner(pool.board, pool.device, self.seed) if tuner == "auto" else None
            )
            tuner = own or search.create(tuner, task.space, self.seed)
        standing = Standing(task, tuner, pool.board, pool.device, self.runner.policy)
        self._standings.append(standing)
        for trial in resume.resume(
            standing, self._logged[task.name, task.args], self.runner.policy
        ):
            for observer in self.observers:
                observer.resumed(task, trial)
        standing.before_asking = lambda: resume.warm_start(standing, self._archives[tuner.learns])
        return standing

    def _emit(self, standing: Standing, trial: Record) -> bool:
        if self._log:
            self._log.append(trial)
        stops = [observer.trial(standing.task, trial) for observer in self.observers]
        return any(stops)

    def _hold_final(self, standing: Standing, pool: Pool, builder: Builder) -> None:
        def on_verdict(trial: Record) -> None:
            standing.add(trial)
            if self._log:
                self._log.append(trial)

        standing.final = run_final(standing, pool, builder, self.runner.policy, on_verdict)
        if standing.final:
            if self._log:
                self._log.append(standing.final)
            for observer in self.observers:
                observer.final(standing.task, standing.final)

    def _end(self, kind: type[BaseException] | None, *_: object) -> None:
        results = [standing.result() for standing in self._standings]
        for observer in self.observers:
            observer.end(results, interrupted=kind is KeyboardInterrupt)


def _read(logs: Iterable[Path], tasks: Iterable[Task]) -> list[Record]:
    names = {task.name for task in tasks}
    only = next(iter(names)) if len(names) == 1 else None
    return [each for log in logs for each in records.read(log, task=only) if each.task in names]


def _most_trials(task: Task) -> int:
    space = task.space
    return len(space) if space.range_length < 10_000 else space.range_length
