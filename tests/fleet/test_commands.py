"""`status`, `revoke`, `doctor` and the tracker's own options."""

import json
import signal
import socket
import subprocess
import sys

import pytest

from support.fleet import TRACKER, until
from support.relay import closed_port
from tunefleet.rpc.messages import TRACKER_MAGIC, frame


def test_status_shows_boards_holders_and_waiters_and_revoke_frees(fleet):
    assert "No board has joined" in fleet.run("status", "--port", fleet.port).stdout
    server = fleet.server("pi")
    holder, waiter = fleet.hold("pi"), fleet.hold("pi", priority=7, wait=False)
    until(lambda: fleet.status().queue)
    text = fleet.run("status", "--host", fleet.host, "--port", fleet.port).stdout
    [row] = [line for line in text.splitlines() if server.name in line]
    for part in f"127.0.0.1:{server.port}", "cpu x", "held for", f"process {holder.popen.pid}":
        assert part in row
    assert f"process {waiter.popen.pid}" in text.partition("waiting for")[2]
    assert f"process {holder.popen.pid}" in fleet.run("revoke", "pi", "--port", fleet.port).stdout
    waiter.expect("holding")
    shown = json.loads(fleet.run("status", "--tracker", fleet.address, "--json").stdout)
    assert shown["boards"][0]["holder"]["pid"] == waiter.popen.pid
    assert "revoked" in shown["faults"][0]["text"]


def test_watching_outlasts_the_tracker_and_both_stop_quietly(fleet):
    watcher = fleet.spawn(
        sys.executable, "-m", "tunefleet", "status", "--watch", "--port", fleet.port
    )
    watcher.expect("No board")
    watcher.expect(fleet.server("pi").name)
    fleet.tracker.popen.send_signal(signal.SIGINT)
    assert fleet.tracker.popen.wait(10) == 0
    watcher.expect("retrying")
    watcher.popen.send_signal(signal.SIGINT)
    watcher.popen.wait(10)
    assert "Traceback" not in watcher.output


def examine(fleet, *flags):
    done = fleet.run("doctor", "--json", *flags)
    report = json.loads(done.stdout)
    assert done.returncode == (not report["ok"])
    return report["steps"][-1]


def test_the_doctor_reaches_a_trial_here_and_on_a_board(fleet):
    assert "the right result" in examine(fleet)["detail"]
    server = fleet.server("pi")
    done = fleet.run("doctor", "--tracker", fleet.address)
    assert [line.split()[:2] for line in done.stdout.splitlines()] == [
        ["ok", step] for step in ("token", "tracker", "key", "session", "device", "build", "trial")
    ]
    assert f"on {server.name}, at 127.0.0.1:{server.port}" in done.stdout


def test_the_doctor_names_the_step_that_fails(fleet):
    with closed_port() as port:
        assert examine(fleet, "--tracker", f"127.0.0.1:{port}")["step"] == "tracker"
    server = fleet.server("pi")
    there = "--tracker", fleet.address, "--key"
    last = examine(fleet, *there, "PIE")
    assert (last["step"], last["ok"]) == ("key", False)
    assert "did you mean 'pi'" in last["fix"]
    assert "but no vta" in examine(fleet, *there, "pi", "--target", "vta")["detail"]
    with fleet.connect().request("pi"):
        assert __file__ in examine(fleet, *there, "pi", "--wait", "0.1")["detail"]
    server.kill()
    last = examine(fleet, *there, "pi")
    assert (last["step"], "has left" in last["detail"]) == ("key", True)


def test_a_tracker_whose_output_nobody_reads_goes_on(bare_fleet):
    command = [*TRACKER, "--port", "0", "--trust", "127.0.0.1"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(command, env=bare_fleet.environment, **pipes) as tracker:
        try:
            bare_fleet.port = int(tracker.stdout.readline().rpartition(b":")[2])
            offers = [frame([3, "k" * 400, [port, f"k:{port}"]]) for port in range(1, 500)]
            with socket.create_connection((bare_fleet.host, bare_fleet.port)) as stock:
                stock.sendall(TRACKER_MAGIC + b"".join(offers))
                until(lambda: len(bare_fleet.status().boards) == len(offers))
            until(lambda: bare_fleet.status().faults)  # A line for each board that left.
        finally:
            tracker.kill()


@pytest.mark.parametrize("flags", [("--trust", "everyone"), ("--reset", "pi")])
def test_bad_tracker_options_are_refused(bare_fleet, flags):
    done = bare_fleet.run("tracker", "--port", "0", *flags)
    assert done.returncode == 2
    assert f"{flags[0]} needs" in done.stderr
