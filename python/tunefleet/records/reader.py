"""Reads a log, a line at a time."""

import logging
import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from operator import itemgetter
from typing import BinaryIO, NamedTuple

from tunefleet.errors import LogError
from tunefleet.records.codec import MAX_LINE, BadLine, NewerFormat, decode
from tunefleet.records.record import Record

Path = str | os.PathLike[str]

MAX_WARNINGS = 10
MAX_LEADING_DAMAGE = 100  # A file that starts with more lines than this, none a record, is no log.

_OUR_START = b'{"input":["'
_RECORD_START = re.compile(rb'\{\s*"(input|i)":\s*\["|\{\s*"(r|result)":\s*\[\[|\{\s*"v": 0\.1')
logger = logging.getLogger("tunefleet")


class Damage(NamedTuple):
    """A line that was skipped."""

    path: str
    line: int
    problem: str
    text: bytes

    def __str__(self) -> str:
        return f"{self.path}:{self.line}: skipped this line: {self.problem}"


OnDamage = Callable[[Damage], object]


def ignore(_: Damage) -> None:
    """For a second reading of a log, whose first reports the damage."""


def read(
    path: Path, *, task: str | None = None, on_damage: OnDamage | None = None
) -> Iterator[Record]:
    """The records of a log in format 0.1 or 0.2, or only those of the task named `task`.

    Each damaged line is passed to `on_damage`; by default the first few are logged as warnings.
    """
    return map(itemgetter(0), read_lines(path, task=task, on_damage=on_damage))


def read_lines(
    path: Path,
    *,
    task: str | None = None,
    on_damage: OnDamage | None = None,
    comments: list[bytes] | None = None,
) -> Iterator[tuple[Record, bytes]]:
    """Each record with its line."""
    name = os.fsdecode(path)
    with opened(path) as file:
        yield from parse(lines_of(file), name, task, on_damage, comments)


@contextmanager
def opened(path: Path) -> Iterator[BinaryIO]:
    try:
        with open(path, "rb") as file:
            yield file
    except OSError as error:
        raise LogError(f"cannot read the log {os.fsdecode(path)}: {error.strerror}") from error


def lines_of(file: BinaryIO) -> Iterator[bytes]:
    """A line that is too long comes in pieces."""
    return iter(partial(file.readline, MAX_LINE), b"")


def parse(
    lines: Iterable[bytes],
    name: str,
    task: str | None = None,
    on_damage: OnDamage | None = None,
    comments: list[bytes] | None = None,
) -> Iterator[tuple[Record, bytes]]:
    reporter = _Reporter(name, on_damage)
    needle = task.encode() if task and re.fullmatch(r"[\w. -]+", task, re.ASCII) else None
    number = 0
    overlong = False
    for line in lines:
        number += not overlong
        if overlong or len(line) >= MAX_LINE:
            if not overlong or not reporter.is_log:
                reporter.add(number, f"it is longer than {MAX_LINE:,} bytes", line[:200], True)
            overlong = not line.endswith(b"\n")
            continue
        if needle and reporter.is_log and needle not in line and line.endswith(b"}\n"):
            continue
        try:
            record = decode(line)
        except BadLine as problem:
            reporter.add(number, str(problem), line)
            continue
        except NewerFormat as problem:
            raise LogError(f"{name}:{number}: {problem}") from None
        if record is None:
            if comments is not None and b"#" in line:
                comments.append(line[line.index(b"#") :])
            continue
        if not reporter.is_log:
            reporter.confirm()
        if task is None or record.task == task:
            yield record, line
    reporter.finish()


class _Reporter:
    """Holds reports back until the file has shown itself to be a log."""

    def __init__(self, name: str, on_damage: OnDamage | None) -> None:
        self.name = name
        self.report = on_damage or self._warn
        self.is_log = False
        self.held: list[Damage] = []
        self.warnings = 0

    def add(self, number: int, problem: str, line: bytes, is_long: bool = False) -> None:
        self.held.append(Damage(self.name, number, problem, line))
        # A power cut may leave zeros in place of a few records, but more are a disk image's.
        if self.is_log or (_resembles_record(line) and not (is_long and line.startswith(b"\0"))):
            self.confirm()
        elif len(self.held) > MAX_LEADING_DAMAGE:
            self.finish()

    def confirm(self) -> None:
        self.is_log = True
        held, self.held = self.held, []
        for damage in held:
            self.report(damage)

    def finish(self) -> None:
        if self.held:
            first = self.held[0]
            raise LogError(
                f"{self.name} is not a tunefleet or AutoTVM log: no record was found in it, and at "
                f"line {first.line}: {first.problem}"
            )
        if self.warnings > MAX_WARNINGS:
            more = self.warnings - MAX_WARNINGS
            logger.warning("%s: skipped %d more damaged lines", self.name, more)

    def _warn(self, damage: Damage) -> None:
        self.warnings += 1
        if self.warnings <= MAX_WARNINGS:
            logger.warning("%s", damage)


def _resembles_record(line: bytes) -> bool:
    """Whether a damaged line was a record: a run that is killed may leave nothing else."""
    if b'"entity"' in line and b'"code_hash"' in line:
        return True
    if _OUR_START.startswith(line.replace(b" ", b"").rstrip(b"\0")):
        return True
    return bool(_RECORD_START.match(line)) and not line.rstrip().endswith(b"}")
