"""Decides when a task that has had no success is not worth going on with."""

import re
from collections import Counter

from tunefleet.kernels.base import Kernel
from tunefleet.records.causes import cause_of
from tunefleet.records.record import Record
from tunefleet.status import Status

SUSPICIOUS = 4  # From here on, candidates are drawn from all over the space.
HOPELESS = 20
HOPELESS_BUILDS = 12
HOPELESS_IF_SLOW, SLOW_SECONDS = 8, 20.0
HOPELESS_IF_GUARDED = 200  # A source that refuses some configurations itself may refuse most.
_GUARD = re.compile(r"#\s*(?:if|elif|else).*\n\s*#\s*error|[sS]tatic_assert\s*\(\s*(?!0\s*[,)])")
_REFUSAL = re.compile(r"#\s*error|static.assert", re.IGNORECASE)


class Failures:
    """Invalid configurations are no sign of a broken task, and cost next to nothing."""

    def __init__(self, kernel: Kernel) -> None:
        self._has_guards = bool(_GUARD.search(getattr(kernel, "source", "")))
        self._counts: Counter[tuple[Status, str]] = Counter()
        self._examples: dict[tuple[Status, str], Record] = {}
        self._seconds = 0.0
        self.has_hope = False  # A candidate has run to its end.

    def add(self, trial: Record) -> None:
        if trial.status in (Status.OK, Status.PRUNED):
            self.has_hope = True
        else:
            cause = cause_of(trial)
            self._counts[cause] += 1
            self._examples.setdefault(cause, trial)
            self._seconds += trial.build_seconds + trial.run_seconds

    def _alike(self) -> tuple[Status | None, int]:
        real = [(cause[0], n) for cause, n in self._counts.items() if cause[0] != Status.INVALID]
        return real[0] if len(real) == 1 and not self.has_hope else (None, 0)

    @property
    def is_suspicious(self) -> bool:
        return not self.has_hope and self._alike()[1] >= SUSPICIOUS

    @property
    def is_hopeless(self) -> bool:
        if self.has_hope:
            return False
        status, count = self._alike()
        if self._seconds > SLOW_SECONDS:
            return count >= HOPELESS_IF_SLOW
        if status is not Status.BUILD_ERROR:
            return count >= HOPELESS
        is_refused = any(_REFUSAL.search(each.message) for each in self._examples.values())
        return count >= (
            HOPELESS_IF_GUARDED if self._has_guards and is_refused else HOPELESS_BUILDS
        )

    def __str__(self) -> str:
        if not self._counts:
            return "the budget ended before any candidate had a time"
        cause = max(self._counts, key=lambda c: (c[0] != Status.INVALID, self._counts[c]))
        example, count = self._examples[cause], self._counts[cause]
        return (
            f"no candidate worked. {count} of {self._counts.total()} failed alike, with "
            f"{example.status}; for example {example.config}:\n{example.message}"
        )
