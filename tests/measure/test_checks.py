"""Mistakes that kind inputs would hide, and candidates that could harm the next."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tunefleet
from support.kernels import DOUBLE, by_body, choice_task, doubler, tune
from tunefleet import CKernel, KernelError, LocalRunner, Tensor, time_evaluator


def int8_dots(accumulator, reference=lambda a, b: a.astype("int32") @ b):
    source = f"""void f(const signed char *a, const signed char *b, int *c) {{
      for (int i = 0; i < 16; i++) {{
        {accumulator} sum = 0;
        for (int k = 0; k < 64; k++) sum += a[i * 64 + k] * b[k];
        c[i] = sum;
      }}
    }}"""
    inputs = [Tensor((16, 64), "int8"), Tensor(64, "int8")]
    return CKernel(source, "f", inputs=inputs, outputs=[Tensor(16, "int32")], reference=reference)


def task_of(make, values=(0,)):
    @tunefleet.template
    def one(cfg):
        cfg.define_knob("x", list(values))
        return make(cfg["x"].val)

    return one.task()


def test_bytes_are_large_enough_to_overflow_a_short_accumulator():
    assert time_evaluator(int8_dots("int"))().min > 0
    with pytest.raises(KernelError, match="wrong_result"):
        time_evaluator(int8_dots("short"))()


def test_a_reference_that_overflows_is_suspected():
    failure = tune(task_of(lambda _: int8_dots("int", np.matmul))).failure
    assert '.astype("int32")' in failure
    assert "Tensor((16, 64), 'int8')" in failure


def test_the_users_rtol_also_covers_results_near_zero():
    def off_by(error):
        body = f"for (int i = 0; i < 64; i++) b[i] = i ? a[i] : {error};"
        return doubler(body, reference=lambda a: a * (np.arange(64) > 0), rtol=0.01)

    assert time_evaluator(off_by(0.002))().min > 0
    with pytest.raises(KernelError, match="wrong_result"):
        time_evaluator(off_by(0.02))()


@pytest.mark.parametrize("parameter", ["double", "float"])
def test_a_float_reaches_a_double_precision_kernel_unrounded(parameter):
    source = f"void f({parameter} k, double *b) {{ *b = k; }}"
    task = task_of(lambda _: CKernel(source, "f", inputs=[0.1], outputs=[Tensor(1, "float64")]))
    got = tunefleet.load_config(task, task.space.get(0))()
    assert got[0] == (0.1 if parameter == "double" else float(np.float32(0.1)))


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ({}, "nothing is checked"),
        ({"outputs": [Tensor(1, "float16")], "reference": np.mean}, "10% off"),
        ({"outputs": [Tensor(99)], "reference": lambda _: np.zeros(99)}, "only zeros"),
    ],
)
def test_a_weak_check_is_owned_up_to(caplog, keywords, words):
    inputs = [Tensor(4096, "float16")]
    tune(task_of(lambda _: CKernel("void f() {}", "f", inputs=inputs, **keywords)), trials=0)
    assert words in caplog.text


def test_candidates_that_differ_in_a_scalar_are_compared(tmp_path):
    source = "void f(int x, const float *a, float *b) { *b = *a + (x % 10 == 1); }"
    task = task_of(
        lambda x: CKernel(source, "f", inputs=[x, Tensor(1)], outputs=[Tensor(1)]), range(23)
    )
    tune(task, trials=21, log=tmp_path / "log")
    result = tune(task, log=tmp_path / "log")
    assert [trial.config["x"].val for trial in result.trials if trial.cost is None] == [1, 11, 21]


def test_candidates_that_cannot_be_compared_are_flagged_and_not_held_back(caplog):
    made, made_by_then = [], []

    def make(x):
        made.append(x)
        source = "void f(const double *a, double *b) { *b = *a; }"
        return CKernel(source, "f", inputs=[np.full(1, float(x))], outputs=[Tensor(1, "float64")])

    tune(task_of(make, range(60)), callbacks=[lambda _: made_by_then.append(len(made))])
    assert made_by_then[0] < 50
    assert caplog.text.count("NOT CHECKED") == 1


def test_early_stopping_does_not_cut_a_vote_short():
    bodies = {n: f"spin({n}e-6); {DOUBLE} b[0] += {int(n == 1)};" for n in range(1, 7)}
    result = tune(choice_task(bodies, reference=None), early_stopping=2)
    assert [trial.status for trial in result.trials[:3]] == ["wrong_result", "ok", "ok"]


LIBC = "int ualarm(int, int); int puts(const char *);"
FIXED = LocalRunner(number=1, repeat=1)


def test_a_timer_does_not_outlive_its_candidate():
    bodies = {
        "sets": f"ualarm(150000, 0); {DOUBLE}",
        "next": f"int alarm(int); int left = alarm(0); {DOUBLE} b[0] += left;",
    }
    result = tune(choice_task(bodies, before=LIBC), runner=FIXED, final=False)
    assert by_body(result)["next"].status == "ok"


def test_one_candidates_thread_count_is_not_the_nexts():
    bodies = {
        "sets": f"omp_set_num_threads(1); {DOUBLE}",
        "next": f"{DOUBLE} b[0] += omp_get_max_threads() - 3;",
    }
    task = choice_task(bodies, before="#include <omp.h>", flags="-fopenmp")
    assert by_body(tune(task, runner=LocalRunner(threads=3), final=False))["next"].status == "ok"


def test_a_crash_that_an_earlier_candidate_prepared_is_not_counted():
    bodies = {
        "spoils": f"opterr = 77; {DOUBLE}",
        "next": f"if (opterr == 77) __builtin_trap(); {DOUBLE}",
    }
    result = tune(choice_task(bodies, before="extern int opterr;"), runner=FIXED, final=False)
    assert by_body(result)["next"].status == "ok"


def test_what_a_kernel_printed_survives_its_crash():
    with pytest.raises(KernelError, match="so far so good"):
        time_evaluator(doubler('puts("so far so good"); __builtin_trap();', LIBC))()


def test_those_cut_short_against_a_false_leader_are_timed_after_all(tmp_path):
    flag = tmp_path / "broken"
    bodies = {
        "flaky": f'if (access("{flag}", 0)) {DOUBLE}',
        "slow": f"spin(60e-3); {DOUBLE}",
        "right": f"spin(3e-3); {DOUBLE}",
    }
    task = choice_task(bodies, before="int access(const char *, int);")
    first = tune(task, log=tmp_path / "log", final=False)
    assert [trial.status for trial in first.trials] == ["ok", "pruned", "pruned"]
    flag.touch()
    result = tune(task, log=tmp_path / "log")
    assert by_body(result)["flaky"].status == "wrong_result"
    assert (result.best.config["body"].val, result.best.final) == ("right", True)


def test_a_softmax_gets_the_tolerance_of_its_hidden_sum():
    source = """float expf(float);
    void f(const float *a, float *b) {
      float sum = 0;
      for (int i = 0; i < 1000000; i++) sum += b[i] = expf(a[i]);
      for (int i = 0; i < 1000000; i++) b[i] /= sum;
    }"""
    tensors = {"inputs": [Tensor(10**6)], "outputs": [Tensor(10**6)], "flop": 3e6}
    kernel = CKernel(source, "f", reference=lambda a: np.exp(a) / np.exp(a).sum(), **tensors)
    assert time_evaluator(kernel, number=1)().min > 0


def test_an_element_wise_kernel_gets_no_such_tolerance():
    tensors = {"inputs": [Tensor((4, 1024), "float16")], "outputs": [Tensor((4, 1024), "float16")]}
    source = "void f(const char *a, char *b) { __builtin_memcpy(b, a, 8192); }"
    with pytest.raises(KernelError, match="wrong_result"):
        time_evaluator(CKernel(source, "f", reference=lambda a: 1.02 * a, **tensors))()


def test_a_kernel_in_a_server_takes_calls_from_threads_and_none_once_closed():
    task = choice_task({"only": DOUBLE})
    kernel = tunefleet.load_config(task, task.space.get(0), LocalRunner())
    with kernel, ThreadPoolExecutor(4) as threads:
        got = threads.map(lambda n: kernel(np.full(64, n))[0], range(200))
        assert list(got) == list(range(0, 400, 2))
    with pytest.raises(tunefleet.UsageError, match="closed"):
        kernel(np.ones(64))


def test_a_kernel_in_a_server_works_after_an_interrupted_call():
    stop = f"if (a[0] == 7) {{ kill({os.getpid()}, {int(signal.SIGUSR1)}); spin(5); }}"
    task = choice_task({"only": stop + DOUBLE}, before="int kill(int, int);")

    before = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    try:
        with tunefleet.load_config(task, task.space.get(0), LocalRunner()) as kernel:
            with pytest.raises(KeyboardInterrupt):
                kernel(np.full(64, 7))
            assert kernel(np.ones(64))[0] == 2
    finally:
        signal.signal(signal.SIGUSR1, before)
