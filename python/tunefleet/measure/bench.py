"""Trials on one session."""

import os
import time
from abc import ABC, abstractmethod
from array import array
from collections import deque
from weakref import WeakKeyDictionary

import numpy as np

from tunefleet import _core
from tunefleet.board import Board, Device
from tunefleet.errors import RemoteError, SetupError
from tunefleet.kernels.arguments import Scalar
from tunefleet.measure.operand import Operand
from tunefleet.measure.policy import Policy
from tunefleet.measure.pool import Job, Measurement
from tunefleet.measure.workload import Workload
from tunefleet.rpc.arrays import RemoteArray, layout_of
from tunefleet.rpc.channel import Reply
from tunefleet.rpc.session import Session
from tunefleet.status import Status

MEASURE_VERSION = 1
_VERDICTS = list(Status)  # In the order of the server's codes, which two faults follow.
_DEVICE_FAULT, _SETUP_FAULT = 7, 8
_INPUT, _SCALAR, _OUTPUT, _INOUT = range(4)
_IDLE_BYTES, _IDLE_ARRAYS = 64 << 20, 128  # Of other workloads, that a device is asked to keep.
_PIPELINE_SECONDS, _MAX_DEPTH = 5e-3, 8


class Bench(ABC):
    """Answers jobs in order, and retries nothing. A lost session raises SessionClosed."""

    session: Session
    board: Board
    device: Device
    depth = 1  # How many jobs at once would keep the board busy.

    def is_spent(self, policy: Policy) -> bool:
        """Whether the session has ended, or its limit could end it in the next trial."""
        left = self.session.ends_at - time.monotonic()
        return self.session.closed or left < policy.stock_session / 2

    @abstractmethod
    def submit(self, job: Job) -> None: ...

    @abstractmethod
    def take(self) -> Measurement:
        """Waits for the oldest job."""


class NativeBench(Bench):
    """One round trip a trial, with the tensors resident and the requests pipelined."""

    def __init__(self, session: Session, kind: str, index: int = 0) -> None:
        self.session = session
        self.board = session.describe(kind)
        if not self.board.device(kind, index):  # The refusal lists the other kinds too.
            self.board = session.board
        self.device = self.board.require(kind, index)
        self._is_gpu = kind in ("opencl", "cuda")
        self._measure = session.get_function("tunefleet.measure")
        self._sent: deque[tuple[Job, Reply]] = deque()
        self._resident: WeakKeyDictionary[Operand, RemoteArray] = WeakKeyDictionary()
        self._staged: tuple[Workload, object, bytes] | None = None

    def submit(self, job: Job) -> None:
        policy, artifact = job.policy, job.artifact
        request = [
            *(MEASURE_VERSION, self.device.kind, self.device.index),
            *(artifact.binary, artifact.entry, artifact.launch),
            int(policy.number or 1),
            0 if policy.is_adaptive else int(policy.repeat or 1),
            float(policy.min_repeat_ms or 0) / 1e3,
            float(policy.cooldown_interval),
            bool(policy.enable_cpu_cache_flush),
            *(job.best, float(policy.timeout), float(policy.load_timeout)),
            int(policy.threads or 0),
            2 if job.once else job.wants_outputs,
            self._arguments(job.workload),
        ]
        self._sent.append((job, self._measure.start(_core.encode(_core.FFI, request))))

    def take(self) -> Measurement:
        job, reply = self._sent.popleft()
        try:
            answer = self._measure.finish(reply)
            if self._sent and self._is_gpu:
                os.sched_yield()  # We may have woken on the core of a server with a job to start.
            fields = _core.decode(_core.FFI, answer)
            if not fields:
                raise RemoteError("its reply is malformed")
        except RemoteError as error:
            raise SetupError(f"{self.board.name} cannot run this task: {error}") from None
        code, message, samples, _, at_least, seconds, should_yield, mhz, celsius, hot = fields[:10]
        if code == _SETUP_FAULT:
            raise SetupError(f"{self.board.name} cannot run this task: {message}")
        # A deep pipeline hides the round trip, but its trials cannot learn from each other.
        # A GPU's trial starts by compiling or loading, so one more may wait behind it.
        least = 2 if self._is_gpu else 1
        self.depth = max(least, min(_MAX_DEPTH, int(_PIPELINE_SECONDS / max(seconds, 1e-6))))
        outputs = zip(fields[10:], job.workload.kernel.outputs, strict=False)
        return Measurement(
            job,
            Status.CRASH if code == _DEVICE_FAULT else _VERDICTS[code],
            message,
            array("d", samples),
            at_least,
            seconds,
            self.board.name,
            [np.frombuffer(data, each.dtype).reshape(each.shape) for data, each in outputs],
            mhz,
            celsius,
            bool(hot),
            is_device_fault=code == _DEVICE_FAULT,
            should_yield=bool(should_yield),
        )

    def _arguments(self, workload: Workload) -> bytes:
        staged = self._staged
        if not staged or staged[0] is not workload or staged[1] is not workload.expected:
            self._make_room(workload)
            staged = self._staged = workload, workload.expected, self._stage(workload)
        return staged[2]

    def _make_room(self, workload: Workload) -> None:
        needed = {each.slot or each for each in (*workload.operands, *workload.expected) if each}
        idle = [operand for operand in self._resident if operand not in needed]
        total = sum(operand.tensor.nbytes for operand in idle)
        for at, operand in enumerate(idle):
            if total > _IDLE_BYTES or len(idle) - at > _IDLE_ARRAYS:
                total -= self._resident.pop(operand).nbytes

    def _stage(self, workload: Workload) -> bytes:
        kernel = workload.kernel
        values: list[object] = []
        for at, (tensor, operand) in enumerate(
            zip(kernel.arguments, workload.operands, strict=True)
        ):
            place = at - len(kernel.inputs)
            if place < 0:
                values.append(_SCALAR if isinstance(tensor, Scalar) else _INPUT)
            else:
                values.append(_INOUT if operand else _OUTPUT)
            values.append(self._send(operand).layout if operand else layout_of(tensor))
            if place >= 0 and workload.expected:
                expected = self._send(workload.expected[place]).layout.data
                limits = map(float, workload.tolerances[place])
                values += [_core.Handle(_core.POINTER, expected), *limits]
            else:
                values += [None, 0.0, 0.0]
        return _core.encode(_core.FFI, values)

    def _send(self, operand: Operand) -> RemoteArray:
        if operand.slot:
            self._send(operand.slot).start_write(operand.value)
            return self._resident[operand.slot]
        if operand not in self._resident:
            try:
                remote = self.session.empty(operand.tensor.shape, operand.tensor.dtype)
            except RemoteError as error:
                problem = f"{self.board.name} cannot hold {operand.tensor!r}: {error}"
                raise SetupError(problem) from None
            if operand.seed is None:
                remote.copyfrom(operand.value)
            else:
                self.session.get_function("tunefleet.fill")(remote, operand.seed)
            self._resident[operand] = remote
        return self._resident[operand]
