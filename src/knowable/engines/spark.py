"""Spark, through temporary views that go when the audit does."""

import re
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any
from uuid import uuid4

import pyarrow as pa
from pyspark.errors import PySparkException
from pyspark.sql import SparkSession

from knowable.columns import Kind
from knowable.engines.base import Relation, by_type_name
from knowable.engines.dialects import quoted
from knowable.engines.remote import Remote
from knowable.engines.stopping import StoppedError, stopped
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
# How the classic client and Connect's say that the session or its server has gone.
_GONE = re.compile(
    "stopped SparkContext|SparkContext (was|has been) shut ?down|StatusCode.UNAVAILABLE|RETRIES_EXCEEDED"
    "|NO_ACTIVE_SESSION|INVALID_HANDLE.SESSION|INACTIVITY_TIMEOUT|OPERATION_CANCELED"
)


class Spark(Remote):
    dialect = "spark"

    def __init__(self, session: Any) -> None:
        """`session` is a session, or a URL: `spark:` for the active one, a master's, or Connect's."""
        super().__init__()
        self._session = _connect(session) if isinstance(session, str) else session
        self.stores = _can_cache(self._session)
        self._views: list[str] = []
        weakref.finalize(self, _drop, self._session, self._views).atexit = False

    def tables(self, schema: str) -> list[str]:
        place = ".".join(quoted(part, self.dialect) for part in schema.split("."))
        with _translated_errors():
            shown = self._session.sql(f"SHOW TABLES{f' IN {place}' if schema else ''}").collect()
        return [row.tableName for row in shown if not (schema and row.isTemporary)]

    def attach_frame(self, frame: Any) -> Relation:
        with _translated_errors():
            view = self._view(frame)
        return self.attach_table([view])

    def _keep(self, query: str) -> str:
        if not self.stores:
            return super()._keep(query)
        with _translated_errors():
            return self._view(self._session.sql(self.render(query)[0]), cached=True)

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

    def _view(self, frame: Any, *, cached: bool = False) -> str:
        name, frame = self._name(), _our_own(frame)
        frame.createOrReplaceTempView(name)
        self._views.append(name)
        if cached:
            frame.cache()
        return name


def _our_own(frame: Any) -> Any:
    """The same rows under a plan that nobody else has. Dropping a view uncaches all that share its plan."""
    token = uuid4().hex
    return frame.where(f"'{token}' = '{token}'")


def _can_cache(session: Any) -> bool:
    """Some services refuse to, such as Databricks' serverless compute."""
    try:
        with _translated_errors():
            _our_own(session.range(1)).cache().unpersist()
    except StoppedError:
        raise
    except WarehouseError:
        return False
    return True


def _connect(url: str) -> Any:
    builder = SparkSession.builder
    try:
        with _translated_errors():
            if url.startswith("sc://"):
                return builder.remote(url).getOrCreate()
            has_master = url.removeprefix("spark:").strip("/")
            return (builder.master(url) if has_master else builder).getOrCreate()
    except WarehouseError as error:
        # Connect's url carries its token after a semicolon, and a refusal may quote any part.
        why = str(error).replace(url, "the url")
        for parameter in filter(None, url.split(";")[1:]):
            why = why.replace(parameter, "***")
        raise WarehouseError(why) from None


def _drop(session: Any, views: list[str]) -> None:
    # A session that has stopped took its views with it.
    with suppress(PySparkException, *_java_errors(), ConnectionError):
        for view in reversed(views):
            session.catalog.dropTempView(view)


def _java_errors() -> tuple[type[Exception], ...]:
    try:
        from py4j.protocol import Py4JError
    except ImportError:
        # A client of Spark Connect may come without it.
        return ()
    return (Py4JError,)


@contextmanager
def _translated_errors() -> Iterator[None]:
    failures: tuple[type[Exception], ...] = (PySparkException, ConnectionError, *_java_errors())
    try:
        yield
    except failures as error:
        said = str(getattr(error, "java_exception", error)).strip()
        why = said.splitlines()[0].partition(" Verify the")[0] if said else "no answer"
        is_cut_off = isinstance(error, ConnectionError) or "Network" in type(error).__name__
        if is_cut_off or _GONE.search(said):
            raise stopped(f"Spark: the session was lost: {why}") from None
        raise WarehouseError(f"Spark: {why}") from None
