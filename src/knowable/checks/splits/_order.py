"""Measures how far training reaches, in time, into what is held out."""

from dataclasses import dataclass

from knowable.checks.wording import BREAKDOWN_ROWS
from knowable.findings import Evidence, Name
from knowable.study import Boundary
from knowable.study.durations import micros
from knowable.tables import Data
from knowable.tables.data import once
from knowable.tables.times import Time, start_of_day


@dataclass(frozen=True)
class Reach:
    """Rows on either side of a clash in time."""

    held_out: str
    rows: int
    entities: int
    training_rows: int


@once
def periods(data: Data) -> str:
    """The split's rows with `trained_until` and `tested_from`: the nearest times across the split."""
    assert data.split
    moment = data.examples.moment
    sides = f"""
        SELECT round, side, MIN({moment.at}) AS first_at, MAX({_end(moment)}) AS last_end,
            MAX({moment.at}) AS last_at
        FROM {data.split.rows} GROUP BY round, side"""
    within = "OVER (PARTITION BY round ORDER BY side ROWS BETWEEN"
    earlier = f"{within} UNBOUNDED PRECEDING AND 1 PRECEDING)"
    bounds = data.engine.keep(f"""
        SELECT side, MAX(last_at) {earlier} AS trained_until, MAX(last_end) {earlier} AS trained_end,
            MIN(first_at) {within} 1 FOLLOWING AND UNBOUNDED FOLLOWING) AS tested_from
        FROM ({sides})""")
    return f"(SELECT * FROM {data.split.rows} JOIN {bounds} USING (side))"


@once
def reversals(data: Data) -> Reach:
    moment = data.examples.moment
    return _reach(data, f"{_end(moment)} < trained_until", f"{moment.at} > tested_from")


@once
def ties(data: Data) -> Reach:
    """Meaningful where nothing is reversed; otherwise those at the very end of training."""
    moment = data.examples.moment
    held_out = f"{_end(moment)} >= trained_until AND {moment.at} <= trained_end"
    return _reach(data, held_out, f"tested_from BETWEEN {moment.at} AND {_end(moment)}")


@once
def open_labels(data: Data) -> Reach:
    """A label is a record like any other, available when its horizon ends."""
    moment, boundary = data.examples.moment, data.study.moment.boundary
    assert data.study.outcome.horizon is not None
    horizon = micros(data.study.outcome.horizon)
    moment.plus(horizon)

    def unknown(label_from: str, at: str) -> str:
        ends = f"{label_from} + {horizon}"
        if boundary is Boundary.BEFORE_DAY and not moment.absolute:
            return f"{ends} >= {start_of_day(at)}"
        if boundary in (Boundary.BEFORE, Boundary.BEFORE_DAY):
            return f"{ends} >= {at}"
        return f"{ends} > {at} + {moment.width}"

    return _reach(data, unknown("trained_end", moment.at), unknown(_end(moment), "tested_from"))


@once
def undated(data: Data) -> int:
    """Rows with no moment or no side."""
    assert data.split
    query = f"SELECT COUNT(DISTINCT row_no) FROM {data.split.rows} WHERE moment IS NULL"
    return int(data.engine.value(query)) + data.split.unplaced


def any_later(data: Data) -> bool:
    """Whether some held-out row comes after all of its training rows."""
    return bool(
        data.engine.rows(f"SELECT 1 FROM {periods(data)} WHERE moment > trained_end LIMIT 1")
    )


def spans(data: Data) -> Evidence:
    assert data.split
    moment = data.examples.moment
    rows = data.engine.rows(f"""
        SELECT side, COUNT(*), MIN({moment.wall}), MAX({moment.wall}) FROM {data.split.rows}
        WHERE moment IS NOT NULL GROUP BY side ORDER BY side LIMIT {BREAKDOWN_ROWS}""")
    start = min(first for _, _, first, _ in rows)
    return Evidence(
        "The sides in time",
        ["side", "rows", "first", "last"],
        [
            [
                Name(data.split.sides[side].name),
                n,
                *(moment.show(t, t - start, "start") for t in ends),
            ]
            for side, n, *ends in rows
        ],
    )


def _reach(data: Data, held_out: str, training: str) -> Reach:
    def count(what: str, condition: str) -> str:
        return f"COUNT(DISTINCT CASE WHEN {condition} THEN {what} END)"

    counts = data.engine.row(f"""
        SELECT {count("row_no", held_out)}, {count("entity", held_out)}, {count("row_no", training)}
        FROM {periods(data)}""")
    return Reach(f"SELECT row_no FROM {periods(data)} WHERE {held_out}", *counts)


def _end(moment: Time) -> str:
    return f"{moment.at} + {moment.width}"
