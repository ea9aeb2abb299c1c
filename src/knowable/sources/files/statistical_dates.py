"""Stata, SPSS and SAS store a time as a plain number. Only its display format says what it counts."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from knowable.sources.files.formats import SAS, SAS_TRANSPORT, SPSS, SPSS_PORTABLE, STATA, Format
from knowable.stats.variables import Floats, Ints, Mask
from knowable.study.durations import DAY, SECOND
from knowable.tables.periods import spell_periods

_SAS_AND_STATA = np.datetime64("1960-01-01", "us")
_SPSS = np.datetime64("1582-10-14", "us")
# Past these lie no dates, but numbers that were given a date's format by mistake.
_FIRST, _LAST = np.datetime64("0001-01-01", "us"), np.datetime64("9999-12-31T23:59:59.999999")
_MONTHS_IN_STATA_PERIOD = {"%tm": 1, "%tq": 3, "%th": 6}
# The formats of SPSS and SAS that show a month, a quarter or a year, with the months in each.
_SHOWN_PERIODS = {"MOYR|MONYY|YYMON|(MMYY|YYMM)[CDNPS]?": 1, "QYR|YYQR?[CDNPS]?": 3, "YEAR": 12}
# The days at whose start a leap second had just been added. Stata's %tC counts them.
_AFTER_LEAP_SECONDS = np.array(
    [f"{year}-07-01" for year in (1972, 1981, 1982, 1983, 1985, 1992, 1993, 1994, 1997, 2012, 2015)]
    + [
        f"{year}-01-01"
        for year in (*range(1973, 1981), 1988, 1990, 1991, 1996, 1999, 2006, 2009, 2017)
    ],
    "datetime64[us]",
)


@dataclass(frozen=True)
class _Clock:
    formats: str
    """A pattern for the display formats, without their width."""
    origin: np.datetime64
    step: int
    """In microseconds."""


_SPSS_CLOCKS = (_Clock("[AEJS]?DATE|DATETIME|YMDHMS|QYR|MOYR|WKYR", _SPSS, SECOND),)
_SAS_CLOCKS = (
    _Clock(
        r"DATETIME|DATEAMPM|MDYAMPM|DT(DATE|MONYY|WKDATX|YEAR|YYQC)|(B|E|IS)8601(DN|DT|DX|DZ|LX)"
        r"|NLDATM[A-Z]*|[A-Z]{3}DFDT",
        _SAS_AND_STATA,
        SECOND,
    ),
    _Clock(
        r"DATE|(DDMMYY|MMDDYY|YYMMDD|MMYY|YYMM|YYQR?)[BCDNPS]?|MONYY|YYMON|JULIAN|WEEKDAT[EX]"
        r"|WORDDAT[EX]|(B|E|IS)8601DA|NLDATE[A-Z]*|[A-Z]{3}DF(DD|DE|MY|WDX|WKX)|MINGUO|NENGO"
        r"|DAY|DOWNAME|JULDAY|MONNAME|MONTH|QTRR?|WEEKDAY|YEAR",
        _SAS_AND_STATA,
        DAY,
    ),
)
_CLOCKS = {
    STATA: (
        _Clock(r"%t[cC].*", _SAS_AND_STATA, 1000),
        _Clock(r"%t?d.*", _SAS_AND_STATA, DAY),
    ),
    SPSS: _SPSS_CLOCKS,
    SPSS_PORTABLE: _SPSS_CLOCKS,
    SAS: _SAS_CLOCKS,
    SAS_TRANSPORT: _SAS_CLOCKS,
}


def as_times(numbers: Floats, display: str, package: Format) -> pa.Array | None:
    """Dates, timestamps or periods. None if the `display` format is that of none of these."""
    if package is STATA:
        display = display.replace("%-", "%", 1)
    else:
        display = display.upper().rstrip("0123456789.")
    missing = np.isnan(numbers)
    counts = np.where(missing, 0, numbers)
    if package is STATA and display[:3] in (*_MONTHS_IN_STATA_PERIOD, "%tw"):
        return _stata_periods(counts, missing, display[:3])
    clock = next((one for one in _CLOCKS[package] if re.fullmatch(one.formats, display)), None)
    if clock is None:
        return None
    earliest, latest = (
        (limit - clock.origin).astype(float) / clock.step for limit in (_FIRST, _LAST)
    )
    if ((counts < earliest) | (counts > latest)).any():
        return None
    # SPSS's seconds since 1582 are too many for a float to hold in microseconds.
    whole, fraction = np.divmod(counts, 1)
    grain = 1000 if clock.origin == _SPSS else 1
    micros = (
        whole.astype("int64") * clock.step
        + np.round(fraction * clock.step / grain).astype("int64") * grain
    )
    times = clock.origin + micros.astype("timedelta64[us]")
    if display.startswith("%tC"):
        leaps = np.sort(_AFTER_LEAP_SECONDS) + np.arange(len(_AFTER_LEAP_SECONDS)) * SECOND
        times -= np.searchsorted(leaps, times, side="right") * SECOND
    if (micros % DAY).any():
        # Stata has no type for a time of day, and lays it on the first day of 1960.
        is_time_of_day = package is STATA and ((micros >= 0) & (micros < DAY)).all()
        return None if is_time_of_day else pa.array(times, mask=missing)
    # They hold a period as its first day.
    months = times.astype("datetime64[M]")
    for shown, length in _SHOWN_PERIODS.items():
        are_starts = (times == months) & (months.astype(int) % length == 0)
        if re.fullmatch(shown, display) and (are_starts | missing).all():
            return spell_periods(months, months + length, missing)
    return pa.array(times.astype("datetime64[D]"), mask=missing)


def _stata_periods(counts: Floats, missing: Mask, unit: str) -> pa.Array | None:
    in_a_year = 52 if unit == "%tw" else 12 // _MONTHS_IN_STATA_PERIOD[unit]
    if ((counts < -1900 * in_a_year) | (counts > 8000 * in_a_year)).any():
        return None

    def start(periods: Ints) -> Any:
        if unit != "%tw":
            return np.datetime64("1960-01") + periods * _MONTHS_IN_STATA_PERIOD[unit]
        # Stata's year has 52 weeks, from 1 January, of which the last is a day or two longer.
        years, weeks = np.divmod(periods, in_a_year)
        return (np.datetime64("1960") + years).astype("datetime64[D]") + 7 * weeks

    periods = np.floor(counts).astype("int64")
    return spell_periods(start(periods), start(periods + 1), missing)
