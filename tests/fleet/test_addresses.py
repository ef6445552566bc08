"""Finding the tracker and reaching the board: tunnels, NAT, IPv6 and mixed-up ports."""

import contextlib
import os
import shutil
import socket
import subprocess
import sys

import numpy as np
import psutil
import pytest

from support import ROOT
from support.fleet import SERVER, until
from support.relay import Relay, closed_port
from tunefleet.errors import DeviceUnavailable, UsageError
from tunefleet.rpc import connect, connect_tracker, leases
from tunefleet.rpc.address import split_address, tracker_address
from tunefleet.rpc.messages import TRACKER_MAGIC, frame


def has_ipv6():
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        return False
    return True


def carries(session, megabytes=0):
    data = np.random.default_rng(0).integers(0, 255, 16 + (megabytes << 20), np.uint8)
    return np.array_equal(session.array(data).numpy(), data)


def test_a_board_that_cannot_be_dialled_is_relayed(fleet):
    with closed_port() as port, Relay(fleet.port) as tunnel:
        server = fleet.server("k", "--custom-addr", f"127.0.0.1:{port}", tracker=tunnel.address)
        until(lambda: fleet.wait_for(server, "free").note == "relayed: connection refused")
        [fault] = fleet.status().faults
        assert f"at 127.0.0.1:{port}, the address that its --host or --custom-addr" in fault.text
        for megabytes in 0, 24:
            with fleet.connect().request("k") as session:
                assert leases.of(session).route == "relayed by the tracker"
                assert carries(session, megabytes)


def test_a_client_falls_back_on_the_relay_where_only_the_tracker_gets_through(fleet):
    with Relay() as forward:
        server = fleet.server("k", "--custom-addr", forward.address, wait=False)
        forward.target = int(server.expect(r"listening on \S+:(\d+)\n")[1])
        fleet.start_tracker()  # So that its probe finds the forward complete.
        assert fleet.wait_for(server, "free").address == forward.address
        with fleet.connect().request("k") as session:
            assert forward.address in leases.of(session).route
        fleet.wait_for(server, "free")
        forward.stall()
        for tries in 1, 0:  # It remembers.
            before = forward.connections
            with fleet.connect().request("k") as session:
                assert carries(session)
            assert forward.connections - before == tries


def test_the_board_next_door_is_not_taken_for_the_one_granted(fleet):
    neighbour = fleet.server("other")
    behind_nat = fleet.server("k", "--custom-addr", f"127.0.0.1:{neighbour.port}")
    with fleet.connect().request("k") as session:
        assert session.board.name == behind_nat.name


def test_a_board_in_a_network_of_its_own_needs_no_flags(tmp_path):
    namespace = ["unshare", "--map-root-user", "--net"]
    if (
        not shutil.which("ip")
        or subprocess.run([*namespace, "ip", "link"], capture_output=True).returncode
    ):
        pytest.skip("needs iproute2 and unprivileged network namespaces")
    done = subprocess.run(
        [*namespace, sys.executable, ROOT / "tests/fleet/in_namespaces.py", tmp_path],
        env={**os.environ, "PYTHONPATH": os.pathsep.join([str(ROOT / "tests"), *sys.path])},
        capture_output=True,
        text=True,
        timeout=60,
    )
    if done.returncode == 77:
        pytest.skip("the kernel has no veth devices")
    assert done.stdout.splitlines() == ["10.77.0.2", "relayed by the tracker"], done.stderr


@pytest.mark.skipif(not has_ipv6(), reason="no IPv6 loopback")
def test_ipv6(bare_fleet):
    bare_fleet.host = "::1"
    server = bare_fleet.start_tracker().server("k")
    with connect_tracker(bare_fleet.address).request("k") as session:
        assert f"[::1]:{server.port}" in leases.of(session).route
        assert carries(session)


def test_every_address_of_a_name_is_tried(fleet, monkeypatch):
    with closed_port() as port:
        found = [
            (socket.AF_INET6, socket.SOCK_STREAM, 0, "", ("::1", port, 0, 0)),
            (socket.AF_INET, socket.SOCK_STREAM, 0, "", ("127.0.0.1", port)),
            (socket.AF_INET, socket.SOCK_STREAM, 0, "", ("127.0.0.1", fleet.port)),
        ]
        monkeypatch.setattr(socket, "getaddrinfo", lambda *args, **keywords: found)
        assert connect_tracker("localhost", fleet.port).status().boards == []


def test_a_server_that_starts_first_says_what_it_dials_and_joins_later(bare_fleet):
    with closed_port() as bare_fleet.port:
        server = bare_fleet.server("k", wait=False)
        server.expect(rf"tracker {bare_fleet.address}: cannot connect \(Connection refused\)")
        with pytest.raises(
            DeviceUnavailable, match=r"connection refused\nFix: .*tunefleet tracker"
        ):
            connect_tracker(bare_fleet.address)
    assert bare_fleet.start_tracker().wait_for(server, "free")


def test_swapped_ports_say_what_answered(fleet):
    server = fleet.server("k")
    with pytest.raises(DeviceUnavailable, match="a device server's port, not a tracker's"):
        connect_tracker(fleet.host, server.port)
    with pytest.raises(DeviceUnavailable, match="it is a tracker, not a server"):
        connect(fleet.host, fleet.port, "k")
    lost = fleet.server("k", tracker=f"127.0.0.1:{server.port}", wait=False)
    lost.expect("that is a device server's port")


