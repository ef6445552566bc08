"""A real tracker and real servers on loopback, with a token of their own.

def test_it(fleet):                   # The fixture: a tracker with no boards yet.
    fleet.server("key")               # Returns once the tracker lists the board as free.
    with fleet.connect().request("key") as session: ...
"""

import contextlib
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from support.peers import peer_environment, peer_python
from tunefleet.rpc import connect_tracker, token
from tunefleet.rpc.program import SERVER

HOST = "127.0.0.1"
TRACKER = [sys.executable, "-m", "tunefleet", "tracker"]


def until(condition, timeout=20, what=None):
    """Polls until `condition` gives something true, and returns that."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, what() if what else f"{condition} never came true"
        time.sleep(0.01)
    return result


class Process:
    """A child whose output goes to a file. Signals reach its descendants too."""

    def __init__(self, command, log, environment=None):
        self.command, self.log, self.environment = list(map(str, command)), log, environment
        self.start()

    def start(self):
        with self.log.open("w") as output:
            self.popen = subprocess.Popen(
                self.command,
                env=self.environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )

    @property
    def output(self):
        return self.log.read_text(errors="replace")

    def expect(self, pattern, timeout=30):
        """The first match in its output, once there is one."""
        return until(lambda: re.search(pattern, self.output), timeout, lambda: self.output)

    def tree(self):
        if self.popen.poll() is not None:
            return []
        root = psutil.Process(self.popen.pid)
        return [root, *root.children(recursive=True)]

    def signal(self, number):
        for process in self.tree():
            with contextlib.suppress(psutil.NoSuchProcess):
                process.send_signal(number)

    def freeze(self):
        self.signal(signal.SIGSTOP)

    def thaw(self):
        self.signal(signal.SIGCONT)

    def kill(self):
        self.signal(signal.SIGKILL)
        self.popen.wait()


class Fleet:
    def __init__(self, folder):
        self.folder = Path(folder)
        self.token_file = self.folder / "config" / "tunefleet" / "token"
        # Processes with this environment find the token where a user's would.
        self.environment = {**os.environ, "XDG_CONFIG_HOME": str(self.folder / "config")}
        self.environment.pop("TUNEFLEET_TOKEN", None)
        self.host, self.port, self.tracker = HOST, 0, None
        self._processes = []
        self._clients = []

    @property
    def address(self):
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    def spawn(self, *command, **environment):
        log = self.folder / f"process-{len(self._processes)}.log"
        self._processes.append(Process(command, log, {**self.environment, **environment}))
        return self._processes[-1]

    def run(self, *arguments):
        """One of our commands, to its end."""
        command = [sys.executable, "-m", "tunefleet", *map(str, arguments)]
        return subprocess.run(
            command, env=self.environment, capture_output=True, text=True, timeout=60
        )

    def start_tracker(self, *flags):
        """Starts it, or starts it again on the same port."""
        if self.tracker:
            self.tracker.kill()
        self.tracker = self.spawn(*TRACKER, "--host", self.host, "--port", self.port, *flags)
        self.port = int(self.tracker.expect(r"listening on \S+:(\d+)\n")[1])
        return self

    def start_stock_tracker(self, peer):
        token.load(self.token_file, create=True)
        script = (
            "import time; from tvm.rpc.tracker import Tracker;"
            f"t = Tracker({HOST!r}, 20000 + {os.getpid()} % 9000, 30000, silent=True);"
            "print('port', t.port, flush=True); time.sleep(3600)"
        )
        self.tracker = self.spawn(peer_python(peer), "-c", script, **peer_environment())
        self.port = int(self.tracker.expect(r"port (\d+)\n", 60)[1])
        return self

    def server(
        self,
        key="board",
        *flags,
        name=None,
        tracker=None,
        wait=True,
        program=(SERVER,),
        **environment,
    ):
        """Our server. Each gets a --name of its own, unless `name` is given; "" gives none."""
        name = f"b{len(self._processes)}" if name is None else name
        work = self.folder / "work"
        work.mkdir(exist_ok=True)
        identity = ["--key", key, "--name", name, "--work-dir", work]
        server = self.spawn(
            *program, "--tracker", tracker or self.address, *identity, *flags, **environment
        )
        server.name = os.uname().nodename + (f"/{name}" if name else "")
        if wait:
            server.port = int(server.expect(r"listening on \S+:(\d+)\n")[1])
            server.expect("joined the")
            self.wait_for(server, "free", "listed")
        return server

    def stock_server(self, peer, key="board", **options):
        """TVM's Python server. The tracker must --trust 127.0.0.1."""
        options = {"tracker_addr": (self.host, self.port), "key": key, "silent": True, **options}
        script = (
            "import time; from tvm.rpc import Server;"
            f"s = Server({HOST!r}, 30000 + {os.getpid()} % 2000, 32700, **{options!r});"
            "print('port', s.port, flush=True); time.sleep(3600)"
        )
        server = self.spawn(peer_python(peer), "-c", script, **peer_environment())
        server.port = int(server.expect(r"port (\d+)\n", 60)[1])
        server.name = f"{options.get('custom_addr', HOST)}:{server.port}"
        self.wait_for(server, "free", "listed")
        return server

    def hold(self, key, priority=1, wait=True):
        """Another process that takes a board and keeps it."""
        script = (
            "import time; from tunefleet.rpc import connect_tracker;"
            f"s = connect_tracker({self.host!r}, {self.port}).request({key!r}, {priority});"
            "print('holding', flush=True); time.sleep(3600)"
        )
        holder = self.spawn(sys.executable, "-c", script)
        if wait:
            holder.expect("holding")
        return holder

    def connect(self):
        self._clients.append(connect_tracker(self.host, self.port, self.token_file))
        return self._clients[-1]

    def status(self):
        with connect_tracker(self.host, self.port, self.token_file) as tracker:
            return tracker.status()

    def wait_for(self, server, *states, timeout=20):
        """The board's status, once it is in one of these states."""

        def find():
            boards = self.status().boards
            return next((b for b in boards if b.name == server.name and b.state in states), None)

        return until(find, timeout, lambda: f"{self.status()}\n{server.output}")

    def close(self):
        for client in self._clients:
            client.close()
        for process in reversed(self._processes):
            process.kill()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.close()


@pytest.fixture
def bare_fleet(tmp_path, monkeypatch):
    """No tracker yet. This process finds the fleet's token with no argument."""
    with Fleet(tmp_path) as fleet:
        monkeypatch.setenv("XDG_CONFIG_HOME", fleet.environment["XDG_CONFIG_HOME"])
        monkeypatch.delenv("TUNEFLEET_TOKEN", raising=False)
        yield fleet
        assert not fleet.tracker or "Traceback" not in fleet.tracker.output, fleet.tracker.output


@pytest.fixture
def fleet(bare_fleet):
    return bare_fleet.start_tracker()
