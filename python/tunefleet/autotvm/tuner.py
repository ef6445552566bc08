"""AutoTVM's tuners. `tune` hands one of our own to `tunefleet.tune`, and relays what happens."""

import contextlib
import logging
import random
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from tunefleet import search
from tunefleet.autotvm import callback, record
from tunefleet.autotvm.configs import for_script, from_script
from tunefleet.autotvm.journal import journal
from tunefleet.autotvm.measure.measure_methods import measure_option as checked_option
from tunefleet.autotvm.task import as_own_task, search_space, while_tuning
from tunefleet.errors import UsageError
from tunefleet.records import Record
from tunefleet.search.history import Archive
from tunefleet.search.sweep import shuffled
from tunefleet.space import Space
from tunefleet.task import Task
from tunefleet.tuning.api import tune
from tunefleet.tuning.result import Observer

__all__ = ["DropletTuner", "GATuner", "GridSearchTuner", "RandomTuner", "Tuner", "XGBTuner"]

logger = logging.getLogger("tunefleet")


class Tuner:
    """A subclass may define `next_batch`, `has_next` and `update`, as in AutoTVM."""

    def __init__(self, task: Any, **_: Any) -> None:
        self.task, self.space = task, task.config_space
        self._space = search_space(task)
        self._seed = int(np.random.randint(2**31))  # So np.random.seed repeats a run.
        self._search: search.Tuner = _Scripted(self._space, self)
        self.n_trial = self.ttl = self.early_stopping = 0.0
        self.reset()

    def reset(self) -> None:
        self.best_config: Any = None
        self.best_measure_pair: record.Pair | None = None
        self.best_flops, self.best_iter = 0.0, 0

    def has_next(self) -> bool:
        return len(self._search.seen) < len(self._space)

    def next_batch(self, batch_size: int) -> list[Any]:
        if isinstance(self._search, _Scripted):
            raise UsageError(f"{type(self).__name__} must define next_batch")
        return list(map(for_script, self._search.ask(batch_size)))

    def update(self, inputs: Sequence[Any], results: Sequence[Any]) -> None:
        if not isinstance(self._search, _Scripted):
            for trial in map(record.to_record, inputs, results):
                self._search.tell(trial.config, trial.cost)

    def load_history(self, data_set: Iterable[Any], min_seed_records: int | None = None) -> None:
        """Learns from the records of other shapes and devices. None counts as measured."""
        _substitute("any number of records helps", min_seed_records=min_seed_records)
        if self._search.learns:
            archive = Archive(each for each in record.records_in(data_set) if not each.final)
            self._search.warm_start(archive.history(self.task.name, self.task.args))

    def set_error_threshold(self, threshold: int) -> None:
        _substitute("a run stops once its candidates all fail alike", error_threshold=threshold)

    def tune(
        self,
        n_trial: int,
        measure_option: dict[str, Any],
        early_stopping: int | None = None,
        callbacks: Iterable[Any] = (),
        si_prefix: str = "G",
    ) -> None:
        callback.si_scale(si_prefix)
        option = checked_option(**measure_option)
        builder, runner = option["builder"], option["runner"]
        task = as_own_task(self.task, self._space, builder, getattr(runner, "ref_input", None))
        self.n_trial, self.early_stopping = n_trial, early_stopping or 1e9
        relay = _Relay(self, list(callbacks))
        identity = task.workload, task.target, getattr(runner, "key", ""), type(self).__name__
        with while_tuning(), journal(*identity) as log, relay.opened():
            tune(
                task,
                n_trial,
                log,
                self._search,
                runner=runner,
                early_stopping=int(early_stopping) if early_stopping else None,
                callbacks=[relay],
                jobs=builder.n_parallel,
                build_timeout=builder.timeout,
                progress=False,
            )


