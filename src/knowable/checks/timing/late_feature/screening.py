"""Narrows thousands of recipes to the few that give a feature on the examples in memory."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from knowable.stats.variables import Floats, Ints, Mask, Variable, label_numbers, look_up
from knowable.study import Boundary
from knowable.study.durations import DAY
from knowable.study.recipes import Aggregate
from knowable.tables.events import Events
from knowable.tables.recipes import Reach
from knowable.tables.times import INSTANT, Scale

from .guesses import Form
from .histories import Histories
from .trials import Leeway, can_fill, is_own_fill, roundings_of

_DAYS_PAST = (*range(15), 20, 21, 27, 28, 29, 30, 44, 45, 59, 60, 89, 90, 179, 180, 364, 365)
# Of a table of spans by records. It bounds the memory that a long history takes.
_CELLS_AT_ONCE = 4_000_000


@dataclass(frozen=True)
class Span:
    """The stretch of time whose records count. See `Trial` for `window` and `back`."""

    reach: Reach
    window: int | None
    back: int | None


@dataclass(frozen=True)
class Survivors:
    """The spans over which one form gives nearly all the examples. The arrays run side by side."""

    spans: Ints
    misses: Ints
    two_fills: Mask
    """Whether both a constant and empty stand where no record counts."""
    leeway: Ints
    """The value of each one's `Leeway`."""


