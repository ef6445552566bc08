"""Tuners on recorded spaces: trials to the optimum, warm starts, shared budgets and CPU time."""

import csv
import gzip
import math
import random
import runpy
import statistics
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from benchmarks.harness import ROOT, Row, Skipped
from tunefleet.search import Scheduler, create, table
from tunefleet.search.replay import Recording, replay
from tunefleet.space import Config, Option, Space

DATA = ROOT.parent / "shared" / "data"
SEEDS = range(21)
CAP = 400
WITHIN = 1.05
VTA_KNOBS = ["tile_h", "tile_w", "tile_ci", "tile_co", "oc_nthread", "h_nthread"]
WARM_STARTS = {"conv-a100": "conv-a4000", "gemm-rtx3090": "gemm-rtx2080ti"}
AUTOTVM_CPU_MS = 93  # Recorded with the peers' scores, not measured in this run.
Curve = Sequence[float | None]


def load(path: Path) -> Recording:
    with gzip.open(path, "rt") as lines:
        return Recording(table.parse(lines, path.name))


def nine_spaces() -> dict[str, Recording]:
    files = sorted(DATA.glob("spaces/*.csv.gz"))
    if not files:
        raise Skipped(f"no recorded spaces in {DATA}; see docs/benchmarks.md")
    spaces = {path.name.removesuffix(".csv.gz"): load(path) for path in files}
    with gzip.open(DATA / "vta-boards" / "pynq-vgg19-random.csv.gz", "rt") as lines:
        rows = list(csv.DictReader(lines))
    for pixels in (14, 28):
        spaces[f"vta-{pixels}px-512to512"] = Recording(
            (
                Config(0, {knob: Option(int(row[knob])) for knob in VTA_KNOBS}),
                float(row["seconds"]) if row["seconds"] else None,
                None,
            )
            for row in rows
            if row["workload"].startswith(f"d1x32x{pixels}x")
        )
    return spaces


def trials_needed(space: Recording, seed: int, tuner: str = "auto", **options: Any) -> int:
    goal = space.optimum * WITHIN
    return replay(space, tuner, trials=CAP, seed=seed, goal=goal, **options).trials_to(goal) or CAP


def medians(spaces: dict[str, Recording], **options: Any) -> dict[str, float]:
    return {
        name: statistics.median(trials_needed(space, seed, **options) for seed in SEEDS)
        for name, space in spaces.items()
    }


def mean(by_space: dict[str, float]) -> float:
    return statistics.geometric_mean(by_space.values())


def recorded_medians(tuner: str) -> dict[str, float]:
    with (DATA / "baselines.csv").open() as lines:
        rows = [row for row in csv.DictReader(lines) if row["tuner"] == tuner]
    return {row["space"]: float(row["median_trials_to_5pct"].lstrip(">")) for row in rows}


def trial_rows(spaces: dict[str, Recording]) -> Iterator[Row]:
    ours, tpe = medians(spaces), recorded_medians("TPE cat")
    for name, trials in ours.items():
        yield Row(f"Trials to within 5%, {name}", trials, "trials", "Optuna TPE", tpe[name])
    title = "Trials to within 5%, nine spaces"
    yield Row(title, mean(ours), "trials", "Optuna TPE", mean(tpe), "31 or fewer")
    batched, xgb = mean(medians(spaces, batch=8)), mean(recorded_medians("TVM XGB reg"))
    yield Row(f"{title}, batches of 8", batched, "trials", "AutoTVM XGB", xgb, "40 or fewer")
    noisy = mean(medians(spaces, noise=0.05))
    yield Row(f"{title}, 5% noise", noisy, "trials", "without", mean(ours), "0.67x or more")
    warm = {}
    for name, source in WARM_STARTS.items():
        other = load(DATA / "spaces" / "warm-start" / f"{source}.csv.gz")
        warm[name] = statistics.median(
            trials_needed(spaces[name], seed, history=[replay(other, trials=200, seed=seed).trials])
            for seed in SEEDS
        )
        yield Row(f"Warm start of {name} from {source}", warm[name], "trials", "cold", ours[name])
    cold = mean({name: ours[name] for name in warm})
    yield Row("Warm start, both spaces", mean(warm), "trials", "cold", cold, "2x")
    for tuner, peer in [("xgb", "TVM XGB reg"), ("ga", "TVM GA")]:
        trials, theirs = mean(medians(spaces, tuner=tuner, batch=8)), mean(recorded_medians(peer))
        yield Row(f"{title}, `{tuner}`, batches of 8", trials, "trials", peer, theirs)


