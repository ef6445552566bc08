import pytest

import tunefleet
from support.kernels import DOUBLE, choice_task, doubler, spin_task, tune
from tunefleet import LocalRunner, records
from tunefleet.search.history import Archive

TIMES = range(10, 16)


def new_trials(task, **options):
    seen = []
    tune(task, callbacks=[seen.append], **options)
    return len(seen)


@pytest.fixture
def log(tmp_path):
    tune(spin_task(TIMES), trials=4, log=tmp_path / "log")
    return tmp_path / "log"


def test_a_rerun_does_only_what_is_left(log):
    before = log.read_bytes()
    assert tune(spin_task(TIMES), trials=4, log=log).best.final
    assert log.read_bytes() == before
    result = tune(spin_task(TIMES), trials=6, log=log, tuner="random")
    assert (result.resumed, len({trial.config for trial in result.trials})) == (4, 6)
    assert sum(not record.final for record in records.read(log)) == 6


def test_a_torn_last_line_costs_that_trial_alone(log):
    lines = log.read_bytes().splitlines(keepends=True)
    log.write_bytes(b"".join(lines[:3]) + lines[3][:90])
    assert new_trials(spin_task(TIMES), log=log) == 3
    assert len(list(records.read(log, on_damage=pytest.fail))) == 7


def test_records_follow_their_values_into_a_changed_space(log):
    assert new_trials(spin_task([99, 13, 12]), log=log) == 1


@pytest.mark.parametrize(
    ("keywords", "runner", "reason"),
    [
        ({"flags": "-O1"}, None, "the source, the flags"),
        ({"atol": 0.5}, None, "tolerance"),
        ({"reference": lambda a: 2 * a + 1e-6}, None, "reference"),
        ({}, LocalRunner(threads=7), "threads"),
        ({}, LocalRunner(enable_cpu_cache_flush=True), "warm cache"),
    ],
)
def test_a_record_is_not_reused_once_anything_behind_it_changes(
    log, caplog, keywords, runner, reason
):
    assert new_trials(spin_task(TIMES, **keywords), trials=4, log=log, runner=runner) == 4
    assert reason in caplog.text


def test_loading_an_edited_kernel_says_so(log, caplog):
    tunefleet.load(spin_task(TIMES), log)
    assert not caplog.text
    tunefleet.load(spin_task(TIMES, flags="-O1"), log)
    assert "since it was tuned" in caplog.text


def test_a_timeout_is_tried_again_only_under_a_longer_limit(tmp_path):
    task, log = spin_task([150_000]), tmp_path / "log"
    assert tune(task, log=log, runner=LocalRunner(0.05)).trials[0].status == "timeout"
    assert new_trials(task, log=log, runner=LocalRunner(0.05)) == 0
    assert tune(task, log=log, final=False).trials[0].status == "ok"


def test_a_failure_is_not_tried_again(tmp_path):
    task = choice_task({"bad": "__builtin_trap();", "broken": "?", "good": DOUBLE})
    tune(task, log=tmp_path / "log")
    assert new_trials(task, log=tmp_path / "log") == 0


def test_another_shapes_winner_is_tried_first(tmp_path):
    @tunefleet.template("needle")
    def needle(cfg, shape):
        cfg.define_knob("x", list(range(40)))
        return doubler(f"spin({20 if cfg['x'].val == 29 else 600}e-6); {DOUBLE}")

    tune(needle.task(1), log=tmp_path / "old")
    result = tune(needle.task(2), trials=1, tuner="auto", warm_start=tmp_path / "old")
    assert result.best.config["x"].val == 29


