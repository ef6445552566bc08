"""What a tuning run asks of the devices that it was given."""

import statistics
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from numpy.typing import NDArray

from tunefleet.board import Board, Device
from tunefleet.build.recipe import Artifact
from tunefleet.measure.policy import Policy
from tunefleet.measure.workload import Workload
from tunefleet.status import Status

P = TypeVar("P", bound="Pool")


@dataclass(eq=False, slots=True)
class Job:
    artifact: Artifact
    workload: Workload
    policy: Policy
    best: float = 0.0  # The time to beat; with 0, nothing is cut short.
    wants_outputs: bool = False
    once: bool = False  # One call and its outputs, with no timing loop.
    pinned: bool = False  # All pinned jobs that are in a pool together run on one board.


@dataclass(slots=True)
class Measurement:
    job: Job
    status: Status
    message: str = ""
    samples: Sequence[float] = ()  # Seconds a call, in each repeat.
    at_least: float | None = None
    seconds: float = 0.0  # Of the device's time.
    board: str = ""
    outputs: Sequence[NDArray[Any]] = ()
    clock_mhz: float | None = None
    celsius: float | None = None
    throttled: bool = False
    is_device_fault: bool = False  # Not a verdict. A bench reports it, and its pool tries again.
    should_yield: bool = False  # Someone else is waiting for the board.

    @property
    def cost(self) -> float | None:
        return statistics.median(self.samples) if self.status is Status.OK else None

    @property
    def explanation(self) -> str:
        """The message, and any reason why the fault may not be the kernel's."""
        doubt = self.job.workload.doubt if self.status is Status.WRONG_RESULT else ""
        return f"{self.message}\n{doubt}" if doubt else self.message


class Pool(ABC):
    """One or more boards of one model. Every job that goes in comes out, with a verdict.

    Faults of a device or a link are the pool's to retry. A fault of the set-up is raised.
    """

    board: Board
    device: Device

    @property
    @abstractmethod
    def room(self) -> int:
        """How many more jobs would keep its boards busy. It accepts more than that."""

    @abstractmethod
    def submit(self, job: Job) -> None: ...

    @abstractmethod
    def take(self, timeout: float) -> Measurement | None:
        """Any finished job. After `timeout` seconds it may give None instead."""

    @abstractmethod
    def close(self) -> None:
        """Drops unfinished jobs at once, and gives the boards back."""

    def run(self, jobs: Sequence[Job]) -> list[Measurement]:
        """The jobs' results, in order. Any others, as an interrupted call leaves, are dropped."""
        done: dict[Job, Measurement] = {}
        sent, wanted = 0, set(jobs)
        while len(done) < len(jobs):
            while sent < len(jobs) and (self.room > 0 or sent == len(done) or jobs[sent].pinned):
                self.submit(jobs[sent])
                sent += 1
            if (measurement := self.take(0.1)) and measurement.job in wanted:
                done[measurement.job] = measurement
        return [done[job] for job in jobs]

    def __enter__(self: P) -> P:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
