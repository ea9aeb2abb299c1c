"""Gathers what a write-up needs beyond the findings."""

import hashlib
from collections.abc import Collection, Iterator

from knowable.engines import Column
from knowable.findings import Evidence, Identifier, Instant, Name, Private, Text, Value
from knowable.findings.details import Details, Feature, Input
from knowable.sources.files import PARQUET
from knowable.tables import Data
from knowable.tables.table import Table

_ROWS, _MOST_FILES, _MOST_DERIVED = 3, 20, 50


def details(data: Data, ran: Collection[str]) -> Details:
    """`ran` are the checks that were not skipped, whose work can be drawn on."""
    for table in data.tables_read:
        # Text was copied as it was read. Parquet is read anew for each picture.
        if any(file.suffix.lower() in PARQUET for file in table.files):
            table.refuse_if_changed()
    derived = dict(_derivations(data, ran))
    shown = (
        []
        if data.study.private
        else [c for c in data.examples.features if c in derived][:_MOST_DERIVED]
    )
    features = []
    for column in data.examples.features:
        spec = data.examples.bins.get(column)
        features.append(
            Feature(
                column.name,
                spec.bin if spec else "",
                spec.why if spec else None,
                spec.stands_for if spec else None,
                derived.get(column),
                _dated_rows(data, column) if column in shown else None,
            )
        )
    inputs = dict.fromkeys(one for table in data.tables_read for one in _inputs(data, table))
    return Details(tuple(features), tuple(inputs), tuple(_sides(data)))


def _sides(data: Data) -> Iterator[Text]:
    if not (split := data.split):
        return
    sizes = dict(data.engine.rows(f"SELECT side, COUNT(*) FROM {split.rows} GROUP BY side"))
    named = {side.name: sizes.get(place, 0) for place, side in enumerate(split.sides)}
    if split.excluded:
        named["excluded"] = data.examples.count - sum(sizes.values()) - split.unplaced
    for name, rows in named.items():
        yield Text("{name}" if data.study.private else "{name} ({n:row})", name=name, n=rows)


def _derivations(data: Data, ran: Collection[str]) -> Iterator[tuple[Column, Text]]:
    for column, spec in data.examples.bins.items():
        if spec.from_:
            yield column, Text("the {how} of {source}", how=spec.aggregate, source=Name(spec.from_))
    if "future-derived" in ran:
        from knowable.checks.columns.future_derived.features import formulas

        yield from ((formula.column, formula.says) for formula in formulas(data))
    if "late-feature" in ran:
        from knowable.checks.timing.late_feature.outcomes import recognise

        yield from ((one.feature.column, one.in_words) for one in recognise(data))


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
