"""The constants of the `auto` tuner. docs/search.md says how they were chosen.

Speeds are in units of their own standard deviation.
"""

from msgspec import Struct


class Beliefs(Struct, frozen=True):
    """The prior of one model."""

    # The typical weight of each kind of difference, in a space of seven parts.
    flag: float = 0.35
    label: float = 0.15
    smooth: float = 0.9
    steps: float = 0.28
    same: float = 0.025
    round: float = 0.05
    product: float = 0.82
    total: float = 0.42
    spread: float = 1.9  # The deviation of the logarithms of those weights.
    # The variances of the knobs' joint effect, of their additive effect, and of noise.
    joint: float = 2.3
    additive: float = 0.38
    noise: float = 0.026
    # The expected slope against each trend, and the variance of every slope.
    slope_round: float = 0.0
    slope_size: float = 0.0
    slope_extreme: float = 0.0
    slope_edge: float = 0.0
    slope_variance: float = 0.015


# Fast kernels tend to have sizes that are powers of two or that end a typed range, and a
# middling product of sizes.
SPEED = Beliefs(slope_round=0.25, slope_edge=0.25, slope_size=-0.05, slope_extreme=-0.12)
# Most failures come of asking for too much of something.
SUCCESS = Beliefs(
    flag=0.06,
    smooth=0.41,
    steps=0.098,
    same=0.016,
    round=0.067,
    product=0.95,
    total=0.72,
    spread=1.5,
    joint=1.2,
    additive=0.32,
    noise=0.019,
    slope_size=-0.4,
)


class Settings(Struct, frozen=True):
    speed: Beliefs = SPEED
    success: Beliefs = SUCCESS
    crowding: float = 1.2  # Weights shrink as this power of the number of parts.
    fit_steps: int = 5

    # From costs to speeds.
    log_share: float = 0.5  # The share of the logarithm; the rest is the rank.
    resolution: float = 0.015  # Costs this close, relatively, are nearly tied.
    merging: float = 0.74  # At 1, any number of tied costs counts as one.

    # Choosing trials.
    random_trials: int = 2  # Successes before the model takes over.
    taste: float = 8.0  # How strongly those first trials follow the trends.
    caution: float = 2.5  # The power of the chance of success in a candidate's score.
    boldness: float = 1.2  # Scales the deviation in the expected improvement.
    margin: float = 0.05  # The least gain that is aimed for.
    greed: float = 0.4  # The share of plans that stay near what is known to be fast.
    timidity: float = 0.4  # Their boldness.

    # When progress stalls.
    patience: int = 20  # Trials without a gain.
    ambition: float = 0.04  # What ten such trials add to the margin, on average.
    probing: float = 0.3  # The share of trials that then change one knob of the best.

    # Warm starts.
    trust: float = 0.65  # The expected slope against what other tasks and devices predict.
    trust_variance: float = 0.07
    hint_weight: float = 0.3  # The weight of a difference in that prediction.
    inherit: float = 0.4  # How far the weights move towards those fitted to the others.
