"""Takes columns, the target and the units out of the engine, as arrays."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from knowable.engines import Column, Kind, double, literal
from knowable.errors import InputError
from knowable.stats.several_targets import Several
from knowable.stats.survival import Survival
from knowable.stats.targets import Target, recognise_target
from knowable.stats.variables import Floats, Ints, Variable
from knowable.tables import Data
from knowable.tables.column_types import Typed, settle_value
from knowable.tables.data import once
from knowable.tables.elements import Element
from knowable.tables.positive import positive_of

# With fewer different values, a column of phrases is a list of categories and not free text.
_FEWEST_PROSE_VALUES = 30
# Free text seldom repeats. Values that each fill more rows than this, on average, are categories.
_MOST_ROWS_PER_PROSE_VALUE = 20
# Up to this many cells, which take about 50 MB as numbers, the features are kept in memory.
_MOST_CELLS_HELD = 6_000_000
# They are fetched so many at a time, since the engine needs several times their memory to order them.
_CELLS_AT_ONCE = 500_000
# From this many columns, merely planning a query takes long: over a second for 5,000. So such a table
# is read in few queries, and more of it is kept.
_VERY_WIDE = 1000
_MOST_CELLS_HELD_IF_WIDE = 30_000_000
# Each thread that reads a Parquet file holds a page of every column that it is asked for, however few
# rows are wanted. A page may have this many rows, and this many cells keep a thread near 150 MB.
_ROWS_IN_A_PAGE = 125_000
_CELLS_IN_PAGES = 8_000_000


@once
def typed(data: Data, column: Column) -> Typed:
    if isinstance(column, Element) and column.kind.numeric:
        return Typed(column, "number", column.sql)
    return settle_value(data.examples, column, data.study.moment.zone)


def load(data: Data, columns: Sequence[Column], rows: Ints | None = None) -> list[Variable]:
    """The values of `columns` at the ascending positions `rows`, or on every row."""
    if not columns:
        return []
    settled = [typed(data, column) for column in columns]
    if rows is not None and len(rows) == data.examples.count:
        rows = None
    # A check that wants a column or two must not wait for all the others.
    wants_most = 2 * len(columns) > len(data.examples.features)
    held = hold_features(data) if wants_most or data.has_measured(hold_features) else {}
    fetched = _fetch(data, [value for value in settled if value.column not in held], rows)

    def cells(column: Column) -> pa.ChunkedArray:
        if column in fetched:
            return fetched[column]
        return held[column] if rows is None else held[column].take(rows)

    return [_to_variable(value, cells(value.column)) for value in settled]


@once
def hold_features(data: Data) -> dict[Column, pa.ChunkedArray]:
    """Read every feature of a modest table once. The searches each ask for them, on rows of their own."""
    examples = data.examples
    is_wide = len(examples.features) >= _VERY_WIDE
    most = _MOST_CELLS_HELD_IF_WIDE if is_wide else _MOST_CELLS_HELD
    if not examples.engine.keeps_order or examples.count * len(examples.features) > most:
        return {}
    settled = [typed(data, column) for column in examples.features if column.kind is not Kind.OTHER]
    if is_wide:
        return _fetch(data, settled, None)
    return _fetch(data, settled, None, at_once=max(1, _CELLS_AT_ONCE // max(1, examples.count)))


def _fetch(
    data: Data, settled: Sequence[Typed], rows: Ints | None, *, at_once: int | None = None
) -> dict[Column, pa.ChunkedArray]:
    """Each query reads `at_once` columns, or else as many as the engine has room for."""
    if not settled:
        return {}
    source = data.examples.table.in_order
    if rows is not None:
        chosen = data.engine.attach_arrow(pa.table({"place": rows}))
        source = data.examples.table.at(f"SELECT c0 FROM {chosen.sql}", rows.max(initial=0))
    if not data.engine.keeps_order:
        # A warehouse may charge for each query.
        at_once = len(settled)
    elif at_once is None:
        at_once = _CELLS_IN_PAGES // max(1, min(data.examples.count, _ROWS_IN_A_PAGE))
    cells: list[pa.ChunkedArray] = []
    for start in range(0, len(settled), at_once):
        batch = settled[start : start + at_once]
        selected = ", ".join(f"{value.sql} AS v{place}" for place, value in enumerate(batch))
        cells += data.engine.arrow(f"SELECT {selected} FROM {source}").columns
    return dict(zip((value.column for value in settled), cells, strict=True))


def whole_target(data: Data) -> Target:
    """The target on every row. Of several, it is the first."""
    assert data.examples.target
    return _target(data, data.examples.target)


def each_target(data: Data) -> list[Target]:
    return [_target(data, column) for column in data.examples.targets]


def all_targets(data: Data) -> Target:
    """The target, or several as one."""
    return Several.of(each_target(data))


@once
def _target(data: Data, column: Column) -> Target:
    examples = data.examples
    (variable,) = load(data, [column])
    happened = None
    if positive := positive_of(data, column):
        happened = fetch_floats(data, f"CAST({positive.sql} AS INTEGER)", examples.table.in_order)
    if examples.follow_up and happened is not None:
        return Survival.of(_follow_up_times(data, examples.follow_up), happened, variable)
    return recognise_target(variable, happened, examples.spec.task)


def _follow_up_times(data: Data, column: Column) -> Floats:
    (time,) = load(data, [column])
    place = f"The follow-up time {column.name!r}"
    if time.kind == "time":
        raise InputError(
            f"{place} holds dates. Give the length of the follow-up: its end less its start."
        )
    if time.kind != "number" and len(time.levels):
        raise InputError(f"{place} must hold numbers, such as days or months.")
    if negative := int(np.sum(time.values < 0)):
        rows = "some rows" if data.study.private else f"{negative:,} of {len(time.values):,} rows"
        raise InputError(
            f"{place} is negative on {rows}. Their outcome came before the moment, or the number "
            "stands for a missing time. Leave them out, or empty those cells."
        )
    return time.values


@once
def unit_numbers(data: Data, unit: str) -> Ints:
    """A number for each row's value of `unit`, a column of the core."""
    return first_rows(data, unit, data.examples.core) - 1


