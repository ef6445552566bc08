"""Borrowing a board through a tracker, ours or TVM's, with the methods of TVM's TrackerSession."""

from __future__ import annotations

import contextlib
import logging
import math
import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec

from tunefleet.errors import DeviceUnavailable, UsageError
from tunefleet.rpc import holder as holders
from tunefleet.rpc import leases, tracker_stock
from tunefleet.rpc import token as tokens
from tunefleet.rpc.address import check_seconds, join_address, tracker_address
from tunefleet.rpc.messages import (
    Answer,
    Code,
    Fault,
    FleetStatus,
    Grant,
    Holder,
    Needs,
    Refusal,
    Request,
    Revocation,
    Waiting,
)
from tunefleet.rpc.refusals import STEP
from tunefleet.rpc.route import BoardFailed, open_granted
from tunefleet.rpc.tracker_link import ANSWER_LIMIT, DIAL_LIMIT, TrackerLink, TrackerLost

if TYPE_CHECKING:
    from tunefleet.rpc.session import Session

REDIAL = 0.25
QUIET_WAIT = 1.0  # A shorter wait is not worth a word.
REMINDER_PERIOD = 30.0
STOCK_ABSENCE_LIMIT = 1.5

T = TypeVar("T")
log = logging.getLogger("tunefleet")


class WaitNotice:
    """Says why we wait: once the wait is noticeable, when its cause changes, and now and again."""

    def __init__(self) -> None:
        self._said_at, self._cause = time.monotonic(), ""

    def __call__(self, reason: str) -> None:
        cause = reason.partition(":")[0]
        pause = REMINDER_PERIOD if cause == self._cause else QUIET_WAIT
        if time.monotonic() - self._said_at >= pause:
            log.warning("Waiting: %s", reason)
            self._said_at, self._cause = time.monotonic(), cause


