"""The dates in a pandas index that has no name, and so is not read as a column."""

import sys
from typing import Any

import numpy as np

from knowable.stats.variables import Floats


def index_dates(frame: Any) -> Floats | None:
    """In days since 1970. None for any other source."""
    if (level := _level_of_dates(frame)) is None:
        return None
    import pandas as pd

    dates = frame.index.get_level_values(level)
    if isinstance(dates, pd.PeriodIndex):
        dates = dates.to_timestamp()
    days = (dates - pd.Timestamp(0, tz=dates.tz)) / pd.Timedelta(days=1)
    return np.asarray(days, dtype=float)


def with_named_dates(frame: Any, name: str) -> Any:
    """The pandas frame with a name for its `index_dates`, by which they can be declared."""
    names, dates = list(frame.index.names), _level_of_dates(frame)
    return frame.rename_axis([name if level == dates else old for level, old in enumerate(names)])


def _level_of_dates(frame: Any) -> int | None:
    # Only a program that has imported pandas can have given one of its frames.
    pd = sys.modules.get("pandas")
    if not (pd and isinstance(frame, pd.DataFrame)):
        return None
    for level, name in enumerate(frame.index.names):
        values = frame.index.get_level_values(level)
        if name is None and isinstance(values, pd.DatetimeIndex | pd.PeriodIndex):
            return level
    return None
