"""Narrows thousands of recipes to the few that give a feature on the examples in memory."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from knowable.stats.variables import Floats, Ints, Mask, Variable, label_numbers, look_up
from knowable.study import Boundary
from knowable.study.durations import DAY
from knowable.tables import Data
from knowable.tables.aggregates import Aggregation
from knowable.tables.events import Events
from knowable.tables.horizons import horizon_end
from knowable.tables.recipes import ALL_RECORDS, Reach, Recipe
from knowable.tables.times import INSTANT, Scale, start_of_day

from .histories import Histories
from .intervals import uncut_reaches
from .trials import Leeway, can_fill, is_own_fill, roundings_of

# How far past the moment a faulty extraction may read: each day of two weeks, and then common
# lengths. Each length comes with the day before it, for a window that counts day 0 as its first.
_DAYS_PAST = (*range(15), 20, 21, 27, 28, 29, 30, 44, 45, 59, 60, 89, 90, 179, 180, 364, 365)
# The cells of a table of spans by records, which take 32 MB as numbers. A long history is screened
# in batches of spans that stay within this.
_CELLS_AT_ONCE = 4_000_000


class Span(NamedTuple):
    """The stretch of time whose records count. See `Trial` for `window` and `lookback`."""

    reach: Reach
    window: int | None
    lookback: int | None


class Survivors(NamedTuple):
    """The spans over which a recipe gives nearly all the examples. The arrays run side by side."""

    spans: Ints
    misses: Ints
    two_fills: Mask
    """Whether both a constant and empty stand where no record counts."""
    leeway: Ints
    """The value of each one's `Leeway`."""


def reaches_to_the_horizon(data: Data) -> list[Reach]:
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


def reaches_to_try(events: Events, to_the_horizon: Sequence[Reach]) -> list[Reach]:
    """Those within a boundary first, and then the likeliest faults."""
    time = events.time()
    # Days can be counted only where it is clear, for both tables, when one begins.
    whole_days = time.zone == events.examples.moment.zone and not (
        time.absolute and time.zone is None
    )
    boundaries = list(Boundary) if whole_days else [Boundary.BEFORE, Boundary.THROUGH]
    reaches = [Reach("allowed", boundary) for boundary in boundaries]
    reaches.append(Reach("not refused", Boundary.THROUGH))
    if events.spec.available:
        reaches.append(Reach("undated too"))
    if events.spec.available or events.spec.lag or events.gap:
        reaches += [Reach("by event time", boundary) for boundary in boundaries]
    if whole_days and time.scale is not Scale.NUMBER:
        usual = [Reach("days", days=days) for days in _DAYS_PAST]
        past = sorted({*usual, *to_the_horizon}, key=lambda reach: (reach.days, reach.months))
        # Where the records end sooner, no end at all is the plainer account of the same values.
        return [*reaches, past[0], *uncut_reaches(events, boundaries), ALL_RECORDS, *past[1:]]
    return [*reaches, ALL_RECORDS]


def spans_of(events: Events, reaches: Sequence[Reach], windows: Sequence[int | None]) -> list[Span]:
    """Each reach with each window: with and without its first day, and moved along with its end."""
    edge = 1 if events.time().width == events.examples.moment.width == INSTANT else DAY
    spans = []
    for reach, window in product(reaches, windows):
        moved = reach.days * DAY
        if window is None:
            spans.append(Span(reach, None, None))
            continue
        for less in dict.fromkeys([0, edge, moved, moved + edge]):
            spans.append(Span(reach, window, window - less))
    return spans