class _Relay(Observer):
    """Resumed trials reach the callbacks too, which rebuilds a log that the script deleted."""

    def __init__(self, tuner: Tuner, callbacks: list[Any]) -> None:
        self._tuner, self._callbacks, self._count = tuner, callbacks, 0

    @contextlib.contextmanager
    def opened(self) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            for each in self._callbacks:
                if isinstance(each, callback.log_to_file):
                    each.start()
                if isinstance(each, callback.log_to_file | callback.progress_bar):
                    stack.callback(each.finish)
            yield

    def resumed(self, task: Task, trial: Record) -> None:
        self.trial(task, trial)

    def trial(self, task: Task, trial: Record) -> None:
        tuner = self._tuner
        given, result = pair = record.to_pair(trial, tuner.task)
        best = tuner.best_measure_pair
        if trial.cost and (best is None or trial.cost < best[1].costs[0]):
            self._crown(pair)
            tuner.best_iter = self._count
        self._count += 1
        tuner.ttl = min(tuner.early_stopping + tuner.best_iter, tuner.n_trial) - self._count
        if isinstance(tuner._search, _Scripted):
            tuner.update([given], [result])
        for each in self._callbacks:
            each(tuner, [given], [result])

    def final(self, task: Task, winner: Record) -> None:
        given, result = pair = record.to_pair(winner, self._tuner.task)
        self._crown(pair)
        for each in self._callbacks:
            if isinstance(each, callback.log_to_file):
                each(self._tuner, [given], [result])

    def _crown(self, pair: record.Pair) -> None:
        tuner = self._tuner
        tuner.best_measure_pair, tuner.best_config = pair, pair[0].config
        tuner.best_flops = (tuner.task.flop or 0) / pair[1].costs[0]


class _Scripted(search.Tuner):
    def __init__(self, space: Space, script: Tuner) -> None:
        super().__init__(space)
        self._script = script
        self._proposals = self._indices()

    def _indices(self) -> Iterator[int]:
        while self._script.has_next() and (batch := self._script.next_batch(1)):
            yield from (from_script(config).index for config in batch)

    def _propose(self, wanted: int) -> int | None:
        return self._next_new(self._proposals)


class _Ranged(search.Tuner):
    learns = False

    def __init__(self, space: Space, seed: int, ends: Sequence[int], is_random: bool) -> None:
        super().__init__(space, seed)
        if len(ends) != 2 or not 0 <= ends[0] <= ends[1] < space.range_length:
            raise UsageError(f"range_idx is (first, last), from 0 to {space.range_length - 1}")
        count = ends[1] - ends[0] + 1
        offsets = shuffled(count, random.Random(seed)) if is_random else range(count)
        self._order = (ends[0] + offset for offset in offsets)

    def _propose(self, wanted: int) -> int | None:
        return self._next_new(self._order)


def _substitute(instead: str, **options: Any) -> None:
    if given := [f"{name}={value!r}" for name, value in options.items() if value is not None]:
        logger.warning("%s is not used: %s", ", ".join(given), instead)


def _given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


class GridSearchTuner(Tuner):
    """`range_idx` holds the first and the last index to try."""

    _name = "grid"

    def __init__(self, task: Any, range_idx: Sequence[int] | None = None) -> None:
        super().__init__(task)
        if range_idx is None:
            self._search = search.create(self._name, self._space, self._seed)
        else:
            self._search = _Ranged(self._space, self._seed, range_idx, self._name == "random")


class RandomTuner(GridSearchTuner):
    _name = "random"


class GATuner(Tuner):
    def __init__(
        self,
        task: Any,
        pop_size: int | None = None,
        elite_num: int | None = None,
        mutation_prob: float | None = None,
    ) -> None:
        super().__init__(task)
        options = _given(pop_size=pop_size, elite_num=elite_num, mutation_prob=mutation_prob)
        self._search = search.create("ga", self._space, self._seed, **options)


class XGBTuner(Tuner):
    def __init__(
        self,
        task: Any,
        plan_size: int | None = None,
        feature_type: str | None = None,
        loss_type: str = "reg",
        num_threads: int | None = None,
        optimizer: Any = None,
        diversity_filter_ratio: float | None = None,
        log_interval: int | None = None,
    ) -> None:
        super().__init__(task)
        if feature_type not in (None, "knob", "itervar", "curve"):
            raise UsageError(f"feature_type is itervar, knob or curve, not {feature_type!r}")
        if feature_type != "knob":
            _substitute("features come from the knobs", feature_type=feature_type)
        if loss_type == "rank-binary":
            _substitute("the loss is 'rank'", loss_type=loss_type)
            loss_type = "rank"
        _substitute(
            "the tuner plans in its own way, on one thread and silently",
            num_threads=num_threads,
            optimizer=optimizer,
            diversity_filter_ratio=diversity_filter_ratio,
            log_interval=log_interval,
        )
        options = _given(plan_size=plan_size, loss_type=loss_type)
        self._search = search.create("xgb", self._space, self._seed, **options)


class DropletTuner(Tuner):
    def __init__(self, task: Any, start_position: Any = None, pvalue: float | None = None) -> None:
        super().__init__(task)
        logger.warning("DropletTuner and its options are replaced by tunefleet's auto tuner")
        self._search = search.create("auto", self._space, self._seed)
