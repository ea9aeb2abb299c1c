"""Looks at each class, and searches in full those that show a sign of oversampling."""

from dataclasses import dataclass, field, replace

import numpy as np

from knowable.engines import Column
from knowable.findings import Text
from knowable.grouping.synthetic import lines, pattern
from knowable.grouping.synthetic.columns import FEWEST_COLUMNS, ClassRows, continuous_columns, read
from knowable.grouping.synthetic.first_look import Look, first_looks
from knowable.progress import announce
from knowable.stats import segments
from knowable.stats.segments import Triples
from knowable.stats.threads import one_thread
from knowable.stats.variables import Floats, Ints, Variable
from knowable.tables import Data
from knowable.tables.data import once
from knowable.tables.in_memory import each_target

# This many rows show which columns hold amounts, and how finely they are written.
_ROWS_FOR_COLUMNS = 2000
# A smaller class has no room for five lines and their ends.
_FEWEST_ROWS = 10
# The classes share the first look, and with more of them each would get too few rows.
_MOST_CLASSES = 100
# The full search grows faster than the rows. A class of this many takes about a minute.
MOST_ROWS = 200_000
# A class is untouched if it shows under a tenth of another's rate, over enough rows to tell.
_UNTOUCHED_RATE = 0.1
_FEWEST_TO_JUDGE = 30


@dataclass(frozen=True, eq=False)
class Oversampled:
    """The synthetic rows that one pass found in one class."""

    label: Column
    """The target whose class it is."""
    columns: list[Column]
    members: ClassRows
    triples: Triples
    """Each synthetic point of `members`, with its two parents."""
    margins: Floats
    """For each, the bits by which its evidence is more than strong. Below 0, it is weak."""

    @property
    def rows(self) -> Ints:
        return self.members.rows[np.isin(self.members.point_of, self.triples.rows)]


@dataclass(eq=False)
class Search:
    classes: list[Oversampled] = field(default_factory=list)
    columns: list[Column] = field(default_factory=list)
    compared: int = 0
    """The rows for which two others were sought."""
    total: int = 0
    """The rows of all classes that are large enough to search."""
    obstacle: Text | None = None
    """Why finding nothing would not show that there is nothing."""
    coarse_labels: list[list[Ints]] = field(default_factory=list)
    """Each class's rows, for each label under which the columns are too coarse to tell a single row."""
    has_other_lines: bool = False
    """Whether rows lie between others in a way that is no oversampler's."""
    unsearched: int = 0
    """The rows of the classes that showed a sign, and are too large to search."""


@once
def synthetic_rows(data: Data) -> Ints:
    """The ascending positions, from 0, of all synthetic rows, whichever side they are on.

    The split plays no part, so training rows that were honestly oversampled are among them.
    """
    found = [oversampled.rows for oversampled in search_classes(data).classes]
    return np.sort(np.concatenate([np.empty(0, dtype=np.intp), *found]))


@once
def search_classes(data: Data) -> Search:
    # A survival table is oversampled on its event, which is that target's variable.
    labels = [one.variable for one in each_target(data) if one.has_classes or one.is_survival]
    if not labels:
        return Search(obstacle=Text("The target has no classes, so none can be oversampled."))
    left = np.arange(data.examples.count)
    with one_thread():
        search = _search_among(data, labels, left)
        # Synthetic rows can hide others. What is left is searched just as its own audit would
        # search it, so that such an audit finds nothing more.
        new = list(search.classes)
        while new:
            left = np.setdiff1d(left, np.concatenate([found.rows for found in new]))
            new = _search_among(data, labels, left).classes
            search.classes += new
    return search


def _search_among(data: Data, labels: list[Variable], among: Ints) -> Search:
    """Of several labels, the one that shows the most rows is taken for the one that was oversampled."""
    large = {label: _large_classes(label, among) for label in labels}
    usable = [label for label in labels if 0 < len(large[label]) <= _MOST_CLASSES]
    if not usable:
        says = "It takes from 1 to {most} classes of {rows:row} or more, and the target has {n}."
        count = len(large[labels[0]])
        return Search(obstacle=Text(says, most=_MOST_CLASSES, rows=_FEWEST_ROWS, n=count))
    rng = np.random.default_rng(data.seed)
    sample = np.sort(rng.choice(among, min(len(among), _ROWS_FOR_COLUMNS), replace=False))
    columns = continuous_columns(data, sample, len(among))
    if len(columns) < FEWEST_COLUMNS:
        says = "It takes {least} continuous features to tell an interpolated row, and there {n:is|are} {n}."
        return Search(obstacle=Text(says, least=FEWEST_COLUMNS, n=len(columns)))
    searches = []
    for label in usable:
        classes = [among[label.codes[among] == code] for code in large[label]]
        searches.append(_search_label(data, label.column, columns, classes))
    return replace(
        max(searches, key=lambda search: sum(len(found.rows) for found in search.classes)),
        obstacle=next((search.obstacle for search in searches if search.obstacle), None),
        coarse_labels=[classes for search in searches for classes in search.coarse_labels],
        has_other_lines=any(search.has_other_lines for search in searches),
        unsearched=max(search.unsearched for search in searches),
    )


def _large_classes(label: Variable, among: Ints) -> Ints:
    """Their codes."""
    return np.flatnonzero(np.bincount(label.codes[among])[: len(label.levels)] >= _FEWEST_ROWS)


def _search_label(data: Data, label: Column, columns: list[Column], classes: list[Ints]) -> Search:
    search = Search(columns=columns, total=sum(map(len, classes)))
    looks = first_looks(data, columns, classes)
    # Oversampling leaves a class large, so small ones do not decide whether it could be seen.
    judged = [look for rows, look in zip(classes, looks, strict=True) if _is_large(rows, classes)]
    if not all(look.can_tell for look in judged):
        says = "The features are too coarse, or too closely tied, to tell an interpolated row."
        search.obstacle, search.coarse_labels = Text(says), [classes]
    for rows, look in zip(classes, looks, strict=True):
        if look.found and len(rows) > MOST_ROWS:
            search.unsearched += len(rows)
            continue
        if look.found:
            _search_in_full(data, search, label, rows, look, _is_alone(look, looks))
        search.compared += len(rows) if look.found else look.tried
    return search


def _is_large(rows: Ints, classes: list[Ints]) -> bool:
    return len(rows) >= max(map(len, classes)) / 4


def _is_alone(look: Look, looks: list[Look]) -> bool:
    rate = _UNTOUCHED_RATE * look.found / look.tried
    return any(
        other.tried >= _FEWEST_TO_JUDGE and other.found < rate * other.tried for other in looks
    )


def _search_in_full(
    data: Data, search: Search, label: Column, rows: Ints, look: Look, is_alone: bool
) -> None:
    announce(f"Looking for synthetic rows among {len(rows):,}")
    members = ClassRows.of(rows, *read(data, look.columns, rows))
    points, rng = members.points, np.random.default_rng(data.seed)
    found = lines.strong_lines(points, rng)
    has_lines = len(found) > 0
    ended = found.take(pattern.has_real_parents(found))
    points = replace(points, formulas=segments.formulas(points, ended))
    found = found.take(segments.bits(points, found) >= lines.strong_bits(points))
    if not pattern.is_oversampling(points, found, members.first_rows, is_alone):
        search.has_other_lines |= has_lines
        return
    found = lines.with_weak_lines(points, found, rng)
    found = found.take(~pattern.is_filled_in(points, found))
    if not len(found):
        search.has_other_lines = True
        return
    margins = segments.bits(points, found) - lines.strong_bits(points)
    search.classes.append(Oversampled(label, look.columns, members, found, margins))
