"""What the tuners that learn share: results as arrays, and finding candidates worth scoring."""

import random
from abc import abstractmethod
from collections import deque
from functools import lru_cache
from itertools import islice

import numpy as np

from tunefleet.errors import UsageError
from tunefleet.search.base import Tuner
from tunefleet.search.parts import Floats, Ints, Part, parts_of
from tunefleet.search.results import Results
from tunefleet.search.sweep import random_order
from tunefleet.search.transfer import Row
from tunefleet.space import Space

MAX_LISTED = 1 << 18  # A filter is run on the whole of a space this small.
POOL = 2048  # Valid configurations sampled from any other space.


class Learner(Tuner):
    """Plans several trials at a time, and falls back on random ones when a plan finds none."""

    def __init__(self, space: Space, seed: int = 0) -> None:
        super().__init__(space, seed)
        self._rng = np.random.default_rng(random.Random(seed).getrandbits(64))
        self._order = random_order(space, seed)
        self._dims = np.array(space.dims, int)
        # Python's integers where NumPy's would overflow.
        strides = [1, *np.cumprod(np.array(space.dims, object))][:-1]
        self._strides = np.array(strides, object if space.range_length >> 62 else int)
        self._rows: dict[int, Row] = {}
        self._arrays = Results.of([], len(self._dims))  # The first of those rows.
        self._planned: deque[int] = deque()
        self._pool: Ints | None = None
        self._listed: dict[int, int] | None = None  # In a small space, each valid index's pool row.
        self._verdict = lru_cache(1 << 16)(self._allowed)  # A user's filter may be slow.
        self._parts = parts_of(space)
        self._loops = _loop_tables(self._parts)

    @abstractmethod
    def _plan(self, count: int) -> list[int]:
        """Valid indices to try next, best first; about `count` of them."""

    def _propose(self, wanted: int) -> int | None:
        while self._planned and self._planned[0] in self.seen:
            self._planned.popleft()
        if not self._planned and self.space.range_length > 1:
            self._planned.extend(self._plan(wanted))
        return self._planned.popleft() if self._planned else self._next_new(self._order)

    def _learn(self, index: int, cost: float | None, is_bound: bool) -> None:
        if index in self._rows:
            self._arrays = self._arrays[:0]
        self._rows[index] = (self.space.point2knob(index), cost, is_bound)

    def _results(self) -> Results:
        latest = list(islice(reversed(self._rows.values()), len(self._rows) - len(self._arrays)))
        self._arrays += Results.of(reversed(latest), len(self._dims))
        return self._arrays

    def _indices(self, positions: Ints) -> list[int]:
        indices: list[int] = (positions @ self._strides).tolist()
        return indices

    def _positions(self, indices: list[int]) -> Ints:
        column = np.array(indices, self._strides.dtype)[:, None]
        return np.asarray(column // self._strides % self._dims, int)

    def _is_open(self, index: int) -> bool:
        if index in self.seen:
            return False
        return self._verdict(index) if self._listed is None else index in self._listed

    def _sample(self, count: int) -> Ints:
        """Random configurations: all of them if there are no more than `count`. Some are seen."""
        if not self.space.is_filtered and self.space.range_length > count:
            return self._rng.integers(self._dims, size=(count, len(self._dims)))
        if self._pool is None:
            self._pool = self._positions(self._fill_pool())
        if len(self._pool) <= count and self._listed is not None:
            return self._pool
        rows = self._rng.choice(len(self._pool), min(count, len(self._pool)), replace=False)
        return self._pool[rows]

    def _fill_pool(self) -> list[int]:
        if self.space.listed is not None or self.space.range_length <= MAX_LISTED:
            valid = self.space.listed or [config.index for config in self.space]
            if self._repeats:
                valid = list(filter(self._allowed, valid))
            self._listed = {index: row for row, index in enumerate(valid)}
            return valid
        drawn = islice(random_order(self.space, self.seed), MAX_LISTED // 2)
        return list(islice(filter(self._allowed, drawn), POOL))

    def _mutate(self, parents: Ints, count: int | None = None) -> Ints:
        """Copies of each parent in turn, each with one knob changed or a few."""
        rng = self._rng
        count = count or len(parents)
        children = parents[np.arange(count) % len(parents)]
        # A knob with many choices has more to be found in it.
        shares = np.sqrt(self._dims - 1.0)
        shares /= shares.sum()
        changed = rng.random(children.shape) < shares / 2
        changed[np.arange(count), rng.choice(len(shares), count, p=shares)] = True
        leaps = rng.integers(1, np.maximum(self._dims, 2), size=children.shape)
        moved = (children + leaps) % self._dims
        for knob, loops in self._loops.items():
            # Most choices of a split differ in every loop, so take the nearest of a few.
            rows = np.flatnonzero(changed[:, knob] & (rng.random(count) < 0.7))
            options = rng.integers(loops.shape[1], size=(len(rows), 12))
            gaps = loops.take(options, axis=1) - loops.take(children[rows, knob], axis=1)[..., None]
            distance = np.abs(gaps).sum(axis=0)
            nearest = np.where(distance > 0, distance, np.inf).argmin(axis=1)
            moved[rows, knob] = options[np.arange(len(rows)), nearest]
        return np.where(changed, moved, children)

    def _best_open(self, positions: Ints, scores: Floats, count: int) -> Ints:
        """The rows of the `count` best distinct configurations that may be proposed."""
        order = np.argsort(-scores, kind="stable")
        indices = self._indices(positions.take(order, axis=0))
        found: dict[int, int] = {}
        for row, index in zip(order.tolist(), indices, strict=True):
            if index not in found and self._is_open(index):
                found[index] = row
                if len(found) == count:
                    break
        return np.array(list(found.values()), int)


def whole_number(name: str, value: int, least: int = 1) -> int:
    if not isinstance(value, int) or value < least:
        raise UsageError(f"{name} must be a whole number, at least {least}, not {value!r}")
    return value


def _loop_tables(parts: list[Part]) -> dict[int, Floats]:
    """For each knob with many choices in some order, a row of their ranks for each of its parts."""
    columns: dict[int, list[Floats]] = {}
    for part in parts:
        if len(part.levels) > 16 and part.values is not None:
            columns.setdefault(part.knob, []).append(part.levels / part.count)
    return {knob: np.array(ranks, np.float32) for knob, ranks in columns.items()}
