"""What the tracker and its peers say to each other. See docs/tracker-protocol.md."""

from enum import IntEnum
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from tunefleet import _core
from tunefleet.board import Board
from tunefleet.rpc.holder import in_words

TRACKER_MAGIC = _core.TRACKER_MAGIC.to_bytes(4, "little")
RELAY_MAGIC = _core.RELAY_MAGIC.to_bytes(4, "little")
SERVER_MAGIC = _core.SERVER_MAGIC.to_bytes(4, "little")
DUPLICATE_KEY = _core.DUPLICATE_KEY.to_bytes(4, "little")
KEY_MISMATCH = _core.KEY_MISMATCH.to_bytes(4, "little")
REVOKED = "revoked the lease"  # In the reason for a session's end, if its board is not at fault.

Word = Annotated[str, Meta(max_length=512)]
Text = Annotated[str, Meta(max_length=4096)]
Port = Annotated[int, Meta(ge=0, le=65535)]
Count = Annotated[int, Meta(ge=0, le=2**53)]


class Code(IntEnum):
    PING = 1
    STOP = 2
    PUT = 3
    REQUEST = 4
    UPDATE_INFO = 5
    SUMMARY = 6
    PENDING = 7
    # The rest are ours, and are sent only after our greeting was answered in kind.
    PROVE = 100
    REGISTER = 101
    REPORT = 102
    LEAVE = 103
    ACQUIRE = 110
    FAULT = 111
    REVOKE = 112
    STATUS = 113
    BEAT = 114


def sized(body: bytes) -> bytes:
    return len(body).to_bytes(4, "little") + body


def frame(message: object) -> bytes:
    return sized(msgspec.json.encode(message))


class Hello(Struct):
    hello: int
    nonce: Annotated[str, Meta(pattern="^[0-9a-f]{32}$")]


class Proof(Struct):
    proof: Word


class Registration(Struct):
    key: Word
    instance: Word  # Differs between two runs of the server.
    tunefleet: Board
    addr: tuple[Word | None, Port]


class Report(Struct):
    ticket: Word  # Empty while the board is held.
    holder: Text = ""  # A Holder as JSON; empty for a stock client.
    peer: Word = ""
    held_for: Annotated[float, Meta(ge=0)] = 0
    trials: Count = 0


class Holder(Struct, frozen=True, omit_defaults=True):
    """Who has, or wants, a board. Only a tuning run has a `run`, and can be asked to yield."""

    user: Word = ""
    host: Word = ""
    pid: int = 0
    where: Text = ""
    run: Word = ""
    priority: int = 1

    def __str__(self) -> str:
        if not self.pid:
            return f"a stock TVM client at {self.host}"
        return in_words(msgspec.structs.asdict(self))


class Needs(Struct, frozen=True, omit_defaults=True):
    """What a board must have. An empty field asks for nothing."""

    device: Word = ""
    index: int = 0
    arch: Word = ""
    cpu: Word = ""
    model: Word = ""  # Of the device.
    libc: Word = ""
    functions: tuple[Word, ...] = ()

    def lack(self, board: Board) -> str:
        """What `board` lacks, in words. A stock server announces nothing, so it passes."""
        if not board.arch:
            return ""
        device = board.device(self.device, self.index)
        if self.device and device is None:
            wanted = f"{self.device} {self.index}" if self.index else self.device
            why = f" ({board.missing[self.device]})" if self.device in board.missing else ""
            return f"has {', '.join(board.kinds) or 'no device'}, but no {wanted}{why}"
        model = device.model if device else ""
        has = board.arch, board.cpu, model, board.libc
        for wanted, found in zip((self.arch, self.cpu, self.model, self.libc), has, strict=True):
            if wanted and wanted != found:
                return f"is {found}, not {wanted}"
        absent = [name for name in self.functions if name not in board.functions]
        return f"has no function {', '.join(absent)}" if absent else ""


class Request(Struct, frozen=True, omit_defaults=True):
    key: Word
    holder: Holder = Holder()
    needs: Needs = Needs()
    patient: bool = False  # Waits even while no suitable board is there.


class Fault(Struct):
    key: Word
    board: Word
    problem: Text


class Revocation(Struct):
    target: Word
    by: Holder


class Grant(Struct, frozen=True):
    board: str
    host: str
    port: int
    ticket: str
    origin: str  # Where the address came from.
    is_ours: bool = False  # Only our servers can be relayed.
    is_reachable: bool = True  # False if the tracker tried the address and failed.


class Waiting(Struct, frozen=True):
    reason: str
    boards: int = 0  # That would suit the request.
    all_yours: bool = False  # The asking process holds every one of them.
    fix: str = "wait longer, or free a board with `tunefleet revoke NAME`"  # If the wait runs out.


class Refusal(Struct, frozen=True):
    step: str
    problem: str
    fix: str

    def __str__(self) -> str:
        return f"{self.problem}. Fix: {self.fix}"


class BoardStatus(Struct):
    key: str
    name: str
    address: str
    state: str  # free, held, silent, quarantined or gone
    seconds: float = 0  # In that state.
    holder: Holder | None = None
    trials: int = 0
    trials_per_second: float = 0
    note: str = ""
    board: Board = Board()


class WaiterStatus(Struct):
    key: str
    holder: Holder
    seconds: float


class Event(Struct):
    seconds_ago: float
    text: str


class FleetStatus(Struct):
    boards: list[BoardStatus] = []
    queue: list[WaiterStatus] = []
    faults: list[Event] = []
    queue_info: dict[str, dict[str, Any]] = {}  # As in TVM's summary.


class Answer(Struct, omit_defaults=True):
    """Every reply to one of our clients. At most one field is set."""

    grant: Grant | None = None
    waiting: Waiting | None = None
    refusal: Refusal | None = None
    status: FleetStatus | None = None
    revoked: list[str] | None = None
