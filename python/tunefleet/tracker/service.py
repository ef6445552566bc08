"""The tracker's shell: sockets, timers and child processes around `protocol.Tracker`."""

import asyncio
import contextlib
import errno
import os
import resource
import signal
import socket
import time
from collections.abc import Callable, Coroutine, Mapping
from ipaddress import IPv6Address, ip_address
from typing import Any, cast

from tunefleet.errors import SetupError
from tunefleet.rpc.address import describe_failure, join_address
from tunefleet.rpc.messages import SERVER_MAGIC, sized
from tunefleet.tracker.protocol import Tracker
from tunefleet.tracker.state import Close, Entry, Peer, Probe, Reset, Send, Splice

TICK = 0.1
PROBE_LIMIT = 1.0
PARALLEL_PROBES = 64
RESET_LIMIT = 60.0
MAX_UNSENT = 64 << 20  # A peer that asks and never reads is dropped at this.
BACKLOG = 4096


def listen(host: str, port: int, port_end: int | None = None) -> socket.socket:
    """Binds `port` or fails; with `port_end`, takes the first free port below that."""
    ports = range(port, max(port_end or 0, port + 1))
    try:
        found = socket.getaddrinfo(host.strip("[]") or "0.0.0.0", None, type=socket.SOCK_STREAM)
        family, _, _, _, address = min(found, key=lambda item: item[0])  # IPv4 if there is one.
        both = address[0] == "::" and socket.has_dualstack_ipv6()
        for candidate in ports:
            try:
                place = (address[0], candidate, *address[2:])
                return socket.create_server(place, family=family, dualstack_ipv6=both)
            except OSError as error:
                if error.errno != errno.EADDRINUSE:
                    raise
        problem = "the port is taken. Stop what holds it, or give another --port"
    except (OSError, UnicodeError) as error:
        problem = f"{describe_failure(error)}. Give --host an address of this machine"
    raise SetupError(f"cannot listen on {join_address(host, port)}: {problem}")


def _endpoint(address: tuple[Any, ...]) -> tuple[str, int]:
    host = ip_address(address[0])
    mapped = host.ipv4_mapped if isinstance(host, IPv6Address) else None
    return str(mapped or host), address[1]


class _Pipe(asyncio.Protocol):
    """One half of a relayed session. It reads no faster than the other half can write."""

    def __init__(self, other: asyncio.Transport) -> None:
        self._other = other

    def data_received(self, data: bytes) -> None:
        if not self._other.is_closing():
            self._other.write(data)

    def pause_writing(self) -> None:
        self._other.pause_reading()

    def resume_writing(self) -> None:
        self._other.resume_reading()

    def connection_lost(self, exc: Exception | None) -> None:
        _hang_up(self._other)


def _hang_up(transport: asyncio.Transport) -> None:
    """Closes after the last bytes are sent, unless the peer will not take them."""
    transport.close()
    if transport.get_write_buffer_size():
        asyncio.get_running_loop().call_later(10, transport.abort)


class _Connection(asyncio.BufferedProtocol):
    _buffer = memoryview(bytearray(1 << 16))  # One for all: it is emptied after each read.

    def __init__(self, service: "Service") -> None:
        self._service = service
        self._peer: Peer | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        theirs, ours = transport.get_extra_info("peername"), transport.get_extra_info("sockname")
        if not theirs or not ours:  # It has been reset already.
            transport.close()
            return
        link = transport.get_extra_info("socket")
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        # Only keepalive finds a stock server that lost its power during a session.
        link.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, 10)
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPINTVL, 3)
        self._socket = link
        self._peer = self._service.tracker.connect(_endpoint(theirs)[0], _endpoint(ours))
        self._service.transports[self._peer] = cast(asyncio.Transport, transport)
        self._service.act()

    def get_buffer(self, sizehint: int) -> memoryview:
        return self._buffer

    def buffer_updated(self, nbytes: int) -> None:
        assert self._peer
        self._service.tracker.receive(self._peer, self._buffer[:nbytes])
        self._service.act()
        if self._peer.unread:
            # Stock peers write a length, and hold the body back until that is acknowledged.
            self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)

    def connection_lost(self, exc: Exception | None) -> None:
        if self._peer:
            self._service.transports.pop(self._peer, None)
            self._service.tracker.disconnect(self._peer)
            self._service.act()


