"""Makes AutoTVM choose a final: it takes the lowest cost in a file, and knows of no finals."""

import math
import os
from dataclasses import dataclass
from typing import BinaryIO

from msgspec.structs import replace

from tunefleet.records.choose import Groups
from tunefleet.records.codec import stock_result
from tunefleet.records.reader import ignore, lines_of, opened, parse
from tunefleet.records.record import Record
from tunefleet.space import Config


@dataclass
class _Lowest:
    """What AutoTVM would pick from one group."""

    cost: float = math.inf
    config: Config | None = None


class Ranking:
    """Follows a log as it grows, so that a run with many finals need not reread it for each."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._reading: _Reading | None = None

    def ranked(self, final: Record) -> Record:
        """`final`, ranked just ahead of any luckier trial of another configuration."""
        final = replace(final, rank=None)
        if stock_result(final)[1] or final.cost is None or not os.path.isfile(self._path):
            return final
        with opened(self._path) as file:
            # One task's lines are picked out ten times faster than all lines are decoded.
            reading = self._reading or _Reading(final.task)
            if reading.task not in (None, final.task):
                reading = _Reading(None)
            elif not reading.resume(file):
                reading = _Reading(reading.task)
            self._reading = None  # An interrupted reading is not to be trusted.
            reading.finish(file)
            self._reading = reading
        lowest = reading.lowest[final]
        if lowest.cost <= final.cost and lowest.config != final.config:
            final.rank = math.nextafter(lowest.cost, 0)
        return final


class _Reading:
    """The lowest costs so far, of one task or of all."""

    def __init__(self, task: str | None) -> None:
        self.task = task
        self.lowest = Groups(_Lowest)
        self._offset = 0
        self._last = b""  # The line of the record that ends there.

    def resume(self, file: BinaryIO) -> bool:
        """Seeks to where this reading stopped, unless the file has been rewritten since."""
        start = self._offset - len(self._last)
        is_same = os.pread(file.fileno(), len(self._last), start) == self._last
        file.seek(start if is_same else 0)
        return is_same

    def finish(self, file: BinaryIO) -> None:
        for record, line in parse(lines_of(file), file.name, self.task, ignore):
            self._offset, self._last = file.tell(), line
            cost = record.cost if record.rank is None else record.rank
            if cost is not None and cost < (lowest := self.lowest[record]).cost:
                lowest.cost, lowest.config = cost, record.config