class TrackerSession:
    """Threads may share it. It dials again by itself after the tracker has restarted."""

    def __init__(self, host: str, port: int, token: tokens.Token) -> None:
        self.host, self.port = host, port
        self._token = token
        self._lock = threading.Lock()
        self._busy: set[TrackerLink] = set()
        self._is_closed = False
        self._pid = os.getpid()
        link = TrackerLink(host, port, token)
        self._idle = [link]
        self.is_ours = link.is_ours
        self.identity = link.identity

    def request(
        self,
        key: str,
        priority: int = 1,
        session_timeout: float = 0,
        max_retry: int = 5,
        session_constructor_args: Sequence[object] | None = None,
        *,
        needs: Needs | None = None,
        timeout: float | None = None,
        patient: bool = False,
        on_wait: Callable[[str], None] | None = None,
        holder: Holder | None = None,
        stock_timeout: float = 0,
    ) -> Session:
        """A session on a board of `key`. Waits while all are held, saying by whom.

        Raises DeviceUnavailable after `timeout` seconds, or as soon as the wait has no prospect.
        A `patient` request waits for a suitable board to join, and for the tracker to return.
        `stock_timeout` is the `session_timeout` for a server that is not known to be ours.
        """
        check_seconds(session_timeout=session_timeout, timeout=timeout)
        holder = holder or Holder(**holders.describe(), priority=priority)
        request = _checked(Request(key, holder, needs or Needs(), patient))
        wait = _Wait(self.identity, request, timeout, on_wait or WaitNotice())
        failures = 0
        while True:
            try:
                with self._link(ANSWER_LIMIT if wait.reason or patient else DIAL_LIMIT) as link:
                    grant = self._ask(link, wait) if link.is_ours else self._ask_stock(link, wait)
                    is_limited = stock_timeout and not self._is_native(grant, link)
                    session, route = open_granted(
                        grant,
                        (self.host, self.port),
                        token=self._token,
                        holder=msgspec.structs.asdict(holder),
                        session_timeout=session_timeout or (stock_timeout if is_limited else 0),
                        session_constructor_args=session_constructor_args,
                    )
                break
            except BoardFailed as failure:
                failures += 1
                if failure.is_fault:
                    self.report_fault(key, grant.board, failure.problem)
                    wait.failed[grant.board] = failure
                if failures >= max_retry and not patient:
                    raise
                wait.note(f"{failure.step}: {failure.problem}", failure.fix)
            except TrackerLost as lost:
                if self._is_closed or not (wait.reason or patient):
                    raise
                # A tracker that has restarted may not have heard from every board yet.
                wait.request = msgspec.structs.replace(request, patient=True)
                wait.note(f"the tracker is away: {lost.step}: {lost.problem}", lost.fix)
                time.sleep(REDIAL)
        if needs and (lack := needs.lack(session.board)):  # A stock tracker does not check.
            session.close()
            fix = "ask for what it has, or give boards that differ different keys"
            raise DeviceUnavailable(STEP, f"{session.board.name} of '{key}' {lack}", fix)
        me = threading.get_ident(), os.getpid()
        lease = leases.Lease(self.identity, key, grant.board, route, holder.where, holder.run, *me)
        leases.remember(session, lease)
        return session

    def request_with(self, key: str, priority: int, connect: Callable[[Grant], T]) -> T:
        """Waits as `request` does, and leaves the handshake to `connect`."""
        request = _checked(Request(key, Holder(**holders.describe(), priority=priority), Needs()))
        wait = _Wait(self.identity, request, None, WaitNotice())
        with self._link() as link:
            return connect(self._ask(link, wait) if link.is_ours else self._ask_stock(link, wait))

    def request_and_run(
        self,
        key: str,
        func: Callable[[Session], Any],
        priority: int = 1,
        session_timeout: float = 0,
        max_retry: int = 2,
    ) -> Any:
        """Calls `func` with a session, and again with another if that one is lost."""
        for tries_left in reversed(range(max(max_retry, 1))):
            with self.request(key, priority, session_timeout) as session:
                try:
                    return func(session)
                except DeviceUnavailable:
                    if not tries_left:
                        raise
        raise AssertionError("the last try returns or raises")

    def summary(self) -> dict[str, Any]:
        """TVM's `queue_info` and `server_info`."""
        return msgspec.structs.asdict(self._summary())

    def text_summary(self) -> str:
        return tracker_stock.text_summary(self.summary())

    def status(self) -> FleetStatus:
        """Boards, holders, the queue and recent faults, as far as the tracker tells."""
        with self._link() as link:
            if link.is_ours:
                return _accepted(link.ask(Code.STATUS, kind=Answer)).status or FleetStatus()
        return tracker_stock.status(self._summary())

    def revoke(self, target: str) -> list[str]:
        """Ends the sessions on the boards with this name, address or key, and says whose."""
        with self._link() as link:
            if not link.is_ours:
                problem = "this is a stock TVM tracker, which knows no holders"
                raise DeviceUnavailable("revoking", problem, "stop the program that has the board")
            order = Revocation(target, Holder(**holders.describe()))
            return _accepted(link.ask(Code.REVOKE, order, kind=Answer)).revoked or []

    def report_fault(self, key: str, board: str, problem: str) -> None:
        """Counts towards the board's quarantine. Does nothing while the tracker is away."""
        with contextlib.suppress(DeviceUnavailable), self._link() as link:
            if link.is_ours:
                link.send(Code.FAULT, Fault(key, board, problem[:1000]))

    def close(self) -> None:
        """Ends the waits of other threads too. Sessions stay open."""
        with self._lock:
            self._is_closed = True
            for link in self._busy:
                link.interrupt()
            while self._idle:
                self._idle.pop().close()

    def __del__(self) -> None:
        for link in getattr(self, "_idle", ()):
            link.close()

    def __enter__(self) -> TrackerSession:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @contextlib.contextmanager
    def _link(self, patience: float = ANSWER_LIMIT) -> Iterator[TrackerLink]:
        """A link for one exchange. After any error it is closed, which withdraws its request."""
        with self._lock:
            if self._pid != os.getpid():
                self._pid, self._idle = os.getpid(), []
            link = self._idle.pop() if self._idle else None
        if link and not link.is_usable:
            link.close()
            link = None
        if not link and not self._is_closed:
            link = TrackerLink(self.host, self.port, self._token, patience)
        try:
            with self._lock:
                if self._is_closed or not link:
                    address = join_address(self.host, self.port)
                    step = f"talking to the tracker at {address}"
                    raise TrackerLost(step, "this connection was closed", "connect again")
                self._busy.add(link)
            yield link
        except BaseException:
            with self._lock:
                if link:
                    self._busy.discard(link)
                    link.close()
            raise
        with self._lock:
            self._busy.discard(link)
            if self._is_closed:
                link.close()
            else:
                self._idle.append(link)

    def _is_native(self, grant: Grant, link: TrackerLink) -> bool:
        if link.is_ours:
            return grant.is_ours
        listed = tracker_stock.status(self._summary()).boards
        return any(board.address == grant.board and board.board.arch for board in listed)

    def _summary(self) -> tracker_stock.Summary:
        with self._link() as link:
            reply = link.ask(Code.SUMMARY, kind=tuple[int, tracker_stock.Summary])
        summary: tracker_stock.Summary = reply[1]
        return summary

    def _ask(self, link: TrackerLink, wait: _Wait) -> Grant:
        link.send(Code.ACQUIRE, wait.request)
        heard_at, notice = time.monotonic(), None
        while True:
            if reply := link.receive(wait.step()):
                answer = _accepted(link.decode(reply, Answer))
                if answer.grant:
                    return answer.grant
                heard_at, notice = time.monotonic(), answer.waiting
                link.send(Code.BEAT)
            elif time.monotonic() - heard_at > ANSWER_LIMIT:
                raise link.lost(f"it was silent for {ANSWER_LIMIT:g} s")
            if notice:
                wait.consider(notice)

    def _ask_stock(self, link: TrackerLink, wait: _Wait) -> Grant:
        request, asked_at = wait.request, time.monotonic()
        link.send(Code.REQUEST, request.key, "", request.holder.priority)
        while not (reply := link.receive(max(wait.step(), 0.1))):
            finding = tracker_stock.diagnose(request, self._summary())
            if isinstance(finding, Waiting):
                wait.consider(finding)
            elif request.patient or time.monotonic() - asked_at < STOCK_ABSENCE_LIMIT:
                wait.consider(Waiting(finding.problem, fix=finding.fix))
            else:
                raise _error(finding)
        _, (host, port, ticket) = link.decode(reply, tuple[int, tuple[str, int, str]])
        origin = "the address that the stock tracker has for it"
        return Grant(join_address(host, port), host, port, ticket, origin)


