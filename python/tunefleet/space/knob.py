"""One dimension of a space."""

from collections.abc import Iterable
from functools import cached_property
from itertools import islice

from tunefleet.errors import UsageError
from tunefleet.space.entities import Entity

MAX_CHOICES = 1 << 20


class Knob:
    """A name and its choices in order. `length` is the axis length if the knob is a split."""

    def __init__(self, name: str, choices: Iterable[Entity], length: int | None = None) -> None:
        if not isinstance(name, str):
            raise UsageError(f"a knob's name must be a string, not {name!r}")
        self.name = name
        self.length = length
        self.choices = list(islice(choices, MAX_CHOICES + 1))
        if not self.choices:
            raise UsageError(f"knob {name!r} has no choices; check its candidates and its filter")
        if len(self.choices) > MAX_CHOICES:
            raise UsageError(
                f"knob {name!r} has more than {MAX_CHOICES:,} choices; make it several knobs"
            )

    def __len__(self) -> int:
        return len(self.choices)

    def position(self, entity: Entity) -> int | None:
        """Where `entity` first stands among the choices, or None."""
        return self._positions.get(entity)

    @cached_property
    def repeats(self) -> frozenset[int]:
        """Positions whose choice stood earlier too. They keep their indices, but are not tuned."""
        if len(self._positions) == len(self.choices):
            return frozenset()
        return frozenset(range(len(self.choices))).difference(self._positions.values())

    @cached_property
    def _positions(self) -> dict[Entity, int]:
        return dict(zip(reversed(self.choices), reversed(range(len(self.choices))), strict=True))
