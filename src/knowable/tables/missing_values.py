"""The words that stand for a missing value, and the columns in which `NA` does not."""

import re
from collections.abc import Collection, Sequence

from knowable.engines import Column, Engine

MISSING = (
    *("NA", "N/A", "n/a", "NaN", "nan", "NAN", "NULL", "null", "Null", "NaT", "<NA>", r"\N", "?"),
    *("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!"),
)
# Real levels of a category ("None" for no test taken), but never an identifier, time or number.
NO_VALUE = ("None", "none", "NONE", "na", "-", "--", ".", "\N{EN DASH}", "\N{EM DASH}")

# The first rows rule out nearly every column, and all rows settle the few that are left.
_ROWS_GLANCED_AT = 200
_MOST_CODES = 5000
# Countries, regions and laboratory tests: ZA, EMEA, K, HCO3.
_CODE = re.compile(r"[A-Z][A-Z0-9]{0,5}")
_ANSWERS = {"NO", "OK", "YES", "TRUE", "FALSE", "POS", "NEG"}


def columns_with_na_code(
    engine: Engine, table: str, columns: Sequence[Column]
) -> dict[Column, bool]:
    """For each column of text, whether `NA` is one code among others like it.

    It is Namibia beside ZA and US, and sodium beside K and CL. It is missing beside M and F, and
    throughout a table that writes it among numbers, as R does.
    """
    columns = list(dict.fromkeys(columns))
    selected = ", ".join(column.sql for column in columns)
    head = engine.rows(f"SELECT {selected} FROM {table} LIMIT {_ROWS_GLANCED_AT}")
    glanced = {
        column: {(row[place] or "").strip() for row in head} - {""}
        for place, column in enumerate(columns)
    }
    verdicts = dict.fromkeys(columns, False)
    if any("NA" in values and _are_numbers(values - {"NA"}) for values in glanced.values()):
        return verdicts
    for column, values in glanced.items():
        if all(_CODE.fullmatch(value) for value in values - {*MISSING}) and not _are_numbered(
            values
        ):
            every = engine.rows(f"""
                SELECT DISTINCT tidy({column.sql}) FROM {table}
                WHERE {column.sql} IS NOT NULL LIMIT {_MOST_CODES}""")
            verdicts[column] = _holds_na_among_codes({value for (value,) in every} - {""})
    return verdicts


def _holds_na_among_codes(values: set[str]) -> bool:
    others = values - {*MISSING}
    return (
        "NA" in values
        and all(_CODE.fullmatch(value) for value in others)
        and not others & _ANSWERS
        and len(others) > 1
        and any(value.isalpha() and len(value) > 1 for value in others)
    )


def _are_numbered(values: Collection[str]) -> bool:
    """Identifiers such as P001 are no list of codes, and there may be millions of them to read."""
    return 2 * sum(not value.isalpha() for value in values) > len(values)


def _are_numbers(values: Collection[str]) -> bool:
    return bool(values) and all(
        re.fullmatch(r"[-+]?[0-9][0-9.,:/ eE+-]*", value) for value in values
    )
