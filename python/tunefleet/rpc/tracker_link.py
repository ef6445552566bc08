"""One connection to a tracker, ours or stock: the greeting, the proof, and framed JSON."""

import contextlib
import select
import socket
import time
from typing import Any

import msgspec

from tunefleet.errors import DeviceUnavailable
from tunefleet.rpc.address import describe_failure, dial, fix_for_dial, is_loopback, join_address
from tunefleet.rpc.messages import SERVER_MAGIC, TRACKER_MAGIC, Code, frame
from tunefleet.rpc.token import Token, nonce, prove

DIAL_LIMIT = 1.5
ANSWER_LIMIT = 8.0  # Our tracker speaks to a waiter every 2 s.
MAX_REPLY = 256 << 20


class TrackerLost(DeviceUnavailable):
    """The tracker is down or out of reach, which may pass."""


class TrackerLink:
    def __init__(self, host: str, port: int, token: Token, patience: float = DIAL_LIMIT) -> None:
        self.address = join_address(host, port)
        self._unread = bytearray()
        try:
            self._socket = dial(host, port, patience)
            self.identity = str(self._socket.getpeername())
        except OSError as error:
            fix = f"check the address, and run `tunefleet tracker --port {port}` there"
            if not is_loopback(host):
                fix += " with --host ADDRESS, without which it serves only its own machine"
            raise TrackerLost(
                f"connecting to the tracker at {self.address}",
                describe_failure(error),
                fix_for_dial(error, port, fix),
            ) from None
        self._socket.settimeout(ANSWER_LIMIT)
        self._poller = select.poll()
        self._poller.register(self._socket, select.POLLIN)
        try:
            self._exchange_magic(patience)
            self.is_ours = self._introduce(token)
        except BaseException:
            self.close()
            raise

    def send(self, *message: object) -> None:
        self._write(frame(message))

    def receive(self, timeout: float) -> bytes | None:
        """The next message, or None if it is not complete within `timeout`."""
        deadline = time.monotonic() + timeout
        if not self._fill(4, deadline):
            return None
        size = 4 + int.from_bytes(self._unread[:4], "little")
        if size > MAX_REPLY:
            raise self.lost(f"it announced a reply of {size} bytes")
        if not self._fill(size, deadline):
            return None
        message = bytes(self._unread[4:size])
        del self._unread[:size]
        return message

    def ask(self, *message: object, kind: Any = Any) -> Any:
        self.send(*message)
        reply = self.receive(ANSWER_LIMIT)
        if reply is None:
            raise self.lost(f"it did not answer within {ANSWER_LIMIT:g} s")
        return self.decode(reply, kind)

    def decode(self, reply: bytes, kind: Any = Any) -> Any:
        try:
            return msgspec.json.decode(reply, type=kind)
        except (msgspec.MsgspecError, UnicodeError):
            self.close()
            raise DeviceUnavailable(
                f"talking to the tracker at {self.address}",
                f"its reply makes no sense: {reply[:200]!r}",
                "use the same release of tunefleet on both sides",
            ) from None

    def lost(self, problem: str) -> TrackerLost:
        self.close()
        return TrackerLost(
            f"talking to the tracker at {self.address}",
            problem,
            "check that it still runs, and the network to it",
        )

    @property
    def is_usable(self) -> bool:
        """An idle link that has something to read was closed by the other side."""
        return self._socket.fileno() >= 0 and not self._poller.poll(0)

    def interrupt(self) -> None:
        """Ends another thread's wait."""
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self._socket.close()

    def _write(self, data: bytes) -> None:
        try:
            self._socket.sendall(data)
        except OSError as error:
            raise self.lost(describe_failure(error)) from None

    def _fill(self, size: int, deadline: float) -> bool:
        while len(self._unread) < size:
            if not self._poller.poll(max(deadline - time.monotonic(), 0) * 1000):
                return False
            try:
                data = self._socket.recv(1 << 16)
                # A stock tracker sends the body once the length is acknowledged.
                if len(data) == 4:
                    self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
            except OSError as error:
                raise self.lost(describe_failure(error)) from None
            if not data:
                raise self.lost("it closed the connection")
            self._unread += data
        return True

    def _exchange_magic(self, patience: float) -> None:
        step = f"greeting the tracker at {self.address}"
        fix = "give the port that `tunefleet tracker` printed (9190 unless set)"
        self._write(TRACKER_MAGIC)
        try:
            has_answered = self._fill(4, time.monotonic() + patience)
        except TrackerLost:
            problem = "it hung up, as a stock TVM device server would, or a tunnel with no far end"
            raise TrackerLost(step, problem, fix) from None
        if not has_answered:
            problem = "something listens there but does not answer: not a tracker, or a frozen one"
            raise TrackerLost(step, problem, fix)
        answer = bytes(self._unread)
        self._unread.clear()
        if answer == SERVER_MAGIC:
            raise DeviceUnavailable(
                step,
                "that is a device server's port, not a tracker's",
                f"{fix}, or use tunefleet.rpc.connect for that one server",
            )
        if answer != TRACKER_MAGIC:
            raise DeviceUnavailable(step, f"what answers is not a tracker: {answer[:40]!r}", fix)

    def _introduce(self, token: Token) -> bool:
        ours = nonce()
        greeting = self.ask(Code.PING, {"hello": 1, "nonce": ours}, kind=int | dict[str, str])
        if isinstance(greeting, int):
            return False
        nonces = greeting.get("nonce", ""), ours
        proof = prove(token.secret, "member", *nonces) if token.secret else ""
        reply = self.ask(Code.PROVE, {"proof": proof}, kind=dict[str, str])
        step = f"proving the fleet token to the tracker at {self.address}"
        if "refused" in reply:
            problem = (
                f"it refused the token from {token.path}"
                if token.secret
                else f"it needs the fleet token, and there is none at {token.path}"
            )
            raise DeviceUnavailable(step, problem, reply["refused"])
        # It proves nothing to a client that it admits by address.
        if reply.get("proof") and not token.accepts(reply["proof"], "tracker", *nonces):
            raise DeviceUnavailable(
                step, "it does not have this fleet's token", "check the tracker's address"
            )
        self.identity = reply.get("name") or self.identity
        return True
