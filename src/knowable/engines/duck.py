"""The in-process engine, which also reads local files."""

import glob
import itertools
import os
import shutil
import tempfile
import threading
import weakref
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import duckdb

from knowable.columns import MOST_COLUMNS, Column, Kind
from knowable.engines.base import Engine, QueryError, Relation, by_type_name, literal

if TYPE_CHECKING:
    import pyarrow as pa

PRINTABLE = {
    **{f"micros_of_{kind}": "epoch_us({0})" for kind in ("date", "naive", "zoned", "duration")},
    "wall_clock": "epoch_us(timezone({1}, make_timestamptz({0})))",
    "utc_of": "epoch_us(timezone({1}, make_timestamp({0})))",
    "months_later": "epoch_us(make_timestamp({0}) + to_months({1}))",
    "tidy": r"nfc_normalize(regexp_replace({0}, '^[\pZ\pC]+|[\pZ\pC]+$', '', 'g'))",
}
"""The functions that printed queries use too. There they are written out, and here they are macros."""

_FUNCTIONS = {
    **{f"{name}(t)": PRINTABLE[name].format("t") for name in PRINTABLE if "micros" in name},
    **{f"{name}(t, z)": PRINTABLE[name].format("t", "z") for name in ("wall_clock", "utc_of")},
    "months_later(t, n)": PRINTABLE["months_later"].format("t", "n"),
    "date_of(n)": "DATE '1970-01-01' + CAST(n AS INTEGER)",
    "parse_time(t, formats)": "epoch_us(try_strptime(t, formats))",
    # Printable ASCII with no space at either end is the usual case, and needs no work.
    "tidy(t)": f"""CASE WHEN t >= '!' AND strlen(t) = length(t) AND t[-1] >= '!' THEN t
        ELSE {PRINTABLE["tidy"].format("t")} END""",
    "fingerprint(x)": "hash(x)",
    "monthday(n)": "day(make_timestamp(n))",
    "earliest(t, v)": "(MIN({at_time: t, held: v}) FILTER (WHERE v IS NOT NULL)).held",
    "latest(t, v)": "(MAX({at_time: t, held: v}) FILTER (WHERE v IS NOT NULL)).held",
}

# A text file this wide and this large is copied to Parquet in the scratch folder. DuckDB would load it
# into a table on one thread, and then spill most of it.
_WIDE_COLUMNS, _LARGE_BYTES = 40, 200_000_000
# Row groups of this many cells keep each thread's buffer near 50 MB.
_CELLS_IN_ROW_GROUP = 3_000_000
# DuckDB writes rows in order on a further thread only if a quarter of its limit gives each thread 4 MB
# for each column. It uses far less, so the limit is raised for that copy, to allow a few threads.
_MEGABYTES_PER_COLUMN = 4 * 4 * 4
_OFFLINE = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}

_KINDS = {
    Kind.TEXT: 'VARCHAR ENUM UUID "NULL"',
    Kind.BOOLEAN: "BOOLEAN",
    Kind.INTEGER: "TINYINT SMALLINT INTEGER BIGINT UTINYINT USMALLINT UINTEGER",
    Kind.DECIMAL: "DECIMAL UBIGINT HUGEINT UHUGEINT",
    Kind.FLOAT32: "FLOAT",
    Kind.FLOAT64: "DOUBLE",
    Kind.DURATION: "INTERVAL",
    Kind.DATE: "DATE",
    Kind.NAIVE: "TIMESTAMP TIMESTAMP_S TIMESTAMP_MS TIMESTAMP_NS",
    Kind.ZONED: "TIMESTAMPTZ TIMESTAMPTZ_NS",
}
_KIND_OF = by_type_name(_KINDS)


@dataclass
class _Session:
    connection: duckdb.DuckDBPyConnection
    registered: int = 0
    """How many of the engine's Arrow tables it knows."""


