"""How many distinct rows would turn up on two sides of a split if none had been copied."""

from collections.abc import Mapping

import numpy as np
from scipy.special import pdtrc

from knowable.engines import Column, Kind
from knowable.grouping.row_hashes import comparable, row_hashes
from knowable.grouping.strings import VALUES_EXAMINED, are_codes, are_sequences, spelling_surprise
from knowable.stats.variables import Floats, Ints, renumber
from knowable.tables import Data
from knowable.tables.data import once_for_each_split
from knowable.tables.in_memory import first_rows, typed

# The expected count is only rough, so matches must be this many times as many, however significant.
_TIMES_CHANCE = 2
# The level of the Poisson test: about one table in a hundred passes it by chance.
_SIGNIFICANCE = 0.01
# The distinct rows from which the shares of values are estimated. It bounds time and memory.
_SAMPLE = 20_000
# Only the columns that agree least often are examined singly, since each costs a query.
_FINEST_COLUMNS = 6
# A share is estimated only among at least this many rows. With fewer it is mostly noise.
_FEWEST_ALIKE = 10
# Text that averages this many characters, or four or five words, is taken for sentences.
_PROSE_LENGTH = 25
# Sequences are as good as sentences if their letters would repeat at most this share of them.
_CHANCE_REPEATS = 1e-3
# A column is fine if two rows agree in it less often than this, as with over 50 equally common
# values. A coarser column is a list of categories, and always repeats within a side.
_FINE = 0.02


@once_for_each_split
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
    if not beyond_chance(distinct, expected_matches(data, everyone) / 2):
        return None
    rows = f"{data.examples.core} LEFT JOIN {hashed.kept} USING (row_no)"
    return first_rows(data, "content", rows)


def beyond_chance(matches: int, expected: float) -> bool:
    p_value = pdtrc(matches - 1, expected)
    return bool(matches > _TIMES_CHANCE * expected and p_value <= _SIGNIFICANCE)


def expected_matches(data: Data, placed: str) -> float:
    """The larger of two estimates, since each is too low for some kind of honest table.

    `placed` is a relation of `row_no` and `held_out`.
    """
    hashed = row_hashes(data)
    chosen = (
        f"SELECT MIN(row_no) FROM {hashed.kept} GROUP BY content ORDER BY content LIMIT {_SAMPLE}"
    )
    hashes = ", ".join(f"h{position}" for position in range(len(hashed.columns)))
    sample = data.engine.arrow(f"SELECT {hashes} FROM {hashed.hashes} WHERE row_no IN ({chosen})")
    codes = np.array([renumber(column) for column in sample.columns])
    # For each cell, the chance that another row has the same value.
    shares = np.array([np.bincount(column)[column] / len(column) for column in codes])
    # Two people do not write the same sentence by chance, however few sentences there are. So a
    # sentence counts as four independent values, which is about the fewest words that it has. A
    # long sequence counts as the same.
    for position, column in enumerate(hashed.columns):
        if shares[position].mean() < _FINE and _is_long_string(data, column):
            shares[position] **= 4
    shares = np.maximum(shares, _shares_given_earlier(codes))
    shares[_redundant_columns(codes)] = 1
    for position, most in _agreement_within_sides(data, _finest(shares)).items():
        shares[position] *= min(1, most / shares[position].mean())
    from_near_misses = _from_near_misses(data, placed, _finest(shares))
    return max(_if_independent(data, placed, shares), from_near_misses)


def _finest(shares: Floats) -> dict[int, float]:
    """The positions of the columns in which two rows agree least often, each with that chance."""
    agreement = shares.mean(axis=1)
    return {int(column): agreement[column] for column in np.argsort(agreement)[:_FINEST_COLUMNS]}


def _agreement_within_sides(data: Data, finest: Mapping[int, float]) -> dict[int, float]:
    """For the finest columns, the most that two rows may agree by chance.

    A thousand strings that never repeat within a side do not repeat across sides by chance either.
    Whole numbers and times are left out, since each side may run through the same days or steps.
    """
    if not data.split:
        return {}
    hashed = row_hashes(data)
    placed = f"{data.split.rows} JOIN {hashed.hashes} USING (row_no) WHERE round = 0"

    def pairs(by: str) -> float:
        sizes = f"SELECT CAST(COUNT(*) AS DOUBLE) AS n FROM {placed} GROUP BY {by}"
        return float(data.engine.value(f"SELECT SUM(n * (n - 1)) / 2 FROM ({sizes})") or 0)

    most = {}
    for position, agreement in finest.items():
        if agreement < _FINE and _is_irregular(data, hashed.columns[position]):
            agreeing = pairs(f"side, h{position}")
            # An upper bound for a Poisson count: three standard deviations above it, and three
            # more, which is the 95% bound when nothing was counted.
            most[position] = (agreeing + 3 * np.sqrt(agreeing) + 3) / max(1, pairs("side"))
    return most


