"""The All of Us rule: no row-level value, no count from 1 to 20, and nothing that gives one away."""

import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import pairwise
from string import Formatter
from typing import TypeVar, cast

from knowable.findings.audit import Audit
from knowable.findings.finding import Evidence, Finding
from knowable.findings.values import Figure, Identifier, Instant, Private, Share, Text, Value

AnyAudit = TypeVar("AnyAudit", bound=Audit)

_SMALL = 20
_HIDDEN = "(hidden)"
# Counts of these are not counts of people.
_THINGS = {"check", "feature", "column", "run", "day", "level", "sorted feature", "concept"}
_THING_KEYS = {"features", "runs", "concepts"}


def redacted(audit: AnyAudit) -> AnyAudit:
    """A count is hidden if it is small, or lies within 20 of another, and so is all else in its finding."""
    totals = filter(None, [audit.rows, audit.entities])
    texts = [*audit.notes, *(audit.price.notes if audit.price else ())]
    every = sorted(
        {0, *totals, *(n for one in audit.findings for n in _numbers(one)), *_counts(tuple(texts))}
    )
    risky = {high for low, high in pairwise(every) if high - low <= _SMALL}
    risky |= {low for low, high in pairwise(every) if low and high - low <= _SMALL}

    def note(text: Text) -> Text:
        return _text(text, numbers=bool(risky.intersection(_counts(text))))

    price = audit.price and replace(
        audit.price,
        notes=tuple(map(note, audit.price.notes)),
        rows=None if audit.price.rows != audit.rows or audit.rows in risky else audit.rows,
    )
    moments = audit.bins_by_moment
    return replace(
        audit,
        findings=tuple(_finding(finding, risky) for finding in audit.findings),
        rows=None if audit.rows in risky else audit.rows,
        entities=None if audit.entities in risky else audit.entities,
        notes=(
            *map(note, audit.notes),
            Text("Under the All of Us rule, row-level values and small counts are hidden."),
        ),
        bins_by_moment=moments
        and replace(moments, rows=[[_value(v, True) for v in row] for row in moments.rows]),
        price=price,
    )


def without_values(message: str, known: Collection[str]) -> str:
    """An error's message with no number, and nothing in quotes but the `known` names."""
    quoted = r"""(?<!\w)(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")(?!\w)"""

    def hidden(match: re.Match[str]) -> str:
        size = match["size"] or ""
        return match[0] if size or match[0][1:-1] in known or match[0][1:2] == "%" else _HIDDEN

    return re.sub(
        rf"{quoted}|(?P<size>[\d.,]+ GB)|(?<![\w/.-])-?\d[\d,.:-]*(?![\w/])", hidden, message
    )


def _finding(finding: Finding, risky: Collection[int]) -> Finding:
    numbers = any(number in risky for number in _numbers(finding))
    return replace(
        finding,
        says=_text(finding.says, numbers=numbers),
        advises=finding.advises and _text(finding.advises, numbers=numbers),
        counts={
            key: cast("int", None) if numbers and n and key not in _THING_KEYS else n
            for key, n in finding.counts.items()
        },
        figures={} if numbers else finding.figures,
        evidence=tuple(filter(None, map(_names_only, finding.evidence))),
        tables={},
        pictures=None,
        signs=tuple(_finding(sign, risky) for sign in finding.signs),
    )


def _names_only(evidence: Evidence) -> Evidence | None:
    """A table's cells are rows, or small parts of a whole. Only one of words alone is safe."""
    safe = all(_value(cell, True) == cell for row in evidence.rows for cell in row)
    return evidence if safe else None


def _numbers(finding: Finding) -> list[int]:
    counts = [n for key, n in finding.counts.items() if key not in _THING_KEYS]
    # Each repeated key has two rows at least, which leaves the rest to be worked out.
    counts += [2 * finding.counts.get("keys", 0)]
    return [*counts, *_counts(finding.says), *(n for sign in finding.signs for n in _numbers(sign))]


def _things(text: Text) -> set[str]:
    return {key for _, key, noun, _ in Formatter().parse(text.template) if key and noun in _THINGS}


def _counts(value: Value) -> Iterator[int]:
    match value:
        case int():
            yield value
        case Share(part, whole) if whole > 1:
            yield from (round(part), round(whole))
        case Text():
            used = {key for _, key, *_ in Formatter().parse(value.template)} - _things(value)
            yield from _counts(tuple(one for key, one in value.values.items() if key in used))
        case tuple():
            for one in value:
                yield from _counts(one)


def _text(text: Text, *, numbers: bool) -> Text:
    things = _things(text)
    return Text(
        text.template, **{k: _value(v, numbers and k not in things) for k, v in text.values.items()}
    )


def _value(value: Value, numbers: bool) -> Value:
    match value:
        case Identifier() | Private() | Instant():
            return _HIDDEN
        case int() if numbers and value:
            return _HIDDEN
        case Share() | Figure() if numbers:
            return _HIDDEN
        case Text():
            return _text(value, numbers=numbers)
        case tuple():
            return tuple(_value(one, numbers) for one in value)
        case _:
            return value
