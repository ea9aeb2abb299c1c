"""Which examples were followed for long enough to be given a label."""

from collections.abc import Sequence
from dataclasses import replace

from knowable.engines import Engine, select_list
from knowable.errors import InputError
from knowable.findings import Name, Text
from knowable.study.durations import DAY
from knowable.tables.boundary import TimeComparison
from knowable.tables.data import Data
from knowable.tables.horizons import horizon_end
from knowable.tables.labels import immature, time_of
from knowable.tables.observation import Observation, observation
from knowable.tables.outcome_records import has_outcome_records, outcome_records, outcomes_by_row
from knowable.tables.records import Records
from knowable.tables.times import Time

# Censoring that has nothing to do with the outcome takes about as large a share of each class.
# Follow-up is taken to end because of the outcome where it takes twice the share of the cases,
_TIMES_AS_OFTEN = 2
# and so many of them that the ratio is not one of small counts,
_FEWEST_CASES = 10
# and enough of them to distort the cohort. All three are judgements: lower refuses sound studies.
_LEAST_SHARE = 0.25
# A few empty ends are slips. More than this share suggests that empty means "still followed".
_MOST_EMPTY = 0.02

ALL_DATED = "NOT COALESCE(undated, FALSE)"
STILL_TO_COME = "NOT COALESCE(earlier OR at_moment, FALSE)"
"""Both are SQL over the examples with their `outcomes`."""


def fully_observed(data: Data, rows: str, seen: Observation) -> tuple[Text, str]:
    """The step of the attrition, and its condition over `rows`: the examples with their `outcomes`."""
    spec = data.study.outcome
    observed = f"NOT {immature(data, seen.until)}"
    if spec.censoring == "keep-positive":
        says = Text("observed for the whole horizon, or positive")
        return says, f"{observed} OR first_within IS NOT NULL"
    if not seen.differs_by_row:
        return Text("observed for the whole horizon"), observed
    # Near the end of all follow-up the negatives go, so the positives must go too.
    in_period = f"NOT {immature(data, _end_of_all(data, seen))}"
    observed += f" OR ({_ends_at_the_outcome(data, seen.until)} AND {in_period})"
    if "censoring" not in spec.model_fields_set:
        among = f"(SELECT * FROM {rows} WHERE {in_period})"
        _refuse_if_cases_are_lost(data, among, observed, seen)
    return Text("observed for the whole horizon, or until the outcome"), observed


def censored_whatever_the_label(data: Data, seen: Observation) -> str:
    """A query for the `row_no` where follow-up is too short, and not because the outcome ended it."""
    until, rows = seen.until, seen.beside(horizon_end(data).beside(data.examples.rows))
    if not seen.differs_by_row:
        return f"SELECT row_no FROM {rows} WHERE {immature(data, until)}"
    goes_on = "FALSE"
    if data.study.outcome.time:
        goes_on = f"{TimeComparison(until, time_of(data, 'time')).offset} > {DAY}"
    elif seen.ends and has_outcome_records(data):
        rows += f" LEFT JOIN {outcomes_by_row(data)[0]} USING (row_no)"
        goes_on = f"NOT {_ends_at_the_outcome(data, until)}"
    near_the_end = immature(data, _end_of_all(data, seen))
    return (
        f"SELECT row_no FROM {rows} WHERE {near_the_end} OR ({immature(data, until)} AND {goes_on})"
    )


def end_of_observation(data: Data) -> tuple[Observation, list[Text]]:
    """The end that is known, or else the last record of the outcome's source, with a note that says so."""
    if seen := observation(data):
        return seen, [Text("Each follow-up ends with its observation period.")] if seen.ends else []
    if source := data.study.outcome.from_:
        sources: Sequence[Records] = [data.events(source)]
    else:
        sources = outcome_records(data).sources
    ends = {
        records.name: _latest(
            records.engine,
            records.time(),
            f"(SELECT {select_list(*records.selected())} FROM {records.table.sql})",
        )
        for records in sources
    }
    name, end = max(ends.items(), key=lambda pair: int(pair[1].at))
    says = "Observation was taken to end with the last record of {source}, on {end}. "
    says += "If it went on longer, declare outcome.observed_until."
    shown = replace(end, zone=None).show(int(end.at))
    return Observation(end, differs_by_row=False), [Text(says, source=Name(name), end=shown)]


def _end_of_all(data: Data, seen: Observation) -> Time:
    return seen.last or _latest(data.engine, seen.until, data.examples.rows)


def _latest(engine: Engine, time: Time, rows: str) -> Time:
    latest = engine.value(f"SELECT MAX({time.at}) FROM {rows}")
    if latest is None:
        raise InputError(f"{time.place} holds no time. Declare outcome.observed_until as a date.")
    return time.moved_to(str(latest))


def refuse_if_often_empty(data: Data, rows: str, until: Time) -> None:
    """A date of leaving is empty for all who stayed, and without them only the leavers would be left."""
    total, known = data.engine.row(f"SELECT COUNT(*), COUNT({until.at}) FROM {rows}")
    if total - known > _MOST_EMPTY * total:
        raise InputError(
            f"outcome.observed_until is empty for {total - known:,} of {total:,} examples. If they were still "
            "followed when the data was taken, fill in that date. Otherwise leave them out."
        )


def _ends_at_the_outcome(data: Data, until: Time) -> str:
    """Follow-up that a death ends is not cut short. The two are often stamped up to a day apart."""
    time = outcomes_by_row(data)[1]
    first, last = (
        TimeComparison(until, time.moved_to(name)) for name in ("first_within", "last_within")
    )
    return f"({first.offset} >= {-DAY} AND {last.offset} <= {DAY})"


def _refuse_if_cases_are_lost(data: Data, rows: str, observed: str, seen: Observation) -> None:
    """Follow-up may end because of the outcome and yet some days from it, as at the end of that month."""
    counts = data.engine.rows(f"""
        SELECT COUNT(*), COUNT(CASE WHEN NOT COALESCE({observed}, FALSE) THEN 1 END)
        FROM {rows} GROUP BY first_within IS NOT NULL ORDER BY first_within IS NOT NULL""")
    if len(counts) < 2:
        return
    (controls, lost_controls), (cases, lost_cases) = counts
    share = lost_cases / cases
    many = lost_cases >= _FEWEST_CASES or lost_cases == cases > 1
    if many and share >= max(_LEAST_SHARE, _TIMES_AS_OFTEN * lost_controls / controls):
        raise InputError(
            f"{seen.name} would drop {lost_cases:,} of {cases:,} positives, and only "
            f"{lost_controls:,} of {controls:,} negatives, so follow-up seems to end because of the outcome. "
            'Set outcome.censoring = "keep-positive" to keep them, or "drop" if they are really censored.'
        )
