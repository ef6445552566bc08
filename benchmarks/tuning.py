"""Whole runs on the matmul example, against Kernel Tuner and against fixed sampling."""

import json
import os
import random
import runpy
import statistics
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import tunefleet
from benchmarks.harness import ROOT, Row, interleaved, run_peer, seconds
from tunefleet import Config, Result, Task

EXAMPLE = runpy.run_path(str(ROOT / "examples" / "matmul.py"))
STRATEGIES = ("random_sample", "genetic_algorithm", "hybrid_vndx", "bayes_opt")
SEEDS = range(9)
LIMIT = 40  # Seconds, after which a search counts as having taken this long.


@contextmanager
def cold_cache() -> Iterator[None]:
    with (
        tempfile.TemporaryDirectory() as folder,
        mock.patch.dict(os.environ, TUNEFLEET_CACHE_DIR=folder),
    ):
        yield


def matmul(size: int, sample: int | None = None, seed: int = 0) -> Task:
    task = EXAMPLE["matmul"].task(size, size, size)
    if sample:
        indices = [config.index for config in task.space]
        task.space.keep_only(random.Random(seed).sample(indices, sample))
    return task


def tune(task: Task, **options: object) -> Result:
    return tunefleet.tune(task, task.space.range_length, progress=False, **options)


def kernel_tuner(task: Task, strategy: str, goals: Sequence[Config] = (), seed: int = 0) -> float:
    knobs = task.space.knobs
    job = {
        "source": EXAMPLE["SOURCE"],
        "size": task.args[0],
        "knobs": {name.upper(): [c.val for c in knob.choices] for name, knob in knobs.items()},
        "configs": [list(config.to_dict().values()) for config in task.space],
        "goals": [list(config.to_dict().values()) for config in goals],
        "strategy": strategy,
        "seed": seed,
        "limit": LIMIT,
    }
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "job.json").write_text(json.dumps(job))
        return run_peer("kt", "tuning_kernel_tuner.py", Path(folder, "job.json"))[0]


def throughput(size: int, count: int = 60) -> Row:
    task = matmul(size, count, seed=size)

    def ours() -> float:
        with cold_cache():
            return seconds(lambda: tune(task))

    mine, theirs = interleaved(ours, lambda: kernel_tuner(task, "brute_force"))
    name = f"Trials a second, {size}^3 matmul, cold cache"
    return Row(name, count / mine, "", "Kernel Tuner", count / theirs, "2x", higher_is_better=True)


def true_times(task: Task, passes: int) -> dict[Config, float]:
    """The least of several passes, since a shared machine only ever adds time."""
    runner = tunefleet.LocalRunner(number=1, repeat=3)
    times: dict[Config, float] = {}
    for seed in range(passes):
        for trial in tune(task, tuner="random", seed=seed, runner=runner, final=False).trials:
            times[trial.config] = min(trial.cost, times.get(trial.config, trial.cost))
    return times


def device_time() -> Iterator[Row]:
    task = matmul(512, 200)
    fixed = tunefleet.LocalRunner(number=3, min_repeat_ms=100)
    sides = [tune(task), tune(task, runner=fixed, final=False)]
    ours, theirs = (sum(trial.run_seconds for trial in side.trials) for side in sides)
    ours += sides[0].best.run_seconds
    peer = "number 3, min_repeat_ms 100"
    yield Row("Device time for 200 candidates, final included", ours, "s", peer, theirs, "10x")
    timers = [tunefleet.time_evaluator(task.kernel(side.best.config), repeat=5) for side in sides]
    mine, other = interleaved(*(lambda each=each: each().min * 1e3 for each in timers), rounds=51)
    yield Row("Their winners, timed again in turns", mine, "ms", peer, other, "equal")


def time_to_goal(task: Task, times: dict[Config, float]) -> Row:
    limit = 1.05 * min(times.values())
    goals = [config for config, cost in times.items() if cost <= limit]

    def ours(seed: int) -> float:
        start = time.perf_counter()
        with cold_cache():
            stop = [lambda trial: trial.config in goals]
            tune(task, seed=seed, seconds=LIMIT, callbacks=stop, final=False)
            return time.perf_counter() - start

    rounds = [
        [ours(seed), *(kernel_tuner(task, name, goals, seed) for name in STRATEGIES)]
        for seed in SEEDS
    ]
    mine, *others = map(statistics.median, zip(*rounds, strict=True))
    theirs, strategy = min(zip(others, STRATEGIES, strict=True))
    name = f"Time to a matmul within 5% of the best ({len(goals)} of {len(times)} are)"
    return Row(name, mine, "s", f"Kernel Tuner, {strategy}", theirs, "3x")


def run() -> Iterator[Row]:
    yield throughput(256)
    yield throughput(512)
    yield from device_time()
    task = matmul(512)
    yield time_to_goal(task, true_times(task, passes=5))
