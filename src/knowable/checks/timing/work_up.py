from collections.abc import Iterator
from dataclasses import dataclass

from knowable.checks.needs import EVENTS, TARGET
from knowable.checks.registry import Need, check
from knowable.engines import Column, literal
from knowable.findings import (
    Evidence,
    Figure,
    Finding,
    Length,
    Name,
    Private,
    Text,
    Value,
    Verdict,
    sentences,
)
from knowable.study.durations import DAY, spell_duration
from knowable.tables import Data
from knowable.tables.boundary import Held
from knowable.tables.events import Events
from knowable.tables.personal import kinds_of_record
from knowable.tables.positive import is_positive
from knowable.tables.times import Scale

_EDGES = (1, 3, 7, 14, 30, 60, 90, 180, 365, 730)
_SAMPLED, _FEWEST_CASES = 20_000, 10
_RISE, _ERRORS = 3.0, 5.0


@dataclass(frozen=True)
class _Bunch:
    kind: str | None
    days: int
    cases: int
    """Those with a record in these days."""
    rates: list[tuple[int, float, float]]
    """Each stretch's far edge, with its records for each day and 100 cases, and 100 controls."""


@dataclass(frozen=True)
class _Counted:
    events: Events
    pairs: str
    """A relation of each sampled example's records, by kind and by stretch of time."""
    people: dict[bool, int]
    """The cases and the controls that were sampled."""
    most: int
    span: float
    """The age of the oldest record, in days."""


@check(
    "work-up",
    EVENTS,
    TARGET,
    Need("a yes-or-no target (--positive)", is_positive),
    family="timing",
    proves=False,
    leakage="features",
)
def work_up(data: Data) -> Iterator[Finding]:
    """Records bunch just before the moment, in cases only.

    Between the first suspicion and the diagnosis come tests, referrals and often treatment. They are
    dated before the moment, yet they record that someone already knew, so a model that reads them
    predicts nothing. The check compares the last days with the months before them, in cases and in
    controls, for each source and each value of its `concept` or `by`, on up to 20,000 of each.
    It needs 10 controls, 10 cases with a record, and two days of records.

    Set `moment.gap` to the length that it proposes, and rebuild the features.
    """
    counted = [_count(data, data.events(name)) for name in data.study.events]
    # A source of biopsies may hold nothing but the work-up. The others show how far records go back.
    span = max((one.span for one in counted if isinstance(one, _Counted)), default=0)
    return (_finding(data, one, span) if isinstance(one, _Counted) else one for one in counted)


def _count(data: Data, events: Events) -> _Counted | Finding:
    """The source's records before the moment, or the finding that says why there are too few."""

    def skipped(why: str) -> Finding:
        return Finding(Verdict.SKIPPED, Text(why), source=events.name)

    if events.time().scale is Scale.NUMBER:
        return skipped("The times are plain numbers, so days cannot be counted. Set time_unit.")
    most = max(50, int(_SAMPLED / max(1, events.examples_per_record)))
    examples = events.engine.keep(f"""
        SELECT * FROM (
            SELECT *, ROW_NUMBER() OVER (PARTITION BY is_case ORDER BY (row_no * 7919) % 1000003, row_no) AS nth
            FROM {events.each_example([f"{is_positive(data)} AS is_case"], only=events.placeable)}
            WHERE is_case IS NOT NULL)
        WHERE nth <= {most}""")
    people = dict(events.engine.rows(f"SELECT is_case, COUNT(*) FROM {examples} GROUP BY is_case"))
    if min(people.get(True, 0), people.get(False, 0)) < _FEWEST_CASES:
        return skipped(f"Too few cases or controls: the comparison needs {_FEWEST_CASES} of each.")
    moment, column = data.examples.moment, _kind_column(events)
    kind = events.table.text(column, category=True) if column else "CAST(NULL AS VARCHAR)"
    age = f"(-{Held(events.time(), moment).offset} - {events.gap})"
    stretch = " ".join(f"WHEN {age} <= {edge * DAY} THEN {edge}" for edge in _EDGES)
    pairs = events.engine.keep(f"""
        SELECT kind, is_case, row_no, edge, COUNT(*) AS n, MAX(age) AS age FROM (
            SELECT kind, is_case, row_no, CASE {stretch} END AS edge, {age} AS age
            FROM {events.records(extra=[f"{kind} AS kind"])} JOIN {examples} USING ({events.owner_columns})
            WHERE {events.allowed(moment)})
        WHERE edge IS NOT NULL GROUP BY kind, is_case, row_no, edge""")
    oldest, cases = events.engine.row(
        f"SELECT MAX(age), COUNT(DISTINCT CASE WHEN is_case THEN row_no END) FROM {pairs}"
    )
    if cases < _FEWEST_CASES:
        return skipped(f"Too few cases have a record before the moment: it needs {_FEWEST_CASES}.")
    return _Counted(events, pairs, people, most, oldest / DAY)


