"""Carries results over from other shapes and devices, whose spaces may differ from this one."""

import math
from collections.abc import Iterable, Sequence
from functools import cache, cached_property
from typing import Any

from tunefleet.space import Config, Entity, Knob, Space, Split
from tunefleet.space.entities import is_number

History = Iterable[Iterable[tuple[Config, float | None]]]
Row = tuple[Sequence[int], float | None, bool]  # Knob positions, cost, whether it is a bound.

SMALL_GROUP = 16  # A few results teach little, however close they are.
MAX_COMPARED = 4096  # Choices searched for the nearest, of a knob that holds more than sizes.


def translate(space: Space, history: History) -> list[list[Row]]:
    """Each group's results, moved to the nearest configurations here; closest groups first.

    A group that shares no more than half of its knobs and these is another kernel's, and is left
    out. The filter may reject the positions: they are for learning from.
    """
    matcher = _Matcher(space)
    groups = []
    for group in history:
        closest: dict[tuple[int, ...], tuple[float, float]] = {}
        for config, cost in group:
            if match := matcher.match(config):
                positions, gap = match
                found = (gap, cost if cost is not None and cost >= 0 else math.inf)
                closest[positions] = min(found, closest.get(positions, found))
        if closest:
            gap = sum(found[0] for found in closest.values()) / len(closest)
            rows: list[Row] = [
                (positions, cost if cost < math.inf else None, False)
                for positions, (_, cost) in closest.items()
            ]
            groups.append((gap + SMALL_GROUP / len(rows), rows))
    return [rows for _, rows in sorted(groups, key=lambda group: group[0])]


class _Matcher:
    def __init__(self, space: Space) -> None:
        self._knobs = space.knobs
        self._finders = {name: cache(_Finder(knob).nearest) for name, knob in space.knobs.items()}

    def match(self, config: Config) -> tuple[tuple[int, ...], float] | None:
        names = config.entities.keys()
        if 2 * len(names & self._knobs.keys()) <= len(names | self._knobs.keys()):
            return None
        found = [nearest(config.entities.get(name)) for name, nearest in self._finders.items()]
        return tuple(position for position, _ in found), sum(gap for _, gap in found)


class _Finder:
    def __init__(self, knob: Knob) -> None:
        self._knob = knob

    def nearest(self, entity: Entity | None) -> tuple[int, float]:
        """The position of the choice nearest to `entity`, and the `distance` between them."""
        if entity is None:
            return 0, 1.0
        knob, wanted = self._knob, _essence(entity)
        if (position := knob.position(entity)) is not None:
            return position, 0.0
        own, logs = self._logs, _logs([wanted])
        if own is not None and logs is not None and len(own) == len(logs):
            position = int(abs(own - logs).sum(axis=0).argmin())
        else:
            some = range(0, len(knob), math.ceil(len(knob) / MAX_COMPARED))
            position = min(some, key=lambda at: distance(_essence(knob.choices[at]), wanted))
        return position, distance(_essence(knob.choices[position]), wanted)

    @cached_property
    def _logs(self) -> Any:
        return _logs(list(map(_essence, self._knob.choices)))


def _essence(entity: Entity) -> Any:
    """Leaves out a split's outermost loop, which takes up the difference in shape."""
    return entity.value[1:] if isinstance(entity, Split) else entity.value


def _logs(values: list[Any]) -> Any:
    """An array with a column for each value; None unless all are sizes, or like lists of sizes."""
    import numpy as np  # A random or grid search needs no NumPy otherwise.

    rows = [value if isinstance(value, list | tuple) else [value] for value in values]
    if len(set(map(len, rows))) > 1 or not all(is_number(x) and x >= 0 for r in rows for x in r):
        return None
    return np.log2(np.array(rows, float) + 0.5).T.copy()


def distance(a: Any, b: Any) -> float:
    """Doublings between numbers, summed through lists; one for any other difference."""
    if isinstance(a, list | tuple) and isinstance(b, list | tuple):
        return sum(map(distance, reversed(a), reversed(b))) + abs(len(a) - len(b))
    if isinstance(a, int | float) and isinstance(b, int | float) and min(a, b) >= 0:
        return abs(math.log2(a + 0.5) - math.log2(b + 0.5))
    return float(a != b)
