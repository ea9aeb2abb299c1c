"""The times and identifiers by which a feature may be limited to one stay."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from knowable.engines import Column
from knowable.errors import InputError
from knowable.stats.variables import Floats
from knowable.study.recipes import Codes, Drawing, Where
from knowable.tables import Data
from knowable.tables.boundary import TimeComparison
from knowable.tables.column_names import names_identifier
from knowable.tables.column_types import settle_value
from knowable.tables.data import once
from knowable.tables.events import Events
from knowable.tables.marks import Mark, Same, Side
from knowable.tables.personal import may_name_kind
from knowable.tables.row_times import on_each_row
from knowable.tables.words import tokens, word_set

# Each start is tried with each end, so a table with many dates has only its first few tried.
_MOST_OF_A_KIND = 6
# Each costs a pass over the records, and descriptions of diagnoses can supply hundreds.
_MOST_KINDS = 16
_STAYS = word_set("admission encounter episode hospitalisation hospitalization icustay stay visit")
_LANDMARKS: dict[Side, frozenset[str]] = {
    "since": word_set("admission admit admitted"),
    "until": word_set("discharge discharged"),
}
BETWEEN_PARTS = "//"
"""MEDS puts this between the kind of a record and its details, as in "ICU_DISCHARGE//MICU"."""


class Stays(NamedTuple):
    starts: list[Mark]
    ends: list[Mark]
    keys: list[Same]
    leads: list[int]
    """For each start that always lies equally far before the moment, that length."""


def stays_of(data: Data, events: Events) -> Stays:
    """Those that the source's records can be held against."""
    marks = []
    for mark in marks_of(data):
        with suppress(InputError):
            mark.admits(events)
            marks.append(mark)
    starts, ends = ([m for m in marks if m.side == side][:_MOST_OF_A_KIND] for side in _LANDMARKS)
    leads = [lead for mark in starts if (lead := _lead(data, mark))]
    return Stays(starts, ends, list(_shared_keys(events))[:_MOST_OF_A_KIND], leads)


@once
def marks_of(data: Data) -> list[Mark]:
    """The starts and ends of stays that the study's tables show."""
    marks = []
    specs: list[tuple[str | Drawing, Side]] = [*_columns_of_times(data), *_records_of_stays(data)]
    for spec, side in specs:
        with suppress(InputError):
            marks.append(Mark.of(data, spec, side))
    # A stay that began 24 hours before the moment may have ended since, and the next one begun. So
    # the records that mark it are also looked for from its start, and not from the moment.
    leads = [lead for mark in marks if mark.side == "since" and (lead := _lead(data, mark))]
    for mark in list(marks) if leads else []:
        if not isinstance(mark.spec, str):
            marks.append(Mark.of(data, mark.spec, mark.side, -min(leads)))
    distinct: dict[tuple[Side, bytes], Mark] = {}
    for mark in marks:
        times = on_each_example(data, mark, mark.time.at)
        distinct.setdefault((mark.side, times.tobytes()), mark)
    return list(distinct.values())


def on_each_example(data: Data, mark: Mark, sql: str) -> Floats:
    """`sql` may read the examples' core and the mark's time."""
    marked = data.engine.bring(mark.engine, mark.query)
    return on_each_row(data, sql, f"{data.examples.core} LEFT JOIN {marked} USING (row_no)")


def _columns_of_times(data: Data) -> Iterator[tuple[str, Side]]:
    """The examples' other times. Each starts or ends a window, as most of its values suggest."""
    examples, zone = data.examples, data.study.moment.zone
    for column in examples.table.columns:
        if column == examples.time_column or settle_value(examples, column, zone).kind != "time":
            continue
        with suppress(InputError):
            held = TimeComparison(examples.time_in(column), examples.moment)
            earlier, later = examples.engine.row(f"""
                SELECT COUNT(CASE WHEN {held.before} THEN 1 END),
                    COUNT(CASE WHEN {held.after} THEN 1 END) FROM {examples.rows}""")
            if earlier or later:
                yield column.name, "since" if earlier > later else "until"


def _records_of_stays(data: Data) -> Iterator[tuple[Drawing, Side]]:
    """Sources of visits, and the records of admission and discharge in a source of all kinds."""
    for name, spec in data.study.events.items():
        if spec.role != "history":
            continue
        if spec.end and _STAYS & {word.removesuffix("s") for word in tokens(name)}:
            yield from ((Drawing(from_=name), side) for side in _LANDMARKS)
        elif column := data.events(name).columns.get("concept"):
            for kind in kinds_of_code(data, name, column):
                where: Where = {column.name: Codes(starts_with=(kind,))}
                sides = (side for side, words in _LANDMARKS.items() if words & set(tokens(kind)))
                yield from ((Drawing(from_=name, where=where), side) for side in sides)


@once
def kinds_of_code(data: Data, source: str, column: Column) -> list[str]:
    """The first parts of the codes that speak of an admission, a discharge or a birth."""
    if column.kind.numeric:
        return []
    events, stems = data.events(source), ("admi", "discharge", "birth")
    text = events.table.as_written(column)
    mentions = " OR ".join(f"strpos(lower(code), '{stem}') > 0" for stem in stems)
    codes = events.engine.rows(f"""
        SELECT code, COUNT(DISTINCT owner) FROM (
            SELECT {text} AS code, {events.owners[0][0]} AS owner FROM {events.table.sql})
        WHERE {mentions} GROUP BY code ORDER BY 2 DESC, 1""")
    # A kind is named in findings, and a free text may tell of one person.
    shared = (code for code, entities in codes if may_name_kind(events, column, code, entities))
    kinds = dict.fromkeys(code.split(BETWEEN_PARTS)[0] for code in shared)
    return sorted([kind for kind in kinds if kind][:_MOST_KINDS])


def _shared_keys(events: Events) -> Iterator[Same]:
    """Identifiers that both tables have, such as that of the admission."""
    examples = events.examples
    owners = {*events.spec.link, *(examples.entity.columns if examples.entity else ())}
    for column in events.table.columns:
        twin = next((c for c in examples.table.columns if c.name == column.name), None)
        if not twin or twin in owners or column.name in owners or column.kind.temporal:
            continue
        if not (names_identifier(column.name) or _STAYS & set(tokens(column.name))):
            continue
        with suppress(InputError):
            yield Same.of(events, column.name)


@once
def _lead(data: Data, mark: Mark) -> int | None:
    elapsed = on_each_example(data, mark, TimeComparison(mark.time, data.examples.moment).elapsed)
    lengths = np.unique(elapsed[~np.isnan(elapsed)])
    return -int(lengths[0]) if len(lengths) == 1 else None
