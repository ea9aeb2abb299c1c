"""Finds the other half of a survival outcome among the features."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from knowable.stats.association import surely_differs
from knowable.stats.cross_validation import CrossValidator, Fit
from knowable.stats.variables import Variable
from knowable.tables.column_names import names_event, names_follow_up, names_time
from knowable.tables.date_names import names_birth
from knowable.tables.vocabulary import WORDS

# An event is seen or not, and a competing one, such as a transplant, makes a third class.
_MOST_EVENT_CLASSES = 3
# Terms and scheduled visits have a few favourite values. In a time to an event, this many values
# cover under half of the rows that ended early.
_FAVOURITE_VALUES = 5
# The time between two dates must show this skill, as much as other columns with such a name must.
_LEAST_SKILL_OF_GAP = 0.06
# The later of two dates may be the earlier on a few rows, by a slip.
_IN_ORDER = 0.98
# Each pair costs a pass over the sample.
_MOST_DATES = 12


@dataclass(frozen=True)
class FollowUp:
    variable: Variable
    fit: Fit
    is_event: bool = False
    """Whether the target is the time, and this column says how it ended."""
    start: Variable | None = None
    """For a date: the one from which the time runs."""


def find_follow_up(
    validator: CrossValidator,
    features: Sequence[Variable],
    beside_target: Sequence[str],
) -> list[FollowUp]:
    """`beside_target` are the names of the columns that stand next to it in the table."""
    target = validator.target
    if target.has_classes:
        times = [f for f in features if _is_time_to_target(validator, f, f.name in beside_target)]
        found = [FollowUp(time, validator.alone(time)) for time in times]
        return found + list(_end_dates(validator, features))
    name = target.variable.name
    if not (names_follow_up(name, name) or names_time(name, "")):
        return []
    events = filter(_marks_an_event, features)
    return [FollowUp(event, validator.alone(event), is_event=True) for event in events]


def _is_time_to_target(validator: CrossValidator, feature: Variable, is_beside: bool) -> bool:
    target = validator.target
    name = target.variable.name
    is_named_so = names_follow_up(feature.name, name)
    if not (is_named_so or names_time(feature.name, name)) or not _is_spread_out(feature):
        return False
    if len(target.classes) > _MOST_EVENT_CLASSES:
        return False
    predicts = surely_differs(feature, target.y, validator.sample.units)
    if any(map(names_event, (name, *target.variable.labels))):
        return is_named_so or is_beside or predicts
    return is_named_so and predicts


def _is_spread_out(feature: Variable) -> bool:
    """Whether it could be a time to an event. The longest is often the study's end, and common."""
    if feature.kind != "number" or len(feature.levels) < 2 or feature.levels[0] < 0:
        return False
    counts = np.bincount(feature.codes)[: len(feature.levels) - 1]
    return bool(np.sort(counts)[-_FAVOURITE_VALUES:].sum() < counts.sum() / 2)


def _marks_an_event(feature: Variable) -> bool:
    if not 2 <= len(feature.levels) <= _MOST_EVENT_CLASSES:
        return False
    is_coded = feature.ordered or feature.is_flag or any(map(names_event, feature.labels))
    return is_coded and names_event(feature.name, wholly=True)


def _end_dates(validator: CrossValidator, features: Sequence[Variable]) -> Iterator[FollowUp]:
    dates = [feature for feature in features if feature.kind == "time"][:_MOST_DATES]
    for end in (date for date in dates if date.name in WORDS["end"]):
        fits = {}
        for start in dates:
            days = end.values - start.values
            gap = replace(end, kind="number", values=np.abs(days))
            # The time since birth is an age, and the target may well depend on that.
            if names_birth(start.name) or not _is_spread_out(gap):
                continue
            if np.mean(days[~gap.missing] >= 0) >= _IN_ORDER and validator.predicts(gap):
                fits[start] = validator.alone(gap)
        best = max(fits, key=lambda start: fits[start].skill, default=None)
        if best and fits[best].skill >= _LEAST_SKILL_OF_GAP:
            yield FollowUp(end, fits[best], start=best)
