"""The default tuner: expected improvement under one model, times the chance of success."""

from collections.abc import Sequence
from functools import cached_property
from itertools import cycle, islice
from typing import NamedTuple

import numpy as np

from tunefleet.blas import one_thread
from tunefleet.search.acquisition import Acquisition, Forecast
from tunefleet.search.features import Features, Points
from tunefleet.search.gaussian import Posterior
from tunefleet.search.learner import MAX_LISTED, Learner
from tunefleet.search.models import MAX_POINTS, Model, outcomes, respect_bounds, speeds
from tunefleet.search.parts import Ints
from tunefleet.search.results import Results
from tunefleet.search.settings import Settings
from tunefleet.search.transfer import Row
from tunefleet.space import Space

SAMPLE = 1536  # Random candidates drawn for each plan; a smaller space is scored whole.
MAX_PLAN = 64
MAX_PENDING = 128
MAX_FAILED = 64
PARENTS = 12


class Effort(NamedTuple):
    """How many candidates a plan scores."""

    sample: int  # Random ones.
    near_leaders: int
    rounds: int  # Of mutating the best so far.
    children: int  # In each round.
    shortlist: int  # Kept for choosing a batch from, and for the next plan.


SMALL = Effort(SAMPLE, 512, 1, 384, 192)
# Random points of a large space are seldom the best, so the time goes into climbing.
LARGE = Effort(384, 256, 3, 192, 96)


