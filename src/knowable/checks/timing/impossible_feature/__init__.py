"""The check `impossible-feature`. `period_names.py` reads the periods that columns' names give."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from knowable.checks.needs import TIME
from knowable.checks.offenders import blanking, offenders
from knowable.checks.registry import Need, check
from knowable.engines import Column
from knowable.findings import Finding, Name, Text, Verdict
from knowable.tables import Data
from knowable.tables.boundary import TimeComparison
from knowable.tables.column_availability import named_moments
from knowable.tables.data import once
from knowable.tables.times import Scale, fixed_time
from knowable.tables.vocabulary import WORDS

from .period_names import NamedPeriod, named_periods

# One value on this many rows, and no other, is what stands for "nothing" there, as a scaled zero does.
_FEWEST_PLACEHOLDERS = 10


def _declared(data: Data) -> list[Column]:
    bins = data.examples.bins
    return [column for column in data.examples.features if column in bins and bins[column].period]


@once
def _named(data: Data) -> dict[Column, NamedPeriod]:
    """The features with a period in their name, unless a person has said when they are known."""
    examples = data.examples
    periods = named_periods([column.name for column in examples.table.columns])
    settled = {column for column, spec in examples.bins.items() if spec.confirmed_bin != "unsure"}
    settled |= set(_declared(data))
    columns = [c for c in examples.features if c.name in periods and c not in settled]
    if not (columns and examples.time_column) or examples.moment.scale is not Scale.CALENDAR:
        return {}
    return {column: periods[column.name] for column in columns}


@check(
    "impossible-feature",
    Need("a column's period", lambda data: _declared(data) or _named(data)),
    TIME,
    family="timing",
    leakage="time",
    precedence=40,
    judges_features=True,
)
def impossible_feature(data: Data) -> Iterator[Finding]:
    """A feature has a value for a period that had not begun at the row's prediction time.

    Some tables have a column for each calendar period, such as the number of visits in 2021. That
    column is often filled in for everyone, including people whose prediction was made in 2019.
    Their cells must be empty or zero. If the prediction time falls inside the period, the table
    does not show whether the value stops at that time, so the finding is a suspect.

    If a column has no declared `period`, the check reads a year, a range of years, a quarter, a
    month or a day from its name, as in `n_events_2023` or `spend_2021q3`. A period that comes from
    a name gives at most a suspect. The check does not read periods from codes and versions
    (`item_2023`, `icd_2010`), from plans (`budget_2024`), or from columns that you have sorted in
    `[columns]`.

    Use windows that end at each row's own prediction time, in place of calendar periods.
    """
    declared, named = _declared(data), _named(data)
    findings = [finding for column in declared for finding in _judge(data, column)]
    findings += [_judge_by_name(data, column, period) for column, period in named.items()]
    if faulty := [finding for finding in findings if finding.needs_attention]:
        yield from faulty
        return
    says = Text(
        "Each of {n:column} with a period is empty until that period ends.",
        n=len(declared) + len(named),
    )
    compared = min(finding.counts["compared"] for finding in findings)
    yield Finding(Verdict.CLEAR, says, counts={"compared": compared})


def _is_filled(data: Data, column: Column) -> str:
    number = data.examples.numbers.get(column)
    text = f"lower({data.examples.table.text(column)})"
    filled = f"{number} <> 0" if number else f"{text} NOT IN ('0', 'false', 'no')"
    return f"COALESCE({filled}, FALSE)"


def _judge(data: Data, column: Column) -> Iterator[Finding]:
    examples, boundary = data.examples, data.study.moment.boundary
    period = examples.bins[column].period
    assert period
    first, last = (
        TimeComparison(fixed_time(end, examples.moment), examples.moment) for end in period
    )
    remedy = "Blank {name} on those rows, or use a window that ends at each row's own moment."

    def filled_while(condition: str, state: str) -> Finding:
        offends = f"{_is_filled(data, column)} AND {condition}"
        says = "{n:has|have} a value in {name}, whose period " + state
        blank = partial(blanking, data, column, Text("empty where its period " + state))
        return offenders(data, offends, says, remedy, repair=blank, name=Name(column.name))

    not_begun = filled_while(first.refused(boundary), "had not begun")
    if not not_begun.counts["rows"]:
        not_ended = filled_while(f"NOT {last.allowed(boundary)}", "had not ended")
        if not_ended.counts["rows"]:
            yield replace(not_ended, verdict=Verdict.SUSPECT)
    yield not_begun


def _judge_by_name(data: Data, column: Column, period: NamedPeriod) -> Finding:
    examples, filled = data.examples, _is_filled(data, column)
    moment = examples.moment.plus(max(named_moments(data).values(), default=0))
    # By the wall clock and in whole days, since nobody has said which clock the name means.
    not_begun, not_ended = (
        f"{fixed_time(day, moment).at} > {moment.wall} + {moment.width}"
        for day in (period.first, period.last)
    )
    value = examples.content(column)
    kinds, early, early_kinds, early_filled = data.engine.row(f"""
        SELECT COUNT(DISTINCT CASE WHEN {filled} THEN {value} END), COUNT(CASE WHEN {not_begun} THEN 1 END),
            COUNT(DISTINCT CASE WHEN {not_begun} THEN {value} END),
            COUNT(CASE WHEN {not_begun} AND {filled} THEN 1 END) FROM {examples.rows}""")
    rows = examples.rows
    if kinds > 1 and early_kinds == 1 and early_filled == early >= _FEWEST_PLACEHOLDERS:
        rows = (
            f"{rows} CROSS JOIN (SELECT MIN({value}) AS placeholder FROM {rows} WHERE {not_begun})"
        )
        filled += f" AND {value} <> placeholder"
    # A flag such as `joined_2023` marks the year of something that the row already has.
    is_a_mark = kinds <= 1 and period.words not in WORDS["summary"]
    late, state = not_ended, "had not ended"
    if is_a_mark or period.may_stop_at_the_moment:
        late, state = not_begun, "had not begun"
    finding = offenders(
        data,
        f"COALESCE({filled} AND {late}, FALSE)",
        "{n:has|have} a value in {name}, though the period in its name, {period}, " + state,
        "If {name} stops at each row's moment, or {period} is no period, sort it as before in "
        "[columns]. If not, use a window that ends at each row's own moment.",
        prepared=rows,
        testable="moment IS NOT NULL",
        repair=partial(blanking, data, column, Text("empty where its period " + state)),
        name=Name(column.name),
        period=Name(period.written),
    )
    return replace(finding, verdict=Verdict.SUSPECT) if finding.counts["rows"] else finding
