"""Holds a task's trials in a sixth of the memory of their records."""

from msgspec import Struct

from tunefleet.records.record import Record
from tunefleet.space import Config, Entity
from tunefleet.status import Status


class Trial(Struct, gc=False):
    """A record's configuration and outcome."""

    knobs: tuple[str, ...]
    choices: tuple[Entity, ...]
    status: Status
    cost: float | None
    at_least: float | None

    @property
    def config(self) -> Config:
        return Config(0, dict(zip(self.knobs, self.choices, strict=True)))

    @property
    def time(self) -> float | None:
        """The cost, or the bound of a trial cut short; None for a failure."""
        return self.at_least if self.status is Status.PRUNED else self.cost


class Trials(list[Trial]):
    """Oldest first."""

    def add(self, record: Record) -> None:
        entities = record.config.entities
        knobs = tuple(entities)
        if self and self[-1].knobs == knobs:
            knobs = self[-1].knobs
        choices = tuple(entities.values())
        self.append(Trial(knobs, choices, record.status, record.cost, record.at_least))

    def current(self) -> list[Trial]:
        """Those with the knobs of the last one: a template may have been edited on the way."""
        knobs = set(self[-1].knobs) if self else set()
        return [trial for trial in self if set(trial.knobs) == knobs]
