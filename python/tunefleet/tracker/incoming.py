"""The messages that the tracker takes, each a JSON array that starts with its code."""

from typing import Any

from msgspec import Struct
from msgspec.json import Decoder

from tunefleet.rpc import messages
from tunefleet.rpc.messages import Code, Port, Word


class Message(Struct, array_like=True):
    """As in TVM, items beyond the known ones are ignored."""


class Ping(Message, tag=Code.PING.value):
    greeting: Any = None


class Stop(Message, tag=Code.STOP.value):
    pass


class Put(Message, tag=Code.PUT.value):
    key: Word
    offer: tuple[Port, Word]
    host: Word | None = None


class StockRequest(Message, tag=Code.REQUEST.value):
    key: Word
    user: Any
    priority: int


class UpdateInfo(Message, tag=Code.UPDATE_INFO.value):
    info: dict[str, Any]


class Summary(Message, tag=Code.SUMMARY.value):
    pass


class Pending(Message, tag=Code.PENDING.value):
    pass


class Extension(Message):
    """One of ours, which must follow our greeting."""


class Prove(Extension, tag=Code.PROVE.value):
    body: messages.Proof


class Register(Extension, tag=Code.REGISTER.value):
    body: messages.Registration


class Report(Extension, tag=Code.REPORT.value):
    body: messages.Report


class Leave(Extension, tag=Code.LEAVE.value):
    pass


class Acquire(Extension, tag=Code.ACQUIRE.value):
    body: messages.Request


class Fault(Extension, tag=Code.FAULT.value):
    body: messages.Fault


class Revoke(Extension, tag=Code.REVOKE.value):
    body: messages.Revocation


class Status(Extension, tag=Code.STATUS.value):
    pass


class Beat(Extension, tag=Code.BEAT.value):
    pass


_Stock = Ping | Stop | Put | StockRequest | UpdateInfo | Summary | Pending
_Ours = Prove | Register | Report | Leave | Acquire | Fault | Revoke | Status | Beat

# Not strict, since TVM's C++ and Java servers send a port as text.
decode = Decoder(_Stock | _Ours, strict=False).decode
