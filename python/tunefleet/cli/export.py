"""`tunefleet export`: winners as source, header and library."""

import contextlib
import re
import sys
from pathlib import Path

import click

from tunefleet.build.export import export as write
from tunefleet.calling.winner import choose, logged_trials
from tunefleet.cli import options, output
from tunefleet.cli.sources import default_log, tasks_of
from tunefleet.task import Task


@click.command()
@click.argument("source")
@click.option(
    "--target", type=options.TARGET, default="cpu", help="The kind of device: cpu, opencl or cuda."
)
@click.option("--log", type=options.PATH, help="Default: NAME.log.")
@click.option(
    "--output", "-o", "folder", type=options.PATH, default=Path("export"), help="The folder."
)
@options.tracker
@options.key
@options.token_file
@options.json
def export(
    source: str,
    target: str,
    log: Path | None,
    folder: Path,
    tracker: str | None,
    key: str | None,
    token_file: Path | None,
    json: bool,
) -> None:
    """Write each task's winner as a source file; for a CPU, also a header and a library.

    SOURCE is as for `tunefleet tune`.
    """
    runner = options.runner_for(tracker, key, token_file)
    with contextlib.redirect_stdout(sys.stderr):  # What a template prints is not a result.
        tasks = tasks_of(source, target)
        logged = logged_trials(tasks, log or default_log(source))
        with runner.open(target) as pool:
            winners = [
                choose(t, own, pool, runner.policy) for t, own in zip(tasks, logged, strict=True)
            ]
        paths: list[str] = []
        for task, winner in zip(tasks, winners, strict=True):
            paths += map(
                str, write(task.kernel(winner.config), pool.board, folder, _name(task, tasks))
            )
    if json:
        output.print_json(paths)
    else:
        print(*paths, sep="\n")


def _name(task: Task, tasks: list[Task]) -> str:
    """The template's name, numbered if it has several tasks."""
    namesakes = [each for each in tasks if each.name == task.name]
    number = f"_{namesakes.index(task)}" if len(namesakes) > 1 else ""
    return re.sub(r"\W+", "_", task.name) + number
