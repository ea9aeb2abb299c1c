"""Takes in the findings of checks that other people wrote.

Ours put a typed value in every place. Theirs come with numpy numbers, pandas columns and bare cells,
and a mistake must show now, under the check's name, and never as a quiet pass or a leaked value.
"""

import math
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from numbers import Real
from string import Formatter
from typing import Any

from knowable.findings import Evidence, Figure, Finding, Identifier, Name, Private, Text, Value
from knowable.findings.repairs import Repair
from knowable.tables import Data

# Enough to tell a rate of 0.001 from none.
_SIGNIFICANT_DIGITS = 3


def taken_in(results: Any, data: Data) -> list[Finding]:
    """`results` is what the check's function returned."""
    return [_finding(finding, data) for finding in _each(results)]


def _each(results: Any) -> Iterator[Any]:
    """A finding counts whether it was yielded or returned, even after a `yield`."""
    if isinstance(results, Generator):
        results = yield from results
    if isinstance(results, Iterable):
        yield from results
    elif results is not None:
        yield results


def _finding(finding: Any, data: Data) -> Finding:
    if not (isinstance(finding, Finding) and isinstance(finding.says, Text)):
        raise TypeError("It must yield each result as Finding(verdict, Text(...)).")
    if not all(count == int(count) for count in finding.counts.values()):
        raise TypeError("Its counts must be whole numbers. Give other measurements as figures.")
    advises: Any = Text("{advice}", advice=finding.advises) if finding.advises else None
    if isinstance(finding.advises, Text):
        advises = _value(finding.advises)
    return replace(
        finding,
        says=_text(finding.says),
        advises=advises,
        repair=_repair(finding.repair, data),
        columns=tuple(map(_column_name, _listed(finding.columns))),
        figures={key: float(number) for key, number in finding.figures.items()},
        tables={name: partial(_as_arrow, fetch) for name, fetch in finding.tables.items()},
        evidence=tuple(map(_evidence, _listed(finding.evidence))),
    )


def _as_arrow(fetch: Callable[[], Any]) -> Any:
    import narwhals

    return narwhals.from_native(fetch(), eager_only=True).to_arrow()


def _listed(given: Any) -> list[Any]:
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]


def _column_name(column: Any) -> str:
    return column.text if isinstance(column, Name) else str(getattr(column, "name", column))


def _repair(repair: Any, data: Data) -> Repair | None:
    if repair is None:
        return None
    if not isinstance(repair, Repair):
        raise TypeError("Its repair must be one such as DropColumns(name) or SplitAgain().")
    names = [_column_name(column) for given in repair.columns for column in _listed(given)]
    if unknown := set(names) - {feature.name for feature in data.examples.features}:
        raise ValueError(f"Its repair names {min(unknown)!r}, which is no feature.")
    return type(repair)(*names)


def _evidence(evidence: Evidence) -> Evidence:
    rows = [[_value(cell) for cell in row] for row in evidence.rows]
    return Evidence(evidence.title, list(map(str, evidence.headings)), rows)


def _text(text: Text) -> Text:
    for _, key, noun, _ in Formatter().parse(text.template):
        if key is not None and key not in text.values:
            raise ValueError(f"Its Text has no value for {{{key}}}.")
        if noun and not noun[0].isalpha():
            raise ValueError(f"In a Text, a colon comes before a noun, and {noun!r} is none.")
    return Text(text.template, **{key: _value(value) for key, value in text.values.items()})


def _value(value: Any) -> Value:
    """Whatever is not a number, and is not marked as safe to show, may be one person's."""
    match value:
        case None:
            return None
        case Text():
            return _text(value)
        case Name() | Identifier() | Private():
            return type(value)(str(value.text))
        case Real() if math.isfinite(number := float(value)):
            if number.is_integer():
                return int(number)
            return Figure(
                number, max(0, _SIGNIFICANT_DIGITS - 1 - math.floor(math.log10(abs(number))))
            )
        case Iterable() if not isinstance(value, str | bytes | Mapping):
            return tuple(map(_value, value))
    return Private(str(value))
