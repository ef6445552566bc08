"""Places configurations in a space where distance predicts how differently they perform.

Columns come in groups, each a kind of difference: in order, in identity, in being a power of
two. The model learns one weight for each group.
"""

import re
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tunefleet.search.parts import Floats, Ints, Part

MAX_STEPS = 16
MAX_LABELS = 48
MAX_LEVELS = 1024
DEVIATION = 0.3  # About that of ranks spread evenly from 0 to 1.
HABITS = ("round", "edge")
TRENDS = ("size", "extreme", *HABITS)


@dataclass
class Points:
    """Configurations as a model sees them, one to a row."""

    coordinates: Floats
    trends: Floats  # Quantities that the result may follow in a straight line.

    def __len__(self) -> int:
        return len(self.coordinates)

    def __getitem__(self, rows: Ints | slice) -> "Points":
        return Points(self.coordinates[rows], self.trends[rows])

    @cached_property
    def squares(self) -> Floats:
        return np.square(self.coordinates)


class Features:
    """Maps rows of knob positions to `Points`, centred on a `sample` of valid configurations."""

    def __init__(self, parts: list[Part], sample: Ints) -> None:
        self.parts = parts
        self.kinds: list[str] = []  # Of each group of columns.
        self._rows: list[Ints] = []  # For each part, the row of its tables for each choice.
        self._tables: list[Floats] = []  # Its own columns.
        self._shares: list[Floats] = []  # What it adds to the columns that sum over parts.
        products = [*_products(parts), [at for at, part in enumerate(parts) if _is_factor(part)]]
        spans = [sum(_logs(parts[at])[-1] for at in product) for product in products]
        widths = []
        for at, part in enumerate(parts):
            shown = np.linspace(0, part.count - 1, min(part.count, MAX_LEVELS)).round().astype(int)
            groups = _groups(part, shown)
            self.kinds += groups
            widths += [columns.shape[1] for columns in groups.values()]
            shares = [
                _logs(part) / span if at in product else np.zeros(part.count)
                for product, span in zip(products, spans, strict=True)
            ]
            self._rows.append(np.searchsorted(shown, part.levels))
            self._tables.append(np.hstack(list(groups.values())).astype(np.float32))
            self._shares.append(np.column_stack(shares + _habits(part))[shown].astype(np.float32))
        self.kinds += ["product"] * (len(products) - 1) + ["total"]
        self.groups = np.repeat(np.arange(len(self.kinds)), widths + [1] * len(products))
        self._width = len(self.groups)
        self._summed = len(products) + len(HABITS)
        columns = self._columns(sample) if len(sample) else np.zeros((1, self._width + len(HABITS)))
        self._centre = columns.mean(axis=0).astype(np.float32)
        # A sum of many shares varies little, so each is stretched to vary as one part does.
        self._products = slice(self._width - len(products), self._width)
        self._stretch = DEVIATION / np.maximum(columns[:, self._products].std(axis=0), 0.02)

    def _columns(self, positions: Ints) -> Floats:
        columns = []
        sums = np.zeros((len(positions), self._summed), np.float32)
        for at, part in enumerate(self.parts):
            rows = self._rows[at][positions[:, part.knob]]
            columns.append(self._tables[at].take(rows, axis=0))
            sums += self._shares[at].take(rows, axis=0)
        return np.hstack([*columns, sums])

    def __call__(self, positions: Ints) -> Points:
        columns = self._columns(positions)
        columns -= self._centre
        columns[:, self._products] *= self._stretch
        size = columns[:, self._width - 1] / DEVIATION
        trends = np.column_stack([size, np.minimum(size * size, 9) - 1, columns[:, self._width :]])
        return Points(columns[:, : self._width], trends)


def _groups(part: Part, levels: Ints) -> dict[str, Floats]:
    """Columns for each of `levels`. The squared distance within a group is at most one."""
    if part.count == 2:
        return {"flag": levels[:, None] * 1.0}
    same = np.eye(min(part.count, MAX_LABELS))[levels % MAX_LABELS] * 0.5**0.5
    if part.values is None:
        return {"label": same}
    rank = levels[:, None] / (part.count - 1)
    steps = min(part.count - 1, MAX_STEPS)
    smooth = rank
    if part.is_size:
        smooth = (rank + _logs(part)[levels, None] / max(_logs(part)[-1], 1)) / 2
    groups = {"smooth": smooth, "steps": (rank * steps > np.arange(steps) + 0.5) / steps**0.5}
    if part.count <= MAX_LABELS:
        groups["same"] = same
    if np.ptp(_is_round(part)):
        groups["round"] = _is_round(part)[levels, None]
    return groups


def _habits(part: Part) -> list[Floats]:
    """For each level, its share of each of `HABITS`."""
    centred = np.linspace(-1, 1, part.count)
    # A range that someone typed often stops at its best value; one that lists all splits does not.
    is_typed = part.values is not None and part.depth is None
    return [_is_round(part), centred**2 * is_typed]


def _is_round(part: Part) -> Floats:
    """One for a size that is a power of two, which hardware tends to favour."""
    if not part.is_size or part.is_remainder:
        return np.zeros(part.count)
    return np.where(_logs(part, relative=False) % 1 == 0, 1.0, 0.0)


def _logs(part: Part, relative: bool = True) -> Floats:
    assert part.values is not None
    logs: Floats = np.log2(np.maximum(part.values, 1))
    return logs - logs[0] if relative else logs


def _is_factor(part: Part) -> bool:
    return part.is_size and not part.is_remainder


def _products(parts: list[Part]) -> list[list[int]]:
    """Sets of sizes whose product means something, such as threads per block or a tile's area.

    They are the same loop of several splits, and knobs whose names differ in the axis alone.
    """
    families: dict[object, list[int]] = defaultdict(list)
    for at, part in enumerate(parts):
        if not part.is_size:
            continue
        if part.depth is not None:
            families[part.loops, part.depth].append(at)
            # GPU templates put threads second, between loops that both take registers.
            if part.loops > 3 and part.depth != 1 and not part.is_remainder:
                families[part.loops, "registers"].append(at)
            continue
        name = part.name.lower()
        for letter in re.finditer(r"[xyzijkmnhw](?![a-z])|(?<![a-z])[xyzijkmnhw]", name):
            families[name[: letter.start()], name[letter.end() :]].append(at)
    distinct = {tuple(family) for family in families.values() if len(set(family)) > 1}
    return [list(family) for family in sorted(distinct)]
