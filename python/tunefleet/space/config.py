"""One point of a space."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from tunefleet.errors import UnknownKnob
from tunefleet.space.entities import Entity, entity_from_log
from tunefleet.space.knob import Knob
from tunefleet.space.vocabulary import Vocabulary


class Config(Vocabulary):
    """An entity for each knob. Equality goes by the entities; a logged index is only a hint."""

    def __init__(self, index: int, entities: dict[str, Entity]) -> None:
        self.index = index
        self.entities = entities

    @classmethod
    def from_log(cls, index: int, entities: Iterable[Sequence[Any]]) -> "Config":
        return cls(index, {name: entity_from_log(kind, value) for name, kind, value in entities})

    def to_log(self) -> list[tuple[str, str, Any]]:
        return [(name, entity.kind, entity.value) for name, entity in self.entities.items()]

    @classmethod
    def from_json_dict(cls, row: dict[str, Any]) -> "Config":
        return cls.from_log(row["index"], row["entity"])

    def to_json_dict(self) -> dict[str, Any]:
        """The "config" object of an AutoTVM log."""
        return {"index": self.index, "code_hash": None, "entity": self.to_log()}

    def to_dict(self) -> dict[str, Any]:
        """Each knob's plain value."""
        return {name: entity.value for name, entity in self.entities.items()}

    def __getitem__(self, name: str) -> Any:
        try:
            return self.entities[name]
        except KeyError:
            raise unknown_knob(name, self.entities) from None

    def __iter__(self) -> Iterator[str]:
        return iter(self.entities)

    def multi_filter(self, filter: Callable[[Any], object]) -> None:
        """The space has applied the filter already."""

    def _define(self, name: str, make: Callable[[], Knob]) -> None:
        if name not in self.entities:
            raise UnknownKnob(
                f"knob {name!r} is not defined for every configuration; "
                "define all knobs before the template branches on any of them"
            )

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Config) and self.entities == other.entities

    def __hash__(self) -> int:
        return hash(frozenset(self.entities.items()))

    def __str__(self) -> str:
        return " ".join(f"{name}={entity}" for name, entity in self.entities.items())

    def __repr__(self) -> str:
        return f"Config(#{self.index} {self})"


def unknown_knob(name: str, known: Iterable[str]) -> UnknownKnob:
    return UnknownKnob(f"no knob is named {name!r}; the knobs are: {', '.join(known) or 'none'}")
