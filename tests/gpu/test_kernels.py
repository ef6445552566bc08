"""Kernels on real devices: OpenCL's, which may be PoCL on a CPU, and CUDA's if there is one."""

import re
from pathlib import Path

import numpy as np
import pytest

import tunefleet
from support.gpus import build_driver, real_device, task_of, try_each
from tunefleet import DeviceUnavailable, OpenCLKernel, Tensor, load_kernel, ops
from tunefleet.build.export import export
from tunefleet.errors import SetupError, UsageError
from tunefleet.ops.gpu import KERNELS

SOURCE = """\
#include "dialect.h"
#ifdef __OPENCL_VERSION__
KERNEL void reverse(INPUT in, float factor, OUTPUT out, __local float *row) {
#else
extern __shared__ float row[];
KERNEL void reverse(INPUT in, float factor, OUTPUT out) {
#endif
  int at = BLOCK * THREADS + THREAD;
  row[THREAD] = factor * in[at];
  BARRIER();
  out[at] = row[THREAD ^ 15];
  EXTRA;
}
"""


@pytest.fixture(params=KERNELS)
def reverse(request):
    """Makes kernels that scale their input and reverse each run of 16."""
    real_device(request.param)

    def make(case):
        case = {"block": 64, "extra": "", "entry": "reverse", **case}
        threads, extra = case["block"], case.pop("extra")
        return KERNELS[request.param](
            SOURCE,
            grid=max(1, 1024 // threads),
            defines={"THREADS": threads, "EXTRA": extra},
            include_dirs=[Path(ops.__file__).parent / "gpu"],
            inputs=[Tensor(1024), 1.5],
            outputs=[Tensor(1024)],
            reference=lambda x, factor: factor * x.reshape(-1, 16)[:, ::-1].ravel(),
            **{"shared_bytes": 4 * threads, **case},
        )

    return make


def test_each_failure_has_its_status_and_spares_the_next_candidate(reverse):
    cases = [
        ({}, "ok", ""),
        ({"extra": "oops"}, "build_error", "oops"),
        ({"entry": "absent"}, "build_error", "absent"),
        ({"block": 1 << 16}, "invalid", "65536 threads in a block"),
        ({"shared_bytes": 1 << 30}, "invalid", "bytes of shared memory"),
        ({"extra": "if (at == 5) out[at] = 7"}, "wrong_result", "5"),
        ({"extra": "out[1024] = 7"}, "crash", "out of bounds of outputs[0]: byte 4096 of 4096"),
        ({"extra": "out[at] += 0 * in[at + 1]"}, "wrong_result", "nan"),
        ({"extra": "out[(long)(factor * 1e13f)] = 7"}, "crash", ""),
        ({"block": 128}, "ok", ""),
    ]
    trials = try_each(reverse, [case for case, *_ in cases], repeat=2)
    for trial, (_, status, says) in zip(trials, cases, strict=True):
        assert trial.status == status and says in trial.message, trial
    assert "kernel:12" in trials[1].message or "kernel(12)" in trials[1].message


def test_the_winner_is_called_on_numpy_arrays(reverse, tmp_path):
    task, log = task_of(reverse, [{}]), tmp_path / "log"
    tunefleet.tune(task, log=log, runner=tunefleet.LocalRunner(enable_cpu_cache_flush=True))
    kernel = tunefleet.load(task, log)
    for factor, x in enumerate(np.random.default_rng(0).random((2, 1024), np.float32), 2):
        np.testing.assert_array_equal(kernel(x, factor), task.sample.reference(x, factor))


def test_an_exported_kernel_needs_no_header_and_says_how_to_launch_it(reverse, tmp_path):
    kernel = reverse({})
    (path,) = export(kernel, tunefleet.Board(), tmp_path, "reverse")
    assert path.suffix == kernel.suffix
    assert re.search(r"(grid: 16|global size: 1024)\n.*: 64\n.*: 256 bytes", path.read_text())
    arguments = {name: getattr(kernel, name) for name in ("inputs", "outputs", "reference")}
    alone = type(kernel)(path, "reverse", grid=16, block=64, shared_bytes=256, **arguments)
    assert tunefleet.time_evaluator(alone, repeat=1)().min > 0


def test_a_plain_session_has_gpu_arrays_and_calls_a_kernel_on_them(reverse):
    kernel, x = reverse({}), np.arange(1024, dtype=np.float32)
    with tunefleet.rpc.LocalSession() as session:
        gpu, absent = session.device(kernel.device), session.device(kernel.device, 99)
        assert gpu.exist and not absent.exist
        with pytest.raises(tunefleet.RemoteError, match="device number 99"):
            session.array(x, absent)
        function, out = load_kernel(kernel, session), session.empty(1024, device=gpu)
        function(session.array(x, gpu), 3.0, out)
        np.testing.assert_array_equal(out.numpy(), kernel.reference(x, 3))
        with pytest.raises(UsageError, match="argument 2 must be"):
            function(out, 3.0, x)


def add(case):
    real_device("opencl")
    case = {"n": 256, "body": "", "local_size": 64, **case}
    n, body = case.pop("n"), case.pop("body")
    return OpenCLKernel(
        "__kernel void add(__global float *in, __global float *sum) {"
        f"int i = get_global_id(0); sum[i] += in[i]; {body}; }}",
        "add",
        global_size=n,
        inputs=[Tensor(n)],
        outputs=[Tensor(n, inout=True)],
        reference=np.add,
        **case,
    )


def test_opencl_sizes_and_arguments_are_checked():
    cases = [
        ({"local_size": None}, "ok", ""),
        ({"local_size": 48}, "invalid", "does not divide"),
        ({"shared_bytes": 64}, "build_error", "takes 2 arguments, but is given 2 and shared"),
        ({"flags": "-no-such-flag"}, "build_error", "no-such-flag"),
        ({"body": "in[i] = 0"}, "crash", "wrote into inputs[0]"),
        ({"body": "volatile __local int big[1 << 22]; big[i] = 0"}, "invalid", "shared memory"),
    ]
    trials = try_each(add, [case for case, *_ in cases])
    for trial, (_, status, says) in zip(trials, cases, strict=True):
        assert trial.status == status and says in trial.message, trial


def test_compiling_and_running_have_limits_of_their_own():
    if real_device("opencl").limits["is_gpu"]:
        pytest.skip("an endless kernel would freeze a display")
    doubling = "".join(f"\n#define X{i} X{i + 1} X{i + 1}" for i in range(22))
    slow = {"body": f"{doubling}\n#define X22 sum[i] = sin(sum[i]);\nX0"}
    endless = {"body": "while (*(volatile __global float *)in != 1234) {}"}
    # No driver compiles in 0.1 s, so the first case passes only if that is not held against it.
    options = {"environment": {"POCL_KERNEL_CACHE": "0"}, "timeout": 0.1, "repeat": 1}
    fine, hung = try_each(add, [{}, endless], **options)
    assert (fine.status, hung.status) == ("ok", "timeout"), fine.message
    (late,) = try_each(add, [slow], load_timeout=0.5)
    assert late.status == "build_error" and "load_timeout=" in late.message


def test_a_phones_driver_is_not_flooded_and_its_faults_cost_one_trial(tmp_path):
    real_device("opencl")
    linking = "-Wl,--no-as-needed", "-l:libOpenCL.so.1"
    environment = {"TUNEFLEET_OPENCL_LIBRARY": build_driver("faulty_opencl", tmp_path, *linking)}
    cases = [{"local_size": size} for size in (32, 16, 64)]

    def copy(case):
        source = "__kernel void one(__global int *out) { out[get_global_id(0)] = 1; }"
        keywords = {"outputs": [Tensor(64, "int32")], "reference": lambda: np.ones(64)}
        return OpenCLKernel(source, "one", global_size=64, **keywords, **case)

    trials = try_each(copy, cases, environment=environment, number=3000, min_repeat_ms=100)
    assert [trial.status for trial in trials] == ["invalid", "crash", "ok"]
    with pytest.raises(SetupError, match="out of memory"):
        try_each(add, [{"n": 1 << 20}], environment=environment)


def test_a_missing_opencl_driver_is_explained(tmp_path):
    with pytest.raises(DeviceUnavailable, match=r"finds no device.*pocl"):
        try_each(add, [{}], environment={"OCL_ICD_VENDORS": str(tmp_path)})


@pytest.mark.parametrize(
    ("keywords", "says"),
    [
        ({}, "global_size="),
        ({"global_size": 4, "block": 2}, "or grid= and block="),
        ({"global_size": 4.0}, "one to three integers"),
        ({"grid": (1, 1, 1, 1), "block": 1}, "one to three integers"),
        ({"global_size": 4, "shared_bytes": -1}, "number of bytes"),
        ({"global_size": 4, "flags": [3]}, "flags="),
    ],
)
def test_a_bad_launch_is_named(keywords, says):
    with pytest.raises(UsageError, match=says):
        OpenCLKernel("", "f", **keywords)