def reaches(events: Events, horizon: int | None) -> list[Reach]:
    """Those within a boundary first, and then the likeliest faults."""
    whole_days = not (events.time().absolute and events.time().zone is None)
    whole_days &= events.time().zone == events.examples.moment.zone
    boundaries = list(Boundary) if whole_days else [Boundary.BEFORE, Boundary.THROUGH]
    found = [Reach("allowed", boundary) for boundary in boundaries]
    found.append(Reach("not refused", Boundary.THROUGH))
    if events.spec.available:
        found.append(Reach("undated too"))
    if events.spec.available or events.spec.lag or events.gap:
        found += [Reach("by event time", boundary) for boundary in boundaries]
    if whole_days and events.time().scale is not Scale.NUMBER:
        ends = () if horizon is None else (horizon // DAY - 1, horizon // DAY)
        past = [Reach("days", days=days) for days in sorted({*_DAYS_PAST, *ends} - {-1})]
        # Where the records end sooner, no end at all is the plainer account of the same values.
        return [*found, past[0], Reach("all"), *past[1:]]
    return [*found, Reach("all")]


def spans_of(events: Events, tried: Sequence[Reach], windows: Sequence[int | None]) -> list[Span]:
    """Each reach with each window: with and without its first day, and moved along with its end."""
    edge = 1 if events.time().width == events.examples.moment.width == INSTANT else DAY
    return [
        Span(reach, window, back)
        for reach in tried
        for window in windows
        for back in dict.fromkeys(
            [None]
            if window is None
            else [window - moved - less for moved in (0, reach.days * DAY) for less in (0, edge)]
        )
    ]


class Screen:
    """One feature's examples, on which forms are tried over all the spans at once."""

    def __init__(
        self, histories: Histories, feature: Variable, rows: Sequence[int], spans: Sequence[Span]
    ) -> None:
        self._histories, self._feature, self._rows = histories, feature, list(rows)
        places = {reach: place for place, reach in enumerate(histories.reaches)}
        self._reach = np.array([places[span.reach] for span in spans])
        self._back = np.array([np.inf if span.back is None else span.back for span in spans], float)
        self._alike: dict[int, tuple[Ints, Ints]] = {}
        self._numbers = feature.as_numbers()

    def survivors(self, form: Form, meets: Mask | None, most_misses: int) -> Survivors:
        """`meets` says which records pass the recipe's `where`."""
        values, stored, low, high = self._in_like_terms(form)
        usable = ~np.isnan(values) if meets is None else ~np.isnan(values) & meets
        alive = np.arange(len(self._back))
        wrong = np.zeros((len(low), len(alive)), dtype=np.intp)
        tied = np.zeros(len(alive), dtype=bool)
        fills = _Fills(len(alive), form.aggregate)
        misses = np.zeros(len(alive), dtype=np.intp)
        for at, row in enumerate(self._rows):
            group, first = self._groups(row)
            group = group[alive]
            empty, same, by_tie = self._try(
                form, row, group, first, values, usable, low[:, at, None], high[:, at, None]
            )
            wrong += ~(same | empty)
            tied |= by_tie
            fills.add(stored[at], alive[empty])
            misses = wrong.min(axis=0) + fills.misses[alive]
            if (kept := misses <= most_misses).all():
                continue
            alive, wrong, tied, misses = alive[kept], wrong[:, kept], tied[kept], misses[kept]
            if not len(alive):
                break
        leeway = (
            (wrong[0] > wrong.min(axis=0)) * Leeway.ROUNDING.value
            + tied * Leeway.TIES.value
            + fills.own[alive] * Leeway.FILL.value
        )
        return Survivors(alive, misses, fills.both[alive], leeway)

    def _in_like_terms(self, form: Form) -> tuple[Floats, Floats, Floats, Floats]:
        """The records' values, the feature's, and for each rounding what those can stand for."""
        values, labels = self._histories.values(form.value, form.value_sql)
        feature = self._numbers
        if labels and form.aggregate in ("first", "last"):
            if not self._feature.ordered:
                places = {label: place for place, label in enumerate(labels)}
                codes = self._feature.values[self._rows]
                # A label that no record has gets a negative place of its own.
                own = (places.get(self._feature.spell(code), -1 - code) for code in codes)
                stored = np.where(np.isnan(codes), np.nan, list(own))
                return values, stored, stored[None], stored[None]
            values = look_up(label_numbers(labels), values)
        stored, error = feature.values[self._rows], feature.error[self._rows]
        ends = np.array([r.interval(stored, error) for r in roundings_of(feature, form.aggregate)])
        return values, stored, ends[:, 0], ends[:, 1]

    def _groups(self, row: int) -> tuple[Ints, Ints]:
        """Spans that take the same records of `row` form a group: each span's, and each group's first."""
        if row not in self._alike:
            part = self._histories.of(row)
            seen: dict[bytes, int] = {}
            reached = self._histories.reached[:, part]
            kinds = np.array([seen.setdefault(one.tobytes(), len(seen)) for one in reached])
            young = np.sort(self._histories.age[part]).searchsorted(self._back, "right")
            keys = young * len(kinds) + kinds[self._reach]
            _, first, group = np.unique(keys, return_index=True, return_inverse=True)
            self._alike[row] = group, first
        return self._alike[row]

    def _try(
        self,
        form: Form,
        row: int,
        group: Ints,
        first: Ints,
        values: Floats,
        usable: Mask,
        low: Floats,
        high: Floats,
    ) -> tuple[Mask, Mask, Mask]:
        """For each span: whether no record counts, which roundings match, and whether by a tie."""
        histories, part = self._histories, self._histories.of(row)
        empty, by_tie = np.ones(len(first), dtype=bool), np.zeros(len(first), dtype=bool)
        same = np.zeros((len(low), len(first)), dtype=bool)
        records = part.start + np.flatnonzero(usable[part])
        needed = np.flatnonzero(np.bincount(group))
        for some in _chunks(needed, len(records)):
            counted = histories.reached[:, records][self._reach[first[some]]]
            counted &= histories.age[records] <= self._back[first[some], None]
            computed = histories.summarise(form.aggregate, records, counted, values[records])
            if form.aggregate == "time-since-last":
                computed = computed / form.unit
            empty[some] = np.isnan(computed)
            matches = (low <= computed) & (computed <= high)
            if form.aggregate in ("first", "last"):
                fitting = (low <= values[records]) & (values[records] <= high)
                if fitting.any():
                    among = fitting @ histories.tied(form.aggregate, records, counted).T
                    by_tie[some] = among.any(axis=0) & ~matches.any(axis=0)
                    matches |= among
            same[:, some] = matches
        return empty[group], same[:, group], by_tie[group]


class _Fills:
    """For each span, what the feature holds on the examples where no record counts."""

    def __init__(self, spans: int, aggregate: Aggregate) -> None:
        self._aggregate = aggregate
        self._counts: dict[float, Ints] = {}
        self._constants = np.zeros(spans, dtype=np.intp)
        self._commonest = np.zeros(spans, dtype=np.intp)
        self._blank = np.zeros(spans, dtype=bool)
        self.own = np.zeros(spans, dtype=bool)

    def add(self, value: float, spans: Ints) -> None:
        if np.isnan(value):
            self._blank[spans] = True
            return
        self._constants[spans] += 1
        if can_fill(np.array([value]), self._aggregate)[0]:
            counts = self._counts.setdefault(value, np.zeros_like(self._constants))
            counts[spans] += 1
            self._commonest[spans] = np.maximum(self._commonest[spans], counts[spans])
            self.own[spans] |= is_own_fill(np.array([value]), self._aggregate)[0]

    @property
    def misses(self) -> Ints:
        """A constant beside empty is no miss yet: the trial on all rows asks what parts them."""
        return self._constants - self._commonest

    @property
    def both(self) -> Mask:
        return self._blank & (self._constants > 0)


def _chunks(groups: Ints, records: int) -> Iterator[Ints]:
    if records:
        size = max(1, _CELLS_AT_ONCE // records)
        yield from (groups[start : start + size] for start in range(0, len(groups), size))