class _Wait:
    """One request's time in the queue, and the reasons to give it up."""

    def __init__(
        self,
        tracker: str,
        request: Request,
        timeout: float | None,
        tell: Callable[[str], None],
    ) -> None:
        self.request = request
        self.reason = ""
        self.failed: dict[str, BoardFailed] = {}
        self._tracker = tracker
        self._timeout = math.inf if timeout is None else timeout
        self._deadline = time.monotonic() + self._timeout
        self._tell = tell

    def step(self) -> float:
        return min(max(self._deadline - time.monotonic(), 0.01), 0.25)

    def note(self, reason: str, fix: str) -> None:
        self.reason = reason
        if time.monotonic() >= self._deadline:
            raise DeviceUnavailable(STEP, f"after {self._timeout:g} s, {reason}", fix)
        self._tell(reason)

    def consider(self, notice: Waiting) -> None:
        if self.failed and len(self.failed) >= notice.boards and not self.request.patient:
            raise list(self.failed.values())[-1]
        mine = [
            lease
            for lease in leases.held(self._tracker, self.request.key).values()
            if lease.thread == threading.get_ident() and not lease.run
        ]
        if notice.all_yours and 0 < notice.boards <= len(mine) and not self.request.holder.run:
            places = "; ".join(f"{lease.board}, acquired at {lease.where}" for lease in mine)
            raise DeviceUnavailable(
                STEP,
                f"every board of '{self.request.key}' is held by this process: {places}",
                "use that session, or close it first. Waiting would never end",
            )
        self.note(notice.reason, notice.fix)


def _checked(request: Request) -> Request:
    try:
        return msgspec.json.decode(msgspec.json.encode(request), type=Request)
    except (msgspec.MsgspecError, TypeError, UnicodeError) as error:
        raise UsageError(
            f"a key is text of up to 512 characters, and a priority a whole number: {error}"
        ) from None


def _error(refusal: Refusal) -> DeviceUnavailable:
    return DeviceUnavailable(refusal.step, refusal.problem, refusal.fix)


def _accepted(answer: Answer) -> Answer:
    if answer.refusal:
        raise _error(answer.refusal)
    return answer


def connect_tracker(
    host: str | None = None, port: int | None = None, token_file: tokens.TokenFile = None
) -> TrackerSession:
    """The tracker at `host` and `port`; by default TVM_TRACKER_HOST and _PORT, or this machine."""
    return TrackerSession(*tracker_address(host, port), tokens.load(token_file))
