"""Picks each workload's winner from a stream of records."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any, Generic, TypeVar

from tunefleet.records.record import Record
from tunefleet.records.target import parse_target
from tunefleet.records.workload import canonical
from tunefleet.status import Status

T = TypeVar("T")


def group_of(record: Record) -> Hashable:
    """Records compete only within a group: one workload, on one board, under equal conditions."""
    return record.task, canonical(record.args), parse_target(record.target), record.conditions


class Groups(Generic[T]):
    """One value for each group, made when its first record comes."""

    def __init__(self, make: Callable[[], T]) -> None:
        self._values: defaultdict[Hashable, T] = defaultdict(make)
        self._by_spelling: dict[Any, T] = {}  # Spares nearly every record the work of `group_of`.

    def __getitem__(self, record: Record) -> T:
        spelling = record.task, record.args, record.target, record.conditions
        try:
            return self._by_spelling[spelling]
        except KeyError:
            return self._by_spelling.setdefault(spelling, self._values[group_of(record)])
        except TypeError:  # Arguments that did not come from a log may hold lists.
            return self._values[group_of(record)]

    def __iter__(self) -> Iterator[T]:
        return iter(self._values.values())


def best(records: Iterable[Record]) -> list[Record]:
    """One winner for each group that has any. `records` are taken to be oldest first."""
    return [record for record, _ in winners((record, None) for record in records)]


def winners(entries: Iterable[tuple[Record, T]]) -> list[tuple[Record, T]]:
    """As `best`, for records that each carry something along."""
    contests = Groups[Contest[T]](Contest)
    for entry in entries:
        contests[entry[0]].enter(entry)
    return [contest.leader for contest in contests if contest.leader]


class Contest(Generic[T]):
    """A final outranks all before it, since the fastest of many trials owes some of it to luck."""

    def __init__(self) -> None:
        self.check = ""
        self.leader: tuple[Record, T] | None = None
        self.since_final: tuple[Record, T] | None = None  # Takes over if the final goes stale.

    def enter(self, entry: tuple[Record, T]) -> None:
        record = entry[0]
        if record.check and record.check != self.check:
            if self.check:
                self.leader = self.since_final = None
            self.check = record.check
        if record.build and self.leader and _supersedes(record, self.leader[0]):
            self.leader, self.since_final = self.since_final, None
        if record.cost is None:
            return
        if record.final or _beats(record.cost, self.leader):
            self.leader, self.since_final = entry, None
        elif self.leader and self.leader[0].final:
            # A repeat of the final's own configuration would go stale with it.
            repeat = record.config == self.leader[0].config
            if not repeat and _beats(record.cost, self.since_final):
                self.since_final = entry


def _beats(cost: float, entry: tuple[Record, Any] | None) -> bool:
    return entry is None or entry[0].cost is None or cost < entry[0].cost


def _supersedes(record: Record, leader: Record) -> bool:
    """Whether the kernel was edited since `leader` was measured, or has since gone wrong."""
    failed = record.status in (Status.CRASH, Status.WRONG_RESULT)
    if not leader.build or (record.build == leader.build and not failed):
        return False
    return record.config.entities == leader.config.entities
