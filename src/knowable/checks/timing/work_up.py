from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import pairwise

from knowable.checks.each_target import for_each_label
from knowable.checks.needs import EVENTS, TARGET, YES_OR_NO
from knowable.checks.registry import Passes, check
from knowable.checks.wording import NO_CASES
from knowable.engines import Column, literal, select_list
from knowable.findings import (
    Evidence,
    Figure,
    Finding,
    Length,
    Name,
    Private,
    Text,
    Verdict,
    sentences,
)
from knowable.stats.proportions import error_of_difference
from knowable.study.durations import DAY, spell_duration
from knowable.tables import Data
from knowable.tables.boundary import TimeComparison
from knowable.tables.events import Events
from knowable.tables.personal import kinds_of_record
from knowable.tables.positive import is_positive
from knowable.tables.times import Scale

# The time before the moment is cut into intervals that end at these ages, in days. They widen with
# age, so that a work-up of one day and one of three months can both be seen.
_EDGES = (1, 3, 7, 14, 30, 60, 90, 180, 365, 730)
# A judgement: a rise that lasts more days than this is the course of the illness, and no work-up.
_LONGEST_WORK_UP = 90
# The most cases, and controls, that are compared. It bounds the join with the records, and with so
# many the standard error of a difference in shares is at most 0.005.
_SAMPLE_SIZE = 20_000
# The sample shrinks where examples share their records, but not below this. With 50 a side, a
# difference in shares of over a half still passes `_STANDARD_ERRORS`.
_SMALLEST_SAMPLE = 50
# The usual rule of thumb for the normal approximation, on which the test of shares rests.
_FEWEST_CASES = 10
# Cases' records must be this many times as frequent as earlier, and as those of controls. It is a
# judgement: lower flags patients who are simply getting worse, and higher misses a modest work-up.
_RATE_RATIO = 3.0
# Each interval of each kind of record is a test of its own, and there may be thousands. Chance gives
# five standard errors about once in three million tests.
_STANDARD_ERRORS = 5.0

_Tally = Counter[tuple[bool, int]]
"""A count for each class (True for cases) and each interval, which is named by its far edge."""


@dataclass(frozen=True)
class _Surge:
    """A rise in one kind of record, or in all of them, in the last `days` before the moment."""

    kind: str | None
    days: int
    cases: int
    """Those with a record in these days."""
    rates: list[tuple[Length, Figure, Figure]]
    """Each interval's far edge, with its records for each day and 100 cases, and 100 controls."""


@dataclass(frozen=True)
class _Sample:
    events: Events
    pairs: str
    """A relation that counts each sampled example's records, by kind and by interval."""
    records: dict[str | None, _Tally]
    """For each common kind of record, and under None for all of them together."""
    latest: dict[str | None, _Tally]
    """Likewise, the examples by the interval in which their latest record lies."""
    sizes: dict[bool, int]
    """The numbers of cases (True) and of controls that were sampled."""
    limit: int
    """The most of each that could be."""
    span: float
    """The age of the oldest record, in days."""


@check(
    "work-up",
    EVENTS,
    TARGET,
    YES_OR_NO,
    family="timing",
    proves=False,
    leakage="features",
    passes=Passes(1, labelled_by="concept", for_each_label=True),
)
@for_each_label
def work_up(data: Data) -> Iterator[Finding]:
    """Records bunch just before the prediction time, in cases and not in controls.

    Between the first suspicion of a disease and its diagnosis come tests, referrals and often
    treatment. These records are dated before the prediction time, yet they show that someone
    already knew. A model that reads them predicts nothing new.

    The check compares the rate of records in the last days with the rate in the months before, for
    up to 20,000 cases and 20,000 controls. It does so for each source, and for each value of the
    source's `concept` or `by` column. It needs at least 10 controls, 10 cases that have a record,
    and records that go back two days. In OMOP, the era tables and `visit_detail` repeat other
    tables, so a rise in both a table and its repeat makes one finding.

    Set `moment.gap` to the length that the finding proposes, and rebuild the features.
    """
    if not is_positive(data):
        yield Finding(Verdict.SKIPPED, NO_CASES)
        return
    samples = [_sample(data, data.events(name).by_day) for name in data.timed_sources]
    # A source of biopsies may hold nothing but the work-up. The others show how far records go back.
    span = max((sample.span for sample in samples if isinstance(sample, _Sample)), default=0)
    findings = [_finding(data, one, span) if isinstance(one, _Sample) else one for one in samples]
    yield from _each_fact_once(findings, data.sources.layout.repeats)


