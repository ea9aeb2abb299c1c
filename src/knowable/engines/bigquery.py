"""BigQuery. Each query has a dry run first, and all of a command's share one limit on bytes billed.

The service puts every query's result in a hidden table, which only its author can read and which goes
after about a day. That is where `keep` stores, so it needs no right to write.
"""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import pyarrow as pa
from google.api_core.exceptions import (
    GoogleAPIError,
    NotFound,
    RetryError,
    ServerError,
    TooManyRequests,
)
from google.auth.exceptions import GoogleAuthError
from google.cloud import bigquery

from knowable.columns import Kind
from knowable.engines.base import Relation, by_type_name
from knowable.engines.billing import RAISE_THE_LIMIT, Bill, billed_for, in_gigabytes
from knowable.engines.dialects import quoted, translate
from knowable.engines.remote import Remote, as_table
from knowable.engines.stopping import stopped
from knowable.errors import WarehouseError
from knowable.progress import announce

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
# The service takes requests of 10 MB. This leaves room for the query, and for escaping each quote.
_LARGEST_UPLOAD = 4_000_000
_OVER_THE_LIMIT = "bytesBilledLimitExceeded"
_HIDDEN_TABLE = re.compile(r"[:.]_\w+\.anon")
_OTHER_LIMITS = {"quotaExceeded", "rateLimitExceeded"}


class BigQuery(Remote):
    dialect, stores = "bigquery", True
    bill: Bill

    def __init__(self, client: Any, bill: Bill) -> None:
        """`client` is a client, or a URL that may name the project to bill."""
        super().__init__()
        if isinstance(client, str):
            with _translated_errors():
                client = bigquery.Client(client.partition(":")[2].strip("/") or None)
        self._client, self.bill = client, bill
        self._location: str | None = None
        self._unstored: set[str] = set()
        self._sources: dict[str, str | None] = {}
        """Each source's relation, with the name of its table unless it is a query."""

    def tables(self, schema: str) -> list[str]:
        with _translated_errors():
            return [table.table_id for table in self._client.list_tables(schema)]

    def attach_table(self, name: Sequence[str]) -> Relation:
        relation = super().attach_table(name)
        self._sources[relation.sql] = ".".join(name)
        return relation

    def attach_query(self, query: str) -> Relation:
        relation = super().attach_query(query)
        self._sources[relation.sql] = None
        return relation

    def has_rows(self, rows: str) -> bool:
        """Opening a source is free. A view or a query is taken to have rows, since a look is billed."""
        if rows not in self._sources:
            return super().has_rows(rows)
        table = self._plain_table(rows)
        return not table or bool(table.num_rows or table.streaming_buffer)

    def will_read_often(self, relation: str) -> None:
        """A view or a query is billed for all that lies under it, so it is stored the first time."""
        if relation in self._sources and not self._plain_table(relation):
            del self._sources[relation]
            self._unstored.add(relation)

    def _plain_table(self, source: str) -> Any:
        """What the service knows of the source, unless it is a view, a query or external."""
        if not (name := self._sources[source]):
            return None
        with _translated_errors():
            table = self._client.get_table(name)
        return table if table.table_type == "TABLE" else None

    def cost(self, query: str) -> int:
        """What the query would bill with nothing stored, by a dry run."""
        sql, needed = self.render(query)
        unsent = [
            bigquery.ScalarQueryParameter(n, "STRING", "[]") for n in needed if n in self._bound
        ]
        return self._predicted(sql, unsent)

    def _prepare(self, query: str) -> None:
        # Nothing is sent or stored until a query reads it.
        for name in dict.fromkeys(self._needed(translate(query, self.dialect)[1])):
            if name in self._bound:
                self._upload(name)
            elif name in self._unstored:
                self._store(name, self.render(f"SELECT * FROM {name}")[0])
                self._unstored.remove(name)

    def _keep(self, query: str) -> str:
        self._unstored.add(name := super()._keep(query))
        return name

    def _store(self, name: str, sql: str) -> None:
        self._clauses[name] = (_result_of(self._run(sql)), frozenset())

    def _upload(self, name: str) -> None:
        """These queries read no table, and so are free."""
        pieces = []
        for piece in self._bound[name]:
            parameter = bigquery.ScalarQueryParameter(name, "STRING", piece)
            job = self._start(self._clauses[name][0], [parameter], billed_for(0, 0))
            pieces.append(_result_of(job))
        if len(pieces) > 1:
            # Or each later query would be billed for every piece as a table.
            self._store(name, " UNION ALL ".join(pieces))
        else:
            self._clauses[name] = (pieces[0], frozenset())
        del self._bound[name]

    def _execute(self, sql: str, bound: Sequence[tuple[str, Any]]) -> pa.Table:
        job = self._run(sql)
        with _translated_errors():
            result = job.result()
            return as_table(_columns(result.schema), [list(map(tuple, result))])

    def _run(self, sql: str) -> Any:
        return self._start(sql, [], self._predicted(sql, []))

    def _start(self, sql: str, parameters: list[Any], predicted: int) -> Any:
        """The finished job."""
        bill = self.bill
        amounts = f"{in_gigabytes(predicted)}, after {in_gigabytes(bill.spent)} so far"
        if predicted > bill.left:
            raise stopped(
                f"BigQuery: the next query would bill {amounts}, and the limit is "
                f"{in_gigabytes(bill.limit)}. {RAISE_THE_LIMIT} to go on."
            )
        announce(f"BigQuery: billing {amounts}")
        # A dry run may report 0 for an external or a protected table, so the service has the last word.
        config = bigquery.QueryJobConfig(
            query_parameters=parameters, maximum_bytes_billed=bill.left
        )
        with _translated_errors():
            # A query that names no table would run in the default location, far from the sources.
            location = self._location if parameters else None
            job = self._client.query(sql, job_config=config, location=location)
            job.result(max_results=0)
        billed = job.total_bytes_billed
        if billed is None:
            # It is hidden for a table with row-level security.
            billed = 0 if job.cache_hit else predicted
        bill.spent += billed
        return job

    def _predicted(self, sql: str, parameters: list[Any]) -> int:
        job = self._dry_run(sql, parameters)
        return billed_for(job.total_bytes_processed or 0, len(job.referenced_tables))

    def _describe(self, source: str) -> list[tuple[str, Kind]]:
        job = self._dry_run(f"SELECT * FROM {source} AS source", [])
        self._location = self._location or job.location
        return _columns(job.schema)

    def _bind(self, name: str, table: pa.Table) -> tuple[str, Any]:
        # As JSON, since an array parameter cannot hold NULL; and numbers as text, to keep their digits.
        cells = (
            f"CAST(JSON_VALUE(line, '$[{index}]') AS {_TYPES[field.type]}) AS {field.name}"
            for index, field in enumerate(table.schema)
        )
        query = f"SELECT {', '.join(cells)} FROM UNNEST(JSON_QUERY_ARRAY(@{name})) AS line"
        return query, _in_pieces(table)

    def _standard(self, column: str, kind: Kind) -> str:
        return f"IF(IS_NAN({column}), NULL, {column})" if kind.floating else column

    def _dry_run(self, sql: str, parameters: list[Any]) -> Any:
        config = bigquery.QueryJobConfig(
            dry_run=True, use_query_cache=False, query_parameters=parameters
        )
        with _translated_errors():
            return self._client.query(sql, job_config=config)


