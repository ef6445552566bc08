import ctypes
import json
import os
import pty
import signal
import subprocess
import sys

import numpy as np
import psutil
import pytest

from support import ROOT
from support.fleet import until
from support.kernels import spin_task, tune
from tunefleet import records
from tunefleet.cli import COMMANDS

TUNEFLEET = [sys.executable, "-m", "tunefleet"]
SCRIPT = """
import sys
sys.path.append({tests!r})
from support.kernels import *
print("chatter")
task = {task}
"""


def run(folder, *arguments, code=0, environment=None):
    command = [*TUNEFLEET, *map(str, arguments)]
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == code, done.stderr
    assert "Traceback" not in done.stderr
    return done


def script(folder, task):
    (folder / "job.py").write_text(SCRIPT.format(tests=str(ROOT / "tests"), task=task))
    return "job.py"


def test_tune_best_report_and_export_agree(tmp_path):
    name = script(tmp_path, "spin_task([500, 5, 200])")
    [tuned] = json.loads(run(tmp_path, "tune", name, "--json").stdout)
    assert (tuned["config"], tuned["trials"]) == ({"body": 5}, 3)
    [best] = json.loads(run(tmp_path, "best", "job.log", "--json").stdout)
    assert best["cost"] == tuned["cost"]
    assert "body=5" in run(tmp_path, "best", "job.log").stdout
    run(tmp_path, "report", "job.log")
    assert "spin()" in (tmp_path / "job.html").read_text()
    run(tmp_path, "export", name)
    assert "spin(5e-6)" in (tmp_path / "export" / "spin.c").read_text()
    a, b = np.ones(64, "f"), np.zeros(64, "f")
    ctypes.CDLL(str(tmp_path / "export" / "spin.so")).f(a.ctypes, b.ctypes)
    assert (b == 2).all()


def test_the_matmul_example_tunes_through_a_tracker(fleet, tmp_path):
    fleet.server("pc")
    arguments = ["--tracker", fleet.address, "--key", "pc", "--trials", 3]
    example = ROOT / "examples" / "matmul.py"
    done = run(tmp_path, "tune", example, *arguments, environment=fleet.environment)
    assert "GFLOP/s" in done.stdout
    assert {record.board for record in records.read(tmp_path / "matmul.log")} != {""}


@pytest.mark.parametrize(
    ("arguments", "words", "code"),
    [
        (["tune", "absent.py"], "no file absent.py", 2),
        (["tune", "empty.py"], "defines no task", 2),
        (["tune", "broken.py"], "ZeroDivisionError", 2),
        (["tune", "notes.txt"], "resnet18", 2),
        (["tune", "empty.py", "--tracker", "h:1"], "--key", 2),
        (["best", "absent.log"], "absent.log", 1),
        (["best", "broken.py"], "broken.py", 1),
        (["best", "empty.py"], "no record that can be read", 1),
        (["server", "--build-for", "vax", "-o", "x"], "armv7", 2),
        (["server", "--nonsense"], "--nonsense", 2),
    ],
)
def test_a_mistake_gets_one_message(tmp_path, arguments, words, code):
    (tmp_path / "empty.py").touch()
    (tmp_path / "broken.py").write_text("1 / 0\n")
    assert words in run(tmp_path, *arguments, code=code).stderr


def test_help_lists_every_command(tmp_path):
    listed = run(tmp_path, "--help").stdout
    assert all(f"\n  {name} " in listed for name in COMMANDS)


def test_importing_the_package_imports_nothing_heavy():
    check = "import sys, tunefleet; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0


def test_a_terminal_gets_a_bar(tmp_path):
    ours, theirs = pty.openpty()
    command = [*TUNEFLEET, "tune", script(tmp_path, "spin_task([5, 6])")]
    environment = {**os.environ, "TERM": "xterm"}
    subprocess.run(command, cwd=tmp_path, stderr=theirs, env=environment, check=True)
    assert b"0/2" in os.read(ours, 1 << 16)
    os.close(ours), os.close(theirs)


HANGS = {
    "kernel": 'for (;;) __asm__("");',
    "forked kernel": 'int fork(void); fork(); for (;;) __asm__("");',
    "build": r'__asm__(".rept 40000\n.rept 40000\n.if 0\n.endif\n.endr\n.endr");',
}


@pytest.mark.parametrize("hang", HANGS)
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_run_keeps_its_trials_and_leaves_no_process(tmp_path, hang, number):
    bodies = {n: f"spin({n}e-6); for (int i = 0; i < 64; i++) b[i] = 2 * a[i];" for n in range(4)}
    bodies[9] = HANGS[hang]
    name = script(tmp_path, f"choice_task({bodies!r})")
    command = [*TUNEFLEET, "tune", name, "--tuner", "grid", "--number", "1", "--jobs", "2"]
    tuner = subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True)
    log = tmp_path / "job.log"
    try:
        until(lambda: log.exists() and log.read_text().count("\n") == 4)
        root = psutil.Process(tuner.pid)
        until(lambda: any(busy(child) for child in root.children(recursive=True)))
        family = root.children(recursive=True)
        tuner.send_signal(number)
        errors = tuner.communicate(timeout=5)[1]
    finally:
        tuner.kill()
    until(lambda: not any(map(alive, family)), 5, lambda: [p.cmdline() for p in family if alive(p)])
    assert len(list(records.read(log, on_damage=pytest.fail))) == 4
    if number == signal.SIGINT:
        assert tuner.returncode == 130
        assert "best so far" in errors
        assert "Traceback" not in errors


def busy(process):
    try:
        return process.cpu_times().user > 0.15
    except psutil.NoSuchProcess:
        return False


def alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_replay_compares_tuners_on_a_table_and_on_a_log(tmp_path):
    rows = [f"{x},{y},{1 + (x - 17) ** 2 + (y - 4) ** 2}" for y in range(9) for x in range(20)]
    (tmp_path / "bowl.csv").write_text("\ufeffx,y,time\r\n" + "\r\n".join(rows))
    tuners = ["--tuner", "grid", "--tuner", "auto", "--seeds", 3, "--json"]
    grid, auto = json.loads(run(tmp_path, "replay", "bowl.csv", *tuners).stdout)
    assert grid["median_trials"] == 4 * 20 + 18
    assert auto["median_trials"] < 40
    tune(spin_task([500, 5, 200]), log=tmp_path / "log")
    assert "spin() on" in run(tmp_path, "replay", "log").stdout


def test_export_warns_of_an_edit_and_prints_only_json(tmp_path):
    tune(spin_task([5]), log=tmp_path / "job.log")
    done = run(tmp_path, "export", script(tmp_path, "spin_task([5], flags='-O1')"), "--json")
    assert len(json.loads(done.stdout)) == 3
    assert "since it was tuned" in done.stderr


@pytest.mark.parametrize(
    ("rest", "words"),
    [
        ("sys.exit(0)", "exits as it is imported"),
        ("import argparse; argparse.ArgumentParser().parse_args(); tasks = [task, 7]", "7 is not"),
    ],
)
def test_a_script_that_would_not_be_tuned_whole_is_refused(tmp_path, rest, words):
    name = script(tmp_path, f"spin_task([5]); {rest}")
    assert words in run(tmp_path, "tune", name, code=2).stderr
