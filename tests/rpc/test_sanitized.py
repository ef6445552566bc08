"""The server under AddressSanitizer and UndefinedBehaviorSanitizer, through whole runs."""

import subprocess
import time

import numpy as np
import psutil
import pytest

import tunefleet
from support import ROOT
from support.fleet import until
from support.kernels import DOUBLE, choice_task, doubler, tune
from tunefleet import load_kernel
from tunefleet.rpc import local

FLAGS = "-fsanitize=address,undefined -fno-sanitize-recover=all"


@pytest.fixture(scope="module")
def sanitized(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sanitized")
    server = folder / "tunefleet-server"
    make = ["make", "-sj2", "-C", ROOT / "csrc", f"BUILD={folder}", f"CFLAGS=-O0 {FLAGS}"]
    subprocess.run([*make, f"LDFLAGS={FLAGS}", server], check=True)
    return server


@pytest.fixture
def reports(sanitized, monkeypatch, tmp_path):
    monkeypatch.setattr(local, "SERVER", sanitized)
    start = local.LocalSession.__init__

    def start_and_settle(session, *arguments):
        """A sanitized process deadlocks if it forks while its heartbeat's thread is starting."""
        start(session, *arguments)
        until(lambda: psutil.Process(session.process.pid).num_threads() == 2)
        time.sleep(0.2)

    monkeypatch.setattr(local.LocalSession, "__init__", start_and_settle)
    options = f"log_path={tmp_path}/report:handle_segv=0:detect_leaks=0"
    monkeypatch.setenv("ASAN_OPTIONS", options)
    monkeypatch.setenv("UBSAN_OPTIONS", options)
    return lambda: "".join(path.read_text() for path in tmp_path.glob("report*"))


@pytest.mark.parametrize("reference", [None, lambda a: 2 * a])
def test_trials_of_every_outcome(reports, reference):
    bodies = {
        **{n: f"spin({n}e-6); {DOUBLE}" for n in (1, 2, 3, 4, 5, 6, 7, 8, 9, 900_000)},
        "wrong": DOUBLE + "b[7] = 5;",
        "past": DOUBLE + "b[64] = 0;",
        "trap": "__builtin_trap();",
    }
    runner = tunefleet.LocalRunner(enable_cpu_cache_flush=True)
    result = tune(choice_task(bodies, reference=reference), runner=runner)
    assert not reports()
    assert [t.status for t in result.trials][-5:] == [
        "ok",
        "pruned",
        "wrong_result",
        *["crash"] * 2,
    ]


def test_arrays_files_and_calls(reports):
    with tunefleet.rpc.LocalSession() as session:
        arrays = [session.array(np.full(size, 3, "f")) for size in (64, 1, 1 << 20, 64)]
        del arrays[1:3]
        load_kernel(doubler(), session)(*arrays)
        session.upload(bytes(1 << 20), "zeros")
        assert len(session.download("zeros")) == 1 << 20
        with pytest.raises(tunefleet.RemoteError):
            session.load_module("zeros")
        assert arrays[1].numpy()[63] == 6
    assert not reports()
