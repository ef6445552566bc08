"""Where one task stands in a run."""

import logging
import math
import time
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any

from tunefleet.board import Board, Device
from tunefleet.build.recipe import Artifact
from tunefleet.kernels.base import Kernel
from tunefleet.measure.consensus import Consensus
from tunefleet.measure.policy import Policy
from tunefleet.measure.pool import Measurement
from tunefleet.measure.workload import Workload
from tunefleet.measure.workloads import Workloads
from tunefleet.records import Record, target_for
from tunefleet.search import Tuner
from tunefleet.search.sweep import RandomTuner
from tunefleet.space import Config
from tunefleet.status import Status
from tunefleet.task import Task
from tunefleet.tuning.drift import Drift
from tunefleet.tuning.result import Result
from tunefleet.tuning.verdicts import Failures

FEW = 16  # Results that might all be zero by chance.
LOOSE = 0.05  # A default tolerance that is worth a warning.

logger = logging.getLogger("tunefleet")


@dataclass(eq=False, slots=True)
class Candidate:
    """A configuration on its way from the tuner to the log."""

    standing: "Standing"
    config: Config
    search_seconds: float = 0.0
    kernel: Kernel | None = None
    key: str = ""
    build: Future[Artifact] | None = None
    build_seconds: float = 0.0
    binary: str = ""
    twins: list["Candidate"] = field(default_factory=list)  # Of the same binary, waiting on this.


class Standing:
    def __init__(
        self, task: Task, tuner: Tuner, board: Board, device: Device, policy: Policy
    ) -> None:
        self.task, self.tuner, self.board, self.device = task, tuner, board, device
        self.conditions = policy.conditions(board, device)
        arch = str(device.limits.get("arch", "")) if device.kind == "cuda" else board.arch
        self.target = task.target or target_for(device.kind, task.model_of(device), arch)
        self.workloads = Workloads()
        workload = self.workloads.find(task.sample)
        self.check = workload.digest
        self.trials: dict[int, Record | None] = {}  # In the order asked for; None until known.
        self.pending = self.resumed = self.since_best = 0
        self.best: Record | None = None
        self.final: Record | None = None
        self.failures, self.drift = Failures(task.sample), Drift()
        self.by_binary: dict[Hashable, Record | Candidate] = {}
        self.fastest: dict[int, float] = {}  # A new trial's least sample, which noise spares most.
        self.votes: dict[Workload, Consensus] = {}
        self.is_spent = False
        self.before_asking: Callable[[], None] | None = None  # Work that a finished task is spared.
        self._scout = RandomTuner(task.space, tuner.seed)
        self._has_throttled = False
        self._warnings: set[str] = set()
        if weakness := _weakness(workload):
            self.warn_once(weakness)

    def warn_once(self, text: str) -> None:
        if text not in self._warnings:
            self._warnings.add(text)
            logger.warning("%s: %s", self.task, text)

    def ask(self, count: int) -> list[Candidate]:
        started = time.perf_counter()
        prepare, self.before_asking = self.before_asking, None
        if prepare:
            prepare()
        if self.failures.is_suspicious:  # The tuner may only be stuck in one bad corner.
            self._scout.seen |= self.tuner.seen
            configs = self._scout.ask(count)
            self.tuner.seen.update(config.index for config in configs)
        else:
            configs = self.tuner.ask(count)
        self.is_spent = len(configs) < count
        share = (time.perf_counter() - started) / max(len(configs), 1)
        self.trials.update((config.index, None) for config in configs)
        self.pending += len(configs)
        return [Candidate(self, config, share) for config in configs]

    def add(self, trial: Record) -> None:
        """Takes in a trial, whether new, resumed, or a leader's that failed in the final."""
        self.trials[trial.config.index] = trial
        if trial.binary:
            self.by_binary[trial.binary] = trial
        self.final = None
        self.failures.add(trial)
        self.since_best += 1
        if self.best and self.best.config.index == trial.config.index:
            self.best = min(self.timed(), key=lambda each: each.cost or 0, default=None)
        elif trial.cost is not None and trial.cost < (self.time_to_beat or math.inf):
            self.best, self.since_best = trial, 0
        bound = trial.at_least if trial.status is Status.PRUNED else None
        self.tuner.tell(trial.config, trial.cost, at_least=bound)
        if trial.throttled and not self._has_throttled:
            self._has_throttled = True
            logger.warning("%s is throttled; its records say so. Try cooling it", trial.board)

    @property
    def time_to_beat(self) -> float:
        return (self.best.cost or 0.0) if self.best else 0.0

    def timed(self) -> list[Record]:
        return [each for each in self.trials.values() if each and each.cost is not None]

    def record(self, candidate: Candidate, status: Status, **fields: Any) -> Record:
        return Record(
            target=self.target,
            task=self.task.name,
            args=self.task.args,
            config=candidate.config,
            status=status,
            timestamp=time.time(),
            conditions=self.conditions,
            build=candidate.key,
            check=self.check,
            binary=candidate.binary,
            flop=float(candidate.kernel.flop) if candidate.kernel else 0.0,
            build_seconds=candidate.build_seconds,
            search_seconds=candidate.search_seconds,
            **fields,
        )

    def measured(self, candidate: Candidate, measurement: Measurement) -> Record:
        timed_out = measurement.status is Status.TIMEOUT
        return self.record(
            candidate,
            measurement.status,
            cost=measurement.cost,
            message=measurement.explanation,
            at_least=float(measurement.job.policy.timeout) if timed_out else measurement.at_least,
            board=measurement.board,
            run_seconds=measurement.seconds,
            clock_mhz=measurement.clock_mhz,
            celsius=measurement.celsius,
            throttled=measurement.throttled,
        )

    def result(self) -> Result:
        best = self.final or self.best
        trials = [trial for trial in self.trials.values() if trial]
        return Result(self.task, best, trials, self.resumed, "" if best else self._failure())

    def _failure(self) -> str:
        lines, kernel = [str(self.failures)], self.task.sample
        statuses = {trial.status for trial in self.trials.values() if trial}
        if statuses & {Status.WRONG_RESULT, Status.CRASH}:
            lines.append(f"Check that it takes {kernel.inputs}, and then writes {kernel.outputs}")
        if self.failures.is_hopeless:
            lines.append("If only a few configurations can work, say which with cfg.multi_filter")
        return "\n".join(lines)


def _weakness(workload: Workload) -> str:
    """What the user should know of a check that lets more pass than they would expect."""
    kernel = workload.kernel
    if not kernel.is_comparable:
        return "its candidates' results differ by design, and are not compared"
    if not kernel.outputs:
        return "it has no outputs=, so nothing is checked, and a kernel that does nothing would win"
    if kernel.reference is None:
        return (
            "it has no reference=, so candidates are checked against the result that the "
            "first few agree on. A mistake that they share would pass"
        )
    if all(each.tensor.size > FEW and not each.value.any() for each in workload.expected):
        return "the reference gives only zeros, which checks little. Give inputs with value="
    loosest = max(each.rtol for each in workload.tolerances)
    if kernel.rtol is None and loosest >= LOOSE:
        return (
            f"results may be {loosest:.0%} off, as long sums in half precision are, so a missing "
            "term may pass. If the kernel sums in float32, or not at all, give it a smaller rtol="
        )
    return ""
