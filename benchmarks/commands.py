"""The commands from start to exit, at the usual size and at ten times that."""

import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks.harness import PEER_ENVIRONMENT, ROOT, Row, interleaved, peer_python, seconds
from benchmarks.logs import records, without_our_key
from tunefleet.records import Log

sys.path.append(str(ROOT / "tests"))
from support.fleet import Fleet

TASKS, TRIALS = 8, 5
SCRIPT = """
import tunefleet

@tunefleet.template("double")
def double(cfg, serial):
    cfg.define_knob("x", range(32))
    return tunefleet.CKernel(
        "void f(float *a, float *b) {{ for (int i = 0; i < 16; i++) b[i] = a[i] * 2 + X; }}",
        "f",
        defines={{"X": f"{{cfg['x'].val}}e-12f"}},
        inputs=[tunefleet.Tensor(16)],
        outputs=[tunefleet.Tensor(16)],
        reference=lambda a: 2 * a,
    )

tasks = [double.task(serial) for serial in range({count})]
"""


def timed(*command: object, fresh: Path | None = None) -> Callable[[], float]:
    """In milliseconds. The file `fresh` is removed before each run."""

    def once() -> float:
        if fresh:
            fresh.unlink(missing_ok=True)
        words, options = [*map(str, command)], {"check": True, "capture_output": True}
        return 1e3 * seconds(lambda: subprocess.run(words, env=PEER_ENVIRONMENT, **options))

    return once


def ours(*words: object, fresh: Path | None = None) -> Callable[[], float]:
    return timed(sys.executable, "-m", "tunefleet", *words, fresh=fresh)


def scaling(folder: Path) -> Iterator[Row]:
    """Builds are cached, so that what is left is the command's own work."""
    sides: dict[str, list[Callable[[], float]]] = {}
    for count in (TASKS, 10 * TASKS):
        script, log = folder / f"tasks{count}.py", folder / f"{count}.log"
        script.write_text(SCRIPT.format(count=count))
        tune = ["tune", script, "--trials", count * TRIALS, "--log", log]
        for name, side in [
            ("`tunefleet tune`", ours(*tune, fresh=log)),
            ("The same again, all resumed", ours(*tune)),
            ("`tunefleet report` of that log", ours("report", log)),
            ("`tunefleet export` of it", ours("export", script, "--log", log, "-o", folder)),
        ]:
            sides.setdefault(name, []).append(side)
    for name, both in sides.items():
        usual, large = interleaved(*both)
        yield Row(
            f"{name}, {10 * TASKS} tasks", large, "ms", f"10 x {TASKS} tasks", 10 * usual, "1x"
        )


def status(folder: Path) -> Iterator[Row]:
    with Fleet(folder) as fleet:
        fleet.start_tracker("--trust", "127.0.0.1/32").server("pc")
        address = ["--host", fleet.host, "--port", fleet.port]
        query = timed(peer_python("tvm27"), "-m", "tvm.exec.query_rpc_tracker", *address)
        token = ["--token-file", fleet.token_file]
        doctor = ours("doctor", "--tracker", f"{fleet.host}:{fleet.port}", *token)
        mine, walk, theirs = interleaved(ours("status", *address, *token), doctor, query, rounds=5)
    yield Row("`tunefleet status`", mine, "ms", "TVM's `query_rpc_tracker`", theirs)
    yield Row("`tunefleet doctor`, through the tracker", walk, "ms")


def best(folder: Path) -> Iterator[Row]:
    pick = [peer_python("tvm19"), "-m", "tvm.autotvm.record", "--mode", "pick"]
    for count in (2_000, 20_000):
        own, log, out = (folder / f"{name}{count}.log" for name in ("own", "stock", "best"))
        with Log(own) as writer:
            for record in records(count):
                writer.append(record)
        without_our_key(own, log)
        mine, theirs = interleaved(
            ours("best", log, "-o", out, fresh=out), timed(*pick, "--i", log, "--o", out, fresh=out)
        )
        yield Row(f"`tunefleet best -o`, {count:,} records", mine, "ms", "AutoTVM's pick", theirs)


def run() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as name:
        for part in (scaling, status, best):
            yield from part(Path(name))
