"""Runs a tuner on results that were recorded earlier, so that a trial is a look-up."""

import math
import random
import time
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from tunefleet.errors import UsageError
from tunefleet.search import create
from tunefleet.search.transfer import History
from tunefleet.space import Config, Entity, Knob, Space, Split
from tunefleet.space.entities import is_number

Outcome = tuple[float | None, float | None]  # The cost, and the bound of a trial cut short.


class Recording:
    """A space of exactly the configurations that have results. A later result replaces one."""

    def __init__(self, results: Iterable[tuple[Config, float | None, float | None]]) -> None:
        latest = {config: (cost, at_least) for config, cost, at_least in results}
        costs = [cost for cost, _ in latest.values() if cost is not None]
        if not costs:
            raise UsageError(f"none of the {len(latest)} recorded configurations has a time")
        self.optimum = min(costs)
        self.space = space_of(latest)
        self.outcomes: dict[int, Outcome] = {}
        for config, outcome in latest.items():
            if (index := self.space.index_of(config)) is None:
                raise UsageError("the results are of spaces with different knobs; replay one task")
            self.outcomes[index] = outcome
        self.space.keep_only(self.outcomes)


@dataclass
class Run:
    """A replay's trials in order, with their recorded costs, and the tuner's own CPU time."""

    trials: list[tuple[Config, float | None]]
    cpu_seconds: float

    def trials_to(self, goal: float) -> int | None:
        """How many trials it took to try a configuration that costs `goal` or less."""
        costs = enumerate((cost for _, cost in self.trials), 1)
        return next((count for count, cost in costs if cost is not None and cost <= goal), None)

    @property
    def best(self) -> float | None:
        return min((cost for _, cost in self.trials if cost is not None), default=None)


def replay(
    recording: Recording,
    tuner: str = "auto",
    *,
    trials: int = 400,
    seed: int = 0,
    batch: int = 1,
    noise: float = 0.0,
    goal: float = -math.inf,
    history: History = (),
    **options: Any,
) -> Run:
    """Tunes for `trials`, or until a batch holds a cost of `goal` or less.

    The tuner is told each cost times a log-normal factor of deviation `noise`.
    """
    if trials < 1 or batch < 1 or not 0 <= noise <= 10:
        raise UsageError("trials and batch must be at least 1, and noise from 0 to 10")
    started = time.process_time()
    search = create(tuner, recording.space, seed, **options)
    search.warm_start(history)
    rng = random.Random(f"noise {seed}")
    done: list[tuple[Config, float | None]] = []
    best = math.inf
    while best > goal and (configs := search.ask(min(batch, trials - len(done)))):
        for config in configs:
            cost, at_least = recording.outcomes[config.index]
            done.append((config, cost))
            if cost is None:
                search.tell(config, None, at_least=at_least)
            else:
                search.tell(config, cost * rng.lognormvariate(0, noise))
                best = min(best, cost)
    return Run(done, time.process_time() - started)


def space_of(configs: Iterable[Config]) -> Space:
    """The space whose knobs have just the choices that `configs` make."""
    choices: dict[str, set[Entity]] = {}
    for config in configs:
        for name, entity in config.entities.items():
            choices.setdefault(name, set()).add(entity)
    space = Space()
    for name, entities in choices.items():
        # A log does not hold an axis's length; the largest tile is the best guess.
        tiles = [abs(math.prod(entity.size)) for entity in entities if isinstance(entity, Split)]
        space.knobs[name] = Knob(name, sorted(entities, key=_order), max(tiles, default=None))
    return space


def _order(entity: Entity) -> tuple[list[float], str]:
    values = entity.value if isinstance(entity.value, list | tuple) else [entity.value]
    return [value for value in reversed(values) if is_number(value)], entity.key
