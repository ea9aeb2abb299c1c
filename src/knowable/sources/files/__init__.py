"""Finds the files that a source names, and hands each to its reader."""

import glob
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path

from knowable.engines import QueryError
from knowable.engines.connections import Connections
from knowable.errors import EmptyError, InputError
from knowable.progress import announce
from knowable.sources.files import formats
from knowable.sources.files.formats import is_table_file as is_table_file
from knowable.sources.files.reading import read_files
from knowable.sources.files.repeats import with_distinct_names, without_repeated_headers
from knowable.study import Reading
from knowable.study.warehouses import Warehouse
from knowable.tables.table import Table

PARQUET, EXCEL, ARROW = formats.PARQUET.suffixes, formats.EXCEL.suffixes, formats.ARROW.suffixes
# How the names of Spark's markers and drafts, and of Excel's lock files, begin.
_SPARK_FILES = ("_SUCCESS", "_metadata", "_common_metadata", "_committed", "_started", "_temporary")
_EXCEL_LOCK = "~$"
_SQLITE_LOGS = ("-wal", "-shm", "-journal")
_DOCUMENTS = ("readme", "license", "licence")


@dataclass(frozen=True)
class Shards:
    """Several files or folders that hold one table."""

    paths: tuple[Path, ...]


def open_table(
    connections: Connections, source: object, reading: Reading, name: str, wanted: Collection[str]
) -> Table:
    """Read a path or a frame. The `wanted` column names help to tell a header from a title."""
    if isinstance(source, Mapping):
        raise InputError(f"{name}: give a path or a data frame, not a mapping.")
    if (reading.table or reading.query) and not isinstance(source, Path | Shards):
        raise InputError(
            f"{name}: table and query choose from a file. For a warehouse, put them inside the "
            'source, as in source = { url = "...", table = "..." }.'
        )
    announce(f"Reading {name}")
    try:
        if isinstance(source, Warehouse):
            if not (source.table or source.query or source.frame is not None):
                raise InputError(f"{name}: give the source a table or a query.")
            engine, relation = connections.open(source)
            table = Table.of(engine, source.label, relation, reading)
        elif isinstance(source, Path | Shards):
            paths = source.paths if isinstance(source, Shards) else [source]
            files = [file for path in paths for file in _files(path)]
            table = read_files(connections.local, paths, files, reading, wanted)
        else:
            # Some readers are imported only when needed, since pyarrow is slow to load.
            from knowable.sources.files.frames import read_frame

            table = read_frame(connections.local, source, reading, name)
            table = with_distinct_names(table, wanted, may_change=False)
            table = without_repeated_headers(table, may_change=False)
        empty = not table.engine.has_rows(table.sql)
    except (QueryError, OSError, EOFError) as error:
        reason = getattr(error, "strerror", None) or error
        where = source if isinstance(source, Path) else name
        raise InputError(f"Cannot read {where}: {reason}") from error
    if empty:
        raise EmptyError(f"{table.label} is empty: it has column names but no rows.")
    return table


def _files(path: Path) -> list[Path]:
    files = matching_files(path)
    if path.is_dir() and (unknown := [file for file in files if not is_table_file(file)]):
        if len(unknown) == len(files) and (named := formats.named_format(files[0])):
            raise formats.not_read(files[0], named)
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
    if file.name.endswith(_SQLITE_LOGS):
        return True
    return any(part.startswith((*_SPARK_FILES, _EXCEL_LOCK)) for part in file.parts)
