"""A session on one server, ours or TVM's, with the methods of TVM's RPCSession."""

import math
import os
import socket
import time
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, partialmethod
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from tunefleet import _core
from tunefleet._core import Handle, Place
from tunefleet.board import Board
from tunefleet.errors import DeviceUnavailable, RemoteError, UsageError
from tunefleet.rpc import handshake
from tunefleet.rpc import holder as holders
from tunefleet.rpc import token as tokens
from tunefleet.rpc.address import (
    check_seconds,
    describe_failure,
    dial,
    fix_for_dial,
    join_address,
    split_address,
)
from tunefleet.rpc.arrays import PLACE_TYPES, RemoteArray, RemoteDevice
from tunefleet.rpc.channel import Channel, Code
from tunefleet.rpc.modules import RemoteFunction, RemoteModule

CONNECT_SECONDS = 10.0
LONGEST_LIMIT = 2e6  # In milliseconds, it still fits a C int.


class _GlobalFunction(RemoteFunction):
    def __del__(self) -> None:
        """The session keeps its handle."""


class Session:
    """Holds a board until it is closed or collected."""

    def __init__(self, channel: Channel, is_ours: bool, description: str = "") -> None:
        self.channel = channel
        self.is_ours = is_ours
        self.on_close: list[Callable[[], object]] = []
        self.farewell: Callable[[Session], object] | None = None  # Runs before it is closed.
        self.ends_at = math.inf  # By time.monotonic(), if the server was given a limit.
        self.workspace = ""  # The folder that uploads must name, if the server has none of its own.
        self.loader = "tvm.rpc.server.load_module"
        self._description = description
        self._globals: dict[str, int] = {}

    @cached_property
    def board(self) -> Board:
        return self.describe()

    def describe(self, kind: str = "") -> Board:
        """The server's machine. Naming a `kind` of device may spare it probing the others."""
        if not self.is_ours:
            return Board(name=self.channel.peer)
        text = self._description or self.get_function("tunefleet.describe")(kind)
        try:
            return msgspec.json.decode(text, type=Board)
        except msgspec.DecodeError as error:
            raise RemoteError(f"{self.channel.peer} describes itself wrongly: {error}") from None

    def find_function(self, name: str) -> RemoteFunction | None:
        if name not in self._globals:
            found = self.channel.request(Code.GET_GLOBAL, name)[0]
            if not found or not found.value:
                return None
            self._globals[name] = found.value
        return _GlobalFunction(self, Handle(_core.FUNCTION, self._globals[name]), 0)

    def get_function(self, name: str) -> RemoteFunction:
        function = self.find_function(name)
        if function is None:
            known = ", ".join(self.describe("cpu").functions)
            raise RemoteError(
                f"{self.channel.peer} has no function named {name!r}"
                + (f"; it has {known}" if known else "; its TVM was built without it")
            )
        return function

    def device(self, dev_type: str | int, dev_id: int = 0) -> RemoteDevice:
        if isinstance(dev_type, str) and dev_type not in PLACE_TYPES:
            raise UsageError(f"no device is named {dev_type!r}; try {', '.join(PLACE_TYPES)}")
        number = PLACE_TYPES[dev_type] if isinstance(dev_type, str) else dev_type
        return RemoteDevice(self.channel, Place(number, dev_id))

    cpu = partialmethod(device, "cpu")
    cuda = gpu = partialmethod(device, "cuda")
    cl = opencl = partialmethod(device, "opencl")
    vulkan = partialmethod(device, "vulkan")
    metal = partialmethod(device, "metal")
    rocm = partialmethod(device, "rocm")
    ext_dev = partialmethod(device, "ext_dev")
    hexagon = partialmethod(device, "hexagon")

    def empty(
        self,
        shape: int | Iterable[int],
        dtype: DTypeLike = "float32",
        device: RemoteDevice | None = None,
    ) -> RemoteArray:
        return RemoteArray(device or self.device("cpu"), shape, dtype)

    def array(self, value: ArrayLike, device: RemoteDevice | None = None) -> RemoteArray:
        """A copy of `value` on the server."""
        given = np.asarray(value)
        return self.empty(given.shape, given.dtype, device).copyfrom(given)

    def upload(
        self, data: str | os.PathLike[str] | bytes | bytearray, target: str | None = None
    ) -> None:
        """Sends a file, or bytes, to the session's folder under the name `target`."""
        if not isinstance(data, bytes | bytearray):
            path = Path(data)
            try:
                if path.stat().st_size > _core.MAX_PACKET:
                    raise UsageError(f"{path} is larger than an upload may be, 1 GiB")
                data, target = path.read_bytes(), target or path.name
            except OSError as error:
                raise UsageError(f"cannot upload {path}: {error.strerror}") from None
        if not target:
            raise UsageError("uploading bytes needs a name for them: pass target=")
        self.get_function("tvm.rpc.server.upload")(target, data)

    def download(self, path: str) -> bytes:
        return bytes(self.get_function("tvm.rpc.server.download")(path))

    def remove(self, path: str) -> None:
        self.get_function("tvm.rpc.server.remove")(path)

    def load_module(self, path: str) -> RemoteModule:
        """Loads an uploaded library."""
        module: RemoteModule = self.get_function(self.loader)(os.fspath(path))
        return module

    @property
    def closed(self) -> bool:
        return self.channel.ended is not None

    def close(self) -> None:
        farewell, self.farewell = self.farewell, None
        if farewell:
            farewell(self)
        self.channel.close()
        while self.on_close:
            self.on_close.pop()()

    def __enter__(self) -> "Session":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def open_session(
    sock: socket.socket,
    key: str,
    *,
    token: tokens.Token,
    peer: str,
    session_timeout: float = 0,
    session_constructor_args: Sequence[object] | None = None,
    holder: dict[str, Any] | None = None,
    timeout: float = CONNECT_SECONDS,
    is_our_ticket: bool = False,
) -> Session:
    """Takes over a connected socket. Raises `handshake.Refused`, or SessionClosed."""

    def greet(challenge: str) -> handshake.Greeting:
        if session_constructor_args:
            raise UsageError(f"{peer} is a tunefleet server, which has no session constructors")
        return handshake.Greeting(challenge, token, holder or holders.describe())

    session_timeout = session_timeout if (session_timeout or 0) <= LONGEST_LIMIT else 0
    started, description = time.monotonic(), ""
    with sock:
        greeting = handshake.begin(
            sock,
            key,
            greet,
            is_our_ticket=is_our_ticket,
            peer=peer,
            limit=session_timeout,
            wait=timeout,
        )
        channel = Channel(sock, peer)
    try:
        channel.link.limit(max(timeout, CONNECT_SECONDS))
        if greeting:
            description = greeting.conclude(channel)
        else:
            handshake.greet_stock(channel, session_constructor_args or ())
        channel.link.limit(None)
    except BaseException:
        channel.close()
        raise
    session = Session(channel, greeting is not None, description)
    session.ends_at = started + (session_timeout or math.inf)
    return session


def connect(
    url: str,
    port: int,
    key: str = "",
    session_timeout: float = 0,
    session_constructor_args: Sequence[object] | None = None,
    *,
    token_file: tokens.TokenFile = None,
    timeout: float = CONNECT_SECONDS,
) -> Session:
    """A session on the server at `url` and `port`, with no tracker."""
    check_seconds(session_timeout=session_timeout, timeout=timeout)
    token = tokens.load(token_file)
    timeout = min(timeout or LONGEST_LIMIT, LONGEST_LIMIT)
    url, port = split_address(join_address(url.strip("[]"), port))
    peer = join_address(url, port)
    try:
        sock = dial(url, port, timeout)
    except OSError as error:
        fix = (
            f"on the board, run `tunefleet server --port {port} --host ADDRESS`; "
            "without --host it listens on loopback alone"
        )
        raise DeviceUnavailable(
            f"cannot connect to the server at {peer}",
            describe_failure(error),
            fix_for_dial(error, port, fix),
        ) from None
    return open_session(
        sock,
        key,
        token=token,
        peer=peer,
        session_timeout=session_timeout,
        session_constructor_args=session_constructor_args,
        timeout=timeout,
    )
