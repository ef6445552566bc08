"""`request_remote`, whose session is TVM's own where there is a TVM, and borrowing it back."""

import contextlib
import functools
import importlib
import logging
import math
import os
import time
import weakref
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import msgspec

from tunefleet.autotvm.measure.loader import LoaderPool
from tunefleet.board import Board
from tunefleet.errors import DeviceUnavailable
from tunefleet.measure.packed import gist
from tunefleet.measure.pool import Job, Measurement, Pool
from tunefleet.measure.stock import probe
from tunefleet.records import parse_target
from tunefleet.rpc import LocalSession, connect_tracker, leases, token
from tunefleet.rpc.address import dial
from tunefleet.rpc.messages import Grant, Needs
from tunefleet.rpc.route import DIRECT_LIMIT
from tunefleet.tvm import compat

LOCAL_KEY = "$local$device"  # What AutoTVM's LocalRunner tells a module_loader.
_LAST_SECONDS = 2.0  # A session with less left is not worth borrowing.

logger = logging.getLogger("tunefleet")


class _Hold(NamedTuple):
    place: tuple[object, ...]  # The key, and which tracker.
    board: str
    ends_at: float


_held: weakref.WeakKeyDictionary[Any, _Hold] = weakref.WeakKeyDictionary()


def request_remote(
    device_key: str,
    host: str | None = None,
    port: int | None = None,
    priority: int = 1,
    timeout: float = 60,
) -> Any:
    """A session of `timeout` seconds: TVM's kind if the script has imported TVM, else ours."""
    if device_key == LOCAL_KEY:
        return LocalSession()
    with connect_tracker(host, port) as tracker:
        if not compat.loaded():
            return tracker.request(device_key, priority, timeout)

        def connect(grant: Grant) -> Any:
            ends_at = time.monotonic() + (timeout or math.inf)
            remote = _connect(grant, (tracker.host, tracker.port), math.ceil(timeout))
            _held[remote] = _Hold((device_key, *tracker.identity), grant.board, ends_at)
            return remote

        return tracker.request_with(device_key, priority, connect)


def _connect(grant: Grant, tracker: tuple[str, int], timeout: int) -> Any:
    """TVM's client cannot prove the token, so we vouch for it, as the tracker would."""
    ticket, address, secret = grant.ticket, (grant.host, grant.port), token.load().secret
    if grant.is_ours and secret:
        ticket += "." + token.prove(secret, "vouch", ticket, "")
    if grant.is_ours and not (grant.is_reachable and _answers(*address)):
        address = tracker
    try:
        return importlib.import_module("tvm.rpc").connect(*address, ticket, timeout)
    except Exception as error:
        fix = "see that the board is up, and that this machine can dial it"
        raise DeviceUnavailable(f"reaching the board {grant.board}", gist(error), fix) from None


def _answers(host: str, port: int) -> bool:
    try:
        dial(host, port, DIRECT_LIMIT).close()
    except OSError:
        return False
    return True


def held_session(key: str, host: str | None, port: int | None) -> Any:
    """A session of either kind that the script holds, if no other board of `key` is free."""
    if key == LOCAL_KEY:
        return None
    with connect_tracker(host, port) as tracker:
        place, soon = (key, *tracker.identity), time.monotonic() + _LAST_SECONDS
        held = [r for r, hold in _held.items() if hold.place == place and hold.ends_at > soon]
        ours = leases.held(tracker.identity, key).items()
        held += [each for each, lease in ours if not lease.run and each.ends_at > soon]
        is_needed = held and not tracker.summary()["queue_info"].get(key, {}).get("free")
    return held[0] if is_needed else None


def check_remote(
    target: Any,
    device_key: str,
    host: str | None = None,
    port: int | None = None,
    priority: int = 100,
    timeout: float = 10,
) -> bool:
    """Whether a board of that key has the target's device. If not, the reason is logged."""
    kind = parse_target(str(getattr(getattr(target, "kind", None), "name", target))).device
    try:
        if held := held_session(device_key, host, port):
            _describe(held, kind, device_key)
            return True
        with (
            connect_tracker(host, port) as tracker,
            tracker.request(device_key, priority, needs=Needs(kind), timeout=timeout) as session,
        ):
            _describe(session, kind, device_key)
    except DeviceUnavailable as error:
        logger.warning("%s", error)
        return False
    return True


def _describe(remote: Any, kind: str, name: str) -> tuple[Board, Any]:
    try:
        board = msgspec.json.decode(
            str(remote.get_function("tunefleet.describe")(kind)), type=Board
        )
    except (AttributeError, RuntimeError):  # A stock server has no such function.
        return Board(name=name), probe(remote, kind, 0, name)
    return board, board.require(kind)


@contextlib.contextmanager
def uploaded(remote: Any, build_result: Any) -> Iterator[tuple[Any, Any]]:
    name = os.path.basename(build_result.filename)
    remote.upload(build_result.filename)
    try:
        module = remote.load_module(name)
    finally:
        remote.remove(name)
    yield remote, module


def held_by_tvm(key: str, host: str | None, port: int | None) -> Any:
    """As `held_session`, but not one of ours, which our runner borrows by itself."""
    remote = held_session(key, host, port) if _held else None
    return remote if remote is not None and remote in _held else None


class BorrowingPool(Pool):
    """Trials on a TVM session that the script holds, and once that has ended, on the fleet."""

    def __init__(self, remote: Any, kind: str, open_fleet: Callable[[], Pool]) -> None:
        hold = _held[remote]
        self.board, self.device = _describe(remote, kind, hold.board)
        self._pool: Pool = LoaderPool(functools.partial(uploaded, remote), self.board, self.device)
        self._open_fleet: Callable[[], Pool] | None = open_fleet
        self._ends_at = hold.ends_at
        self._jobs: list[Job] = []

    @property
    def room(self) -> int:
        return self._pool.room

    def submit(self, job: Job) -> None:
        self._jobs.append(job)
        self._pool.submit(job)

    def take(self, timeout: float) -> Measurement | None:
        try:
            measurement = self._pool.take(timeout)
        except DeviceUnavailable:
            if not self._open_fleet:
                raise
            return self._move_to_fleet()
        if measurement and measurement.cost is None and time.monotonic() > self._ends_at:
            return self._move_to_fleet()  # The session's end may be all that it died of.
        if measurement:
            self._jobs.remove(measurement.job)
        return measurement

    def _move_to_fleet(self) -> Measurement | None:
        assert self._open_fleet
        logger.warning("The script's own session has ended; asking the tracker for a board")
        self._pool, self._open_fleet, self._ends_at = self._open_fleet(), None, math.inf
        for job in self._jobs:
            self._pool.submit(job)
        return None

    def close(self) -> None:
        self._pool.close()
