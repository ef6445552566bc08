"""What a model-based tuner has been told, as arrays."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from tunefleet.search.parts import Floats, Ints
from tunefleet.search.transfer import Row


@dataclass
class Results:
    """One row a trial, oldest first. A failure's cost is infinite."""

    positions: Ints
    costs: Floats
    is_bound: NDArray[np.bool_]

    @classmethod
    def of(cls, rows: Iterable[Row], knobs: int) -> "Results":
        listed = list(rows)
        return cls(
            np.array([row[0] for row in listed], int).reshape(len(listed), knobs),
            np.array([np.inf if row[1] is None else row[1] for row in listed], float),
            np.array([row[2] for row in listed], bool),
        )

    def __len__(self) -> int:
        return len(self.costs)

    def __add__(self, later: "Results") -> "Results":
        return Results(
            np.concatenate([self.positions, later.positions]),
            np.concatenate([self.costs, later.costs]),
            np.concatenate([self.is_bound, later.is_bound]),
        )

    def __getitem__(self, rows: Ints | slice) -> "Results":
        return Results(self.positions[rows], self.costs[rows], self.is_bound[rows])

    @cached_property
    def worked(self) -> NDArray[np.bool_]:
        return np.isfinite(self.costs)

    @cached_property
    def stalled(self) -> int:
        """Trials since the first that came within 2% of the best."""
        if not self.worked.any():
            return 0
        return len(self) - 1 - int(np.argmax(self.costs <= self.costs.min() * 1.02))

    def successes(self) -> "Results":
        return self[np.flatnonzero(self.worked)]

    def leaders(self, count: int) -> Ints:
        """The positions of the fastest."""
        slowest = np.partition(self.costs, count)[count] if count < len(self) else np.inf
        rows = np.flatnonzero(self.worked & (self.costs <= slowest))
        return self.positions[rows[np.argsort(self.costs[rows], kind="stable")[:count]]]

    def thinned(self, limit: int) -> "Results":
        """At most `limit` rows: the fastest, the latest, and an even sample of the others."""
        if len(self) <= limit:
            return self
        keep = np.zeros(len(self), bool)
        keep[np.argsort(self.costs, kind="stable")[: limit // 3]] = True
        keep[-(limit // 4) :] = True
        others = np.flatnonzero(~keep)
        keep[others[np.linspace(0, len(others) - 1, limit - keep.sum()).astype(int)]] = True
        return self[np.flatnonzero(keep)]
