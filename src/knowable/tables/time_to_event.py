"""A survival target as `build` makes it: how long each example was followed, and how that ended."""

from dataclasses import dataclass

from knowable.errors import InputError
from knowable.findings import Name, Text
from knowable.study.durations import DAY, unit_size
from knowable.tables.boundary import TimeComparison
from knowable.tables.data import Data
from knowable.tables.follow_up_units import units_named
from knowable.tables.horizons import horizon_end
from knowable.tables.observation import Observation
from knowable.tables.outcome_records import outcomes_by_row

# An enrolment that a death ends is often closed some days before it, or at the end of the month before.
_SOON_AFTER = 31 * DAY
# With fewer outcomes just after the end of observation than this, their share could be chance.
_FEWEST_CASES = 10


@dataclass(frozen=True)
class TimeToEvent:
    """SQL over the examples with their `outcomes`."""

    followed: str
    """Whether observation lasted until the moment at least."""
    event: str
    time: str
    notes: tuple[Text, ...]


def time_to_event(data: Data, rows: str, seen: Observation, name: str) -> TimeToEvent:
    """Follow-up ends with the first outcome, the end of observation or the horizon, whichever is first.

    `name` is that of the column for the time, and may say its unit.
    """
    spec, moment = data.study.outcome, data.examples.moment
    until, first = seen.until, outcomes_by_row(data)[1].moved_to("first_within")
    observed, overrun = TimeComparison(until, moment), TimeComparison(first, until)
    followed = f"NOT {observed.before}"
    event = f"COALESCE(NOT {overrun.after}, FALSE)"
    censored_at = observed.elapsed
    if spec.horizon is not None:
        whole = TimeComparison(horizon_end(data).latest, moment).elapsed
        censored_at = f"LEAST({censored_at}, {whole})"
    length = (
        f"CASE WHEN {event} THEN {TimeComparison(first, moment).elapsed} ELSE {censored_at} END"
    )
    unit, size = _unit(name, data.examples.spec.time_unit)
    notes = [Text("The follow-up time {name} is in {unit}.", name=Name(name), unit=unit)]
    cases, later, soon = data.engine.row(f"""
        SELECT COUNT(first_within), COUNT(CASE WHEN {overrun.after} THEN 1 END),
            COUNT(CASE WHEN {overrun.after} AND {overrun.offset} <= {_SOON_AFTER} THEN 1 END)
        FROM {rows} WHERE {followed}""")
    if seen.differs_by_row and soon >= max(_FEWEST_CASES, cases / 2):
        raise InputError(
            f"Most outcomes come within a month after {seen.name}, and would count as "
            "censored. If the outcome itself ends the follow-up, move that end to the outcome's time."
        )
    if later:
        says = "For {n:example} the outcome came after observation ended, so {n:it is|they are} censored."
        notes.append(Text(says, n=later))
    time = f"CAST({length} AS DOUBLE) / {size}"
    return TimeToEvent(followed, f"CAST({event} AS INTEGER)", time, tuple(notes))


def _unit(name: str, declared: str | None) -> tuple[str, int]:
    """The unit in the column's name, or else the one in which the moments count, or else days."""
    if named := units_named(name):
        return next(iter(named.items()))
    return (declared, unit_size(declared)) if declared else ("days", DAY)
