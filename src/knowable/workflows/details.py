"""Gathers what a write-up needs beyond the findings."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from knowable.engines import Column
from knowable.findings import (
    Evidence,
    Extras,
    Finding,
    Identifier,
    Instant,
    Name,
    Private,
    Text,
    Value,
)
from knowable.findings.details import Details, Feature, Input
from knowable.reports import Report, summary
from knowable.sources.files import PARQUET
from knowable.tables import Data
from knowable.tables.positive import is_positive
from knowable.tables.table import Table

# Up to here, the scans behind the pictures and the fingerprints take about a second.
_MOST_ROWS_READ_AGAIN = 5_000_000
# More findings with pictures, features with dated rows, or listed files would bury what matters.
_MOST_DRAWN = 20
_MOST_DERIVED = 50
_MOST_FILES = 20
# An early row, a middle one and a late one.
_ROWS = 3


def is_cheap_to_read_again(data: Data) -> bool:
    return sum(table.count for table in data.sources.tables_read()) <= _MOST_ROWS_READ_AGAIN


def with_pictures(report: Report) -> Report:
    """The report with pictures for the findings that the page shows first."""
    shown = [finding for _, finding in summary.grouped(summary.loud(report))][:_MOST_DRAWN]
    if not any(finding.draw and finding.source for finding in summary.loud(report)):
        # A timeline says what was checked, even where nothing is wrong.
        quiet = [finding for finding in report.standing if finding.draw and finding.source]
        shown += sorted(quiet, key=lambda finding: -finding.counts.get("total", 0))[:1]

    def drawn(finding: Finding) -> Finding:
        if not (finding.draw and any(finding is one for one in shown)):
            return finding
        return replace(finding, pictures=tuple(finding.draw()))

    return replace(report, findings=tuple(map(drawn, report.findings)))


def refusing_changed_files(finding: Finding, data: Data) -> Finding:
    """Text was copied as it was read, but a finding's rows are read anew from Parquet."""
    fingerprints = [one for table in data.sources.tables_read() for one in table.fingerprints]

    def checked(fetch: Callable[[], Any]) -> Any:
        for fingerprint in fingerprints:
            if fingerprint.file.suffix.lower() in PARQUET:
                fingerprint.refuse_if_changed()
        return fetch()

    tables = {name: partial(checked, fetch) for name, fetch in finding.tables.items()}
    return replace(finding, tables=tables)


def gather_details(data: Data, extras: Sequence[Extras], *, in_full: bool) -> Details:
    """Unless it is `in_full`, this runs no query and reads no file."""
    examples = data.examples
    derived = _declared_recipes(data)
    for recognised in reversed(extras):
        derived |= recognised.derivations
    dated = [column for column in examples.features if column in derived][:_MOST_DERIVED]
    shows_rows = in_full and not data.study.private
    features = tuple(
        Feature(
            column.name,
            examples.bins.get(column),
            derived.get(column),
            _dated_rows(data, column) if shows_rows and column in dated else None,
        )
        for column in examples.features
    )
    tables = data.sources.tables_read() if in_full else []
    inputs = dict.fromkeys(one for table in tables for one in _inputs(data, table))
    return Details(features, tuple(inputs), _sides(data, counted=shows_rows), not in_full)


def _declared_recipes(data: Data) -> dict[Column, Text]:
    recipes = {column: spec for column, spec in data.examples.bins.items() if spec.has_recipe}
    if not recipes:
        return {}
    # The aggregates need numpy, which an audit of records alone does not wait for.
    from knowable.tables.recipe_words import describe_declared

    return {column: describe_declared(spec) for column, spec in recipes.items()}


def _sides(data: Data, *, counted: bool) -> tuple[Text, ...]:
    if not (split := data.split):
        return ()
    names = [Name(side.name) if side.external else side.name for side in split.sides]
    if not counted:
        if split.excluded:
            names.append("excluded")
        return tuple(Text("{name}", name=name) for name in names)
    positive = is_positive(data) if data.examples.target else None
    rows = f"{split.rows} JOIN {data.examples.table.numbered} USING (row_no)"
    counts = data.engine.rows(f"""
        SELECT side, COUNT(*), COUNT(CASE WHEN {positive or "FALSE"} THEN 1 END)
        FROM {rows if positive else split.rows} GROUP BY side""")
    sizes = {side: (size, outcomes) for side, size, outcomes in counts}
    says = "{name} ({n:row}, {outcomes} positive)" if positive else "{name} ({n:row})"
    sides = []
    for place, name in enumerate(names):
        size, outcomes = sizes.get(place, (0, 0))
        sides.append(Text(says, name=name, n=size, outcomes=outcomes))
    if split.excluded:
        excluded = data.examples.count - sum(size for size, _ in sizes.values()) - split.unplaced
        sides.append(Text("excluded ({n:row})", n=excluded))
    return tuple(sides)


def _dated_rows(data: Data, column: Column) -> Evidence | None:
    examples = data.examples
    if not examples.time_column:
        return None
    text, moment = examples.table.text(column, category=True), examples.moment
    step = max(1, examples.count // (20 * _ROWS))
    rows = examples.engine.rows(f"""
        SELECT entity, {moment.wall}, {text} FROM {examples.rows}
        WHERE row_no % {step} = 0 AND moment IS NOT NULL AND {text} IS NOT NULL ORDER BY moment, row_no""")
    chosen = dict.fromkeys(rows[at * (len(rows) - 1) // (_ROWS - 1)] for at in range(_ROWS) if rows)

    def dated(at: int) -> Instant | None:
        return moment.show(at, at - rows[0][1], "start")

    cells: list[list[Value]] = [
        [who and Identifier(who), dated(at), Private(value)] for who, at, value in chosen
    ]
    return Evidence("", ["entity", "moment", column.name], cells)


def _inputs(data: Data, table: Table) -> Iterator[Input]:
    digests = [fingerprint.sha256() for fingerprint in table.fingerprints]
    if len(digests) > _MOST_FILES:
        whole = hashlib.sha256(" ".join(digests).encode()).hexdigest()
        yield Input(
            f"{len(digests)} files in {table.files[0].parent.name}",
            f"SHA-256 of their SHA-256s {whole}",
        )
    elif digests:
        yield from (
            Input(file.name, f"SHA-256 {digest}")
            for file, digest in zip(table.files, digests, strict=True)
        )
    elif table.engine.keeps_order and not data.study.private:
        cells = ", ".join(column.sql for column in table.columns)
        total = table.engine.value(f"SELECT SUM(hash({cells})) FROM {table.sql}")
        yield Input(table.label, f"checksum of its rows {total % 2**64:016x}")
    else:
        yield Input(table.label, "not fingerprinted")
