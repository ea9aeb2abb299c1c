from collections.abc import Iterator
from dataclasses import dataclass

from knowable.checks.needs import EVENTS, TARGET
from knowable.checks.registry import Need, check
from knowable.engines import literal
from knowable.findings import Evidence, Figure, Finding, Length, Name, Text, Value, Verdict
from knowable.study.durations import DAY, spell_duration
from knowable.tables import Data
from knowable.tables.boundary import Held
from knowable.tables.events import Events
from knowable.tables.labels import is_positive
from knowable.tables.times import Scale

_EDGES = (1, 3, 7, 14, 30, 60, 90, 180, 365, 730)
_SAMPLED, _FEWEST_CASES, _MOST_KINDS = 20_000, 10, 2000
_RISE, _ERRORS = 3.0, 5.0


@dataclass(frozen=True)
class _Bunch:
    kind: str | None
    days: int
    cases: int
    """Those with a record in these days."""
    rates: list[tuple[int, float, float]]
    """Each stretch's far edge, with its records for each day and 100 cases, and 100 controls."""


@check(
    "work-up", EVENTS, TARGET, Need("a yes-or-no target (--positive)", is_positive), proves=False
)
def work_up(data: Data) -> Iterator[Finding]:
    """Records bunch just before the moment, in cases only.

    Between the first suspicion and the diagnosis come tests, referrals and often treatment. They are
    dated before the moment, yet they record that someone already knew, so a model that reads them
    predicts nothing. The check compares the last days with the months before them, in cases and in
    controls, for each source and each value of its `concept` or `by`, on up to 20,000 of each.

    Set `moment.gap` to the length that it proposes, and rebuild the features.
    """
    found = [
        finding for name in data.study.events if (finding := _finding(data, data.events(name)))
    ]
    quiet = Finding(Verdict.CLEAR, Text("No records bunch before the moment in cases only."))
    return iter(found or [quiet])


def _finding(data: Data, events: Events) -> Finding | None:
    if events.time().scale is Scale.NUMBER:
        return None
    examples = events.engine.keep(f"""
        SELECT * FROM (
            SELECT *, ROW_NUMBER() OVER (PARTITION BY is_case ORDER BY (row_no * 7919) % 1000003, row_no) AS nth
            FROM {events.each_example([f"{is_positive(data)} AS is_case"], only=events.placeable)}
            WHERE is_case IS NOT NULL)
        WHERE nth <= {max(50, int(_SAMPLED / max(1, events.examples_per_record)))}""")
    people = dict(events.engine.rows(f"SELECT is_case, COUNT(*) FROM {examples} GROUP BY is_case"))
    if len(people) < 2:
        return None
    moment, column = data.examples.moment, events.columns.get("concept") or events.columns.get("by")
    kind = events.table.text(column, category=True) if column else "CAST(NULL AS VARCHAR)"
    age = f"(-{Held(events.time(), moment).offset} - {events.gap})"
    stretch = " ".join(f"WHEN {age} <= {edge * DAY} THEN {edge}" for edge in _EDGES)
    pairs = events.engine.keep(f"""
        SELECT kind, is_case, row_no, edge, COUNT(*) AS n, MAX(age) AS age FROM (
            SELECT kind, is_case, row_no, CASE {stretch} END AS edge, {age} AS age
            FROM {events.records(extra=[f"{kind} AS kind"])} JOIN {examples} USING ({events.owner_columns})
            WHERE {events.allowed(moment)})
        WHERE edge IS NOT NULL GROUP BY kind, is_case, row_no, edge""")
    span = (events.engine.value(f"SELECT MAX(age) FROM {pairs}") or 0) / DAY
    kinds = ["CAST(NULL AS VARCHAR)", *(["kind"] if column else [])]
    tallies: dict[str | None, dict[tuple[bool, int], tuple[int, int]]] = {}
    for by in kinds:
        for label, is_case, edge, records, nearest in events.engine.rows(f"""
            SELECT label, is_case, edge, SUM(n), COUNT(CASE WHEN edge = nearest THEN 1 END) FROM (
                SELECT *, MIN(edge) OVER (PARTITION BY label, row_no) AS nearest FROM (
                    SELECT {by} AS label, is_case, row_no, edge, SUM(n) AS n FROM {pairs}
                    WHERE {"TRUE" if by != "kind" else "kind IS NOT NULL"} GROUP BY 1, 2, 3, 4))
            GROUP BY label, is_case, edge ORDER BY SUM(n) DESC LIMIT {_MOST_KINDS * 2 * len(_EDGES)}"""):
            tallies.setdefault(label, {})[is_case, edge] = (int(records), nearest)
    bunches = [
        one for label, tally in tallies.items() if (one := _bunch(label, tally, people, span))
    ]
    if not bunches:
        return None
    worst = max(bunches, key=lambda one: (one.kind is not None, one.cases, one.kind or ""))
    gap = events.gap + max(one.days for one in bunches) * DAY
    says = Text(
        "Records{kind} bunch in the last {days} before the moment for {n} of {all:case}, and not for controls.",
        kind=Text(" of {kind}", kind=Name(worst.kind)) if worst.kind else "",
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
        counts={"rows": worst.cases},
        figures={"gap_days": gap / DAY},
        evidence=(
            Evidence("Records each day, for 100 examples", ["up to", "cases", "controls"], rates),
        ),
        tables={"rows": lambda: data.examples.fetch(events.row_numbers(own))},
    )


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
