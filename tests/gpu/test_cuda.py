"""The CUDA device against a fake driver, with code from the real NVRTC."""

import numpy as np
import pytest

import tunefleet
from support.gpus import build_driver, real_nvrtc, task_of, try_each
from tunefleet import CudaKernel, DeviceUnavailable, Tensor
from tunefleet.errors import SetupError
from tunefleet.rpc import LocalSession

SOURCE = """
__global__ void scale(const float *in, int n, int fault, float *out) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) out[i] = 2 * in[i];
}
"""
HANG, OVERRUN, SPOIL_INPUT, REFUSE, SPOIL_LATER, ECC_ONCE = range(-1, -7, -1)
N = 1000


def scale(case):
    case = {"fault": 0, "grid": 8, "block": 128, "n": N, **case}
    n, fault = case.pop("n"), case.pop("fault")
    return CudaKernel(
        SOURCE,
        "scale",
        inputs=[Tensor(n), n, fault],
        outputs=[Tensor(n)],
        reference=lambda x, *_: 2 * x,
        **case,
    )


@pytest.fixture(scope="module")
def driver(tmp_path_factory):
    headers = [folder for folder in real_nvrtc().include_dirs if (folder / "cuda.h").exists()]
    if not headers:
        pytest.skip("needs cuda.h")
    return build_driver("fake_cuda", tmp_path_factory.mktemp("cuda"), f"-I{headers[0]}")


@pytest.fixture
def trace(driver, tmp_path, monkeypatch):
    """Puts the fake driver in place, and reads the numbers that it noted for one kind of call."""
    monkeypatch.setenv("TUNEFLEET_CUDA_LIBRARY", driver)
    monkeypatch.setenv("FAKE_TRACE", str(tmp_path / "trace"))

    def read(what):
        lines = map(str.split, (tmp_path / "trace").read_text().splitlines())
        return [int(number) for name, number in lines if name == what]

    return read


def test_each_gpu_is_announced_with_its_limits(trace):
    with LocalSession() as session:
        first, second = session.describe("cuda").devices
    assert (first.model, second.model, second.index) == ("Fake GPU 0", "Fake GPU 1", 1)
    assert second.limits["arch"] == "sm_75"
    assert first.limits == {
        "is_gpu": True,
        "arch": "sm_86",
        "driver": "13.9",
        "max_threads_per_block": 1024,
        "max_block": [1024, 1024, 64],
        "max_grid": [2**31 - 1, 65535, 65535],
        "max_shared_memory_per_block": 99 << 10,
        "memory": 64 << 20,
        "max_allocation": 64 << 20,
        "compute_units": 28,
        "cache_bytes": 5 << 20,
        "warp_size": 32,
    }


def test_times_come_from_events_and_inputs_stay_on_the_gpu(trace):
    cases = [{"grid": 8}, {"grid": (2, 2), "block": (16, 16)}, {"grid": 32, "block": 32}]
    trials = try_each(scale, cases, device_index=1)
    assert [trial.cost for trial in trials] == pytest.approx([16e-6, 8e-6, 64e-6], rel=1e-3)
    assert trace("context") == [1]
    assert trace("upload").count(4 * N) % 2 == 1  # Outputs twice a trial, and the input once.
    assert trace("upload").count(4096) == 2


@pytest.mark.parametrize(
    ("case", "status", "says"),
    [
        ({"fault": 700}, "crash", "CUDA_ERROR_ILLEGAL_ADDRESS"),
        ({"fault": 716}, "crash", "(716)"),
        ({"fault": 702}, "timeout", "(702)"),
        ({"fault": HANG}, "timeout", "no result within"),
        ({"fault": OVERRUN}, "crash", "out of bounds of outputs[0]: byte 4004 of 4000"),
        ({"fault": SPOIL_INPUT}, "crash", "wrote into inputs[0]"),
        ({"fault": SPOIL_LATER}, "crash", "wrote into inputs[0]"),
        ({"grid": 7}, "wrong_result", "896"),
    ],
)
def test_a_fault_replaces_the_worker_and_blames_one_candidate(trace, case, status, says):
    before, bad, after = try_each(scale, [{}, case, {"grid": 9}], timeout=1, repeat=2)
    assert (before.status, bad.status, after.status) == ("ok", status, "ok"), bad.message
    assert says in bad.message
    assert len(trace("context")) == 2


