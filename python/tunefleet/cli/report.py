"""`tunefleet report`: a log as one HTML page."""

from pathlib import Path

import click

from tunefleet import records
from tunefleet.cli import options
from tunefleet.errors import UsageError
from tunefleet.report import render


@click.command()
@click.argument("log", type=options.PATH)
@click.option("--output", "-o", type=options.PATH, help="Default: LOG.html.")
def report(log: Path, output: Path | None) -> None:
    """Write a page with convergence, time by stage, failures, knob importance and winners.

    LOG was written by tunefleet or by AutoTVM.
    """
    page = render(records.read(log), log.name)
    path = output or log.with_suffix(".html")
    if path.exists() and path.samefile(log):
        raise UsageError(f"the page would replace the log {log}; name another file with -o")
    try:
        path.write_text(page, "utf-8", errors="replace")
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from None
    print(path)