def _is_irregular(data: Data, column: Column) -> bool:
    """Whether the column holds text or fractions, and not whole numbers or times."""
    settled = typed(data, column)
    if settled.kind != "number":
        return settled.kind == "text"
    is_fraction = f"{settled.sql} <> FLOOR({settled.sql})"
    return data.engine.has_rows(f"{data.examples.table.sql} WHERE {is_fraction}")


def _shares_given_earlier(codes: Ints) -> Floats:
    """For each cell, how common its value is among rows that agree on the columns just before it.

    This keeps a repeated column, or a run of one-hot columns, from counting as fresh evidence. It is
    zero where too few rows agree to tell.
    """
    shares = np.zeros(codes.shape)
    context = np.zeros(codes.shape[1], dtype=np.intp)
    for position, column in enumerate(codes):
        joint = renumber(context * (column.max() + 1) + column)
        alike = np.bincount(context)[context]
        known = alike >= _FEWEST_ALIKE
        shares[position, known] = (np.bincount(joint)[joint] - 1)[known] / (alike[known] - 1)
        context = joint if np.median(np.bincount(joint)[joint]) >= _FEWEST_ALIKE else column
    return shares


def _redundant_columns(codes: Ints) -> list[int]:
    """The columns that only rename the values of an earlier one."""
    first_of: dict[bytes, int] = {}
    for position, column in enumerate(codes):
        firsts = np.unique(column, return_index=True)[1]
        first_of.setdefault(firsts[column].tobytes(), position)
    # Columns whose values all differ match one another's pattern without being related, so a
    # column counts only if it has at most about half as many values as rows.
    repeating = np.flatnonzero(codes.max(axis=1) < codes.shape[1] / 2)
    return sorted(set(repeating.tolist()) - set(first_of.values()))


def _is_long_string(data: Data, column: Column) -> bool:
    """Whether it holds sentences, or sequences and codes of which there could be far more."""
    if typed(data, column).kind != "text" or column.kind is not Kind.TEXT:
        return False
    table = data.examples.table
    if (table.aggregate(f"AVG(length({column.sql}))") or 0) >= _PROSE_LENGTH:
        return True
    distinct = f"SELECT DISTINCT {table.text(column)} AS cell FROM {table.sql}"
    strings = data.engine.arrow(f"""
        SELECT cell FROM ({distinct}) WHERE cell IS NOT NULL
        ORDER BY fingerprint(cell) LIMIT {VALUES_EXAMINED}""")[0].combine_chunks()
    if not (are_sequences(strings) or are_codes(strings)):
        return False
    least = float(np.log(data.examples.count / _CHANCE_REPEATS))
    return spelling_surprise(strings.to_pylist()) >= least


def _if_independent(data: Data, placed: str, shares: Floats) -> float:
    """The matches if each column were drawn on its own. It is too low where columns go together."""
    rows = f"{placed} JOIN {row_hashes(data).kept} USING (row_no) WHERE held_out"
    held_out = data.engine.value(f"SELECT COUNT(DISTINCT content) FROM {rows}")
    recurs = -np.expm1(-data.examples.count * shares.prod(axis=0))
    return float(held_out * recurs.mean())


def _from_near_misses(data: Data, placed: str, agreement: Mapping[int, float]) -> float:
    """Chance makes rows that differ in one column too, and copying does not.

    If a column agrees with probability q, then each such near miss goes with q / (1 - q) matches.
    This is too low only where no column can differ alone.
    """
    left_out = [position for position in agreement if agreement[position] < 1]
    if len(row_hashes(data).columns) < 2 or not left_out:
        return 0.0
    but_one = ", ".join(f"xor(content, h{position}) AS but_{position}" for position in left_out)
    hashes = data.engine.keep(f"SELECT row_no, content, {but_one} FROM {row_hashes(data).hashes}")
    distinct = data.engine.keep(f"""
        SELECT DISTINCT held_out, content, {", ".join(f"but_{position}" for position in left_out)}
        FROM {placed} JOIN {hashes} USING (row_no)""")
    estimates = []
    for position in left_out:
        misses = data.engine.value(f"""
            SELECT SUM(tested * (contents - 1)) FROM (
                SELECT COUNT(*) FILTER (WHERE held_out) AS tested, COUNT(DISTINCT content) AS contents
                FROM {distinct} GROUP BY but_{position})""")
        estimates.append(misses * agreement[position] / (1 - agreement[position]))
    return float(max(estimates))
