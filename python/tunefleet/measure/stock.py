"""Trials by TVM's stock calls, on one of our sessions."""

import contextlib
import itertools
import logging
import posixpath
import time
from collections import deque
from typing import Any

from tunefleet import _core
from tunefleet.board import Device
from tunefleet.build.recipe import Artifact
from tunefleet.errors import DeviceUnavailable, RemoteError, SessionClosed, SetupError
from tunefleet.kernels.arguments import Tensor
from tunefleet.kernels.packed import entry_of
from tunefleet.measure.bench import Bench
from tunefleet.measure.packed import Arguments, PackedTrial, gist, timed_out
from tunefleet.measure.pool import Job, Measurement
from tunefleet.rpc.arrays import RemoteArray
from tunefleet.rpc.modules import RemoteModule
from tunefleet.rpc.session import Session
from tunefleet.status import Status

_KINDS = ("cpu", "cuda", "opencl", "vulkan", "metal", "rocm", "ext_dev")
_LIMITS = ("max_threads_per_block", "max_shared_memory_per_block")
_LEGACY_BOOL = _core.DType(1, 1, 1)
_PROBE_SECONDS = 30.0
_WORKSPACE_FILES = 16  # Hexagon's server cannot remove files, so their names come round again.
_uploads = itertools.count()  # A loader goes by the path, and could hand back an earlier module.

log = logging.getLogger("tunefleet")


def probe(session: Any, kind: str, index: int, peer: str) -> Device:
    """Asks a session, ours or TVM's, about a device. Raises DeviceUnavailable if it has none."""
    if kind in ("cpu", "hexagon"):  # The server on a Hexagon DSP answers no questions.
        return Device(kind)
    device = session.device("ext_dev" if kind == "vta" else kind, index)
    if not device.exist:
        has = ", ".join(each for each in _KINDS if each == "cpu" or session.device(each).exist)
        step = f"{peer} has no {kind} device" + (f" number {index}" if index else "")
        raise DeviceUnavailable(step, f"it has {has}", _how_to_get(kind))
    if kind == "vta":
        return Device(kind, index=index)
    limits = {name: value for name in _LIMITS if (value := getattr(device, name))}
    return Device(kind, device.device_name or "unknown", index, limits=limits)


def _how_to_get(kind: str) -> str:
    return f"give it a TVM runtime built with {kind} support, and see that the driver is installed"


class StockBench(Bench):
    """`device` is asked for if it is not given."""

    def __init__(
        self, session: Session, kind: str, index: int = 0, device: Device | None = None
    ) -> None:
        self.session = session
        self.board = session.describe("cpu")
        self._jobs: deque[Job] = deque()
        self._arguments: Arguments | None = None
        self._threads: int | None = None
        self._place = session.device(kind, index)
        try:
            self._limit(_PROBE_SECONDS)
            self.device = device or probe(session, kind, index, self.board.name)
        except (SessionClosed, RemoteError) as error:
            step = f"asking {self.board.name} about its {kind} device"
            said = gist(error) if isinstance(error, RemoteError) else "it ended the session"
            raise DeviceUnavailable(step, said, _how_to_get(kind)) from None
        finally:
            self._limit(None)

    def submit(self, job: Job) -> None:
        self._jobs.append(job)

    def take(self) -> Measurement:
        job, start = self._jobs.popleft(), time.monotonic()
        try:
            self._limit(job.policy.load_timeout)
            result = self._measure(job)
        finally:
            self._limit(None)
        result.seconds, result.board = time.monotonic() - start, self.board.name
        time.sleep(job.policy.cooldown_interval)
        return result

    def _limit(self, seconds: float | None) -> None:
        self._deadline = time.monotonic() + (seconds or 0)
        if not self.session.closed:
            self.session.channel.link.limit(seconds)

    def _measure(self, job: Job) -> Measurement:
        arguments, trial = self._stage(job), PackedTrial(job, self._limit)
        try:
            module, entry, is_c = self._load(job.artifact)
        except RemoteError as error:
            if "--tvm-runtime" in str(error):
                raise SetupError(f"{self.board.name} cannot run this task: {error}") from None
            hint = "Is it built for the board's CPU, and by the server's generation of TVM?"
            return Measurement(job, Status.BUILD_ERROR, f"{gist(error)}\n{hint}")
        try:
            return trial.run(module, entry, self._place, arguments, is_c)
        except RemoteError as error:
            self._arguments = None
            if trial.is_running:
                return Measurement(job, Status.CRASH, gist(error))
            raise SetupError(f"{self.board.name} cannot run this task: {gist(error)}") from None
        except SessionClosed as error:
            now = time.monotonic()
            if trial.is_running and now >= self._deadline:
                return timed_out(job)
            if not trial.is_running or now > self.session.ends_at - 1 or self.session.is_ours:
                raise
            # Trying again would tell for sure, but a stock Python server does not outlive a crash.
            log.warning(
                "A kernel crashed on %s. If that is TVM's Python server, start it again, "
                "or run `tunefleet server` there, which outlives crashes",
                self.board.name,
            )
            message = f"the server ended the session while the kernel ran ({error.problem})"
            return Measurement(job, Status.CRASH, message)

    def _stage(self, job: Job) -> Arguments:
        try:
            if job.policy.threads and job.policy.threads != self._threads:
                self.session.get_function("runtime.config_threadpool")(1, int(job.policy.threads))
                self._threads = job.policy.threads
            if not self._arguments or self._arguments.workload is not job.workload:
                self._arguments = None
                self._arguments = Arguments(job.workload, self._allocate)
        except RemoteError as error:
            raise SetupError(f"{self.board.name} cannot run this task: {gist(error)}") from None
        return self._arguments

    def _allocate(self, tensor: Tensor) -> RemoteArray:
        array = self.session.empty(tensor.shape, tensor.dtype, self._place)
        if tensor.dtype_name == "bool" and self.session.channel.dialect == _core.LEGACY:
            array.layout = array.layout._replace(dtype=_LEGACY_BOOL)
        return array

    def _load(self, artifact: Artifact) -> tuple[RemoteModule, str, bool]:
        """The module, its entry point, and whether it is one of our C kernels."""
        session, is_library = self.session, artifact.binary.startswith(b"\x7fELF")
        if not is_library and not artifact.binary.startswith(b"\x1f\x8b"):
            raise SetupError(
                f"{self.board.name} is a stock TVM server, which runs only C kernels and TVM's "
                f"modules.\nFix: run `tunefleet server` there for this {self.device.kind} kernel"
            )
        number = next(_uploads) % _WORKSPACE_FILES if session.workspace else next(_uploads)
        name = posixpath.join(session.workspace, f"trial{number}.{'so' if is_library else 'tar'}")
        try:
            session.upload(artifact.binary, name)
        except RemoteError as error:
            raise SetupError(f"cannot upload {name} to {self.board.name}: {gist(error)}") from None
        try:
            module = session.load_module(name)
        finally:
            with contextlib.suppress(RemoteError, SessionClosed):
                for each in () if session.workspace else (name, f"{name}.so")[: 2 - is_library]:
                    session.get_function("tvm.rpc.server.remove").start(each)
        entry, is_c = entry_of(artifact, module.entry_name)
        module.get_function(entry)
        return module, entry, is_c
