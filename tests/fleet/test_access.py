"""The token, --trust, and connections that never finish a handshake."""

import contextlib
import socket
import stat

import psutil
import pytest

from support.fleet import until
from support.relay import Relay
from tunefleet.errors import DeviceUnavailable
from tunefleet.rpc import connect, connect_tracker
from tunefleet.rpc.messages import SERVER_MAGIC, sized
from tunefleet.rpc.token import load


def test_the_token_is_private_and_crosses_no_wire_and_no_log(fleet):
    assert stat.S_IMODE(fleet.token_file.stat().st_mode) == 0o600
    assert str(fleet.token_file) in fleet.tracker.output
    with Relay(fleet.port) as to_tracker, Relay() as to_board:
        server = fleet.server("k", tracker=to_tracker.address)
        to_board.target = server.port
        connect_tracker(to_tracker.address).request("k").close()
        connect("127.0.0.1", to_board.port, "k").close()
    seen = (to_tracker.carried + to_board.carried).decode("latin-1")
    assert '"proof"' in seen
    assert load().secret not in seen + fleet.tracker.output + server.output


def test_nothing_listens_beyond_loopback_unless_asked(fleet):
    for process in fleet.tracker, fleet.server("k"):
        links = psutil.Process(process.popen.pid).net_connections("inet")
        assert [link.laddr.ip for link in links if link.status == "LISTEN"] == ["127.0.0.1"]


def test_a_client_with_no_token_or_another_is_told_where_it_looked(fleet, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "elsewhere"))
    with pytest.raises(DeviceUnavailable, match=r"there is none at .*elsewhere.*\nFix: Copy"):
        connect_tracker(fleet.address)
    monkeypatch.setenv("TUNEFLEET_TOKEN", "a guess")
    with pytest.raises(DeviceUnavailable, match="refused the token from TUNEFLEET_TOKEN"):
        connect_tracker(fleet.address)


def test_a_server_without_the_token_joins_once_it_is_copied(fleet, tmp_path):
    server = fleet.server("k", wait=False, XDG_CONFIG_HOME=str(tmp_path / "board"))
    server.expect("it needs the fleet token, and there is none at")
    status = fleet.status()
    assert not status.boards
    assert [fault.text for fault in status.faults] == ["127.0.0.1 was refused: it has no token"]
    (tmp_path / "board/tunefleet").mkdir(parents=True)
    (tmp_path / "board/tunefleet/token").write_text(fleet.token_file.read_text())
    fleet.wait_for(server, "free")


def test_trust_admits_a_client_by_address_but_a_server_still_wants_proof(bare_fleet, monkeypatch):
    fleet = bare_fleet.start_tracker("--trust", "127.0.0.0/8")
    server = fleet.server("k")
    fleet.server("k", wait=False, TUNEFLEET_TOKEN="another").expect("did not prove that it has")
    monkeypatch.setenv("TUNEFLEET_TOKEN", "a guess")
    with connect_tracker(fleet.address).request("k") as session:
        assert session.array([1]).numpy() == [1]
    with pytest.raises(DeviceUnavailable, match="its fleet token differs"):
        connect(fleet.host, server.port, "k")


def test_stray_connections_block_neither_board_nor_tracker(fleet):
    server = fleet.server("k")
    openings = [
        b"",
        b"GET / HTTP/1.0\r\n\r\n",
        SERVER_MAGIC + sized(b""),
        SERVER_MAGIC + b"\xff" * 4,
    ]
    with contextlib.ExitStack() as strays:
        for port in server.port, fleet.port:
            for opening in [*openings, *[b""] * 140, SERVER_MAGIC + sized(b"client:k")]:
                link = strays.enter_context(socket.create_connection((fleet.host, port)))
                link.sendall(opening)
        with fleet.connect().request("k", timeout=4) as session:
            assert session.array([1]).numpy() == [1]
    until(lambda: psutil.Process(server.popen.pid).num_fds() < 12)
