"""When a label may be trained on. A label is a record like any other, known once its horizon ends.

The audit, the splitter and the probe all compare these two numbers: a label is known at a moment
if its `label_end` is no later than that moment's `deadline`.
"""

from knowable.study import Boundary, Study
from knowable.study.durations import DAY
from knowable.tables.boundary import TimeComparison, including_moment
from knowable.tables.times import WHOLE_DAY, PeriodWidth, Time, start_of_day

_BY_DAY = (Boundary.BEFORE_DAY, Boundary.THROUGH_DAY)


def label_end(end: Time, boundary: Boundary) -> str:
    """SQL for the last microsecond that a label looks at, given the `end` from `tables/horizons.py`."""
    return f"({end.wall if boundary in _BY_DAY else end.at} + {end.width})"


def deadline(moment: Time, boundary: Boundary) -> str:
    """SQL for the last microsecond that the boundary lets a prediction at `moment` know."""
    if boundary in _BY_DAY:
        TimeComparison(moment, moment).need_one_clock()
        if boundary is Boundary.BEFORE_DAY:
            return f"({start_of_day(moment.wall)} - 1)"
        return f"({moment.last_day} + {DAY - 1})"
    if boundary is Boundary.BEFORE:
        return f"({moment.at} - 1)"
    # Two dates on one day are the same moment, and so are two equal periods. A date against a time
    # of day is in no known order.
    is_whole = moment.width == WHOLE_DAY or isinstance(moment.width, PeriodWidth)
    return f"({moment.at} + {moment.width})" if is_whole else moment.at


def boundary_for_lags(study: Study) -> Boundary:
    """A feature may read a label that ends at the moment itself, as yesterday's does in a daily series."""
    return including_moment(study.moment.boundary)
