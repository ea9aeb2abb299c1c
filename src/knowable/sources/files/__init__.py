"""Finds the files that a source names, and hands each to its reader."""

import glob
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatch
from pathlib import Path

from knowable.engines import DuckDB, QueryError
from knowable.engines.connections import Connections
from knowable.errors import EmptyError, InputError
from knowable.progress import announce
from knowable.sources.files.delimited import OPENERS, read_delimited
from knowable.sources.files.stack import stack
from knowable.sources.files.totals import refuse_totals
from knowable.study import Reading
from knowable.study.warehouses import Warehouse
from knowable.tables.fingerprints import Fingerprint
from knowable.tables.table import Table

PARQUET = (".parquet", ".pq", ".parq")
EXCEL = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
ARROW = (".arrow", ".feather", ".ipc", ".arrows")
_TABLES = (*PARQUET, *EXCEL, *ARROW, ".csv", ".tsv", ".tab", ".txt", *OPENERS)
# How the names of Spark's markers and drafts, and of Excel's lock files, begin.
_SPARK_FILES = ("_SUCCESS", "_metadata", "_common_metadata", "_committed", "_started", "_temporary")
_EXCEL_LOCK = "~$"
_DOCUMENTS = ("readme", "license", "licence")


@dataclass(frozen=True)
class Shards:
    """Several files or folders that hold one table."""

    paths: tuple[Path, ...]


def is_table_file(path: Path) -> bool:
    return path.suffix.lower() in _TABLES


def open_table(
    connections: Connections, source: object, reading: Reading, name: str, wanted: Collection[str]
) -> Table:
    """Read a path or a frame. The `wanted` column names help to tell a header from a title."""
    if isinstance(source, Mapping):
        raise InputError(f"{name}: give a path or a data frame, not a mapping.")
    announce(f"Reading {name}")
    try:
        if isinstance(source, Warehouse):
            if not (source.table or source.query or source.frame is not None):
                raise InputError(f"{name}: give the source a table or a query.")
            engine, relation = connections.open(source)
            table = Table.of(engine, source.label, relation, reading)
        elif isinstance(source, Path | Shards):
            paths = source.paths if isinstance(source, Shards) else [source]
            table = _read_paths(connections.local, paths, reading, wanted)
        else:
            # Some readers are imported only when needed, since pyarrow is slow to load.
            from knowable.sources.files.frames import read_frame

            table = read_frame(connections.local, source, reading, name)
        empty = not table.engine.has_rows(table.sql)
    except (QueryError, OSError, EOFError) as error:
        reason = getattr(error, "strerror", None) or error
        where = source if isinstance(source, Path) else name
        raise InputError(f"Cannot read {where}: {reason}") from error
    if empty:
        raise EmptyError(f"{table.label} is empty: it has column names but no rows.")
    return table


def _read_paths(
    engine: DuckDB, paths: Sequence[Path], reading: Reading, wanted: Collection[str]
) -> Table:
    files = [file for path in paths for file in _files(path)]
    label = str(paths[0]) + (f" and {len(paths) - 1} more" if len(paths) > 1 else "")
    fingerprints = tuple(map(Fingerprint.before_reading, files))
    if all(file.suffix.lower() in PARQUET for file in files):
        # Beside a single file, a parent called `split=train` is no column.
        relation = engine.attach_parquet(files, partitioned=files != list(paths))
        table = Table.of(engine, label, relation, reading)
    else:
        table = stack([_read_file(engine, file, reading, wanted) for file in files])[0]
    return replace(table, label=label, files=tuple(files), fingerprints=fingerprints)


def _read_file(engine: DuckDB, file: Path, reading: Reading, wanted: Collection[str]) -> Table:
    suffix = file.suffix.lower()
    if suffix in PARQUET:
        relation = engine.attach_parquet([file], partitioned=False)
        return Table.of(engine, str(file), relation, reading)
    if suffix in EXCEL:
        from knowable.sources.files.excel import read_excel

        return refuse_totals(read_excel(engine, file, reading, wanted))
    if suffix in ARROW:
        from knowable.sources.files.frames import read_arrow_file

        return read_arrow_file(engine, file, reading)
    return refuse_totals(read_delimited(engine, file, reading, wanted))


def _files(path: Path) -> list[Path]:
    files = matching_files(path)
    if path.is_dir() and (unknown := [file for file in files if not is_table_file(file)]):
        raise InputError(
            f"{path} holds {unknown[0].name}, which may or may not be part of the table. "
            f"Choose the files with a glob, such as {path / '*.parquet'}."
        )
    if not files:
        raise InputError(f"{path} holds no tables." if path.is_dir() else f"No such file: {path}")
    return files


def matching_files(path: Path) -> list[Path]:
    """The files that a path, a folder or a pattern stands for."""
    if path.is_dir():
        return [file for file in _below(path, "**/*") if file.stem.lower() not in _DOCUMENTS]
    return [path] if path.exists() else _below(*_as_pattern(path))


def is_read_with(path: Path, file: Path) -> bool:
    """Whether `file`, once written, would be among those that a folder or a pattern stands for."""
    if path.is_dir():
        return file.resolve().is_relative_to(path.resolve())
    folder, pattern = _as_pattern(path)
    if not (glob.has_magic(pattern) and file.resolve().is_relative_to(folder.resolve())):
        return False
    within = file.resolve().relative_to(folder.resolve())
    if "**" in pattern:
        return fnmatch(within.as_posix(), pattern.replace("**/", "*"))
    return within.match(pattern) and len(within.parts) == len(Path(pattern).parts)


def _as_pattern(path: Path) -> tuple[Path, str]:
    """The pattern starts after the last real folder, whose own name may hold brackets."""
    folder = next(parent for parent in path.parents if parent.is_dir())
    return folder, path.relative_to(folder).as_posix()


def _below(folder: Path, pattern: str) -> list[Path]:
    matches = map(Path, glob.glob(pattern, root_dir=folder, recursive=True))  # noqa: PTH207
    paths = [folder / match for match in matches if not _is_bookkeeping(match)]
    return sorted(filter(Path.is_file, paths))


def _is_bookkeeping(file: Path) -> bool:
    return any(part.startswith((*_SPARK_FILES, _EXCEL_LOCK)) for part in file.parts)
