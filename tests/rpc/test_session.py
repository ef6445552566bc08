import gc
import os
import signal
import threading
import time
import tracemalloc

import ml_dtypes
import numpy as np
import psutil
import pytest

import tunefleet
from support.fleet import SERVER, until
from support.kernels import PRELUDE, doubler
from tunefleet import CKernel, Scalar, Tensor, load_kernel, rpc
from tunefleet.kernels.arguments import DTYPES


@pytest.fixture
def session():
    with rpc.LocalSession() as session:
        yield session


@pytest.mark.parametrize("dtype", DTYPES)
def test_arrays_come_back_as_they_went(session, dtype):
    dtype = ml_dtypes.bfloat16 if dtype == "bfloat16" else dtype
    value = np.arange(60).reshape(3, 4, 5).astype(dtype).transpose(2, 0, 1)
    back = session.array(value).numpy()
    assert back.dtype == value.dtype
    np.testing.assert_array_equal(back, value)


def test_a_large_array_is_copied_whole(session):
    value = np.random.default_rng(0).integers(0, 256, (24 << 20) + 7, np.uint8)
    out = np.empty_like(value)
    assert session.array(value).numpy(out) is out
    np.testing.assert_array_equal(out, value)


def test_a_function_takes_arrays_and_scalars(session):
    source = "void f(const int *a, int k, double x, double *b) { b[0] = a[0] * k + x; }"
    inputs = [Tensor(1, "int32"), 1, Scalar(0, "float64")]
    f = load_kernel(CKernel(source, "f", inputs=inputs, outputs=[Tensor(1, "float64")]), session)
    out = session.empty(1, "float64")
    f(session.array(np.int32([7])), np.int32(6), 0.5, out)
    assert out.numpy()[0] == 42.5
    with pytest.raises(tunefleet.RemoteError, match="argument 0 must be 4 bytes of int32"):
        f(out, 6, 0.5, out)
    with pytest.raises(tunefleet.UsageError, match=r"session\.array"):
        f(np.int32([7]), 6, 0.5, out)
    with rpc.LocalSession() as other, pytest.raises(tunefleet.UsageError, match="another session"):
        f(other.empty(1, "int32"), 6, 0.5, out)


def test_a_module_is_uploaded_loaded_and_timed(session, tmp_path):
    board = session.board
    library = tmp_path / "spin.so"
    kernel = CKernel(PRELUDE + "void f(void) { spin(200e-6); }", "f")
    library.write_bytes(kernel.recipe(board).build(60).binary)
    session.upload(library)
    assert session.download("spin.so") == library.read_bytes()
    module = session.load_module("spin.so")
    timing = module.time_evaluator("f", session.cpu(), number=2, repeat=5)()
    assert len(timing.results) == 5
    assert 200e-6 <= timing.min < 2000e-6
    with pytest.raises(tunefleet.RemoteError, match="no function named 'g'"):
        module["g"]
    session.remove("spin.so")
    with pytest.raises(tunefleet.RemoteError, match="Upload it first"):
        session.load_module("spin.so")


def test_a_crash_spares_the_session_and_its_arrays(session):
    a, b = session.array(np.ones(64, "f")), session.empty(64)
    good = load_kernel(doubler(), session)
    with pytest.raises(tunefleet.RemoteError, match="SIGSEGV"):
        load_kernel(doubler("*(volatile int *)8 = 1;"), session)(a, b)
    with pytest.raises(tunefleet.RemoteError, match="lost when its worker died"):
        good(a, b)
    load_kernel(doubler(), session)(a, b)
    assert (b.numpy() == 2).all()


def test_an_unknown_function_is_named_with_the_known_ones(session):
    with pytest.raises(tunefleet.RemoteError, match=r"'nothing'.*tunefleet\.measure"):
        session.get_function("nothing")


def test_collected_arrays_give_their_memory_back(session):
    value = np.ones(1 << 20, "f")
    for _ in range(100):
        session.array(value)
    assert psutil.Process(session.process.pid).memory_info().rss < 40 << 20


def test_replies_find_their_requests_across_threads(session):
    def work(number):
        for _ in range(50):
            seen[number] &= bool((session.array(np.full(999, number)).numpy() == number).all())

    seen = [True] * 4
    threads = [threading.Thread(target=work, args=[number]) for number in range(4)]
    [thread.start() for thread in threads]
    [thread.join() for thread in threads]
    assert all(seen)


def test_closing_wakes_a_thread_in_mid_kernel(session):
    endless = load_kernel(CKernel('void f(void) { for (;;) __asm__(""); }', "f"), session)
    family = psutil.Process(session.process.pid).children()
    threading.Timer(0.2, session.close).start()
    with pytest.raises(tunefleet.SessionClosed, match="it was closed"):
        endless()
    until(lambda: not any(process.is_running() for process in family))


def test_a_dead_server_is_reported_as_a_closed_session(session):
    array = session.empty(4)
    os.kill(session.process.pid, signal.SIGKILL)
    for _ in range(2):
        with pytest.raises(tunefleet.SessionClosed, match="local server has ended"):
            array.numpy()


def test_a_collected_session_leaves_no_process():
    process = rpc.LocalSession().process
    gc.collect()
    assert process.poll() == 0


@pytest.fixture
def port(bare_fleet, monkeypatch):
    monkeypatch.setenv("TUNEFLEET_TOKEN", "right")
    server = bare_fleet.spawn(SERVER, "--port", 0, TUNEFLEET_TOKEN="right")
    return int(server.expect(r"listening on \S+:(\d+)\n")[1])


def test_a_direct_session_needs_the_token(port, monkeypatch):
    with rpc.connect("127.0.0.1", port) as session:
        assert session.board.device("cpu")
    monkeypatch.setenv("TUNEFLEET_TOKEN", "wrong")
    with pytest.raises(tunefleet.DeviceUnavailable, match="token differs"):
        rpc.connect("127.0.0.1", port)


def test_a_held_server_names_its_holder(port):
    with rpc.connect("127.0.0.1", port), pytest.raises(tunefleet.DeviceUnavailable) as raised:
        rpc.connect("127.0.0.1", port)
    assert f"process {os.getpid()}, at {__file__}" in raised.value.problem
    assert "this process" in raised.value.fix


def test_a_session_limit_is_reported_by_name(port):
    with rpc.connect("127.0.0.1", port, session_timeout=0.5) as session:
        array = session.empty(4)
        time.sleep(1.5)
        with pytest.raises(tunefleet.SessionClosed, match="session_timeout="):
            array.numpy()


def test_an_upload_is_not_copied_on_its_way(session):
    data = np.random.default_rng(0).bytes(8 << 20)
    tracemalloc.start()
    session.upload(data, "file")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < len(data) / 8
    assert session.download("file") == data
