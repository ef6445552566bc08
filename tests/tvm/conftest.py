import contextlib
import subprocess

import pytest

from support.fleet import Fleet
from support.zygote import Zygote
from tunefleet.rpc.program import SERVER

TRUST = ["--trust", "127.0.0.1/32"]


@pytest.fixture(scope="module", autouse=True)
def home(tmp_path_factory):
    """A folder with this module's token and build cache."""
    folder = tmp_path_factory.mktemp("home")
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("TUNEFLEET_TOKEN", raising=False)
        patch.setenv("XDG_CONFIG_HOME", str(folder / "config"))
        patch.setenv("TUNEFLEET_CACHE_DIR", str(folder / "cache" / "builds"))
        yield folder


@pytest.fixture(scope="session")
def zygotes():
    started = {}
    yield started
    for each in started.values():
        each.close()


@pytest.fixture(scope="module", params=["tvm27", "tvm19"])
def peer(request, zygotes):
    if request.param not in zygotes:
        zygotes[request.param] = Zygote(request.param)
    return zygotes[request.param]


@pytest.fixture(scope="module")
def trusting(home):
    """Our tracker, admitting stock peers."""
    with Fleet(home) as fleet:
        yield fleet.start_tracker(*TRUST)


@pytest.fixture(scope="module")
def serve():
    """Starts tunefleet-server on loopback, and gives its port."""
    with contextlib.ExitStack() as stack:

        def start(*flags, trust=True):
            command = [SERVER, "--host", "127.0.0.1", "--port", "0", *map(str, flags)]
            process = subprocess.Popen(command + TRUST * trust, stdout=subprocess.PIPE, text=True)
            stack.enter_context(process)
            stack.callback(process.terminate)
            return int(process.stdout.readline().rpartition(":")[2])

        yield start
