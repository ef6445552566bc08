"""`tunefleet best`: a log's winners."""

from itertools import chain
from pathlib import Path

import click

from tunefleet.cli import options, output
from tunefleet.errors import LogError
from tunefleet.records import Record, choose
from tunefleet.records.merge import is_in_place, merge
from tunefleet.records.reader import read_lines


@click.command()
@click.argument("log", type=options.PATH)
@click.option(
    "--output", "-o", "merge_into", type=options.PATH, help="Also merge the winners into this log."
)
@options.json
def best(log: Path, merge_into: Path | None, json: bool) -> None:
    """Show the winner of each task in a log.

    LOG was written by tunefleet or by AutoTVM.
    """
    found = read_lines(log)
    if (first := next(found, None)) is None:
        raise LogError(f"{log} holds no record that can be read")
    entries = choose.winners(chain([first], found))
    winners = [record for record, _ in entries]
    if not winners:
        raise LogError(f"{log} holds no trial that worked; `tunefleet report` shows why")
    if merge_into:
        merge([] if is_in_place(log, merge_into) else entries, merge_into)
    if json:
        output.print_json([output.as_json(record) for record in winners])
    else:
        rows = [[output.task_name(r), _device(r), *output.timing_cells(r)] for r in winners]
        output.print_table(["task", "device", *output.TIMING], rows)


def _device(record: Record) -> str:
    return record.target if record.conditions is None else str(record.conditions)
