"""How many distinct rows would turn up on two sides of a split if none had been copied."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.special import pdtrc

from knowable.engines import Column, Kind
from knowable.grouping.row_hashes import RowHashes, comparable, row_hashes
from knowable.stats.variables import Ints
from knowable.tables import Data
from knowable.tables.in_memory import first_rows, typed

_TIMES_CHANCE = 2
_SIGNIFICANCE = 0.01
_SAMPLE = 20_000
_COLUMNS_LEFT_OUT = 6
_FEWEST_ALIKE = 10
_PROSE_LENGTH = 25
_PROSE_AGREEMENT = 0.02
# A column of fewer than 50 values or so always repeats within a side.
_FINE = 0.02


def identical_rows(data: Data) -> Ints | None:
    """Identical rows, unless they are only as many as chance gives."""
    if not comparable(data):
        return None
    hashed = row_hashes(data)
    repeated = f"SELECT content FROM {hashed.kept} GROUP BY content HAVING COUNT(*) > 1"
    if not (distinct := data.engine.count(f"({repeated})")):
        return None
    # With every row on both sides, each chance pair is counted from both of its ends.
    everyone = f"(SELECT row_no, TRUE AS held_out FROM {hashed.kept})"
    if not beyond_chance(distinct, expected_matches(data, hashed, everyone) / 2):
        return None
    return first_rows(
        data, "content", f"{data.examples.core} LEFT JOIN {hashed.kept} USING (row_no)"
    )


def beyond_chance(matches: int, expected: float) -> bool:
    return bool(
        matches > _TIMES_CHANCE * expected and pdtrc(matches - 1, expected) <= _SIGNIFICANCE
    )


def expected_matches(data: Data, row_hashes: RowHashes, placed: str) -> float:
    """The larger of two estimates, since each is too low for some kind of honest table.

    `placed` is a relation of `row_no` and `held_out`.
    """
    chosen = f"SELECT MIN(row_no) FROM {row_hashes.kept} GROUP BY content ORDER BY content LIMIT {_SAMPLE}"
    hashes = ", ".join(f"h{position}" for position in range(len(row_hashes.columns)))
    sample = data.engine.arrow(
        f"SELECT {hashes} FROM {row_hashes.hashes} WHERE row_no IN ({chosen})"
    )
    codes = np.array([np.unique(column, return_inverse=True)[1] for column in sample.columns])
    shares = np.array([np.bincount(column)[column] / len(column) for column in codes])
    # Two people do not write the same sentence by chance, however few sentences there are.
    shares[_prose(data, row_hashes.columns, shares.mean(axis=1))] **= 4
    shares = np.maximum(shares, _shares_given_earlier(codes))
    shares[_twins(codes)] = 1
    for position, most in _agreement_within_sides(data, row_hashes, shares.mean(axis=1)).items():
        shares[position] *= min(1, most / shares[position].mean())
    agreement = shares.mean(axis=1)
    finest = {int(at): agreement[at] for at in np.argsort(agreement)[:_COLUMNS_LEFT_OUT]}
    return max(
        _if_independent(data, row_hashes, placed, shares),
        _from_near_misses(data, row_hashes, placed, finest),
    )


def _agreement_within_sides(
    data: Data, row_hashes: RowHashes, agreement: NDArray[np.float64]
) -> dict[int, float]:
    """For the finest columns, the most that two rows may agree by chance.

    A thousand strings that never repeat within a side do not repeat across sides by chance either.
    Whole numbers and times are left out, since each side may run through the same days or steps.
    """
    if not data.split:
        return {}
    placed = f"{data.split.rows} JOIN {row_hashes.hashes} USING (row_no) WHERE round = 0"

    def pairs(by: str) -> float:
        sizes = f"SELECT CAST(COUNT(*) AS DOUBLE) AS n FROM {placed} GROUP BY {by}"
        return float(data.engine.value(f"SELECT SUM(n * (n - 1)) / 2 FROM ({sizes})") or 0)

    most = {}
    for position in map(int, np.argsort(agreement)[:_COLUMNS_LEFT_OUT]):
        if agreement[position] < _FINE and _is_irregular(data, row_hashes.columns[position]):
            agreeing = pairs(f"side, h{position}")
            # About the upper end of what a Poisson count this size allows.
            most[position] = (agreeing + 3 * np.sqrt(agreeing) + 3) / max(1, pairs("side"))
    return most


def _is_irregular(data: Data, column: Column) -> bool:
    settled = typed(data, column)
    if settled.kind != "number":
        return settled.kind == "text"
    fraction = (
        f"SELECT 1 FROM {data.examples.table.sql} WHERE {settled.sql} <> FLOOR({settled.sql})"
    )
    return bool(data.engine.rows(f"{fraction} LIMIT 1"))


def _shares_given_earlier(codes: NDArray[np.intp]) -> NDArray[np.float64]:
    """For each cell, how common its value is among rows that agree on the columns just before it.

    This spares a twin or a run of one-hot columns from being counted as fresh evidence. It is zero
    where too few rows agree to tell.
    """
    shares = np.zeros(codes.shape)
    context = np.zeros(codes.shape[1], dtype=np.intp)
    for position, column in enumerate(codes):
        joint = np.unique(context * (column.max() + 1) + column, return_inverse=True)[1]
        alike = np.bincount(context)[context]
        known = alike >= _FEWEST_ALIKE
        shares[position, known] = (np.bincount(joint)[joint] - 1)[known] / (alike[known] - 1)
        context = joint if np.median(np.bincount(joint)[joint]) >= _FEWEST_ALIKE else column
    return shares


def _twins(codes: NDArray[np.intp]) -> list[int]:
    """The columns that only rename the values of an earlier one."""
    first_of: dict[bytes, int] = {}
    for position, column in enumerate(codes):
        first_rows = np.unique(column, return_index=True)[1]
        first_of.setdefault(first_rows[column].tobytes(), position)
    # Columns whose values all differ match one another's pattern without being related.
    repeating = np.flatnonzero(codes.max(axis=1) < codes.shape[1] / 2)
    return sorted(set(repeating.tolist()) - set(first_of.values()))


def _prose(data: Data, columns: Sequence[Column], agreement: NDArray[np.float64]) -> list[bool]:
    def long(column: Column) -> bool:
        query = f"SELECT AVG(length({column.sql})) FROM {data.examples.table.sql}"
        return bool((data.engine.value(query) or 0) >= _PROSE_LENGTH)

    return [
        bool(column.kind is Kind.TEXT and agrees < _PROSE_AGREEMENT and long(column))
        for column, agrees in zip(columns, agreement, strict=True)
    ]


def _if_independent(
    data: Data, row_hashes: RowHashes, placed: str, shares: NDArray[np.float64]
) -> float:
    """Each column drawn on its own. Too low where distant columns go together."""
    held_out = data.engine.value(f"""
        SELECT COUNT(DISTINCT content) FROM {placed} JOIN {row_hashes.kept} USING (row_no) WHERE held_out""")
    recurs = -np.expm1(-data.examples.count * shares.prod(axis=0))
    return float(held_out * recurs.mean())


def _from_near_misses(
    data: Data, row_hashes: RowHashes, placed: str, agreement: Mapping[int, float]
) -> float:
    """Chance makes rows that differ in one column too, and copying does not.

    If a column agrees with probability q, then each such near miss goes with q / (1 - q) matches.
    This is too low only where no column can differ alone.
    """
    left_out = [position for position in agreement if agreement[position] < 1]
    if len(row_hashes.columns) < 2 or not left_out:
        return 0.0
    but_one = ", ".join(f"xor(content, h{position}) AS but_{position}" for position in left_out)
    hashes = data.engine.keep(f"SELECT row_no, content, {but_one} FROM {row_hashes.hashes}")
    distinct = data.engine.keep(f"""
        SELECT DISTINCT held_out, content, {", ".join(f"but_{at}" for at in left_out)}
        FROM {placed} JOIN {hashes} USING (row_no)""")
    estimates = []
    for position in left_out:
        misses = data.engine.value(f"""
            SELECT SUM(tested * (contents - 1)) FROM (
                SELECT COUNT(*) FILTER (WHERE held_out) AS tested, COUNT(DISTINCT content) AS contents
                FROM {distinct} GROUP BY but_{position})""")
        estimates.append(misses * agreement[position] / (1 - agreement[position]))
    return float(max(estimates))
