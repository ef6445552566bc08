"""The functional simulator, with a DRAM of its own."""

import bisect
import mmap
import operator
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from tunefleet import _vta
from tunefleet.errors import SetupError, UsageError
from tunefleet.vta.config import Config, Memory
from tunefleet.vta.program import (
    ADDRESS_SPACE,
    INSTRUCTION_BYTES,
    Finding,
    Program,
    disassemble,
    findings,
)

PAGE = 4096
MOST_STEPS = (1 << 62) - 1


def backends() -> list[str]:
    """The simulator's back ends that this CPU can run, fastest first."""
    return _vta.backends()


class Simulator:
    """A page of DRAM exists once it is written or allocated; a stream may touch no other.

    SRAM and tokens persist from run to run. A call that would take more than `max_steps` steps
    is refused, so that no stream can hang it.
    """

    def __init__(
        self,
        config: Config | None = None,
        *,
        backend: str | None = None,
        max_steps: int = _vta.DEFAULT_MAX_STEPS,
    ) -> None:
        self.config = config or Config()
        if not isinstance(self.config, Config):
            raise UsageError("a Simulator takes a vta.Config; see Config.from_dict")
        if not 0 <= max_steps <= MOST_STEPS:
            raise UsageError("max_steps must be from 0 to 2^62")
        name = None if backend is None else backend.encode()
        self._sim = _vta.Sim(self.config.geometry, name, max_steps)
        self._checker = _vta.Checker(self.config.geometry)
        self._dram = mmap.mmap(-1, PAGE, flags=mmap.MAP_PRIVATE)  # Untouched pages cost nothing.
        self._regions: list[tuple[int, int, bool]] = []
        self._lock = threading.RLock()

    @property
    def backend(self) -> str:
        return self._sim.backend

    def allocate(self, address: int, nbytes: int) -> None:
        """Makes the pages under a range exist. New pages hold zeros."""
        begin, end = _range(address, nbytes)
        if begin == end:
            return
        begin, end = begin - begin % PAGE, end + -end % PAGE
        with self._lock:
            if end > len(self._dram):
                self._grow(end)
            first = bisect.bisect_left(self._regions, begin, key=operator.itemgetter(1))
            last = bisect.bisect_right(self._regions, end, key=operator.itemgetter(0))
            if first < last:
                begin, end = (
                    min(begin, self._regions[first][0]),
                    max(end, self._regions[last - 1][1]),
                )
            self._regions[first:last] = [(begin, end, True)]

    def write(self, address: int, data: Any) -> None:
        """Copies bytes, or an array's bytes in C order, into DRAM."""
        if isinstance(data, np.ndarray):
            data = np.ascontiguousarray(data).reshape(-1).view(np.uint8)
        try:
            raw = memoryview(data).cast("B")
        except TypeError:
            raise UsageError(f"write() takes bytes or an array, not {type(data)}") from None
        begin, end = _range(address, raw.nbytes)
        with self._lock:
            self.allocate(begin, end - begin)
            self._dram[begin:end] = raw

    def read(self, address: int, nbytes: int) -> bytes:
        begin, end = _range(address, nbytes)
        with self._lock:
            at = bisect.bisect_right(self._regions, begin, key=operator.itemgetter(0)) - 1
            if begin < end and (at < 0 or end > self._regions[at][1]):
                raise UsageError(f"DRAM {begin:#x} to {end:#x} was never written or allocated")
            return self._dram[begin:end]

    def run(self, insn_addr: int, insn_count: int) -> dict[str, int]:
        """Runs instructions that lie in DRAM, as do their micro-ops. Returns their counters."""
        with self._stream(self._fetch(insn_addr, insn_count), None) as stream:
            return self._sim.run(stream)

    def execute(self, program: Program) -> dict[str, int]:
        """Runs a program on the data in DRAM, and returns its counters."""
        if program.config.bitstream != self.config.bitstream:
            raise UsageError(
                f"the program is for {program.config.bitstream}, "
                f"and this simulator is {self.config.bitstream}"
            )
        with self._stream(program.instructions, program.uops) as stream:
            return self._sim.run(stream)

    def check(self, insn_addr: int, insn_count: int) -> list[Finding]:
        """What the checker finds in instructions in DRAM, after the ones checked before."""
        with self._stream(self._fetch(insn_addr, insn_count), None) as stream:
            return findings(self._checker, stream)

    def disassemble(self, insn_addr: int, insn_count: int) -> str:
        return disassemble(self.config, self._fetch(insn_addr, insn_count))

    def scramble(self, seed: int = 0, memories: Iterable[Memory] = Memory) -> None:
        """Fills SRAMs with noise, to show up a stream that counts on what was in them."""
        with self._lock:
            self._sim.scramble(sum({1 << memory for memory in memories}), seed % (1 << 32))

    def _fetch(self, address: int, count: int) -> bytes:
        return self.read(address, _whole(count) * INSTRUCTION_BYTES)

    @contextmanager
    def _stream(self, instructions: bytes, uops: bytes | None) -> Iterator[_vta.Stream]:
        """A stream pins the DRAM, which must be free to grow while a traceback is kept."""
        with self._lock:
            stream = _vta.Stream(instructions, uops, self._dram, len(self._dram), self._regions)
            try:
                yield stream
            finally:
                stream.release()

    def _grow(self, size: int) -> None:
        try:
            self._dram.resize(size)
        except OSError as error:
            raise SetupError(f"cannot reserve {size:,} bytes of DRAM: {error}") from None


def _whole(number: int) -> int:
    try:
        return operator.index(number)
    except TypeError:
        raise UsageError(f"addresses and sizes are whole numbers, not {number!r}") from None


def _range(address: int, nbytes: int) -> tuple[int, int]:
    begin, end = _whole(address), _whole(address) + _whole(nbytes)
    if not 0 <= begin <= end <= ADDRESS_SPACE:
        raise UsageError(f"{nbytes} bytes at {address:#x} are outside VTA's 32-bit addresses")
    return begin, end