class DuckDB(Engine):
    keeps_order = stores = sweeps = True

    def __init__(self) -> None:
        self.scratch = Path(tempfile.mkdtemp(prefix="knowable-"))
        # Past this, work spills to disk. Each thread needs some room of its own.
        self._megabytes = max(1500, 250 * (os.cpu_count() or 1))
        limits = {
            "memory_limit": f"{self._megabytes}MB",
            "temp_directory": str(self.scratch / "spill"),
        }
        config: dict[str, Any] = {**_OFFLINE, **limits, "python_enable_replacements": False}
        self._database = duckdb.connect(config=config)
        # Findings fetch their rows on demand, so the engine lasts as long as any of them.
        weakref.finalize(self, _close, self._database, self.scratch)
        self._databases: dict[Path, str] = {}
        self._names = map("relation_{}".format, itertools.count())
        self._arrow_tables: list[tuple[str, pa.Table]] = []
        self._positioned: dict[str, str] = {}
        self._sessions: dict[int, _Session] = {}
        for signature, body in _FUNCTIONS.items():
            self._run(f"CREATE MACRO {signature} AS {body}")

    @property
    def _connection(self) -> duckdb.DuckDBPyConnection:
        """Each thread has its own, so that two can query at once."""
        thread = threading.get_ident()
        if thread not in self._sessions:
            self._sessions[thread] = _Session(self._database.cursor())
            _configure(self._sessions[thread].connection)
        session = self._sessions[thread]
        # An Arrow table is known only to the connections that have registered it.
        for name, table in self._arrow_tables[session.registered :]:
            session.registered += 1
            session.connection.register(name, table)
        return session.connection

    def positioned(self, relation: str) -> str | None:
        return self._positioned.get(relation)

    def rows(self, query: str) -> list[tuple[Any, ...]]:
        with _translated_errors():
            return self._connection.execute(query).fetchall()

    def named_counts(self, query: str) -> dict[str, int]:
        counts = self.row(query)
        names = [column[0] for column in self._connection.description]
        return dict(zip(names, map(int, counts), strict=True))

    def arrow(self, query: str) -> "pa.Table":
        with _translated_errors():
            return self._connection.sql(query).to_arrow_table()

    def keep(self, query: str) -> str:
        name = next(self._names)
        self._run(f"CREATE TABLE {name} AS {query}")
        return name

    def attach_arrow(self, table: "pa.Table") -> Relation:
        name = next(self._names)
        self._arrow_tables.append((name, table.rename_columns(_placeholders(table.num_columns))))
        return self._view(name, table.column_names, _zones(table.schema))

    def attach_parquet(self, files: Sequence[Path], *, partitioned: bool) -> Relation:
        listed = ", ".join(map(_exact_path, files))
        options = "hive_types_autocast = false" if partitioned else "hive_partitioning = false"
        scan = f"read_parquet([{listed}], union_by_name = true, {options})"
        names, types, *_ = zip(*self.rows(f"DESCRIBE FROM {scan}"), strict=True)
        is_one_file = len(files) == 1 and "file_row_number" not in map(str.lower, names)
        position = "file_row_number" if is_one_file else None
        # DuckDB forgets a column's zone, and renames `pid` to `pid_1` when it follows `PID`.
        # It also reads a duration as a plain BIGINT.
        may_differ = "BIGINT" in types or Kind.ZONED in map(_kind, types)
        may_differ = may_differ and b"ARROW:schema" in self.parquet_notes(files[0])
        if not (may_differ or any(name.endswith("_1") for name in names)):
            return self._view(scan, names, {}, position)
        from pyarrow.parquet import read_schema

        schema = read_schema(files[0])
        if units := _duration_units(schema):
            if any(_duration_units(read_schema(file)) != units for file in files[1:]):
                raise QueryError("the files do not all hold their durations in the same unit.")
            scan = _with_durations(scan, [units.get(name) for name in schema.names], len(names))
            position = None
        return self._view(scan, [*schema.names, *names[len(schema) :]], _zones(schema), position)

    def parquet_notes(self, file: Path) -> dict[bytes, bytes]:
        """What the file's writer noted beside the columns. Reading them here spares loading pyarrow."""
        return dict(self.rows(f"SELECT key, value FROM parquet_kv_metadata({_exact_path(file)})"))

    def attach_delimited(
        self, file: Path, names: Sequence[str], delimiter: str, quote: str, *, padded: bool = False
    ) -> Relation:
        """Load the rows of a UTF-8 file with no header, as text. Nothing is guessed."""
        columns = _placeholders(len(names))
        types = ", ".join(f"{column}: 'VARCHAR'" for column in columns)
        rows = f"""
            FROM read_csv({_exact_path(file)}, columns = {{{types}}}, delim = {literal(delimiter)},
                quote = {literal(quote)}, escape = {literal(quote)}, header = false, comment = '',
                auto_detect = false, strict_mode = true, hive_partitioning = false,
                null_padding = {padded}, parallel = {not padded})
            WHERE COALESCE({", ".join(columns)}) IS NOT NULL"""
        if len(names) >= _WIDE_COLUMNS and file.stat().st_size >= _LARGE_BYTES:
            return self._view(self._as_parquet(rows, len(names)), names, {}, "file_row_number")
        return self._view(self.keep(rows), names, {}, "rowid")

    def _as_parquet(self, query: str, width: int) -> str:
        """Like `keep`, for a large result of text."""
        copy = self.scratch / f"{next(self._names)}.parquet"
        self._run(f"SET memory_limit = '{self._megabytes + _MEGABYTES_PER_COLUMN * width}MB'")
        try:
            self._run(f"""COPY ({query}) TO {literal(str(copy))} (COMPRESSION lz4,
                DICTIONARY_SIZE_LIMIT 0, ROW_GROUP_SIZE {_CELLS_IN_ROW_GROUP // width})""")
        finally:
            self._run(f"SET memory_limit = '{self._megabytes}MB'")
        return f"read_parquet({_exact_path(copy)}, hive_partitioning = false)"

    def attach_database(self, database: Any, name: Sequence[str], query: str | None) -> Relation:
        """A table or a query of a DuckDB file, or of the user's own connection."""
        table = ".".join('"' + part.replace('"', '""') + '"' for part in name)
        if query or not isinstance(database, Path):
            with _translated_errors(), _borrowed(database) as connection:
                return self.attach_arrow(connection.sql(query or f"FROM {table}").to_arrow_table())
        if database not in self._databases:
            alias = next(self._names)
            self._run(f"ATTACH {literal(str(database))} AS {alias} (READ_ONLY)")
            self._databases[database] = alias
        scan = f"{self._databases[database]}.{table}"
        return self._view(scan, [name for name, *_ in self.rows(f"DESCRIBE FROM {scan}")], {})

    def tables_in(self, database: Any, schema: str) -> list[str]:
        query = "SELECT table_name FROM information_schema.tables WHERE table_schema = ?"
        with _translated_errors(), _borrowed(database) as connection:
            return [name for (name,) in connection.execute(query, [schema or "main"]).fetchall()]

    def _view(
        self, scan: str, names: Sequence[str], zones: dict[str, str], position: str | None = None
    ) -> Relation:
        """`position` is the hidden column that counts the rows of `scan` from 0, if it has one."""
        aliased = f"{scan} AS source({', '.join(_placeholders(len(names)))})"
        columns, selected = [], []
        described = self.rows(f"DESCRIBE FROM {aliased}")
        for name, (sql, stored, *_) in zip(names, described, strict=True):
            columns.append(Column(name, sql, _kind(stored), zones.get(name)))
            selected.append(f"{_standard(sql, stored)} AS {sql}")
        view = next(self._names)
        self._run(f"CREATE VIEW {view} AS SELECT {', '.join(selected)} FROM {aliased}")
        if position:
            counted = f"SELECT {position} AS place, {', '.join(selected)} FROM {aliased}"
            self._positioned[view] = f"({counted})"
        return Relation(view, tuple(columns))

    def _run(self, statement: str) -> None:
        self.rows(statement)