def first_rows(data: Data, key: str, rows: str) -> Ints:
    """For each of `rows`, the `row_no` of the first with the same `key`. Unknown ones stand alone."""
    firsts = data.engine.arrow(f"""
        SELECT CASE WHEN same IS NULL THEN row_no ELSE MIN(row_no) OVER (PARTITION BY same) END
        FROM (SELECT row_no, {key} AS same FROM {rows}) ORDER BY row_no""")
    return np.asarray(firsts[0]).astype(np.intp)


def fetch_floats(data: Data, sql: str, rows: str) -> Floats:
    """`rows` is what follows FROM, with its ORDER BY."""
    return np.asarray(data.engine.arrow(f"SELECT {sql} FROM {rows}")[0].cast(pa.float64()))


def _to_variable(typed: Typed, cells: pa.ChunkedArray) -> Variable:
    if typed.kind != "text":
        values = np.asarray(cells.cast(pa.float64()))
        return Variable(typed.column, typed.kind, np.where(np.isfinite(values), values, np.nan))
    cells = cells.cast(pa.large_string())
    counts = pa.Table.from_struct_array(pc.value_counts(cells.drop_null()))
    labels = counts.sort_by([("counts", "descending"), ("values", "ascending")])["values"]
    values = np.asarray(pc.index_in(cells, labels).cast(pa.float64()))
    spaces = pc.mean(pc.count_substring(labels, " ")).as_py() or 0
    fewest = max(_FEWEST_PROSE_VALUES, len(cells) / _MOST_ROWS_PER_PROSE_VALUE)
    # Two spaces make three words, which is more than most names of categories have.
    prose = spaces >= 2 and len(labels) >= fewest
    return Variable(typed.column, "text" if prose else "category", values, labels.to_pylist())


def has_value(data: Data, variable: Variable, value: float) -> str:
    """SQL over the examples' table for: the variable's column has this value."""
    written = double(value) if variable.ordered else literal(variable.labels[int(value)])
    return f"({typed(data, variable.column).sql}) = {written}"