class AutoTuner(Learner):
    """Bayesian optimisation that needs only a handful of trials to start."""

    def __init__(self, space: Space, seed: int = 0) -> None:
        super().__init__(space, seed)
        self._settings = Settings()
        self._features = Features(self._parts, self._sample(1024))
        self._shortlist = self._positions([])
        self._knobs_in_turn = cycle(self._rng.permutation(len(self._dims)))
        self._learn_from_others([])

    def _learn_from_others(self, groups: Sequence[Sequence[Row]]) -> None:
        settings, features = self._settings, self._features
        speed_sources, success_sources = [], []
        self._favourites = self._positions([])
        for group in groups:
            results = Results.of(group, len(self._dims))
            self._favourites = np.vstack([self._favourites, results.leaders(4)])
            with one_thread():
                if results.worked.sum() > 1:
                    model = Model(features, settings.speed, settings)
                    speed_sources.append(self._speed_posterior(model, results, []))
                if not results.worked.all():
                    model = Model(features, settings.success, settings)
                    success_sources.append(self._success_posterior(model, results))
        self._speed = Model(features, settings.speed, settings, speed_sources)
        self._success = Model(features, settings.success, settings, success_sources)
        self._is_warm = bool(speed_sources)
        self._expects_failures = bool(success_sources)
        self._planned.clear()

    def _speed_posterior(self, model: Model, results: Results, pending: list[int]) -> Posterior:
        known = results.successes().thinned(MAX_POINTS)
        # Without the failures, a region where all fails would stay uncertain, and so tempting.
        # Yet the best often borders on such a region, so they count only once progress stalls.
        lately = (
            np.arange(len(results)) >= len(results) - results.stalled + self._settings.patience / 2
        )
        failed = results.positions[lately & ~results.worked][-MAX_FAILED:]
        points = self._features(np.vstack([known.positions, self._positions(pending), failed]))
        posterior = model.posterior(points, speeds(known, self._settings), results.worked.sum())
        respect_bounds(posterior, known)
        return posterior

    def _success_posterior(self, model: Model, results: Results) -> Posterior:
        known = results.thinned(MAX_POINTS)
        return model.posterior(self._features(known.positions), outcomes(known), len(results))

    def _plan(self, count: int) -> list[int]:
        results = self._results()
        # One more result changes little late in a run, so a plan may then last longer.
        count = min(max(count, 1 + len(results) // 48), MAX_PLAN)
        with one_thread():
            return self._indices(self._choose(results, count))

    def _choose(self, results: Results, count: int) -> Ints:
        worth, start = self._acquisition(results), self._sample(SAMPLE)
        if results.worked.sum() < self._settings.random_trials and not self._is_warm:
            scores = worth.guess(self._whole or self._features(start), self._rng)
            return start[self._best_open(start, scores, count)]
        effort = LARGE if self._listed is None and self.space.range_length > MAX_LISTED else SMALL
        # A batch is picked from the shortlist, which must leave it a choice.
        effort = effort._replace(shortlist=max(effort.shortlist, 3 * count))
        if not self._whole:
            start = self._shortlist = self._climb(worth, start, results, effort)
        probes = self._probes(worth, results, count)
        count -= len(probes)
        if self._whole:
            picks = worth.batch(self._whole, self._unseen_rows(), count, effort.shortlist)
        elif count > 1:
            picks = worth.batch(self._features(start), np.arange(len(start)), count, len(start))
        else:
            return np.vstack([probes, start[:count]])
        return np.vstack([start[picks], probes])

    @cached_property
    def _whole(self) -> Points | None:
        """Every configuration, if the space is small enough to score whole."""
        if self._listed is None or len(self._listed) > SAMPLE:
            return None
        return self._features(self._sample(SAMPLE))

    def _unseen_rows(self) -> Ints:
        assert self._listed is not None
        unseen = np.ones(len(self._listed), bool)
        unseen[[self._listed[index] for index in self._listed.keys() & self.seen]] = False
        return np.flatnonzero(unseen)

    def _probes(self, worth: Acquisition, results: Results, count: int) -> Ints:
        """When nothing improves, some trials change just one knob of the best, each knob in turn.

        They catch a knob that the model has wrongly come to ignore.
        """
        share = self._settings.probing * min(results.stalled / self._settings.patience, 1) ** 2
        probes = self._positions([])
        for _ in range(self._rng.binomial(count, share)):
            for knob in islice(self._knobs_in_turn, len(self._dims)):
                size = self._dims[knob]
                near = np.repeat(results.leaders(1), min(size, 256), axis=0)
                near[:, knob] = self._rng.choice(size, len(near), replace=False)
                rows = self._best_open(near, worth.score(self._features(near)), 1)
                if len(rows):
                    probes = np.vstack([probes, near[rows]])
                    break
        return probes

    def _acquisition(self, results: Results) -> Acquisition:
        settings = self._settings
        speed = self._speed_posterior(self._speed, results, list(self.pending)[-MAX_PENDING:])
        success = None
        if self._expects_failures or not results.worked.all():
            posterior = self._success_posterior(self._success, results)
            success = Forecast(posterior, self._success.extend)
        # The longer nothing improves, the larger the gain that some plans aim for.
        ambition = settings.ambition * self._rng.exponential() * min(results.stalled / 10, 5)
        goal = speed.targets.max(initial=0) + settings.margin + ambition
        boldness = settings.boldness
        if self._rng.random() < settings.greed * min(len(results) / settings.patience, 1):
            goal, boldness = speed.targets.max(initial=0), settings.timidity
        return Acquisition(Forecast(speed, self._speed.extend), success, goal, boldness, settings)

    def _climb(self, worth: Acquisition, sample: Ints, results: Results, effort: Effort) -> Ints:
        """The best open configurations in `sample`, near the leaders, or near the best of those."""
        leaders = np.vstack([results.leaders(4), self._favourites])
        near = self._mutate(leaders, effort.near_leaders)
        positions = np.vstack([sample[: effort.sample], self._shortlist, leaders, near])
        scored: set[int] = set()
        positions = self._fresh(positions, scored)
        scores = worth.score(self._features(positions))
        for _ in range(effort.rounds):
            parents = positions[self._best_open(positions, scores, PARENTS)]
            if not len(parents):
                break
            children = self._fresh(self._mutate(parents, effort.children), scored)
            positions = np.vstack([positions, children])
            scores = np.append(scores, worth.score(self._features(children)))
        return positions[self._best_open(positions, scores, effort.shortlist)]

    def _fresh(self, positions: Ints, scored: set[int]) -> Ints:
        """Drops the rows that are not worth scoring, and adds the others to `scored`."""
        rows = {index: row for row, index in enumerate(self._indices(positions))}
        fresh = rows.keys() - scored - self.seen
        if self._listed is not None:
            fresh = set(filter(self._listed.__contains__, fresh))
        scored |= fresh
        return positions[sorted(map(rows.__getitem__, fresh))]
