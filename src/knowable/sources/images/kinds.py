"""Tells whether names that were guessed to be subjects are classes or breeds."""

from collections import defaultdict
from collections.abc import Sequence
from enum import Enum, auto

from knowable.sources.images.layout import Names
from knowable.stats.resemblance import ALIKE, MOST_PAIRS, resemblance
from knowable.tables.images import Images

# Nearly every class is on several sides. A rare one may have missed the smaller side.
_LEAST_ON_SEVERAL = 0.8
# A class has at least this many images on average. With fewer, the names are not taken for classes.
_FEWEST_IMAGES = 6


class Kinds(Enum):
    NO = auto()
    PERHAPS = auto()
    SURELY = auto()


def as_kinds(
    subjects: Names, classes: Names, sides: Names, stems: Sequence[str], images: Images
) -> Kinds:
    """Subjects that were split by slice are on every side too, but their pictures are alike."""
    rows_of: dict[str, list[int]] = defaultdict(list)
    for row, subject in enumerate(subjects):
        if subject:
            rows_of[subject].append(row)
    spread = [rows for rows in rows_of.values() if len({sides[row] for row in rows}) > 1]
    if len(spread) < max(3, _LEAST_ON_SEVERAL * len(rows_of)):
        return Kinds.NO
    # The two in the middle are neighbours, if these are slices.
    in_order = [sorted(rows, key=lambda row: (len(stems[row]), stems[row])) for rows in spread]
    pairs = [[[rows[len(rows) // 2 - 1]], [rows[len(rows) // 2]]] for rows in in_order[:MOST_PAIRS]]
    if not images.thumbnails.any() or resemblance(images.thumbnails, pairs) >= ALIKE:
        return Kinds.NO
    are_words = not any(character.isdigit() for name in rows_of for character in name)
    # Slices are numbered afresh for each subject, and photographs through the whole collection.
    are_unique = len({*stems}) == len(stems)
    are_many = len(stems) >= _FEWEST_IMAGES * len(rows_of)
    if any(classes):
        # People's folders have capitals. A file's name is read in lower case, and so does not show it.
        are_folders = not any(
            stems[rows[0]].lower().startswith(name) for name, rows in rows_of.items()
        )
        are_breeds = are_words and are_folders and all(map(str.islower, rows_of))
        return Kinds.SURELY if are_breeds and are_unique and are_many else Kinds.NO
    is_counted = {*rows_of} <= {*map(str, range(len(rows_of) + 1))}
    return Kinds.SURELY if are_unique and are_many and (are_words or is_counted) else Kinds.PERHAPS
