"""The horizon of a survival study's AUC, in the unit of its follow-up time."""

import numpy as np

from knowable.engines import Kind
from knowable.errors import InputError
from knowable.findings import Name, Text, in_words
from knowable.stats.survival_metrics import Landmark
from knowable.stats.variables import Floats
from knowable.study.durations import DAY, unit_size
from knowable.tables import Data
from knowable.tables.follow_up_units import MONTH, follow_up_unit, units_named
from knowable.workflows.score.options import Options

# So many months by the calendar are never further than this from as many average ones.
_CALENDAR_SLACK = 3 * DAY


def landmark_of(data: Data, options: Options, times: Floats, notes: list[Text]) -> Landmark | None:
    """None if there is no horizon, or the study's own cannot be put in the follow-up's unit."""
    assert data.examples.follow_up
    horizon, column = data.study.outcome.horizon, data.examples.follow_up.name
    if options.horizon is not None:
        if data.examples.follow_up.kind is Kind.DURATION:
            notes.append(_in_days(data, options, column))
        return _landmark(options.horizon, 0, times, notes)
    if horizon is None:
        return None
    known = follow_up_unit(data, options.calendar_unit)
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
    time = horizon.size * (MONTH if by_calendar else 1) / size
    says = "{column} is read in {unit}, in which the horizon {horizon} is {time}."
    words = {"unit": unit, "horizon": horizon.in_words, "time": f"{time:g}"}
    notes.append(Text(says, column=Name(column), **words))
    return _landmark(time, _CALENDAR_SLACK / size if by_calendar else 0, times, notes)


def _in_days(data: Data, options: Options, column: str) -> Text:
    """A duration has no unit of its own for a bare horizon, which is refused if another may be meant."""
    sizes = {*units_named(column).values(), unit_size(data.examples.spec.time_unit or "days")}
    if options.calendar_unit or sizes != {DAY}:
        raise InputError(
            f"{column!r} holds durations, so give --horizon with its unit, such as 90d, 18mo or 5y."
        )
    return Text("{column} holds durations, so the horizon is read in days.", column=Name(column))


def _landmark(time: float, slack: float, times: Floats, notes: list[Text]) -> Landmark:
    if abs(np.nanmax(times, initial=0) - time) > slack:
        return Landmark(time)
    notes.append(Text("Follow-up ends at the horizon, so rows censored there count as event-free."))
    return Landmark(time, complete_from=time - slack)
