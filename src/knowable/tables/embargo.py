"""When a label may be trained on. A label is a record like any other, known once its horizon ends.

The audit, the splitter and the probe all compare these two numbers: a label is known at a moment
if its `label_end` is no later than that moment's `deadline`.
"""

from knowable.study import Boundary, Study
from knowable.study.durations import DAY, micros
from knowable.tables.boundary import Held
from knowable.tables.times import WHOLE_DAY, Time, start_of_day

_BY_DAY = (Boundary.BEFORE_DAY, Boundary.THROUGH_DAY)


def label_end(study: Study, moment: Time) -> str:
    """SQL for the last microsecond that the label of an example at `moment` looks at."""
    end = moment.plus(micros(study.outcome.horizon) if study.outcome.horizon else 0)
    return f"({end.wall if study.moment.boundary in _BY_DAY else end.at} + {end.width})"


def deadline(study: Study, moment: Time) -> str:
    """SQL for the last microsecond that the boundary lets a prediction at `moment` know."""
    boundary = study.moment.boundary
    if boundary in _BY_DAY:
        Held(moment, moment).need_one_clock()
        day = start_of_day(moment.wall)
        return f"({day} - 1)" if boundary is Boundary.BEFORE_DAY else f"({day} + {DAY - 1})"
    if boundary is Boundary.BEFORE:
        return f"({moment.at} - 1)"
    # Two dates on one day are the same moment. A date against a time of day is in no known order.
    return f"({moment.at} + {WHOLE_DAY})" if moment.width == WHOLE_DAY else moment.at
