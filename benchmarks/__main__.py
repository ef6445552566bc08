"""Prints one table of tunefleet against its peers: python -m benchmarks [MODULE...]"""

import importlib
import multiprocessing
import pkgutil
import re
import sys
import time

from benchmarks.harness import ROOT, Row, Skipped


def number(value: float) -> str:
    if abs(value) >= 100:
        return f"{value:,.0f}"
    return f"{value:.4g}" if 0.9 < value < 1.1 else f"{value:.3g}"


def line(row: Row) -> str:
    theirs = "" if row.theirs is None else f"{row.peer}: {number(row.theirs)}"
    ratio = "" if row.ratio is None else f"{number(float(f'{row.ratio:.3g}'))}x"
    wanted = re.fullmatch(r"([\d.]+)x", row.target)
    is_missed = wanted and row.ratio and round(row.ratio, 2) < float(wanted[1])
    target = f"{row.target}: **missed**" if is_missed else row.target
    ours = f"{number(row.ours)} {row.unit}".strip()
    return f"| {row.measure} | {ours} | {theirs} | {ratio} | {target} |"


def show(name: str) -> None:
    run = getattr(importlib.import_module(f"benchmarks.{name}"), "run", None)
    if run is None:
        return
    started = time.monotonic()
    print(f"| **`{name}`** | | | | |", flush=True)
    try:
        for row in run():
            print(line(row), flush=True)
    except Skipped as reason:
        print(f"{name}: skipped, {reason}", file=sys.stderr)
    print(f"{name}: {time.monotonic() - started:.0f} s", file=sys.stderr)


def passes(name: str) -> bool:
    """In a process of its own, a module inherits no memory, threads or warm caches."""
    process = multiprocessing.get_context("fork").Process(target=show, args=[name])
    process.start()
    process.join()
    return process.exitcode == 0


def main() -> None:
    found = pkgutil.iter_modules([str(ROOT / "benchmarks")])
    names = sys.argv[1:] or [module.name for module in found if not module.name.startswith("_")]
    print("| Measure | tunefleet | Peer | Ratio | Target |\n|---|---|---|---|---|", flush=True)
    failed = [name for name in names if not passes(name)]
    sys.exit(f"failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
