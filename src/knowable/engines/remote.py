"""The base of read-only engines. Each relation is a WITH clause, unless the engine can store it."""

import hashlib
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from decimal import Decimal
from itertools import count
from operator import itemgetter
from typing import Any, ClassVar

import pyarrow as pa

from knowable.columns import Column, Kind
from knowable.engines.base import Engine, Relation
from knowable.engines.dialects import quoted, translate
from knowable.engines.stopping import StoppedError, stopped
from knowable.errors import InputError

# Shared, so that two audits in one Spark session do not take each other's names.
_NUMBERS = count()
# Several checks ask the same questions, so the latest answers are remembered, up to this many bytes.
# That is a few columns of a large cohort. Counts are small, and are all remembered.
_MOST_REMEMBERED, _SMALL_ANSWER = 16_000_000, 50_000
# Up to this many rows take a few seconds to send with each query. More are computed anew instead.
_MOST_HELD = 1_000_000
_SENT_AS = {Kind.INTEGER: pa.int64(), Kind.BOOLEAN: pa.bool_(), Kind.TEXT: pa.string()}
_ARROW_TYPES = {
    Kind.TEXT: pa.string(),
    Kind.BOOLEAN: pa.bool_(),
    Kind.INTEGER: pa.int64(),
    # The decimals of our queries are sums of counts.
    Kind.DECIMAL: pa.int64(),
    Kind.FLOAT32: pa.float64(),
    Kind.FLOAT64: pa.float64(),
    Kind.DATE: pa.date32(),
    Kind.NAIVE: pa.timestamp("us"),
    Kind.ZONED: pa.timestamp("us", "UTC"),
    Kind.OTHER: pa.string(),
}


class Remote(Engine):
    dialect: ClassVar[str]

    def __init__(self) -> None:
        self._clauses: dict[str, tuple[str, frozenset[str]]] = {}
        self._bound: dict[str, Any] = {}
        self._sent: dict[bytes, str] = {}
        self._kept: dict[str, str] = {}
        self._brought: dict[tuple[Engine | None, str], str] = {}
        self._answers: dict[str, pa.Table] = {}
        self._large_answers: dict[str, int] = {}
        self._why_stopped: str | None = None

    @abstractmethod
    def _execute(self, sql: str, bound: Sequence[tuple[str, Any]]) -> pa.Table:
        """Run SQL in this dialect, with the values of the relations that were attached."""

    @abstractmethod
    def _describe(self, source: str) -> list[tuple[str, Kind]]:
        """The columns of `source`, which is SQL that can follow FROM."""

    @abstractmethod
    def _bind(self, name: str, table: pa.Table) -> tuple[str, Any]:
        """A query for local rows with the columns c0, c1..., and the value to bind for it."""

    @abstractmethod
    def _standard(self, column: str, kind: Kind) -> str:
        """The column in the one type of its kind, and with NULL for NaN."""

    def tables(self, schema: str) -> list[str]:
        raise InputError("This source cannot list its tables.")

    def attach_table(self, name: Sequence[str]) -> Relation:
        return self._attach(".".join(quoted(part, self.dialect) for part in name))

    def attach_query(self, query: str) -> Relation:
        return self._attach(f"({query.strip().removesuffix(';')}\n)")

    def attach_arrow(self, table: pa.Table) -> Relation:
        kinds = [kind_of(field.type) for field in table.schema]
        fields = [(f"c{at}", _SENT_AS.get(kind, pa.float64())) for at, kind in enumerate(kinds)]
        plain = table.rename_columns([name for name, _ in fields]).cast(pa.schema(fields))
        # The same rows are one relation, however many sources and checks ask for them.
        if (digest := _digest(plain)) not in self._sent:
            name = self._name()
            query, self._bound[name] = self._bind(name, plain)
            self._clauses[name], self._sent[digest] = (query, frozenset()), name
        columns = map(Column, table.column_names, plain.column_names, kinds)
        return Relation(self._sent[digest], tuple(columns))

    def keep(self, query: str) -> str:
        if query not in self._kept:
            with self._until_stopped():
                self._kept[query] = self._keep(query)
        return self._kept[query]

    def bring(self, origin: Engine, query: str) -> str:
        key = (None if origin is self else origin, query)
        if key not in self._brought:
            is_held = origin is self and not self.stores
            self._brought[key] = self._hold(query) if is_held else super().bring(origin, query)
        return self._brought[key]

    def arrow(self, query: str) -> pa.Table:
        if query in self._answers:
            return self._answers[query]
        with self._until_stopped():
            self._prepare(query)
            sql, needed = self.render(query)
            bound = [(name, self._bound[name]) for name in needed if name in self._bound]
            answer = self._execute(sql, bound)
        self._remember(query, answer)
        return answer

    def rows(self, query: str) -> list[tuple[Any, ...]]:
        return list(zip(*map(_as_list, self.arrow(query).columns), strict=True))

    def named_counts(self, query: str) -> dict[str, int]:
        return {name: int(count) for name, count in self.arrow(query).to_pylist()[0].items()}

    def render(self, query: str) -> tuple[str, list[str]]:
        """The whole statement in this dialect, and the relations that it needs."""
        sql, tables = translate(query, self.dialect)
        needed = list(dict.fromkeys(self._needed(tables)))
        clauses = ",\n".join(self._clause(name) for name in needed)
        return (f"WITH {clauses}\n{sql}" if needed else sql), needed

    @contextmanager
    def _until_stopped(self) -> Iterator[None]:
        """Once the engine has stopped, nothing more is asked of it."""
        if self._why_stopped:
            raise stopped(self._why_stopped)
        try:
            yield
        except StoppedError as stop:
            self._why_stopped = str(stop)
            raise

    def _remember(self, query: str, answer: pa.Table) -> None:
        self._answers[query] = answer
        if (size := answer.nbytes) > _SMALL_ANSWER:
            self._large_answers[query] = size
            while sum(self._large_answers.values()) > _MOST_REMEMBERED:
                oldest = next(iter(self._large_answers))
                del self._large_answers[oldest], self._answers[oldest]

    def _prepare(self, query: str) -> None:
        """Make ready the relations that the query reads."""

    def _keep(self, query: str) -> str:
        self._clauses[name := self._name()] = translate(query, self.dialect)
        return name

    def _hold(self, query: str) -> str:
        """In place of storing: fetch the rows once, and send them back with each query.

        The planner then knows their number too, and can share them between its workers.
        """
        rows = self.arrow(f"SELECT * FROM ({query}) LIMIT {_MOST_HELD + 1}")
        can_be_sent = set(rows.schema.types) <= {*_SENT_AS.values(), pa.float64()}
        if can_be_sent and len(rows) <= _MOST_HELD:
            return self.attach_named(rows)
        return self.keep(query)

    def _clause(self, name: str) -> str:
        return f"{name} AS ({self._clauses[name][0]})"

    def _needed(self, tables: frozenset[str]) -> Iterator[str]:
        # In the order in which they were made. As text, number 1000 would come before 999.
        for name in sorted(tables & self._clauses.keys(), key=lambda name: (len(name), name)):
            yield from self._needed(self._clauses[name][1])
            yield name

    def _attach(self, source: str) -> Relation:
        described, name = self._describe(source), self._name()
        columns, selected = [], []
        for index, (heading, kind) in enumerate(described):
            columns.append(Column(heading, f"c{index}", kind))
            selected.append(f"{self._standard(qualified(heading, self.dialect), kind)} AS c{index}")
        self._clauses[name] = (f"SELECT {', '.join(selected)} FROM {source} AS source", frozenset())
        return Relation(name, tuple(columns))

    @staticmethod
    def _name() -> str:
        return f"knowable_{next(_NUMBERS)}"


