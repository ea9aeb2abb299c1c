"""A formula that reproduces a column, and what it has to read to do so."""

from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from knowable.engines import Column
from knowable.findings import Text
from knowable.learning.variables import Floats, Mask, Variable


class Reads(Enum):
    PAST = auto()
    LATER_ROWS = auto()
    OPEN_LABELS = auto()
    """Labels whose horizon had not ended."""
    ALL_ROWS = auto()
    WHOLE_ENTITY = auto()
    LATER_ROWS_PERHAPS = auto()
    """Two columns are a shift apart, and nothing shows which is the one known at the moment."""


@dataclass(frozen=True)
class Formula:
    column: Column
    says: Text
    """Completes "The column equals ..."."""
    reads: Reads
    rows: int
    """How many rows it was seen to reproduce."""
    source: Column | None = None
    scaling: bool = False
    share: float = 1.0
    """Of the rows that it could be tried on."""


def agrees(variable: Variable, computed: Floats, slack: float = 0.0) -> Mask:
    """Where the column equals `computed`, allowing for how each was rounded."""
    tolerance = variable.rounding + slack + 1e-9 * np.abs(computed) + 1e-12
    close: Mask = np.abs(variable.values - computed) <= tolerance
    return close
