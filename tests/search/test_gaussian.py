"""The model's arithmetic, against SciPy and against finite differences."""

import numpy as np
import pytest
from scipy import stats

from tunefleet.search import normal
from tunefleet.search.features import Points
from tunefleet.search.gaussian import Posterior, Prior, Process


@pytest.fixture
def problem():
    rng = np.random.default_rng(0)
    centre = np.log([0.5, 0.2, 1.0, 1.5, 0.3, 0.1])
    prior = Prior(np.array([0, 0, 1, 2]), centre, np.ones(6), np.array([0.3]), np.array([0.1]))
    return (
        Process(prior),
        Points(rng.normal(size=(14, 4)), rng.normal(size=(14, 1))),
        rng.normal(size=14),
    )


def noisy_covariance(process, points):
    return process.covariance(points, points) + process.noise * np.eye(len(points))


def test_the_gradient_is_the_likelihood_s(problem):
    process, points, targets = problem

    def likelihood(logs):
        process.logs = logs
        return stats.multivariate_normal.logpdf(targets, cov=noisy_covariance(process, points))

    centre = process.prior.centre
    found = process._gradient(
        points.coordinates, process._trend_covariance(points, points), targets
    )
    expected = [(likelihood(centre + h) - likelihood(centre - h)) / 0.02 for h in np.eye(6) / 100]
    assert found == pytest.approx(expected, abs=2e-3)


def test_predictions_are_the_conditional_normal_s(problem):
    process, points, targets = problem
    full, trend = noisy_covariance(process, points), 0.3 * points.trends[:, 0]
    gain = np.linalg.solve(full[:13, :13], full[:13, 13])
    mean = trend[13] + gain @ (targets - trend)[:13]
    variance = full[13, 13] - gain @ full[:13, 13]

    posterior = Posterior(process, points[:13], targets[:13])
    expected = pytest.approx([mean, variance - process.noise], abs=2e-3)
    found = posterior.predict(points[13:])
    assert [*found.mean, *found.variance] == expected
    left_out = np.array(Posterior(process, points, targets).left_out())[:, 13]
    assert left_out == pytest.approx([mean, variance**0.5], abs=2e-3)

    pending = Posterior(process, points, targets[:13]).predict(points[13:])
    assert pending.mean == pytest.approx(mean, abs=2e-3)
    assert pending.variance < process.noise


def test_an_expected_result_lowers_the_variance_as_a_pending_one_does(problem):
    process, points, targets = problem
    prediction = Posterior(process, points[:8], targets[:8]).predict(points)[np.arange(8, 14)]
    before = prediction.variance
    for row in range(3):
        prediction.expect(row)
    pending = Posterior(process, points[:11], targets[:8]).predict(points[8:])
    assert prediction.variance == pytest.approx(pending.variance, abs=2e-3)
    assert prediction.variance != pytest.approx(before, abs=0.1)


def test_the_normal_tables():
    z = np.array([-8.123, -1.004, 0.0, 0.777, 3.3, 12.0])
    gain = 2 * (z * stats.norm.cdf(z) + stats.norm.pdf(z))
    assert normal.log_cdf(z) == pytest.approx(stats.norm.logcdf(z), abs=1e-3)
    assert normal.log_gain(2 * z, np.full(6, 2.0)) == pytest.approx(np.log(gain), abs=1e-3)
    below = stats.truncnorm.mean(-np.inf, z, loc=1, scale=2)
    assert normal.mean_below(1 + 2 * z, np.ones(6), np.full(6, 2.0)) == pytest.approx(
        below, abs=1e-3
    )
    expected = stats.norm.ppf([7 / 8, 1 / 8, 1 / 2, 1 / 2])
    assert normal.scores(np.array([9.0, 1, 5, 5])) == pytest.approx(expected, abs=1e-3)