def test_a_warm_start_learns_from_the_nearest_of_many_shapes(tmp_path):
    @tunefleet.template("shapes")
    def shapes(cfg, size):
        cfg.define_knob("x", list(range(40)))
        return doubler()

    def logged(size, x):
        task = shapes.task(size)
        config = task.space.get(x)
        return records.Record(
            target="llvm",
            task=task.name,
            args=task.args,
            config=config,
            status=tunefleet.Status.OK,
            cost=1e-3,
        )

    with records.Log(tmp_path / "old") as log:
        for x, size in enumerate([1, 2, 4, 8, 16, 1024, 32, 64]):
            log.append(logged(size, x))
    result = tune(shapes.task(1000), trials=1, tuner="auto", warm_start=tmp_path / "old")
    assert result.best.config["x"].val == 5


def test_a_timeout_is_a_failure_to_a_warm_start_and_a_pruned_trial_a_bound():
    config = spin_task([1]).space.get(0)
    logged = [
        records.Record(target="llvm", task="t", args=(), config=config, status=status, at_least=10)
        for status in (tunefleet.Status.TIMEOUT, tunefleet.Status.PRUNED)
    ]
    assert Archive(logged).history("t", ()) == [[(config, None), (config, 10)]]


def version(scales, factor=2):
    """Configuration 0 is slow. Each multiplies by its scale, and should by `factor`."""

    @tunefleet.template("edited")
    def edited(cfg):
        cfg.define_knob("x", [0, 1])
        x = cfg["x"].val
        body = f"spin({(200, 1)[x]}e-6); /* {scales} */ {DOUBLE.replace('2', str(scales[x]))}"
        return doubler(body, reference=lambda a: factor * a)

    return edited.task()


def loaded(task, log):
    return tunefleet.load(task, log).config["x"].val


def test_load_takes_the_winner_of_the_source_as_it_is_now(tmp_path, caplog):
    old, new, log = version([2, 2]), version([2, 3]), tmp_path / "log"
    tune(old, log=log)
    tune(new, log=log, trials=1, final=False)
    assert loaded(new, log) == 0
    tune(new, log=log)
    assert (loaded(old, log), loaded(new, log)) == (1, 0)
    assert "since it was tuned" not in caplog.text
    assert new_trials(old, log=log) == 0
    assert records.best(records.read(log))[0].config["x"].val == 1


def test_loading_works_on_a_python_with_no_memfd_create(log, monkeypatch):
    monkeypatch.delattr("os.memfd_create", raising=False)
    assert list(tunefleet.load(spin_task(TIMES), log)([1] * 64)) == [2] * 64


def test_a_winner_that_an_edit_has_broken_is_not_loaded(tmp_path):
    tune(version([2, 2]), log=tmp_path / "log")
    with pytest.raises(tunefleet.KernelError, match=r"x=1, fails .* wrong_result"):
        loaded(version([2, 3]), tmp_path / "log")


def test_a_winner_under_another_reference_is_not_loaded(tmp_path):
    ours, other, log = version([2, 3]), version([2, 3], factor=3), tmp_path / "log"
    tune(ours, log=log)
    tune(other, log=log)
    assert (loaded(ours, log), loaded(other, log)) == (0, 1)
    assert new_trials(ours, log=log) == 0
    assert records.best(records.read(log))[0].config["x"].val == 0


def test_a_kernel_that_is_known_to_be_wrong_now_is_not_loaded(tmp_path):
    tune(version([2, 2]), log=tmp_path / "log")
    tune(version([3, 3]), log=tmp_path / "log", trials=1)
    with pytest.raises(tunefleet.LogError, match="as it is now"):
        loaded(version([3, 3]), tmp_path / "log")


def test_loading_needs_no_temporary_folder_and_keeps_kernels_apart(monkeypatch):
    task = version([2, 3])
    kernels = [tunefleet.load_config(task, task.space.get(x)) for x in (0, 1)]
    monkeypatch.setattr("tempfile.tempdir", "/nonexistent")
    kernels += [tunefleet.load_config(task, task.space.get(x)) for x in (1, 0)]
    assert [kernel([1] * 64)[0] for kernel in kernels] == [2, 3, 3, 2]
