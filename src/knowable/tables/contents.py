"""Each row's features as one hash."""

from collections.abc import Sequence
from dataclasses import dataclass

from knowable.engines import Column, Kind
from knowable.study import Claim
from knowable.tables.data import Data, once

FEWEST_TO_RESEMBLE = 3
_SHORTLIST_ROWS = 10_000
_FEWEST_FOR_SERIALS = 20
_COUNTED_AT_ONCE = 25


@dataclass(frozen=True)
class Contents:
    columns: Sequence[Column]
    serials: Sequence[Column]
    """Left out, because they give every row its own name or number and so would hide any copy."""
    hashes: str
    """A relation of `row_no`, `content`, and the hash `h0`, `h1`... of each column."""
    kept: str
    """`row_no` and `content`, computed once, without what may rightly recur under the claim."""


def comparable(data: Data) -> list[Column]:
    """The features that every file has."""
    return [
        column for column in data.examples.features if column not in data.examples.table.partial
    ]


def can_resemble(data: Data) -> bool:
    """Whether rows say enough for two of them to be nearly the same."""
    features = comparable(data)
    return (
        data.study.duplicates.names_columns
        or len(features) >= FEWEST_TO_RESEMBLE
        or any(column.kind in (Kind.TEXT, Kind.OTHER) for column in (*features, *data.examples.key))
    )


@once
def contents(data: Data) -> Contents:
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
    kept = data.engine.keep(f"SELECT row_no, content FROM {hashes}")
    if data.study.claim is Claim.LATER_TIMES and examples.entity and examples.time_column:
        kept = data.engine.keep(f"""
            SELECT * FROM {kept} WHERE content NOT IN (
                SELECT content FROM {kept} JOIN {examples.core} USING (row_no) GROUP BY content
                HAVING MIN(entity) = MAX(entity) AND COUNT(DISTINCT moment) = COUNT(*) AND COUNT(*) > 1)""")
    return Contents(columns, serials, hashes, kept)


def _xor(terms: Sequence[str]) -> str:
    half = len(terms) // 2
    return f"xor({_xor(terms[:half])}, {_xor(terms[half:])})" if half else terms[0]


def _serial_columns(data: Data, columns: Sequence[Column]) -> list[Column]:
    examples, table = data.examples, data.examples.table
    if examples.count < _FEWEST_FOR_SERIALS:
        return []

    def unique(candidates: Sequence[Column], rows: str) -> list[Column]:
        # Each distinct count takes a hash table of its own.
        if len(candidates) > _COUNTED_AT_ONCE:
            half = len(candidates) // 2
            return unique(candidates[:half], rows) + unique(candidates[half:], rows)
        tests = []
        for column in candidates:
            value = examples.content(column)
            whole = f" AND MAX({value} - FLOOR({value})) = 0" if column in examples.numbers else ""
            tests.append(
                f"COUNT(DISTINCT {value}) = COUNT({value}) AND 2 * COUNT({value}) > COUNT(*){whole}"
            )
        # Separate files often number their rows separately.
        each = ", ".join(f"{test} AS serial_{place}" for place, test in enumerate(tests))
        every = ", ".join(f"bool_and(serial_{place})" for place in range(len(tests)))
        by_file = f" GROUP BY {examples.file_number}" * bool(examples.file_number)
        query = f"SELECT {every} FROM (SELECT {each} FROM {rows}{by_file})"
        found = data.engine.row(query) if tests else ()
        return [column for column, serial in zip(candidates, found, strict=True) if serial]

    nameable = [column for column in columns if column.kind is not Kind.OTHER]
    return unique(
        unique(nameable, f"(SELECT * FROM {table.sql} LIMIT {_SHORTLIST_ROWS})"), table.sql
    )
