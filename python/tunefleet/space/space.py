"""The product of a template's knobs, addressed by index and never listed."""

import math
import operator
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import product
from typing import Any

from tunefleet.errors import NoSuchConfig, UsageError
from tunefleet.space.config import Config, unknown_knob
from tunefleet.space.knob import Knob
from tunefleet.space.vocabulary import Vocabulary

MAX_COUNTED = 1 << 22


class Space(Vocabulary):
    """Indices are mixed-radix numbers in which the knob defined first varies fastest."""

    def __init__(self) -> None:
        self.knobs: dict[str, Knob] = {}
        self._filter: Callable[[Any], object] | None = None
        self.listed: list[int] | None = None  # Set by `keep_only`.
        self._accepted: int | None = None

    def _define(self, name: str, make: Callable[[], Knob]) -> None:
        self.knobs[name] = make()
        self._accepted = None

    def multi_filter(self, filter: Callable[[Any], object]) -> None:
        self._filter = filter
        self._accepted = self.listed = None

    def keep_only(self, indices: Iterable[int]) -> None:
        """A filter given as a list, which tuners need not search the whole product for."""
        kept = frozenset(indices)
        self.multi_filter(lambda config: config.index in kept)
        self.listed = sorted(kept)

    def __getitem__(self, name: str) -> Any:
        """The knob's first choice, so that a template can run while its knobs are collected."""
        if name not in self.knobs:
            raise unknown_knob(name, self.knobs)
        return self.knobs[name].choices[0]

    @property
    def dims(self) -> list[int]:
        return [len(knob) for knob in self.knobs.values()]

    @property
    def range_length(self) -> int:
        """The number of indices, those that the filter rejects included."""
        return math.prod(self.dims)

    @property
    def is_filtered(self) -> bool:
        return self._filter is not None

    def __len__(self) -> int:
        """The number of configurations that the filter accepts."""
        if self.listed is not None:
            return len(self.listed)
        if self.range_length > sys.maxsize:
            raise UsageError(f"len() cannot count to {self.range_length:,}; use range_length")
        if self._filter is None:
            return self.range_length
        if self._accepted is None:
            if self.range_length > MAX_COUNTED:
                raise UsageError(
                    f"len() would run the filter on {self.range_length:,} configurations, and "
                    f"the limit is {MAX_COUNTED:,}; use range_length. Tuning needs no len()"
                )
            self._accepted = sum(1 for _ in self)
        return self._accepted

    def __bool__(self) -> bool:
        return True

    def __iter__(self) -> Iterator[Config]:
        if self.listed is not None:
            yield from map(self.get, self.listed)
            return
        names = list(self.knobs)
        slowest_first = [knob.choices for knob in reversed(self.knobs.values())]
        for index, chosen in enumerate(product(*slowest_first)):
            config = Config(index, dict(zip(names, chosen[::-1], strict=False)))
            if self._filter is None or self._filter(config):
                yield config

    def is_index_valid(self, index: int) -> bool:
        config = self._find(index)
        return config is not None and (self._filter is None or bool(self._filter(config)))

    def get(self, index: int) -> Config:
        index = operator.index(index)
        config = self._find(index)
        if config is None:
            raise NoSuchConfig(f"index {index} is outside the space, 0 to {self.range_length - 1}")
        if self._filter is not None and not self._filter(config):
            raise NoSuchConfig(f"the space's filter rejects index {index} ({config})")
        return config

    def index_of(self, config: Config) -> int | None:
        """The index here of a configuration with the same values, or None if there is none."""
        if config.entities.keys() != self.knobs.keys():
            return None
        positions = []
        for name, knob in self.knobs.items():
            position = knob.position(config.entities[name])
            if position is None:
                return None
            positions.append(position)
        index = self.knob2point(positions)
        return index if self.is_index_valid(index) else None

    def point2knob(self, index: int) -> list[int]:
        """The position of each knob's choice."""
        positions = []
        for knob in self.knobs.values():
            index, position = divmod(index, len(knob.choices))
            positions.append(position)
        return positions

    def knob2point(self, positions: Sequence[int]) -> int:
        index = 0
        for size, position in zip(reversed(self.dims), reversed(positions), strict=True):
            index = index * size + int(position)
        return index

    def _find(self, index: int) -> Config | None:
        """Tuners try the filter on tens of thousands of indices, so this makes one pass."""
        entities, rest = {}, index
        for name, knob in self.knobs.items():
            rest, position = divmod(rest, len(knob.choices))
            entities[name] = knob.choices[position]
        return None if rest else Config(index, entities)

    def __repr__(self) -> str:
        knobs = ", ".join(f"{name}: {len(knob)}" for name, knob in self.knobs.items())
        return f"Space({self.range_length:,} indices; {knobs})"
