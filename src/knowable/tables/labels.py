"""What the study declares of each example's outcome, as SQL."""

from datetime import date

from knowable.engines import Engine
from knowable.tables.boundary import TimeComparison
from knowable.tables.data import Data, once
from knowable.tables.horizons import horizon_end
from knowable.tables.times import Time, fixed_time


@once
def time_of(data: Data, key: str) -> Time:
    """The time that `[outcome]` gives under `key`, over the examples' table."""
    examples, declared = data.examples, getattr(data.study.outcome, key)
    if isinstance(declared, date):
        return fixed_time(declared, examples.moment)
    column = examples.table.column(declared, f"outcome.{key}")
    if not examples.table.any_row(f"{examples.table.text(column)} IS NOT NULL"):
        return examples.moment.missing()
    return examples.time_in(column)


def outcomes(data: Data, examples: str) -> str:
    """For each of `examples` with an outcome record: `earlier`, `at_moment`, `first_within` and `last_within`."""
    spec = data.study.outcome
    assert spec.from_
    events = data.events(spec.from_)
    records = events.records(extra=[f"{events.where(spec.where, 'outcome.where')} AS is_outcome"])
    joined = f"USING ({events.owner_columns}) WHERE is_outcome"
    return summary_of_outcomes(data, events.engine, events.time(), records, examples, joined)


def summary_of_outcomes(
    data: Data, engine: Engine, time: Time, records: str, examples: str, joined: str
) -> str:
    """What `outcomes` gives, for any `records` in `engine`. `joined` is what follows their JOIN."""
    held = TimeComparison(time, data.examples.moment)
    within = held.after
    if data.study.outcome.horizon is not None:
        end = horizon_end(data)
        examples = end.beside(examples, engine)
        within += f" AND NOT COALESCE({TimeComparison(time, end.latest).after}, FALSE)"
    return f"""(
        SELECT row_no, bool_or({held.before}) AS earlier,
            bool_or(NOT {held.before} AND NOT {held.after}) AS at_moment,
            bool_or({time.at} IS NULL) AS undated,
            MIN(CASE WHEN {within} THEN {time.at} END) AS first_within,
            MAX(CASE WHEN {within} THEN {time.at} END) AS last_within
        FROM {records} JOIN {examples} {joined} GROUP BY row_no)"""


def immature(data: Data, observed: Time) -> str:
    """SQL for: observation ends before the horizon does. It is NULL where that cannot be told.

    A horizon in rows needs rows that have been through `HorizonEnd.beside`.
    """
    end = horizon_end(data)
    surely = TimeComparison(observed, end.earliest).before
    if end.earliest == end.latest:
        return surely
    perhaps = TimeComparison(observed, end.latest).before
    return f"(CASE WHEN {surely} THEN TRUE WHEN NOT {perhaps} THEN FALSE END)"
