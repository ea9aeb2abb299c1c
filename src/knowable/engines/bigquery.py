"""BigQuery. Each query has a dry run first, and all of an audit's share one limit on bytes."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import pyarrow as pa
from google.api_core.exceptions import GoogleAPIError
from google.auth.exceptions import GoogleAuthError
from google.cloud import bigquery

from knowable.columns import Kind
from knowable.engines.base import by_type_name
from knowable.engines.remote import Remote, as_table
from knowable.errors import WarehouseError
from knowable.progress import announce

GIGABYTE = 10**9
_KINDS = {
    Kind.TEXT: "STRING",
    Kind.BOOLEAN: "BOOLEAN BOOL",
    Kind.INTEGER: "INTEGER INT64",
    Kind.DECIMAL: "NUMERIC BIGNUMERIC",
    Kind.FLOAT64: "FLOAT FLOAT64",
    Kind.DATE: "DATE",
    Kind.NAIVE: "DATETIME",
    Kind.ZONED: "TIMESTAMP",
}
_KIND_OF = by_type_name(_KINDS)
_TYPES = {pa.int64(): "INT64", pa.bool_(): "BOOL", pa.string(): "STRING", pa.float64(): "FLOAT64"}
# The service takes requests of 10 MB. This leaves room for the query itself.
_LARGEST_UPLOAD = 8_000_000
# It bills at least 10 MB for each table in a query, so a lower ceiling than this (20 tables)
# could refuse a query that reads next to nothing.
_LEAST_BILLED = 200 * 2**20


class BigQuery(Remote):
    dialect = "bigquery"
    bytes_read: int

    def __init__(self, client: Any, max_gigabytes: float) -> None:
        """`client` is a client, or a URL that may name the project to bill."""
        super().__init__()
        if isinstance(client, str):
            with _translated_errors():
                client = bigquery.Client(client.partition(":")[2].strip("/") or None)
        self._client, self._limit, self.bytes_read = client, int(max_gigabytes * GIGABYTE), 0

    def tables(self, schema: str) -> list[str]:
        with _translated_errors():
            return [table.table_id for table in self._client.list_tables(schema)]

    def _execute(self, sql: str, bound: Sequence[tuple[str, Any]]) -> pa.Table:
        if sum(len(rows) for _, rows in bound) > _LARGEST_UPLOAD:
            raise WarehouseError(
                "BigQuery: the local cohort is too large to send. Put it in a table."
            )
        parameters = [bigquery.ScalarQueryParameter(name, "STRING", rows) for name, rows in bound]
        size = self._dry_run(sql, parameters).total_bytes_processed or 0
        amounts = f"{size / GIGABYTE:,.2f} GB, after {self.bytes_read / GIGABYTE:,.2f} GB"
        if self.bytes_read + size > self._limit:
            raise WarehouseError(
                f"BigQuery: the next query would read {amounts} so far, and the limit is "
                f"{self._limit / GIGABYTE:,g} GB. Raise max_gigabytes (--max-gigabytes) to go on."
            )
        announce(f"BigQuery: reading {amounts}")
        ceiling = max(self._limit - self.bytes_read, _LEAST_BILLED)
        self.bytes_read += size
        config = bigquery.QueryJobConfig(query_parameters=parameters, maximum_bytes_billed=ceiling)
        with _translated_errors():
            result = self._client.query(sql, job_config=config).result()
            return as_table(_columns(result.schema), [tuple(row) for row in result])

    def _describe(self, source: str) -> list[tuple[str, Kind]]:
        return _columns(self._dry_run(f"SELECT * FROM {source} AS source", []).schema)

    def _bind(self, name: str, table: pa.Table) -> tuple[str, Any]:
        # As JSON, since an array parameter cannot hold NULL; and numbers as text, to keep their digits.
        cells = (
            f"CAST(JSON_VALUE(line, '$[{index}]') AS {_TYPES[field.type]}) AS {field.name}"
            for index, field in enumerate(table.schema)
        )
        rows = zip(*(column.cast(pa.string()).to_pylist() for column in table.columns), strict=True)
        query = f"SELECT {', '.join(cells)} FROM UNNEST(JSON_QUERY_ARRAY(@{name})) AS line"
        return query, json.dumps(list(rows), separators=(",", ":"))

    def _standard(self, column: str, kind: Kind) -> str:
        return f"IF(IS_NAN({column}), NULL, {column})" if kind.floating else column

    def _dry_run(self, sql: str, parameters: list[Any]) -> Any:
        config = bigquery.QueryJobConfig(
            dry_run=True, use_query_cache=False, query_parameters=parameters
        )
        with _translated_errors():
            return self._client.query(sql, job_config=config)


def _columns(schema: Sequence[Any]) -> list[tuple[str, Kind]]:
    return [
        (f.name, Kind.OTHER if f.mode == "REPEATED" else _KIND_OF.get(f.field_type, Kind.OTHER))
        for f in schema
    ]


@contextmanager
def _translated_errors() -> Iterator[None]:
    try:
        yield
    except (GoogleAPIError, GoogleAuthError, OSError) as error:
        why = str(getattr(error, "message", None) or error).splitlines()[0]
        raise WarehouseError(f"BigQuery: {why}") from None
