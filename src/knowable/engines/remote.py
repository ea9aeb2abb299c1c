"""The base of read-only engines. They create no table: what they keep becomes a WITH clause."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from decimal import Decimal
from itertools import count
from typing import Any, ClassVar

import pyarrow as pa

from knowable.columns import Column, Kind
from knowable.engines.base import Engine, Relation
from knowable.engines.dialects import quoted, translate
from knowable.errors import InputError

# Shared, so that two audits in one Spark session do not take each other's names.
_NUMBERS = count()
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
        self.bytes_read: int | None = None
        """Counted only by an engine that bills for them."""
        self._clauses: dict[str, tuple[str, frozenset[str]]] = {}
        self._bound: dict[str, Any] = {}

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
        name, kinds = self._name(), [kind_of(field.type) for field in table.schema]
        types = {Kind.INTEGER: pa.int64(), Kind.BOOLEAN: pa.bool_(), Kind.TEXT: pa.string()}
        fields = [(f"c{index}", types.get(kind, pa.float64())) for index, kind in enumerate(kinds)]
        plain = table.rename_columns([name for name, _ in fields]).cast(pa.schema(fields))
        query, self._bound[name] = self._bind(name, plain)
        self._clauses[name] = (query, frozenset())
        return Relation(name, tuple(map(Column, table.column_names, plain.column_names, kinds)))

    def keep(self, query: str) -> str:
        self._clauses[name := self._name()] = translate(query, self.dialect)
        return name

    def arrow(self, query: str) -> pa.Table:
        sql, needed = self.render(query)
        bound = [(name, self._bound[name]) for name in needed if name in self._bound]
        return self._execute(sql, bound)

    def rows(self, query: str) -> list[tuple[Any, ...]]:
        columns = (map(_plain, column.to_pylist()) for column in self.arrow(query).columns)
        return list(zip(*columns, strict=True))

    def named_counts(self, query: str) -> dict[str, int]:
        return {name: int(count) for name, count in self.arrow(query).to_pylist()[0].items()}

    def render(self, query: str) -> tuple[str, list[str]]:
        """The whole statement in this dialect, and the relations that it needs."""
        sql, tables = translate(query, self.dialect)
        needed = list(dict.fromkeys(self._needed(tables)))
        clauses = ",\n".join(self._clause(name) for name in needed)
        return (f"WITH {clauses}\n{sql}" if needed else sql), needed

    def _clause(self, name: str) -> str:
        return f"{name} AS ({self._clauses[name][0]})"

    def _needed(self, tables: frozenset[str]) -> Iterator[str]:
        for name in sorted(tables & self._clauses.keys()):
            yield from self._needed(self._clauses[name][1])
            yield name

    def _attach(self, source: str) -> Relation:
        described, name = self._describe(source), self._name()
        columns, selected = [], []
        for index, (heading, kind) in enumerate(described):
            columns.append(Column(heading, f"c{index}", kind))
            selected.append(f"{self._standard(quoted(heading, self.dialect), kind)} AS c{index}")
        self._clauses[name] = (f"SELECT {', '.join(selected)} FROM {source} AS source", frozenset())
        return Relation(name, tuple(columns))

    @staticmethod
    def _name() -> str:
        return f"knowable_{next(_NUMBERS)}"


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


def as_table(columns: Sequence[tuple[str, Kind]], rows: Sequence[Sequence[Any]]) -> pa.Table:
    """A reply as columns. One with no value in it keeps the type that the engine declared."""
    arrays = []
    for place, (_, kind) in enumerate(columns):
        cells = pa.array([_plain(row[place]) for row in rows])
        arrays.append(cells.cast(_ARROW_TYPES[kind]) if pa.types.is_null(cells.type) else cells)
    return pa.table(arrays, names=[name for name, _ in columns])


def _plain(value: Any) -> Any:
    """A decimal becomes an integer if it is whole and fits in 64 bits, and otherwise a float."""
    if not isinstance(value, Decimal):
        return value
    whole = value.is_finite() and value == int(value) and abs(value) < 2**63
    return int(value) if whole else float(value)
