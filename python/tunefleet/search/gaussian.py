"""Gaussian process regression on `Points`, in NumPy alone."""

from dataclasses import dataclass

import numpy as np

from tunefleet.search.features import Points
from tunefleet.search.parts import Floats, Ints

MIN_NOISE = 1e-3  # Keeps the covariance invertible in single precision.
MIN_VARIANCE = 1e-6
OFFSET_VARIANCE = 1.0


@dataclass
class Prior:
    """What is expected before any result.

    `centre` and `spread` describe the logarithms of the hyperparameters: a weight for each group
    of coordinates, then the variances of the joint effect, the additive effect and the noise.
    """

    groups: Ints
    centre: Floats
    spread: Floats
    slopes: Floats  # Of the result against each trend.
    slope_variances: Floats


class Process:
    """Covariance is exp(-weighted squared distance), plus an additive term, plus the trends."""

    def __init__(self, prior: Prior) -> None:
        self.prior = prior
        self.logs = prior.centre.copy()

    def fit(self, points: Points, targets: Floats, steps: int) -> None:
        """Moves the hyperparameters towards their most probable values, by Rprop."""
        prior = self.prior
        x = points.coordinates.astype(float)
        fixed = self._trend_covariance(points, points)
        residuals = targets - points.trends @ prior.slopes
        stride, last = np.full(len(self.logs), 0.25), np.zeros(len(self.logs))
        lowest, highest, stiffness = prior.centre - 7, prior.centre + 7, prior.spread**-2
        for _ in range(steps):
            slope = self._gradient(x, fixed, residuals)
            sign = np.sign(slope - (self.logs - prior.centre) * stiffness)
            stride *= np.where(sign * last < 0, 0.5, 1.2)
            self.logs = (self.logs + sign * np.minimum(stride, 1)).clip(lowest, highest)
            last = sign

    def _gradient(self, x: Floats, fixed: Floats, residuals: Floats) -> Floats:
        """Of the log marginal likelihood, with respect to `logs`."""
        weights, joint, additive, noise = self._hyperparameters()
        inner = (x * weights) @ x.T
        norms = inner.diagonal()
        near = joint * np.exp(2 * inner - norms - norms[:, None])
        total = near + additive * inner + fixed
        total.flat[:: len(x) + 1] += noise + MIN_NOISE
        inverse = np.linalg.inv(total)
        alpha = inverse @ residuals
        pull = 0.5 * (alpha * alpha[:, None] - inverse)
        near *= pull
        sums = near.sum(axis=0)
        links = 2 * near + additive * pull
        links.flat[:: len(x) + 1] -= 2 * sums
        columns = np.einsum("ij,ij->j", links @ x, x)
        slopes = np.bincount(self.prior.groups, columns * weights, len(self.logs)).astype(float)
        slopes[-3:] = sums.sum(), additive * np.vdot(pull, inner), noise * pull.trace()
        return slopes

    def _hyperparameters(self) -> tuple[Floats, float, float, float]:
        values = np.exp(self.logs)
        joint, additive, noise = values[-3:].tolist()
        return values[self.prior.groups], joint, additive, noise

    def _trend_covariance(self, a: Points, b: Points) -> Floats:
        scaled = a.trends * self.prior.slope_variances.astype(np.float32)
        covariance: Floats = scaled @ b.trends.T
        covariance += OFFSET_VARIANCE
        return covariance

    @property
    def noise(self) -> float:
        return float(np.exp(self.logs[-1])) + MIN_NOISE

    def covariance(self, a: Points, b: Points) -> Floats:
        weights, joint, additive, _ = self._hyperparameters()
        weights = weights.astype(np.float32)
        inner: Floats = (a.coordinates * weights) @ b.coordinates.T
        near = 2 * inner
        near -= (a.squares @ weights - float(np.log(joint)))[:, None]
        near -= b.squares @ weights
        inner *= additive
        inner += np.exp(near, out=near)
        inner += self._trend_covariance(a, b)
        return inner

    def variance(self, points: Points) -> Floats:
        weights, joint, additive, _ = self._hyperparameters()
        own = points.squares @ (additive * weights).astype(np.float32)
        variance: Floats = own + points.trends**2 @ self.prior.slope_variances
        return variance + joint + OFFSET_VARIANCE


class Posterior:
    """A process given `targets` for its first points. The other points only reduce variance."""

    def __init__(self, process: Process, points: Points, targets: Floats) -> None:
        self.process = process
        self.points = points
        self._known = known = len(targets)
        covariance = process.covariance(points, points).astype(float)
        # Rounding in single precision grows with the entries, and must not outweigh the noise.
        covariance.flat[:: len(points) + 1] += process.noise + 1e-5 * covariance.diagonal()
        whiten = np.linalg.inv(np.linalg.cholesky(covariance))
        self._whiten = whiten.astype(np.float32)
        self._precision = whiten[:known, :known].T @ whiten[:known, :known]
        self.aim_at(targets)

    def aim_at(self, targets: Floats) -> None:
        self.targets = targets
        trend = self.points.trends[: self._known] @ self.process.prior.slopes
        self._alpha = self._precision @ (targets - trend)

    def left_out(self) -> tuple[Floats, Floats]:
        """The mean and deviation at each known point, given only the others."""
        variance = 1 / self._precision.diagonal()
        return self.targets - self._alpha * variance, np.sqrt(variance)

    def mean(self, points: Points) -> Floats:
        return self._mean(points, self.process.covariance(self.points, points))

    def _mean(self, points: Points, cross: Floats) -> Floats:
        learned = self._alpha.astype(np.float32) @ cross[: self._known]
        mean: Floats = learned + points.trends @ self.process.prior.slopes
        return mean

    def predict(self, points: Points) -> "Prediction":
        cross = self.process.covariance(self.points, points)
        explained = self._whiten @ cross
        variance = self.process.variance(points) - np.einsum("ij,ij->j", explained, explained)
        mean = self._mean(points, cross)
        return Prediction(self.process, points, mean, np.maximum(variance, MIN_VARIANCE), explained)


@dataclass
class Prediction:
    """A posterior at some points."""

    process: Process
    points: Points
    mean: Floats
    variance: Floats
    explained: Floats  # Their covariance is the prior's, less explained.T @ explained.

    def __getitem__(self, rows: Ints) -> "Prediction":
        mean, variance, explained = self.mean[rows], self.variance[rows], self.explained[:, rows]
        return Prediction(self.process, self.points[rows], mean, variance, explained)

    def expect(self, row: int) -> None:
        """Lowers the variances as a result at `row` will, whatever it is."""
        shared = self.process.covariance(self.points[row : row + 1], self.points)[0]
        shared -= self.explained[:, row] @ self.explained
        shared /= np.sqrt(self.variance[row] + self.process.noise)
        self.explained = np.vstack([self.explained, shared])
        self.variance = np.maximum(self.variance - shared**2, MIN_VARIANCE)
