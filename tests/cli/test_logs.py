"""`best` and `replay` on logs and tables that are written by hand."""

import gzip
import json
import subprocess
import sys

from support.records import record, stock_line, tiles
from tunefleet import Config, records
from tunefleet.records.codec import encode


def run(*arguments, text=None):
    command = [sys.executable, "-m", "tunefleet", *map(str, arguments)]
    return subprocess.run(command, input=text, capture_output=True, text=True)


def test_best_merges_a_log_that_comes_through_a_pipe(tmp_path):
    text = stock_line(1, [2.0]) + "damage\n" + stock_line(2, [1.0])
    done = run("best", "/dev/stdin", "-o", tmp_path / "best.log", text=text)
    assert done.stderr.count("skipped this line") == 1
    assert tiles(records.read(tmp_path / "best.log")) == [2]


def test_replay_takes_a_template_s_latest_knobs_and_every_board(tmp_path):
    log = [record(config=Config.from_log(0, [["old", "ot", 1]]))]
    log += [record(n, n, target=f"llvm -model={board}") for board in "ab" for n in (1, 2, 3)]
    log += [record(task="broken"), record(task="broken", cost=None)]
    (tmp_path / "a.log").write_bytes(b"".join(map(encode, log)))
    done = run("replay", tmp_path / "a.log", "--tuner", "grid", "--json")
    assert [row["size"] for row in json.loads(done.stdout)] == [3, 3]


def test_replay_refuses_an_endless_row(tmp_path):
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(b"x,time\n" + b"1," * (1 << 20)))
    assert (
        "a.csv.gz:2: a row must be under 1,048,576" in run("replay", tmp_path / "a.csv.gz").stderr
    )
