"""The words that stand for a missing value, and the columns in which `NA` does not."""

import re
from collections.abc import Collection, Sequence
from enum import Flag, auto

from knowable.engines import Column, Engine

MISSING = (
    *("NA", "N/A", "n/a", "NaN", "nan", "NAN", "NULL", "null", "Null", "NaT", "<NA>", r"\N", "?"),
    *("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!"),
)
# Real levels of a category ("None" for no test taken), but never an identifier, time or number.
NO_VALUE = ("None", "none", "NONE", "na", "-", "--", ".", "\N{EN DASH}", "\N{EM DASH}")

# The first rows rule out nearly every column, and all rows settle the few that are left.
_FIRST_ROWS = 200
# More than a list of countries or laboratory tests holds. It bounds what is fetched of any other column.
_MOST_CODES = 5000
# Countries, regions and laboratory tests: ZA, EMEA, K, HCO3.
_CODE = re.compile(r"[A-Z][A-Z0-9]{0,5}")
# Loose enough for dates, times and thousands marks too.
_NUMBER = re.compile(r"[-+]?[0-9][0-9.,:/ eE+-]*")
_ANSWERS = {"NO", "OK", "YES", "TRUE", "FALSE", "POS", "NEG"}


class NaQuoting(Flag):
    """How a file that quotes its text writes NA. R leaves it bare where it means missing."""

    UNKNOWN = 0
    BARE = auto()
    QUOTED = auto()


def na_quoting(text: str, delimiter: str) -> NaQuoting:
    quoting = NaQuoting.UNKNOWN
    # One letter is found at once, and a table of numbers has none.
    if "N" not in text:
        return quoting
    edge = f"[^{re.escape(delimiter)}\n]"
    for kind, cell in ((NaQuoting.BARE, "NA"), (NaQuoting.QUOTED, '"NA"')):
        if re.search(f"{cell}(?<!{edge}{cell})(?!{edge})", text):
            quoting |= kind
    return quoting


def columns_with_na_code(
    engine: Engine, table: str, columns: Sequence[Column], quoting: NaQuoting
) -> dict[Column, bool]:
    """For each column of text, whether `NA` is one code among others like it.

    It is Namibia beside ZA and US, and sodium beside K and CL. It is missing beside M and F, and
    throughout a table that writes it among numbers, unless the file's quotes tell the two apart.
    """
    if quoting is NaQuoting.BARE:
        return dict.fromkeys(columns, False)
    columns = list(dict.fromkeys(columns))
    selected = ", ".join(column.sql for column in columns)
    head = engine.rows(f"SELECT {selected} FROM {table} LIMIT {_FIRST_ROWS}")
    seen = {
        column: {(row[place] or "").strip() for row in head} - {""}
        for place, column in enumerate(columns)
    }
    verdicts = dict.fromkeys(columns, False)
    among_numbers = any("NA" in cells and _are_numbers(cells - {"NA"}) for cells in seen.values())
    if among_numbers and quoting is not NaQuoting.BARE | NaQuoting.QUOTED:
        return verdicts
    for column, values in seen.items():
        if _are_codes(values - {*MISSING}) and not _are_numbered(values):
            every = engine.rows(f"""
                SELECT DISTINCT tidy({column.sql}) FROM {table}
                WHERE {column.sql} IS NOT NULL LIMIT {_MOST_CODES}""")
            verdicts[column] = _holds_na_among_codes({value for (value,) in every} - {""})
    return verdicts


def _holds_na_among_codes(values: set[str]) -> bool:
    others = values - {*MISSING}
    is_code_list = len(others) > 1 and _are_codes(others) and not others & _ANSWERS
    has_two_letters = any(re.fullmatch("[A-Z]{2}", code) for code in others)
    return "NA" in values and is_code_list and has_two_letters


def _are_codes(values: Collection[str]) -> bool:
    """Whether half or more are codes. A few may be spelled out, as Lactate is among tests."""
    return 2 * sum(bool(_CODE.fullmatch(value)) for value in values) >= len(values)


def _are_numbered(values: Collection[str]) -> bool:
    """Identifiers such as P001 are no list of codes, and there may be millions of them to read."""
    return 2 * sum(not value.isalpha() for value in values) > len(values)


def _are_numbers(values: Collection[str]) -> bool:
    return bool(values) and all(map(_NUMBER.fullmatch, values))
