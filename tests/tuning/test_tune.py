import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tunefleet
from support.kernels import DOUBLE, by_body, choice_task, doubler, spin_task, tune
from tunefleet import CKernel, Tensor, records


def test_the_fastest_wins_and_every_trial_is_logged(tmp_path):
    result = tune(spin_task([900, 100, 300]), log=tmp_path / "log")
    assert result.best.config["body"].val == 100
    assert [trial.config.index for trial in result.trials] == [0, 1, 2]
    *trials, final = records.read(tmp_path / "log")
    assert [trial.cost for trial in trials] == [trial.cost for trial in result.trials]
    assert (final.final, final.cost) == (True, result.best.cost)


@tunefleet.template("wide")
def wide(cfg, size, scale=1):
    """Many configurations, of which few differ, so that nearly all builds are cached."""
    cfg.define_knob("us", [50, 400])
    cfg.define_knob("idle", list(range(size)))
    return doubler(f"spin({cfg['us'].val * scale}e-6); {DOUBLE}")


@pytest.mark.parametrize("tuner", tunefleet.search.NAMES)
def test_each_tuner_spends_the_budget_on_distinct_configurations(tuner):
    result = tune(wide.task(500), tuner=tuner, trials=37)
    assert len({trial.config for trial in result.trials}) == len(result.trials) == 37


def test_a_seed_fixes_the_random_order():
    def order(seed):
        return [t.config.index for t in tune(wide.task(99), tuner="random", seed=seed).trials]

    assert order(1) == order(1) != order(2)


def test_early_stopping_counts_from_the_last_best():
    result = tune(wide.task(500), early_stopping=9, trials=999)
    assert len(result.trials) == 10


def test_a_callback_sees_each_trial_and_can_stop_the_run():
    seen = []
    result = tune(wide.task(500), callbacks=[seen.append, lambda trial: len(seen) == 5])
    assert len(result.trials) == len(seen) == 5
    assert result.best.final


def test_a_budget_of_seconds_ends_an_endless_space():
    assert 0 < len(tune(wide.task(100_000), seconds=0.5).trials) < 200_000


def test_a_template_can_reject_a_configuration_or_fail_on_one():
    @tunefleet.template("picky")
    def picky(cfg):
        cfg.define_knob("body", ["raises", "marks", "breaks", "fine"])
        if cfg["body"].val == "raises":
            raise tunefleet.InvalidConfig("too wide")
        if cfg["body"].val == "marks":
            cfg.raise_error("too tall")
        return doubler(DOUBLE * (1 // (cfg["body"].val != "breaks")))

    trials = by_body(tune(picky.task()))
    assert [t.status for t in trials.values()] == ["invalid", "invalid", "build_error", "ok"]
    assert (trials["raises"].message, trials["marks"].message) == ("too wide", "too tall")
    assert "ZeroDivisionError" in trials["breaks"].message


def test_a_template_need_not_accept_its_first_choices():
    @tunefleet.template("even")
    def even(cfg, modulus):
        cfg.define_knob("body", [1, 2, 3, 4])
        assert cfg["body"].val % modulus == 0
        return doubler()

    assert tune(even.task(2)).best.config["body"].val in (2, 4)
    with pytest.raises(AssertionError):
        even.task(5)


def test_one_error_in_every_candidate_stops_the_run_and_is_shown_once():
    task = choice_task({n: f"b[{n}] = undeclared;" for n in range(200)})
    with pytest.raises(tunefleet.TuningFailed, match="12 of 12 failed alike") as raised:
        tune(task)
    assert str(raised.value).count("error:") == 1
    assert len(raised.value.results[0].trials) == 12


def test_a_bad_corner_of_a_grid_is_not_taken_for_a_broken_task():
    task = choice_task({n: "broken" if n < 30 else DOUBLE for n in range(90)})
    result = tune(task)
    assert result.best
    assert sorted(trial.config.index for trial in result.trials) == list(range(90))


def test_a_missing_compiler_is_one_error_before_any_trial(tmp_path):
    with pytest.raises(tunefleet.SetupError, match="no-such-cc"):
        tune(choice_task({"a": DOUBLE}, compiler="no-such-cc"), log=tmp_path / "log")
    assert not list(records.read(tmp_path / "log"))


def test_a_reference_that_depends_on_the_configuration_is_followed():
    calls = []

    @tunefleet.template("layout")
    def layout(cfg):
        cfg.define_knob("flip", [0, 1])
        cfg.define_knob("id", [1, 2, 3])
        flip = cfg["flip"].val

        def reference(a):
            calls.append(flip)
            return a[::-1] if flip else a

        body = f"for (int i = 0; i < 64; i++) b[i] = a[{flip} ? 63 - i : i];"
        return doubler(f"spin({cfg['id'].val}e-6); {body}", reference=reference)

    assert {trial.status for trial in tune(layout.task()).trials} == {"ok"}
    assert sorted(calls) == [0, 1]


class Timed(ThreadPoolExecutor):
    def __init__(self):
        super().__init__(2)
        self.spans = []

    def submit(self, job):
        def timed():
            started = time.time()
            try:
                return job()
            finally:
                self.spans.append((started, time.time()))

        return super().submit(timed)


def overlaps(runner, monkeypatch, folder):
    monkeypatch.setenv("TUNEFLEET_CACHE_DIR", str(folder))
    with Timed() as executor:
        task = spin_task(range(20_000, 20_012))
        result = tune(task, runner=runner, executor=executor, final=False)
    middles = [trial.timestamp - trial.run_seconds / 2 for trial in result.trials]
    return sum(any(start < at < end for start, end in executor.spans) for at in middles)


def test_no_build_runs_beside_a_local_trial(monkeypatch, tmp_path):
    assert overlaps(None, monkeypatch, tmp_path) == 0


def test_builds_overlap_remote_trials(fleet, monkeypatch, tmp_path):
    fleet.server("board")
    with fleet.connect().request("board") as session:
        assert overlaps(tunefleet.SessionRunner(session), monkeypatch, tmp_path / "cache") > 0


def test_a_shared_budget_goes_where_the_time_is():
    light, heavy = wide.task(500), wide.task(501, 8)
    results = tunefleet.tune_all([light, heavy, light], 60, tuner="random", progress=False)
    assert [result.task for result in results] == [light, heavy, light]
    assert len(results[0].trials) + len(results[1].trials) == 60
    assert len(results[1].trials) > len(results[0].trials) >= 3


def test_every_task_gets_a_trial_from_a_small_budget():
    results = tunefleet.tune_all([wide.task(n) for n in range(9, 19)], 10, progress=False)
    assert all(result.best for result in results)


def test_a_broken_task_does_not_stop_the_others(caplog):
    broken = choice_task({n: f"b[{n}] = undeclared;" for n in range(200)})
    bad, good = tunefleet.tune_all([broken, wide.task(99)], 80, progress=False)
    assert (bad.best, len(bad.trials) + len(good.trials)) == (None, 80)
    assert len(bad.trials) < 25
    assert "undeclared" in caplog.text


def test_piped_progress_is_plain_lines(capfd):
    tune(spin_task([10, 20]), progress=True)
    out, err = capfd.readouterr()
    assert not out
    assert "2 trials in" in err
    assert "\r" not in err
    assert "\x1b" not in err


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"trials": -1}, "trials="),
        ({"trials": 1.5}, "trials="),
        ({"tuner": "best"}, "auto, random"),
        ({"runner": "local"}, "LocalRunner"),
        ({"log": "/no/such/folder/log"}, "no/such/folder"),
    ],
)
def test_a_bad_argument_is_named(options, words):
    with pytest.raises(tunefleet.Error, match=words):
        tune(wide.task(3), **options)


