"""Recipes that are still in the running for one feature, and their trial on the examples in memory."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from knowable.learning.recognition.guesses import Form, as_numbers
from knowable.learning.recognition.histories import Histories
from knowable.learning.variables import Floats, Ints, Mask, Variable
from knowable.study import Boundary
from knowable.study.durations import DAY
from knowable.tables.events import Events
from knowable.tables.recipes import ZERO_IF_NONE, Reach
from knowable.tables.times import INSTANT, Scale

_DAYS_PAST = (*range(15), 20, 21, 27, 28, 29, 30, 44, 45, 59, 60, 89, 90, 179, 180, 364, 365)
_ORDER = list(Boundary)


@dataclass(frozen=True)
class Survivor:
    reach: Reach
    window: int | None
    back: int | None
    fill: float | None
    """What the feature holds where no record counts."""


def reaches(events: Events, horizon: int | None) -> list[Reach]:
    """Those within a boundary first, and then the likeliest faults."""
    whole_days = not (events.time().absolute and events.time().zone is None)
    whole_days &= events.time().zone == events.examples.moment.zone
    boundaries = _ORDER if whole_days else [Boundary.BEFORE, Boundary.THROUGH]
    found = [Reach("allowed", boundary) for boundary in boundaries]
    found.append(Reach("not refused", Boundary.THROUGH))
    found += [Reach("undated too")] * bool(events.spec.available)
    if events.spec.available or events.spec.lag or events.gap:
        found += [Reach("by event time", boundary) for boundary in boundaries]
    if whole_days and events.time().scale is not Scale.NUMBER:
        ends = () if horizon is None else (horizon // DAY - 1, horizon // DAY)
        past = [Reach("days", days=days) for days in sorted({*_DAYS_PAST, *ends} - {-1})]
        # Where the records end sooner, no end at all is the plainer account of the same values.
        return [*found, past[0], Reach("all"), *past[1:]]
    return [*found, Reach("all")]


def is_permitted(reach: Reach, boundary: Boundary) -> bool:
    return reach.kind == "allowed" and _ORDER.index(reach.boundary or boundary) <= _ORDER.index(
        boundary
    )


def grid(events: Events, tried: Sequence[Reach], windows: Sequence[int | None]) -> list[Survivor]:
    """Each reach with each window: with and without its first day, and moved along with its end."""
    edge = 1 if events.time().width == events.examples.moment.width == INSTANT else DAY
    return [
        Survivor(reach, window, back, None)
        for reach in tried
        for window in windows
        for back in dict.fromkeys(
            [None]
            if window is None
            else [window - moved - less for moved in (0, reach.days * DAY) for less in (0, edge)]
        )
    ]


def survivors(
    histories: Histories,
    tried: Sequence[Reach],
    form: Form,
    meets: Mask | None,
    options: Sequence[Survivor],
    shape: tuple[Ints, Floats],
    feature: Variable,
    examples: Sequence[tuple[int, int]],
) -> Iterator[Survivor]:
    """The `options` that give the feature on all `examples`: row numbers, and positions in it.

    `shape` holds each option's position in `tried` and how far back it goes.
    """
    values, labels = histories.values(form.value)
    usable = ~np.isnan(values) if meets is None else ~np.isnan(values) & meets
    seen, tolerance = _comparable(feature, form, labels)
    alive, fills, gaps = (
        np.arange(len(options)),
        np.full(len(options), np.nan),
        np.zeros(len(options), bool),
    )
    for row, position in examples:
        part, wanted = histories.of(row), seen[position]
        young = ~(histories.age[part] > shape[1][alive, None])
        young &= ~np.isnan(histories.age[part]) | np.isinf(shape[1][alive, None])
        counted = histories.reached[shape[0][alive], part] & young & usable[part]
        computed = histories.summarise(form.aggregate, part, counted, values[part])
        if form.aggregate == "time-since-last":
            computed = computed / form.unit
            computed = np.floor(computed) if feature.whole else computed
        if form.aggregate in ("first", "last") and feature.ordered:
            # Any of the records that tie in time will do.
            other = -histories.summarise(form.aggregate, part, counted, -values[part])
            computed = np.where((computed - wanted) * (other - wanted) <= 0, wanted, computed)
            computed = np.where(np.abs(other - wanted) <= tolerance, other, computed)
        empty = np.isnan(computed)
        if np.isnan(wanted):
            gaps[alive[empty]] = True
            agrees = empty
        else:
            unset = alive[empty & np.isnan(fills[alive])]
            fills[unset] = wanted
            agrees = np.abs(
                np.where(empty, fills[alive], computed) - wanted
            ) <= tolerance + 1e-9 * abs(wanted)
        alive = alive[agrees & (~gaps[alive] | np.isnan(fills[alive]))]
        if not len(alive):
            return
    for at in alive.tolist():
        if np.isnan(fills[at]) or feature.ordered:
            one = options[at]
            yield Survivor(
                one.reach, one.window, one.back, None if np.isnan(fills[at]) else float(fills[at])
            )


def shape_of(tried: Sequence[Reach], options: Sequence[Survivor]) -> tuple[Ints, Floats]:
    places = {reach: place for place, reach in enumerate(tried)}
    backs = [np.inf if one.back is None else one.back for one in options]
    return np.array([places[one.reach] for one in options]), np.array(backs, dtype=float)


def _comparable(feature: Variable, form: Form, labels: Sequence[str]) -> tuple[Floats, float]:
    seen = feature.values
    if not feature.ordered and form.aggregate == "any":
        seen = as_numbers(feature)
    elif not feature.ordered:
        places = {label: place for place, label in enumerate(labels)}
        known = np.array([*(places.get(label, -1) for label in feature.labels), np.nan])
        seen = known[np.nan_to_num(seen, nan=-1).astype(int)]
    elif labels and form.aggregate in ("first", "last"):
        seen = np.full(len(seen), -1.0)
    return np.nan_to_num(seen) if form.aggregate in ZERO_IF_NONE else seen, tolerance_of(feature)


def tolerance_of(feature: Variable) -> float:
    return feature.rounding + 1e-9 if feature.ordered else 0.0
