"""Measures how far a unit is shared between the sides of a split."""

from collections.abc import Iterable
from dataclasses import dataclass

from knowable.study import Claim
from knowable.tables import Data
from knowable.tables.data import once_for_each_split
from knowable.tables.examples import Unit
from knowable.tables.identifiers import loose_unit
from knowable.tables.sites import loose_site


@dataclass(frozen=True)
class Overlap:
    shared: str
    """The held-out rows whose unit also trains for them."""
    nearly_shared: str
    """The same if near matches are one unit, which the column `alike` identifies."""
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
def overlap(data: Data, unit: str, only: tuple[int, ...] | None = None) -> Overlap:
    """`unit` is a column of the core. With `only`, no other sides count as held out."""
    counted = data.engine.named_counts(counting_query(data, unit, only))
    return Overlap(
        shared=_shared(data, unit, only),
        nearly_shared=_nearly_shared(data, unit, only),
        units=counted["on_both_sides"],
        rows=counted["held_out_rows"],
        all_units=counted["units"],
        compared=counted["compared"],
        held_out_rows=counted["all_held_out"],
        unknown=counted["unchecked"] - counted["near"],
        near=counted["near"],
    )


def counting_query(data: Data, unit: str, only: tuple[int, ...] | None = None) -> str:
    """What the audit counts, and `knowable sql` prints."""
    split = data.split
    assert split
    held_out, rows = split.is_held_out(ordered=data.study.claims_later), split.rows
    if only:
        held_out = is_on(only)
        rows = f"(SELECT * FROM {rows} WHERE {split.trains()} OR {held_out})"
    return f"""
        SELECT on_both_sides, held_out_rows,
            nameless + {split.unplaced_sql} + loosely - held_out_rows AS unchecked,
            loosely - held_out_rows AS near, units, placed - nameless AS compared, all_held_out
        FROM (SELECT COUNT(DISTINCT {unit}) AS on_both_sides, COUNT(DISTINCT row_no) AS held_out_rows
            FROM {_shared(data, unit, only)})
        CROSS JOIN (SELECT COUNT(DISTINCT row_no) AS loosely FROM {_nearly_shared(data, unit, only)})
        CROSS JOIN (
            SELECT COUNT(DISTINCT {unit}) AS units, COUNT(DISTINCT row_no) AS placed,
                COUNT(DISTINCT CASE WHEN {unit} IS NULL THEN row_no END) AS nameless,
                COUNT(DISTINCT CASE WHEN {held_out} THEN row_no END) AS all_held_out
            FROM {rows})"""


def units_kept_apart(data: Data) -> list[Unit]:
    """Those that must stay on one side: the groups, and the entity unless it is meant to come back."""
    examples, claim = data.examples, data.study.claim
    unit = examples.entity or examples.episode
    groups = list(examples.groups)
    if claim is Claim.NEW_SITES:
        # The claim already keeps the site apart, and one cause is to give one finding.
        groups = [group for group in groups if group.columns != (examples.site,)]
    if unit and claim is not Claim.LATER_TIMES:
        return [unit, *groups]
    return groups


def _shared(data: Data, unit: str, only: tuple[int, ...] | None, rows: str | None = None) -> str:
    assert data.split
    shared = data.split.held_out_rows(unit, rows, ordered=data.study.claims_later)
    return f"(SELECT * FROM {shared} WHERE {is_on(only)})" if only else shared


def _nearly_shared(data: Data, unit: str, only: tuple[int, ...] | None) -> str:
    assert data.split
    parts = {one.sql: len(one.columns) for one in data.examples.units}.get(unit, 1)
    alike = loose_site() if unit == "site" else loose_unit(f"CAST({unit} AS VARCHAR)", parts)
    return _shared(data, "alike", only, f"(SELECT *, {alike} AS alike FROM {data.split.rows})")


def is_on(sides: Iterable[int]) -> str:
    """SQL for: the row is on one of the sides at these positions."""
    return f"side IN ({', '.join(map(str, sides))})"
