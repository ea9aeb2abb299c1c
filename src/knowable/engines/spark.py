"""Spark, through temporary views that go when the audit does."""

import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import pyarrow as pa
from pyspark.errors import PySparkException
from pyspark.sql import SparkSession

from knowable.columns import Kind
from knowable.engines.base import Relation, by_type_name
from knowable.engines.dialects import quoted
from knowable.engines.remote import Remote
from knowable.errors import WarehouseError

_KINDS = {
    Kind.TEXT: "string varchar char void",
    Kind.BOOLEAN: "boolean",
    Kind.INTEGER: "tinyint smallint int bigint",
    Kind.DECIMAL: "decimal",
    Kind.FLOAT32: "float",
    Kind.FLOAT64: "double",
    Kind.DATE: "date",
    Kind.NAIVE: "timestamp_ntz",
    Kind.ZONED: "timestamp",
}
_KIND_OF = by_type_name(_KINDS)


class Spark(Remote):
    dialect, stores = "spark", True

    def __init__(self, session: Any) -> None:
        """`session` is a session, or a URL: `spark:` for the active one, a master's, or Connect's."""
        super().__init__()
        with _translated_errors():
            self._session = _connect(session) if isinstance(session, str) else session
        self._views: list[str] = []
        weakref.finalize(self, _drop, self._session, self._views).atexit = False

    def tables(self, schema: str) -> list[str]:
        place = ".".join(quoted(part, self.dialect) for part in schema.split("."))
        with _translated_errors():
            shown = self._session.sql(f"SHOW TABLES{f' IN {place}' if schema else ''}").collect()
        return [row.tableName for row in shown if not (schema and row.isTemporary)]

    def attach_frame(self, frame: Any) -> Relation:
        return self.attach_table([self._view(frame)])

    def keep(self, query: str) -> str:
        with _translated_errors():
            return self._view(self._session.sql(self.render(query)[0]).cache())

    def _execute(self, sql: str, bound: Sequence[tuple[str, Any]]) -> pa.Table:
        with _translated_errors():
            frame = self._session.sql(sql)
            # The columns go by position on the way, since a query may give two the same name.
            positions = [f"c{index}" for index in range(len(frame.columns))]
            return frame.toDF(*positions).toArrow().rename_columns(frame.columns)

    def _describe(self, source: str) -> list[tuple[str, Kind]]:
        with _translated_errors():
            types = self._session.sql(f"SELECT * FROM {source} AS source").dtypes
        return [(name, _KIND_OF.get(kind.partition("(")[0], Kind.OTHER)) for name, kind in types]

    def _bind(self, name: str, table: pa.Table) -> tuple[str, Any]:
        with _translated_errors():
            return f"SELECT * FROM {self._view(self._session.createDataFrame(table))}", None

    def _standard(self, column: str, kind: Kind) -> str:
        if kind is Kind.INTEGER:
            return f"CAST({column} AS BIGINT)"
        return f"CASE WHEN NOT isnan({column}) THEN {column} END" if kind.floating else column

    def _view(self, frame: Any) -> str:
        self._views.append(name := self._name())
        frame.createOrReplaceTempView(name)
        return name


def _connect(url: str) -> Any:
    builder = SparkSession.builder
    if url.startswith("sc://"):
        return builder.remote(url).getOrCreate()
    return (builder.master(url) if url.removeprefix("spark:").strip("/") else builder).getOrCreate()


def _drop(session: Any, views: list[str]) -> None:
    with suppress(WarehouseError), _translated_errors():
        for view in reversed(views):
            session.catalog.dropTempView(view)


@contextmanager
def _translated_errors() -> Iterator[None]:
    from py4j.protocol import Py4JError

    try:
        yield
    except (PySparkException, Py4JError, ConnectionError) as error:
        lines = str(getattr(error, "java_exception", error)).strip().splitlines()
        why = lines[0] if lines else "no answer"
        raise WarehouseError(f"Spark: {why.partition(' Verify the')[0]}") from None
