"""Trials on all the boards of a key: one thread a board, and one that asks the tracker for more."""

import dataclasses
import logging
import math
import numbers
import queue
import threading
import time
from collections import deque
from typing import Any

from tunefleet import _core
from tunefleet.errors import DeviceUnavailable, SessionClosed, UsageError
from tunefleet.measure.backlog import Backlog, Strike
from tunefleet.measure.bench import Bench
from tunefleet.measure.dispatch import bench_for
from tunefleet.measure.pool import Job, Measurement, Pool
from tunefleet.measure.runners import Runner
from tunefleet.rpc import holder as holders
from tunefleet.rpc import leases
from tunefleet.rpc.address import check_seconds, tracker_address
from tunefleet.rpc.messages import REVOKED, Holder, Needs
from tunefleet.rpc.session import Session
from tunefleet.rpc.token import TokenFile, nonce
from tunefleet.rpc.tracker_client import WaitNotice, connect_tracker
from tunefleet.status import Status
from tunefleet.tracker.health import FIRST_QUARANTINE
from tunefleet.tracker.pool import TIME_SLICE

IDLE_PERIOD = 0.25  # How often an idle board is asked whether someone wants it.
FRESH = 0.02  # A board that answered this recently is taken to be alive.
RETRY_PAUSE = 0.5

log = logging.getLogger("tunefleet")


class RPCRunner(Runner):
    """Runs trials on the boards that a tracker has under `key`.

    It uses every free board of one model, or at most `boards`, and shares them with other users
    by `priority`. While it has none it waits and says why, for at most `wait` seconds if given.
    """

    def __init__(
        self,
        key: str,
        host: str | None = None,
        port: int | None = None,
        timeout: float = 10,
        *,
        priority: int = 1,
        boards: int | None = None,
        wait: float | None = None,
        token_file: TokenFile = None,
        **options: Any,
    ) -> None:
        super().__init__(timeout, **options)
        if boards is not None and not (isinstance(boards, numbers.Integral) and boards >= 1):
            raise UsageError(f"boards= must be a whole number from 1 up, not {boards!r}")
        check_seconds(wait=wait)
        self.host, self.port = tracker_address(host, port)
        self.key, self.priority, self.token_file = key, priority, token_file
        self.boards: int | None = boards
        self.wait = wait

    def open(self, kind: str) -> Pool:
        return FleetPool(self, kind)


class _Sick(Exception):
    """A board's session is alive, but it runs nothing."""


class _Seat:
    """A board that the pool has."""

    def __init__(self, bench: Bench) -> None:
        lease = leases.of(bench.session)
        self.bench, self.name, self.is_borrowed = bench, lease.board, not lease.run
        self.sent: deque[Job] = deque()
        self.heard_at = self.polled_at = time.monotonic()
        self.should_yield = False

    def release(self) -> None:
        if not self.is_borrowed:
            self.bench.session.close()