def _borrowed(database: Any) -> AbstractContextManager[Any]:
    if isinstance(database, Path):
        return duckdb.connect(database, read_only=True, config=dict(_OFFLINE))
    return nullcontext(database)


def _kind(stored: str) -> Kind:
    if stored.endswith("]"):
        return Kind.OTHER
    return _KIND_OF.get(stored.partition("(")[0].replace(" WITH TIME ZONE", "TZ"), Kind.OTHER)


def _standard(column: str, stored: str) -> str:
    """The column in the one type of its kind, and with NULL for NaN."""
    if stored in ("TIMESTAMP_NS", "TIMESTAMPTZ_NS"):
        # A cast would round, and could carry 23:59:59.999999999 into the next day.
        nanos = f"epoch_ns(CAST({column} AS TIMESTAMP_NS))"
        make = "make_timestamptz" if "TZ" in stored else "make_timestamp"
        return f"{make}(({nanos} - ({nanos} % 1000 + 1000) % 1000) // 1000)"
    if _kind(stored).floating:
        return f"CASE WHEN NOT isnan({column}) THEN {column} END"
    return f"CAST({column} AS VARCHAR)" if _kind(stored) is Kind.TEXT else column


def _placeholders(count: int) -> list[str]:
    if count > MOST_COLUMNS:
        raise QueryError(f"it has {count:,} columns, and the limit is {MOST_COLUMNS:,}.")
    return [f"c{position}" for position in range(count)]


