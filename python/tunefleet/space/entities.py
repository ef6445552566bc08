"""The values that knobs take, and their form in a log."""

import json
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

from tunefleet.errors import UsageError
from tunefleet.space import primitives

_to_json = json.JSONEncoder(sort_keys=True).encode


@dataclass(frozen=True, eq=False)
class Axis:
    """A loop that can be split, reordered or annotated. A split's parts have no fixed length."""

    length: int | None = None


class Entity:
    """One choice of one knob. Two entities are equal when a log could not tell them apart."""

    kind: ClassVar[str]

    def __init__(self, value: Any) -> None:
        self.value = value

    @cached_property
    def key(self) -> str:
        return str(self.value) if type(self.value) is int else _to_json(self.value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Entity) and (self.kind, self.key) == (other.kind, other.key)

    def __hash__(self) -> int:
        return hash((self.kind, self.key))

    def __repr__(self) -> str:
        return repr(self.value)


class Split(Entity):
    """Loop sizes, outermost first. An outermost size of -1 stands for whatever remains."""

    kind = "sp"

    @property
    def size(self) -> list[int]:
        return list(self.value)

    def apply(self, schedule: Any, *where: Any, **options: Any) -> list[Any]:
        """Splits a TVM loop: `apply(sch, loop)` for TIR, `apply(s, op, axis)` for TE."""
        return primitives.split(self.size, schedule, *where, **options)

    @cached_property
    def key(self) -> str:
        # Old logs spell the outermost size out, newer ones write -1: both are one choice.
        inner = self.size[1:]
        return str(self.size if -1 in inner else [-1, *inner])


class Reorder(Entity):
    """An order of axes, as positions in the list given to `define_reorder`."""

    kind = "re"

    @property
    def perm(self) -> list[int]:
        return list(self.value)

    def apply(self, schedule: Any, *where: Any, **options: Any) -> list[Any]:
        """Reorders TVM loops: `apply(sch, loops)` for TIR, `apply(s, op, axes)` for TE."""
        return primitives.reorder(self.perm, schedule, *where, **options)


class Annotate(Entity):
    """One annotation for each axis."""

    kind = "an"

    @property
    def anns(self) -> list[Any]:
        return list(self.value)

    def apply(self, schedule: Any, *where: Any, **options: Any) -> list[Any]:
        """Annotates TVM loops: `apply(sch, loops)` for TIR, `apply(s, op, axes)` for TE."""
        return primitives.annotate(self.anns, schedule, *where, **options)


class Option(Entity):
    """A value given to `define_knob`."""

    kind = "ot"

    @property
    def val(self) -> Any:
        return self.value


_KINDS = {cls.kind: cls for cls in (Split, Reorder, Annotate, Option)}


def is_number(value: object) -> bool:
    return isinstance(value, int | float) and abs(value) < 1e300


def entity_from_log(kind: str, value: Any) -> Entity:
    if kind not in _KINDS:
        raise UsageError(f"unknown knob kind {kind!r}; the kinds are {', '.join(_KINDS)}")
    if kind != Option.kind and not isinstance(value, list):
        raise UsageError(f"a knob of kind {kind!r} needs a list, not {value!r}")
    return _KINDS[kind](value)
