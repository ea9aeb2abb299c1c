"""Holds a recipe against a feature on every row. Each verdict of `late-feature` rests on this."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, Flag, auto

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from knowable.checks.wording import SAMPLE_ROWS
from knowable.stats.rounding import UNROUNDED, Rounding
from knowable.stats.variables import Floats, Ints, Mask, Variable, distinct, label_numbers, look_up
from knowable.study import Boundary
from knowable.study.recipes import Where
from knowable.tables.aggregates import AGGREGATIONS, Aggregation
from knowable.tables.events import Events
from knowable.tables.marks import Mark
from knowable.tables.recipes import ALL_RECORDS, Reach, Recipe, evaluate, tied_values
from knowable.tables.sums import as_floats

# More aggregates than this in one query make DuckDB spill, and warehouses' statements too long.
_TRIALS_AT_ONCE = 30
# From the strictest to the widest.
_BOUNDARIES = list(Boundary)


class Leeway(Flag):
    """What a feature may do otherwise than its recipe, and still match it."""

    NONE = 0
    ROUNDING = auto()
    TIES = auto()
    """It takes another of the records that share the first or last time."""
    FILL = auto()
    """It holds a constant of its own where no record counts."""
    RARE_CODES = auto()
    """A few rows need codes that may fit them by chance."""


class Doubt(Enum):
    """Why some records cannot be called late."""

    UNDATED = auto()
    UNORDERED = auto()
    """They are of the moment's day, and a date cannot tell which came first."""


@dataclass(frozen=True)
class Found:
    """A condition that was found from a feature's values."""

    bits: float
    """What it takes to say which of all possible conditions it is."""
    has_rare_codes: bool
    shown: Where
    """As a report may give it: with concepts' names, and without codes that few entities have."""
    concepts: tuple[str, ...]
    """The codes that it was seen to take, if they are those of the source's `concept`."""
    groups: int = 1
    """How many codes, prefixes and ancestors it lists."""
    is_named: bool = False
    """Whether the feature's name shares a word with one of them."""
    unit: str = ""
    """Words for the unit into which it converts the values."""
    correlation: float = 1
    """How well it goes with the feature, if it only looks alike."""


@dataclass(frozen=True)
class Trial:
    """A recipe to hold against a feature."""

    recipe: Recipe
    window: int | None = None
    """As a person would state it. The recipe's `lookback` may be a day less, or move with its reach."""
    where: Where = field(default_factory=dict)
    """What a study would say for the recipe's `where`, if it was guessed or found."""
    found: Found | None = None
    fill: float | None = None
    """What must stand where no record counts: NaN for empty, and None for any one value."""
    presence: Reach | None = None
    """Where no record counts, the cell is empty only if there is none within this reach either."""

    @property
    def leeway(self) -> Leeway:
        """What it needs before it is held against any row."""
        return Leeway.RARE_CODES if self.found and self.found.has_rare_codes else Leeway.NONE

    @property
    def since(self) -> Mark | None:
        """The start of its window, unless that is some calendar months, which its `window` states."""
        since = self.recipe.since
        return since if since and (since.spec or since.words) else None

    def is_permitted(self, boundary: Boundary) -> bool:
        reaches = (self.recipe.reach, self.presence)
        return all(is_permitted(reach, boundary) for reach in reaches if reach)


@dataclass(frozen=True, eq=False)
class Fit:
    """How well a trial gives a feature. Rows are positions among the examples, from 0."""

    trial: Trial
    compared: int
    differing: Ints
    fill: float
    leeway: Leeway
    loose: Ints
    """The rows that match only with that leeway."""
    tie_chances: tuple[Ints, Floats] | None
    """Rows with a choice among ties, and the share of the column's values that each would accept."""
    cells: Sequence[tuple[str, str]]
    """The feature and the recipe on the first few `affected` rows."""

    @property
    def misses(self) -> int:
        return len(self.differing)

    @property
    def affected(self) -> Ints:
        """The rows that differ or, if there are none, those that match only with leeway."""
        return self.differing if self.misses else self.loose


def is_permitted(reach: Reach, boundary: Boundary) -> bool:
    if reach.ends_early:
        return True
    used = reach.boundary or boundary
    return reach.kind == "allowed" and _BOUNDARIES.index(used) <= _BOUNDARIES.index(boundary)


def doubt_about(reach: Reach, boundary: Boundary) -> Doubt | None:
    """Why all that a reach takes beyond the boundary may yet have been in time, if it may."""
    if reach.kind == "undated too":
        return Doubt.UNDATED
    if reach.kind == "not refused" and boundary is Boundary.THROUGH:
        return Doubt.UNORDERED
    return None


def roundings_of(feature: Variable, aggregate: Aggregation) -> list[Rounding]:
    return [UNROUNDED] if aggregate.is_whole else feature.roundings


