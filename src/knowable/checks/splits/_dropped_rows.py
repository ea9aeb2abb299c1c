"""Whether the rows that a horizon in rows would count may have been dropped from before the cut.

A user who purges a split by deleting rows leaves a hole. Counted in the rows that are left, the last
training labels reach across it, though they may have ended inside it. The table cannot tell.
"""

from knowable.study.durations import DAY
from knowable.tables import Data
from knowable.tables.horizons import series_key, series_steps

_WEEK = 7 * DAY
# A wait is usual for its time of the week, as a weekend is for Friday, once it has been seen in so many
# weeks. With fewer, the hole itself could pass for usual.
_FEWEST_ALIKE = 3
# A series keeps to a schedule, such as office hours, if this share of its horizons take the least time.
_REGULAR_SHARE = 0.1


def with_holes(data: Data, rows: str, size: int, known_by: str) -> str:
    """`rows` with `before_a_hole`: the row's series has room for `size` dropped rows at the cut.

    `rows` have `side`, `tested_from` and `needed_by`. `known_by` is SQL for when a label that ends at
    `soonest_end` is known.
    """
    if hasattr(data.cv, "split") or isinstance(data.cv, int):
        # A splitter cuts these very rows, so none was dropped for its sake.
        return f"(SELECT *, FALSE AS before_a_hole FROM {rows})"
    wait = "next_moment - moment"
    steps = f"""(SELECT *, (moment % {_WEEK} + {_WEEK}) % {_WEEK} AS time_of_week
        FROM {series_steps(data, size)})"""
    usual = f"""SELECT time_of_week, MIN({wait}) AS usual_wait FROM {steps} WHERE next_moment IS NOT NULL
        GROUP BY time_of_week HAVING COUNT(DISTINCT moment) >= {_FEWEST_ALIKE}"""
    waits = f"""
        SELECT series, moment, next_moment, usual_wait, shortest_wait,
            moment + {_quickest_horizon(data, steps)} AS soonest_end
        FROM {steps} LEFT JOIN ({usual}) USING (time_of_week)
        CROSS JOIN (SELECT MIN({wait}) AS shortest_wait FROM {steps})"""
    # Half a step more than usual is a missing row, and not just a longer month.
    too_long = f"{wait} >= COALESCE(usual_wait, shortest_wait) + shortest_wait / 2"
    hole = f"next_moment >= tested_from AND {too_long} AND {known_by} <= needed_by"
    return f"""(
        SELECT *, MAX(CASE WHEN {hole} THEN 1 ELSE 0 END) OVER (PARTITION BY side, series) = 1 AS before_a_hole
        FROM (SELECT *, {series_key(data)} AS series FROM {rows}) LEFT JOIN ({waits}) USING (series, moment))"""


def _quickest_horizon(data: Data, steps: str) -> int:
    """How little time the dropped rows could have taken."""
    spans = f"(SELECT end_moment - moment AS span FROM {steps} WHERE end_moment IS NOT NULL)"
    shortest, mean, count = data.engine.row(
        f"SELECT MIN(span), AVG(CAST(span AS DOUBLE)), COUNT(*) FROM {spans}"
    )
    if not count:
        return 0
    if data.engine.count(f"{spans} WHERE span = {shortest}") >= _REGULAR_SHARE * count:
        return int(shortest)
    # Among irregular times some steps are always quick, and at that pace any wait could hide the rows.
    return int(max(shortest, mean / 2))
