"""Keeps row-level values out of reports and errors, where the study's privacy asks for it."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from knowable.errors import CheckError, InputError
from knowable.findings import Text
from knowable.findings.small_cells import (
    NOTICE,
    is_small,
    redacted_texts,
    risky_counts,
    without_values,
)
from knowable.study import Study

# The keys of a study that may hold a frame, whose values an error must not show.
_HOLD_ROWS: dict[str, Any] = {
    "examples": {"source"},
    "events": {"__all__": {"source"}},
    "serving": True,
    "omop": True,
    "hierarchy": {"source"},
}


@contextmanager
def guarded(study: Study) -> Iterator[None]:
    if not study.private:
        yield
        return
    try:
        yield
    except Exception as error:
        if not isinstance(error, InputError):
            cause = type(error.__cause__ or error).__name__
            failure: Exception = CheckError(
                f"The work failed with {cause}, whose message is hidden."
            )
        else:
            declared = repr(study.model_dump(exclude=_HOLD_ROWS))
            known = {
                *re.findall(r"'([^']*)'", declared),
                *re.findall(r"column '([^']*)'", str(error)),
            }
            failure = type(error)(without_values(str(error), known))
    else:
        return
    # Outside the handler, so that the original is not even attached to it.
    raise failure from None


def shown_counts(study: Study, counts: Sequence[int], *beside: int) -> list[int | None]:
    """The counts as they may be printed together: None for each that is hidden."""
    if not study.private:
        return list(counts)
    risky = risky_counts([*counts, *beside])
    return [None if count in risky else count for count in counts]


def shown_parts(study: Study, parts: Sequence[int]) -> list[int | None]:
    """Like `shown_counts`, for counts that add up to a total which the reader may know."""
    shown: list[int | None] = list(parts)
    if not study.private:
        return shown
    hidden = 0
    # The smallest first, until what is hidden is neither one part nor a small rest.
    for place, count in sorted(enumerate(parts), key=lambda pair: pair[1]):
        alone = shown.count(None) == 1
        if count and (is_small(count) or alone or is_small(hidden)):
            shown[place], hidden = None, hidden + count
    return shown


def shown_notes(study: Study, notes: Sequence[Text], *beside: int) -> tuple[Text, ...]:
    return (*redacted_texts(notes, beside), NOTICE) if study.private else tuple(notes)


def has_small_class(classes: Iterable[float], entities: Iterable[int]) -> bool:
    """Whether some class has 1 to 20 entities. A baseline's score would give its size."""
    members = Counter(label for label, _ in set(zip(classes, entities, strict=True)))
    return any(map(is_small, members.values()))