def _each_fact_once(findings: list[Finding], repeats: Mapping[str, str]) -> Iterator[Finding]:
    """Of the suspects on sources that hold the same facts, the one whose gap covers them all."""
    by_origin: dict[str, list[Finding]] = defaultdict(list)
    for finding in findings:
        if finding.verdict is Verdict.SUSPECT:
            by_origin[repeats.get(str(finding.source), str(finding.source))].append(finding)
        else:
            yield finding
    for origin, suspects in by_origin.items():
        first = max(suspects, key=lambda one: (one.figures["gap_days"], one.source == origin))
        if others := tuple(Name(str(one.source)) for one in suspects if one is not first):
            also = Text(
                "They bunch in {others} too, where the same facts are told again.", others=others
            )
            first = replace(first, says=sentences(first.says, also))
        yield first


def _sample(data: Data, events: Events) -> _Sample | Finding:
    """The source's records before the moment, or the finding that says why there are too few."""

    def skipped(why: str) -> Finding:
        return Finding(Verdict.SKIPPED, Text(why), source=events.name)

    if events.time().scale is Scale.NUMBER:
        return skipped("The times are plain numbers, so days cannot be counted. Set time_unit.")
    limit = max(_SMALLEST_SAMPLE, int(_SAMPLE_SIZE / max(1, events.examples_per_record)))
    moment, column = data.examples.moment, _kind_column(events)
    # Multiplying by one prime, modulo another, shuffles the rows in the same way on every engine.
    moment_columns = select_list(*(column.name for column in moment.stored("moment")[0]))
    chosen = f"""
        SELECT row_no, is_case, {events.owner_columns}, {moment_columns} FROM (
            SELECT *, ROW_NUMBER() OVER (PARTITION BY is_case ORDER BY (row_no * 7919) % 1000003, row_no) AS nth
            FROM {events.each_example([f"{is_positive(data)} AS is_case"], only=events.placeable)}
            WHERE is_case IS NOT NULL)
        WHERE nth <= {limit}"""
    examples = events.brought(events.engine, chosen)
    sizes = dict(events.engine.rows(f"SELECT is_case, COUNT(*) FROM {examples} GROUP BY is_case"))
    if min(sizes.get(True, 0), sizes.get(False, 0)) < _FEWEST_CASES:
        return skipped(f"Too few cases or controls: the comparison needs {_FEWEST_CASES} of each.")
    kind = events.table.text(column, category=True) if column else "CAST(NULL AS VARCHAR)"
    age = f"(-{TimeComparison(events.time(), moment).offset} - {events.gap})"
    recent = events.engine.computed_once(f"""(
        SELECT kind, is_case, row_no, {age} AS age FROM {events.whole_pass(examples, [f"{kind} AS kind"])}
        WHERE {events.allowed(moment)} AND {age} <= {_EDGES[-1] * DAY})""")
    interval = " ".join(f"WHEN age <= {edge * DAY} THEN {edge}" for edge in _EDGES)
    pairs = events.engine.keep(f"""
        SELECT kind, is_case, row_no, edge, COUNT(*) AS n, MAX(age) AS age
        FROM (SELECT *, CASE {interval} END AS edge FROM {recent}) GROUP BY kind, is_case, row_no, edge""")
    records, latest, oldest = _tallies(events, pairs)
    if sum(latest[None][True, edge] for edge in _EDGES) < _FEWEST_CASES:
        return skipped(f"Too few cases have a record before the moment: it needs {_FEWEST_CASES}.")
    return _Sample(events, pairs, records, latest, sizes, limit, oldest / DAY)


def _tallies(
    events: Events, pairs: str
) -> tuple[dict[str | None, _Tally], dict[str | None, _Tally], int]:
    """`records` and `latest` of a `_Sample`, and the greatest age.

    It is one query, since a warehouse that stores nothing would read the source again for each.
    """
    labelled = f"""SELECT CAST(NULL AS VARCHAR) AS label, is_case, row_no, edge, CAST(SUM(n) AS BIGINT) AS n,
        MAX(age) AS age FROM {pairs} GROUP BY is_case, row_no, edge"""
    if _kind_column(events):
        # A rarer kind of record cannot pass the test, and a vocabulary has very many of them.
        common = f"SELECT kind FROM {pairs} WHERE is_case GROUP BY kind HAVING COUNT(*) >= {_FEWEST_CASES}"
        labelled += f" UNION ALL SELECT kind, is_case, row_no, edge, n, age FROM {pairs} WHERE kind IN ({common})"
    records: dict[str | None, _Tally] = defaultdict(Counter)
    latest: dict[str | None, _Tally] = defaultdict(Counter)
    oldest = 0
    for kind, is_case, edge, record_count, examples, age in events.engine.rows(f"""
        SELECT label, is_case, edge, SUM(n), COUNT(CASE WHEN edge = nearest THEN 1 END), MAX(age)
        FROM (SELECT *, MIN(edge) OVER (PARTITION BY row_no, label) AS nearest FROM ({labelled}))
        GROUP BY label, is_case, edge"""):
        records[kind][is_case, edge] = int(record_count)
        latest[kind][is_case, edge] = examples
        oldest = max(oldest, age)
    return records, latest, oldest


