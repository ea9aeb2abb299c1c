"""The stretches of time over which a feature may have read its records."""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np

from knowable.study import Boundary
from knowable.study.durations import DAY, HOUR
from knowable.tables import Data
from knowable.tables.events import Events
from knowable.tables.horizons import horizon_end
from knowable.tables.marks import Mark, Same
from knowable.tables.recipes import ALL_RECORDS, Reach, Recipe
from knowable.tables.times import INSTANT, Scale, start_of_day

from .calendar import calendar_periods, months_before
from .intervals import uncut_reaches
from .stays import stays_of
from .windows import NO_LIMIT, first_hours, months_in_name, plausible_windows

# How far past the moment a faulty extraction may read: each day of two weeks, and then common
# lengths. Each length comes with the day before it, for a window that counts day 0 as its first.
_DAYS_PAST = (*range(15), 20, 21, 27, 28, 29, 30, 44, 45, 59, 60, 89, 90, 179, 180, 364, 365)
# The same where both tables have times of day. The last makes a week from admission, at 24 hours.
_HOURS_PAST = (1, 2, 3, 4, 6, 8, 12, 24, 36, 48, 72, 96, 144)
# Careful studies stop their windows this many days early, to leave out the run-up to the moment.
_DAYS_EARLY = (1, 7, 30)


class Scope(NamedTuple):
    """What limits a recipe's records, besides a window and a reach."""

    since: Mark | None = None
    until: Mark | None = None
    same: Same | None = None

    @staticmethod
    def of(recipe: Recipe) -> "Scope":
        return Scope(recipe.since, recipe.until, recipe.same)


class Start(NamedTuple):
    lookback: int | None
    scope: Scope


class Span(NamedTuple):
    """The stretch of time whose records count. See `Trial` for `window` and `lookback`."""

    reach: Reach
    window: int | None
    lookback: int | None
    scope: Scope = Scope()


class Spans:
    """A list of spans, with arrays that run beside it."""

    def __init__(self, spans: Sequence[Span], limits: "Limits", *, every_end: bool = True) -> None:
        self.each = spans
        reaches = {reach: place for place, reach in enumerate(limits.reaches)}
        scopes = {scope: place for place, scope in enumerate(limits.scopes)}
        self.reach = np.array([reaches[span.reach] for span in spans])
        self.scope = np.array([scopes[span.scope] for span in spans])
        lookbacks = [np.inf if span.lookback is None else span.lookback for span in spans]
        self.lookback = np.array(lookbacks, float)
        self.steps = np.unique([*lookbacks, np.inf])
        self.step = self.steps.searchsorted(self.lookback)
        """The position of each one's `lookback` among the distinct ones, which are the `steps`."""
        self.pair = self.reach * len(scopes) + self.scope
        is_uncut = np.array([reach.kind == "uncut" for reach in reaches])
        self.for_records = np.flatnonzero(~is_uncut[self.reach])
        # Each span cuts an interval in its own way, which is slow, so the rarer ends are left out.
        is_rare = np.array([bool(reach.shift not in (0, -DAY) or reach.days) for reach in reaches])
        self.for_intervals = np.flatnonzero(~is_rare[self.reach] | every_end)


