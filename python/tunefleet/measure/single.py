"""A pool of one board."""

from collections import Counter, deque
from collections.abc import Callable

from tunefleet.errors import SessionClosed
from tunefleet.measure.dispatch import bench_for
from tunefleet.measure.pool import Job, Measurement, Pool
from tunefleet.rpc.session import Session
from tunefleet.status import Status

STRIKES = 2


class SinglePool(Pool):
    """`connect` gives the session, and another when that one is lost.

    With `borrowed` the session is the caller's: it is left open, and its loss is raised.
    """

    def __init__(
        self, connect: Callable[[], Session], kind: str, index: int = 0, *, borrowed: bool = False
    ) -> None:
        self._connect, self._borrowed = connect, borrowed
        self._waiting: deque[Job] = deque()
        self._sent: deque[Job] = deque()
        self._strikes: Counter[Job] = Counter()
        self._open(kind, index)

    def _open(self, kind: str, index: int) -> None:
        self._session = self._connect()
        try:
            self._bench = bench_for(self._session, kind, index)
        except BaseException:
            self.close()
            raise
        self.board, self.device = self._bench.board, self._bench.device

    @property
    def room(self) -> int:
        return self._bench.depth - len(self._sent) - len(self._waiting)

    def submit(self, job: Job) -> None:
        self._waiting.append(job)

    def take(self, timeout: float) -> Measurement | None:
        if not self._waiting and not self._sent:
            return None
        if self._session.closed and not self._sent and not self._borrowed:
            self._open(self.device.kind, self.device.index)  # The last verdict cost the session.
        try:
            while self._waiting and len(self._sent) < self._bench.depth:
                self._sent.append(self._waiting.popleft())
                self._bench.submit(self._sent[-1])
            measurement = self._bench.take()
            self._sent.popleft()
        except SessionClosed as error:
            if self._borrowed:
                raise
            measurement = self._recover(error)
        except BaseException:
            if self._session.closed:  # By Ctrl-C. The next job starts afresh.
                self._sent.clear()
                self._waiting.clear()
            raise
        job = measurement.job
        if measurement.is_device_fault:
            self._strikes[job] += 1
            if self._strikes[job] < STRIKES:
                self._waiting.appendleft(job)
                return None
            measurement.message = f"the device failed under it twice: {measurement.message}"
        self._strikes.pop(job, None)
        return measurement

    def _recover(self, error: SessionClosed) -> Measurement:
        """The oldest job was the one running. The others get no strike."""
        job = self._sent.popleft()
        self._waiting.extendleft(reversed(self._sent))
        self._sent.clear()
        self._session.close()
        self._open(self.device.kind, self.device.index)
        message = f"the server died ({error.problem})"
        return Measurement(job, Status.CRASH, message, board=self.board.name, is_device_fault=True)

    def close(self) -> None:
        if not self._borrowed:
            self._session.close()