def can_fill(values: Floats, aggregate: Aggregation) -> Mask:
    """Which values may stand for "no record". A count of 1 would say that there is one."""
    return ~(values > 0) if aggregate.zero_if_none else np.ones(len(values), dtype=bool)


def is_own_fill(values: Floats, aggregate: Aggregation) -> Mask:
    """Which values are neither empty nor the zero that the aggregate itself would give."""
    return np.abs(values) > 0 if aggregate.zero_if_none else ~np.isnan(values)


def compare(
    events: Events, trials: Sequence[tuple[Variable, Trial]], every: int = 1
) -> Iterator[Fit]:
    """Each trial's fit to its feature, which holds every example. With `every`, one row in so many counts."""
    chosen = events.placeable if every == 1 else f"{events.placeable} AND row_no % {every} = 0"
    for start in range(0, len(trials), _TRIALS_AT_ONCE):
        examples = events.each_example(only=chosen)
        batch = trials[start : start + _TRIALS_AT_ONCE]
        recipes = [replace(trial.recipe, gives="summary") for _, trial in batch]
        # For a first or last value, the record's time is computed too, to find those that tie.
        tying = [i for i, recipe in enumerate(recipes) if recipe.aggregate.picks_by_time]
        times = {i: f"f{place}" for place, i in enumerate(tying, len(recipes))}
        recipes += [replace(recipes[i], gives="time") for i in tying]
        computed = evaluate(events, recipes, examples)
        if tying:
            computed = events.engine.keep(f"SELECT * FROM {computed}")
        rows, *results = _fetch(events, computed, len(batch))
        for i, (feature, trial) in enumerate(batch):
            ties = tied_values(events, trial.recipe, computed, times[i]) if i in times else None
            comparison = _Comparison(events, examples, feature, trial, _positions(rows), results[i])
            yield comparison.fit(ties)


