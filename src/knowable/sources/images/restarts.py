"""Tells whether subjects are numbered afresh in each class or on each side.

`person1` in two classes is two people if each class counts from 1, and one if that person has images
of both classes. The numbers, the rest of the files' names and the pixels are asked in turn.
"""

import re
from collections import defaultdict
from collections.abc import Sequence

from knowable.sources.images.layout import Names
from knowable.stats.resemblance import ALIKE, MOST_PAIRS, resemblance
from knowable.tables.images import Images

# A counter fills at least this share of its range. The rest may have been dropped for quality.
_LEAST_FILLED = 0.8

Rows = dict[str, dict[str, list[int]]]
"""For each subject's name, its rows in each scope."""


def restarted(
    subjects: Names, scopes: Names, stems: Sequence[str], images: Images, *, by_side: bool
) -> set[str]:
    """The names that stand for another person in each of the `scopes`."""
    by_shape: dict[str, Rows] = defaultdict(lambda: defaultdict(lambda: defaultdict(list)))
    for row, (subject, scope) in enumerate(zip(subjects, scopes, strict=True)):
        # BIDS gives each participant a label that no other has.
        if subject and scope and re.search(r"\d", subject) and not subject.startswith("sub-"):
            by_shape[re.sub(r"\d+(?=\D*$)", "#", subject)][subject][scope].append(row)
    found: set[str] = set()
    for rows in by_shape.values():
        shared = {subject: own for subject, own in rows.items() if len(own) > 1}
        if not shared or not _each_counts_from_the_start(rows, by_side=by_side):
            continue
        if not _share_out_positions(shared, stems) and not _resemble(shared, images):
            found |= rows.keys()
    return found


def _each_counts_from_the_start(rows: Rows, *, by_side: bool) -> bool:
    numbers: dict[str, set[int]] = defaultdict(set)
    for subject, own in rows.items():
        for scope in own:
            numbers[scope].add(int(re.findall(r"\d+", subject)[-1]))
    start = min(map(min, numbers.values()))
    # Sides differ in size, so the very same numbers on each are the same subjects.
    if by_side and len({max(counted) for counted in numbers.values()}) == 1:
        return False
    return all(
        min(counted) == start and len(counted) >= _LEAST_FILLED * (max(counted) - start + 1)
        for counted in numbers.values()
    )


def _share_out_positions(shared: Rows, stems: Sequence[str]) -> bool:
    """Whether each name's slices are divided between the scopes, as one person's would be."""
    positions, clashes = [], 0
    for own in shared.values():
        each = [{_last_number(stems[row]) for row in rows} for rows in own.values()]
        clashes += len(set().union(*each)) < sum(map(len, each))
        positions += [position for found in each for position in found]
    # A number that runs on through the whole folder never clashes, and shows nothing.
    recur = 2 * len({*positions}) <= len(positions)
    return recur and 2 * clashes < len(shared)


def _last_number(stem: str) -> str:
    return next(reversed(re.findall(r"\d+", stem)), "")


def _resemble(shared: Rows, images: Images) -> bool:
    pairs = [list(own.values())[:2] for own in list(shared.values())[:MOST_PAIRS]]
    return len(pairs) >= 3 and resemblance(images.thumbnails, pairs) >= ALIKE
