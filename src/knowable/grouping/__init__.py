"""Rows that belong together though nobody declared it: copies, near-copies and hidden units."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from knowable.findings import Value

if TYPE_CHECKING:
    from knowable.stats.variables import Ints, Mask


@dataclass(frozen=True, eq=False)
class Grouping:
    called: Value
    """Completes "Kept whole: ..."."""
    numbers: "Ints"
    """Rows with the same number belong together."""
    in_gap: "Mask | None" = None
    """For blocks of consecutive windows: the rows to leave out, so that no two blocks overlap."""
