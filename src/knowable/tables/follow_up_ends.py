"""When each row's own follow-up ends. A survival label is known then, whatever the horizon is."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from knowable.engines import double
from knowable.findings import Name, Text
from knowable.study.durations import DAY, SECOND
from knowable.tables.data import Data, once
from knowable.tables.embargo import label_end
from knowable.tables.follow_up_units import MONTH, follow_up_unit
from knowable.tables.horizons import LONGEST_OVERRUN
from knowable.tables.positive import is_positive
from knowable.tables.times import WHOLE_DAY, Scale, Time

if TYPE_CHECKING:
    from knowable.stats.variables import Floats

# People also take a month as 30 days, and a year as 365.
_SHORTEST_READING = {MONTH: 30 * DAY, 12 * MONTH: 365 * DAY}
# A time with more decimals than this has lost under a day to rounding, even in years.
_MOST_DECIMALS = 3
CENSOR_INSTEAD = Text(
    "Setting aside the rows that are followed into a later side leaves the shorter follow-ups to train "
    "on, so a model will overstate the risk. To keep them, choose the cut-off yourself, and censor "
    "the earlier rows there."
)


@dataclass(frozen=True)
class FollowUpEnd:
    """SQL over rows that have been through `beside`. It is NULL where a row has no label."""

    written: Time
    earliest: Time
    """The soonest that it can be, given how the time was rounded and how long its unit may be."""
    unit: str
    unit_size: int
    lengths: str
    """The relation that holds both lengths by `row_no`."""

    def beside(self, rows: str) -> str:
        return f"(SELECT * FROM {rows} LEFT JOIN {self.lengths} USING (row_no))"


def has_embargo(data: Data) -> bool:
    """Whether anything says when a label ends."""
    return data.study.outcome.horizon is not None or follow_up_end(data) is not None


def why_no_end(data: Data) -> tuple[Text, Text] | None:
    """Why a survival target's follow-up cannot be laid on its moments, and what to do about it."""
    examples = data.examples
    if not (examples.follow_up and examples.time_column):
        return None
    if examples.moment.scale is Scale.NUMBER:
        says = Text("{time} holds plain numbers", time=Name(examples.time_column.name))
        return says, Text("Give the moments as dates, or name their unit with --time-unit.")
    if not follow_up_unit(data):
        name = examples.follow_up.name
        remedy = "Put the one unit in the column's name, as in `os_months`, or give --time-unit."
        return Text("the unit of {name} is not known", name=Name(name)), Text(remedy)
    return None


@once
def follow_up_end(data: Data) -> FollowUpEnd | None:
    """None without a survival target and its moments, or for the reason that `why_no_end` gives."""
    examples = data.examples
    if not (examples.follow_up and examples.target and examples.time_column) or why_no_end(data):
        return None
    from knowable.tables.in_memory import typed, whole_target

    moment, known = examples.moment, follow_up_unit(data)
    assert known
    unit, size = known
    on_dates = moment.width == WHOLE_DAY
    step = _rounding_step(whole_target(data).outcome[:, 0])
    if on_dates and step * size <= DAY:
        # Whole days from a date are exact.
        step = 0
    grain = DAY if on_dates else 1

    def length(micros: str) -> str:
        bounded = f"LEAST(GREATEST({micros}, 0), {LONGEST_OVERRUN})"
        return f"CAST(ROUND({bounded} / {grain}) AS BIGINT) * {grain}"

    time = typed(data, examples.follow_up).sql
    happened, shortest_unit = is_positive(data), _SHORTEST_READING.get(size, size)
    # A row that is censored at the very start of the held-out period tells nothing of it.
    unseen = f"CASE WHEN {happened} THEN 0 ELSE {max(grain, SECOND)} END"
    shortest = f"({time} - {double(step)}) * {shortest_unit} - {unseen}"
    lengths = data.engine.keep(f"""
        SELECT row_no, {length(f"{time} * {size}")} AS followed, {length(shortest)} AS surely_followed
        FROM {examples.table.numbered}
        WHERE {time} IS NOT NULL AND {happened} IS NOT NULL""")
    written, earliest = (
        replace(moment, at=f"({moment.at} + {column})", stored_wall=None)
        for column in ("followed", "surely_followed")
    )
    return FollowUpEnd(written, earliest, unit, size, lengths)


def followed_until(data: Data, end: FollowUpEnd) -> "Floats":
    """For each row, the last microsecond that its label looks at. NaN where it has none."""
    import numpy as np
    import pyarrow as pa

    last = f"CAST({label_end(end.written, data.study.moment.boundary)} AS DOUBLE)"
    ends = data.engine.arrow(f"SELECT {last} FROM {end.beside(data.examples.core)} ORDER BY row_no")
    return np.asarray(ends[0].cast(pa.float64()))


def _rounding_step(times: "Floats") -> float:
    import numpy as np

    for decimals in range(_MOST_DECIMALS + 1):
        # The tolerance is that of 32-bit floats.
        if np.allclose(times, times.round(decimals), rtol=1e-6, atol=0, equal_nan=True):
            return float(10.0**-decimals)
    return 0.0
