"""How fast a fleet lends boards, recovers from faults, and scales."""

import contextlib
import logging
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator

import tunefleet
from benchmarks.harness import ROOT, Row, interleaved, peer_python, run_peer, seconds
from benchmarks.peers.fleet_calls import time_calls

sys.path.append(str(ROOT / "tests"))
from support.fleet import Fleet, until
from support.fleet_tasks import CRASH, job, prebuilt_task, runner_on

SPINNER = """
import sys; sys.path.insert(0, {tests!r})
import tunefleet
from support.fleet_tasks import task
tunefleet.tune(task("for (;;)"), runner=tunefleet.RPCRunner("k", "127.0.0.1", {port}, timeout=600))
"""


@contextlib.contextmanager
def new_fleet() -> Iterator[Fleet]:
    with tempfile.TemporaryDirectory() as folder, Fleet(folder) as fleet:
        yield fleet


def after_a_crash(fleet: Fleet) -> float:
    """From sending the crashing kernel to having the next trial's result."""
    runner = runner_on(fleet)
    with runner.open("cpu") as pool:
        pairs = [[job(runner, CRASH), job(runner)] for _ in range(50)]
        return statistics.median(seconds(lambda pair=pair: pool.run(pair)) for pair in pairs)


def after_a_kill(fleet: Fleet) -> float:
    """From killing a tuner in mid-kernel to another client's having the board."""
    mark, tracker = fleet.folder / "running", fleet.connect()
    mark.unlink(missing_ok=True)
    script = SPINNER.format(tests=str(ROOT / "tests"), port=fleet.port)
    holder = fleet.spawn(sys.executable, "-c", script)
    until(mark.exists, 60)
    return seconds(lambda: (holder.popen.kill(), tracker.request("k").close()))


def recovery() -> Iterator[Row]:
    with new_fleet() as fleet:
        server = fleet.start_tracker().server("k", MARK=str(fleet.folder / "running"))
        yield Row("Crash, and the next trial", after_a_crash(fleet) * 1e3, "ms", target="20 ms")
        [freed] = interleaved(lambda: after_a_kill(fleet))
        yield Row("Board free after its holder is killed in a kernel", freed, "s", target="0.5 s")
        fleet.hold("k").freeze()
        freed = seconds(lambda: fleet.wait_for(server, "free"))
        yield Row("Board free after its holder freezes", freed, "s", target="10 s")
        server.freeze()
        noticed = seconds(lambda: fleet.wait_for(server, "gone"))
        yield Row("Frozen board noticed", noticed, "s", target="10 s")
        server.thaw()

        def rejoin() -> float:
            fleet.start_tracker()
            return seconds(lambda: fleet.wait_for(server, "free"))

        back = max(rejoin() for _ in range(5))
        yield Row("Board back after the tracker returns, worst of 5", back, "s", target="2 s")


def open_ours(fleet: Fleet) -> float:
    def once() -> float:
        time.sleep(0.02)
        start = time.perf_counter()
        tracker = tunefleet.rpc.connect_tracker(fleet.host, fleet.port, fleet.token_file)
        with tracker, tracker.request("k") as session:
            session.get_function("tvm.rpc.server.upload")
            return time.perf_counter() - start

    return statistics.median(once() for _ in range(50))


def calls(fleet: Fleet, stock: Fleet) -> Iterator[Row]:
    def ours() -> dict[str, float]:
        with fleet.connect().request("k") as session:
            return time_calls(session)

    rounds = [(ours(), run_peer("tvm27", "fleet_calls.py", stock.port)) for _ in range(5)]
    for measure in rounds[0][0]:
        mine, theirs = (statistics.median(pair[at][measure] for pair in rounds) for at in (0, 1))
        yield Row(measure, mine * 1e3, "ms", "TVM 0.27", theirs * 1e3)


def sessions() -> Iterator[Row]:
    peer_python("tvm27")
    with new_fleet() as fleet, new_fleet() as stock:
        fleet.start_tracker().server("k")
        stock.start_stock_tracker("tvm27").stock_server("tvm27", "k")
        ours, theirs = interleaved(
            lambda: open_ours(fleet), lambda: run_peer("tvm27", "fleet_sessions.py", stock.port)
        )
        measure = "Session through the tracker, to its first reply"
        yield Row(measure, ours * 1e3, "ms", "TVM 0.27", theirs * 1e3, "30x")
        yield from calls(fleet, stock)


def trial_rate(fleet: Fleet, boards: int) -> float:
    """Through the whole tuning loop, from opening the runner."""
    task = prebuilt_task(40 * boards, lambda index: "usleep(50000)")
    runner = runner_on(fleet, boards=boards)
    options = {"tuner": "grid", "runner": runner, "final": False, "progress": False}
    return 40 * boards / seconds(lambda: tunefleet.tune(task, 40 * boards, **options))


def scaling() -> Iterator[Row]:
    with new_fleet() as fleet:
        fleet.start_tracker()
        for _ in range(16):
            fleet.server("k")
        many, one = interleaved(lambda: trial_rate(fleet, 16), lambda: trial_rate(fleet, 1))
    yield Row("Trials of 50 ms sleeps on 16 boards", many, "/s", "one board", one, "14x", True)


def run() -> Iterator[Row]:
    logging.getLogger("tunefleet").setLevel(logging.ERROR)
    for part in recovery, scaling, sessions:
        yield from part()