def _in_pieces(table: pa.Table) -> list[str]:
    """The rows as JSON arrays, each of which fits in a request."""
    rows = zip(*(column.cast(pa.string()).to_pylist() for column in table.columns), strict=True)
    whole = json.dumps(list(rows), separators=(",", ":"))
    if len(whole) <= _LARGEST_UPLOAD or len(table) == 1:
        return [whole]
    # One more than would just do, since some rows are longer than others.
    size = -(-len(table) // (len(whole) // _LARGEST_UPLOAD + 2))
    starts = range(0, len(table), size)
    return [piece for start in starts for piece in _in_pieces(table.slice(start, size))]


def _result_of(job: Any) -> str:
    table = job.destination
    parts = (table.project, table.dataset_id, table.table_id)
    return f"SELECT * FROM {'.'.join(quoted(part, BigQuery.dialect) for part in parts)}"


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
        said = str(getattr(error, "message", None) or error).strip() or type(error).__name__
        why = f"BigQuery: {said.splitlines()[0]}"
        details = getattr(error, "errors", None) or ()
        reasons = {detail.get("reason") for detail in details if isinstance(detail, dict)}
        if _OVER_THE_LIMIT in reasons:
            raise stopped(f"{why} {RAISE_THE_LIMIT} to go on.") from None
        is_cut_off = isinstance(error, OSError | RetryError | ServerError | TooManyRequests)
        if isinstance(error, NotFound) and _HIDDEN_TABLE.search(said):
            raise stopped("BigQuery: a stored result has expired. Run the audit again.") from None
        if is_cut_off or reasons & _OTHER_LIMITS:
            raise stopped(why) from None
        raise WarehouseError(why) from None
