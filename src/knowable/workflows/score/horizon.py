"""The horizon of a survival study's AUC, in the unit of its follow-up time."""

from contextlib import suppress

import numpy as np

from knowable.errors import InputError
from knowable.findings import Name, Text, in_words
from knowable.stats.survival_metrics import Landmark
from knowable.stats.variables import Floats
from knowable.study.durations import DAY, MONTHS_IN, unit_size
from knowable.tables import Data
from knowable.tables.words import tokens
from knowable.workflows.score.options import Options

# A twelfth of a year of 365.25 days, as is usual in survival analysis.
_MONTH = 365.25 * DAY / 12
# So many months by the calendar are never further than this from as many average ones.
_CALENDAR_SLACK = 3 * DAY
_UNITS_IN_NAMES = ("minutes", "hours", "days", "weeks", "months", "years")


def landmark_of(data: Data, options: Options, times: Floats, notes: list[Text]) -> Landmark | None:
    """None if there is no horizon, or the study's own cannot be put in the follow-up's unit."""
    assert data.examples.follow_up
    horizon, column = data.study.outcome.horizon, data.examples.follow_up.name
    if options.horizon is not None:
        return _landmark(options.horizon, 0, times, notes)
    if horizon is None:
        return None
    unit = _unit(options.calendar_unit or data.examples.spec.time_unit, column)
    if unit is None or horizon.unit == "rows":
        problem = Text(
            "The horizon {horizon} cannot be put in the unit of {column}. Give --horizon as a bare "
            "number in that column's own unit, or name the unit with --time-unit.",
            horizon=horizon.in_words,
            column=Name(column),
        )
        if options.asks_for_horizon or options.metric == "auc":
            raise InputError(in_words(problem))
        notes.append(Text("There is no AUC at a horizon. {problem}", problem=problem))
        return None
    by_calendar, size = horizon.unit == "months", _size(unit)
    time = horizon.size * (_MONTH if by_calendar else 1) / size
    says = "{column} is read in {unit}, in which the horizon {horizon} is {time}."
    words = {"unit": unit, "horizon": horizon.in_words, "time": f"{time:g}"}
    notes.append(Text(says, column=Name(column), **words))
    return _landmark(time, _CALENDAR_SLACK / size if by_calendar else 0, times, notes)


def _landmark(time: float, slack: float, times: Floats, notes: list[Text]) -> Landmark:
    if abs(np.nanmax(times, initial=0) - time) > slack:
        return Landmark(time)
    notes.append(Text("Follow-up ends at the horizon, so rows censored there count as event-free."))
    return Landmark(time, complete_from=time - slack)


def _unit(declared: str | None, column: str) -> str | None:
    """The declared unit, or the one in the column's name. None if they are at odds."""
    named = [unit for unit in _UNITS_IN_NAMES if {unit, unit[:-1]} & set(tokens(column))]
    units = [*filter(None, [declared]), *named]
    return units[0] if len(set(map(_size, units))) == 1 else None


def _size(unit: str) -> float:
    with suppress(KeyError):
        return MONTHS_IN[unit.strip().lower()] * _MONTH
    return unit_size(unit)
