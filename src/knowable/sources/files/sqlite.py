"""SQLite files, through Python's own library. The file is only read, and nothing is left beside it."""

import shutil
import sqlite3
import tempfile
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from datetime import date, time, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any

import pyarrow as pa

from knowable.cells import as_column, joined
from knowable.errors import InputError
from knowable.findings import Text
from knowable.sources.files.choosing import choose_table
from knowable.sources.files.edits import Edit
from knowable.sources.files.unpacking import NAME_THE_ENCODING, unpacked
from knowable.study import Reading
from knowable.tables.fingerprints import Fingerprint
from knowable.tables.table import Table

# Rows fetched at a time: few enough to hold as Python objects, and enough that the loop costs little.
_BATCH = 20_000
# The header's byte at this offset is 2 where the database keeps a write-ahead log.
_READ_VERSION = 19


def read_sqlite(
    file: Path, scratch: Path, reading: Reading, wanted: Collection[str]
) -> tuple[pa.Table, tuple[Text, ...]]:
    with _opened(file, scratch, reading.encoding) as database:
        query, _, notes = _query(database, file, reading, wanted)
        cursor = database.execute(query)
        if cursor.description is None:
            raise InputError(f"{file}: the query must be a SELECT.")
        batches = [
            list(map(as_column, zip(*rows, strict=True)))
            for rows in iter(lambda: cursor.fetchmany(_BATCH), [])
        ]
        names = [column[0] for column in cursor.description]
    columns = [joined([batch[place] for batch in batches]) for place in range(len(names))]
    return pa.table(columns, names), notes


def table_names(file: Path, scratch: Path) -> list[str]:
    with _opened(file, scratch, None) as database:
        return list(_columns_by_table(database))


@contextmanager
def _opened(file: Path, scratch: Path, encoding: str | None) -> Iterator[sqlite3.Connection]:
    plain = unpacked(file, scratch).resolve()
    fingerprint = Fingerprint.before_reading(plain)
    log, index = (plain.with_name(plain.name + ending) for ending in ("-wal", "-shm"))
    with plain.open("rb") as stream:
        keeps_log = stream.read(_READ_VERSION + 1)[_READ_VERSION:] == b"\2"
    # Even to read such a database, SQLite makes the log and its index, and leaves them there. With no
    # log, nobody has it open and all rows are in the file. With both, it is shared in the usual way.
    is_at_rest = keeps_log and not log.exists()
    if log.exists() and not index.exists():
        folder = tempfile.mkdtemp(dir=scratch)
        shutil.copyfile(log, Path(folder, log.name))
        plain = shutil.copyfile(plain, Path(folder, plain.name))
    address = f"{plain.as_uri()}?mode=ro&immutable={int(is_at_rest)}"
    try:
        with closing(sqlite3.connect(address, uri=True)) as database:
            database.execute("PRAGMA query_only = ON")
            database.set_authorizer(_refuse_other_files)
            if encoding:
                database.text_factory = lambda text: text.decode(encoding)
            yield database
    except (sqlite3.Error, UnicodeError) as error:
        # The library's own message quotes the cell.
        if isinstance(error, UnicodeError) or str(error).startswith("Could not decode"):
            raise InputError(
                f"{file} holds text that is not {encoding or 'UTF-8'}. {NAME_THE_ENCODING}"
            ) from None
        raise InputError(f"Cannot read {file} as an SQLite database: {error}") from None
    if is_at_rest:
        fingerprint.refuse_if_changed()


def _refuse_other_files(action: int, *_: str | None) -> int:
    """ATTACH and VACUUM INTO create a file, even from a database that is opened read-only."""
    return sqlite3.SQLITE_DENY if action == sqlite3.SQLITE_ATTACH else sqlite3.SQLITE_OK


def _columns_by_table(database: sqlite3.Connection) -> dict[str, list[str]]:
    names = database.execute(r"""SELECT name FROM sqlite_master
        WHERE type IN ('table', 'view') AND name NOT LIKE 'sqlite\_%' ESCAPE '\'""").fetchall()
    columns: dict[str, list[str]] = {}
    for (name,) in names:
        try:
            columns[name] = list(_declared_types(database, name))
        # A view may be broken, and a virtual table may need an extension. Only reading it must fail.
        except sqlite3.OperationalError:
            columns[name] = []
    return columns


def _declared_types(database: sqlite3.Connection, table: str) -> dict[str, str]:
    return {row[1]: row[2] for row in database.execute(f"PRAGMA table_xinfo({_quoted(table)})")}


def _query(
    database: sqlite3.Connection, file: Path, reading: Reading, wanted: Collection[str]
) -> tuple[str, str | None, tuple[Text, ...]]:
    """The query for the rows, the name of their table if they have one, and any note."""
    if reading.query:
        return reading.query, None, ()
    name, notes = choose_table(file, _columns_by_table(database), reading.table, wanted)
    # An index that covers every column would give the rows in its own order.
    return f"SELECT * FROM {_quoted(name)} NOT INDEXED", name, notes


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def write_sqlite(table: Table, edit: Edit, path: Path, scratch: Path) -> None:
    """A database with this one table, in which each cell keeps its own type."""
    (file,) = table.files
    with _opened(file, scratch, table.reading.encoding) as database:
        query, name, _ = _query(database, file, table.reading, table.wanted)
        types = _declared_types(database, name) if name else {}
        rows = database.execute(query).fetchall()
    if len(rows) != table.count:
        raise InputError(f"{file} has changed since it was read. Run the command again.")
    # The engine's name for a column says where it stood, even after a repeated one was left out.
    stored = {one.name: [row[int(one.sql[1:])] for row in rows] for one in table.columns}
    columns = edit.applied_to(stored)
    for added in edit.added.keys() & columns.keys():
        columns[added] = list(map(_storable, columns[added]))
        # A declared type would turn the text 007 into 7, or a rebuilt 2.0 into text.
        types.pop(added, None)
    declared = ", ".join(
        f"{_quoted(one)} {_quoted(types[one]) if types.get(one) else ''}" for one in columns
    )
    target = _quoted(name or "examples")
    try:
        with closing(sqlite3.connect(path)) as copy, copy:
            copy.execute(f"CREATE TABLE {target} ({declared})")
            insert = f"INSERT INTO {target} VALUES ({', '.join('?' * len(columns))})"
            copy.executemany(insert, zip(*columns.values(), strict=True))
    except sqlite3.Error as error:
        raise InputError(f"Cannot write {path.name}: {error}") from None


def _storable(value: Any) -> Any:
    return str(value) if isinstance(value, date | time | timedelta | Decimal) else value
