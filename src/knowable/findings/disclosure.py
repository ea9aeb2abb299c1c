"""Turns typed values into words, showing only what the reader may see."""

from datetime import datetime, timedelta
from math import floor, log10
from string import Formatter

from knowable.findings.values import (
    Figure,
    Identifier,
    Instant,
    Length,
    Name,
    Private,
    Share,
    Text,
    Value,
)
from knowable.stats.estimates import Estimate
from knowable.study.durations import DAY, SECOND, spell_duration

# A longer list no longer reads as part of a sentence.
_MOST_LISTED = 8


class Disclosure:
    """One output's view. Without `show_ids`, identifiers become aliases and times relative."""

    def __init__(self, *, show_ids: bool, aliases: dict[str, int] | None = None) -> None:
        self.show_ids = show_ids
        self.aliases = {} if aliases is None else aliases

    def verbatim(self, text: str) -> str:
        """Text that may be the user's. An output with markup escapes it here."""
        return text

    def wording(self, text: str) -> str:
        """A piece of one of our templates."""
        return text

    def name(self, text: str) -> str:
        return f"`{text}`"

    def words(self, value: Value) -> str:
        """`value` as it reads in a sentence."""
        match value:
            case Text(template, values):
                return "".join(
                    self.wording(text) + (self._field(values[key], spec or "") if key else "")
                    for text, key, spec, _ in Formatter().parse(template)
                )
            case Name(text):
                return self.name(text)
            case tuple():
                return self._list(value)
            case _:
                return self.cell(value)

    def cell(self, value: Value) -> str:
        """`value` as it reads in a table."""
        if isinstance(value, Text | tuple):
            return self.words(value)
        return self.verbatim(self._spelled(value))

    def _spelled(self, value: Value) -> str:
        match value:
            case None:
                return ""
            case int():
                return f"{value:,}"
            case str(text) | Name(text):
                return text
            case Identifier(text) | Private(text) if self.show_ids:
                return text
            case Identifier(text):
                return f"#{self.aliases.setdefault(text, len(self.aliases) + 1)}"
            case Private():
                return "(hidden)"
            case Share(part, whole):
                return _percent(part / whole) if whole else "n/a"
            case Figure(number, digits):
                return f"{round(number, digits) + 0:,.{digits}f}"
            case Estimate():
                return _interval(value)
            case Length(micros):
                return f"-{spell_duration(micros)}" if micros < 0 else spell_duration(micros)
            case Instant():
                return _absolute(value) if self.show_ids else _relative(value)
            case _:
                return str(value)

    def datum(self, value: Value) -> int | float | str | None:
        """`value` for a program: numbers stay numbers."""
        match value:
            case None | int():
                return value
            case Share(part, whole):
                return part / whole if whole else None
            case Figure(number):
                return number
            case _:
                return self.cell(value)

    def _field(self, value: Value, noun: str) -> str:
        if not noun:
            return self.words(value)
        one = (len(value) if isinstance(value, tuple) else value) == 1
        if "|" in noun:
            return noun.split("|")[0 if one else 1]
        plural = f"{noun[:-1]}ies" if noun.endswith("ty") else f"{noun}s"
        return f"{self.words(value)} {noun if one else plural}"

    def _list(self, values: tuple[Value, ...]) -> str:
        items = [self.words(value) for value in values[:_MOST_LISTED]]
        if len(values) > _MOST_LISTED:
            items.append(f"{len(values) - _MOST_LISTED:,} more")
        return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def in_words(value: Value) -> str:
    """`value` for the user's own eyes, with real identifiers."""
    return Disclosure(show_ids=True).words(value)


def _percent(share: float) -> str:
    # Rounding must not turn "a few" into none, nor "nearly all" into all.
    if 0 < share < 0.001:
        return "<0.1%"
    if 0.999 < share < 1:
        return ">99.9%"
    return f"{share:.1%}" if 0 < share < 0.1 or 0.99 < share < 1 else f"{share:.0%}"


def _interval(estimate: Estimate) -> str:
    if estimate.value is None:
        return "undefined"
    size = max(abs(number or 0) for number in (estimate.value, estimate.high))
    # Three decimals, unless they are noise on a large amount, or would show as 0 a small one that is not.
    style = ",.0f" if size >= 1000 else ".3f"
    is_surely_not_zero = (estimate.low or 0) * (estimate.high or 0) > 0
    if 1e-9 <= size < 0.0005 and is_surely_not_zero:
        style = f".{1 - floor(log10(size))}f"
    if estimate.low is None or estimate.low == estimate.high:
        return f"{estimate.value:z{style}}"
    return f"{estimate.value:z{style}} ({estimate.low:z{style}} to {estimate.high or 0:z{style}})"


def _absolute(time: Instant) -> str:
    if time.style == "number":
        return f"{time.micros / SECOND:.15g}"
    if time.style == "elapsed":
        return f"day {time.micros / DAY:.6g}"
    try:
        moment = datetime(1970, 1, 1) + timedelta(microseconds=time.micros)
    except OverflowError:
        return "beyond year 9999" if time.micros > 0 else "before year 1"
    if time.style == "date":
        return moment.date().isoformat()
    return moment.isoformat(" ") + (" UTC" if time.style == "utc" else "")


def _relative(time: Instant) -> str:
    if not time.offset:
        return time.origin
    size = (
        f"{abs(time.offset) / SECOND:g}" if time.style == "number" else spell_duration(time.offset)
    )
    return f"{time.origin} {'+' if time.offset > 0 else '-'} {size}"
