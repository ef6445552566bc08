"""Makes a task's winner, or any of its configurations, callable."""

import os
from contextlib import ExitStack

from tunefleet.calling.loaded import InProcess, LoadedKernel, OnDevice, build
from tunefleet.calling.winner import choose, logged_trials
from tunefleet.kernels.c import CKernel
from tunefleet.measure.pool import Pool
from tunefleet.measure.runners import Runner, or_local
from tunefleet.space import Config
from tunefleet.task import Task


def load(task: Task, log: str | os.PathLike[str], runner: Runner | None = None) -> LoadedKernel:
    """The task's best kernel, as a function on NumPy arrays.

    A C kernel runs in this process unless `runner` is given. Any other runs in a server.
    """
    [logged] = logged_trials([task], log)
    with ExitStack() as stack:
        chosen = or_local(runner)
        pool = stack.enter_context(chosen.open(task.device))
        winner = choose(task, logged, pool, chosen.policy)
        return _make(task, winner.config, runner, pool, stack)


def load_config(task: Task, config: Config, runner: Runner | None = None) -> LoadedKernel:
    """As `load`, for a configuration of your choice."""
    with ExitStack() as stack:
        pool = stack.enter_context(or_local(runner).open(task.device))
        return _make(task, config, runner, pool, stack)


def _make(
    task: Task, config: Config, runner: Runner | None, pool: Pool, stack: ExitStack
) -> LoadedKernel:
    kernel = task.kernel(config)
    loaded: LoadedKernel
    if runner is None and isinstance(kernel, CKernel):
        loaded = InProcess(kernel, build(kernel, pool.board, pool.device))
    else:
        loaded = OnDevice(kernel, pool, or_local(runner).policy)
        stack.pop_all()
    loaded.config = config
    return loaded