def qualified(column: str, dialect: str) -> str:
    """A user's column. On its own, one named `source` would mean the whole row in BigQuery."""
    return f"source.{quoted(column, dialect)}"


def _digest(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table.combine_chunks())
    return hashlib.sha256(sink.getvalue()).digest()


def kind_of(stored: pa.DataType) -> Kind:
    if pa.types.is_timestamp(stored):
        return Kind.ZONED if stored.tz else Kind.NAIVE
    tests = {
        Kind.INTEGER: pa.types.is_integer,
        Kind.BOOLEAN: pa.types.is_boolean,
        Kind.FLOAT64: pa.types.is_floating,
        Kind.DECIMAL: pa.types.is_decimal,
        Kind.DATE: pa.types.is_date,
        Kind.OTHER: pa.types.is_nested,
    }
    return next((kind for kind, test in tests.items() if test(stored)), Kind.TEXT)


def as_table(
    columns: Sequence[tuple[str, Kind]], batches: Iterable[Sequence[Sequence[Any]]]
) -> pa.Table:
    """A reply's rows as columns. One with no value in it keeps the type that the engine declared."""
    by_column: list[list[Any]] = [[] for _ in columns]
    for rows in batches:
        for place, values in enumerate(by_column):
            values.extend(map(itemgetter(place), rows))
    arrays = []
    for values, (_, kind) in zip(by_column, columns, strict=True):
        cells = pa.array(list(map(_plain, values)) if kind is Kind.DECIMAL else values)
        arrays.append(cells.cast(_ARROW_TYPES[kind]) if pa.types.is_null(cells.type) else cells)
    return pa.table(arrays, names=[name for name, _ in columns])


def _as_list(cells: pa.ChunkedArray) -> list[Any]:
    values: list[Any] = cells.to_pylist()
    return list(map(_plain, values)) if pa.types.is_decimal(cells.type) else values


def _plain(value: Any) -> Any:
    """A decimal becomes an integer if it is whole and fits in 64 bits, and otherwise a float."""
    if not isinstance(value, Decimal):
        return value
    whole = value.is_finite() and value == int(value) and abs(value) < 2**63
    return int(value) if whole else float(value)
