"""Finds the files that a source names, and hands each to its reader."""

import glob
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path

from knowable.engines import DuckDB, QueryError
from knowable.engines.connections import Connections
from knowable.errors import EmptyError, InputError
from knowable.progress import announce
from knowable.study import Reading
from knowable.study.warehouses import Warehouse
from knowable.tables.files.delimited import OPENERS, read_delimited
from knowable.tables.files.excel import read_excel
from knowable.tables.files.frames import read_arrow_file, read_frame
from knowable.tables.files.stack import stack
from knowable.tables.files.totals import refuse_totals
from knowable.tables.table import Table

_PARQUET = (".parquet", ".pq", ".parq")
_EXCEL = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_ARROW = (".arrow", ".feather", ".ipc", ".arrows")
_TABLES = (*_PARQUET, *_EXCEL, *_ARROW, ".csv", ".tsv", ".tab", ".txt", *OPENERS)
_DOCUMENTS = ("readme", "license", "licence")


def open_table(
    connections: Connections, source: object, reading: Reading, name: str, wanted: Collection[str]
) -> Table:
    """Read a path or a frame. The `wanted` column names help to tell a header from a title."""
    if isinstance(source, Mapping):
        raise InputError(f"{name}: give a path or a data frame, not a mapping.")
    announce(f"Reading {name}")
    engine = connections.local
    try:
        if isinstance(source, Warehouse):
            table = _read_database(connections, source, reading, name)
        elif isinstance(source, Path):
            table = _read_path(engine, source, reading, wanted)
        else:
            table = read_frame(engine, source, reading, name)
        empty = not table.engine.rows(f"SELECT 1 FROM {table.sql} LIMIT 1")
    except (QueryError, OSError, EOFError) as error:
        reason = getattr(error, "strerror", None) or error
        where = source if isinstance(source, Path) else name
        raise InputError(f"Cannot read {where}: {reason}") from error
    if empty:
        raise EmptyError(f"{table.label} is empty: it has column names but no rows.")
    return table


def _read_database(
    connections: Connections, place: Warehouse, reading: Reading, name: str
) -> Table:
    if not (place.table or place.query or place.frame is not None):
        raise InputError(f"{name}: give the source a table or a query.")
    engine, relation = connections.open(place)
    return Table(engine, place.label, relation.sql, relation.columns, reading)


def _read_path(engine: DuckDB, path: Path, reading: Reading, wanted: Collection[str]) -> Table:
    files = _files(path)
    if all(file.suffix.lower() in _PARQUET for file in files):
        # Beside a single file, a parent called `split=train` is no column.
        relation = engine.attach_parquet(files, partitioned=files != [path])
        table = Table(engine, str(path), relation.sql, relation.columns, reading)
    else:
        table = stack([_read_file(engine, file, reading, wanted) for file in files])[0]
    return replace(table, label=str(path), files=tuple(files))


def _read_file(engine: DuckDB, file: Path, reading: Reading, wanted: Collection[str]) -> Table:
    suffix = file.suffix.lower()
    if suffix in _PARQUET:
        return _read_path(engine, file, reading, wanted)
    if suffix in _EXCEL:
        return refuse_totals(read_excel(engine, file, reading, wanted))
    if suffix in _ARROW:
        return read_arrow_file(engine, file, reading)
    return refuse_totals(read_delimited(engine, file, reading, wanted))


def _files(path: Path) -> list[Path]:
    if path.is_dir():
        found = [file for file in _below(path, "**/*") if file.stem.lower() not in _DOCUMENTS]
        if strange := [file for file in found if file.suffix.lower() not in _TABLES]:
            raise InputError(
                f"{path} holds {strange[0].name}, which may or may not be part of the table. "
                f"Choose the files with a glob, such as {path / '*.parquet'}."
            )
    elif path.exists():
        return [path]
    else:
        # The pattern starts after the last real folder, whose own name may hold brackets.
        folder = next(parent for parent in path.parents if parent.is_dir())
        found = _below(folder, str(path.relative_to(folder)))
    if not found:
        raise InputError(f"{path} holds no tables." if path.is_dir() else f"No such file: {path}")
    return found


def _below(folder: Path, pattern: str) -> list[Path]:
    matches = map(Path, glob.glob(pattern, root_dir=folder, recursive=True))  # noqa: PTH207
    return sorted(
        folder / match
        for match in matches
        if (folder / match).is_file() and not _is_bookkeeping(match)
    )


def _is_bookkeeping(file: Path) -> bool:
    """Spark's markers and drafts, and Excel's lock files."""
    markers = (
        "_SUCCESS",
        "_metadata",
        "_common_metadata",
        "_committed",
        "_started",
        "_temporary",
        "~$",
    )
    return any(part.startswith(markers) for part in file.parts)
