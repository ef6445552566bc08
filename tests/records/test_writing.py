import json
import math
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from support import ROOT
from support.peers import run_peer
from support.records import record, stock_line, tiles
from tunefleet import Config
from tunefleet.errors import LogError, UsageError
from tunefleet.records import (
    Conditions,
    Log,
    pick_best,
    ranking,
    read,
    target_for,
    workload_key,
    writer,
)
from tunefleet.records.codec import encode
from tunefleet.status import Status


def write(path, *records):
    with Log(path) as log:
        for item in records:
            log.append(item)
    return path


def in_child(script, *args):
    prelude = "import sys; from support.records import *; from tunefleet.records import *\n"
    return subprocess.Popen(
        [sys.executable, "-c", prelude + script, *map(str, args)],
        cwd=ROOT / "tests",
        stderr=subprocess.PIPE,
        text=True,
    )


def test_records_survive_a_round_trip(tmp_path):
    records = [record(i, None, status=s, message="é\n\0") for i, s in enumerate(list(Status)[1:])]
    records += [
        record(cost=np.float64(0.1), flop=np.float64(8), build="b", check="c", timestamp=5.0),
        record(final=True, interval=(0.5, 1.5), celsius=50.0, throttled=True, board="x"),
        record(conditions=Conditions("sim", modelled=True), build_seconds=1.0, run_seconds=2.0),
        record(args=(math.inf,), config=Config.from_log(2**80, [("x", "ot", -math.inf)])),
    ]
    assert list(read(write(tmp_path / "a.log", *records), on_damage=pytest.fail)) == records


def test_only_a_measured_time_has_error_number_zero():
    rows = [
        json.loads(encode(item))
        for item in (
            record(),
            record(cost=None, status=Status.PRUNED, at_least=0.1),
            record(conditions=Conditions(modelled=True)),
        )
    ]
    assert [row["result"][:2] for row in rows] == [[[1.0], 0], [[1e9], 7], [[1e9], 8]]
    assert rows[0]["tunefleet"].keys() == {"version", "status", "conditions"}


def test_a_workload_key_survives_a_round_trip(tmp_path):
    args = ([1, (2.5, None)], np.int64(3), np.float32, np.dtype("i1"), {"b": [1], "a": 2})
    args += (math.nan, Status.OK, Path("x"), np.arange(2), {2, 1}, True)
    (back,) = read(write(tmp_path / "a.log", record(args=args)))
    assert {workload_key("matmul", args)} == {workload_key(back.task, back.args)}
    with pytest.raises(UsageError, match="cannot hold the task argument"):
        workload_key("matmul", [print])


def test_a_cut_at_any_byte_is_repaired(tmp_path):
    path = tmp_path / "a.log"
    first, second = encode(record(1)), encode(record(2))
    for cut in [*range(0, len(first) + len(second), 7), len(first) - 1]:
        path.write_bytes((first + second)[:cut])
        whole = [1] if cut >= len(first) - 1 else []
        whole += [2] if cut == len(first) + len(second) - 1 else []
        assert tiles(read(write(path, record(3)), on_damage=pytest.fail)) == [*whole, 3]


def test_a_tear_by_another_writer_is_repaired(tmp_path):
    with Log(tmp_path / "a.log") as log:
        log.append(record(1))
        with open(log.path, "a") as other:
            other.write(stock_line()[:50])
        log.append(record(2))
    assert tiles(read(log.path, on_damage=pytest.fail)) == [1, 2]


def test_writers_and_a_reducer_share_a_file(tmp_path):
    path = write(tmp_path / "a.log")
    script = (
        "log = Log(sys.argv[1])\nfor i in range(500): log.append(record(args=(sys.argv[2], i)))"
    )
    children = [in_child(script, path, name) for name in "ab"]
    while any(child.poll() is None for child in children):
        pick_best(path, path)
        time.sleep(0.005)
    assert [child.communicate()[1] for child in children] == ["", ""]
    assert len({item.args for item in read(path, on_damage=pytest.fail)}) == 1000


