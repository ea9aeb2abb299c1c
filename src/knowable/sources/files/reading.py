"""Hands each file to the reader of its format."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

from knowable.engines import DuckDB
from knowable.errors import InputError
from knowable.findings import Text
from knowable.sources.files import formats
from knowable.sources.files.choosing import choose_table
from knowable.sources.files.delimited import read_delimited
from knowable.sources.files.formats import Format
from knowable.sources.files.repeats import with_distinct_names, without_repeated_headers
from knowable.sources.files.stack import stack
from knowable.sources.files.totals import refuse_totals
from knowable.sources.files.unpacking import DAMAGED, unpacked
from knowable.study import Reading
from knowable.tables.fingerprints import Fingerprint
from knowable.tables.table import Table, ValueLabels

_DATABASES = (formats.SQLITE, formats.DUCKDB)


def read_files(
    engine: DuckDB,
    paths: Sequence[Path],
    files: Sequence[Path],
    reading: Reading,
    wanted: Collection[str],
) -> Table:
    """`files` are those that the `paths` stand for."""
    label = str(paths[0]) + (f" and {len(paths) - 1} more" if len(paths) > 1 else "")
    fingerprints = tuple(map(Fingerprint.before_reading, files))
    try:
        found = [_format_of(file, reading) for file in files]
        if set(found) == {formats.PARQUET}:
            # Beside a single file, a parent called `split=train` is no column.
            table = _read_parquet(engine, files, reading, partitioned=list(files) != list(paths))
        else:
            pairs = zip(files, found, strict=True)
            table = stack([_read_file(engine, *pair, reading, wanted) for pair in pairs])[0]
    except DAMAGED as error:
        raise InputError(f"Cannot read {label}: it is damaged. {error}") from None
    return replace(
        table, label=label, files=tuple(files), fingerprints=fingerprints, wanted=tuple(wanted)
    )


def _format_of(file: Path, reading: Reading) -> Format:
    found = formats.recognise(file, reading)
    if reading.query and found not in _DATABASES:
        raise InputError(
            f"{file} is {found.name}, and query (--query) is for an SQLite or a DuckDB file."
        )
    if reading.table and found not in (*_DATABASES, formats.JSON):
        hint = " Choose a sheet with sheet (--sheet)." if found is formats.EXCEL else ""
        raise InputError(
            f"{file} is {found.name}, and table (--table) is for a database or JSON.{hint}"
        )
    return found


def _read_file(
    engine: DuckDB, file: Path, found: Format, reading: Reading, wanted: Collection[str]
) -> Table:
    # Some readers are imported only when needed, since pyarrow is slow to load.
    if found is formats.TEXT:
        table = read_delimited(engine, file, reading, wanted)
    elif found is formats.EXCEL:
        from knowable.sources.files.excel import read_excel

        table = read_excel(engine, file, reading, wanted)
    elif found is formats.PARQUET:
        return _read_parquet(engine, [file], reading, partitioned=False)
    elif found is formats.DUCKDB:
        return _read_duckdb(engine, file, reading, wanted)
    else:
        table = _read_typed(engine, file, found, reading, wanted)
    is_text = found in (formats.TEXT, formats.EXCEL)
    table = without_repeated_headers(table, may_change=is_text)
    table = with_distinct_names(table, wanted, may_change=found is not formats.ARROW)
    return replace(refuse_totals(table) if is_text else table, format=found.name)


def _read_typed(
    engine: DuckDB, file: Path, found: Format, reading: Reading, wanted: Collection[str]
) -> Table:
    from knowable.sources.files.frames import attach, read_arrow_file
    from knowable.sources.files.json_tables import read_json
    from knowable.sources.files.sqlite import read_sqlite
    from knowable.sources.files.statistical import read_statistical

    if found is formats.ARROW:
        return read_arrow_file(engine, file, reading)
    labels: ValueLabels = {}
    worded: ValueLabels = {}
    if found is formats.JSON:
        rows, notes = read_json(file, reading, wanted)
    elif found is formats.SQLITE:
        rows, notes = read_sqlite(file, engine.scratch, reading, wanted)
    else:
        rows, notes, labels, worded = read_statistical(file, engine.scratch, found, reading, wanted)
    table = attach(engine, rows, reading, str(file))
    return replace(table, notes=notes, value_labels=labels, worded=worded)


def _read_parquet(
    engine: DuckDB, files: Sequence[Path], reading: Reading, *, partitioned: bool
) -> Table:
    plain = [unpacked(file, engine.scratch) for file in files]
    table = Table.of(
        engine, str(files[0]), engine.attach_parquet(plain, partitioned=partitioned), reading
    )
    table = without_repeated_headers(table, may_change=False)
    # The engine sees a pandas period as a plain number, and only pandas' own notes say what it is.
    if b"period[" not in engine.parquet_notes(plain[0]).get(b"pandas", b""):
        return table
    from pyarrow.parquet import read_schema

    from knowable.sources.files.frames import attach

    rows = table.fetch(f"FROM {table.sql}").replace_schema_metadata(read_schema(plain[0]).metadata)
    with_periods = attach(engine, rows, reading, table.label)
    pairs = zip(with_periods.columns, table.columns, strict=True)
    return replace(with_periods, columns=tuple(replace(new, zone=old.zone) for new, old in pairs))


def _read_duckdb(engine: DuckDB, file: Path, reading: Reading, wanted: Collection[str]) -> Table:
    plain = unpacked(file, engine.scratch)
    name = reading.table or ""
    notes: tuple[Text, ...] = ()
    if not (name or reading.query):
        columns = {
            table: [column.name for column in engine.attach_database(plain, [table], None).columns]
            for table in engine.tables_in(plain, "")
        }
        name, notes = choose_table(file, columns, None, wanted)
    relation = engine.attach_database(plain, name.split("."), reading.query)
    table = Table.of(engine, str(file), relation, reading)
    table = without_repeated_headers(table, may_change=False)
    return replace(table, notes=notes, format=formats.DUCKDB.name)
