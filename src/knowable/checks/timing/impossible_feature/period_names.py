"""The calendar period in a column's name, such as `n_events_2023` or `spend_q1_2021`."""

import calendar
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date

from knowable.tables.vocabulary import WORDS
from knowable.tables.words import tokens

_MONTHS = (
    "jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sept?(?:ember)?|"
    "oct(?:ober)?|nov(?:ember)?|dec(?:ember)?"
)
_YEAR, _NUMBERED_MONTH = "(?:19|20)[0-9]{2}", "0[1-9]|1[0-2]"
_PART = f"[qh][1-4]|m(?:{_NUMBERED_MONTH}|[1-9])|{_MONTHS}"
_JOIN = "[-_. /]?"
# Each is tried in turn, at the start of a word or of a run of digits.
_FORMS = [
    re.compile(rf"(?:(?<![a-z])(?=[a-z])|(?<![0-9])(?=[0-9])){form}(?![a-z0-9])")
    for form in (
        f"(?P<year>{_YEAR}){_JOIN}(?:to)?{_JOIN}(?P<last_year>{_YEAR})",
        f"(?P<year>{_YEAR}){_JOIN}(?P<part>{_NUMBERED_MONTH}){_JOIN}(?P<day>[0-3][0-9])",
        f"(?P<year>{_YEAR}){_JOIN}(?P<part>{_PART})",
        f"(?P<part>{_PART}){_JOIN}(?P<year>{_YEAR})",
        f"(?P<year>{_YEAR}){_JOIN}(?P<part>{_NUMBERED_MONTH})",
        f"(?P<year>{_YEAR})[-_./](?P<part>[1-9])",
        f"(?P<year>{_YEAR})[-_/](?P<last_year>[0-9]{{2}})",
        f"(?P<part>{_NUMBERED_MONTH})[-_./](?P<year>{_YEAR})",
        f"(?P<fiscal>fy){_JOIN}(?P<year>{_YEAR})",
        f"(?P<year>{_YEAR})",
    )
]
_CAPITAL = re.compile(r"(?<=[a-z])(?=[A-Z])")
# A fiscal year that is named for its end may close as early as March, and so open in the April before.
_EARLIEST_FISCAL_MONTH = 4


@dataclass(frozen=True)
class NamedPeriod:
    """Where a name can be read in two ways, each day is the earlier one, which accuses fewer rows."""

    first: date
    last: date
    written: str
    before: tuple[str, ...]
    after: tuple[str, ...]
    """The words of the name on each side of it."""
    is_explicit: bool
    """Whether it is written as only a period would be, and not as digits alone."""

    @property
    def words(self) -> str:
        return " ".join((*self.before, *self.after))

    @property
    def lead(self) -> str:
        return self.before[-1] if self.before else ""

    @property
    def may_stop_at_the_moment(self) -> bool:
        return self.lead in WORDS["period_start"] or self.words in WORDS["so_far"]


def named_periods(names: Sequence[str]) -> dict[str, NamedPeriod]:
    """The period of each name whose digits are likelier to be one than a code, a version or a size."""
    parsed = {name: period for name in names if (period := _period_in(name))}
    series = defaultdict(list)
    for name in names if parsed else ():
        series[re.sub("[0-9]", "0", name)].append(name)
    found = {}
    for siblings in series.values():
        # Beside `dx_4280` or `x1899`, the 2010 of a name is just another number.
        if any(name not in parsed for name in siblings):
            continue
        for name in siblings:
            if _is_a_period(parsed[name], in_series=len(siblings) > 1):
                found[name] = parsed[name]
    return found


def _is_a_period(period: NamedPeriod, *, in_series: bool) -> bool:
    if period.words in WORDS["planned"] or period.words in WORDS["edition"]:
        return False
    if period.is_explicit:
        return True
    if period.lead in WORDS["numbered"]:
        return False
    return in_series or period.words in WORDS["summary"] or period.lead in WORDS["period"]


def _period_in(name: str) -> NamedPeriod | None:
    spaced = _CAPITAL.sub(" ", name).lower()
    for form in _FORMS:
        for match in form.finditer(spaced):
            if days := _days(match.groupdict()):
                before, after = tokens(spaced[: match.start()]), tokens(spaced[match.end() :])
                has_letters = bool(re.search("[a-z]", match[0]))
                period = NamedPeriod(*days, match[0], tuple(before), tuple(after), has_letters)
                # What came before 2023 is over when that year begins.
                if period.lead in WORDS["period_limit"]:
                    eve = date.fromordinal(period.first.toordinal() - 1)
                    return replace(period, first=date(1800, 1, 1), last=eve)
                return period
    return None


def _days(parts: dict[str, str]) -> tuple[date, date] | None:
    year = int(parts["year"])
    if "fiscal" in parts:
        return date(year - 1, _EARLIEST_FISCAL_MONTH, 1), _end_of(year, _EARLIEST_FISCAL_MONTH - 1)
    if written := parts.get("last_year"):
        last_year = int(parts["year"][: 4 - len(written)] + written)
        # The years of a season or of a school need not be whole.
        end = date(last_year, 1, 1) if len(written) == 2 else _end_of(last_year, 12)
        return (date(year, 1, 1), end) if last_year > year else None
    if not (months := _months(parts.get("part"))):
        return None
    first, last = date(year, months[0], 1), _end_of(year, months[-1])
    if day := parts.get("day"):
        return (first.replace(day=int(day)),) * 2 if 1 <= int(day) <= last.day else None
    if parts.get("part") == f"{(year + 1) % 100:02}":
        # 2010_11 is a month, or two years.
        first = date(year, 1, 1)
    return first, last


def _months(part: str | None) -> range:
    if part is None:
        return range(1, 13)
    if part[0] in "qh":
        length, number = (3 if part[0] == "q" else 6), int(part[1])
        return range(1, 13)[(number - 1) * length : number * length]
    if (digits := part.removeprefix("m")).isdigit():
        return range(int(digits), int(digits) + 1)
    month = next(
        at for at, spelled in enumerate(_MONTHS.split("|"), 1) if re.fullmatch(spelled, part)
    )
    return range(month, month + 1)


def _end_of(year: int, month: int) -> date:
    return date(year, month, calendar.monthrange(year, month)[1])
