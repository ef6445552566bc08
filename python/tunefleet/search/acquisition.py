"""How much a candidate is worth trying: expected improvement times the chance that it works."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tunefleet.search import normal
from tunefleet.search.features import Points
from tunefleet.search.gaussian import Posterior, Prediction
from tunefleet.search.parts import Floats, Ints
from tunefleet.search.settings import Settings


@dataclass
class Forecast:
    """A posterior, and how to add the columns that its model has beyond the common ones."""

    posterior: Posterior
    extend: Callable[[Points], Points]

    def __call__(self, points: Points) -> Prediction:
        return self.posterior.predict(self.extend(points))


@dataclass
class Acquisition:
    """All scores are logarithms. `success` is None while nothing has failed."""

    speed: Forecast
    success: Forecast | None
    goal: float  # The speed to beat.
    boldness: float  # Scales the deviation, and so the worth of the unknown.
    settings: Settings

    def score(self, points: Points) -> Floats:
        return self._score(self.speed(points), self._chance(points))

    def guess(self, points: Points, rng: np.random.Generator) -> Floats:
        """For the first trials: scores whose best is a random draw that leans on the trends."""
        promise = self.speed.posterior.mean(self.speed.extend(points)) + self._chance(points)
        score: Floats = self.settings.taste * promise + rng.gumbel(size=len(points))
        return score

    def batch(self, points: Points, allowed: Ints, count: int, shortlist: int) -> Ints:
        """Rows to try together, out of the `shortlist` best of those `allowed`.

        Each pick lowers the variance, and so the score, of its like.
        """
        speed, chance = self.speed(points), self._chance(points)
        rows = allowed[np.argsort(-self._score(speed, chance)[allowed])[:shortlist]]
        if min(count, len(rows)) <= 1:
            return rows[:count]
        speed, chance, picks = speed[rows], chance[rows], [0]
        while len(picks) < min(count, len(rows)):
            speed.expect(picks[-1])
            chance[picks[-1]] = -np.inf
            picks.append(int(self._score(speed, chance).argmax()))
        return rows[picks]

    def _score(self, speed: Prediction, chance: Floats) -> Floats:
        deviation = self.boldness * np.sqrt(speed.variance)
        score: Floats = normal.log_gain(speed.mean - self.goal, deviation) + chance
        return score

    def _chance(self, points: Points) -> Floats:
        if self.success is None:
            return np.zeros(len(points))
        success = self.success(points)
        deviation = np.sqrt(success.variance + success.process.noise)
        return self.settings.caution * normal.log_cdf(success.mean / deviation)
