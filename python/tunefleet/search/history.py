"""Picks, from the records of any logs, those that a task can take a warm start from."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from itertools import islice
from typing import Any

from tunefleet.records import Record, group_of, workload_key
from tunefleet.search.base import MAX_SOURCES
from tunefleet.search.transfer import SMALL_GROUP, distance
from tunefleet.space import Config


class Archive:
    """Records sorted into the groups within which costs can be compared."""

    def __init__(self, records: Iterable[Record]) -> None:
        self._tasks: dict[str, dict[Hashable, list[Record]]] = {}
        for record in records:
            groups = self._tasks.setdefault(record.task, {})
            groups.setdefault(group_of(record), []).append(record)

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
            self._tasks.get(name, {}).values(),
            key=lambda group: distance(group[0].args, wanted) + SMALL_GROUP / len(group),
        )
        others = ([each for each in group if not (is_own and is_own(each))] for group in groups)
        return [
            [(record.config, record.at_least or record.cost) for record in group]
            for group in islice(filter(None, others), MAX_SOURCES)
        ]
