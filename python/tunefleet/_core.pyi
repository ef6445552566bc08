from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, TypeAlias

_Bytes: TypeAlias = Any  # Any contiguous buffer of bytes.

SERVER_MAGIC: int
DUPLICATE_KEY: int
KEY_MISMATCH: int
TRACKER_MAGIC: int
RELAY_MAGIC: int
LEGACY: int
FFI: int
POINTER: int
MODULE: int
FUNCTION: int
OBJECT: int
MAX_PACKET: int
SILENCE_LIMIT: float

class DType(NamedTuple):
    code: int
    bits: int
    lanes: int

class Place(NamedTuple):
    type: int
    id: int

class Layout(NamedTuple):
    data: int
    place: Place
    dtype: DType
    shape: tuple[int, ...]
    byte_offset: int

class Handle(NamedTuple):
    kind: int
    value: int

def encode(
    dialect: int, values: Iterable[object], convert: Callable[[object], object] | None = None
) -> bytes: ...
def encode_layout(layout: Layout) -> bytes: ...
def decode(dialect: int, body: _Bytes) -> list[Any] | None:
    """None if `body` is malformed."""

def result_kind(dialect: int, tag: int) -> int: ...

class Link:
    """Takes over `fd`. A failure is a ConnectionError, or what a signal handler raised."""

    def __init__(self, fd: int) -> None: ...
    def configure(self, silence_limit: float, quick_ack: bool) -> None: ...
    def limit(self, seconds: float | None) -> None:
        """Sets the deadline of all waits from now on."""

    def start_heartbeat(self) -> None: ...
    def longest_stop(self) -> float:
        """The most seconds between two of our heartbeats."""

    def fileno(self) -> int: ...
    def send(self, code: int, head: _Bytes, tail: _Bytes) -> None: ...
    def next(self) -> tuple[int, int]:
        """The next packet's code, and the size of its body, which must then be read."""

    def read(self, size: int) -> bytes: ...
    def read_into(self, out: _Bytes) -> None: ...
    def close(self) -> None: ...

def load_token(path: bytes | None, create: bool) -> tuple[str, str]: ...
def prove(secret: bytes, role: bytes, first: bytes, second: bytes) -> str: ...
def fill(data: _Bytes, dtype: DType, seed: int) -> None: ...
def poison(data: _Bytes, dtype: DType, expected: _Bytes | None) -> None: ...
def compare(
    data: _Bytes, layout: Layout, expected: _Bytes | None, rtol: float, atol: float
) -> str | None:
    """What is wrong with `data`, or None."""

def is_hopeless(fastest: float, calls_seen: int, best: float) -> bool: ...
def is_precise(samples: Any, spent: float, best: float) -> bool:
    """`samples` is a buffer of doubles."""

def memory_file(label: bytes) -> int:
    """As os.memfd_create, which a Python built for an old glibc lacks, as conda's is."""