def test_a_template_that_returns_no_kernel_is_told_so():
    with pytest.raises(tunefleet.UsageError, match="must return a kernel"):
        tune(tunefleet.template("nothing")(lambda cfg: None).task())


@tunefleet.template("axpy")
def axpy(cfg, n):
    source = """void f(const float *x, float k, float *y, float *sum) {
      if ((unsigned long)x % 128 || (unsigned long)y % 128) __builtin_trap();
      *sum = 0;
      for (int i = 0; i < N; i++) *sum += y[i] += k * x[i];
    }"""
    return CKernel(
        source,
        "f",
        defines={"N": n},
        inputs=[Tensor(n), 2.0],
        outputs=[Tensor(n, inout=True), Tensor(1)],
        reference=lambda x, k, y: (y + k * x, (y + k * x).sum()),
    )


@pytest.mark.parametrize("runner", [None, tunefleet.LocalRunner()])
def test_the_winner_is_called_on_any_numpy_arrays(tmp_path, runner):
    task = axpy.task(8)
    tune(task, log=tmp_path / "log")
    x, y = np.arange(17.0, dtype="f")[1::2], np.ones(8, "f")
    with tunefleet.load(task, tmp_path / "log", runner=runner) as kernel:
        new, total = kernel(x, 3, y)
        np.testing.assert_array_equal(new, 3 * x + 1)
        np.testing.assert_array_equal(kernel(x.tolist(), y)[0], 2 * x + 1)
        assert (total[0], y.sum()) == (new.sum(), 8)
        with pytest.raises(tunefleet.UsageError, match=r"argument 0 must be Tensor\(\(8,\)"):
            kernel(x[:4], y)


def test_loading_another_shape_names_the_logged_ones(tmp_path):
    tune(axpy.task(8), log=tmp_path / "log")
    with pytest.raises(tunefleet.LogError, match=r"arguments \(8,\)"):
        tunefleet.load(axpy.task(9), tmp_path / "log")


def test_another_boards_winner_is_never_loaded_silently(tmp_path, caplog):
    log = tmp_path / "log"
    best = tune(axpy.task(8)).best
    best.target, best.conditions = "llvm -model=Pi", records.Conditions("Pi")
    with records.Log(log) as file:
        file.append(best)
    assert tunefleet.load(axpy.task(8), log).config == best.config
    assert "using the winner on Pi" in caplog.text


@pytest.mark.parametrize(
    "guard", ["#if X < 30\n#error too small\n#endif\n", '_Static_assert(X >= 30, "too small");']
)
def test_a_source_that_refuses_most_configurations_is_not_given_up_on(guard):
    @tunefleet.template
    def guarded(cfg):
        cfg.define_knob("x", list(range(31)))
        return doubler(before=f"#define X {cfg['x'].val}\n{guard}")

    for seed in range(2):
        assert tune(guarded.task(), seed=seed, final=False).best.config["x"].val == 30


def test_an_error_that_no_configuration_escapes_ends_the_run_early():
    task = choice_task({n: f"/* {n} */" for n in range(40)}, before="#error unfinished\n")
    with pytest.raises(tunefleet.TuningFailed, match="12 of 12 failed alike"):
        tune(task)
