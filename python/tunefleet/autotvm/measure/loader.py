"""Trials through an AutoTVM `module_loader`, which brings a session of its own for each."""

import math
import queue
import tempfile
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, NamedTuple

from tunefleet.board import Board, Device
from tunefleet.build.recipe import Artifact
from tunefleet.errors import DeviceUnavailable, Error, RemoteError, SessionClosed
from tunefleet.kernels.arguments import Tensor
from tunefleet.kernels.packed import entry_of
from tunefleet.measure.packed import Arguments, PackedTrial, gist, timed_out
from tunefleet.measure.pool import Job, Measurement, Pool
from tunefleet.rpc.session import Session
from tunefleet.status import Status
from tunefleet.tvm import compat

_STEP = "measuring through the module_loader"
_FIX = "see that its session is still open, then run again: no trial so far is lost"


class BuildResult(NamedTuple):
    filename: str
    arg_info: tuple[tuple[tuple[int, ...], str], ...]
    error: None
    time_cost: float


Loader = Callable[[BuildResult], AbstractContextManager[tuple[Any, Any]]]


class _Attempt:
    """Runs on a thread of its own, as a call into TVM's session cannot be given a deadline."""

    def __init__(self, loader: Loader, job: Job, device: Device, only_loads: bool) -> None:
        self.is_loaded = False
        self.trial = PackedTrial(job, self._limit)
        self._deadline = math.inf  # A loader may wait for a board, and says so itself.
        self._outcome: queue.SimpleQueue[Measurement | Exception] = queue.SimpleQueue()
        arguments = loader, job, device, only_loads
        self.thread = threading.Thread(target=self._run, args=arguments, daemon=True)
        self.thread.start()

    def _limit(self, seconds: float) -> None:
        self._deadline = time.monotonic() + seconds

    def wait(self, patience: float = math.inf) -> Measurement | Exception:
        last = time.monotonic() + patience
        while time.monotonic() < min(self._deadline, last):
            try:
                return self._outcome.get(timeout=0.05)
            except queue.Empty:
                continue
        return TimeoutError("the session does not answer")

    def _run(self, *arguments: Any) -> None:
        outcome: Measurement | Exception
        try:
            outcome = self._measure(*arguments)
        except Exception as error:  # Its frames would keep the session, and so the board.
            outcome = error.with_traceback(None)
            outcome.__context__ = outcome.__cause__ = None
        self.trial.forget()
        self._outcome.put(outcome)

    def _measure(self, loader: Loader, job: Job, device: Device, only_loads: bool) -> Measurement:
        binary = job.artifact.binary
        info = tuple((each.shape, each.dtype_name) for each in job.workload.kernel.arguments)
        with tempfile.TemporaryDirectory(prefix="tunefleet-") as folder:
            suffix = ".so" if binary.startswith(b"\x7fELF") else ".tar"
            path = Path(folder, Path(folder).name + suffix)
            path.write_bytes(binary)
            with loader(BuildResult(str(path), info, None, job.artifact.seconds)) as pair:
                remote, module = pair
                self.is_loaded = True
                self._limit(job.policy.load_timeout)
                if only_loads:
                    return Measurement(job, Status.OK)
                place = remote.device(device.kind.replace("vta", "ext_dev"), device.index)
                arrays = Arguments(job.workload, lambda tensor: _empty(remote, tensor, place))
                entry, is_c = entry_of(job.artifact, module.entry_name)
                return self.trial.run(module, entry, place, arrays, is_c)


def _empty(remote: Any, tensor: Tensor, place: Any) -> Any:
    if isinstance(remote, Session):
        return remote.empty(tensor.shape, tensor.dtype, place)
    return compat.empty(tensor.shape, tensor.dtype_name, place)


class LoaderPool(Pool):
    """One trial at a time. `loader` gives a context with the session and the loaded module."""

    def __init__(self, loader: Loader, board: Board, device: Device) -> None:
        self.board, self.device, self._loader = board, device, loader
        self._waiting: deque[Job] = deque()
        self._known_good: Artifact | None = None
        self._stuck: threading.Thread | None = None

    @property
    def room(self) -> int:
        return 1 - len(self._waiting)

    def submit(self, job: Job) -> None:
        self._waiting.append(job)

    def take(self, timeout: float) -> Measurement | None:
        if not self._waiting:
            return None
        job, start = self._waiting.popleft(), time.monotonic()
        outcome = self._attempt(job)
        if isinstance(outcome, Exception):
            outcome = self._attempt(job)
        if isinstance(outcome, Exception):
            raise DeviceUnavailable(_STEP, gist(outcome), _FIX)
        outcome.seconds, outcome.board = time.monotonic() - start, self.board.name
        time.sleep(job.policy.cooldown_interval)
        return outcome

    def _attempt(self, job: Job) -> Measurement | Exception:
        """An exception is the session's fault, not the candidate's."""
        attempt = _Attempt(self._loader, job, self.device, only_loads=False)
        outcome = attempt.wait(self._patience(job))
        if isinstance(outcome, Measurement):
            self._known_good = job.artifact
            return outcome
        if isinstance(outcome, Error) and not isinstance(outcome, RemoteError | SessionClosed):
            raise outcome
        if isinstance(outcome, TimeoutError):
            if not attempt.trial.is_running:
                raise DeviceUnavailable(_STEP, f"{outcome}, as after a kernel that hangs", _FIX)
            self._stuck = attempt.thread
            return timed_out(job)
        if attempt.trial.is_running and "RPCSessionTimeoutError" not in str(outcome):
            return Measurement(job, Status.CRASH, gist(outcome))
        if attempt.is_loaded or not self._loads_another(job):
            return outcome
        message = f"the module_loader raised {type(outcome).__name__}: {gist(outcome)}"
        return Measurement(job, Status.BUILD_ERROR, message)

    def _patience(self, job: Job) -> float:
        is_stuck = self._stuck and self._stuck.is_alive()
        return job.policy.stock_session + job.policy.allowance if is_stuck else math.inf

    def _loads_another(self, job: Job) -> bool:
        """Whether the loader still works, as far as can be told."""
        if self._known_good is None:
            return True
        again = Job(self._known_good, job.workload, job.policy)
        attempt = _Attempt(self._loader, again, self.device, only_loads=True)
        return isinstance(attempt.wait(job.policy.load_timeout), Measurement)

    def close(self) -> None:
        self._waiting.clear()
