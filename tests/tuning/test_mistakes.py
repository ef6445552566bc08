"""What a newcomer gets wrong is refused in words, before any trial."""

import numpy as np
import pytest

import tunefleet
from support.kernels import spin_task, tune
from tunefleet import CKernel, Tensor, UsageError


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"n_trial": 3}, "no option 'n_trial'.*trials"),
        ({"seed": None}, "seed="),
        ({"log": True}, "log="),
        ({"callbacks": print}, "a list"),
        ({"callbacks": [3]}, "a function"),
        ({"weights": 3}, "a number for each"),
        ({"weights": ["a"]}, "weight must be"),
        ({"runner": tunefleet.LocalRunner}, "runner="),
    ],
)
def test_a_bad_option(options, words):
    with pytest.raises(UsageError, match=words):
        tune(spin_task([1]), **options)


def test_an_index_is_not_a_configuration():
    with pytest.raises(UsageError, match=r"space\.get"):
        tunefleet.load_config(spin_task([1]), 0)


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ({"inputs": Tensor(4)}, "must be a list"),
        ({"inputs": np.ones(4)}, "must be a list"),
        ({"outputs": Tensor(4)}, "must be a list"),
        ({"inputs": [Tensor(4, inout=True)]}, "in outputs="),
    ],
)
def test_misplaced_tensors(keywords, words):
    with pytest.raises(UsageError, match=words):
        CKernel("", "f", **keywords)


def test_a_tensor_that_fits_in_no_memory():
    tensors = {"inputs": [Tensor((1 << 30, 1 << 30))], "outputs": [Tensor(1)]}
    with pytest.raises(UsageError, match="cannot hold"):
        tunefleet.time_evaluator(CKernel("", "f", reference=np.sum, **tensors))()


def test_loads_arguments_in_the_wrong_order():
    with pytest.raises(UsageError, match="not a task"):
        tunefleet.load("some.log", spin_task([1]))


def test_two_different_tasks_of_one_name_are_not_merged():
    with pytest.raises(UsageError, match="two different tasks"):
        tunefleet.tune_all([spin_task([1]), spin_task([2])])
    first, second = tunefleet.tune_all([spin_task([1]), spin_task([1])], progress=False)
    assert first.best is second.best


def test_a_numpy_truth_stops_a_run():
    result = tune(spin_task([1, 2, 3]), callbacks=[lambda trial: np.float64(trial.cost) < 1])
    assert len(result.trials) == 1


def test_an_error_is_not_called_an_interruption(capsys):
    with pytest.raises(tunefleet.SetupError):
        tune(spin_task([1], compiler="no-such-compiler"), progress=True)
    assert "0 trials in" not in capsys.readouterr().err
    with pytest.raises(ZeroDivisionError):
        tune(spin_task([1]), progress=True, callbacks=[lambda _: 1 / 0])
    assert "interrupted" not in capsys.readouterr().err