class _Comparison:
    """One trial against one feature. Its arrays follow `rows`, the examples that can be placed."""

    def __init__(
        self,
        events: Events,
        examples: str,
        feature: Variable,
        trial: Trial,
        rows: Ints,
        cells: pa.ChunkedArray,
    ) -> None:
        self.events, self.trial, self.rows, self.cells = events, trial, rows, cells
        self.aggregate = trial.recipe.aggregate
        self.original, self.examples = feature, examples
        self.feature = feature if is_text(cells) else feature.as_numbers()
        self.stored, self.error = self.feature.values[rows], self.feature.error[rows]
        self.computed = self._numbers(cells)
        if self.aggregate.result == "total" and not np.any(self.stored == 0):
            # A table with no zeros may have left empty the sums that come to nothing.
            self.computed = np.where(self.computed == 0, np.nan, self.computed)
        self.empty = np.isnan(self.computed)

    def fit(self, ties_query: str | None) -> Fit:
        plain = UNROUNDED.holds(self.stored, self.computed, self.error)
        same, leeway, chances = plain, Leeway.NONE, None
        if not np.all(same | self.empty):
            same, leeway, chances = self._with_leeway(ties_query)
        fill, trial = self._fill(), self.trial
        filled = self.empty & (np.isnan(self.stored) if np.isnan(fill) else self.stored == fill)
        if np.all(same | self.empty) and not np.all(same | filled) and trial.fill is None:
            trial = replace(trial, presence=self._presence())
            if trial.presence:
                fill, filled = np.nan, self.empty
        own_fills = filled & is_own_fill(self.stored, self.aggregate)
        if own_fills.any():
            leeway |= Leeway.FILL
        loose = (same & ~plain) | own_fills
        differing = np.flatnonzero(~(same | filled))
        shown = differing if len(differing) else np.flatnonzero(loose)
        cells = [self._spell(i) for i in shown[:SAMPLE_ROWS].tolist()]
        rows, leeway = self.rows, leeway | trial.leeway
        return Fit(trial, len(rows), rows[differing], fill, leeway, rows[loose], chances, cells)

    def _with_leeway(
        self, ties_query: str | None
    ) -> tuple[Mask, Leeway, tuple[Ints, Floats] | None]:
        """The rows that match under the best rounding, and a choice among ties if that helps."""
        everyone = np.arange(len(self.rows))
        places, values = everyone, self.computed
        if self.aggregate.result == "total" and np.any(values % 1 > 0):
            # Fractions that add up to 3 may come to 2.999... in another order, and be cut to 2. So a
            # total that is smaller by 1e-14 of itself, some 45 to 90 steps of a double, is tried too.
            places, values = np.tile(everyone, 2), np.append(values, values * (1 - 1e-14))
        same, rounding = self._best_rounding(places, values)
        leeway, chances = Leeway.NONE, None
        if ties_query and not np.all(same | self.empty):
            rows, cells = self.events.engine.arrow(ties_query).columns
            places = np.append(everyone, self.rows.searchsorted(_positions(rows)))
            values = np.append(self.computed, self._numbers(cells))
            tied, tied_rounding = self._best_rounding(places, values)
            if tied.sum() > same.sum():
                same, rounding, leeway = tied, tied_rounding, Leeway.TIES
                chances = self._chances(places, values, rounding)
        return same, leeway if rounding is UNROUNDED else leeway | Leeway.ROUNDING, chances

    def _best_rounding(self, places: Ints, values: Floats) -> tuple[Mask, Rounding]:
        """Each row may equal any of the `values` whose place it is."""
        stored, error = self.stored[places], self.error[places]
        best = np.zeros(len(self.rows), dtype=bool), UNROUNDED
        for rounding in roundings_of(self.feature, self.aggregate):
            same = np.zeros(len(self.rows), dtype=bool)
            same[places[rounding.holds(stored, values, error)]] = True
            if same.sum() > best[0].sum():
                best = same, rounding
            if np.all(same | self.empty):
                break
        return best

    def _chances(self, places: Ints, values: Floats, rounding: Rounding) -> tuple[Ints, Floats]:
        """See `Fit.tie_chances`."""
        levels, first, counts = np.unique(self.stored, return_index=True, return_counts=True)
        accepted = []
        # A value is rounded to the level just below it, or to the one just above.
        for shift in (-1, 0):
            level = np.clip(levels.searchsorted(values) + shift, 0, len(levels) - 1)
            holds = rounding.holds(levels[level], values, self.error[first[level]])
            accepted.append((places * len(levels) + level)[holds])
        place, level = np.divmod(distinct(np.concatenate(accepted)), len(levels))
        shares = np.bincount(place, counts[level], len(self.rows)) / len(self.rows)
        return self.rows[shares > 0], shares[shares > 0]

    def _fill(self) -> float:
        """The one value that stands for "no record" in the whole column."""
        if self.trial.fill is not None:
            return self.trial.fill
        seen = self.stored[self.empty]
        values, counts = np.unique(seen[can_fill(seen, self.aggregate)], return_counts=True)
        if len(values):
            return float(values[counts.argmax()])
        return 0.0 if self.aggregate.zero_if_none else np.nan

    def _presence(self) -> Reach | None:
        """Where a constant and empty both stand for "no record": the records that decide which."""
        seen = self.stored[self.empty]
        constants = np.unique(seen[~np.isnan(seen)])
        if len(constants) != 1 or not can_fill(constants, self.aggregate).all():
            return None
        tried = self.trial.recipe
        recipes = [
            Recipe(AGGREGATIONS["any"], None, where, None, reach, tried.offset, same=same)
            for reach in (tried.reach, ALL_RECORDS)
            for where in dict.fromkeys([tried.where, "TRUE"])
            for same in dict.fromkeys([tried.same, None])
        ]
        computed = evaluate(self.events, recipes, self.examples)
        _, *results = _fetch(self.events, computed, len(recipes))
        for recipe, present in zip(recipes, results, strict=True):
            if np.array_equal(np.asarray(present)[self.empty] == 0, np.isnan(seen)):
                return recipe.reach
        return None

    def _numbers(self, cells: pa.ChunkedArray) -> Floats:
        """What the recipe gave, in the terms of the feature's own values."""
        if not is_text(cells):
            return as_floats(cells)
        labels = pc.unique(cells.drop_null())
        if self.feature.ordered:
            numbers = label_numbers(labels.to_pylist())
        else:
            known = pa.array(self.feature.labels, labels.type)
            numbers = np.asarray(pc.index_in(labels, known).fill_null(-1), dtype=float)
        return look_up(numbers, np.asarray(pc.index_in(cells, labels).cast(pa.float64())))

    def _spell(self, i: int) -> tuple[str, str]:
        stored = self.original.spell(float(self.original.values[self.rows[i]]))
        if is_text(self.cells):
            return stored, self.cells[i].as_py() or "(missing)"
        nothing = self.empty[i] and self.aggregate.zero_if_none
        return stored, self.feature.spell(0.0 if nothing else float(self.computed[i]))


def _fetch(events: Events, computed: str, count: int) -> list[pa.ChunkedArray]:
    """`row_no` and the first `count` recipes of a relation from `evaluate`."""
    selected = ", ".join(f"f{i}" for i in range(count))
    query = f"SELECT row_no, {selected} FROM {computed} ORDER BY row_no"
    return list(events.engine.arrow(query).columns)


def _positions(row_numbers: pa.ChunkedArray) -> Ints:
    return np.asarray(row_numbers.cast(pa.int64())).astype(np.intp) - 1


def is_text(cells: pa.ChunkedArray) -> bool:
    return bool(pa.types.is_string(cells.type) or pa.types.is_large_string(cells.type))
