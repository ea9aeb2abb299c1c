"""The horizon of a survival study's AUC, in the unit of its follow-up time."""

import numpy as np

from knowable.errors import InputError
from knowable.findings import Name, Text, in_words
from knowable.stats.survival_metrics import Landmark
from knowable.stats.variables import Floats
from knowable.study import Study
from knowable.study.durations import DAY, MONTHS_IN, unit_size
from knowable.tables import Data
from knowable.tables.time_to_event import units_named
from knowable.workflows.score.options import Options

# A twelfth of a year of 365.25 days, as is usual in survival analysis.
_MONTH = round(365.25 * DAY / 12)
# So many months by the calendar are never further than this from as many average ones.
_CALENDAR_SLACK = 3 * DAY


def landmark_of(data: Data, options: Options, times: Floats, notes: list[Text]) -> Landmark | None:
    """None if there is no horizon, or the study's own cannot be put in the follow-up's unit."""
    assert data.examples.follow_up
    horizon, column = data.study.outcome.horizon, data.examples.follow_up.name
    if options.horizon is not None:
        return _landmark(options.horizon, 0, times, notes)
    if horizon is None:
        return None
    known = _unit(data.study, options, column)
    if known is None or horizon.unit == "rows":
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
    by_calendar, (unit, size) = horizon.unit == "months", known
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


def _unit(study: Study, options: Options, column: str) -> tuple[str, int] | None:
    """The follow-up's unit with its microseconds. None if nothing says, or the study and the name differ."""
    declared, units = study.examples.time_unit, units_named(column)
    if options.calendar_unit:
        units[options.calendar_unit] = MONTHS_IN[options.calendar_unit] * _MONTH
    elif study.outcome.censoring == "time-to-event":
        # As `build` wrote it. There, `time_unit` may be that of the moments alone.
        units = units or {declared or "days": unit_size(declared or "days")}
    elif declared:
        units[declared] = unit_size(declared)
    return next(iter(units.items())) if len(set(units.values())) == 1 else None