def _finding(data: Data, counted: _Counted, span: float) -> Finding:
    events, pairs, people, most = counted.events, counted.pairs, counted.people, counted.most
    if span < 2 * _EDGES[0]:
        says = Text(
            "The records do not go back far enough to compare the last days with earlier ones."
        )
        return Finding(Verdict.SKIPPED, says, source=events.name)
    column = _kind_column(events)
    kinds = ["CAST(NULL AS VARCHAR)", *(["kind"] if column else [])]
    # A rarer kind of record cannot bunch, and a vocabulary has very many of them.
    common = f"kind IN (SELECT kind FROM {pairs} WHERE is_case GROUP BY kind HAVING COUNT(*) >= {_FEWEST_CASES})"
    tallies: dict[str | None, dict[tuple[bool, int], tuple[int, int]]] = {}
    for by in kinds:
        for label, is_case, edge, records, nearest in events.engine.rows(f"""
            SELECT label, is_case, edge, SUM(n), COUNT(CASE WHEN edge = nearest THEN 1 END) FROM (
                SELECT *, MIN(edge) OVER (PARTITION BY label, row_no) AS nearest FROM (
                    SELECT {by} AS label, is_case, row_no, edge, SUM(n) AS n FROM {pairs}
                    WHERE {"TRUE" if by != "kind" else common} GROUP BY 1, 2, 3, 4))
            GROUP BY label, is_case, edge"""):
            tallies.setdefault(label, {})[is_case, edge] = (int(records), nearest)
    bunches = [
        one for label, tally in tallies.items() if (one := _bunch(label, tally, people, span))
    ]
    counts = {"compared": people[True] + people[False]}
    if not bunches:
        quiet = Text("No records bunch before the moment in cases only.")
        sampled = Text("That is for up to {n} cases, and as many controls.", n=most)
        says = sentences(quiet, sampled if most in people.values() else None)
        return Finding(Verdict.CLEAR, says, source=events.name, counts=counts)
    worst = max(bunches, key=lambda one: (one.kind is not None, one.cases, one.kind or ""))
    gap = events.gap + max(one.days for one in bunches) * DAY
    says = Text(
        "Records{kind} bunch in the last {days} before the moment for {n} of {all:case}, and not for controls.",
        kind=Text(" of {kind}", kind=_named(events, worst.kind)) if worst.kind else "",
        days=Length(worst.days * DAY),
        n=worst.cases,
        all=people[True],
    )
    rates: list[list[Value]] = [
        [Length(edge * DAY), Figure(a), Figure(b)] for edge, a, b in worst.rates
    ]
    own = f"{pairs} WHERE is_case AND edge <= {worst.days} AND "

    own += f"kind = {literal(worst.kind)}" if worst.kind else "TRUE"
    return Finding(
        Verdict.SUSPECT,
        says,
        Text(
            'If that is the work-up, set gap = "{gap}" under [moment], and rebuild.',
            gap=spell_duration(gap),
        ),
        source=events.name,
        counts=counts | {"rows": worst.cases},
        figures={"gap_days": gap / DAY},
        evidence=(
            Evidence("Records each day, for 100 examples", ["up to", "cases", "controls"], rates),
        ),
        tables={"rows": lambda: data.examples.fetch(events.row_numbers(own))},
    )


def _kind_column(events: Events) -> Column | None:
    return events.columns.get("concept") or events.columns.get("by")


def _named(events: Events, kind: str) -> Name | Private:
    column = _kind_column(events)
    return Name(kind) if column and kinds_of_record(events, column, [kind]) else Private(kind)


def _bunch(
    kind: str | None,
    tally: dict[tuple[bool, int], tuple[int, int]],
    people: dict[bool, int],
    span: float,
) -> _Bunch | None:
    def rate(is_case: bool, low: float, high: float) -> float:
        """Records for each day and example. One more is assumed, so that none is no zero."""
        records = sum(
            tally.get((is_case, edge), (0, 0))[0] for edge in _EDGES if low < edge <= high
        )
        return (records + 1) / (min(high, span) - low) / people[is_case]

    def having(is_case: bool, days: int) -> int:
        return sum(tally.get((is_case, edge), (0, 0))[1] for edge in _EDGES if edge <= days)

    stretches = [(low, high) for low, high in zip((0, *_EDGES), _EDGES, strict=False) if low < span]
    for low, high in reversed([one for one in stretches if one[1] <= min(90, span / 2)]):
        rises = [rate(side, low, high) / rate(side, high, _EDGES[-1]) for side in (True, False)]
        ahead = rate(True, low, high) / rate(False, low, high)
        cases, controls = (having(side, high) / people[side] for side in (True, False))
        pooled = (having(True, high) + having(False, high)) / (people[True] + people[False])
        error = (pooled * (1 - pooled) * (1 / people[True] + 1 / people[False])) ** 0.5
        enough = tally.get((True, high), (0, 0))[0] >= _FEWEST_CASES <= having(True, high)
        if enough and min(rises[0], ahead) >= _RISE and cases - controls > _ERRORS * error:
            rates = [(b, 100 * rate(True, a, b), 100 * rate(False, a, b)) for a, b in stretches]
            return _Bunch(kind, high, having(True, high), rates)
    return None
