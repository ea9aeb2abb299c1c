"""What the searches share: the `Formula` that each returns, and how values are compared.

A stored column has often been rounded, so a formula agrees with it if one way of rounding explains
the difference on every row.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from knowable.engines import Column
from knowable.findings import Text
from knowable.findings.repairs import Rebuilt, Refitted
from knowable.stats.rounding import UNROUNDED, Rounding
from knowable.stats.variables import Floats, Mask, Variable
from knowable.tables import Data

from .series import Window

FEWEST_ROWS = 20
"""On fewer, one of the thousands of formulas that are tried could fit by chance."""
# A column of fewer whole values is a flag or a small count, and not a rounded quantity. At a step
# of 1, almost any formula would give it.
_FEWEST_WHOLE_VALUES = 20
# What was fitted on the training rows agrees with a fit on all rows wherever the held-out ones
# make no difference, so a near match to the latter may miss only one row in 200.
_FEW_SHARE = 0.005
# Even a small table may hold an odd cell or two.
_FEW_ROWS = 2

Mended = Rebuilt | Refitted | Text
"""What a feature becomes, or else why it can only be dropped."""
MADE_FROM_TARGET = Text("it is made from the target")
ONLY_AHEAD = Text("it looks only ahead, so nothing of it is known at the moment")
NEEDS_ALL_ROWS = Text("it has no meaning before all of its rows are known")
NEEDS_A_TIME = Text("without a time, nothing says which of an entity's rows it may read")

LOST_SOURCE = "a column that is no longer in the table"


class Reads(Enum):
    """The rows that a formula needs, which decide whether it leaks."""

    PAST = auto()
    LATER_ROWS = auto()
    OPEN_LABELS = auto()
    """The row's own label, or others whose horizon had not ended."""
    ALL_ROWS = auto()
    WHOLE_ENTITY = auto()
    LATER_ROWS_PERHAPS = auto()
    """Two columns are a shift apart, and nothing shows which is the one known at the moment."""
    LATER_ROWS_OF_A_LAG = auto()
    """Its source is named as a lag, so the source's later rows may hold no more than the present."""


@dataclass(frozen=True, eq=False)
class Encoding:
    """How a mean or a median of the target is taken for each category."""

    labels: Floats
    smoothing: float
    """The mean is shrunk as if the category had so many more rows, at the overall mean."""
    is_median: bool = False


@dataclass(frozen=True)
class Formula:
    column: Column
    says: Text
    """Completes "The column equals ..."."""
    reads: Reads
    rows: int
    """How many rows it was seen to reproduce."""
    source: Column | None = None
    """The column that it is computed from, or grouped by, if that is still in the table."""
    misses: int = 0
    """How many more rows it was tried on, and did not reproduce."""
    from_target: bool = False
    """Whether labels went into it."""
    scaling: str | None = None
    """The kind of scaler, if it is one that was fitted on the whole sample or on each entity."""
    window: Window | None = None
    encoding: Encoding | None = None
    doubt: Text | None = None
    """Why it is no proof, for a formula that cannot be held against each row."""
    is_undecided: bool = False
    """Whether it is a shift that is taken to read the past, although nothing proves that."""
    is_approximate: bool = False
    """Whether it only comes near the column's values."""
    remedy: str | None = None
    """Advice about `{name}`, where computing it from earlier rows would not be the cure."""
    may_be_planned: bool = False
    """Whether it may have been fixed in advance, and the rows that give it made to fit."""
    mend: Callable[[], Mended] | None = None
    """Computes it fairly. `repairs.py` does that for windows, encodings and z-scores."""
    panel: Data | None = None
    """The data with the series in which it was found, if the study does not declare them."""
    rest_of: Column | None = None
    """The smoothed feature whose residual it is, and whose fault it therefore shares."""

    @property
    def compared(self) -> int:
        return self.rows + self.misses

    @property
    def is_exact(self) -> bool:
        return not (self.misses or self.doubt)


def is_settled(column: Column, known: Mapping[Column, Formula]) -> bool:
    """Whether one of the `known` formulas gives the column exactly, so that no other need be sought."""
    return column in known and known[column].is_exact


def are_few(misses: float, rows: float) -> bool:
    """Whether a scaling or an encoding that misses so many is still a near match."""
    return misses <= max(_FEW_ROWS, _FEW_SHARE * rows)


def roundings_of(variable: Variable) -> list[Rounding]:
    """The ways of rounding that leave enough of a formula to recognise it by."""
    if variable.kind == "time" or (variable.whole and len(variable.levels) < _FEWEST_WHOLE_VALUES):
        return [UNROUNDED]
    return variable.roundings


def tolerance(variable: Variable) -> Floats:
    """For each row, the furthest that any rounding could have moved it. It serves to shortlist."""
    widest = variable.error
    for rounding in roundings_of(variable):
        low, high = rounding.interval(variable.values, variable.error)
        widest = np.fmax(widest, np.fmax(variable.values - low, high - variable.values))
    return widest


def agrees(
    variable: Variable, computed: Floats, rows: Mask, slack: Floats | float = 0.0
) -> tuple[Mask, Rounding]:
    """Which of `rows` equal `computed`, under the one rounding that suits most of them.

    `slack` is how far `computed` itself may be out.
    """
    best = np.zeros_like(rows), UNROUNDED
    for rounding in roundings_of(variable):
        same = rows & rounding.holds(variable.values, computed, variable.error + slack)
        if same.sum() > best[0].sum():
            best = same, rounding
        if np.array_equal(same, rows):
            break
    return best
