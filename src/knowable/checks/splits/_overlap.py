"""Measures how far a unit is shared between the sides of a split."""

from dataclasses import dataclass

from knowable.tables import Data
from knowable.tables.data import once
from knowable.tables.identifiers import loose


@dataclass(frozen=True)
class Overlap:
    shared: str
    """The held-out rows whose unit also trains for them."""
    units: int
    rows: int
    all_units: int
    held_out_rows: int
    unknown: int
    """Rows with no identifier or no side."""
    near: int
    """Held-out rows that are shared only if near matches are one unit."""


@once
def overlap(data: Data, unit: str) -> Overlap:
    split, engine, claim = data.split, data.engine, data.study.claim
    assert split
    ordered = bool(claim and claim.later)
    shared = split.held_out_rows(unit, ordered=ordered)
    units, rows = engine.row(f"SELECT COUNT(DISTINCT {unit}), COUNT(DISTINCT row_no) FROM {shared}")
    all_units, nameless, held_out = engine.row(f"""
        SELECT COUNT(DISTINCT {unit}), COUNT(DISTINCT CASE WHEN {unit} IS NULL THEN row_no END),
            COUNT(DISTINCT CASE WHEN {split.is_held_out(ordered=ordered)} THEN row_no END)
        FROM {split.rows}""")
    alike = f"(SELECT *, {loose(f'CAST({unit} AS VARCHAR)')} AS alike FROM {split.rows})"
    loosely = split.held_out_rows("alike", alike, ordered=ordered)
    near = engine.value(f"SELECT COUNT(DISTINCT row_no) FROM {loosely}") - rows
    return Overlap(shared, units, rows, all_units, held_out, nameless + split.unplaced, near)