def test_a_port_that_answers_nothing_is_reported():
    with Relay() as dead_end, pytest.raises(DeviceUnavailable, match="a tunnel with no far end"):
        connect_tracker(dead_end.address)
    with (
        socket.create_server(("127.0.0.1", 0)) as deaf,
        pytest.raises(DeviceUnavailable, match="listens there but does not answer"),
    ):
        connect_tracker(*deaf.getsockname())


def test_a_port_is_bound_or_refused_and_only_port_end_searches(fleet):
    done = fleet.run("tracker", "--port", fleet.port)
    assert done.returncode == 1
    assert f"cannot listen on {fleet.address}: the port is taken" in done.stderr
    server = fleet.spawn(SERVER, "--port", fleet.port)
    assert server.popen.wait(20) == 1
    flags = "--port", fleet.port, "--port-end", min(fleet.port + 50, 65536)
    assert fleet.server("k", *flags).port > fleet.port


@pytest.mark.parametrize(
    ("text", "parts"),
    [("h", ("h", 9190)), ("h:1", ("h", 1)), ("[::1]:2", ("::1", 2)), ("::1", ("::1", 9190))],
)
def test_addresses_are_split(text, parts):
    assert split_address(text) == parts


@pytest.mark.parametrize(
    "text", ["", ":1", "h:", "h:0", "h:65536", "h:x", "[::1]:", "h:٣", "9190", "tcp://h:1"]
)
def test_bad_addresses_are_refused(text):
    with pytest.raises(UsageError):
        split_address(text)


@pytest.mark.parametrize(
    ("flags", "text"),
    [
        (["--tracker", "9190"], "--tracker needs HOST:PORT"),
        (["--tracker", "tcp://localhost:9190"], "--tracker needs HOST:PORT"),
        (["--work-dir", SERVER], "is not a folder"),
        (["--trust", "127.0.0.1"] * 33, "may each be given 32 times"),
        (["--trust", "127.0.0.1"] * 32 + ["--port", "x"], "--port needs a number"),
    ],
)
def test_bad_server_options_are_refused(flags, text):
    done = subprocess.run([SERVER, *flags, "stray"], capture_output=True, text=True, timeout=20)
    assert done.returncode == 2
    assert text in done.stderr


def test_a_dial_that_gets_no_answer_points_at_a_firewall():
    with socket.create_server(("127.0.0.1", 0), backlog=0) as full:
        address = full.getsockname()
        with socket.create_connection(address), pytest.raises(DeviceUnavailable) as caught:
            connect(*address, timeout=0.2)  # With its backlog full, Linux drops what comes.
    assert f"firewall blocks port {address[1]}" in caught.value.fix


def test_tvms_variables_fill_what_is_left_out(monkeypatch):
    monkeypatch.setenv("TVM_TRACKER_HOST", "lab")
    monkeypatch.setenv("TVM_TRACKER_PORT", "7")
    assert (tracker_address(), tracker_address("h"), tracker_address(port=8)) == (
        ("lab", 7),
        ("h", 7),
        ("lab", 8),
    )


def test_a_stock_board_that_cannot_be_dialled_is_named_with_its_address(bare_fleet):
    fleet = bare_fleet.start_tracker("--trust", "127.0.0.1")
    with closed_port() as port, socket.create_connection((fleet.host, fleet.port)) as stock:
        stock.sendall(TRACKER_MAGIC + frame([3, "k", [port, "k:0.5"], None]))
        with pytest.raises(DeviceUnavailable) as caught:
            fleet.connect().request("k", timeout=10)
        assert f"127.0.0.1:{port} (the address from which it reached the" in caught.value.problem
        assert "--custom-addr" in caught.value.fix
        until(lambda: "connection refused" in str(fleet.status().faults))


SLOW_RESOLVER = """
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
int getaddrinfo(const char *host, const char *service, const void *hints, void *found) {
  int (*real)(const char *, const char *, const void *, void *) = dlsym(RTLD_NEXT, "getaddrinfo");
  if (!access(getenv("OUTAGE"), F_OK)) {
    fputs("the resolver hangs\\n", stderr);
    sleep(60);
  }
  return real("127.0.0.1", service, hints, found);
}
"""


def test_a_resolver_that_hangs_stops_neither_clients_nor_rejoining_nor_exit(fleet, tmp_path):
    library, outage = tmp_path / "resolver.so", tmp_path / "outage"
    build = ["cc", "-D_GNU_SOURCE", "-shared", "-fPIC", "-xc", "-", "-o", library, "-ldl"]
    subprocess.run(build, input=SLOW_RESOLVER, text=True, check=True)
    preload = {"LD_PRELOAD": str(library), "OUTAGE": str(outage)}
    server = fleet.server("k", tracker=f"localhost:{fleet.port}", **preload)
    outage.touch()
    fleet.tracker.kill()
    server.expect("the resolver hangs")
    with connect(fleet.host, server.port, "k") as session:
        assert carries(session)
    fleet.start_tracker().wait_for(server, "free")
    children = server.tree()[1:]
    server.popen.terminate()
    assert server.popen.wait(10) == 0
    until(lambda: not any(map(is_alive, children)))


def is_alive(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE


def test_a_granted_session_opens_in_one_exchange_with_the_board(fleet):
    with Relay() as path:
        server = fleet.server("k", "--custom-addr", path.address, wait=False)
        path.target = int(server.expect(r"listening on \S+:(\d+)\n")[1])
        fleet.start_tracker().wait_for(server, "free")
        until(lambda: b"server:k" in path.carried)  # The tracker's probe.
        with fleet.connect().request("k"):
            _, session = path.carried.rsplit(b"client:k", 1)
    assert session.index(b'"pid"') < session.index(b"server:k")
