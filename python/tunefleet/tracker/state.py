"""What the tracker remembers, and the actions that it asks of its shell."""

from dataclasses import dataclass, field
from enum import Enum
from typing import Any, NamedTuple

from tunefleet.board import Board
from tunefleet.rpc.address import join_address
from tunefleet.rpc.messages import Holder, Request
from tunefleet.tracker.health import Health


@dataclass(eq=False, slots=True)
class Peer:
    """One connection."""

    host: str
    dialled: tuple[str, int]  # Our end of it.
    is_trusted: bool = False  # By its address.
    has_proved: bool = False
    has_greeted: bool = False  # It has sent the tracker's magic.
    is_closed: bool = False
    nonces: tuple[str, str] | None = None  # Ours, then its own. None for a stock peer.
    unread: bytearray = field(default_factory=bytearray)
    heard_at: float = 0
    told_at: float = 0
    entries: dict["Entry", None] = field(default_factory=dict)
    waiters: dict["Waiter", None] = field(default_factory=dict)
    grants: dict["Entry", None] = field(default_factory=dict)  # That it has not used yet.
    refused_key: str | None = None
    stock: "StockServer | None" = None

    @property
    def is_admitted(self) -> bool:
        return self.is_trusted or self.has_proved


@dataclass(slots=True)
class StockServer:
    info: dict[str, Any] = field(default_factory=dict)
    offered: dict[str, "Entry"] = field(default_factory=dict)  # By ticket.
    lent: dict[str, list["Entry"]] = field(default_factory=dict)  # By key.
    polls: bool = False  # It was seen to poll briskly, so its silence means something.


class State(str, Enum):
    FREE = "free"
    HELD = "held"  # Or granted, and about to be.
    SILENT = "silent"
    QUARANTINED = "quarantined"
    GONE = "gone"


@dataclass(eq=False, slots=True)
class Entry:
    """One board. It outlives its connection for a while, so that its history does."""

    key: str
    name: str
    identity: tuple[str, ...]
    peer: Peer
    host: str = ""
    port: int = 0
    origin: str = ""
    instance: str = ""  # Empty for a stock server.
    board: Board = field(default_factory=Board)
    state: State = State.GONE
    since: float = 0
    ticket: str = ""
    holder: Holder | None = None
    grantee: Peer | None = None  # Set from a grant until the ticket is used or void.
    is_reachable: bool | None = None
    probe_at: float | None = None
    note: str = ""  # Why it is gone, or unreachable.
    expected_until: float = 0  # A gone board that is likely to return.
    trials: int = 0
    rate: float = 0
    rate_mark: tuple[float, int] = (0, 0)
    health: Health = field(default_factory=Health)

    @property
    def address(self) -> str:
        return join_address(self.host, self.port)


@dataclass(eq=False, slots=True)
class Waiter:
    peer: Peer
    request: Request
    since: float
    rank: tuple[int, int]  # Lower goes first.
    told_at: float = float("-inf")
    hopeless_since: float | None = None


class Send(NamedTuple):
    peer: Peer
    data: bytes


class Close(NamedTuple):
    peer: Peer


class Probe(NamedTuple):
    """Try the board's address with this key, and call `Tracker.probed`."""

    entry: Entry
    key: str


class Reset(NamedTuple):
    """Run the board's reset command, if it has one."""

    entry: Entry


class Splice(NamedTuple):
    """Join two connections for good. `first` goes to the board before anything else."""

    client: Peer
    board: Peer
    first: bytes


class Say(NamedTuple):
    text: str


Action = Send | Close | Probe | Reset | Splice | Say
