"""Months, quarters and other spans of the calendar. Each covers its whole length, as a date does its day.

They are held as text, spelled as pandas prints them, so that they survive in any format:
2021-03, 2021Q1, or the first and the last day or instant, as in 2021-03-01/2021-03-07.
"""

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from knowable.errors import InputError
from knowable.study.durations import DAY
from knowable.tables.table import Table

if TYPE_CHECKING:
    import pyarrow as pa

_YEAR, _DATE = "([12][0-9]{3})", "[0-9]{4}-[0-9]{2}-[0-9]{2}"
_INSTANT = _DATE + r"T[0-9]{2}:[0-9]{2}:[0-9]{2}\.[0-9]{6}"
_MONTH = f"^{_YEAR}(?:-(0[1-9]|1[0-2])|-?[Mm](0?[1-9]|1[0-2]))$"
_QUARTER = f"^{_YEAR}[- ]?[Qq]([1-4])$"
_DAYS, _INSTANTS = f"^({_DATE})/({_DATE})$", f"^({_INSTANT})/({_INSTANT})$"


@dataclass(frozen=True)
class Periods:
    """SQL for the first microsecond of each period, and for the first one after it."""

    start: str
    stop: str


def looks_like_a_period(example: str) -> bool:
    return any(re.match(pattern, example) for pattern in (_MONTH, _QUARTER, _DAYS, _INSTANTS))


def parse_periods(table: Table, text: str, place: str) -> Periods | None:
    """None unless the first value of `text`, a column of `table`, is a period."""
    first = table.engine.value(f"SELECT {text} FROM {table.sql} WHERE {text} IS NOT NULL LIMIT 1")
    if first is None or not looks_like_a_period(first):
        return None

    def part(pattern: str, group: int) -> str:
        return f"regexp_extract({text}, '{pattern}', {group})"

    if re.match(_MONTH, first):
        month = f"{part(_MONTH, 2)} || {part(_MONTH, 3)}"
        start = f"parse_time({part(_MONTH, 1)} || '-' || {month}, ['%Y-%m'])"
        periods = Periods(start, f"months_later({start}, 1)")
    elif re.match(_QUARTER, first):
        year = f"parse_time({part(_QUARTER, 1)}, ['%Y'])"
        months = f"3 * TRY_CAST({part(_QUARTER, 2)} AS INTEGER)"
        periods = Periods(f"months_later({year}, {months} - 3)", f"months_later({year}, {months})")
    else:
        pattern, form, last = _DAYS, "%Y-%m-%d", DAY
        if re.match(_INSTANTS, first):
            pattern, form, last = _INSTANTS, "%Y-%m-%dT%H:%M:%S.%f", 1
        start, end = (f"parse_time({part(pattern, group)}, ['{form}'])" for group in (1, 2))
        periods = Periods(start, f"({end} + {last})")
    is_misfit = f"NOT COALESCE({periods.start} < {periods.stop}, FALSE)"
    if misfit := table.aggregate(f"MIN({text})", is_misfit):
        raise InputError(
            f"{place}: {misfit[:60]!r} is not a period like {first!r}. Write all in one way."
        )
    return periods


def periods_by_format(table: Table, start: str) -> Periods | None:
    """A date_format that has no day, such as %m/%Y, is of months or years, which begin at `start`."""
    codes = set(re.findall("%-?(.)", table.reading.date_format or ""))
    if not codes or not codes <= set("YymbB"):
        return None
    # The option covers a whole source, whose other columns may be whole dates.
    if table.any_row(f"monthday({start}) <> 1 OR {start} % {DAY} <> 0"):
        return None
    return Periods(start, f"months_later({start}, {1 if codes & set('mbB') else 12})")


def spell_periods(starts: Any, stops: Any, missing: Any) -> "pa.Array":
    """As text, given numpy's times for the start of each and for the start of the next."""
    import numpy as np
    import pyarrow as pa

    # A long table has few different periods, and making text is slow.
    starts, places, back = np.unique(
        starts[~missing].astype("datetime64[us]"), return_index=True, return_inverse=True
    )
    stops = stops[~missing][places].astype("datetime64[us]")
    months = starts.astype("datetime64[M]")
    quarters, months_into = np.divmod(months.astype(int), 3)
    is_in_months = (starts == months).all()
    if is_in_months and (stops == months + 1).all():
        texts = months.astype(str).tolist()
    elif is_in_months and (stops == months + 3).all() and not months_into.any():
        texts = [f"{1970 + quarter // 4}Q{quarter % 4 + 1}" for quarter in quarters]
    else:
        is_in_days = all(
            (times == times.astype("datetime64[D]")).all() for times in (starts, stops)
        )
        unit = "datetime64[D]" if is_in_days else "datetime64[us]"
        pairs = zip(starts.astype(unit), stops.astype(unit) - 1, strict=True)
        texts = [f"{first}/{last}" for first, last in pairs]
    positions = np.zeros(len(missing), dtype=int)
    positions[~missing] = back
    return pa.array(texts, pa.string()).take(pa.array(positions, mask=missing))
