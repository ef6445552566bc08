"""Tuners that visit the space in an order fixed beforehand."""

import random
from collections.abc import Iterator

from tunefleet.search.base import Tuner
from tunefleet.space import Space

MAX_DEALT = 1 << 18


def shuffled(count: int, rng: random.Random) -> Iterator[int]:
    """All of range(count) in random order, in memory that does not grow with a large count."""
    return _dealt(count, rng) if count <= MAX_DEALT else _scrambled(count, rng)


def _scrambled(count: int, rng: random.Random) -> Iterator[int]:
    """Counts, and mixes the bits of each number by steps that can all be undone."""
    bits = (count - 1).bit_length()
    mask, half = (1 << bits) - 1, bits // 2
    start, first, second, third = (rng.getrandbits(bits) | 1 for _ in range(4))
    for number in range(start, start + mask + 1):
        mixed = number * first & mask
        mixed = (mixed ^ mixed >> half) * second & mask
        mixed = (mixed ^ mixed >> half) * third & mask
        mixed ^= mixed >> half
        if mixed < count:
            yield mixed


def _dealt(count: int, rng: random.Random) -> Iterator[int]:
    """Fisher and Yates's shuffle, which remembers only the places that it has changed."""
    moved: dict[int, int] = {}
    for last in range(count - 1, -1, -1):
        pick = rng.randrange(last + 1)
        yield moved.get(pick, pick)
        moved[pick] = moved.get(last, last)
        moved.pop(last, None)


def random_order(space: Space, seed: int) -> Iterator[int]:
    """Every index that the filter might accept."""
    if space.listed is None:
        return shuffled(space.range_length, random.Random(seed))
    return map(space.listed.__getitem__, shuffled(len(space.listed), random.Random(seed)))


class GridTuner(Tuner):
    """Indices in ascending order."""

    learns = False

    def __init__(self, space: Space, seed: int = 0) -> None:
        super().__init__(space, seed)
        self._order = iter(range(space.range_length) if space.listed is None else space.listed)

    def _propose(self, wanted: int) -> int | None:
        return self._next_new(self._order)


class RandomTuner(Tuner):
    """A uniform sample without repeats."""

    learns = False

    def __init__(self, space: Space, seed: int = 0) -> None:
        super().__init__(space, seed)
        self._order = random_order(space, seed)

    def _propose(self, wanted: int) -> int | None:
        return self._next_new(self._order)
