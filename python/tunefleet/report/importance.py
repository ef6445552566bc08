"""How much each knob matters, judged from the trials of one task.

A tuner changes several knobs at once and returns to good values, so plain averages by value
would credit knobs that merely went along. A model is fitted first, and asked how far its
predictions move when one knob's values are shuffled among the trials.
"""

from collections.abc import Sequence

import numpy as np

from tunefleet.blas import one_thread
from tunefleet.records.trials import Trial, Trials
from tunefleet.search.features import Features
from tunefleet.search.models import MAX_POINTS, Model, outcomes
from tunefleet.search.parts import Floats, Ints, parts_of
from tunefleet.search.replay import space_of
from tunefleet.search.results import Results
from tunefleet.search.settings import Beliefs, Settings

MIN_TRIALS = 12
MIN_FAILURES = 3
SHUFFLES = 3
Shares = dict[str, float]


def importance(log: Trials) -> tuple[Shares, Shares]:
    """Each knob's share of the variation in time, and in failing; empty without enough trials."""
    trials = log.current()
    if len(trials) < MIN_TRIALS:
        return {}, {}
    some = _spread(trials)
    trials = _spread([trial for trial in trials if trial.time is not None]) + some
    configs = [trial.config for trial in trials]
    space = space_of(configs)
    knobs = space.knobs.items()
    rows = [
        ([knob.position(config[name]) or 0 for name, knob in knobs], trial.time, False)
        for config, trial in zip(configs, trials, strict=True)
    ]
    results = Results.of(rows, len(knobs))
    features = Features(parts_of(space), results.positions)

    def named(effects: Floats) -> Shares:
        total = effects.sum()
        return dict(zip(space.knobs, (effects / total).tolist(), strict=True)) if total else {}

    timed, tried = results[: -len(some)], results[-len(some) :]
    speed: Shares = {}
    failing: Shares = {}
    if len(timed) >= MIN_TRIALS and np.ptp(timed.costs):
        logs = np.log(np.maximum(timed.costs, 1e-12))
        speed = named(_effects(features, timed.positions, logs))
    if MIN_FAILURES <= tried.worked.sum() <= len(tried) - MIN_FAILURES:
        failing = named(_effects(features, tried.positions, outcomes(tried)))
    return speed, failing


def _spread(trials: Sequence[Trial]) -> list[Trial]:
    count = min(len(trials), MAX_POINTS)
    return [trials[at] for at in np.linspace(0, len(trials) - 1, count).astype(int)]


def _effects(features: Features, positions: Ints, targets: Floats) -> Floats:
    targets = (targets - targets.mean()) / max(float(targets.std()), 1e-12)
    rng = np.random.default_rng(0)
    effects = np.zeros(positions.shape[1])
    with one_thread():
        points = features(positions)
        posterior = Model(features, Beliefs(), Settings()).posterior(points, targets, len(targets))
        fitted = np.tile(posterior.mean(points), SHUFFLES)
        for knob in np.flatnonzero(np.ptp(positions, axis=0)):
            shuffled = np.tile(positions, (SHUFFLES, 1))
            shuffled[:, knob] = rng.permutation(shuffled[:, knob])
            effects[knob] = np.mean((posterior.mean(features(shuffled)) - fitted) ** 2)
    return effects
