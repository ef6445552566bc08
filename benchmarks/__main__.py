"""Prints one table of tunefleet against its peers: python -m benchmarks [MODULE...]"""

import importlib
import pkgutil
import re
import sys
import time
import traceback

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


def show(name: str) -> bool:
    """Whether the module ran to its end, or was skipped. One that fails does not stop the rest."""
    started = time.monotonic()
    try:
        run = getattr(importlib.import_module(f"benchmarks.{name}"), "run", None)
        if run is None:
            return True
        print(f"| **`{name}`** | | | | |")
        for row in run():
            print(line(row), flush=True)
    except Skipped as reason:
        print(f"{name}: skipped, {reason}", file=sys.stderr)
    except Exception:
        traceback.print_exc()
        return False
    print(f"{name}: {time.monotonic() - started:.0f} s", file=sys.stderr)
    return True


def main() -> None:
    found = pkgutil.iter_modules([str(ROOT / "benchmarks")])
    names = sys.argv[1:] or [module.name for module in found if not module.name.startswith("_")]
    print("| Measure | tunefleet | Peer | Ratio | Target |\n|---|---|---|---|---|")
    failed = [name for name in names if not show(name)]
    sys.exit(f"failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
