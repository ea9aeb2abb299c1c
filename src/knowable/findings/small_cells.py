"""The All of Us rule: no row-level value, no count from 1 to 20, and nothing that gives one away."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from string import Formatter
from typing import TypeVar, cast

from knowable.findings.audit import Audit
from knowable.findings.finding import Evidence, Finding
from knowable.findings.scorecard import Scorecard
from knowable.findings.values import Figure, Identifier, Instant, Private, Share, Text, Value

AnyAudit = TypeVar("AnyAudit", bound=Audit)
AnyScorecard = TypeVar("AnyScorecard", bound=Scorecard)

# The All of Us policy forbids publishing a count of 1 to 20 participants.
_SMALL = 20
HIDDEN = "(hidden)"
NOTICE = Text("Under the All of Us rule, row-level values and small counts are hidden.")
# Counts of these are not counts of people.
_THINGS = {
    "check",
    "feature",
    "column",
    "run",
    "day",
    "level",
    "sorted feature",
    "concept",
    "site",
    "target",
}
_THING_KEYS = {"features", "runs", "concepts", "sites", "targets"}


def is_small(count: int) -> bool:
    return 0 < count <= _SMALL


def risky_counts(counts: Iterable[int]) -> set[int]:
    """Those that are small, or lie so near another that their difference is."""
    every = sorted({0, *counts})
    return {n for low, high in pairwise(every) if is_small(high - low) for n in (low, high) if n}


def redacted_texts(texts: Sequence[Text], beside: Iterable[int] = ()) -> tuple[Text, ...]:
    """Sentences that are shown together, and `beside` some further counts."""
    risky = risky_counts([*beside, *_counts(tuple(texts))])
    return tuple(_text(text, numbers=bool(risky.intersection(_counts(text)))) for text in texts)


def redacted(audit: AnyAudit) -> AnyAudit:
    """A count is hidden if it is small, or lies within 20 of another, and so is all else in its finding."""
    price_notes = audit.price.notes if audit.price else ()
    every = [
        *filter(None, [audit.rows, audit.entities]),
        *(n for finding in audit.findings for n in _numbers(finding)),
        *_counts((*audit.notes, *price_notes)),
    ]
    risky = risky_counts(every)
    price = audit.price and replace(
        audit.price,
        notes=redacted_texts(price_notes, every),
        # A single fold may hold few cases.
        steps=tuple(replace(step, folds=()) for step in audit.price.steps),
        confirmed=replace(audit.price.confirmed, folds=()),
        moments=tuple(replace(step, folds=()) for step in audit.price.moments),
        rows=None if audit.price.rows != audit.rows or audit.rows in risky else audit.rows,
    )
    moments = audit.bins_by_moment
    return replace(
        audit,
        findings=tuple(_finding(finding, risky) for finding in audit.findings),
        rows=None if audit.rows in risky else audit.rows,
        entities=None if audit.entities in risky else audit.entities,
        notes=(*redacted_texts(audit.notes, every), NOTICE),
        bins_by_moment=moments
        and replace(moments, rows=[[_value(v, True) for v in row] for row in moments.rows]),
        price=price,
    )


def without_small_counts(scores: AnyScorecard) -> AnyScorecard:
    """The counts of `score`, under the same rule. Those of all targets and test sets are seen together."""
    every = [
        count
        for part in scores.with_parts()
        for count in (part.rows or 0, part.entities or 0, *_counts(part.notes))
    ]
    shown = _scorecard(scores, every)
    return replace(shown, notes=(*shown.notes, NOTICE))


def _scorecard(scores: AnyScorecard, every: Sequence[int]) -> AnyScorecard:
    risky, notes, lead = risky_counts(every), redacted_texts(scores.notes, every), scores.lead_time
    if lead and risky_counts([lead.outcomes, lead.alerted, lead.too_late]):
        lead = None
        notes = Text("No lead time is shown, since it would count a few participants."), *notes
    return replace(
        scores,
        rows=None if scores.rows in risky else scores.rows,
        entities=None if scores.entities in risky else scores.entities,
        lead_time=lead,
        notes=notes,
        targets=tuple(_scorecard(part, every) for part in scores.targets),
        external=tuple(_scorecard(part, every) for part in scores.external),
    )


def without_values(message: str, known: Collection[str]) -> str:
    """An error's message with no number, and nothing in quotes but the `known` names."""
    quoted = r"""(?<!\w)(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")(?!\w)"""

    def hidden(match: re.Match[str]) -> str:
        size = match["size"] or ""
        return match[0] if size or match[0][1:-1] in known or match[0][1:2] == "%" else HIDDEN

    return re.sub(
        rf"{quoted}|(?P<size>[\d.,]+ GB)|(?<![\w/.-])-?\d[\d,.:-]*(?![\w/])", hidden, message
    )


def redacted_finding(finding: Finding) -> Finding:
    """With no count at all, for a finding that is shown apart from its audit."""
    return _finding(finding, set(_numbers(finding)))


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
        repair=finding.repair and finding.repair.without_plan(),
        tables={},
        draw=None,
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
            return HIDDEN
        case int() if numbers and value:
            return HIDDEN
        # A share that comes without its counts may be of a few people, and the total is shown.
        case Share(part, 1) if 0 < part < 1:
            return HIDDEN
        case Share() | Figure() if numbers:
            return HIDDEN
        case Text():
            return _text(value, numbers=numbers)
        case tuple():
            return tuple(_value(one, numbers) for one in value)
        case _:
            return value
