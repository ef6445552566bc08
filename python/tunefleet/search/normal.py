"""Functions of the standard normal distribution, on arrays.

They are tables because importing SciPy's would cost more than a short run's whole search.
"""

import math

import numpy as np

from tunefleet.search.parts import Floats

_Z = np.linspace(-30, 10, 4001)
_CDF = 0.5 * np.array(list(map(math.erfc, (-_Z / math.sqrt(2)).tolist())))
_PDF = np.exp(-0.5 * _Z**2) / math.sqrt(2 * math.pi)
_LOG_CDF = np.log(_CDF)
_LOG_GAIN = np.log(_Z * _CDF + _PDF)
_SHORTFALL = _PDF / _CDF


def _look_up(table: Floats, z: Floats) -> Floats:
    place = ((z - _Z[0]) / (_Z[1] - _Z[0])).clip(0, len(_Z) - 2)
    below = place.astype(int)
    low = table.take(below)
    values: Floats = low + (place - below) * (table[1:].take(below) - low)
    return values


def log_cdf(z: Floats) -> Floats:
    return _look_up(_LOG_CDF, z)


def log_gain(mean: Floats, deviation: Floats) -> Floats:
    """The logarithm of E[max(X, 0)]."""
    z = mean / deviation
    gain: Floats = np.where(z > 9, np.log(np.maximum(z, 9)), _look_up(_LOG_GAIN, z))
    return gain + np.log(deviation)


def mean_below(bound: Floats, mean: Floats, deviation: Floats) -> Floats:
    """E[X | X < bound]."""
    below: Floats = mean - deviation * _look_up(_SHORTFALL, (bound - mean) / deviation)
    return np.minimum(below, bound)


def quantile(shares: Floats) -> Floats:
    return np.interp(np.log(shares), _LOG_CDF[:3600], _Z[:3600])


def scores(values: Floats) -> Floats:
    """Normal quantiles of the ranks of `values`; equal values share one."""
    ordered = np.sort(values)
    ranks = (np.searchsorted(ordered, values) + np.searchsorted(ordered, values, "right")) / 2
    return quantile(ranks / len(values))
