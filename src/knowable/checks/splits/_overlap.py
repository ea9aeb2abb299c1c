"""Measures how far a unit is shared between the sides of a split."""

from dataclasses import dataclass

from knowable.study import Claim
from knowable.tables import Data
from knowable.tables.data import once_for_each_split
from knowable.tables.examples import Unit
from knowable.tables.identifiers import loose


@dataclass(frozen=True)
class Overlap:
    shared: str
    """The held-out rows whose unit also trains for them."""
    units: int
    rows: int
    all_units: int
    compared: int
    """Rows with an identifier and a side."""
    held_out_rows: int
    unknown: int
    """Rows with no identifier or no side."""
    near: int
    """Held-out rows that are shared only if near matches are one unit."""


@once_for_each_split
def overlap(data: Data, unit: str) -> Overlap:
    counted = data.engine.named_counts(counting_query(data, unit))
    return Overlap(
        shared=_shared(data, unit),
        units=counted["on_both_sides"],
        rows=counted["held_out_rows"],
        all_units=counted["units"],
        compared=counted["compared"],
        held_out_rows=counted["all_held_out"],
        unknown=counted["unchecked"] - counted["near"],
        near=counted["near"],
    )


def counting_query(data: Data, unit: str) -> str:
    """What the audit counts, and `knowable sql` prints."""
    split = data.split
    assert split
    held_out = split.is_held_out(ordered=data.study.claims_later)
    alike = f"(SELECT *, {loose(f'CAST({unit} AS VARCHAR)')} AS alike FROM {split.rows})"
    return f"""
        SELECT on_both_sides, held_out_rows,
            nameless + {split.unplaced_sql} + loosely - held_out_rows AS unchecked,
            loosely - held_out_rows AS near, units, placed - nameless AS compared, all_held_out
        FROM (SELECT COUNT(DISTINCT {unit}) AS on_both_sides, COUNT(DISTINCT row_no) AS held_out_rows
            FROM {_shared(data, unit)})
        CROSS JOIN (SELECT COUNT(DISTINCT row_no) AS loosely FROM {_shared(data, "alike", alike)})
        CROSS JOIN (
            SELECT COUNT(DISTINCT {unit}) AS units, COUNT(DISTINCT row_no) AS placed,
                COUNT(DISTINCT CASE WHEN {unit} IS NULL THEN row_no END) AS nameless,
                COUNT(DISTINCT CASE WHEN {held_out} THEN row_no END) AS all_held_out
            FROM {split.rows})"""


def units_kept_apart(data: Data) -> list[Unit]:
    """Those that must stay on one side: the groups, and the entity unless it is meant to come back."""
    examples, claim = data.examples, data.study.claim
    unit = examples.entity or examples.episode
    if unit and claim is not Claim.LATER_TIMES:
        return [unit, *examples.groups]
    return list(examples.groups)


def _shared(data: Data, unit: str, rows: str | None = None) -> str:
    assert data.split
    return data.split.held_out_rows(unit, rows, ordered=data.study.claims_later)
