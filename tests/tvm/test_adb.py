"""Our server on a phone, through a stand-in for adb."""

import os
import re
import socket
import sys
import time

import pytest

from support import ROOT
from support.variants import variants, verdicts
from tunefleet import RPCRunner, rpc
from tunefleet.errors import DeviceUnavailable, SetupError
from tunefleet.rpc.adb import Phone, PhoneServer
from tunefleet.rpc.program import SERVER


@pytest.fixture
def phone(tmp_path, monkeypatch):
    (tmp_path / "tmp").mkdir()
    adb = tmp_path / "adb"
    adb.write_text(f'#!/bin/sh\nexec {sys.executable} -S {ROOT}/tests/tvm/fake_adb.py "$@"\n')
    adb.chmod(0o700)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setenv("FAKE_PHONE", str(tmp_path))
    monkeypatch.setenv("FAKE_DEVICES", "pixel:5555\tdevice")
    monkeypatch.setenv("TUNEFLEET_TOKEN", "a-token-that-must-stay-out-of-argv")
    monkeypatch.setenv("FAKE_ABI", "arm64-v8a")
    monkeypatch.delenv("ANDROID_SERIAL", raising=False)
    yield tmp_path
    assert not [*tmp_path.glob("tmp/*"), *tmp_path.glob("tunnel-*")]
    assert os.environ["TUNEFLEET_TOKEN"] not in (tmp_path / "commands").read_text()


def test_the_server_is_pushed_started_and_reached(phone):
    with PhoneServer(Phone(), binary=SERVER) as server:
        session = rpc.connect("127.0.0.1", server.port)
        session.upload(b"abc", "note")
        assert session.board.name.endswith("/pixel-5555")
        assert [path.read_bytes() for path in phone.glob("tmp/*/*/note")] == [b"abc"]
    with pytest.raises(DeviceUnavailable):
        session.download("note")


def test_the_phone_cleans_up_by_itself_when_the_link_drops(phone):
    with PhoneServer(Phone(), binary=SERVER) as server:
        server._shell.stdin.close()
        deadline = time.monotonic() + 20
        while any(phone.glob("tmp/*")):
            assert time.monotonic() < deadline
            time.sleep(0.01)


def test_the_reverse_tunnel_is_removed_by_the_name_it_was_made_with(phone):
    with socket.create_server(("127.0.0.1", 0)) as tracker:
        port = tracker.getsockname()[1]
        PhoneServer(Phone(), binary=SERVER, tracker_port=port, flags=["--key", "k"]).close()
    made, removed = re.findall(r"'reverse', '[\w-]+', '(.*?)'", (phone / "commands").read_text())
    assert made == removed


def test_failures_to_start_are_explained_and_undone(phone):
    with pytest.raises(DeviceUnavailable, match="unknown option --nonsense"):
        PhoneServer(Phone(), binary=SERVER, flags=["--nonsense"])
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(DeviceUnavailable, match="already in use"):
            PhoneServer(Phone(), binary=SERVER, port=port)


def test_the_build_needs_a_known_abi_and_the_ndk(phone, monkeypatch):
    for name in ("ANDROID_NDK_HOME", "ANDROID_NDK_ROOT", "ANDROID_NDK", "TVM_NDK_CC"):
        monkeypatch.delenv(name, raising=False)
    with pytest.raises(SetupError, match="ANDROID_NDK_HOME"):
        PhoneServer(Phone())
    monkeypatch.setenv("FAKE_ABI", "mips")
    with pytest.raises(SetupError, match="--server FILE"):
        PhoneServer(Phone())


@pytest.mark.parametrize(
    ("listed", "serial", "said"),
    [
        ("", None, "adb lists none"),
        ("a\tdevice\nb\tdevice", None, "--serial"),
        ("a\tdevice", "b", "adb lists a"),
        ("a\tunauthorized", None, "allow USB debugging"),
        ("a\tdevice\nb\toffline", "b", "adb reconnect"),
    ],
)
def test_choosing_a_phone(phone, monkeypatch, listed, serial, said):
    monkeypatch.setenv("FAKE_DEVICES", listed)
    with pytest.raises(DeviceUnavailable, match=said):
        Phone(serial)


def test_the_command_joins_a_tracker_and_leaves_it_clean(phone, fleet, monkeypatch):
    flags = ["--tracker", fleet.address, "--key", "pixel", "--server", SERVER]
    fakes = {k: v for k, v in os.environ.items() if k.startswith(("FAKE_", "PATH"))}
    command = fleet.spawn(sys.executable, "-m", "tunefleet", "adb", *flags, **fakes)
    port = int(command.expect(r"is at 127.0.0.1:(\d+)")[1])
    command.expect("joined the")
    assert verdicts(variants("right"), RPCRunner("pixel", fleet.host, fleet.port)) == ["ok"]
    assert fleet.status().boards[0].address == f"127.0.0.1:{port}"
    command.popen.terminate()
    command.popen.wait(30)
    monkeypatch.setenv("TUNEFLEET_TOKEN", fleet.token_file.read_text().strip())
