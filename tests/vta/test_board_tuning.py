"""Tuning on a mock board, through the real driver, and through a tracker."""

import json
import subprocess
import sys

import numpy as np
import pytest

import tunefleet
from support.vta_board import bitstream
from tunefleet import vta
from tunefleet.vta import tasks
from tunefleet.vta.timing import PYNQ

SHAPE = (1, 14, 14, 32, 32, 3, 3, 1, 1, 1, 1)
ONCE = {"number": 1, "repeat": 1}


@pytest.fixture(autouse=True)
def no_calibration(monkeypatch):
    monkeypatch.setattr(tasks, "calibrations", {})


def tune_on(board, trials, task=None):
    runner = tunefleet.LocalRunner(environment=board.environment, **ONCE)
    task = task or vta.conv2d(*SHAPE)
    return tunefleet.tune(task, trials, runner=runner, final=False, progress=False)


def test_a_board_behind_the_tracker_is_measured_and_corrects_the_model(fleet, board, tmp_path):
    board.cache_bitstream()
    board.timing = vta.Timing(hertz=10e6)
    fleet.server("pynq", **board.environment)
    runner, task = tunefleet.RPCRunner("pynq", fleet.host, fleet.port, **ONCE), vta.conv2d(*SHAPE)
    result = tunefleet.tune(task, 4, tmp_path / "log", runner=runner, progress=False)
    assert result.best.final
    assert not result.best.conditions.modelled
    assert result.best.target.endswith("-model=pynq_1x16_i8w8a32_15_15_18_17")
    for trial in result.trials:
        assert trial.cost >= 0.9 * vta.estimate(task, trial.config, board.timing)
    (calibration,) = tasks.calibrations.values()
    program = task.lower(result.best.config)
    assert calibration.timing.seconds(program) > 5 * PYNQ.seconds(program)

    inputs = task.op.sample_inputs(seed=3)
    with tunefleet.load(task, tmp_path / "log", runner) as kernel:
        assert np.array_equal(kernel(*inputs.values()), task.op.reference(**inputs))
    assert board.programmed == 1


def test_the_command_tunes_resnet18_on_a_board(fleet, board, tmp_path):
    board.cache_bitstream()
    fleet.server("pynq", **board.environment)
    command = [sys.executable, "-m", "tunefleet", "tune", "resnet18", "--target", "vta", "--json"]
    command += ["--tracker", fleet.address, "--key", "pynq", "--trials", "10", "--repeat", "1"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    rows = json.loads(done.stdout)
    assert [(r["statuses"], r["conditions"]["modelled"]) for r in rows] == [({"ok": 1}, False)] * 10


def test_a_server_with_no_vta_is_refused_before_the_first_trial(fleet):
    fleet.server("pynq")
    runner = tunefleet.RPCRunner("pynq", fleet.host, fleet.port)
    with pytest.raises(tunefleet.DeviceUnavailable, match=r"(?s)cpu.*--vta-simulator"):
        tunefleet.tune(vta.conv2d(*SHAPE), 1, runner=runner, progress=False)


def test_a_hang_is_the_boards_fault_and_the_trial_is_run_again(board):
    board.cache_bitstream()
    board.hang_after = board.SELF_TEST_RUNS + 2
    assert [trial.status for trial in tune_on(board, 3).trials] == ["ok"] * 3
    assert board.programmed == 2


def test_a_board_that_computes_wrongly_wins_nothing(board):
    def without_long_stores(instructions):
        words = np.frombuffer(instructions, np.uint16).reshape(-1, 8).copy()
        words[(words[:, 0] & 7 == 1) & (len(words) > 20), 5] = 0
        return words.tobytes()

    board.cache_bitstream()
    board.spoil = without_long_stores
    assert {trial.status for trial in tune_on(board, 3).trials} == {"wrong_result"}


@pytest.mark.parametrize(
    ("task", "message"),
    [
        (vta.conv2d(*SHAPE, config=vta.Config(0, 5)), "no bitstream.*1x32"),
        (vta.add(1, 512, 512, 32), "contiguous memory"),
    ],
)
def test_what_the_board_cannot_run_stops_the_run_with_the_fix(board, task, message):
    board.cache_bitstream()
    with pytest.raises(tunefleet.SetupError, match=message):
        tune_on(board, 3, task)


@pytest.mark.parametrize("how", ["named", "plain", "loaded"])
def test_a_forgotten_geometry_is_refused_with_a_fix_that_works(board, monkeypatch, how):
    wide = vta.Config(0, 5)
    path = board.write(f"{wide.bitstream if how == 'named' else 'vta'}.bit", bitstream(wide))
    if how == "loaded":
        with tunefleet.rpc.LocalSession((), board.environment) as session:
            vta.program_fpga(session, path, wide)
    else:
        monkeypatch.setenv("TUNEFLEET_VTA_BITSTREAM", str(path))
    fix = "TUNEFLEET_VTA_CONFIG" + ("" if how == "plain" else f"={wide.bitstream}")
    with pytest.raises(tunefleet.SetupError, match=fix):
        tune_on(board, 1)
    monkeypatch.setenv("TUNEFLEET_VTA_CONFIG", wide.bitstream)
    task = vta.conv2d(*SHAPE, config=vta.Config.from_environment())
    assert tune_on(board, 1, task).best.status == "ok"
