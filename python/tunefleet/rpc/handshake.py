"""The start of a session: the key, the dialect, and the proofs that both ends have the token."""

import json
import math
import re
import socket
import struct
from collections.abc import Callable, Sequence
from typing import Any

from tunefleet import _core
from tunefleet.errors import DeviceUnavailable, RemoteError
from tunefleet.rpc import holder as holders
from tunefleet.rpc.channel import Channel, Code, Reply
from tunefleet.rpc.messages import DUPLICATE_KEY, KEY_MISMATCH, SERVER_MAGIC, TRACKER_MAGIC, sized
from tunefleet.rpc.token import Token, nonce, prove

_MAX_BANNER = 4096
_PROTOCOL = "0.8.0"


class Refused(DeviceUnavailable):
    """A handshake that failed. `reason` is key, ticket, held, token, service or silence."""

    reason = ""


class Greeting:
    """The request that opens a session on our own server, and the check of its answer."""

    def __init__(self, challenge: str, token: Token, holder: dict[str, Any]) -> None:
        self._token, self._nonces = token, (challenge, nonce())
        proof = prove(token.secret, "client", *self._nonces) if token.secret else ""
        values = ["tunefleet", self._nonces[1], proof, json.dumps(holder)]
        body = _version(_PROTOCOL) + _core.encode(_core.FFI, values)
        self.packet = struct.pack("<Qi", 4 + len(body), Code.INIT_SERVER) + body

    def conclude(self, channel: Channel) -> str:
        """Once `packet` is sent, gives the server's description of itself."""
        reply, token = channel.wait(channel.expect()), self._token
        first, second, *_ = [*map(str, reply.values), "", ""]
        if reply.code == Code.EXCEPTION:
            raise _explain(channel.peer, first, second, token)
        if first and not token.accepts(first, "server", *self._nonces):
            fix = f"see that it is your board, and that its token equals {token.path}"
            raise _refused("token", channel.peer, "its proof of the fleet token is wrong", fix)
        channel.link.configure(_core.SILENCE_LIMIT, quick_ack=False)
        channel.link.start_heartbeat()
        return second


def begin(
    sock: socket.socket,
    key: str,
    greet: Callable[[str], Greeting],
    *,
    is_our_ticket: bool,
    peer: str,
    limit: float,
    wait: float,
) -> Greeting | None:
    """Sends the key and, if the server is ours, the greeting that answers its challenge.

    `limit` bounds the session, and `wait` this exchange. Our server's ticket holds its challenge,
    so then both go in one write.
    """
    # No order of options suits all stock servers, and one aborts on a timeout with a point in it.
    line = (f"client:{key}" + (f" -timeout={math.ceil(limit)}" if limit else "")).encode()
    early = greet(key.partition(":")[2].partition(".")[0]) if is_our_ticket else None
    sock.settimeout(wait)
    try:
        sock.sendall(SERVER_MAGIC + sized(line) + (early.packet if early else b""))
        status = _read(sock, 4)
        if status == SERVER_MAGIC and 0 <= (size := _read_int(sock)) <= _MAX_BANNER:
            found = re.search(rb" tunefleet=\d+ nonce=(\w+)$", _read(sock, size))
            if early or not found:
                return early
            greeting = greet(found[1].decode())
            sock.sendall(greeting.packet)
            return greeting
    except TimeoutError:
        problem = f"it took the connection, and said nothing for {wait:g} s"
        fix = "a stock TVM server is silent while it is held; else check what is on that port"
        raise _refused("silence", peer, problem, fix) from None
    except OSError as error:
        problem = f"it dropped the connection in the handshake ({error.strerror or error})"
        fix = "check the key, and that this is the port of a server and not of a tracker"
        raise _refused("service", peer, problem, fix) from None
    if status in (KEY_MISMATCH, DUPLICATE_KEY):
        problem = f"it does not take the key {key.partition(':')[0]!r}"
        fix = "pass the --key that it was started with; if it has a tracker, use connect_tracker()"
        raise _refused("key", peer, problem, fix)
    if status == TRACKER_MAGIC:
        fix = "use connect_tracker(host, port).request(key), or the server's own port"
        raise _refused("service", peer, "it is a tracker, not a server", fix)
    fix = "use the port that the server printed when it started"
    raise _refused("service", peer, "what answers there is not an RPC server", fix)


def greet_stock(channel: Channel, constructor: Sequence[object]) -> None:
    """Opens a session on a stock server, and learns its dialect from the first reply."""
    channel.link.configure(0, quick_ack=True)
    channel.dialect = 0
    if constructor:  # Its arguments need the dialect, which the refusal of a version gives away.
        _init(channel, "0.0.0", [])
    try:
        channel.finish(_init(channel, _PROTOCOL, constructor))
    except RemoteError as error:
        fix = "see that it runs TVM 0.8 or later, with any session constructor that you named"
        raise _refused("service", channel.peer, str(error), fix) from None


def _init(channel: Channel, version: str, values: Sequence[object]) -> Reply:
    return channel.wait(channel.start(Code.INIT_SERVER, _version(version), channel.encode(values)))


def _version(text: str) -> bytes:
    return struct.pack("<Q", len(text)) + text.encode()


def _explain(peer: str, reason: str, detail: str, token: Token) -> Refused:
    if reason == "token":
        problem = (
            f"its fleet token differs from the one in {token.path}"
            if token.secret
            else f"it wants the fleet token, and there is none at {token.path}"
        )
        fix = f"copy its token file here or set TUNEFLEET_TOKEN; or start it with --trust {detail}"
        return _refused(reason, peer, problem, fix)
    if reason == "held":
        seconds, address, text = [*detail.split(" ", 2), "", ""][:3]
        try:
            holder = dict(json.loads(text))
        except (ValueError, TypeError):
            holder = {}
        problem = f"it has been held for {seconds} s from {address} by {holders.in_words(holder)}"
        mine = "that is this process: use that session, or close it first"
        fix = mine if holders.is_this_process(holder) else "wait, or end that program"
        return _refused(reason, peer, problem, fix)
    if reason == "ticket":
        return _refused(reason, peer, "the tracker's grant has lapsed", "ask the tracker again")
    return _refused("service", peer, reason, "install the same tunefleet on both ends")


def _refused(reason: str, peer: str, problem: str, fix: str) -> Refused:
    error = Refused(f"cannot open a session on {peer}", problem, fix)
    error.reason = reason
    return error


def _read_int(sock: socket.socket) -> int:
    return int.from_bytes(_read(sock, 4), "little", signed=True)


def _read(sock: socket.socket, size: int) -> bytes:
    data = b""
    while len(data) < size:
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
        if not (more := sock.recv(size - len(data))):
            raise ConnectionError("closed")
        data += more
    return data
