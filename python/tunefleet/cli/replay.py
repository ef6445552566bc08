"""`tunefleet replay`: a tuner on results that were recorded earlier."""

import gzip
import math
import statistics
import zlib
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

import click

from tunefleet import records
from tunefleet.cli import options, output
from tunefleet.errors import UsageError
from tunefleet.records.choose import Groups
from tunefleet.records.trials import Trials
from tunefleet.search import table
from tunefleet.search.replay import Recording
from tunefleet.search.replay import replay as run


@click.command()
@click.argument("source", type=options.PATH)
@click.option("--tuner", multiple=True, help="Repeatable; default: auto.")
@click.option(
    "--trials", type=click.IntRange(1), default=400, help="The most that one run may use."
)
@click.option("--seed", default=0, help="Of the first run.")
@click.option("--seeds", type=click.IntRange(1, 10000), default=5, help="How many runs.")
@click.option(
    "--within", type=click.FloatRange(0), default=5.0, help="The goal, in percent over the optimum."
)
@click.option(
    "--batch", type=click.IntRange(1), default=1, help="Proposals before each round of results."
)
@click.option(
    "--noise", type=click.FloatRange(0), default=0.0, help="Added to each time, in percent."
)
@options.json
def replay(
    source: Path,
    tuner: tuple[str, ...],
    trials: int,
    seed: int,
    seeds: int,
    within: float,
    batch: int,
    noise: float,
    json: bool,
) -> None:
    """Count the trials that a tuner needs to come near the optimum of a recorded space.

    SOURCE is a log, or a .csv or .csv.gz with a `time` column.
    """
    rows = []
    for name, recording in _recordings(source):
        goal = recording.optimum * (1 + within / 100)
        for kind in tuner or ["auto"]:
            runs = [
                run(
                    recording,
                    kind,
                    trials=trials,
                    seed=n,
                    batch=batch,
                    noise=noise / 100,
                    goal=goal,
                )
                for n in range(seed, seed + seeds)
            ]
            counts = [each.trials_to(goal) for each in runs]
            median = statistics.median(count or math.inf for count in counts)
            rows.append(
                {
                    "space": name,
                    "size": len(recording.outcomes),
                    "optimum": recording.optimum,
                    "tuner": kind,
                    "median_trials": median if median < math.inf else None,
                    "trials": counts,
                    "best": [each.best for each in runs],
                }
            )
    if not rows:
        raise UsageError(f"{source} holds no trial that worked, so there is nothing to replay")
    if json:
        output.print_json(rows)
        return
    header = ["space", "size", "tuner", f"median trials to {within:g}%", "each run"]
    cells = [
        [
            row["space"],
            row["size"],
            row["tuner"],
            row["median_trials"] or f"over {trials}",
            row["trials"],
        ]
        for row in rows
    ]
    output.print_table(header, cells)


def _recordings(path: Path) -> Iterable[tuple[str, Recording]]:
    is_table = path.name.lower().endswith((".csv", ".csv.gz"))
    return [(path.name, _table(path))] if is_table else _tasks(path)


def _table(path: Path) -> Recording:
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding="utf-8-sig", newline="") as file:
            lines = iter(partial(file.readline, table.MAX_LINE), "")
            return Recording(table.parse(lines, str(path)))
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8; save it as CSV UTF-8") from None
    except (OSError, EOFError, zlib.error) as error:
        raise UsageError(f"cannot read {path}: {error}") from None


def _tasks(path: Path) -> Iterator[tuple[str, Recording]]:
    """One at a time, since a recording is far larger than its trials."""
    groups = Groups(Trials)
    names = []
    for record in records.read(path):
        if not record.final:
            if not (trials := groups[record]):
                names.append(f"{output.task_name(record)} on {record.conditions or record.target}")
            trials.add(record)
    for name, trials in zip(names, groups, strict=True):
        latest = {trial.config: trial for trial in trials.current()}
        if any(trial.cost for trial in latest.values()):
            yield name, Recording((config, t.cost, t.at_least) for config, t in latest.items())
