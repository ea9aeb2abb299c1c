"""The other ways in which the paths could name the subjects, should the guess at them be wrong.

Every run of words and numbers in a file's name, or in a folder above it, is a reading. Nothing here
needs to know the layout. `grouping/hidden_units/readings.py` weighs them.
"""

import re
from collections.abc import Collection, Iterator, Sequence

import numpy as np

from knowable.findings import Text
from knowable.sources.images.layout import Names
from knowable.sources.images.listing import image_stem
from knowable.sources.images.namings import (
    DATE,
    POSITION_WORDS,
    SUBJECT_WORDS,
    named_subject,
    without_occasion,
)
from knowable.sources.images.stems import LONG_NUMBER
from knowable.stats.graphs import first_in_group
from knowable.stats.variables import Ints
from knowable.tables.images import OtherReading
from knowable.tables.side_labels import is_side
from knowable.tables.words import tokens

_PART = re.compile(r"(?<![a-z0-9])(?=[a-f]*\d)[0-9a-f]{8,}(?![a-z0-9])|[^\W\d_]+|\d+")
_DATE = re.compile(rf"(?<!\d){DATE}(?!\d)")
# These may also start the name of a subject, as in `vol7` or `T12`.
_OF_SLICES = POSITION_WORDS - {"vol", "t"}
# The file and the three folders above it. Higher ones hold whole collections.
_LEVELS = 4
# Subjects come early in a name.
_MOST_PARTS = 8
# A reading is judged by so many of the rows that it groups.
_ROWS_SEEN = 50
_IF_NAMESAKES = {
    "class": 'If they are different people, add to [examples]: entity = ["label", "subject"]',
    "side": "If they are different people, give an --entity-pattern that takes in the side's folder.",
}


def numbered(names: Names) -> Ints:
    """The first row with each row's name. A row with none stands alone."""
    firsts: dict[str, int] = {}
    return np.array(
        [firsts.setdefault(name, row) if name else row for row, name in enumerate(names)]
    )


def readings_of(
    paths: Names, subjects: Names, classes: Names, *, are_guessed: bool
) -> tuple[OtherReading, ...]:
    """`are_guessed` says that a part of the subjects' own names may be the true subject."""
    of_classes = {word for name in {*classes} if name for word in _PART.findall(name.lower())}
    of_classes = {word for word in of_classes if not word.isdigit()}
    found: dict[bytes, OtherReading] = {}
    of_names = list(_within_names(subjects)) if any(subjects) else []
    # A DICOM PatientID may carry the visit too, as `P001_V2` does.
    across_visits = numbered([name and _without_visit(name) for name in subjects])
    if not np.array_equal(across_visits, numbered(subjects)):
        shared = "their name, but for a visit or a side of the body"
        found[across_visits.tobytes()] = OtherReading(across_visits, shared, True, is_likely=True)
    for reading in of_names if are_guessed else ():
        found.setdefault(reading.numbers.tobytes(), reading)
    levels = [image_stem(path or "").split("/")[::-1] for path in paths]
    own = _split(subjects, of_classes)
    for level in range(_LEVELS):
        parts = _split([path[level] if path[level:] else None for path in levels], of_classes)
        for start, end, numbers in _runs(parts):
            is_identifier = end == start + 1 and _is_identifier(parts, own, numbers, start)
            shared = "a part of a folder's name" if level else "a part of their files' names"
            found.setdefault(numbers.tobytes(), OtherReading(numbers, shared, is_identifier))
    for reading in of_names:
        # A part of a name that was no guess counts only if the pictures speak for it.
        found.setdefault(reading.numbers.tobytes(), OtherReading(reading.numbers, reading.shared))
    return (*_namesakes(subjects, classes, [path[0] for path in levels]), *found.values())


def _within_names(subjects: Names) -> Iterator[OtherReading]:
    names = [name and name.rpartition("/")[2] for name in subjects]
    parts, as_written = _split(names, ()), numbered(names)
    for start, end, numbers in _runs(parts):
        if not np.array_equal(numbers, as_written):
            is_start = start == 0 and _mostly(parts, numbers, end - 1, r"\d+")
            shared = "the start of their name" if start == 0 else "a part of their name"
            yield OtherReading(numbers, shared, end == start + 1 or start == 0, is_start)


def _without_visit(subject: str) -> str:
    named = named_subject(subject)
    if named and named[1].groupdict().get("visit"):
        return named[1]["subject"]
    return without_occasion(subject)


def _namesakes(subjects: Names, classes: Names, stems: Sequence[str]) -> Iterator[OtherReading]:
    """A subject that was parted from its namesakes starts with its class or its side."""
    names, scopes = list(subjects), set()
    for row, (subject, label) in enumerate(zip(subjects, classes, strict=True)):
        *above, name = (subject or "").split("/")
        # `AD_12` and `CN_12` are two names, whereas `patient12` in each class is one.
        written = tokens(stems[row]) if above else []
        for scope in [scope for scope in above if scope.lower() not in written]:
            if scope == label or is_side(scope):
                scopes.add("class" if scope == label else "side")
                above.remove(scope)
        names[row] = "/".join([*above, name]) or None
    if scopes:
        scope = "side" if "side" in scopes else "class"
        shared = f"a number, though each {scope} seems to count from the start"
        yield OtherReading(numbered(names), shared, remedy=Text(_IF_NAMESAKES[scope]))


def _split(names: Names, of_classes: Collection[str]) -> list[list[str]]:
    """The words and numbers of each name, less dates, classes and the numbers of slices."""
    parts_of: dict[str | None, list[str]] = {}
    for name in {*names}:
        parts = _PART.findall(_DATE.sub(" ", (name or "").lower()))
        parts_of[name] = [
            part
            for before, part in zip(["", *parts], parts, strict=False)
            if part not in of_classes and not (part.isdigit() and before in _OF_SLICES)
        ][:_MOST_PARTS]
    return [parts_of[name] for name in names]


def _runs(parts: Sequence[list[str]]) -> Iterator[tuple[int, int, Ints]]:
    """Where each run of parts starts and ends, and how it groups the rows, if it does."""
    columns = [
        numbered([(own[at].lstrip("0") or "0") if own[at:] else None for own in parts])
        for at in range(max(map(len, parts)))
    ]
    alone = np.arange(len(parts))
    for start in range(len(columns)):
        numbers = np.zeros(len(parts), dtype=np.intp)
        for end, column in enumerate(columns[start:], start + 1):
            numbers = first_in_group(numbers * len(parts) + column)
            if np.array_equal(numbers, alone):
                break
            if numbers.any():
                yield start, end, numbers


def _some_grouped(numbers: Ints) -> list[int]:
    rows = np.flatnonzero(numbers != np.arange(len(numbers)))
    return list(rows[:: len(rows) // _ROWS_SEEN + 1].tolist())


def _mostly(parts: Sequence[list[str]], numbers: Ints, at: int, pattern: str) -> bool:
    rows = _some_grouped(numbers)
    return 2 * sum(bool(re.fullmatch(pattern, parts[row][at])) for row in rows) > len(rows)


def _is_identifier(
    parts: Sequence[list[str]], of_subjects: Sequence[list[str]], numbers: Ints, at: int
) -> bool:
    """A long number, or one after a word for a subject, that is not in the subject's own name."""
    rows = _some_grouped(numbers)
    if 2 * sum(parts[row][at] in of_subjects[row] for row in rows) > len(rows):
        return False
    follows_a_word = at > 0 and _mostly(parts, numbers, at - 1, "|".join(SUBJECT_WORDS))
    return follows_a_word or _mostly(parts, numbers, at, LONG_NUMBER.pattern)
