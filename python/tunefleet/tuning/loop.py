"""Keeps builders and boards busy with the tuners' proposals, until the budget is spent."""

import math
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, wait
from dataclasses import dataclass

from tunefleet.build.builder import Builder
from tunefleet.measure.consensus import Consensus
from tunefleet.measure.policy import Policy
from tunefleet.measure.pool import Job, Measurement, Pool
from tunefleet.records import Record
from tunefleet.search import Scheduler
from tunefleet.status import Status
from tunefleet.tuning import drift
from tunefleet.tuning.candidates import finish_build, rebuild, start_build
from tunefleet.tuning.standing import Candidate, Standing

AHEAD = 8  # Proposals under way. With more, a tuner that learns needs more trials.
EARLY = 5  # The first results teach most, so batches grow by one for this many trials.
AHEAD_BLIND = 32  # For one that does not: long batches leave fewer cores idle at their ends.
TURN = 4  # Proposals for one of several tasks, before the scheduler chooses again.
MAX_VOTES = 8  # Open at once for a task. It has more only if its candidates' inputs differ.


@dataclass
class Budget:
    trials: float = math.inf  # Resumed ones included.
    seconds: float = math.inf
    patience: float = math.inf  # A task's trials without a new best.


class Loop:
    """With `takes_turns`, nothing is built or proposed while a trial runs.

    `emit` is given each new trial, and returns True to end the search.
    """

    def __init__(
        self,
        standings: Sequence[Standing],
        weights: Sequence[float],
        pool: Pool,
        builder: Builder,
        policy: Policy,
        budget: Budget,
        takes_turns: bool,
        emit: Callable[[Standing, Record], bool],
    ) -> None:
        self.standings, self.pool, self.builder, self.policy = standings, pool, builder, policy
        self._budget, self._takes_turns, self._emit = budget, takes_turns, emit
        self._learns = any(standing.tuner.learns for standing in standings)
        self._positions = {standing: at for at, standing in enumerate(standings)}
        self._scheduler = Scheduler(
            weights,
            by_time=budget.trials == math.inf,
            least=[standing.task.least_trials for standing in standings],
        )
        self._building: deque[Candidate] = deque()
        self._ready: deque[tuple[Candidate, Job]] = deque()
        self._running: dict[Job, Candidate] = {}
        self._voters: dict[Job, Candidate] = {}
        self._checks: dict[Job, tuple[Standing, Record]] = {}
        self._best_jobs: dict[Standing, tuple[Record, Job]] = {}
        self._asked = self._finished = 0
        self._deadline = time.monotonic() + budget.seconds
        self._is_stopped = False
        self._has_built = True  # Whether any of the last batch needed a compiler.
        for at, standing in enumerate(standings):
            for trial in standing.result().trials:
                self._asked += 1
                self._scheduler.tell(at, trial.cost, trial.build_seconds + trial.run_seconds)

    def run(self) -> None:
        for standing in self.standings:
            self._recall_consensus(standing)
        while not self._must_stop():
            self._propose()
            if not (self._building or self._ready or self._running):
                break
            if self._takes_turns:
                self._build_all_then_measure()
            else:
                self._overlap()
        self._wind_down()

    def _must_stop(self) -> bool:
        return self._is_stopped or time.monotonic() > self._deadline

    def _build_all_then_measure(self) -> None:
        self._has_built = not all(each.build and each.build.done() for each in self._building)
        while self._building and not self._must_stop():
            build = self._building[0].build
            if build and (build.done() or wait([build], 0.1).done):
                self._built(self._building.popleft())
        while (self._ready or self._running or self._checks) and not self._must_stop():
            self._feed()
            self._take(0.1)

    def _overlap(self) -> None:
        for candidate in [each for each in self._building if each.build and each.build.done()]:
            self._building.remove(candidate)
            self._built(candidate)
        self._feed()
        if self._running or self._checks:
            self._take(0.002 if self._building and self.pool.room > 0 else 0.1)
        elif self._building:
            wait([each.build for each in self._building if each.build], 0.1, FIRST_COMPLETED)

    def _propose(self) -> None:
        learns = self._learns
        ahead = max(AHEAD if learns else AHEAD_BLIND, (2 if learns else 4) * self.builder.jobs)
        grown = self._finished // (EARLY if learns else 1)
        if learns or self._has_built:  # With nothing to build, a long batch wastes nothing.
            ahead = min(ahead, max(2 * self.builder.jobs, 4, grown))
        if not self._takes_turns:
            ahead = max(ahead, 2 * (self.pool.room + len(self._running)))
        room = ahead - len(self._building) - len(self._ready) - len(self._running)
        if room < ahead // 4 and (self._building or self._ready):
            return  # A plan for several costs a tuner little more than a plan for one.
        while (left := min(room, self._budget.trials - self._asked)) > 0 and not self._is_stopped:
            at = self._scheduler.choose(
                {at: s.pending for s, at in self._positions.items() if s.pending}
            )
            if at is None:
                return
            standing = self.standings[at]
            patience = self._budget.patience - standing.since_best if standing.best else math.inf
            if standing.is_spent or standing.failures.is_hopeless or patience <= 0:
                if standing.pending and not standing.is_spent:
                    return
                self._scheduler.close(at)
                continue
            turn = min(TURN, 1 + len(standing.trials) // 2) if len(self.standings) > 1 else left
            held = sum(1 + len(c.twins) for c in self._voters.values() if c.standing is standing)
            under_way = standing.pending - held  # A voter waits for later trials.
            count = int(min(left, turn, min(patience, self._budget.patience) - under_way))
            if count <= 0:
                return
            for candidate in standing.ask(count):
                start_build(candidate, self.builder)
                self._building.append(candidate)
                self._asked += 1
                room -= 1

    def _built(self, candidate: Candidate) -> None:
        standing = candidate.standing
        job = finish_build(candidate, self.policy)
        if isinstance(job, Record):
            return self._finish(candidate, job)
        first = standing.by_binary.setdefault(candidate.binary, candidate)
        if first is candidate:
            return self._ready.append((candidate, job))
        if isinstance(first, Candidate):
            return first.twins.append(candidate)
        return self._finish_twin(candidate, first)

    def _feed(self) -> None:
        while self._ready and (self.pool.room > 0 or not (self._running or self._checks)):
            candidate, job = self._ready.popleft()
            standing = candidate.standing
            job.workload.follow_model()
            job.wants_outputs = job.workload.needs_vote
            if self.policy.is_adaptive and not standing.device.modelled and not job.wants_outputs:
                job.best = standing.time_to_beat
            self._running[job] = candidate
            self.pool.submit(job)

    def _take(self, timeout: float) -> None:
        measurement = self.pool.take(timeout)
        if measurement is None:
            return
        job = measurement.job
        if job in self._checks:
            standing, best = self._checks.pop(job)
            if measurement.cost and best.cost:
                ratio = measurement.cost / best.cost
                standing.drift.check(best.config.index, best.board, measurement.board, ratio)
            return
        candidate = self._running.pop(job)
        if job.wants_outputs and measurement.status is Status.OK:
            self._vote(candidate, measurement)
        else:
            self._measured(candidate, measurement)

    def _vote(self, candidate: Candidate, measurement: Measurement) -> None:
        standing, job = candidate.standing, measurement.job
        self._voters[job] = candidate
        standing.failures.has_hope = True
        workload = job.workload.model or job.workload
        self._judged(standing.votes.setdefault(workload, Consensus(workload)).vote(measurement))
        if len(standing.votes) > MAX_VOTES:
            self._close_vote(standing)

    def _close_vote(self, standing: Standing) -> None:
        """Decides the task's oldest vote."""
        is_one_of_several = len(standing.votes) > 1
        votes = standing.votes.pop(next(iter(standing.votes)))
        self._judged(votes.decide())
        if votes.is_unopposed and is_one_of_several:
            standing.warn_once(
                "its inputs or shapes differ from one candidate to the next, so some results are "
                "NOT CHECKED. Give it a reference=, or make its arrays once, outside the template"
            )

    def _judged(self, measurements: list[Measurement]) -> None:
        for measurement in measurements:
            self._measured(self._voters.pop(measurement.job), measurement)

    def _measured(self, candidate: Candidate, measurement: Measurement) -> None:
        standing = candidate.standing
        trial = standing.measured(candidate, measurement)
        if measurement.samples:
            standing.fastest[trial.config.index] = min(measurement.samples)
        standing.drift.add(trial.config.index, trial.board, trial.run_seconds)
        self._finish(candidate, trial)
        if standing.best is trial:
            self._best_jobs[standing] = trial, measurement.job
        for twin in candidate.twins:
            self._finish_twin(twin, trial)
        self._check_drift(standing, drift.PERIOD)

    def _check_drift(self, standing: Standing, period: int) -> None:
        if standing not in self._best_jobs or standing.device.modelled or self._is_stopped:
            return
        best, job = self._best_jobs[standing]
        if self.policy.is_adaptive and standing.drift.is_due(best.run_seconds, period):
            again = Job(job.artifact, job.workload, job.policy)
            self._checks[again] = standing, best
            self.pool.submit(again)

    def _finish_twin(self, twin: Candidate, first: Record) -> None:
        copied = {name: getattr(first, name) for name in ("cost", "message", "at_least", "board")}
        self._finish(twin, twin.standing.record(twin, first.status, **copied))

    def _finish(self, candidate: Candidate, trial: Record) -> None:
        standing = candidate.standing
        standing.pending -= 1
        if self._is_stopped:
            return
        self._finished += 1
        standing.add(trial)
        seconds = trial.build_seconds + trial.run_seconds
        self._scheduler.tell(self._positions[standing], trial.cost, seconds)
        self._is_stopped = self._emit(standing, trial) or (
            standing.failures.is_hopeless and len(self.standings) == 1
        )

    def _recall_consensus(self, standing: Standing) -> None:
        """The result that an earlier run agreed on is not in its log, but its winner gives it."""
        sample = standing.task.sample
        if not standing.best or sample.reference or not (sample.outputs and sample.is_comparable):
            return
        job = rebuild(Candidate(standing, standing.best.config), self.builder, self.policy)
        if isinstance(job, Job):
            job.once = True
            [measurement] = self.pool.run([job])
            if measurement.status is Status.OK:
                (job.workload.model or job.workload).expect(measurement.outputs)

    def _wind_down(self) -> None:
        """Leaves the pool and the builder idle."""
        for candidate in self._building:
            if candidate.build:
                candidate.build.cancel()
        for standing in self.standings:
            self._check_drift(standing, drift.PERIOD // 4)
        while self._running or self._checks:
            self._take(0.1)
        for standing in self.standings:
            while standing.votes:
                self._close_vote(standing)
        while self._checks:
            self._take(0.1)