class Screen:
    """One feature's examples, on which a recipe is tried over all the spans at once."""

    def __init__(
        self, histories: Histories, feature: Variable, rows: list[int], spans: list[Span]
    ) -> None:
        self._histories, self._feature, self._rows = histories, feature, rows
        places = {reach: place for place, reach in enumerate(histories.reaches)}
        self._reach = np.array([places[span.reach] for span in spans])
        lookbacks = [np.inf if span.lookback is None else span.lookback for span in spans]
        self._lookback = np.array(lookbacks, float)
        self._groups_by_row: dict[int, tuple[Ints, Ints]] = {}
        self._numbers = feature.as_numbers()

    def survivors(self, recipe: Recipe, meets: Mask | None, most_misses: int) -> Survivors:
        """`meets` says which records pass the recipe's `where`."""
        values, stored, bounds = self._in_like_terms(recipe)
        if meets is not None:
            values = np.where(meets, values, np.nan)
        alive = np.arange(len(self._lookback))
        # The examples missed so far, under each rounding and over each span that is still alive.
        wrong = np.zeros((len(bounds), len(alive)), dtype=np.intp)
        tied = np.zeros(len(alive), dtype=bool)
        fills = _Fills(len(alive), recipe.aggregate)
        misses = np.zeros(len(alive), dtype=np.intp)
        for i, row in enumerate(self._rows):
            empty, same, by_tie = self._try(recipe, row, alive, values, bounds[:, :, i])
            wrong += ~(same | empty)
            tied |= by_tie
            fills.add(stored[i], alive[empty])
            misses = wrong.min(axis=0) + fills.misses[alive]
            if (kept := misses <= most_misses).all():
                continue
            alive, wrong, tied, misses = alive[kept], wrong[:, kept], tied[kept], misses[kept]
            if not len(alive):
                break
        # The first rounding is none at all.
        leeway = np.where(wrong[0] > wrong.min(axis=0), Leeway.ROUNDING.value, 0)
        leeway[tied] |= Leeway.TIES.value
        leeway[fills.has_own[alive]] |= Leeway.FILL.value
        return Survivors(alive, misses, fills.has_two[alive], leeway)

    def _in_like_terms(self, recipe: Recipe) -> tuple[Floats, Floats, Floats]:
        """The records' values and the feature's, on one scale, and bounds for the latter.

        The bounds are what a stored value can stand for, by rounding, then low or high, then example.
        """
        values, labels = self._histories.values(recipe.value, recipe.value_sql)
        if labels and recipe.aggregate.picks_by_time:
            if not self._feature.ordered:
                places = {label: place for place, label in enumerate(labels)}
                codes = self._feature.values[self._rows]
                # A label that no record has gets a negative place of its own.
                recoded = [places.get(self._feature.spell(code), -1 - code) for code in codes]
                stored = np.where(np.isnan(codes), np.nan, recoded)
                return values, stored, np.array([[stored, stored]])
            values = look_up(label_numbers(labels), values)
        stored, error = self._numbers.values[self._rows], self._numbers.error[self._rows]
        roundings = roundings_of(self._numbers, recipe.aggregate)
        return values, stored, np.array([way.interval(stored, error) for way in roundings])

    def _groups(self, row: int) -> tuple[Ints, Ints]:
        """Group the spans that take the same records of `row`, so that each group is computed once.

        Returns each span's group, and each group's first span.
        """
        if row not in self._groups_by_row:
            part = self._histories.records_of(row)
            seen: dict[bytes, int] = {}
            reached = self._histories.reached[:, part]
            patterns = np.array([seen.setdefault(mask.tobytes(), len(seen)) for mask in reached])
            in_window = np.sort(self._histories.age[part]).searchsorted(self._lookback, "right")
            keys = in_window * len(patterns) + patterns[self._reach]
            _, first, group = np.unique(keys, return_index=True, return_inverse=True)
            self._groups_by_row[row] = group, first
        return self._groups_by_row[row]

    def _try(
        self, recipe: Recipe, row: int, spans: Ints, values: Floats, bounds: Floats
    ) -> tuple[Mask, Mask, Mask]:
        """For each span: whether no record counts, which roundings match, and whether by a tie."""
        histories, part = self._histories, self._histories.records_of(row)
        group, first = self._groups(row)
        if cuts_intervals := recipe.aggregate.reads == "interval":
            # Spans that take the same intervals still cut them differently.
            group = first = np.arange(len(self._reach))
        group, low, high = group[spans], bounds[:, :1], bounds[:, 1:]
        empty, by_tie = np.ones(len(first), dtype=bool), np.zeros(len(first), dtype=bool)
        same = np.zeros((len(bounds), len(first)), dtype=bool)
        records = part.start + np.flatnonzero(~np.isnan(values[part]))
        for batch in _batches(np.flatnonzero(np.bincount(group)), len(records)):
            counted = histories.reached[:, records][self._reach[first[batch]]]
            if cuts_intervals:
                cut_by = self._reach[batch], self._lookback[batch]
                computed = histories.cut(recipe, row, records, counted, values[records], cut_by)
            else:
                counted &= histories.age[records] <= self._lookback[first[batch], None]
                computed = histories.summarise(recipe, records, counted, values[records])
            empty[batch] = np.isnan(computed)
            matches = (low <= computed) & (computed <= high)
            if recipe.aggregate.picks_by_time:
                fitting = (low <= values[records]) & (values[records] <= high)
                if fitting.any():
                    among_ties = fitting @ histories.tied(recipe.aggregate, records, counted).T
                    by_tie[batch] = among_ties.any(axis=0) & ~matches.any(axis=0)
                    matches |= among_ties
            same[:, batch] = matches
        return empty[group], same[:, group], by_tie[group]


class _Fills:
    """For each span, what the feature holds on the examples where no record counts."""

    def __init__(self, spans: int, aggregate: Aggregation) -> None:
        self._aggregate = aggregate
        self._counts: dict[float, Ints] = {}
        self._constants = np.zeros(spans, dtype=np.intp)
        self._commonest = np.zeros(spans, dtype=np.intp)
        self._blank = np.zeros(spans, dtype=bool)
        self.has_own = np.zeros(spans, dtype=bool)

    def add(self, value: float, spans: Ints) -> None:
        if np.isnan(value):
            self._blank[spans] = True
            return
        self._constants[spans] += 1
        if can_fill(np.array([value]), self._aggregate)[0]:
            counts = self._counts.setdefault(value, np.zeros_like(self._constants))
            counts[spans] += 1
            self._commonest[spans] = np.maximum(self._commonest[spans], counts[spans])
            self.has_own[spans] |= is_own_fill(np.array([value]), self._aggregate)[0]

    @property
    def misses(self) -> Ints:
        """The constants other than the commonest.

        Empty cells beside a constant are not misses yet. The trial on all rows looks for a rule
        that decides between the two.
        """
        return self._constants - self._commonest

    @property
    def has_two(self) -> Mask:
        return self._blank & (self._constants > 0)


def _batches(groups: Ints, records: int) -> Iterator[Ints]:
    if records:
        size = max(1, _CELLS_AT_ONCE // records)
        yield from (groups[start : start + size] for start in range(0, len(groups), size))