def test_a_full_disk_leaves_whole_lines(tmp_path):
    script = """
import resource
resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
log = Log(sys.argv[1])
for i in range(10): log.append(record(i))
"""
    assert "cannot write the log" in in_child(script, tmp_path / "a.log").communicate()[1]
    assert len(list(read(tmp_path / "a.log", on_damage=pytest.fail))) == 1000 // len(
        encode(record())
    )


def test_what_cannot_be_appended_to_is_refused(tmp_path):
    (tmp_path / "tune.py").write_text("import os")
    with pytest.raises(LogError, match="not a tunefleet or AutoTVM log"):
        Log(tmp_path / "tune.py")
    assert (tmp_path / "tune.py").read_text() == "import os"
    with pytest.raises(LogError, match="create its folder"):
        Log(tmp_path / "absent" / "a.log")
    with pytest.raises(LogError, match="free some space"):
        write("/dev/full", record())


def test_the_file_is_synced_while_the_writer_is_idle(tmp_path, monkeypatch):
    synced = []
    monkeypatch.setattr(writer, "SYNC_SECONDS", 0.01)
    monkeypatch.setattr(os, "fsync", synced.append)
    with Log(tmp_path / "a.log") as log:
        log.append(record())
        deadline = time.monotonic() + 10
        while not synced and time.monotonic() < deadline:
            time.sleep(0.01)
        assert len(synced) == 1


def test_autotvm_reads_our_logs_and_picks_the_final(tmp_path):
    targets = [target_for(kind, "Acme-target 9 (R)") for kind in ("cpu", "opencl", "cuda", "vta")]
    targets += [target_for("cpu", "1", "armv7"), target_for("cuda", "", "sm_80")]
    records = []
    for at, target in enumerate(targets):
        same = {"target": target, "args": (at, {"a": 1})}
        records += [
            record(1, 0.8, **same),
            record(2, 0.9, **same),
            record(3, None, status=Status.PRUNED, at_least=0.1, **same),
            record(4, 0.1, conditions=Conditions(modelled=True), **same),
            record(2, 0.95, final=True, **same),
        ]
    path = write(tmp_path / "a.log", *records)
    assert [item.cost for item in read(path)] == [item.cost for item in records]
    pick_best(path, tmp_path / "best.log")
    script = """
        import json, sys
        from tvm import autotvm
        found = []
        for path in sys.argv[1:]:
            history = autotvm.apply_history_best(path)
            for inp, _ in autotvm.record.load_from_file(path):
                found.append(history.query(inp.target, inp.task.workload)["tile"].size[-1])
        print(json.dumps(found))
    """
    assert run_peer("tvm19", script, path, tmp_path / "best.log") == [2] * 7 * len(targets)


def test_each_final_outranks_what_any_writer_has_added_since_the_last(tmp_path):
    path = tmp_path / "log"
    with Log(path) as ours, Log(path) as theirs:
        for each, lucky in [(ours, 0.8), (ours, 0.6), (theirs, 0.4), (ours, 0.2)]:
            each.append(record(1, lucky))
            ours.append(record(2, 0.95, final=True))
            assert 0.99 * lucky < list(read(path))[-1].rank < lucky


def test_finals_of_many_tasks_read_each_line_about_once(tmp_path, monkeypatch):
    lines = []
    lines_of = ranking.lines_of
    monkeypatch.setattr(
        ranking, "lines_of", lambda file: (lines.append(line) or line for line in lines_of(file))
    )
    trials = [record(tile, tile, task=f"t{n}") for n in range(30) for tile in range(1, 10)]
    finals = [record(2, 2.0, task=f"t{n}", final=True) for n in range(30)]
    found = list(read(write(tmp_path / "a.log", *trials, *finals)))
    assert [each.rank for each in found[-30:]] == [math.nextafter(1, 0)] * 30
    assert len(lines) < 3 * len(found)


def test_a_final_is_ranked_against_a_log_that_was_rewritten_in_place(tmp_path):
    path = tmp_path / "a.log"
    with Log(path) as log:
        for each in [record(1, 1.0), record(2, 5.0, final=True)]:
            log.append(each)
        path.write_bytes(encode(record(3, 3.0)) * 4)
        log.append(record(2, 5.0, final=True))
    assert list(read(path))[-1].rank == math.nextafter(3, 0)
