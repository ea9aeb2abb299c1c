"""Whether predicted chances are as large as they should be: intercept, slope, ratio and curve."""

from functools import partial

import numpy as np
from scipy.special import expit, logit

from knowable.stats.predictions import Metric, Predictions, remainder, shared
from knowable.stats.variables import Floats, Ints

NEAREST_TO_CERTAIN = 1e-6
"""A chance of exactly 0 or 1 has no logit, and is moved this far in, or as far as the nearest other."""
# Newton's method takes about five steps. These are enough for chances that are wildly off.
_MOST_STEPS = 200
# A step that changes no logit by more than this leaves an error of about its square.
_SETTLED = 1e-5
# Tenths are what papers draw.
_MOST_BINS = 10
# With fewer rows, a bin's observed share says almost nothing.
_FEWEST_IN_BIN = 20


@shared
def _logits(p: Predictions) -> Floats:
    logits = logit(p.predicted)
    limit = np.abs(logits[np.isfinite(logits)]).max(initial=-logit(NEAREST_TO_CERTAIN))
    return np.asarray(logits.clip(-limit, limit))


def _fit(p: Predictions, terms: Floats, offset: Floats | float) -> tuple[Floats, Floats]:
    """A logistic regression on the rows of `terms`: its coefficients and each row's fitted chance."""

    def loss(logits: Floats) -> float:
        return float(p.weights @ np.logaddexp(0, np.where(p.y == 1, -logits, logits)))

    coefficients, logits = np.zeros(len(terms)), np.zeros(len(p.y)) + offset
    for _ in range(_MOST_STEPS):
        chances = expit(logits)
        # 1 - chances would round to zero where a chance is close to 1.
        information = (terms * (p.weights * chances * expit(-logits))) @ terms.T
        step = np.linalg.pinv(information) @ (terms @ (p.weights * (p.y - chances)))
        change = step @ terms
        if np.abs(change).max() < _SETTLED:
            return coefficients + step, expit(logits + change)
        # Only a long step can overshoot. It is halved until the fit improves.
        while np.abs(change).max() > 1 and loss(logits + change) > loss(logits):
            step, change = step / 2, change / 2
        coefficients, logits = coefficients + step, logits + change
    return coefficients * np.nan, chances


@shared
def _intercept_fit(p: Predictions) -> tuple[Floats, Floats]:
    return _fit(p, np.ones((1, len(p.y))), _logits(p))


@shared
def _slope_fit(p: Predictions) -> tuple[Floats, Floats]:
    return _fit(p, np.array([np.ones(len(p.y)), _standardised(p)]), 0.0)


@shared
def _standardised(p: Predictions) -> Floats:
    return np.asarray((_logits(p) - _logits(p).mean()) / _logits(p).std())


def _without_each(p: Predictions, values: Floats) -> Floats:
    """Like `Predictions.without_each`, for values of either sign whose total may be nearly zero."""
    sums = p.by_cluster(p.weights * values)
    return np.asarray(sums.sum() - sums)


def _undefined(p: Predictions) -> Floats:
    return np.full(p.cluster_count + 1, np.nan)


def _intercept(p: Predictions) -> Floats:
    """Calibration in the large: the intercept with the slope held at 1.

    As for the slope, one Newton step from the whole fit stands for a refit without each cluster.
    """
    if np.ptp(p.y) == 0:
        return _undefined(p)
    (intercept,), chances = _intercept_fit(p)
    step = _without_each(p, p.y - chances) / p.without_each(chances * (1 - chances))
    return np.asarray(intercept + step)


def _slope(p: Predictions) -> Floats:
    cases, controls = _logits(p)[p.y == 1], _logits(p)[p.y == 0]
    # Where the classes do not overlap, no finite slope fits best.
    if np.ptp(p.y) == 0 or cases.min() >= controls.max() or controls.min() >= cases.max():
        return _undefined(p)
    (_, slope), chances = _slope_fit(p)
    x, errors, variances = _standardised(p), p.y - chances, chances * (1 - chances)
    without_each = partial(_without_each, p)
    weight, moment = p.without_each(variances), without_each(variances * x)
    squares = without_each(variances * x * x)
    spread = remainder(squares, moment**2 / weight, squares[-1])
    step = (without_each(errors * x) - moment / weight * without_each(errors)) / spread
    return np.asarray((slope + step) / _logits(p).std())


def _observed_to_expected(p: Predictions) -> Floats:
    return p.without_each(p.y) / p.without_each(p.predicted)


OBSERVED_TO_EXPECTED = Metric(
    "observed-expected",
    "observed / expected",
    "chance",
    "positive",
    _observed_to_expected,
    lambda p: [p.y == 1],
)
CALIBRATION = (
    Metric("calibration-intercept", "calibration intercept", "chance", "none", _intercept),
    Metric("calibration-slope", "calibration slope", "chance", "none", _slope),
    OBSERVED_TO_EXPECTED,
)
"""None is better for being higher or lower, so they are not among the metrics of a price."""
OBSERVED = Metric("observed", "observed", "chance", "share", lambda p: p.mean_without_each(p.y))


def bin_edges(chances: Floats) -> Floats:
    """Where each bin but the first begins. Bins are about equally large, and no tie is cut."""
    count = int(np.clip(len(chances) // _FEWEST_IN_BIN, 2, _MOST_BINS))
    levels, sizes = np.unique(chances, return_counts=True)
    if len(levels) <= count:
        return levels[1:]
    # Each level goes to the bin in which its middle lies, so a large tie gets a bin of its own.
    bins = ((sizes.cumsum() - sizes / 2) * count / len(chances)).astype(int)
    return np.asarray(levels[1:][np.diff(bins) > 0])


def rows_of_bins(chances: Floats, edges: Floats) -> list[Ints]:
    bins = np.searchsorted(edges, chances, "right")
    return [np.flatnonzero(bins == number) for number in range(len(edges) + 1)]
