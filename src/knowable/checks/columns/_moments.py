"""Columns that declare when they become known, held against each named moment."""

from collections.abc import Iterator
from dataclasses import replace

from knowable.checks.offenders import offenders
from knowable.findings import Evidence, Finding, Name, RebuildFeatures, Share, Text, Value, Verdict
from knowable.tables import Data
from knowable.tables.column_availability import availability, named_moments


def known_too_late(data: Data) -> Iterator[Finding]:
    """A table that serves several moments is at fault only for what the last of them cannot know."""
    last = max(named_moments(data).values(), default=0)
    for column in data.examples.features:
        known = availability(data, column, last)
        if not known or known.late == "FALSE" or data.examples.bins[column].unknowable:
            continue
        finding = offenders(
            data,
            known.late,
            "{n:holds|hold} a value of {name} that came after the "
            + "last " * bool(data.study.moments)
            + "moment",
            "Take {name} as it stood at the moment, or leave it out of the model.",
            name=Name(column.name),
        )
        if finding.verdict is not Verdict.CLEAR:
            yield replace(finding, repair=RebuildFeatures(column.name))


def bins_by_moment(data: Data) -> Evidence | None:
    moments, examples = named_moments(data), data.examples
    if not moments:
        return None
    rows: list[list[Value]] = []
    for column in examples.features:
        declared = examples.bins[column].bin if column in examples.bins else "unsure"
        cells: list[Value] = []
        for offset in moments.values():
            known = availability(data, column, offset)
            if not known or declared not in ("before", "at"):
                cells.append("after" if declared == "at" and offset < 0 else declared)
                continue
            filled, late, at = examples.engine.row(f"""
                SELECT COUNT({examples.table.text(column, category=True)}),
                    COUNT(CASE WHEN {known.late} THEN 1 END), COUNT(CASE WHEN {known.at} THEN 1 END)
                FROM {examples.rows}""")
            partly = Text("after, for {share}", share=Share(late, filled))
            cells.append(
                ("after" if late == filled else partly) if late else "at" if at else "before"
            )
        rows.append([Name(column.name), *cells])
    return Evidence("Each feature's bin at each moment", ["feature", *moments], rows)