def test_the_end_of_a_large_input_is_checked_too(trace):
    case = {"n": 700_000, "grid": 6000}
    good, bad = try_each(scale, [case, {**case, "fault": SPOIL_INPUT}], repeat=1)
    assert good.status == "ok" and "inputs[0], which is read-only, at byte 279999" in bad.message


def test_a_launch_past_a_limit_is_invalid_and_keeps_the_context(trace):
    refusals = {
        "2048 threads in a block; Fake GPU 0 allows 1024": {"block": (64, 32)},
        "128 threads along a block's z": {"block": (1, 1, 128)},
        "70000 blocks along y": {"grid": (1, 70000)},
        "102400 bytes of shared memory": {"shared_bytes": 100 << 10},
        "grid=(0,) launches nothing": {"grid": 0},
        "with 128 registers each, allows 512": {"block": 1024},
        "needs 102400 bytes of shared memory": {"shared_bytes": 99 << 10},
        "CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES": {"fault": REFUSE},
    }
    *refused, large = try_each(scale, [*refusals.values(), {"shared_bytes": 98 << 10}])
    for trial, says in zip(refused, refusals, strict=True):
        assert trial.status == "invalid" and says in trial.message, trial
    assert large.status == "ok"
    assert len(trace("context")) == 1


def test_a_hardware_fault_is_not_the_candidates(trace, tmp_path):
    (tmp_path / "fuse").touch()
    environment = {"FAKE_FUSE": str(tmp_path / "fuse")}
    (trial,) = try_each(scale, [{"fault": ECC_ONCE}], environment=environment)
    assert trial.status == "ok"
    assert len(trace("context")) == 2


def test_a_gpu_that_the_last_worker_has_not_left_yet_is_waited_for(trace):
    (trial,) = try_each(scale, [{}], environment={"FAKE_TAKEN": "3"})
    assert trial.status == "ok"


def test_the_queue_is_bounded(trace):
    (trial,) = try_each(scale, [{"n": 4, "grid": 1}], min_repeat_ms=1000)
    assert trial.cost == pytest.approx(2e-6, rel=1e-3)


def test_a_flush_precedes_each_call_and_is_not_timed(trace):
    (trial,) = try_each(scale, [{}], number=3, repeat=2, enable_cpu_cache_flush=True)
    assert trial.cost == pytest.approx(16e-6, rel=1e-3)
    assert len(trace("memset")) >= 6 and set(trace("memset")) == {10 << 20}


@pytest.mark.parametrize(
    ("environment", "case", "says"),
    [
        ({"FAKE_FREE": "10000"}, {}, "out of memory: 8096 more bytes .* 1904 of"),
        ({"FAKE_TAKEN": "1000"}, {}, "kept for another process .*nvidia-smi"),
        ({}, {"n": 9 << 20}, "not enough device memory"),
        *(({"FAKE_LOAD": code}, {}, "driver cannot load") for code in ("209", "221", "223", "300")),
        ({"FAKE_DRIVER": "10020"}, {}, "sm_86 under a CUDA 10.2 driver(.|\n)*Fix"),
    ],
)
def test_what_no_candidate_can_survive_stops_the_run(trace, environment, case, says):
    with pytest.raises(SetupError, match=says):
        try_each(scale, [case], environment=environment)


@pytest.mark.parametrize(
    ("options", "says"),
    [
        ({"environment": {"TUNEFLEET_CUDA_LIBRARY": "/no/libcuda.so"}}, "/no/libcuda.so"),
        ({"environment": {"TUNEFLEET_CUDA_LIBRARY": "libm.so.6"}}, "has no cuInit"),
        ({"environment": {"FAKE_INIT": "100"}}, "it has cpu 0.*CUDA_ERROR_NO_DEVICE"),
        ({"device_index": 2}, "no cuda device number 2.*Fake GPU 1"),
    ],
)
def test_a_missing_gpu_is_explained(trace, options, says):
    with pytest.raises(DeviceUnavailable, match=says):
        try_each(scale, [{}], **options)


def test_the_winner_is_called_on_numpy_arrays(trace, tmp_path):
    task, log = task_of(scale, [{"grid": 16}, {"grid": 8}]), tmp_path / "log"
    assert tunefleet.tune(task, log=log).best.config.index == 1
    kernel = tunefleet.load(task, log)
    for x in np.random.default_rng(0).random((2, N), np.float32):
        np.testing.assert_array_equal(kernel(x, N, 0), 2 * x)
