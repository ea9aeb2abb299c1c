"""Measures how far training reaches, in time, into what is held out."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial

from knowable.checks.pictures import sides_over_time
from knowable.checks.splits._affected import affected_sets
from knowable.checks.splits._dropped_rows import with_holes
from knowable.checks.wording import BREAKDOWN_ROWS
from knowable.findings import Evidence, Finding, Name, sentences
from knowable.tables import Data
from knowable.tables.data import once_for_each_split
from knowable.tables.embargo import deadline, label_end
from knowable.tables.follow_up_ends import follow_up_end
from knowable.tables.horizons import horizon_end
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
    trains = data.split.trains()
    sides = f"""
        SELECT round, side, MIN({moment.at}) AS first_at,
            MAX(CASE WHEN {trains} THEN {_end(moment)} END) AS last_end,
            MAX(CASE WHEN {trains} THEN {moment.at} END) AS last_at
        FROM {data.split.rows} GROUP BY round, side"""
    bounds = data.engine.keep(f"""
        SELECT side, MAX(last_at) {_EARLIER_SIDES} AS trained_until,
            MAX(last_end) {_EARLIER_SIDES} AS trained_end,
            CASE WHEN {trains} THEN MIN(first_at) {_LATER_SIDES} END AS tested_from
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
    allowed = deadline(moment, boundary)
    rows = _with_needed_by(data, periods(data), allowed)
    if own := follow_up_end(data):
        # A follow-up that was cut at the held-out period may pass it by rounding alone.
        rows = own.beside(rows)
        sure = _ending_late(data, rows, label_end(own.earliest, boundary), allowed)
        if not sure.rows:
            return sure
        return _ending_late(data, rows, label_end(own.written, boundary), allowed)
    end = horizon_end(data)
    ends = label_end(end.earliest, boundary)
    if end.counted:
        return _open_labels_in_rows(data, end.beside(rows), ends, allowed)
    return _ending_late(data, rows, ends, allowed)


def _ending_late(data: Data, rows: str, ends: str, allowed: str) -> TimeConflict:
    rows = _with_labelled_until(data, rows, ends)
    return _conflict(data, f"labelled_until > {allowed}", f"{ends} > needed_by", rows)


def _open_labels_in_rows(data: Data, rows: str, ends: str, allowed: str) -> TimeConflict:
    """Like the others, except that the table may not show where a label ends. That one is in doubt."""
    horizon, boundary = data.study.outcome.horizon, data.study.moment.boundary
    assert horizon
    soonest = label_end(data.examples.moment.moved_to("soonest_end"), boundary)
    holes = with_holes(data, rows, horizon.size, soonest)
    # One series that was not purged shows that none was, whatever holes the others have.
    unpurged = f"CASE WHEN {ends} > needed_by AND NOT before_a_hole THEN 1 ELSE 0 END"
    judged = data.engine.keep(f"""
        SELECT *, CASE WHEN {ends} <= needed_by OR MAX({unpurged}) OVER (PARTITION BY side) = 1
            THEN {ends} END AS sure_end
        FROM {holes}""")
    rows = _with_labelled_until(data, judged, "sure_end")
    in_time = f"COALESCE({label_end(horizon_end(data).latest, boundary)} <= needed_by, FALSE)"
    doubts = {
        "before_a_gap": "sure_end IS NULL",
        "past_the_series": f"sure_end <= needed_by AND NOT {in_time}",
    }
    doubts = {name: f"needed_by IS NOT NULL AND {sql}" for name, sql in doubts.items()}
    return _conflict(data, f"labelled_until > {allowed}", "sure_end > needed_by", rows, doubts)


def _with_needed_by(data: Data, rows: str, deadline: str) -> str:
    """`rows` with the earliest `deadline` on the sides that their own trains for."""
    assert data.split
    bound = f"CASE WHEN {data.split.trains()} THEN MIN(own) {_LATER_SIDES} END AS needed_by"
    return _across_sides(data, rows, f"MIN({deadline})", bound)


def _with_labelled_until(data: Data, rows: str, end: str) -> str:
    """`rows` with the latest `end` of a label on the sides that train for their own."""
    assert data.split
    own = f"MAX(CASE WHEN {data.split.trains()} THEN {end} END)"
    return _across_sides(data, rows, own, f"MAX(own) {_EARLIER_SIDES} AS labelled_until")


def _across_sides(data: Data, rows: str, own: str, bound: str) -> str:
    """`rows` with the column `bound`, which is worked out from each side's aggregate `own`."""
    sides = f"SELECT round, side, {own} AS own FROM {rows} GROUP BY round, side"
    bounds = data.engine.keep(f"SELECT side, {bound} FROM ({sides})")
    return f"(SELECT * FROM {rows} JOIN {bounds} USING (side))"


def any_later(data: Data) -> bool:
    """Whether some held-out row comes after all of its training rows."""
    return data.engine.has_rows(f"{periods(data)} WHERE moment > trained_end")


def with_evidence(finding: Finding, data: Data, conflict: TimeConflict) -> Finding:
    """The finding with a table and a picture of the sides in time, and the rows in conflict."""
    tables = {"rows": lambda: data.examples.fetch(conflict.held_out)}
    draw = partial(sides_over_time, data)
    says = sentences(finding.says, affected_sets(data, conflict.held_out))
    return replace(finding, says=says, evidence=(_spans(data),), draw=draw, tables=tables)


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


def _conflict(
    data: Data,
    held_out: str,
    training: str,
    rows: str | None = None,
    doubts: Mapping[str, str] = {},
) -> TimeConflict:
    """`doubts` are conditions on rows that cannot be judged, by the name of their count."""
    assert data.split
    rows = rows or periods(data)

    def count(what: str, condition: str) -> str:
        return f"COUNT(DISTINCT CASE WHEN {condition} THEN {what} END)"

    unchecked = " OR ".join(["moment IS NULL", *(f"({sql})" for sql in doubts.values())])
    by_cause = "".join(f", {count('row_no', sql)} AS {name}" for name, sql in doubts.items())
    query = f"""
        SELECT {count("row_no", held_out)} AS held_out_rows, {count("entity", held_out)} AS entities,
            {count("row_no", training)} AS training_rows,
            {count("row_no", unchecked)} + {data.split.unplaced_sql} AS unchecked,
            {count("row_no", f"NOT ({unchecked})")} AS compared{by_cause}
        FROM {rows}"""
    counts = data.engine.named_counts(query)
    counts |= {"rows": counts.pop("held_out_rows"), "total": data.examples.count}
    return TimeConflict(f"SELECT row_no FROM {rows} WHERE {held_out}", query, counts)


def _end(moment: Time) -> str:
    return f"{moment.at} + {moment.width}"
