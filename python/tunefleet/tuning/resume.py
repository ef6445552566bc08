"""Takes up a task where its log left off, and learns from the records that are not its own."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from tunefleet.kernels.base import Kernel
from tunefleet.measure.policy import Policy
from tunefleet.records import Record
from tunefleet.search.history import Archive
from tunefleet.space import Config
from tunefleet.status import Status
from tunefleet.tuning.standing import Standing
from tunefleet.tuning.verdicts import Failures

logger = logging.getLogger("tunefleet")


def resume(standing: Standing, logged: Iterable[Record], policy: Policy) -> list[Record]:
    """Adds those of the task's records that still hold to `standing`, and returns them."""
    task = standing.task
    histories: defaultdict[int, list[Record]] = defaultdict(list)
    final: Record | None = None
    stale: dict[Config, str] = {}
    for record in logged:
        index = task.space.index_of(record.config)
        if reason := _mismatch(standing, record, index):
            stale[record.config] = reason
            if record.conditions == standing.conditions:  # `best` now sees another run's winner.
                final = None
        elif index is not None:
            record = replace(record, config=task.space.get(index))
            final = record if record.final else None
            if not record.final:
                histories[index].append(record)

    kept = []
    for history in histories.values():
        key = task.build_key(history[0].config, standing.board, standing.device)
        # An edit that was undone leaves the older record as the one that holds.
        record = max(reversed(history), key=lambda each: each.build == key)
        stale.pop(record.config, None)
        if reason := _outdated(record, key, policy):
            stale[record.config] = reason
        else:
            kept.append(record)
    if _would_give_up(task.sample, kept):
        stale.update((record.config, "they all failed") for record in kept)
        kept = []
    for reason, count in Counter(stale.values()).items():
        logger.warning("%s: %d logged trials are not reused, as %s", task, count, reason)

    for record in kept:
        standing.add(record)
    standing.resumed = len(kept)
    if final and (trial := standing.trials.get(final.config.index)) and trial.build == final.build:
        standing.final = final
    return kept


def _mismatch(standing: Standing, record: Record, index: int | None) -> str:
    ours, theirs = standing.conditions, record.conditions
    if index is None:
        return "they are not in today's space"
    if theirs is None:
        return "their log does not say how they were built and checked"
    if (theirs.device, theirs.modelled) != (ours.device, ours.modelled):
        return f"they are of another device, {theirs.device}"
    if theirs != ours:
        return f"they were timed with {theirs.threads} threads and a {theirs.cache} cache"
    if record.check != standing.check:
        return "the inputs, the reference or the tolerance have changed"
    return ""


def _outdated(record: Record, key: str, policy: Policy) -> str:
    if record.status is Status.PRUNED and not policy.is_adaptive:
        return "they were cut short, and this runner cuts nothing short"
    if record.status is Status.TIMEOUT and (record.at_least or 0) < policy.timeout:
        return "they timed out under a shorter limit"
    return "" if key == record.build else "the source, the flags or the compiler have changed"


def _would_give_up(kernel: Kernel, kept: Sequence[Record]) -> bool:
    """Whoever reruns such a task has mended something, perhaps where no key can see it."""
    failures = Failures(kernel)
    for record in kept:
        failures.add(record)
    return failures.is_hopeless or all(record.status is Status.BUILD_ERROR for record in kept)


def warm_start(standing: Standing, archive: Archive) -> None:
    """Tells the tuner of the nearest other shapes, devices and builds of the same template."""
    task = standing.task
    own = task.args, standing.conditions, standing.check

    def is_resumed(record: Record) -> bool:
        return bool(standing.resumed) and (record.args, record.conditions, record.check) == own

    if history := archive.history(task.name, task.args, is_resumed):
        standing.tuner.warm_start(history)
