"""PostgreSQL, through a connection that needs no right but to read."""

import re
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import psycopg
import pyarrow as pa
import pyarrow.compute as pc

from knowable.columns import Kind
from knowable.engines.base import by_type_name
from knowable.engines.remote import Remote, as_table
from knowable.engines.stopping import stopped
from knowable.errors import WarehouseError

_KINDS = {
    Kind.BOOLEAN: "bool",
    Kind.INTEGER: "int2 int4 int8",
    Kind.DECIMAL: "numeric",
    Kind.FLOAT32: "float4",
    Kind.FLOAT64: "float8",
    Kind.DATE: "date",
    Kind.NAIVE: "timestamp",
    Kind.ZONED: "timestamptz",
}
_KIND_OF = {psycopg.postgres.types[name].oid: kind for name, kind in by_type_name(_KINDS).items()}
_TYPES = {pa.int64(): "bigint", pa.bool_(): "boolean", pa.string(): "text", pa.float64(): "float8"}
# So many rows stay in the processor's cache while they are turned into columns.
_BATCH = 500
_SETTINGS = {
    "TimeZone": "UTC",
    # How dates are sent. The order in which the user's own query reads them stays as it is.
    "DateStyle": "ISO",
    "transaction_read_only": "on",
    "standard_conforming_strings": "on",
    "extra_float_digits": "1",
    # Compiling a long expression takes longer than it saves, and the cohort should hash in memory.
    "jit": "off",
    "work_mem": "64MB",
    # With no statistics on our expressions, the planner would sort all of the records.
    "enable_mergejoin": "off",
    "enable_nestloop": "off",
    "enable_sort": "off",
    # An array has no statistics either. A planner that sees a long one fears that its values repeat,
    # and hashes all of the records instead, in one process. A generic plan does not see it.
    "plan_cache_mode": "force_generic_plan",
}