def _exact_path(file: Path) -> str:
    return literal(glob.escape(str(file.absolute())))


def _duration_units(schema: "pa.Schema") -> dict[str, str]:
    import pyarrow as pa

    return {field.name: field.type.unit for field in schema if pa.types.is_duration(field.type)}


def _with_durations(scan: str, units: Sequence[str | None], width: int) -> str:
    """`units` has that of each column that counts a duration, and None for the others."""
    columns = _placeholders(width)
    to_micros = {"s": "* 1000000", "ms": "* 1000", "us": "", "ns": "// 1000"}
    replaced = ", ".join(
        f"to_microseconds({column} {to_micros[unit]}) AS {column}"
        for column, unit in zip(columns, units, strict=False)
        if unit
    )
    return f"(SELECT * REPLACE ({replaced}) FROM {scan} AS stored({', '.join(columns)}))"


def _zones(schema: "pa.Schema") -> dict[str, str]:
    return {field.name: field.type.tz for field in schema if getattr(field.type, "tz", None)}


@contextmanager
def _translated_errors() -> Iterator[None]:
    try:
        yield
    except duckdb.Error as error:
        raise QueryError(str(error).splitlines()[0]) from error
    except RuntimeError as error:
        # This is how DuckDB passes on Ctrl-C.
        if str(error) == "Query interrupted":
            raise KeyboardInterrupt from None
        raise


def _close(connection: duckdb.DuckDBPyConnection, scratch: Path) -> None:
    connection.close()
    shutil.rmtree(scratch, ignore_errors=True)


def run_alone(query: str, tables: "Mapping[str, pa.Table]") -> "pa.Table":
    """The result of the user's own SQL, which can read `tables` and nothing else."""
    config: dict[str, Any] = {"enable_external_access": False, "python_enable_replacements": False}
    with _translated_errors(), duckdb.connect(config=_OFFLINE | config) as connection:
        _configure(connection)
        for name, table in tables.items():
            connection.register(name, table)
        if (result := connection.sql(query)) is None:
            raise QueryError("The last statement must be a query.")
        return result.to_arrow_table()


def _configure(connection: duckdb.DuckDBPyConnection) -> None:
    connection.execute("SET TimeZone = 'UTC'")
    # Its progress bar prints to stdout. In Jupyter without ipywidgets it is off, and may not be set.
    if connection.execute("SELECT current_setting('enable_progress_bar')").fetchall()[0][0]:
        connection.execute("SET enable_progress_bar = false")
