"""How a column goes with leaving a follow-up, by the event or by censoring."""

from dataclasses import dataclass

import numpy as np

from knowable.stats.hazards import RiskSets
from knowable.stats.variables import Floats, Mask

# A stretch without events must have been expected to hold this many. Chance then gives none about
# once in 150,000 times.
_FEWEST_EXPECTED = 12
# Real tables hold a few slips, so the stretch ends where it has had this share of those expected.
_SLIPS = 0.05
# The hazard right after the stretch is measured on at least this many events.
_EVENTS_AFTER = 10
# It must be this share of everyone's, or more. The hazard of an honestly safe group stays far lower
# for a while, and that of a group which was picked for lasting so long jumps to the usual one.
_LEAST_HAZARD_AFTER = 0.45
# At its own rate right after the stretch, the group must have been due this share of the events
# expected in it. With less, those were an early excess of the other rows, as after surgery,
_LEAST_OWN_SHARE = 0.3
# unless it was still due this many, and so many more for each slip, which no rising hazard explains.
_SURELY_DUE, _DUE_FOR_A_SLIP = 25, 6


@dataclass(frozen=True)
class Trend:
    """How far above the others at risk the rows that leave are, in some measure."""

    z: float
    """The log-rank statistic. It is positive where high values leave sooner."""
    size: float
    """The mean distance in standard deviations. 0.5 is a concordance of about 0.64."""


def trend(risk_sets: RiskSets, values: Floats) -> Trend:
    followed = risk_sets.followed
    mean = risk_sets.at_risk(values) / followed
    spread = np.maximum(risk_sets.at_risk(values**2) / followed - mean**2, 0)
    # Where many leave at once, they are a large part of those that they are compared with.
    ties = (followed - risk_sets.events) / np.maximum(followed - 1, 1)
    events, variance = risk_sets.events @ ties, risk_sets.events @ (spread * ties)
    if events < 1 or variance <= 1e-9 * events * values.var():
        return Trend(0.0, 0.0)
    z = float(values @ risk_sets.residuals / np.sqrt(variance))
    return Trend(z, float(z / np.sqrt(events)))


@dataclass(frozen=True)
class ImmortalTime:
    """The first part of the follow-up, in which a group has next to no events."""

    observed: int
    expected: float
    """At the hazard of all rows."""


def immortal_time(risk_sets: RiskSets, group: Mask, *, strict: bool) -> ImmortalTime | None:
    """Found if the group's events begin late, and then at once at about the usual rate.

    A large group sets the usual rate itself. So if `strict`, it is also held against the other rows.
    """
    observed = risk_sets.at_each_time(group & risk_sets.event).cumsum()
    expected = (risk_sets.at_risk(group) * risk_sets.hazard).cumsum()
    end = int(np.argmax(_SLIPS * 2 * expected - observed))
    spared, slips = float(expected[end]), int(observed[end])
    if spared < _FEWEST_EXPECTED or slips > _SLIPS * spared:
        return None
    # With slips, the next events must be enough to show a jump, and not a slow rise.
    after = min(max(_EVENTS_AFTER, 2 * slips), int(observed[-1]) - slips)
    if after < _EVENTS_AFTER / 2:
        return None
    reached = np.searchsorted(observed, slips + after)
    hazard_after = (observed[reached] - slips) / (expected[reached] - spared)
    hazard_since = (observed[-1] - slips) / (expected[-1] - spared)
    # A group that is merely safe would have few events early, too.
    is_surprise = min(hazard_since, 1) * spared >= _FEWEST_EXPECTED + 3 * slips
    is_jump = hazard_after >= _LEAST_HAZARD_AFTER
    if strict:
        window = slice(end + 1, reached + 1)
        theirs = risk_sets.events[window].sum() - (observed[reached] - slips)
        expected_of_them = risk_sets.events[window].sum() - (expected[reached] - spared)
        is_jump &= hazard_after * expected_of_them >= _LEAST_HAZARD_AFTER * theirs
    if not (is_surprise and is_jump):
        return None
    person_time = (
        risk_sets.at_risk(group) * np.diff(np.unique(risk_sets.time), prepend=0)
    ).cumsum()
    own_rate = (observed[reached] - slips) / (person_time[reached] - person_time[end])
    due = own_rate * person_time[end]
    is_missed = due >= min(_LEAST_OWN_SHARE * spared, _SURELY_DUE + _DUE_FOR_A_SLIP * slips)
    return ImmortalTime(slips, spared) if is_missed else None


def grows_in_proportion(amounts: Floats, time: Floats) -> bool:
    """Whether the mean amount starts near zero, and rises about as fast as the time does."""
    if amounts.min() < 0:
        return False
    parts = np.array_split(np.argsort(time, kind="stable"), 5)
    means = np.array([[amounts[rows].mean(), time[rows].mean()] for rows in parts[::2]])
    if not (np.all(means > 0) and np.all(np.diff(means[:, 1]) > 0)):
        return False
    # From the earliest fifth to the middle one, and from that to the latest.
    powers = np.divide(*np.diff(np.log(means), axis=0).T)
    return bool(np.all((powers > 0.7) & (powers < 1.3)))
