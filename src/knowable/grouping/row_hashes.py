"""Each row's features as one hash."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import compress

from knowable.engines import Column, Kind
from knowable.study import Claim
from knowable.tables.data import Data, once

# With fewer columns, rows that differ in one of them no longer agree in most.
FEWEST_TO_RESEMBLE = 3
# Two numbers are enough for a point with noise added, and for a window that ends in the target.
FEWEST_NUMBERS = 2
# A column that repeats a value does so early, as a rule, so the first rows rule most out cheaply.
# Of a wide table, fewer are read.
_SHORTLIST_ROWS, _SHORTLIST_CELLS = 1000, 300_000
# In fewer rows than this, an ordinary column can be all different by chance.
_FEWEST_FOR_SERIALS = 20
# Each distinct count takes a hash table of its own, so this bounds the memory of one query.
_COUNTED_AT_ONCE = 25
# Up to this many cells, or 40 MB, their hashes are computed once and not for each question.
_MOST_HASHES_KEPT = 5_000_000


@dataclass(frozen=True)
class RowHashes:
    columns: Sequence[Column]
    serials: Sequence[Column]
    """Left out, because they give every row its own name or number and so would hide any copy."""
    hashes: str
    """A relation of `row_no`, `content`, and the hash `h0`, `h1`... of each column."""
    kept: str
    """`row_no` and `content`, computed once, without what may rightly recur under the claim."""


def comparable(data: Data) -> list[Column]:
    """The features that every file has."""
    examples = data.examples
    return [column for column in examples.features if column not in examples.table.partial]


def can_resemble(data: Data) -> bool:
    """Whether rows say enough for two of them to be nearly the same."""
    features = comparable(data)
    return (
        data.study.duplicates.names_columns
        or len(features) >= FEWEST_NUMBERS
        or any(column.kind in (Kind.TEXT, Kind.OTHER) for column in (*features, *data.examples.key))
    )


@once
def row_hashes(data: Data) -> RowHashes:
    examples, features = data.examples, comparable(data)
    serials = _serial_columns(data, features)
    serials = serials if len(serials) < len(features) else []
    columns = [column for column in features if column not in serials]
    # Each is hashed with its position, so that leaving a column out of the whole is one more XOR.
    each = ", ".join(
        f"fingerprint(xor(fingerprint({examples.loose_content(column)}), fingerprint({position})))"
        f" AS h{position}"
        for position, column in enumerate(columns)
    )
    whole = _xor([f"h{position}" for position in range(len(columns))])
    hashes = f"(SELECT *, {whole} AS content FROM (SELECT row_no, {each} FROM {examples.table.numbered}))"
    if examples.engine.keeps_order and examples.count * len(columns) <= _MOST_HASHES_KEPT:
        hashes = data.engine.keep(f"SELECT * FROM {hashes}")
    kept = data.engine.keep(f"SELECT row_no, content FROM {hashes}")
    if data.study.claim is Claim.LATER_TIMES and examples.entity and examples.time_column:
        kept = data.engine.keep(f"""
            SELECT * FROM {kept} WHERE content NOT IN (
                SELECT content FROM {kept} JOIN {examples.core} USING (row_no) GROUP BY content
                HAVING MIN(entity) = MAX(entity) AND COUNT(DISTINCT moment) = COUNT(*) AND COUNT(*) > 1)""")
    return RowHashes(columns, serials, hashes, kept)


def _xor(terms: Sequence[str]) -> str:
    half = len(terms) // 2
    return f"xor({_xor(terms[:half])}, {_xor(terms[half:])})" if half else terms[0]


def _serial_columns(data: Data, columns: Sequence[Column]) -> list[Column]:
    examples, table = data.examples, data.examples.table
    if examples.count < _FEWEST_FOR_SERIALS:
        return []

    # Separate files often number their rows separately, and are then stacked into one.
    sides = f"{examples.rows} GROUP BY side_label" if examples.has_split else None

    def differs(column: Column) -> str:
        """SQL for: the column is mostly filled, repeats no value, and has no fractions."""
        value = examples.content(column)
        whole = f" AND MAX({value} - FLOOR({value})) = 0" if column in examples.numbers else ""
        return f"COUNT(DISTINCT {value}) = COUNT({value}) AND 2 * COUNT({value}) > COUNT(*){whole}"

    def counts_rows(column: Column) -> str:
        """As `differs`, and its numbers fill over half of their range, as filtered row numbers do."""
        digits = f"regexp_extract({table.text(column)}, '([0-9]+)[^0-9]*$', 1)"
        number = examples.numbers.get(column) or f"TRY_CAST({digits} AS BIGINT)"
        is_dense = f"MAX({number}) - MIN({number}) < 2 * COUNT(*)"
        return f"{differs(column)} AND COALESCE({is_dense}, FALSE)"

    def passing(test: Callable[[Column], str], tried: Sequence[Column], rows: str) -> list[Column]:
        passed: list[Column] = []
        for start in range(0, len(tried), _COUNTED_AT_ONCE):
            batch = tried[start : start + _COUNTED_AT_ONCE]
            each = ", ".join(f"{test(column)} AS serial_{n}" for n, column in enumerate(batch))
            every = ", ".join(f"bool_and(serial_{n})" for n in range(len(batch)))
            are_serials = data.engine.row(f"SELECT {every} FROM (SELECT {each} FROM {rows})")
            passed += compress(batch, are_serials)
        return passed

    nameable = [column for column in columns if column.kind is not Kind.OTHER]
    likely = list(_shortlist(data, nameable))
    serials = passing(differs, likely, table.sql)
    if sides:
        remaining = [column for column in likely if column not in serials]
        serials += passing(counts_rows, remaining, sides)
    return serials


def _shortlist(data: Data, columns: Sequence[Column]) -> Iterator[Column]:
    """The columns whose first rows show no fraction, and no value twice on one side."""
    if not columns:
        return
    examples = data.examples
    values = ", ".join(f"CAST({examples.content(column)} AS VARCHAR)" for column in columns)
    count = min(_SHORTLIST_ROWS, _SHORTLIST_CELLS // len(columns) + 2)
    query = f"SELECT NULL, {values} FROM {examples.table.sql} LIMIT {count}"
    if examples.has_split:
        query = f"SELECT side_label, {values} FROM {examples.rows} WHERE row_no <= {count}"
    sides, *cells = zip(*data.engine.rows(query), strict=True)
    for column, own in zip(columns, cells, strict=True):
        filled = [(side, cell) for side, cell in zip(sides, own, strict=True) if cell is not None]
        has_fractions = column in examples.numbers and any(float(cell) % 1 for _, cell in filled)
        if len(set(filled)) == len(filled) and not has_fractions:
            yield column
