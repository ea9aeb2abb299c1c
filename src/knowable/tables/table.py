"""A source whose columns can be found by name."""

import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from knowable.engines import Column, Engine, Kind, Relation, double, literal
from knowable.errors import InputError, suggest
from knowable.findings import Text
from knowable.study import Reading
from knowable.tables.fingerprints import Fingerprint
from knowable.tables.missing_values import MISSING, NO_VALUE, NaQuoting, columns_with_na_code

if TYPE_CHECKING:
    import pyarrow as pa
    from numpy.typing import ArrayLike

ValueLabels = Mapping[str, Mapping[float, str]]
"""For each column of codes, by its name, what its codes stand for."""


def fold_name(name: str) -> str:
    """A column's name without its letter case and spacing."""
    return re.sub(r"[\s_]+", "_", unicodedata.normalize("NFKC", name).strip().casefold())


@dataclass(frozen=True, eq=False)
class Table:
    engine: Engine
    label: str
    """What messages call it: the path, or the name of a frame."""
    sql: str
    columns: tuple[Column, ...]
    reading: Reading
    delimiter: str | None = None
    files: tuple[Path, ...] = ()
    fingerprints: tuple[Fingerprint, ...] = ()
    notes: tuple[Text, ...] = ()
    partial: frozenset[Column] = frozenset()
    """Columns that some of its files lack."""
    na_quoting: NaQuoting = NaQuoting.UNKNOWN
    side_of_file: str | None = None
    """Where each side of a split came as a file of its own: SQL for the name of a row's side."""
    value_labels: ValueLabels = field(default_factory=dict)
    worded: ValueLabels = field(default_factory=dict)
    """Like `value_labels`, for the columns in which the labels have taken the codes' place."""
    format: str | None = None
    """The name of its files' format, if they have the same."""
    wanted: tuple[str, ...] = ()
    """The column names by which it was found in its file, and is found again to be copied."""
    _na_codes: dict[Column, bool] = field(default_factory=dict, init=False, repr=False)
    """For each column that has been looked at, whether `NA` is a value in it."""

    @staticmethod
    def of(engine: Engine, label: str, relation: Relation, reading: Reading) -> "Table":
        """The table for a relation that was just attached to `engine`."""
        return Table(engine, label, relation.sql, relation.columns, reading)

    def copied_to(self, engine: Engine) -> "Table":
        """The same rows in another engine, in the order of their numbers."""
        if engine is self.engine:
            return self
        selected = ", ".join(column.sql for column in self.columns)
        rows = self.engine.arrow(f"SELECT {selected} FROM {self.in_order}")
        relation = engine.attach_arrow(rows.rename_columns([c.name for c in self.columns]))
        return replace(self, engine=engine, sql=relation.sql, columns=relation.columns)

    def any_row(self, condition: str) -> bool:
        return self.engine.has_rows(f"{self.sql} WHERE {condition}")

    def aggregate(self, sql: str, where: str = "TRUE") -> Any:
        """The value of one aggregate, such as `MAX(c0)`, over the rows that meet `where`."""
        return self.engine.value(f"SELECT {sql} FROM {self.sql} WHERE {where}")

    def find(self, name: str) -> Column | None:
        """The column of exactly this name, or else the only one that differs in case or spacing."""
        matches = [column for column in self.columns if column.name == name]
        if not matches:
            matches = [other for other in self.columns if fold_name(other.name) == fold_name(name)]
        if len(matches) > 1:
            names = ", ".join(repr(column.name) for column in matches)
            raise InputError(f"{self.label}: {name!r} could mean any of {names}. Rename one.")
        return matches[0] if matches else None

    def column(self, name: str, key: str) -> Column:
        """The column that the study's `key` names."""
        if column := self.find(name):
            return column
        hint = suggest(name, (column.name for column in self.columns))
        if self.delimiter and len(self.columns) == 1:
            hint += " It was read as one column. If it has several, set delimiter (--delimiter)."
        raise InputError(f"{self.label} has no column {name!r} (given as {key}). {hint}")

    def text(self, column: Column, *, category: bool = False) -> str:
        """SQL for the column as tidy text, with NULL for every spelling of a missing value."""
        if column.kind is not Kind.TEXT:
            return f"CAST({column.sql} AS VARCHAR)"
        missing = self.reading.missing
        if missing is None:
            missing = MISSING if category else (*MISSING, *NO_VALUE)
            if self._na_is_a_code(column):
                missing = tuple(word for word in missing if word != "NA")
        tidy = f"tidy({column.sql})"
        listed = ", ".join(map(literal, ("", *missing)))
        return f"CASE WHEN {tidy} NOT IN ({listed}) THEN {tidy} END"

    def as_written(self, column: Column) -> str:
        """SQL for the column as tidy text, in which no word stands for a missing value."""
        if column.kind.numeric and (labels := self.value_labels.get(column.name)):
            cases = (f"WHEN {double(code)} THEN {literal(label)}" for code, label in labels.items())
            return f"CASE {column.sql} {' '.join(cases)} ELSE {self.text(column)} END"
        return f"NULLIF(tidy({column.sql}), '')" if column.kind is Kind.TEXT else self.text(column)

    def _na_is_a_code(self, column: Column) -> bool:
        if column not in self._na_codes:
            # One look serves all columns of a file. A warehouse may charge for each that is read.
            asked = self.columns if self.engine.keeps_order else [column]
            texts = [other for other in (*asked, column) if other.kind is Kind.TEXT]
            verdicts = columns_with_na_code(self.engine, self.sql, texts, self.na_quoting)
            self._na_codes.update(verdicts)
        return self._na_codes[column]

    def place(self, column: Column) -> str:
        return f"{self.label}, column {column.name!r}"

    @property
    def numbered(self) -> str:
        """The relation with `row_no`, which counts its rows from 1."""
        order = ""
        if not self.engine.keeps_order:
            order = "ORDER BY " + ", ".join(c.sql for c in self.columns if c.kind is not Kind.OTHER)
        return f"(SELECT ROW_NUMBER() OVER ({order}) AS row_no, * FROM {self.sql})"

    @property
    def in_order(self) -> str:
        """What follows FROM where rows must come in order. Even an IN among the columns can shuffle them."""
        return f"{self.numbered} ORDER BY row_no"

    def at(self, places: str, last: int) -> str:
        """Like `in_order`, for the rows whose positions from 0 a query gives. `last` is the highest."""
        rows = (
            self.engine.positioned(self.sql)
            or f"(SELECT row_no - 1 AS place, * FROM {self.numbered})"
        )
        return f"{rows} WHERE place <= {last} AND place IN ({places}) ORDER BY place"

    @cached_property
    def count(self) -> int:
        return self.engine.count(self.sql)

    def take(self, rows: "ArrayLike") -> "pa.Table":
        """The whole rows at these positions, counted from 0, or where this mask is true."""
        import pyarrow as pa

        whole, chosen = self.fetch(f"FROM {self.in_order}"), pa.array(rows, from_pandas=True)
        if pa.types.is_boolean(chosen.type):
            return whole.filter(chosen)
        return whole.take(chosen.cast(pa.int64()))

    def fetch(self, clauses: str) -> "pa.Table":
        """Whole rows under their own names, given the clauses from FROM onwards."""
        # The engine's own type for a duration is one that no file can hold.
        durations = [column for column in self.columns if column.kind is Kind.DURATION]
        micros = {one: f"micros_of_duration({one.sql}) AS {one.sql}" for one in durations}
        selected = ", ".join(micros.get(column, column.sql) for column in self.columns)
        rows = self.engine.arrow(f"SELECT {selected} {clauses}")
        for place in map(self.columns.index, durations):
            rows = rows.set_column(place, "", rows[place].cast("duration[us]"))
        names: list[str] = []
        for column in self.columns:
            names.append(f"{column.name}_{column.sql}" if column.name in names else column.name)
        return rows.rename_columns(names)
