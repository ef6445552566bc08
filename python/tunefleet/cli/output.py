"""Prints winners, as a table or as JSON."""

import json
from collections.abc import Sequence
from typing import Any

import msgspec

from tunefleet.records import Record, workload_name
from tunefleet.units import duration


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2))


def print_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """Columns that are empty in every row are left out. No cell is cut, so that grep finds it."""
    cells = [[_printable(cell) for cell in row] for row in [header, *rows]]
    columns = [column for column in zip(*cells, strict=True) if any(column[1:])]
    widths = [max(map(len, column)) for column in columns]
    for row in zip(*columns, strict=True):
        print("  ".join(map(str.ljust, row, widths)).rstrip())


def _printable(cell: object) -> str:
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(cell))


def task_name(record: Record) -> str:
    return workload_name(record.task, record.args)


def timing_cells(record: Record | None) -> list[str]:
    """Under the headings of TIMING."""
    if record is None or not record.cost:
        return ["no result", "", "", ""]
    modelled = record.conditions and record.conditions.modelled
    return [
        duration(record.cost) + (" (modelled)" if modelled else ""),
        " to ".join(map(duration, record.interval or ())),
        f"{record.flop / record.cost / 1e9:.4g}" if record.flop else "",
        str(record.config),
    ]


TIMING = ("time", "95% interval", "GFLOP/s", "config")


def as_json(record: Record) -> dict[str, Any]:
    return {
        "task": record.task,
        "args": record.args,
        "target": record.target,
        "conditions": msgspec.to_builtins(record.conditions),
        "index": record.config.index,
        "config": record.config.to_dict(),
        "cost": record.cost,
        "interval": record.interval,
        "flop": record.flop,
        "final": record.final,
    }