class Limits:
    """All the ways to start and to end that are tried on one source. The plainest come first."""

    def __init__(
        self, data: Data, events: Events, names: Sequence[str], declared: Sequence[Recipe]
    ) -> None:
        """`names` are those of the features that have no recipe."""
        self._events, stays = events, stays_of(data, events)
        time, moment = events.time(), events.examples.moment
        self._instants, self._first_step = _has_instants(events), first_step(events)
        # Days can be counted only where it is clear, for both tables, when one begins.
        self._whole_days = time.zone == moment.zone and not (time.absolute and time.zone is None)
        # A study at 24 hours looks back from the admission, even if no column says when that was.
        self._leads = sorted({*stays.leads, DAY}) if self._instants else stays.leads
        has_calendar = self._whole_days and time.scale is Scale.CALENDAR
        periods = calendar_periods(events, names) if has_calendar else []
        starts = [*stays.starts, *(period.start for period in periods)]
        ends = dict.fromkeys([*(r.until for r in declared if r.until), *stays.ends])
        firsts = {first for name in names if self._instants for first in first_hours(name)}
        early = {lead - first for lead in self._leads for first in (0, *firsts) if first < lead}
        self.reaches = [
            *self._in_time([*starts, *ends], early),
            *self._by_mistake(),
            *self._past_the_moment(list(ends), _reaches_to_the_horizon(data)),
            *(Reach("until", mark=period.end) for period in periods),
        ]
        self._months: dict[int, Scope] = {}
        if has_calendar:
            months = sorted({count for name in names for count in months_in_name(name)})
            self._months = {count: Scope(months_before(events, count)) for count in months}
        pairs = product([None, *stays.keys], [None, *stays.starts]) if names else [(None, None)]
        self._stays = [Scope(since=since, same=same) for same, since in pairs]
        for period in periods:
            self._stays += [Scope(period.start), Scope(period.start_before)]
        own = map(Scope.of, declared)
        self.scopes = list(dict.fromkeys([*self._stays, *self._months.values(), *own]))
        self._spans = cache(self._spans_of)

    def for_name(self, name: str) -> Spans:
        """The spans to try for a feature that has no recipe."""
        months = tuple(count for count in months_in_name(name) if count in self._months)
        return self._spans(tuple(self._windows(name)), months, None)

    def for_recipe(self, recipe: Recipe) -> Spans:
        return self._spans((recipe.lookback,), (), Scope.of(recipe))

    def starts(self, names: Sequence[str]) -> list[Start]:
        """Where these features' windows may open. The last two are for a window in the future."""
        windows = dict.fromkeys(window for name in names for window in self._windows(name))
        lengths = [window - less for window in windows if window for less in (0, self._first_step)]
        starts = [Start(length, Scope()) for length in dict.fromkeys([None, *lengths])]
        starts += [Start(None, scope) for scope in (*self._stays[1:], *self._months.values())]
        return [*starts, Start(0, Scope()), Start(-self._first_step, Scope())]

    def _windows(self, name: str) -> list[int | None]:
        return plausible_windows(name, self._events.history, self._leads, hours=self._instants)

    def _spans_of(
        self, windows: Sequence[int | None], months: Sequence[int], declared: Scope | None
    ) -> Spans:
        spans = []
        for reach in self.reaches:
            if declared is None and reach.kind == "until" and reach.mark and reach.mark.spec:
                # What reads to the end of a stay most likely began with it, where the values allow both.
                spans += [Span(reach, None, None, scope) for scope in self._stays[1:]]
            spans += [s for w in windows for s in self._windowed(reach, w, declared or Scope())]
            if declared is None:
                spans += [Span(reach, None, None, scope) for scope in self._stays[1:]]
                # To the nearest day, these are the lengths that a study would state.
                spans += [
                    Span(reach, round(m * 365 / 12) * DAY, None, self._months[m]) for m in months
                ]
        if declared is not None:
            spans.append(Span(ALL_RECORDS, None, None, declared))
        return Spans(list(dict.fromkeys(spans)), self, every_end=declared is not None)

    def _windowed(self, reach: Reach, window: int | None, scope: Scope) -> Iterator[Span]:
        """A window with and without its first day, and moved along with its end."""
        if window is None:
            yield Span(reach, None, None, scope)
            if reach.kind == "all":
                yield Span(reach, None, NO_LIMIT, scope)
            return
        moved = reach.days * DAY + reach.shift
        for less in dict.fromkeys([0, self._first_step, moved, moved + self._first_step]):
            yield Span(reach, window, window - less, scope)
        if reach.kind in ("all", "until") and window == DAY:
            # With no end to move along with, this is how the future alone is read.
            yield from (Span(reach, None, start, scope) for start in (0, -self._first_step))

    def _in_time(self, marks: Sequence[Mark], early: set[int]) -> Iterator[Reach]:
        """`early` are lengths before the moment at which a window may close, besides the usual ones."""
        own_first = sorted(self._boundaries, key=lambda one: one is not self._events.boundary)
        yield from (Reach("allowed", boundary) for boundary in own_first)
        yield from (Reach("before mark", mark=mark) for mark in marks)
        if self._events.time().scale is not Scale.NUMBER:
            for length in sorted({*early, *(days * DAY for days in _DAYS_EARLY)}):
                yield from self._shifted(-length)

    def _by_mistake(self) -> Iterator[Reach]:
        spec = self._events.spec
        yield Reach("not refused", Boundary.THROUGH)
        yield Reach("undated too")
        if spec.available or spec.lag or self._events.gap:
            yield from (Reach("by event time", boundary) for boundary in self._boundaries)

    def _past_the_moment(self, ends: Sequence[Mark], horizon: Sequence[Reach]) -> list[Reach]:
        stays = [Reach("until", mark=mark) for mark in ends]
        if not self._whole_days or self._events.time().scale is Scale.NUMBER:
            return [ALL_RECORDS, *stays]
        uncut = uncut_reaches(self._events, self._boundaries)
        usual = [Reach("days", days=days) for days in _DAYS_PAST]
        past = sorted({*usual, *horizon}, key=lambda reach: (reach.days, reach.months))
        hours = [r for hours in _HOURS_PAST for r in self._shifted(hours * HOUR) if self._instants]
        # Where the records end sooner, no end at all is the plainer account of the same values.
        return [past[0], *uncut, ALL_RECORDS, *stays, *hours, *past[1:]]

    @property
    def _boundaries(self) -> list[Boundary]:
        return list(Boundary) if self._whole_days else [Boundary.BEFORE, Boundary.THROUGH]

    @staticmethod
    def _shifted(shift: int) -> list[Reach]:
        return [Reach("shifted", end, shift=shift) for end in (Boundary.BEFORE, Boundary.THROUGH)]


def first_step(events: Events) -> int:
    """What a window loses if it leaves out its first day, or its first instant."""
    return 1 if _has_instants(events) else DAY


def _has_instants(events: Events) -> bool:
    return events.time().width == events.examples.moment.width == INSTANT


def _reaches_to_the_horizon(data: Data) -> list[Reach]:
    """The reaches of an extraction that read as far as the label does."""
    horizon = data.study.outcome.horizon
    if horizon is None:
        return []
    if horizon.unit == "microseconds":
        days = horizon.size // DAY
        return [Reach("days", days=last) for last in (days - 1, days) if last >= 0]
    end, moment = horizon_end(data), data.examples.moment
    length = f"{start_of_day(end.earliest.wall)} - {start_of_day(moment.wall)}"
    commonest_first = data.engine.rows(f"""
        SELECT {length} FROM {end.beside(data.examples.core)} WHERE moment IS NOT NULL
        GROUP BY 1 ORDER BY COUNT(*) DESC, 1""")
    lengths = [int(micros) // DAY for (micros,) in commonest_first]
    if not lengths:
        return []
    if horizon.unit == "months":
        return [Reach("days", days=max(lengths), months=horizon.size)]
    # Rows that are evenly spaced span one number of days.
    return [Reach("days", days=lengths[0])]
