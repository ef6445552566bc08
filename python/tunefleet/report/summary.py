"""What a log says about each of its tasks, before any of it is drawn."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from tunefleet.records import Record, workload_name
from tunefleet.records.causes import cause_of, headline
from tunefleet.records.choose import Contest, Groups
from tunefleet.records.trials import Trials
from tunefleet.status import Status

STAGES = ("search", "build", "measure", "final", "build and measure")


@dataclass
class Cause:
    """Failures whose messages differ only in numbers and paths."""

    status: Status
    headline: str
    count: int
    example: Record


class TaskLog:
    """The records that compete: one workload on one device under equal conditions."""

    def __init__(self) -> None:
        self.name = self.device = ""
        self.trials = Trials()
        self._contest = Contest[None]()
        self._seconds = dict.fromkeys(STAGES, 0.0)
        self._causes: dict[tuple[Status, str], Cause] = {}

    def add(self, record: Record) -> None:
        if not self.name:
            self.name = workload_name(record.task, record.args)
            self.device = str(record.conditions or "") or record.target
        self._contest.enter((record, None))
        # AutoTVM logs one figure for both stages.
        stage = "build and measure" if record.conditions is None else "measure"
        self._seconds["final" if record.final else stage] += max(record.run_seconds, 0)
        self._seconds["build"] += max(record.build_seconds, 0)
        self._seconds["search"] += max(record.search_seconds, 0)
        if record.final:
            return
        self.trials.add(record)
        if record.status not in (Status.OK, Status.PRUNED):
            if (key := cause_of(record)) not in self._causes:
                self._causes[key] = Cause(record.status, headline(record.message), 0, record)
            self._causes[key].count += 1

    @property
    def winner(self) -> Record | None:
        return self._contest.leader[0] if self._contest.leader else None

    def stages(self) -> dict[str, float]:
        """Seconds by stage, summed over records. Stages overlap, so this exceeds the wall time."""
        return {stage: total for stage, total in self._seconds.items() if total > 0}

    def causes(self) -> list[Cause]:
        """Commonest first."""
        return sorted(self._causes.values(), key=lambda cause: -cause.count)

    def statuses(self) -> Counter[Status]:
        return Counter(trial.status for trial in self.trials)


def split_by_task(log: Iterable[Record]) -> list[TaskLog]:
    tasks = Groups(TaskLog)
    for record in log:
        tasks[record].add(record)
    return list(tasks)
