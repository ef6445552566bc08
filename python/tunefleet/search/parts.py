"""Takes knobs apart into the plain columns that a model can learn from."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tunefleet.space import Knob, Reorder, Space, Split
from tunefleet.space.entities import is_number

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]

MAX_PARTS_OF_A_LIST = 32


@dataclass
class Part:
    """A number or a label that varies with one knob, such as one loop size of a split."""

    knob: int
    name: str
    levels: Ints  # For each of the knob's choices, the rank of its value.
    count: int
    values: Floats | None  # The value of each level, ascending; None for labels.
    depth: int | None = None  # In a split, the number of loops inside this one.
    loops: int = 0  # How many the split has.

    @property
    def is_remainder(self) -> bool:
        """Whether this is a split's outermost loop, which the others determine."""
        return self.depth == self.loops - 1

    @property
    def is_size(self) -> bool:
        """Whether the values are counts, which multiply into the resources that a kernel needs."""
        values = self.values
        if values is None or values[0] < 0 or values[-1] < 2:
            return False
        return bool((values % 1 == 0).all())


def parts_of(space: Space) -> list[Part]:
    """Every part that takes more than one value."""
    parts = [part for at, knob in enumerate(space.knobs.values()) for part in _parts(at, knob)]
    return [part for part in parts if part.count > 1]


def _parts(at: int, knob: Knob) -> list[Part]:
    values = [choice.value for choice in knob.choices]
    widths = {len(value) if isinstance(value, list | tuple) else 0 for value in values}
    if len(widths) > 1 or not 0 < min(widths) <= MAX_PARTS_OF_A_LIST:
        return [_part(at, knob.name, values)]
    if isinstance(knob.choices[0], Split):
        return _split_parts(at, knob)
    if isinstance(knob.choices[0], Reorder):
        # Where each axis stands changes little between similar orders, unlike what stands first.
        places = np.argsort(values, axis=1) / len(values[0])
        return [_part(at, knob.name, column) for column in places.T.tolist()]
    return [_part(at, knob.name, column) for column in zip(*values, strict=True)]


def _split_parts(at: int, knob: Knob) -> list[Part]:
    def resolved(sizes: Sequence[int]) -> list[int]:
        remainder = math.ceil((knob.length or 1) / max(1, abs(math.prod(sizes))))
        return [remainder if size == -1 else size for size in sizes]

    columns = zip(*(resolved(choice.value) for choice in knob.choices), strict=True)
    parts = [_part(at, knob.name, column) for column in columns]
    for depth, part in enumerate(reversed(parts)):
        part.depth, part.loops = depth, len(parts)
    # Of two loops, either one says all there is to say.
    return parts[1:] if len(parts) == 2 and parts[1].count >= parts[0].count else parts


def _part(at: int, name: str, column: Sequence[Any]) -> Part:
    if all(map(is_number, column)):
        values, levels = np.unique(np.array(column, float), return_inverse=True)
        return Part(at, name, levels, len(values), values)
    labels, levels = np.unique([json.dumps(value) for value in column], return_inverse=True)
    return Part(at, name, levels, len(labels), None)
