"""Holds the columns that declare when they become known against each named moment."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from knowable.checks.offenders import Rows, blanking, offenders
from knowable.engines import Aliased, Column, select_list
from knowable.findings import Evidence, Finding, Name, Share, Text
from knowable.findings.repairs import Changes, RebuildFeatures, Rebuilt
from knowable.study import ColumnSpec
from knowable.tables import Data
from knowable.tables.column_availability import availability, named_moments

# Each column takes three counts, and PostgreSQL selects at most 1,664 expressions in one query.
_COLUMNS_PER_QUERY = 500


def known_too_late(data: Data) -> Iterator[Finding]:
    """A table that serves several moments is at fault only for what the last of them cannot know."""
    examples = data.examples
    last = max(named_moments(data).values(), default=0)
    flags = {}
    for position, column in enumerate(examples.features):
        known = availability(data, column, last)
        if known and known.late != "FALSE" and not examples.bins[column].unknowable:
            flags[column] = Aliased(known.late, f"late_{position}")

    if not flags:
        return
    # An engine that stores results works out every column's flag in one pass over the table.
    stored = None
    if data.engine.stores:
        selected = select_list(
            "row_no", "entity", *examples.moment.stored("moment")[0], *flags.values()
        )
        stored = data.engine.keep(f"SELECT {selected} FROM {examples.rows}")
    moment = "last moment" if data.study.moments else "moment"
    says = "{n:holds|hold} a value of {name} that came after the " + moment
    remedy = "Take {name} as it stood at the moment, or leave it out of the model."
    for column, flag in flags.items():
        late = flag.name if stored else flag.sql
        repair, name = partial(_repair, data, column, last), Name(column.name)
        finding = offenders(data, late, says, remedy, prepared=stored, repair=repair, name=name)
        if finding.needs_attention:
            yield replace(finding, columns=(column.name,))


def _repair(data: Data, column: Column, offset: int, late: Rows) -> RebuildFeatures:
    """A value that came late is blanked. One that was still growing is cut back to the moment."""
    known = availability(data, column, offset)
    if not (known and known.as_it_stood):
        return blanking(data, column, Text("empty where it was not known yet"), late)

    def plan() -> Changes:
        query = f"SELECT {known.as_it_stood} FROM {data.examples.rows} ORDER BY row_no"
        cells = data.engine.arrow(query)[0]
        rebuilt = Rebuilt(Text("its amount up to the moment"), cells, as_declared=True)
        last_moment = next(reversed(named_moments(data)), None)
        spec = ColumnSpec(bin="at", known=last_moment, why="Its amount up to the moment.")
        return Changes(rebuilt={column.name: rebuilt}, declared={column.name: spec})

    return RebuildFeatures(column.name, plan=plan)


def bins_by_moment(data: Data) -> Evidence | None:
    moments, features = named_moments(data), data.examples.features
    if not moments:
        return None
    at_each_moment = [_bins_at(data, offset) for offset in moments.values()]
    rows: list[list[Name | str | Text]] = []
    for column in features:
        rows.append([Name(column.name), *(bins[column] for bins in at_each_moment)])
    return Evidence("Each feature's bin at each moment", ["feature", *moments], rows)


def _bins_at(data: Data, offset: int) -> dict[Column, str | Text]:
    """Each feature's bin at one moment. One that says when it is known is binned by its rows."""
    examples = data.examples
    bins: dict[Column, str | Text] = {}
    counts = {}
    for column in examples.features:
        declared = examples.bins[column].bin if column in examples.bins else "unsure"
        bins[column] = "after" if declared == "at" and offset < 0 else declared
        known = availability(data, column, offset)
        if known and declared in ("before", "at"):
            counts[column] = f"""COUNT({examples.table.text(column, category=True)}),
                COUNT(CASE WHEN {known.late} THEN 1 END), COUNT(CASE WHEN {known.at} THEN 1 END)"""
    for start in range(0, len(counts), _COLUMNS_PER_QUERY):
        batch = list(counts)[start : start + _COLUMNS_PER_QUERY]
        selected = select_list(*(counts[column] for column in batch))
        row = data.engine.row(f"SELECT {selected} FROM {examples.rows}")
        bins.update(zip(batch, map(_bin_by_counts, row[::3], row[1::3], row[2::3]), strict=True))
    return bins


def _bin_by_counts(filled: int, late: int, at_moment: int) -> str | Text:
    if not late:
        return "at" if at_moment else "before"
    return "after" if late == filled else Text("after, for {share}", share=Share(late, filled))