class Postgres(Remote):
    dialect = "postgres"

    def __init__(self, connection: Any) -> None:
        """`connection` is a URL or an open psycopg connection, which is left as it was."""
        super().__init__()
        if isinstance(connection, str):
            connection = _connect(connection)
            weakref.finalize(self, connection.close)
        self._connection = connection

    def tables(self, schema: str) -> list[str]:
        # The catalogue, since the information schema hides what the role may not read.
        query = """SELECT relname FROM pg_catalog.pg_class JOIN pg_catalog.pg_namespace AS n
            ON n.oid = relnamespace WHERE nspname = $1 AND relkind IN ('r', 'v', 'm', 'p', 'f')"""
        with self._cursor() as cursor:
            return [name for (name,) in cursor.execute(query, [schema or "public"])]

    def computed_once(self, rows: str) -> str:
        # The planner pastes a column's expression into each use of it, but not across an OFFSET.
        return f"(SELECT * FROM {rows} OFFSET 0)"

    def key_of_a_whole_pass(self, integer: str) -> str:
        # It takes the cohort for ten people, and so would not group in its workers. Without the
        # column's statistics it expects a twentieth of the records to match.
        return f"({integer} + 0)"

    def join_of_a_whole_pass(self, records: str, cohort: str) -> str:
        # USING takes its column from the left. Grouping by that of the records, the planner would
        # expect as many groups as rows, and send every row to one process.
        return f"{cohort} JOIN {records}"

    def _execute(self, sql: str, bound: Sequence[tuple[str, Any]]) -> pa.Table:
        values: list[str] = []
        for name, arrays in bound:
            for index, array in enumerate(arrays):
                values.append(array)
                sql = sql.replace(f"${name}_{index}$", f"${len(values)}")
        with self._cursor() as cursor:
            cursor.execute(sql, values, prepare=False)
            return as_table(_columns(cursor), iter(lambda: cursor.fetchmany(_BATCH), []))

    def _describe(self, source: str) -> list[tuple[str, Kind]]:
        with self._cursor() as cursor:
            cursor.execute(f"SELECT * FROM {source} AS source LIMIT 0")
            return _columns(cursor)

    def _bind(self, name: str, table: pa.Table) -> tuple[str, Any]:
        arrays, selected = [], []
        for index, field in enumerate(table.schema):
            arrays.append(f"CAST(${name}_{index}$ AS {_TYPES[field.type]}[])")
            is_text = field.type == pa.string()
            selected.append(f'{field.name} COLLATE "C" AS {field.name}' if is_text else field.name)
        rows = f"unnest({', '.join(arrays)}) AS local({', '.join(table.column_names)})"
        return f"SELECT {', '.join(selected)} FROM {rows}", list(map(_array_text, table.columns))

    def _standard(self, column: str, kind: Kind) -> str:
        if kind is Kind.TEXT:
            # Byte order, as on every other engine.
            return f'CAST({column} AS text) COLLATE "C"'
        if kind.temporal:
            # Infinity is no time, and so counts as a missing one.
            return f"CASE WHEN isfinite({column}) THEN {column} END"
        return f"NULLIF({column}, 'NaN')" if kind.floating or kind is Kind.DECIMAL else column

    def _clause(self, name: str) -> str:
        sql, reads = self._clauses[name]
        # A source that is used twice would otherwise be copied whole, with all of its columns.
        return f"{name} AS {'' if reads else 'NOT MATERIALIZED '}({sql})"

    @contextmanager
    def _cursor(self) -> Iterator[psycopg.RawCursor[Any]]:
        settings = [f"set_config('{key}', '{value}', true)" for key, value in _SETTINGS.items()]
        try:
            with (
                self._connection.transaction(force_rollback=True),
                psycopg.RawCursor(self._connection, row_factory=psycopg.rows.tuple_row) as cursor,
            ):
                cursor.execute(f"SELECT {', '.join(settings)}")
                yield cursor
        except psycopg.Error as error:
            why = error.diag.message_primary or str(error).splitlines()[0]
            if self._connection.closed or self._connection.broken:
                raise stopped(f"PostgreSQL: the connection was lost: {why}.") from None
            # Such as a time limit, a full disk, or a replica that cancels a query to catch up.
            if isinstance(error, psycopg.OperationalError):
                raise stopped(f"PostgreSQL: {why}.") from None
            raise WarehouseError(f"PostgreSQL: {why}.") from None


def _columns(cursor: psycopg.RawCursor[Any]) -> list[tuple[str, Kind]]:
    fields = cursor.description or ()
    return [(field.name, _KIND_OF.get(field.type_code, Kind.TEXT)) for field in fields]


def _connect(url: str) -> psycopg.Connection[Any]:
    try:
        options = psycopg.conninfo.conninfo_to_dict(re.sub(r"^postgresql\+\w+", "postgresql", url))
    except psycopg.Error:
        # Its message quotes the URL, password and all.
        advice = "Write postgresql://user@host/database."
        raise WarehouseError(f"PostgreSQL: the url is not valid. {advice}") from None
    try:
        settings: dict[str, Any] = {"connect_timeout": 10, **options}
        return psycopg.connect(**settings, autocommit=True)
    except psycopg.Error as error:
        why = str(error).splitlines()[0]
        # An @ in a password spills the rest of it into the host's name.
        secret = url.partition("://")[2].rpartition("@")[0].partition(":")[2]
        for part in filter(None, [str(options.get("password") or ""), *re.split("[@/:]", secret)]):
            why = why.replace(part, "***")
        raise WarehouseError(f"PostgreSQL: cannot connect: {why}.") from None


def _array_text(cells: pa.ChunkedArray) -> str:
    """An array in PostgreSQL's text form, made once and without a Python object for each cell."""
    text = cells.cast(pa.string())
    if cells.type == pa.string():
        escaped = pc.replace_substring_regex(text, r'(["\\])', r"\\\1")
        text = pc.binary_join_element_wise('"', escaped, '"', "")
    whole = pa.ListArray.from_arrays([0, len(text)], text.fill_null("NULL").combine_chunks())
    return "{" + str(pc.binary_join(whole, ",")[0].as_py()) + "}"