class FleetPool(Pool):
    def __init__(self, runner: RPCRunner, kind: str) -> None:
        self._runner = runner
        self._holder = Holder(**holders.describe(), run=nonce(), priority=runner.priority)
        self._needs = Needs(kind, runner.policy.device_index)
        self._backlog = Backlog()
        self._seats: dict[str, _Seat] = {}
        self._changed = threading.Condition()
        self._results: queue.SimpleQueue[Measurement | BaseException] = queue.SimpleQueue()
        self._is_closed = False
        self._is_tuning = False
        self._control: Job | None = None  # The last job that passed.
        self._obstacle = ""  # What the last wait for a board was about.
        self._outage: tuple[float, WaitNotice] | None = None
        self._tracker = connect_tracker(runner.host, runner.port, runner.token_file)
        try:
            first = self._borrow() or self._first_lease()
        except BaseException:
            self._tracker.close()
            raise
        board, device = self.board, self.device = first.board, first.device
        # What is built for one board, and what is measured on it, must hold for all.
        if first.session.is_ours:
            self._needs = Needs(kind, device.index, board.arch, board.cpu, device.model, board.libc)
        self._seat(first)
        threading.Thread(target=self._scout, name="tunefleet-scout", daemon=True).start()

    @property
    def room(self) -> int:
        with self._changed:
            depths = [seat.bench.depth for seat in self._seats.values()]
            # Among many boards, one is always about to finish.
            return max(sum(depths) + len(depths) // 4, 1) - self._backlog.unfinished

    def submit(self, job: Job) -> None:
        with self._changed:
            self._backlog.add(job)
            self._is_tuning |= not job.once
            self._changed.notify_all()

    def take(self, timeout: float) -> Measurement | None:
        try:
            result = self._results.get(timeout=timeout)
        except queue.Empty:
            self._watch_outage()
            return None
        self._outage = None
        if isinstance(result, BaseException):
            raise result
        return result

    def close(self) -> None:
        with self._changed:
            self._is_closed = True
            seats = list(self._seats.values())
            self._changed.notify_all()
        self._tracker.close()
        for seat in seats:
            seat.release()

    def _watch_outage(self) -> None:
        if self._seats or not self._backlog.unfinished:
            self._outage = None
            return
        since, tell = self._outage = self._outage or (time.monotonic(), WaitNotice())
        reason, limit = self._obstacle or "no board has answered yet", self._runner.wait
        if limit is not None and time.monotonic() - since > limit:
            fix = "see `tunefleet status`, then run again: the log has every trial so far"
            raise DeviceUnavailable(f"no board for {limit:g} s", reason, fix)
        tell(reason)

    def _bench_on(self, session: Session) -> Bench:
        return bench_for(session, self._needs.device, self._needs.index)

    def _borrow(self) -> Bench | None:
        """A session that this process holds would otherwise be waited for in vain."""
        unsuitable = None
        for session, lease in leases.held(self._tracker.identity, self._runner.key).items():
            if lease.run or lease.board in self._seats or self._needs.lack(session.board):
                continue
            try:
                _ask_board(session)
                return self._bench_on(session)
            except SessionClosed:
                continue
            except DeviceUnavailable as error:  # A stock server must be asked what it has.
                unsuitable = error
        if unsuitable and not self._seats:
            raise unsuitable
        return None

    def _lease(self, **terms: Any) -> Bench:
        key, terms["stock_timeout"] = self._runner.key, self._runner.policy.stock_session
        session = self._tracker.request(key, needs=self._needs, holder=self._holder, **terms)
        try:
            return self._bench_on(session)
        except BaseException:
            session.close()
            raise

    def _first_lease(self) -> Bench:
        try:
            return self._lease(timeout=self._runner.wait)
        except SessionClosed:
            return self._lease(timeout=self._runner.wait)

    def _wants_more(self) -> bool:
        """Plain calls come one at a time, and need one board at most."""
        if not self._is_tuning:
            return not self._seats and self._backlog.unfinished > 0
        return len(self._seats) < (self._runner.boards or math.inf)

    def _scout(self) -> None:
        """Keeps one request in the tracker's queue, for boards that join or come free."""
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._is_closed or self._wants_more())
                if self._is_closed:
                    return
            try:
                self._seat(self._borrow() or self._lease(patient=True, on_wait=self._note))
            except DeviceUnavailable as error:
                self._note(f"{error.step}: {error.problem}. Fix: {error.fix}")
                time.sleep(RETRY_PAUSE)
            except BaseException as error:
                self._results.put(error)
                return

    def _note(self, obstacle: str) -> None:
        self._obstacle = obstacle

    def _seat(self, bench: Bench) -> None:
        seat = _Seat(bench)
        with self._changed:
            if self._is_closed:
                seat.release()
                return
            if stale := self._seats.get(seat.name):  # The board is back before we saw it go.
                stale.release()
            self._seats[seat.name] = seat
        threading.Thread(target=self._work, args=[seat], name=seat.name, daemon=True).start()

    def _work(self, seat: _Seat) -> None:
        try:
            while not self._is_closed and (seat.sent or not self._is_leaving(seat)):
                self._feed(seat)
                if seat.sent:
                    self._collect(seat)
                if time.monotonic() - seat.heard_at >= IDLE_PERIOD and not seat.sent:
                    self._hear_from(seat)
                self._poll_queue(seat)
        except SessionClosed as error:
            if not self._is_closed:
                self._lose(seat, error.problem)
        except _Sick as sickness:
            log.warning("Giving back %s, which fails under any kernel: %s", seat.name, sickness)
            if seat.is_borrowed:
                fix = "restart the board, and open a new session"
                self._results.put(DeviceUnavailable(f"running on {seat.name}", str(sickness), fix))
            elif not self._tracker.is_ours:  # It knows no quarantine, so we sit one out.
                self._put_back(seat)
                time.sleep(FIRST_QUARANTINE)
        except BaseException as error:
            self._results.put(error)
        finally:
            with self._changed:
                if self._seats.get(seat.name) is seat:
                    del self._seats[seat.name]
                self._put_back(seat)
            seat.release()

    def _put_back(self, seat: _Seat) -> None:
        with self._changed:
            self._backlog.put_back(seat.sent)
            seat.sent.clear()
            self._changed.notify_all()

    def _is_leaving(self, seat: _Seat) -> bool:
        if seat.bench.session.closed or (
            not seat.is_borrowed and seat.bench.is_spent(self._runner.policy)
        ):
            return True
        is_bound = seat.is_borrowed or self._backlog.is_pinned_to(seat.name)
        return seat.should_yield and not is_bound

    def _feed(self, seat: _Seat) -> None:
        while len(seat.sent) < seat.bench.depth and not self._is_leaving(seat):
            with self._changed:
                job = self._backlog.next_for(seat.name, self._seats, seat.sent)
                if job is None:
                    if not seat.sent and not self._is_closed:
                        self._changed.wait(IDLE_PERIOD)
                    return
            # A board that died while it was idle must not be held against the next job.
            is_stale = time.monotonic() - seat.heard_at > FRESH or self._backlog.is_suspect(job)
            try:
                if is_stale and not seat.sent and not job.once:  # A call's latency matters.
                    self._hear_from(seat)
            except SessionClosed:
                with self._changed:
                    self._backlog.put_back([job])
                raise
            seat.sent.append(job)
            seat.bench.submit(job)

    def _collect(self, seat: _Seat) -> None:
        measurement = seat.bench.take()
        job, seat.heard_at = seat.sent.popleft(), time.monotonic()
        seat.should_yield |= measurement.should_yield
        if not measurement.is_device_fault:
            if measurement.status is Status.OK:
                self._control = job
            measurement.board = seat.name
            return self._finish(measurement)
        seat.sent.appendleft(job)  # If the board is lost or sick, it goes back.
        if len(seat.sent) == 1 and self._fails_control(seat):
            self._tracker.report_fault(self._runner.key, seat.name, measurement.message)
            raise _Sick(measurement.message)
        return self._strike(seat, measurement.message)

    def _fails_control(self, seat: _Seat) -> bool:
        """A board that fails under a job that has passed before would fail under any."""
        if self._control is None:
            return False
        seat.bench.submit(dataclasses.replace(self._control, once=True))
        return seat.bench.take().is_device_fault

    def _finish(self, measurement: Measurement) -> None:
        with self._changed:
            faults = self._backlog.finish(measurement.job)
        self._results.put(measurement)
        for fault in faults:  # In threads, since the tracker may be as lost as the board was.
            report = self._tracker.report_fault
            threading.Thread(target=report, args=[self._runner.key, *fault], daemon=True).start()

    def _lose(self, seat: _Seat, problem: str) -> None:
        if seat.is_borrowed:
            log.warning("The borrowed session on %s ended (%s)", seat.name, problem)
        elif seat.bench.session.is_ours:  # A stock server's session ends with every crash.
            log.warning("Lost %s (%s); its trials will be run again", seat.name, problem)
        if seat.sent and REVOKED not in problem:
            self._strike(seat, f"the session ended in a trial ({problem})")

    def _strike(self, seat: _Seat, problem: str) -> None:
        """Against the oldest job alone, which was the one running."""
        job = seat.sent.popleft()
        with self._changed:
            strikes = self._backlog.strike(job, Strike(seat.name, problem))
            self._changed.notify_all()
        if strikes:
            times = "twice" if len(strikes) == 2 else f"{len(strikes)} times"
            boards = ", ".join(dict.fromkeys(strike.board for strike in strikes))
            message = f"the board failed under it {times} ({boards}): {problem}"
            self._finish(Measurement(job, Status.CRASH, message, board=seat.name))

    def _hear_from(self, seat: _Seat) -> None:
        seat.should_yield |= _ask_board(seat.bench.session)
        seat.heard_at = time.monotonic()

    def _poll_queue(self, seat: _Seat) -> None:
        """With a stock server or tracker nobody tells us of waiters, so we look."""
        is_told = self._tracker.is_ours and seat.bench.session.is_ours
        if is_told or seat.is_borrowed or time.monotonic() - seat.polled_at < TIME_SLICE:
            return
        seat.polled_at, key = time.monotonic(), self._runner.key
        try:
            status = self._tracker.status()
        except DeviceUnavailable:
            return
        if self._tracker.is_ours:
            seat.should_yield |= any(
                waiter.key == key
                and waiter.holder.run != self._holder.run
                and waiter.holder.priority >= self._holder.priority
                for waiter in status.queue
            )
        else:
            pending = status.queue_info.get(key, {}).get("pending", 0)
            seat.should_yield |= pending > self._wants_more()  # One of them may be our scout.


def _ask_board(session: Session) -> bool:
    """Whether someone waits for the board. One round trip, which shows that it is alive."""
    if session.is_ours:
        return bool(session.get_function("tunefleet.should_yield")())
    session.channel.link.limit(_core.SILENCE_LIMIT)
    session.find_function("tunefleet.should_yield")
    session.channel.link.limit(None)
    return False