def share_out(curves: Sequence[Curve], weights: Sequence[float], budget: int) -> list[int]:
    """The trials that the scheduler gives each task, four at a time."""
    scheduler, spent = Scheduler(weights), [0] * len(curves)
    while sum(spent) < budget and (task := scheduler.choose()) is not None:
        for cost in curves[task][spent[task] :][: min(4, budget - sum(spent))]:
            scheduler.tell(task, cost)
            spent[task] += 1
        if spent[task] == len(curves[task]):
            scheduler.close(task)
    return spent


def excess(curves: Sequence[Curve], weights: Sequence[float], spent: Sequence[int]) -> float:
    """How far the weighted total is above the best possible, in percent."""
    bests = [
        min(filter(None, curve[:trials]), default=math.inf)
        for curve, trials in zip(curves, spent, strict=True)
    ]
    total = sum(best * weight for best, weight in zip(bests, weights, strict=True))
    return 100 * (total / sum(weights) - 1)


def budget_rows(spaces: dict[str, Recording]) -> Iterator[Row]:
    """The nine spaces as one network, with log-normal shares of its best total time."""
    runs = [
        [
            [cost and cost / space.optimum for _, cost in replay(space, **options).trials]
            for options in [dict[str, Any](trials=200, batch=4, seed=seed) for seed in range(7)]
        ]
        for space in spaces.values()
    ]
    rng = random.Random(0)
    networks = [
        ([rng.choice(curves) for curves in runs], [rng.lognormvariate(0, 1) for _ in runs])
        for _ in range(201)
    ]
    for each in (16, 32, 64):
        budget = each * len(runs)
        ours = statistics.median(excess(*net, share_out(*net, budget)) for net in networks)
        even = statistics.median(excess(*net, [each] * len(runs)) for net in networks)
        title = f"Total time of nine tasks above the optimum after {budget} trials"
        yield Row(title, ours, "%", "even split", even)


def cpu_row(trials: int, pending: int) -> Row:
    """On 4 billion points with a filter, where a fixed share of the space fails."""
    space = Space()
    for name, length in [("f", 512), ("y", 56), ("x", 56)]:
        space.define_split(name, length, num_outputs=4)
    for name, length in [("rc", 512), ("ry", 3), ("rx", 3)]:
        space.define_split(name, length, num_outputs=3)
    space.define_knob("unroll", [0, 512, 1500])
    space.define_knob("explicit", [0, 1])
    space.multi_filter(lambda config: math.prod(config[name].size[2] for name in "fyx") <= 1024)
    rng = random.Random(0)
    started = time.process_time()
    tuner = create("auto", space)
    queue = tuner.ask(pending)
    for _ in range(trials):
        config = queue.pop(0)
        sizes = [size for name in ("f", "y", "x", "rc") for size in config[name].size[1:]]
        cost = 1 + sum(math.log2(size / 3) ** 2 for size in sizes) * rng.uniform(0.95, 1.05)
        tuner.tell(config, cost if math.prod(sizes) < 1 << 17 else None)
        queue += tuner.ask(1)
    milliseconds = (time.process_time() - started) / trials * 1e3
    title = f"Tuner CPU per trial, {trials:,} trials on 4 billion points"
    return Row(title, milliseconds, "ms", "AutoTVM XGB", AUTOTVM_CPU_MS, "10 ms or less")


def first_trials_row() -> Row:
    """The short run of a small space, where the tuner competes with the compiler for a core."""
    space = runpy.run_path(str(ROOT / "examples" / "matmul.py"))["task"].space
    recording = Recording(
        (config, 1 + sum(math.log2(size / 6) ** 2 for size in config.to_dict().values()), None)
        for config in space
    )
    runs = [replay(recording, trials=50, batch=2, seed=seed).cpu_seconds for seed in SEEDS]
    title = "Tuner CPU per trial, first 50 trials of the matmul example's space, batches of 2"
    return Row(title, statistics.median(runs) / 50 * 1e3, "ms")


def run() -> Iterator[Row]:
    yield first_trials_row()
    for trials in (200, 2000):
        yield cpu_row(trials, pending=4)
    spaces = nine_spaces()
    for trials in (200, 2000):
        seconds = replay(spaces["gemm-rtx3090"], trials=trials).cpu_seconds
        title = f"Tuner CPU per trial, {trials:,} trials on gemm-rtx3090"
        yield Row(
            title, seconds / trials * 1e3, "ms", "AutoTVM XGB", AUTOTVM_CPU_MS, "10 ms or less"
        )
    yield from trial_rows(spaces)
    yield from budget_rows(spaces)