class Service:
    def __init__(
        self, tracker: Tracker, resets: Mapping[str, str], say: Callable[[str], None]
    ) -> None:
        self.tracker = tracker
        self.transports: dict[Peer, asyncio.Transport] = {}
        self._resets = resets
        self._say = say
        self._resetting: set[Entry] = set()
        self._tasks: set[asyncio.Task[None]] = set()
        self._probes = asyncio.Semaphore(PARALLEL_PROBES)

    async def serve(self, listener: socket.socket, ready: Callable[[], None]) -> None:
        """Runs until SIGINT or SIGTERM."""
        _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        with contextlib.suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
        loop, stop = asyncio.get_running_loop(), asyncio.Event()
        for number in signal.SIGINT, signal.SIGTERM:
            loop.add_signal_handler(number, stop.set)
        server = await loop.create_server(lambda: _Connection(self), sock=listener)
        listener.listen(BACKLOG)  # Given to asyncio, it would also be the size of a batch.
        ready()
        while not stop.is_set():
            self.tracker.tick(time.monotonic())
            self.act()
            await asyncio.sleep(TICK)
        server.close()

    def act(self) -> None:
        for action in self.tracker.take_actions():
            if isinstance(action, Send):
                transport = self.transports.get(action.peer)
                if transport and transport.get_write_buffer_size() > MAX_UNSENT:
                    transport.abort()
                elif transport and not transport.is_closing():
                    transport.write(action.data)
            elif isinstance(action, Close):
                if transport := self.transports.pop(action.peer, None):
                    _hang_up(transport)
            elif isinstance(action, Splice):
                client, board = (
                    self.transports.pop(action.client),
                    self.transports.pop(action.board),
                )
                client.set_protocol(_Pipe(board))
                board.set_protocol(_Pipe(client))
                board.write(action.first)
            elif isinstance(action, Probe):
                self._start(self._probe(*action))
            elif isinstance(action, Reset):
                entry = action.entry
                command = self._resets.get(entry.name) or self._resets.get(entry.key)
                if command and entry not in self._resetting:
                    self._resetting.add(entry)
                    self._start(self._reset(entry, command))
            else:
                self._say("".join(c if c.isprintable() else " " for c in action.text))

    def _start(self, job: Coroutine[None, None, None]) -> None:
        task = asyncio.create_task(job)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _probe(self, entry: Entry, key: str) -> None:
        async with self._probes:
            try:
                answer = await asyncio.wait_for(_knock(entry.host, entry.port, key), PROBE_LIMIT)
                problem = "" if answer == SERVER_MAGIC else "something else answers there"
            except (OSError, EOFError, ValueError, asyncio.TimeoutError) as error:
                problem = describe_failure(error)
        self.tracker.probed(entry, key, problem)
        self.act()

    async def _reset(self, entry: Entry, command: str) -> None:
        # Names come from boards, so they go into the environment and never into the command.
        about = {"BOARD": entry.name, "KEY": entry.key, "HOST": entry.host}
        environment = {f"TUNEFLEET_{k}": v.replace("\0", "") for k, v in about.items()}
        try:
            process = await asyncio.create_subprocess_shell(
                command,
                stdin=asyncio.subprocess.DEVNULL,
                env={**os.environ, **environment},
                start_new_session=True,
            )
            try:
                outcome = f"exited with {await asyncio.wait_for(process.wait(), RESET_LIMIT)}"
            except asyncio.TimeoutError:
                os.killpg(process.pid, signal.SIGKILL)
                outcome = f"was killed after {RESET_LIMIT:g} s"
        except OSError as error:
            outcome = f"could not start: {error}"
        self._resetting.discard(entry)
        self.tracker.record(f"the reset command of {entry.name} ({entry.key}) {outcome}")
        self.act()


async def _knock(host: str, port: int, key: str) -> bytes:
    """Goes only as far as the server's answer to the key, which uses up no ticket."""
    reader, writer = await asyncio.open_connection(host, port)
    try:
        writer.write(SERVER_MAGIC + sized(f"client:{key}".encode()))
        return await reader.readexactly(4)
    finally:
        writer.close()
