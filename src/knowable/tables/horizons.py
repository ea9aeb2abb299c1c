"""When each example's horizon ends, whether it is a fixed length, months, or rows."""

from dataclasses import dataclass, replace

from knowable.engines import Engine
from knowable.study.durations import DAY
from knowable.tables.data import Data, once
from knowable.tables.times import Time, WidthByRow

# Where nearly every row is an entity of its own, the only series is the whole table.
MOST_ENTITIES_PER_ROW = 0.9
# An end further than this past the table is left unknown, since a warehouse's calendar has a last year.
LONGEST_OVERRUN = 1000 * 365 * DAY


@dataclass(frozen=True)
class HorizonEnd:
    """SQL for the end of each example's horizon, over rows that have been through `beside`.

    `earliest` and `latest` differ only for a horizon in rows, where a series stops before the end.
    """

    earliest: Time
    latest: Time
    """NULL where nothing says how late it may be."""
    counted: tuple[Engine, str] | None = None
    """For a horizon in rows: the relation that holds the ends by `row_no`, and its engine."""

    def beside(self, rows: str, engine: Engine | None = None) -> str:
        """`rows` are some examples, with `row_no` and the moment. Give their `engine` if it is a source's."""
        if not self.counted:
            return rows
        home, ends = self.counted
        if engine and engine is not home:
            ends = engine.bring(home, f"SELECT * FROM {ends}")
        return f"(SELECT * FROM {rows} LEFT JOIN {ends} USING (row_no))"


@once
def horizon_end(data: Data) -> HorizonEnd:
    """With no horizon, a label ends at its own moment."""
    horizon, moment = data.study.outcome.horizon, data.examples.moment
    if horizon is None:
        return HorizonEnd(moment, moment)
    if horizon.unit == "rows":
        return _in_rows(data, horizon.size)
    if horizon.unit == "months":
        end = moment.plus_months(horizon.size)
    else:
        end = moment.plus(horizon.size)
    return HorizonEnd(end, end)


@once
def series_key(data: Data) -> str:
    """SQL over the examples' core for the series that a row is a step of."""
    examples = data.examples
    steps = f"""(SELECT DISTINCT entity, moment FROM {examples.core}
        WHERE entity IS NOT NULL AND moment IS NOT NULL)"""
    entities, rows = data.engine.row(f"SELECT COUNT(DISTINCT entity), COUNT(*) FROM {steps}")
    return "entity" if entities < MOST_ENTITIES_PER_ROW * rows else "0"


@once
def _calendar(data: Data) -> str:
    """The table's distinct moments, `tick`, each with its `tick_width` and its `tick_no` in order of time."""
    examples = data.examples
    return data.engine.keep(f"""
        SELECT tick, tick_width, ROW_NUMBER() OVER (ORDER BY tick) AS tick_no,
            LEAD(tick) OVER (ORDER BY tick) - tick AS to_next_tick
        FROM (SELECT moment AS tick, MAX({examples.moment.width}) AS tick_width
            FROM {examples.core} WHERE moment IS NOT NULL GROUP BY moment)""")


@once
def series_steps(data: Data, size: int) -> str:
    """One row for each `series` and `moment` of it, on whichever side of a split, or on none.

    `next_moment` is that of the next step. `end_moment` and `end_no` are those of the step `size`
    later, if there is one. A name that ends in `_no` is a `tick_no` of `_calendar`.
    """
    key = series_key(data)
    whole, in_order = "OVER (PARTITION BY series)", "OVER (PARTITION BY series ORDER BY moment)"
    return data.engine.keep(f"""
        SELECT series, moment, tick_no AS own_no, LEAD(moment) {in_order} AS next_moment,
            LEAD(moment, {size}) {in_order} AS end_moment, LEAD(tick_no, {size}) {in_order} AS end_no,
            MIN(tick_no) {whole} AS first_no, MAX(tick_no) {whole} AS last_no,
            COUNT(*) {whole} AS steps, ROW_NUMBER() {in_order} AS step_no
        FROM (SELECT DISTINCT {key} AS series, moment FROM {data.examples.core} WHERE {key} IS NOT NULL)
        JOIN {_calendar(data)} ON tick = moment""")


def _in_rows(data: Data, size: int) -> HorizonEnd:
    examples, calendar, steps = data.examples, _calendar(data), series_steps(data, size)
    rows, labelled = examples.core, "TRUE"
    if examples.target:
        rows = examples.rows
        labelled = f"{examples.table.text(examples.target, category=True)} IS NOT NULL"
    # A series that stops is taken to go on. If it never missed a moment of the table, it keeps to
    # them. Any other may take as long over its horizon as any series ever did.
    regular = f"steps > {size} AND steps = last_no - first_no + 1"
    still_to_come = f"{size} - (steps - step_no)"
    numbered = f"""
        SELECT row_no, moment, labelled AND end_no IS NULL AS runs_on,
            COALESCE(end_no, last_no) AS earliest_no,
            CASE WHEN end_no IS NOT NULL THEN end_no
                WHEN NOT labelled THEN last_no
                WHEN {regular} THEN own_no + {size}
                WHEN slowest IS NOT NULL AND own_no IS NOT NULL
                    THEN GREATEST(own_no + slowest, last_no + {still_to_come})
            END AS latest_no
        FROM (SELECT row_no, {series_key(data)} AS series, moment, {labelled} AS labelled FROM {rows})
        LEFT JOIN {steps} USING (series, moment)
        CROSS JOIN (SELECT MAX(end_no - own_no) AS slowest FROM {steps})"""
    # Past the table's last moment, each further one is taken to come after its longest wait.
    # The product is a double, since it may be more than an integer holds.
    overrun = "CAST(latest_no - final_no AS DOUBLE) * longest_wait"
    ends = data.engine.keep(f"""
        SELECT row_no, COALESCE(early_width, 0) AS earliest_width, late_width AS latest_width,
            COALESCE(early + CASE WHEN runs_on THEN early_width + 1 ELSE 0 END, moment) AS earliest_end,
            CASE WHEN latest_no <= final_no THEN late
                WHEN {overrun} < {LONGEST_OVERRUN} THEN late + (latest_no - final_no) * longest_wait
            END AS latest_end
        FROM ({numbered})
        CROSS JOIN (SELECT MAX(tick_no) AS final_no, MAX(to_next_tick) AS longest_wait FROM {calendar})
        LEFT JOIN (SELECT tick_no AS early_no, tick AS early, tick_width AS early_width FROM {calendar})
            ON early_no = earliest_no
        LEFT JOIN (SELECT tick_no AS late_no, tick AS late, tick_width AS late_width FROM {calendar})
            ON late_no = LEAST(latest_no, final_no)""")
    earliest, latest = (_stored(examples.moment, name) for name in ("earliest", "latest"))
    return HorizonEnd(earliest, latest, (data.engine, ends))


def _stored(moment: Time, name: str) -> Time:
    end = moment.moved_to(f"{name}_end")
    if isinstance(moment.width, WidthByRow):
        return replace(end, width=WidthByRow(f"{name}_width"))
    return end
