"""Finds in a log the winner of a task as it is today."""

import logging
import os
from collections import defaultdict
from collections.abc import Sequence
from functools import cache

from msgspec.structs import replace

from tunefleet import records
from tunefleet.calling.loaded import build, run_one
from tunefleet.errors import KernelError, LogError, UsageError
from tunefleet.measure.policy import Policy
from tunefleet.measure.pool import Job, Pool
from tunefleet.measure.workloads import Workloads
from tunefleet.records import Conditions, Record
from tunefleet.records.target import UNKNOWN
from tunefleet.space import Config
from tunefleet.task import Task, require_task

logger = logging.getLogger("tunefleet")


def logged_trials(tasks: Sequence[Task], log: str | os.PathLike[str]) -> list[list[Record]]:
    """Each task's records, with configs of today's space. Raises LogError unless one has a time."""
    for task in tasks:
        require_task(task)
    if not isinstance(log, str | os.PathLike):
        raise UsageError(
            f"a log is a path, not a {type(log).__name__}; a Result has its own load()"
        )
    wanted = {(task.name, task.args) for task in tasks}
    found: defaultdict[str, dict[object, list[Record]]] = defaultdict(dict)
    for record in records.read(log, task=tasks[0].name if len(tasks) == 1 else None):
        group = found[record.task].setdefault(record.args, [])
        if (record.task, record.args) in wanted:
            group.append(record)
    return [_own(task, found[task.name], log) for task in tasks]


def _own(
    task: Task, by_args: dict[object, list[Record]], log: str | os.PathLike[str]
) -> list[Record]:
    own = []
    for record in by_args.get(task.args, ()):
        if records.parse_target(record.target).device == task.device:
            config = task.recognise(record.config)
            if config is not None:
                own.append(replace(record, config=config))
    if any(record.cost is not None for record in own):
        return own
    if own:
        raise LogError(f"none of the {len(own)} trials of {task} in {os.fspath(log)} worked")
    shapes = "; ".join([str(args) for args in by_args if args != task.args][:5])
    raise LogError(
        f"{os.fspath(log)} has no {task.device} record of {task} that fits its space"
        + (f". It has {task.name} for the arguments {shapes}" if shapes else "")
        + ".\nFix: tune this task with that log"
    )


def choose(task: Task, logged: list[Record], pool: Pool, policy: Policy) -> Record:
    """The winner under these conditions, or else the nearest, which is then checked afresh."""
    board, device = pool.board, pool.device
    wanted = policy.conditions(board, device)

    def likeness(record: Record) -> tuple[bool, bool, bool, float]:
        theirs = record.conditions or Conditions()
        return (
            theirs == wanted,
            theirs.device == wanted.device,
            not theirs.modelled,
            record.timestamp,
        )

    def winner(among: list[Record]) -> Record | None:
        return max(records.best(among), key=likeness, default=None)

    key_of = cache(lambda config: task.build_key(config, board, device))
    here = [record for record in logged if record.build and likeness(record)[1]]
    chosen = winner(logged)
    is_stale = any(each is chosen and each.build != key_of(each.config) for each in here)
    checks = {record.check for record in here}
    is_edited = len({(r.config, r.build) for r in here}) > len({r.config for r in here})
    # Keys and the reference take time, which a log of one version of the kernel is spared.
    if is_stale or is_edited or len(checks) > 1:
        today = [record for record in here if record.build == key_of(record.config)]
        if len(checks) > 1 and (check := Workloads().find(task.sample).digest) in checks:
            today = [record for record in today if record.check == check]
        if today:
            chosen, is_stale = winner(today), False
    if chosen is None:
        raise LogError(f"no trial of {task}, as it is now, worked.\nFix: tune it again")
    if is_stale:
        logger.warning(
            "%s: the source, the flags or the compiler have changed since it was tuned, so another "
            "configuration may be faster now. Tune it again",
            task,
        )
    model = records.parse_target(chosen.target).model
    ours = records.parse_target(records.target_for(task.device, wanted.device)).model
    if not likeness(chosen)[1] and model not in (UNKNOWN, ours):
        logger.warning("%s has no record for %s; using the winner on %s", task, ours, model)
    if is_stale or not any(each is chosen for each in here):
        _check(task, chosen.config, pool, policy)
    return chosen


def _check(task: Task, config: Config, pool: Pool, policy: Policy) -> None:
    """The log vouches for another build, or another device."""
    kernel = task.kernel(config)
    if kernel.reference is None:
        logger.warning("%s: it has no reference=, so this build was never checked", task)
        return
    artifact = build(kernel, pool.board, pool.device)
    try:
        run_one(pool, Job(artifact, Workloads().find(kernel), policy, once=True))
    except KernelError as error:
        raise KernelError(
            f"the logged winner of {task}, {config}, fails as it is built today, with {error}\n"
            "Fix: tune it again"
        ) from None
