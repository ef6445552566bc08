"""Requests and their replies, in order, over one link."""

import contextlib
import os
import socket
import struct
import threading
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from enum import IntEnum
from typing import Any, NoReturn

from tunefleet import _core
from tunefleet.errors import RemoteError, SessionClosed, UsageError
from tunefleet.rpc.messages import REVOKED

_FAREWELLS = ("SessionClosed: ", "RPCSessionTimeoutError: ")
_MAX_UNANSWERED = 256  # A stock server stops reading while we leave its replies unread.


class Code(IntEnum):
    SHUTDOWN = 1
    INIT_SERVER = 2
    CALL = 3
    RETURN = 4
    EXCEPTION = 5
    COPY_FROM = 6
    COPY_TO = 7
    COPY_ACK = 8
    GET_GLOBAL = 9
    FREE_HANDLE = 10
    GET_ATTRIBUTE = 12
    FREE_DATA = 14
    SYNC = 15
    ALLOCATE_TENSOR = 17


class Reply:
    """The answer to a request that was sent."""

    __slots__ = ("code", "into", "values")

    def __init__(self, into: Any) -> None:
        self.into = into
        self.code = 0  # Until it has come.
        self.values: list[Any] = []


class Channel:
    """Threads may share it. Several requests may be under way, and each reply finds its own."""

    def __init__(self, sock: socket.socket, peer: str) -> None:
        self.peer = peer
        self.dialect = _core.FFI
        self.link = _core.Link(sock.detach())
        self.ended: str | None = None  # Why, once it has.
        self._owner = os.getpid()
        self._lock = threading.RLock()
        self._closing = threading.Lock()
        self._unanswered: deque[Reply] = deque()
        self._deferred: deque[tuple[Code, tuple[object, ...]]] = deque()

    def encode(self, values: Iterable[object]) -> bytes:
        return _core.encode(self.dialect, values)

    def start(self, code: Code, head: bytes, tail: Any = b"", into: Any = None) -> Reply:
        """Sends a request and does not wait. A copy's bytes will go to the buffer `into`."""
        if code != Code.COPY_TO and len(head) + len(tail) > _core.MAX_PACKET:
            raise UsageError("a file or a call's arguments may be up to 1 GiB")
        if os.getpid() != self._owner:
            raise UsageError("a session cannot be used after a fork; open one in this process")
        with self._lock:
            while self._deferred:
                deferred, values = self._deferred.popleft()
                self._send(deferred, self.encode(values), b"", None)
            return self._send(code, head, tail, into)

    def expect(self) -> Reply:
        """The reply to a request that was written to the socket before it came here."""
        self._unanswered.append(Reply(None))
        return self._unanswered[-1]

    def wait(self, reply: Reply) -> Reply:
        with self._lock:
            while not reply.code:
                self._receive()
        return reply

    def finish(self, reply: Reply) -> list[Any]:
        """The reply's values. Raises RemoteError if the server sent an exception instead."""
        if self.wait(reply).code == Code.EXCEPTION:
            raise RemoteError(_text(reply) or f"{self.peer} failed a request and gave no reason")
        return reply.values

    def request(self, code: Code, *values: object) -> list[Any]:
        return self.finish(self.start(code, self.encode(values)))

    def start_call(
        self, function: int, values: Sequence[object], convert: Callable[[object], object]
    ) -> Reply:
        """`convert` is given each value of a type that the wire lacks."""
        head, tail = struct.pack("<Q", function), values[-1] if values else None
        if not isinstance(tail, bytes | bytearray):
            return self.start(Code.CALL, head, _core.encode(self.dialect, values, convert))
        # An upload is not copied: in both dialects, a last argument's length and bytes come last.
        head += _core.encode(self.dialect, [*values[:-1], b""], convert)[:-8]
        return self.start(Code.CALL, head + struct.pack("<Q", len(tail)), tail)

    def defer(self, code: Code, *values: object) -> None:
        """Sends a request with the next one, and ignores its reply. A finalizer may call it."""
        self._deferred.append((code, values))

    def close(self, why: str = "it was closed") -> None:
        """Ends the session. A thread that is waiting on it gets SessionClosed."""
        self.ended = self.ended or why
        if os.getpid() != self._owner:
            return self.link.close()
        if not self._lock.acquire(blocking=False):
            self._wake()
            self._lock.acquire()
        try:
            with self._closing:
                if not self._unanswered:
                    with contextlib.suppress(ConnectionError):
                        self.link.limit(0.1)
                        self.link.send(Code.SHUTDOWN, b"", b"")
                self.link.close()
        finally:
            self._lock.release()

    def _wake(self) -> None:
        with self._closing, contextlib.suppress(OSError, ValueError):
            sock = socket.socket(fileno=self.link.fileno())
            try:
                sock.shutdown(socket.SHUT_RDWR)
            finally:
                sock.detach()

    def _send(self, code: Code, head: bytes, tail: Any, into: Any) -> Reply:
        while len(self._unanswered) >= _MAX_UNANSWERED:
            self._receive()
        if self.ended:
            self._fail(self.ended)
        reply = Reply(into)
        try:
            self._unanswered.append(reply)
            self.link.send(code, head, tail)
        except ConnectionError as error:
            while self._unanswered:  # What arrived before the end may say why it came.
                self._receive()
            self._fail(str(error))
        except BaseException:
            self.close("a request was interrupted")
            raise
        return reply

    def _receive(self) -> None:
        if self.ended:
            self._fail(self.ended)
        reply = self._unanswered[0]
        try:
            code, size = self.link.next()
            if code == Code.COPY_ACK and reply.into is not None and size == len(reply.into):
                self.link.read_into(reply.into)
            elif code in (Code.RETURN, Code.EXCEPTION) and size <= _core.MAX_PACKET:
                reply.values = self._decode(self.link.read(size))
            else:
                raise ConnectionError(f"it sent a packet of code {code} and {size} bytes unasked")
            if code == Code.EXCEPTION and _text(reply).startswith(_FAREWELLS):
                raise ConnectionError(_text(reply).removeprefix(_FAREWELLS[0]))
            reply.code = code
            self._unanswered.popleft()
        except ConnectionError as error:
            self._fail(str(error))
        except BaseException:
            self.close("a request was interrupted")
            raise

    def _decode(self, body: bytes) -> list[Any]:
        if not self.dialect:  # The first reply holds none or a string, whose tags tell.
            self.dialect = _core.LEGACY if body[4:5] in (b"\x04", b"\x0b") else _core.FFI
        values = _core.decode(self.dialect, body)
        if values is None:
            raise ConnectionError("it sent a malformed reply")
        return values

    def _fail(self, why: str) -> NoReturn:
        if (stop := self.link.longest_stop()) > _core.SILENCE_LIMIT:
            why = f"the server {REVOKED}, since this process was stopped for {stop:.0f} s"
        self.close(why)
        raise SessionClosed(
            f"the session with {self.peer} has ended",
            self.ended or why,
            "open a new session; if you did not end this one, the server's output says more",
        ) from None


def _text(reply: Reply) -> str:
    return str(reply.values[0]).strip() if reply.values else ""
