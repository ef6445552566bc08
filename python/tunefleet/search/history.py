"""Picks, from the records of any logs, those that a task can take a warm start from."""

from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from typing import Any

from tunefleet.records import Record, workload_key
from tunefleet.records.choose import Groups
from tunefleet.search.base import MAX_SOURCES
from tunefleet.search.transfer import SMALL_GROUP, distance
from tunefleet.space import Config
from tunefleet.status import Status


class Archive:
    """Records sorted into the groups within which costs can be compared."""

    def __init__(self, records: Iterable[Record]) -> None:
        groups = Groups[list[Record]](list)
        for record in records:
            groups[record].append(record)
        self._tasks: dict[str, list[list[Record]]] = {}
        for group in groups:
            self._tasks.setdefault(group[0].task, []).append(group)

    @property
    def names(self) -> list[str]:
        return list(self._tasks)

    def history(
        self, name: str, args: Sequence[Any], is_own: Callable[[Record], bool] | None = None
    ) -> list[list[tuple[Config, float | None]]]:
        """For `Tuner.warm_start`: the groups of the task `name` with the nearest arguments.

        Records that `is_own` accepts are left out, as the tuner has been told of them.
        """
        wanted = workload_key(name, args)[1:]
        groups = sorted(
            self._tasks.get(name, []),
            key=lambda group: distance(group[0].args, wanted) + SMALL_GROUP / len(group),
        )
        others = ([each for each in group if not (is_own and is_own(each))] for group in groups)
        return [
            [
                (record.config, record.at_least if record.status is Status.PRUNED else record.cost)
                for record in group
            ]
            for group in islice(filter(None, others), MAX_SOURCES)
        ]
