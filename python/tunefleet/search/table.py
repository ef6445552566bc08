"""Parses a recorded space from CSV: a column for each knob, and `time`."""

import csv
import json
import math
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import chain

from tunefleet.errors import UsageError
from tunefleet.space import Config, Entity, Option

MAX_LINE = 1 << 20  # Characters.
NOTES = ("valid", "failure")
NOT_KNOBS = ("time", *NOTES)
SEPARATORS = ",;\t"
MISSING = ("", "na", "n/a", "#n/a", "null", "none")  # As R, spreadsheets and databases write it.


def parse(lines: Iterable[str], name: str) -> Iterator[tuple[Config, float | None, None]]:
    """Each row's configuration and time. An empty time, or a `valid` of 0, is a failure."""
    rest, opening = _bounded(lines, name), []
    for line in rest:
        opening.append(line)
        if line.strip():
            break
    separator = max(SEPARATORS, key="".join(opening).count)
    reader = csv.reader(
        chain(opening, rest), delimiter=separator, skipinitialspace=True, strict=True
    )
    try:
        rows = ([cell.strip() for cell in row] for row in reader if "".join(row).strip())
        header = _header(next(rows, []))
        # A row may leave out the cells after its last knob.
        least = max(at + (name != "time") for at, name in enumerate(header) if name not in NOTES)
        for row in rows:
            if len(row) < least or any(row[len(header) :]):
                raise csv.Error(f"the row has {len(row)} cells, and the first row {len(header)}")
            yield _result(header, row)
    except csv.Error as error:
        raise UsageError(f"{name}:{reader.line_num or 1}: {error}") from None


def _bounded(lines: Iterable[str], name: str) -> Iterator[str]:
    for number, line in enumerate(lines, 1):
        if len(line) >= MAX_LINE:
            raise UsageError(f"{name}:{number}: a row must be under {MAX_LINE:,} characters")
        yield line


def _header(cells: list[str]) -> list[str]:
    header = [cell.lower() if cell.lower() in NOT_KNOBS else cell for cell in cells]
    while header and not header[-1]:
        header.pop()
    if "time" not in header:
        raise csv.Error(
            "the first row must name the knobs and a column `time`; "
            + (f"it is {','.join(cells)[:80]!r}" if cells else "the file is empty")
        )
    if len(set(header)) < len(header) or not all(header):
        raise csv.Error("each column needs a name of its own; remove any column of row numbers")
    return header


def _result(header: list[str], row: list[str]) -> tuple[Config, float | None, None]:
    cells = dict(zip(header, row, strict=False))
    knobs: dict[str, Entity] = {
        name: _option(cell) for name, cell in cells.items() if name not in NOT_KNOBS
    }
    is_invalid = cells.get("valid", "").lower() in ("0", "0.0", "false", "no")
    if is_invalid or cells.get("time", "").lower() in MISSING:
        return Config(0, knobs), None, None
    try:
        time = float(cells["time"])
    except ValueError:
        time = -1.0
    if time <= 0:
        raise csv.Error(
            f"{cells['time']!r} is not a time; write a positive number such as 0.25, "
            "or nothing for a failure"
        )
    return Config(0, knobs), time if math.isfinite(time) else None, None


@lru_cache(1 << 12)
def _option(cell: str) -> Option:
    for read in (int, float, json.loads):
        try:
            value = read(cell)
        except (ValueError, RecursionError):
            continue
        # Spreadsheets and data frames write 4 as 4.0 at will.
        return Option(int(value) if isinstance(value, float) and value.is_integer() else value)
    return Option(cell)
