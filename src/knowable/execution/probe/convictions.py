"""What a search has proved of one feature."""

from dataclasses import dataclass, field

from knowable.stats.variables import Mask

from .comparing import Output
from .cuts import Cut, Part

DAYS_AHEAD = (0, 1, 2, 3, 5, 7, 14, 30, 60, 90, 180, 365)


@dataclass(eq=False)
class Conviction:
    feature: str
    row: int
    """The example that shows it."""
    output: Output
    """The run that changed it."""
    rows: Mask
    """The examples on which sound runs changed it."""
    cut: Cut | None = None
    """None if nothing was removed, and examples only got other values in their unknown cells."""
    parts: list[Part] = field(default_factory=list)
    """What it reads; all that was taken, if no run was left to tell."""
    beyond: int = -1
    within: int = len(DAYS_AHEAD)
    """It reads past `DAYS_AHEAD[beyond]`, and not past `DAYS_AHEAD[within]`."""
    pooled: bool = False
    """It reads the future only through a statistic of all examples, as a scaler does."""
