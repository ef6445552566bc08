"""The two things that the `auto` tuner learns: how fast a candidate is, and whether it works."""

from collections.abc import Sequence

import numpy as np

from tunefleet.search import normal
from tunefleet.search.features import TRENDS, Features, Points
from tunefleet.search.gaussian import Posterior, Prior, Process
from tunefleet.search.parts import Floats
from tunefleet.search.results import Results
from tunefleet.search.settings import Beliefs, Settings

MAX_POINTS = 256  # A fit costs the cube of this, so longer runs are thinned to it.
FIRST_FIT_STEPS = 20


class Model:
    """A process that is fitted again as results come, and that may lean on earlier `sources`.

    Each source's prediction is one more trend, so results here decide how far to believe it.
    """

    def __init__(
        self,
        features: Features,
        beliefs: Beliefs,
        settings: Settings,
        sources: Sequence[Posterior] = (),
    ) -> None:
        self._features = features
        self._settings = settings
        self._sources = sources
        self.process = Process(_prior(features, beliefs, settings, sources))
        self._fitted_at = 0

    def extend(self, points: Points) -> Points:
        """Adds what the sources predict."""
        if not self._sources:
            return points
        hints = np.column_stack([source.mean(points) for source in self._sources])
        hints = hints.astype(np.float32)
        return Points(
            np.column_stack([points.coordinates, hints.mean(axis=1)]),
            np.hstack([points.trends, hints]),
        )

    def posterior(self, points: Points, targets: Floats, results: int) -> Posterior:
        """Points beyond the targets are pending. `results` counts those thinned away too."""
        points = self.extend(points)
        if len(targets) > 2 and results > self._fitted_at * 1.06:
            is_leap = results > 2 * self._fitted_at + 8
            steps = FIRST_FIT_STEPS if is_leap else self._settings.fit_steps
            self.process.fit(points[: len(targets)], targets, steps)
            self._fitted_at = results
        return Posterior(self.process, points, targets)


def speeds(results: Results, settings: Settings) -> Floats:
    """Higher is faster. Mostly ranks, so that a few very slow candidates do not set the scale."""
    if len(results) < 2:
        return np.zeros(len(results))
    logs = -np.log(np.maximum(results.costs, 1e-300))
    # NumPy's median imports numpy.ma, which takes as long as ten plans.
    median = np.sort(logs)[[(len(logs) - 1) // 2, len(logs) // 2]].mean()
    scaled = np.maximum((logs - median) / max(float(logs.std()), 1e-9), -2)
    # Nearly equal times get nearly equal ranks and count as one, or a plateau's noise would be
    # stretched until it looked like the main effect.
    order = np.tanh((logs[:, None] - logs) / settings.resolution)
    weights = (1 - order**2).sum(axis=1) ** -settings.merging
    ranks = normal.quantile((1 + order) @ weights / (2 * weights.sum()))
    blend: Floats = (1 - settings.log_share) * ranks + settings.log_share * scaled
    return blend


def outcomes(results: Results) -> Floats:
    return np.where(results.worked, 1.0, -1.0)


def respect_bounds(posterior: Posterior, results: Results) -> None:
    """Replaces each bound by the speed that the other results suggest, given that it is lower."""
    if results.is_bound.any():
        expected = normal.mean_below(posterior.targets, *posterior.left_out())
        posterior.aim_at(np.where(results.is_bound, expected, posterior.targets))


def _prior(
    features: Features, beliefs: Beliefs, settings: Settings, sources: Sequence[Posterior]
) -> Prior:
    # With more parts each matters less, or no two configurations would seem alike.
    crowding = (7 / max(len(features.parts), 1)) ** settings.crowding
    weights = [
        getattr(beliefs, kind) * (1 if kind in ("product", "total") else crowding)
        for kind in features.kinds
    ]
    centre = np.log([*weights, beliefs.joint, beliefs.additive, beliefs.noise])
    slopes = [getattr(beliefs, f"slope_{trend}") for trend in TRENDS]
    variances = [beliefs.slope_variance] * len(TRENDS)
    groups = features.groups
    if sources:
        learned = np.mean([source.process.logs for source in sources], axis=0)
        centre[:-3] += settings.inherit * (learned - centre)[:-3]
        centre = np.insert(centre, -3, np.log(settings.hint_weight))
        groups = np.append(groups, len(weights))
        slopes = [slope * (1 - settings.trust) for slope in slopes]
        slopes += [settings.trust / len(sources)] * len(sources)
        variances += [settings.trust_variance / len(sources)] * len(sources)
    spread = np.append(np.full(len(centre) - 3, beliefs.spread), [0.7, 1.0, 1.5])
    return Prior(groups, centre, spread, np.array(slopes), np.array(variances))
