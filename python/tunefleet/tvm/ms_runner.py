"""A MetaSchedule runner that measures on our boards, and checks candidates against each other."""

from collections.abc import Hashable, Sequence
from pathlib import Path
from typing import Any

import msgspec

from tunefleet.board import Board, Device
from tunefleet.build.recipe import Artifact, Recipe
from tunefleet.errors import TuningFailed, UsageError
from tunefleet.kernels.arguments import Tensor
from tunefleet.kernels.base import Kernel
from tunefleet.measure.consensus import Consensus
from tunefleet.measure.fleet import RPCRunner
from tunefleet.measure.pool import Job, Measurement, Pool
from tunefleet.measure.runners import LocalRunner, Runner
from tunefleet.measure.workload import Workload
from tunefleet.records import parse_target
from tunefleet.status import Status
from tunefleet.tvm import compat
from tunefleet.tvm.kernel import launch_for
from tunefleet.tvm.ms_builder import ROLES_FILE, Roles


class _Signature(Kernel):
    """The arguments of a kernel that is built already. Without `roles`, any may be written."""

    def __init__(self, infos: Sequence[Any], roles: Roles | None) -> None:
        first = min(roles.outputs, default=len(infos)) if roles else 0
        pure = set(roles.outputs) - set(roles.inouts) if roles else set()
        tensors = [
            Tensor(map(int, info.shape), str(info.dtype), inout=at >= first and at not in pure)
            for at, info in enumerate(infos)
        ]
        super().__init__(inputs=tensors[:first], outputs=tensors[first:])
        self.is_comparable = bool(roles and roles.comparable)

    @property
    def key(self) -> Hashable:
        return len(self.inputs), self.is_comparable, *((repr(t), t.inout) for t in self.arguments)

    def recipe(self, board: Board, device: Device) -> Recipe:
        raise UsageError("MetaSchedule builds its own candidates")


class _Batch:
    """The candidates of one task. MetaSchedule does not say which, so batches share nothing."""

    def __init__(self, runner: Runner, kind: str) -> None:
        self._runner, self._kind = runner, kind
        self._groups: dict[Hashable, Consensus] = {}
        self._best = 0.0
        self._done: dict[Job, Measurement] = {}

    def job(self, given: Any) -> Job:
        path = Path(str(given.artifact_path))
        notes = path.with_name(ROLES_FILE)
        roles = msgspec.json.decode(notes.read_bytes(), type=Roles) if notes.exists() else None
        signature = _Signature(list(given.args_info), roles)
        if signature.key not in self._groups:
            self._groups[signature.key] = Consensus(Workload(signature))
        binary = path.read_bytes()
        artifact = Artifact(binary, "", launch=launch_for(binary, self._kind))
        return Job(artifact, self._groups[signature.key].workload, self._runner.policy)

    def run(self, pool: Pool, jobs: Sequence[Job]) -> list[Measurement]:
        sent = received = 0
        while received < len(jobs):
            while sent < len(jobs) and (pool.room > 0 or sent == received):
                job, sent = jobs[sent], sent + 1
                job.best = self._best
                job.wants_outputs = _signature(job).is_comparable and not job.workload.expected
                pool.submit(job)
            if measurement := pool.take(0.1):
                received += 1
                self._judge(measurement)
        for group in self._groups.values():
            group.decide()
        return [self._done[job] for job in jobs]

    def _judge(self, measurement: Measurement) -> None:
        job = measurement.job
        self._done[job] = measurement
        judged = [measurement]
        if job.wants_outputs and measurement.status is Status.OK:
            try:
                judged = self._groups[_signature(job).key].vote(measurement)
            except TuningFailed:  # As with random numbers: no result is the right one.
                _signature(job).is_comparable = False
        costs = [each.cost for each in judged if each.cost]
        self._best = min(filter(None, [self._best, *costs]), default=0.0)


def _signature(job: Job) -> _Signature:
    assert isinstance(job.workload.kernel, _Signature)
    return job.workload.kernel


class _Finished:
    def __init__(self, outcome: Any) -> None:
        self._outcome = outcome

    def done(self) -> bool:
        return True

    def result(self) -> Any:
        return self._outcome


def _future(measurement: Measurement) -> Any:
    """A candidate that was cut short is reported at its lower bound, far behind the best."""
    module = compat.meta_schedule("runner")
    seconds = measurement.at_least if measurement.status is Status.PRUNED else measurement.cost
    problem = f"tunefleet: {measurement.status.value}: {measurement.message}"
    outcome = (
        module.RunnerResult([seconds], None) if seconds else module.RunnerResult(None, problem)
    )
    return compat.derived_class(_Finished, module.PyRunnerFuture)(outcome)


class _Runner:
    def __init__(self, runner: Runner) -> None:
        self._runner = runner

    def run(self, runner_inputs: list[Any]) -> list[Any]:
        if not len(runner_inputs):
            return []
        kind = parse_target(str(runner_inputs[0].device_type)).device
        batch = _Batch(self._runner, kind)
        jobs = [batch.job(given) for given in runner_inputs]
        with self._runner.open(kind) as pool:
            return list(map(_future, batch.run(pool, jobs)))


def MetaScheduleRunner(runner: Runner | str | None = None, *address: Any, **options: Any) -> Any:
    """For `runner=` of `tune_tir` and `tune_relax`.

    Takes one of our runners, or the arguments of `RPCRunner`, or with no key those of
    `LocalRunner`. The boards are given back between batches.
    """
    if isinstance(runner, Runner):
        if address or options:
            raise UsageError("give the options to the runner itself")
    elif runner is None and "key" not in options:
        runner = LocalRunner(**options)
    else:
        runner = RPCRunner(runner or options.pop("key"), *address, **options)
    return compat.derived_class(_Runner, compat.meta_schedule("runner").PyRunner)(runner)
