"""Which of the ways to find a table's rows, in which earlier table, is to be believed."""

import numpy as np

from knowable.execution.watch.lineage import matching
from knowable.execution.watch.lineage.cell_matching import by_cells
from knowable.execution.watch.lineage.cells import Cells
from knowable.execution.watch.lineage.matching import Match
from knowable.execution.watch.lineage.tables import Table

# A search by cells sorts whole columns, so only the longest tables get one.
_SEARCHED_BY_CELLS = 6
# So many columns of distinct values that agree leave no doubt, however wide the table is.
_MANY_COLUMNS = 10
# A match is good enough to stop at if it leaves no more than a twentieth of the rows in doubt.
_GOOD = 0.95


def best_match(cells: Cells, earlier: list[Table]) -> Match | None:
    best, siblings = None, set()
    # The longest table is the one that was cut up. A part of it would hide that a row has a twin.
    longest = sorted(earlier, key=len, reverse=True)
    for parent in longest:
        match = matching.by_whole_rows(cells, parent)
        if not match and not best and (plain := matching.by_index_alone(cells, parent)):
            return plain
        if match and 0.2 < match.found < 1:
            siblings.add(parent)
        if match and match.found >= 0.5:
            best = better(best, match)
            if match.sure == 1 and not _repeats_too_often(match):
                return match
            if match.found == 1:
                break
    for parent in earlier:
        # It has most of these very rows, and no gaps to have been filled: so the rest are others.
        is_sibling = parent in siblings and not np.isnan(parent.cells.values).any()
        for match in () if is_sibling else matching.by_order(cells, parent):
            best = better(best, match)
    # One column can agree with a neighbouring fold's by luck. Most of the columns cannot.
    if is_good(best) and best and best.evidence > 0.6 * min(cells.width, _MANY_COLUMNS):
        return best
    widest = sorted(earlier, key=lambda table: (len(table), table.cells.width), reverse=True)
    for parent in widest[:_SEARCHED_BY_CELLS]:
        match = by_cells(cells, parent)
        best = better(best, match)
        if match and match.found == 1:
            break
    return best


def is_good(match: Match | None) -> bool:
    if not match or match.found < 1 or match.evidence <= matching.FAINT:
        return False
    # A handful of rows is found by some cells in many places, such as by a lag in the row before.
    if len(match.positions) < 20 and match.evidence <= 2 * matching.FAINT:
        return False
    return match.sure >= _GOOD and not _repeats_too_often(match)


def _repeats_too_often(match: Match) -> bool:
    """Whether it takes one row for several, which a table with the copies in it would not."""
    found = match.positions[match.positions >= 0]
    return bool(len(found) and np.bincount(found).max() > 1)


def better(best: Match | None, other: Match | None) -> Match | None:
    """Of two matches that are as good, the first."""
    if not best or not other:
        return best or other
    return other if _merit(other) > _merit(best) else best


def _merit(match: Match) -> tuple[float, ...]:
    found = match.positions[match.positions >= 0]
    distinct = np.count_nonzero(np.bincount(found)) / len(match.positions)
    is_plain = match.evidence > matching.FAINT and match.found >= 0.5
    return is_plain, match.found, round(distinct, 2), round(match.sure, 2), match.evidence
