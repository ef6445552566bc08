"""`tunefleet tune`: the main job."""

import contextlib
import sys
from collections import Counter
from pathlib import Path

import click

from tunefleet.cli import options, output
from tunefleet.cli.sources import default_log, tasks_of
from tunefleet.tuning.api import tune_all
from tunefleet.tuning.progress import Progress
from tunefleet.tuning.result import Result
from tunefleet.units import duration


@click.command()
@click.argument("source")
@click.option("--target", type=options.TARGET, help="For a network; default: cpu.")
@options.input_shape
@click.option("--trials", type=int, help="Over all tasks, resumed ones included.")
@click.option("--seconds", type=float, help="Search for this long at most.")
@click.option("--log", type=options.PATH, help="Resumed, and added to; default: NAME.log.")
@options.tracker
@options.key
@options.token_file
@click.option("--tuner", default="auto", help="auto, random, grid, ga or xgb.")
@click.option("--seed", default=0, help="Of the tuner.")
@click.option("--early-stopping", type=int, help="Trials without a new best.")
@click.option("--warm-start", type=options.PATH, multiple=True, help="A log to learn from.")
@click.option("--timeout", default=10.0, help="Seconds that a trial may run.")
@click.option("--build-timeout", default=60.0, help="Seconds that a build may take.")
@click.option("--jobs", type=int, help="Builds at once; default: one a core.")
@click.option("--threads", type=int, help="For a parallel kernel.")
@click.option("--number", type=int, help="Calls a repeat; default: adaptive.")
@click.option("--repeat", type=int, help="Repeats a trial; default: adaptive.")
@click.option("--min-repeat-ms", type=float, help="The shortest repeat.")
@click.option("--cold", is_flag=True, help="Flush the cache before each call.")
@click.option("--quiet", is_flag=True, help="Show no progress.")
@options.json
def tune(
    source: str,
    target: str | None,
    input_shape: str | None,
    trials: int | None,
    seconds: float | None,
    log: Path | None,
    tracker: str | None,
    key: str | None,
    token_file: Path | None,
    tuner: str,
    seed: int,
    early_stopping: int | None,
    warm_start: tuple[Path, ...],
    timeout: float,
    build_timeout: float,
    jobs: int | None,
    threads: int | None,
    number: int | None,
    repeat: int | None,
    min_repeat_ms: float | None,
    cold: bool,
    quiet: bool,
    json: bool,
) -> None:
    """Find the fastest correct configuration of each task.

    SOURCE is a Python file that defines tasks, an ONNX model, or resnet18.
    """
    runner = options.runner_for(
        tracker,
        key,
        token_file,
        timeout=timeout,
        threads=threads,
        number=number,
        repeat=repeat,
        min_repeat_ms=min_repeat_ms,
        enable_cpu_cache_flush=cold,
    )
    log = log or default_log(source)
    with contextlib.redirect_stdout(sys.stderr):  # What a template prints is not a result.
        results = tune_all(
            tasks_of(source, target, options.numbers(input_shape, int)),
            trials,
            log,
            tuner,
            seed,
            runner,
            seconds=seconds,
            early_stopping=early_stopping,
            warm_start=warm_start,
            callbacks=[] if quiet else [Progress(shows_results=False)],
            progress=False,
            jobs=jobs,
            build_timeout=build_timeout,
        )
    if json:
        output.print_json([_as_json(result) for result in results])
    else:
        _print_results(results, log)
    if not all(result.best for result in results):
        sys.exit(1)


def _as_json(result: Result) -> dict[str, object]:
    nothing = {"task": result.task.name, "args": result.task.args, "cost": None, "config": None}
    return {
        **(output.as_json(result.best) if result.best else {**nothing, "error": result.failure}),
        "weight": result.task.weight,
        "trials": len(result.trials),
        "statuses": Counter(trial.status.value for trial in result.trials),
    }


def _print_results(results: list[Result], log: Path) -> None:
    is_weighted = any(result.task.weight != 1 for result in results)
    rows = [
        [
            result.task,
            f"{result.task.weight:g}" if is_weighted else "",
            len(result.trials),
            *output.timing_cells(result.best),
        ]
        for result in results
    ]
    output.print_table(["task", "count", "trials", *output.TIMING], rows)
    costs = [r.task.weight * r.best.cost for r in results if r.best and r.best.cost]
    if len(costs) == len(results) > 1:
        print(f"total: {duration(sum(costs))}")
    print(f"log: {log}")
