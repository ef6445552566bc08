from collections.abc import Sequence
from mmap import mmap

import numpy as np
from numpy.typing import NDArray

DEFAULT_RUN_BYTES: int
MIN_RUN_BYTES: int
DEFAULT_MAX_STEPS: int
DEVICE_TERMS: int
TERMS: tuple[str, ...]
PYNQ_CYCLES: tuple[float, ...]

class Geometry:
    def __init__(self, packed: bytes) -> None: ...
    @property
    def depth(self) -> tuple[int, ...]: ...
    @property
    def entry_bytes(self) -> tuple[int, ...]: ...
    def disassemble(self, words: bytes) -> list[tuple[int, str]]: ...

class Commands:
    def __init__(self, geometry: Geometry, run_bytes: int, uop_address: int) -> None: ...
    @property
    def count(self) -> int: ...
    @property
    def finished(self) -> int: ...
    def transfer(
        self,
        opcode: int,
        mem_id: int,
        sram: int,
        dram: int,
        x_size: int,
        y_size: int,
        x_stride: int,
        pads: Sequence[int],
    ) -> None: ...
    def kernel(
        self,
        opcode: int,
        reset: bool,
        alu_op: int,
        imm: int | None,
        outer: Sequence[int],
        inner: Sequence[int],
        uops: list[tuple[int, ...]],
        tag: int,
    ) -> None: ...
    def push(self, source: int, target: int) -> None: ...
    def pop(self, source: int, target: int) -> None: ...
    def barrier(self) -> None: ...
    def sync(self) -> None: ...
    def lower(
        self, packed_operator: bytes, packed_schedule: bytes, packed_tensors: bytes
    ) -> None: ...
    def result(self) -> tuple[bytes, bytes]: ...

class Stream:
    def __init__(
        self,
        words: bytes,
        uops: bytes | None,
        data: bytes | mmap | None,
        size: int,
        regions: list[tuple[int, int, bool]] | None,
    ) -> None: ...
    def release(self) -> None: ...

class Sim:
    def __init__(self, geometry: Geometry, backend: bytes | None, max_steps: int) -> None: ...
    @property
    def backend(self) -> str: ...
    def run(self, stream: Stream) -> dict[str, int]: ...
    def scramble(self, memories: int, seed: int) -> None: ...

class Checker:
    def __init__(self, geometry: Geometry) -> None: ...
    def run(self, stream: Stream) -> list[tuple[str, int, int, str]]: ...

def backends() -> list[str]: ...
def verify(geometry: Geometry, stream: Stream) -> None: ...
def model(
    geometry: Geometry, packed_timing: bytes, words: bytes, spans: NDArray[np.float64] | None
) -> list[float]: ...
def survey(
    geometry: Geometry,
    packed_timing: bytes,
    packed_operator: bytes,
    schedules: NDArray[np.int32],
    cycles: NDArray[np.float64],
    identities: NDArray[np.uint64],
) -> None: ...