def _finding(data: Data, sample: _Sample, span: float) -> Finding:
    events, sizes = sample.events, sample.sizes
    if span < 2 * _EDGES[0]:
        why = "The records do not go back far enough to compare the last days with earlier ones."
        return Finding(Verdict.SKIPPED, Text(why), source=events.name)
    surges = list(_surges(sample, span))
    counts = {"compared": sum(sizes.values())}
    if not surges:
        quiet = Text("No records bunch before the moment in cases only.")
        sampled = Text("That is for up to {n} cases, and as many controls.", n=sample.limit)
        says = sentences(quiet, sampled if sample.limit in sizes.values() else None)
        return Finding(Verdict.CLEAR, says, source=events.name, counts=counts)
    worst = max(surges, key=lambda surge: (surge.kind is not None, surge.cases, surge.kind or ""))
    gap = events.gap + max(surge.days for surge in surges) * DAY
    says = Text(
        "Records{kind} bunch in the last {days} before the moment for {n} of {all:case}, and not for controls.",
        kind=Text(" of {kind}", kind=_named(events, worst.kind)) if worst.kind else "",
        days=Length(worst.days * DAY),
        n=worst.cases,
        all=sizes[True],
    )
    remedy = 'If that is the work-up, set gap = "{gap}" under [moment], and rebuild.'
    of_kind = f"kind = {literal(worst.kind)}" if worst.kind else "TRUE"
    affected = f"{sample.pairs} WHERE is_case AND edge <= {worst.days} AND {of_kind}"
    headings = ["up to", "cases", "controls"]
    return Finding(
        Verdict.SUSPECT,
        says,
        Text(remedy, gap=spell_duration(gap)),
        source=events.name,
        counts=counts | {"rows": worst.cases},
        figures={"gap_days": gap / DAY},
        evidence=(Evidence("Records each day, for 100 examples", headings, worst.rates),),
        tables={"rows": lambda: data.examples.fetch(events.row_numbers(affected))},
    )


def _kind_column(events: Events) -> Column | None:
    return events.columns.get("concept") or events.columns.get("by")


def _named(events: Events, kind: str) -> Name | Private:
    column = _kind_column(events)
    return Name(kind) if column and kinds_of_record(events, column, [kind]) else Private(kind)


def _surges(sample: _Sample, span: float) -> Iterator[_Surge]:
    """Look at all of the records together, and then at each kind."""
    for kind, records in sample.records.items():
        if surge := _longest_surge(kind, records, sample.latest[kind], sample.sizes, span):
            yield surge


def _longest_surge(
    kind: str | None, records: _Tally, latest: _Tally, sizes: dict[bool, int], span: float
) -> _Surge | None:
    """`latest` counts the examples by the interval in which their latest record lies."""

    def rate(is_case: bool, low: float, high: float) -> float:
        """Records for each day and example. One is added to their count, so that no rate is 0."""
        count = sum(records[is_case, edge] for edge in _EDGES if low < edge <= high)
        return (count + 1) / (min(high, span) - low) / sizes[is_case]

    def with_record(is_case: bool, days: int) -> int:
        return sum(latest[is_case, edge] for edge in _EDGES if edge <= days)

    intervals = [(low, high) for low, high in pairwise((0, *_EDGES)) if low < span]
    for low, high in reversed(intervals):
        # At least half of the span must be left over, as the baseline.
        if high > min(_LONGEST_WORK_UP, span / 2) or records[True, high] < _FEWEST_CASES:
            continue
        cases, controls = with_record(True, high), with_record(False, high)
        if cases < _FEWEST_CASES:
            continue
        baseline = max(rate(True, high, _EDGES[-1]), rate(False, low, high))
        # A two-proportion z-test on the shares of examples with a record in the last days.
        pooled = (cases + controls) / (sizes[True] + sizes[False])
        error = error_of_difference(pooled, sizes[True], sizes[False])
        excess = cases / sizes[True] - controls / sizes[False]
        if rate(True, low, high) / baseline >= _RATE_RATIO and excess > _STANDARD_ERRORS * error:
            rates = [
                (Length(b * DAY), Figure(100 * rate(True, a, b)), Figure(100 * rate(False, a, b)))
                for a, b in intervals
            ]
            return _Surge(kind, high, cases, rates)
    return None
