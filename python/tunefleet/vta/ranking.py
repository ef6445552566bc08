"""Orders an operator's configurations by modelled time, lowering only those that might lead."""

import heapq
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tunefleet import _vta
from tunefleet.errors import InvalidConfig
from tunefleet.space import Space
from tunefleet.vta import knobs, reference
from tunefleet.vta.operator import Operator
from tunefleet.vta.schedule import Schedule
from tunefleet.vta.timing import Timing, Vector, timing_of


class Ranked(NamedTuple):
    seconds: float
    index: int  # type: ignore[assignment]
    stream: int  # Equal for configurations that lower to the same instructions.


class Lowered(NamedTuple):
    timing: Timing
    path: Vector
    stream: int


class Ranking:
    """Branch and bound: a closed form bounds every time from below, and the model settles it."""

    def __init__(self, op: Operator, space: Space) -> None:
        self.op = op
        self.space = space
        self._schedules = knobs.all_schedules(op, space)
        self._lowered: dict[int, Lowered | None] = {}  # By identity.

    def schedule(self, index: int) -> Schedule:
        return Schedule(*self._schedules[index].tolist())

    def bounds(self, timing: Timing) -> NDArray[np.float64]:
        """For each index, seconds that it is not expected to beat; infinity if it cannot run."""
        return _survey(self.op, self._schedules, timing)[0]

    def in_order(self, timing: Timing) -> Iterator[Ranked]:
        """The configurations that can run, fastest first."""
        bounds, identities = _survey(self.op, self._schedules, timing)
        price = timing.price()
        settled: list[Ranked] = []
        for index in map(int, np.argsort(bounds, kind="stable")[: np.isfinite(bounds).sum()]):
            while settled and settled[0].seconds <= bounds[index]:
                yield heapq.heappop(settled)
            identity = int(identities[index])
            if self.space.is_index_valid(index) and (
                lowered := self._lower(index, identity, timing)
            ):
                heapq.heappush(settled, Ranked(float(lowered.path @ price), index, lowered.stream))
        yield from sorted(settled)

    def lower(self, index: int, timing: Timing) -> Lowered | None:
        """The critical path under this timing, or None if the configuration cannot run."""
        _, [identity] = _survey(self.op, self._schedules[index : index + 1], timing)
        return self._lower(index, int(identity), timing)

    def _lower(self, index: int, identity: int, timing: Timing) -> Lowered | None:
        known = self._lowered.get(identity)
        if known is None or known.timing is not timing:
            try:
                program = self.op.lower(self.schedule(index), check=False)
                known = Lowered(timing, timing.path(program), hash(program.instructions))
            except InvalidConfig:
                known = None
            self._lowered[identity] = known
        return known


def _survey(
    op: Operator, schedules: NDArray[np.int32], timing: Timing
) -> tuple[NDArray[np.float64], NDArray[np.uint64]]:
    """Each schedule's bound in seconds, and a number that it shares only with its like."""
    cycles, identities = np.empty(len(schedules)), np.empty(len(schedules), np.uint64)
    _vta.survey(op.config.geometry, timing.packed, op.packed, schedules, cycles, identities)
    return cycles / timing.hertz, identities


def best_schedule(op: Operator, board: str | Timing = "pynq", *, extended: bool = True) -> Schedule:
    """The schedule with the least modelled time."""
    ranking = Ranking(op, knobs.space_of(op, extended))
    for leader in ranking.in_order(timing_of(board)):
        return ranking.schedule(leader.index)
    op.lower(Schedule())  # If the smallest tiles do not fit either, this says why.
    return Schedule()


def floor(op: Operator, board: str | Timing = "pynq") -> tuple[float, str]:
    """Seconds that no schedule can beat, and whether "GEMM steps" or "DRAM traffic" sets them."""
    timing = timing_of(board)
    price = dict(zip(_vta.TERMS, timing.price().tolist(), strict=True))
    steps = op.batch * op.out_blocks * op.in_blocks // op.groups
    inputs = op.batch * op.in_blocks * op.config.batch * op.config.block
    for axis in (op.y, op.x):
        meetings = reference.meetings(op, axis)
        steps *= sum(len(places) for places, _ in meetings)
        inputs *= len({place for places, _ in meetings for place in places})
    traffic = inputs * price["inp_byte"] + op.tensors["weight"].nbytes * price["wgt_byte"]
    return max((steps * price["gemm_step"], "GEMM steps"), (traffic, "DRAM traffic"))
