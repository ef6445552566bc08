"""Peers that die, freeze or are cut off. Judging silence takes 8 s, so the cases share it."""

import signal
import socket
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import ROOT
from support.fleet import until
from support.fleet_tasks import SPIN, job, runner_on
from support.relay import Relay
from tunefleet.errors import SessionClosed
from tunefleet.rpc import connect

TUNER = """
import sys; sys.path.insert(0, {tests!r})
import tunefleet
from support.fleet_tasks import task
runner = tunefleet.RPCRunner({key!r}, "127.0.0.1", {port}, timeout=600)
tunefleet.tune(task({action!r}), runner=runner)
"""


def start_tuner(fleet, key="k", action=SPIN):
    script = TUNER.format(tests=str(ROOT / "tests"), port=fleet.port, key=key, action=action)
    return fleet.spawn(sys.executable, "-c", script)


def test_a_holder_killed_in_mid_kernel_frees_the_board_and_leaves_nothing(fleet, tmp_path):
    mark = tmp_path / "running"
    server = fleet.server("k", MARK=str(mark))
    holder = start_tuner(fleet)
    until(mark.exists, 60, lambda: holder.output)
    waiter = start_tuner(fleet)
    waiter.expect(f"Waiting: .*process {holder.popen.pid}")
    waiter.popen.send_signal(signal.SIGINT)
    assert waiter.popen.wait(5) != 0
    until(lambda: not fleet.status().queue)
    holder.kill()
    fleet.wait_for(server, "free", timeout=5)
    assert len(server.tree()) == 1
    assert not list((fleet.folder / "work").iterdir())


def test_whatever_falls_silent_is_noticed_and_comes_back(fleet, tmp_path):
    mark = tmp_path / "running"
    idle, held = fleet.server("idle"), fleet.server("held")
    working = fleet.server("k", MARK=str(mark))
    holder, runner = fleet.hold("held"), runner_on(fleet)
    begun, go_on = tmp_path / "begun", tmp_path / "go_on"
    innocent = fleet.server("paused", MARK=str(begun))
    paused = start_tuner(fleet, "paused", f'while (access("{go_on}", F_OK)) usleep(10000)')
    until(begun.exists, 60, lambda: paused.output)
    with (
        Relay(fleet.port) as uplink,
        Relay(fleet.server("cut").port) as path,
        runner.open("cpu") as pool,
        socket.create_connection((fleet.host, held.port), 20) as mute,
        ThreadPoolExecutor() as threads,
    ):
        far = fleet.server("far", tracker=uplink.address)
        cut_off = connect(fleet.host, path.port, "cut")
        trial = threads.submit(pool.run, [job(runner, "usleep(300000)")])
        until(mark.exists)
        for process in working, idle, holder, paused:
            process.freeze()
        uplink.stall()
        path.stall()
        healthy, spare = fleet.server("k", wait=False), fleet.server("idle", wait=False)
        with fleet.connect().request("idle") as session:  # The frozen one is granted first.
            assert session.board.name == spare.name

        assert [(each.status, each.board) for each in trial.result(30)] == [("ok", healthy.name)]
        for server in idle, working, far:
            assert "silent" in fleet.wait_for(server, "gone").note
        fleet.wait_for(held, "free")
        until(lambda: fleet.status().queue_info["cut"]["free"])
        assert mute.recv(1) == b""

        fleet.wait_for(innocent, "free")
        go_on.touch()
        paused.thaw()
        assert paused.popen.wait(30) == 0, paused.output
        assert "this process was stopped for" in paused.output
        assert not [fault for fault in fleet.status().faults if innocent.name in fault.text]

        uplink.resume()
        path.resume()
        with pytest.raises(SessionClosed):
            cut_off.array([1])
        for server in idle, working, far:
            server.thaw()
            fleet.wait_for(server, "free", "held")
