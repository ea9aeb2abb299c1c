"""What a search has proved of one feature."""

from dataclasses import dataclass, field

from knowable.stats.variables import Mask

from .comparing import Output
from .cuts import Cut, Part

# The steps in which a report says how far ahead a feature reads: the usual lengths of windows.
# They are few, because the bisection over them costs a run for each halving.
DAYS_AHEAD = (0, 1, 2, 3, 5, 7, 14, 30, 60, 90, 180, 365)


@dataclass(eq=False)
class Leak:
    """A feature that moved in a run which took away nothing but the unknowable."""

    feature: str
    row: int
    """The example that shows it."""
    output: Output
    """The run that moved it."""
    rows: Mask
    """The examples on which such runs moved it."""
    cut: Cut | None = None
    """None if nothing was removed, and examples only got other values in their unknown cells."""
    parts: list[Part] = field(default_factory=list)
    """What it reads. If no run was left to tell, all that it may read."""
    beyond: int = -1
    """It reads past `DAYS_AHEAD[beyond]`. The default means that no lower bound is known."""
    within: int = len(DAYS_AHEAD)
    """It does not read past `DAYS_AHEAD[within]`. The default means that no upper bound is known."""
    pooled: bool = False
    """It reads the future only through a statistic of all examples, as a scaler does."""
