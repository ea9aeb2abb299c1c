"""Measures how far training reaches, in time, into what is held out."""

from dataclasses import dataclass, replace
from functools import partial

from knowable.checks.pictures import sides_over_time
from knowable.checks.wording import BREAKDOWN_ROWS
from knowable.findings import Evidence, Finding, Name
from knowable.tables import Data
from knowable.tables.data import once_for_each_split
from knowable.tables.embargo import deadline, label_end
from knowable.tables.times import Time

_IN_ORDER = "OVER (PARTITION BY round ORDER BY side ROWS BETWEEN {})"
_EARLIER_SIDES = _IN_ORDER.format("UNBOUNDED PRECEDING AND 1 PRECEDING")
_LATER_SIDES = _IN_ORDER.format("1 FOLLOWING AND UNBOUNDED FOLLOWING")


@dataclass(frozen=True)
class TimeConflict:
    """Rows on either side of a clash in time."""

    held_out: str
    """A query for the `row_no` of the held-out ones."""
    counting_query: str
    """What the audit counts, and `knowable sql` prints."""
    counts: dict[str, int]

    @property
    def rows(self) -> int:
        return self.counts["rows"]

    @property
    def training_rows(self) -> int:
        return self.counts["training_rows"]


@once_for_each_split
def periods(data: Data) -> str:
    """The split's rows with `trained_until` and `tested_from`: the nearest times across the split."""
    assert data.split
    moment = data.examples.moment
    sides = f"""
        SELECT round, side, MIN({moment.at}) AS first_at, MAX({_end(moment)}) AS last_end,
            MAX({moment.at}) AS last_at
        FROM {data.split.rows} GROUP BY round, side"""
    bounds = data.engine.keep(f"""
        SELECT side, MAX(last_at) {_EARLIER_SIDES} AS trained_until,
            MAX(last_end) {_EARLIER_SIDES} AS trained_end, MIN(first_at) {_LATER_SIDES} AS tested_from
        FROM ({sides})""")
    return f"(SELECT * FROM {data.split.rows} JOIN {bounds} USING (side))"


@once_for_each_split
def reversals(data: Data) -> TimeConflict:
    moment = data.examples.moment
    return _conflict(data, f"{_end(moment)} < trained_until", f"{moment.at} > tested_from")


@once_for_each_split
def ties(data: Data) -> TimeConflict:
    """Held-out rows at the time when training ends, and training rows at the time when testing starts."""
    moment = data.examples.moment
    held_out = f"{_end(moment)} >= trained_until AND {moment.at} <= trained_end"
    return _conflict(data, held_out, f"tested_from BETWEEN {moment.at} AND {_end(moment)}")


@once_for_each_split
def open_labels(data: Data) -> TimeConflict:
    moment = data.examples.moment
    boundary = data.study.moment.boundary
    ends = label_end(moment, data.study.outcome.horizon, boundary)
    allowed = deadline(moment, boundary)
    sides = f"""SELECT round, side, MAX({ends}) AS last_end, MIN({allowed}) AS first_deadline
        FROM {periods(data)} GROUP BY round, side"""
    bounds = data.engine.keep(f"""
        SELECT side, MAX(last_end) {_EARLIER_SIDES} AS labelled_until,
            MIN(first_deadline) {_LATER_SIDES} AS needed_by
        FROM ({sides})""")
    rows = f"(SELECT * FROM {periods(data)} JOIN {bounds} USING (side))"
    return _conflict(data, f"labelled_until > {allowed}", f"{ends} > needed_by", rows)


def any_later(data: Data) -> bool:
    """Whether some held-out row comes after all of its training rows."""
    return data.engine.has_rows(f"{periods(data)} WHERE moment > trained_end")


def with_evidence(finding: Finding, data: Data, conflict: TimeConflict) -> Finding:
    """The finding with a table and a picture of the sides in time, and the rows in conflict."""
    tables = {"rows": lambda: data.examples.fetch(conflict.held_out)}
    draw = partial(sides_over_time, data)
    return replace(finding, evidence=(_spans(data),), draw=draw, tables=tables)


def _spans(data: Data) -> Evidence:
    assert data.split
    moment = data.examples.moment
    rows = data.engine.rows(f"""
        SELECT side, COUNT(*), MIN({moment.wall}), MAX({moment.wall}) FROM {data.split.rows}
        WHERE moment IS NOT NULL GROUP BY side ORDER BY side LIMIT {BREAKDOWN_ROWS}""")
    start = min(first for _, _, first, _ in rows)
    lines = []
    for side, count, *ends in rows:
        shown = [moment.show(end, end - start, "start") for end in ends]
        lines.append([Name(data.split.sides[side].name), count, *shown])
    return Evidence("The sides in time", ["side", "rows", "first", "last"], lines)


def _conflict(data: Data, held_out: str, training: str, rows: str | None = None) -> TimeConflict:
    assert data.split
    rows = rows or periods(data)

    def count(what: str, condition: str) -> str:
        return f"COUNT(DISTINCT CASE WHEN {condition} THEN {what} END)"

    query = f"""
        SELECT {count("row_no", held_out)} AS held_out_rows, {count("entity", held_out)} AS entities,
            {count("row_no", training)} AS training_rows,
            {count("row_no", "moment IS NULL")} + {data.split.unplaced_sql} AS unchecked,
            {count("row_no", "moment IS NOT NULL")} AS compared
        FROM {rows}"""
    counts = data.engine.named_counts(query)
    counts |= {"rows": counts.pop("held_out_rows"), "total": data.examples.count}
    return TimeConflict(f"SELECT row_no FROM {rows} WHERE {held_out}", query, counts)


def _end(moment: Time) -> str:
    return f"{moment.at} + {moment.width}"
