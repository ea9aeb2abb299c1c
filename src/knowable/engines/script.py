"""An engine whose queries are to be printed. It answers from local stand-ins for the tables."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from knowable.columns import Kind
from knowable.engines.base import QueryError, Relation
from knowable.engines.dialects import quoted, translate
from knowable.engines.duck import run_alone
from knowable.engines.remote import Remote, kind_of, qualified


class Script(Remote):
    dialect, stores, for_any_data = "duckdb", True, True

    def __init__(self, target: str) -> None:
        super().__init__()
        self.target = target
        self._stand_ins: dict[str, pa.Table] = {}
        self._printed: dict[str, str] = {}

    def attach_stand_in(self, rows: pa.Table, source: str) -> Relation:
        """`source` is what the printed queries read in place of `rows`."""
        self._stand_ins[stand_in := f"stand_in_{len(self._stand_ins)}"] = rows
        relation = self._attach(stand_in)
        selected = (f"{qualified(c.name, self.target)} AS {c.sql}" for c in relation.columns)
        self._printed[relation.sql] = f"SELECT {', '.join(selected)} FROM {source} AS source"
        return relation

    def _keep(self, query: str) -> str:
        name = super()._keep(query)
        self._printed[name] = translate(query, self.target)[0]
        return name

    def printed(self, query: str) -> str:
        needed = self.render(query)[1]
        clauses = ",\n".join(f"{name} AS (\n  {self._printed[name]}\n)" for name in needed)
        sql = f"WITH {clauses}\n{translate(query, self.target)[0]}"
        for place, name in enumerate(needed, 1):
            sql = sql.replace(f"{name} AS (\n", f"step_{place} AS (\n")
            sql = sql.replace(quoted(name, self.target), f"step_{place}")
        return sql

    def _execute(self, sql: str, bound: Sequence[tuple[str, Any]]) -> pa.Table:
        return run_alone(sql, self._stand_ins)

    def _describe(self, source: str) -> list[tuple[str, Kind]]:
        return [(field.name, kind_of(field.type)) for field in self._stand_ins[source].schema]

    def _bind(self, name: str, table: pa.Table) -> tuple[str, Any]:
        raise QueryError("Local rows cannot be printed.")

    def _standard(self, column: str, kind: Kind) -> str:
        return column
