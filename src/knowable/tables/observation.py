"""Until when each example was observed: as `outcome.observed_until` says, or by a layout's periods."""

from dataclasses import dataclass, replace

from knowable.engines import select_list
from knowable.study.durations import DAY
from knowable.tables.boundary import TimeComparison
from knowable.tables.data import Data, once
from knowable.tables.labels import time_of
from knowable.tables.layout import Unlisted
from knowable.tables.outcome_records import as_records, examples_in
from knowable.tables.times import WHOLE_DAY, Time, start_of_day


@dataclass(frozen=True)
class Observation:
    until: Time
    """Over rows that have been through `beside`."""
    differs_by_row: bool
    ends: str | None = None
    """Where it comes from periods: the relation that holds each end by `row_no`."""
    last: Time | None = None
    """And the end of the last period, whoever's it is."""
    since: Time | None = None
    """And the start of each row's own."""

    @property
    def name(self) -> str:
        return "observation_period_end_date" if self.ends else "outcome.observed_until"

    def beside(self, rows: str) -> str:
        """`rows` are some of `Examples.rows`."""
        return f"(SELECT * FROM {rows} LEFT JOIN {self.ends} USING (row_no))" if self.ends else rows


def has_observation(data: Data) -> bool:
    return bool(data.study.outcome.observed_until or data.sources.layout.observation_periods)


@once
def observation(data: Data) -> Observation | None:
    if declared := data.study.outcome.observed_until:
        return Observation(time_of(data, "observed_until"), isinstance(declared, str))
    periods = data.sources.layout.observation_periods
    return _by_periods(data, periods) if periods else None


def _by_periods(data: Data, periods: Unlisted) -> Observation:
    """The end of the last period that had begun by the moment. An outcome in a gap would go unseen."""
    records = as_records(data, periods)
    assert records.entity
    start, end = records.time(), records.time("end")
    days = f"""(
        SELECT observed, {start_of_day(start.wall)} AS opens, {start_of_day(end.wall)} AS closes
        FROM (SELECT {records.entity.text} AS observed, {select_list(*records.selected("end"))}
            FROM {records.table.sql})
        WHERE {start.at} IS NOT NULL AND {end.at} IS NOT NULL)"""
    # Merging sorts the periods, so those of people outside the cohort are left out first.
    examples = examples_in(data, records.engine)
    ours = f"(SELECT DISTINCT * FROM {days} WHERE observed IN (SELECT entity FROM {examples}))"
    # OMOP asks that periods which overlap or touch be merged, and not every site does so.
    in_order = "PARTITION BY observed ORDER BY opens, closes ROWS BETWEEN UNBOUNDED PRECEDING AND"
    merged = f"""(
        SELECT observed, opened, MAX(closes) AS closes FROM (
            SELECT *, MAX(CASE WHEN reached IS NULL OR opens > reached + {DAY} THEN opens END)
                OVER ({in_order} CURRENT ROW) AS opened
            FROM (SELECT *, MAX(closes) OVER ({in_order} 1 PRECEDING) AS reached FROM {ours}))
        GROUP BY observed, opened)"""
    day = replace(end, width=WHOLE_DAY, absolute=False, stored_wall=None, or_instant=None)
    is_later = TimeComparison(day.moved_to("opened"), data.examples.moment).after
    query = f"""
        SELECT row_no, MAX(closes) AS observed_until, MAX(opened) AS observed_since
        FROM {examples} JOIN {merged} ON observed = entity
        WHERE NOT {is_later} GROUP BY row_no"""
    ends = data.engine.bring(records.engine, query)
    latest = records.engine.value(f"SELECT MAX(closes) FROM {days}")
    last = day.missing() if latest is None else day.moved_to(str(latest))
    until, since = day.moved_to("observed_until"), day.moved_to("observed_since")
    return Observation(until, differs_by_row=True, ends=ends, last=last, since=since)
