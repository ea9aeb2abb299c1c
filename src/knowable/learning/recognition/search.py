"""Tries recipes on a few examples, and believes one only once it has held on all of them.

The examples on which it fails join the few, so each round rules out more.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from knowable.engines import Column, Kind, literal
from knowable.findings import Length, Name, Text
from knowable.learning.recognition import trials
from knowable.learning.recognition.guesses import Form, forms_for, is_telling, windows_for
from knowable.learning.recognition.histories import Histories
from knowable.learning.sample import load
from knowable.learning.variables import Variable
from knowable.progress import announce
from knowable.study import Boundary
from knowable.study.durations import micros
from knowable.tables import Data
from knowable.tables.data import once
from knowable.tables.events import Events
from knowable.tables.recipes import ZERO_IF_NONE, Reach, Recipe, evaluate
from knowable.tables.times import Scale

_ROUNDS, _TRIALS_AT_ONCE = 8, 30
_GLIMPSE, _UNUSUAL, _USUAL = 20_000, 8, 16
_FEWEST_UNUSUAL = 10
_NOUNS = {
    "any": "presence",
    "distinct": "count of distinct",
    "time-since-last": "time since the last",
}


@dataclass(frozen=True)
class Trial:
    """A recipe held against a feature."""

    feature: Variable
    recipe: Recipe
    window: int | None
    where: tuple[Column, str] | None = None
    fill: float | None = None

    def observed(self) -> str:
        """SQL over the examples' table."""
        if self.recipe.aggregate == "any" and not self.feature.ordered:
            return f"CAST(lower({self.feature.sql}) = 'true' AS INTEGER)"
        return self.feature.sql

    def ties(self, events: Events) -> bool:
        """Whether any number among the records that tie in time will do."""
        value = self.recipe.value
        return bool(self.recipe.aggregate in ("first", "last") and value and events.number(value))

    def differs(self, events: Events, at: int) -> str:
        """SQL over `_compared`, in which this trial has the place `at`."""
        recipe, feature, observed, computed = self.recipe, self.feature, f"seen{at}", f"f{at}"
        worded = recipe.aggregate in ("first", "last") and not self.ties(events)
        if worded or not (feature.ordered or recipe.aggregate == "any"):
            return f"CAST({observed} AS VARCHAR) IS DISTINCT FROM CAST({computed} AS VARCHAR)"
        if recipe.aggregate == "time-since-last" and feature.whole:
            computed = f"FLOOR({computed})"
        if self.ties(events):
            low, high = (f"{end}({computed}, tied{at})" for end in ("LEAST", "GREATEST"))
            nearest = f"LEAST(GREATEST({observed}, {low}), {high})"
            computed = f"CASE WHEN {computed} IS NOT NULL THEN {nearest} END"
        if recipe.aggregate in ZERO_IF_NONE:
            observed = f"COALESCE({observed}, 0)"
        if self.fill is not None:
            computed = f"COALESCE({computed}, {self.fill!r})"
        apart = f"ABS({observed} - {computed}) > {trials.tolerance_of(feature)!r} + 1e-9 * ABS({observed})"
        return f"COALESCE({apart}, {observed} IS NOT NULL OR {computed} IS NOT NULL)"


@dataclass(eq=False)
class Recognised:
    feature: Variable
    events: Events
    declared: Trial | None
    boundary: Boundary
    found: Trial | None = None
    """The recipe that gives every row, if there is one."""
    examples: list[int] = field(default_factory=list)
    refuted: set[Trial] = field(default_factory=set)

    @property
    def permitted(self) -> bool:
        return bool(self.found and trials.is_permitted(self.found.recipe.reach, self.boundary))

    @property
    def as_it_stood(self) -> Trial:
        """The recipe as it should have been."""
        if self.declared:
            return replace(self.declared, fill=self.found.fill if self.found else None)
        assert self.found
        reach = replace(self.found.recipe.reach, kind="allowed", boundary=self.boundary, days=0)
        return replace(
            self.found, recipe=replace(self.found.recipe, reach=reach, back=self.found.window)
        )

    @property
    def in_words(self) -> Text:
        trial = self.found or self.as_it_stood
        recipe, source = trial.recipe, Name(self.events.name)
        noun = _NOUNS.get(recipe.aggregate, recipe.aggregate)
        link = "" if recipe.aggregate in ("distinct", "time-since-last", "first", "last") else " of"
        column, label = trial.where or (None, "")
        return Text(
            f"the {noun}{link} "
            + "{value} in " * bool(recipe.value)
            + "{source}"
            + " with {column} = {label}" * bool(column)
            + " over {window}" * (trial.window is not None),
            value=Name(recipe.value.name) if recipe.value else None,
            source=source,
            column=Name(column.name) if column else None,
            label=Name(label),
            window=Length(trial.window or 0),
        )

    def mismatches(self) -> str:
        """A relation of the examples that `as_it_stood` does not give, with `seen0` and `f0`."""
        trial = self.as_it_stood
        differs = trial.differs(self.events, 0)
        return f"(SELECT * FROM {_compared(self.events, [trial])} WHERE {differs})"


@once
def recognise(data: Data) -> list[Recognised]:
    """One for each declared recipe, and one for each other feature that was recognised."""
    examples, study = data.examples, data.study
    placed = data.engine.arrow(f"""
        SELECT row_no FROM {examples.core} WHERE moment IS NOT NULL
        ORDER BY fingerprint(row_no) LIMIT {_GLIMPSE}""")
    rows = np.sort(np.asarray(placed[0])).astype(np.intp)
    features = [c for c in examples.features if c.kind is not Kind.OTHER]
    glimpse = dict(zip(features, load(data, features, rows - 1), strict=True))
    results, waiting = [], []
    for column, feature in glimpse.items():
        if (spec := examples.bins.get(column)) and spec.from_:
            events = data.events(spec.from_)
            recipe = Recipe.declared(study, column.name, spec, events)
            trial = Trial(feature, recipe, recipe.back)
            results.append(
                Recognised(feature, events, trial, recipe.reach.boundary or events.boundary)
            )
        elif feature.kind != "time" and feature.varies and len(feature.levels):
            waiting.append(feature)
    for name in study.events:
        announce(f"Recomputing features from {name}")
        group = [one for one in results if one.events.name == name]
        _confirm([(one, one.declared) for one in group if one.declared])
        if study.events[name].role == "history" and len(rows):
            group += [_searched(data, data.events(name), feature) for feature in waiting]
        for offset in {one.declared.recipe.offset if one.declared else 0 for one in group}:
            some = [
                one
                for one in group
                if (one.declared.recipe.offset if one.declared else 0) == offset
            ]
            _search(data, [one for one in some if not one.found], offset, rows)
        results += [one for one in group if one.found and not one.declared]
        # A feature that one source gives honestly is honest, whatever another gives.
        waiting = [
            f for f in waiting if not any(one.feature is f and one.permitted for one in group)
        ]
    best: dict[Column, Recognised] = {}
    for one in sorted(results, key=lambda one: not one.permitted):
        best.setdefault(one.feature.column, one)
    return [best[column] for column in features if column in best]


def _searched(data: Data, events: Events, feature: Variable) -> Recognised:
    spec = data.examples.bins.get(feature.column)
    at = spec and spec.bin == "at" and events.boundary is not Boundary.THROUGH_DAY
    return Recognised(feature, events, None, Boundary.THROUGH if at else events.boundary)


def _search(data: Data, waiting: list[Recognised], offset: int, rows: np.ndarray) -> None:
    if not waiting or not len(rows):
        return
    events, horizon = waiting[0].events, data.study.outcome.horizon
    tried = trials.reaches(events, None if horizon is None else micros(horizon))
    usual = rows[:: max(1, len(rows) // _USUAL)].tolist()
    for one in waiting:
        codes = one.feature.codes
        unusual = rows[codes != np.bincount(codes).argmax()]
        one.examples += [*unusual[:: max(1, len(unusual) // _UNUSUAL)].tolist(), *usual]
        if (
            not one.declared
            and len(unusual) < _FEWEST_UNUSUAL
            and not is_telling(one.feature.name, events.name)
        ):
            one.examples = []
    for _ in range(_ROUNDS):
        if not (waiting := [one for one in waiting if one.examples and not one.found]):
            return
        wanted = np.array(list(dict.fromkeys(row for one in waiting for row in one.examples)))
        declared = [one.declared.recipe for one in waiting if one.declared]
        conditions = list(dict.fromkeys(recipe.where for recipe in declared))
        histories = Histories(
            events, offset, wanted, tried, conditions, [r.value for r in declared if r.value]
        )
        known = np.sort(wanted)
        features = load(data, [one.feature.column for one in waiting], known - 1)
        chosen = []
        for one, feature in zip(waiting, features, strict=True):
            # How the column was rounded shows only in many rows.
            vars(feature).update(rounding=one.feature.rounding, whole=one.feature.whole)
            examples = [
                (row, int(known.searchsorted(row))) for row in one.examples if row in histories.rows
            ]
            left = [
                t
                for t in _candidates(one, histories, tried, feature, examples)
                if t not in one.refuted
            ]
            left.sort(
                key=lambda t: (
                    t.fill is not None,
                    not trials.is_permitted(t.recipe.reach, one.boundary),
                )
            )
            if left and examples:
                chosen.append((one, left[0]))
        waiting = [one for one, _ in chosen]
        _confirm(chosen)


def _candidates(
    one: Recognised,
    histories: Histories,
    tried: Sequence[Reach],
    feature: Variable,
    examples: Sequence[tuple[int, int]],
) -> Iterator[Trial]:
    events, declared = one.events, one.declared.recipe if one.declared else None
    if declared and declared.accumulates:
        return
    forms = (
        [Form(declared.aggregate, declared.value, None, declared.unit)]
        if declared
        else forms_for(one.feature, histories)
    )
    windows = [declared.back] if declared else windows_for(feature.name, events.history)
    windows = [None] if events.time().scale is Scale.NUMBER else windows
    options = trials.grid(events, tried, windows)
    if declared and declared.back is not None:
        options += trials.grid(events, [Reach("all")], [None])
    shape = trials.shape_of(tried, options)
    for form in forms:
        base = declared or Recipe(
            form.aggregate, form.value, "TRUE", None, tried[0], unit=form.unit
        )
        meets = histories.meets[declared.where] if declared else None
        if form.where:
            meets = histories.equal(*form.where)
            base = replace(
                base,
                where=f"{events.table.text(form.where[0], category=True)} = {literal(form.where[1])}",
            )
        for kept in trials.survivors(
            histories, tried, form, meets, options, shape, feature, examples
        ):
            recipe = replace(base, reach=kept.reach, back=kept.back)
            yield Trial(one.feature, recipe, kept.window, form.where, kept.fill)


def _confirm(chosen: Sequence[tuple[Recognised, Trial]]) -> None:
    for start in range(0, len(chosen), _TRIALS_AT_ONCE):
        some = chosen[start : start + _TRIALS_AT_ONCE]
        events = some[0][0].events
        failing = [
            f"{end}(CASE WHEN {trial.differs(events, at)} THEN row_no END)"
            for at, (_, trial) in enumerate(some)
            for end in ("MIN", "MAX")
        ]
        compared = _compared(events, [trial for _, trial in some])
        found = events.engine.row(f"SELECT {', '.join(failing)} FROM {compared}")
        for (one, trial), first, last in zip(some, found[::2], found[1::2], strict=True):
            if first is None:
                one.found = trial
            else:
                one.refuted.add(trial)
                one.examples[:0] = [first, last]


def _compared(events: Events, some: Sequence[Trial]) -> str:
    observed = [f"{trial.observed()} AS seen{at}" for at, trial in enumerate(some)]
    examples = events.each_example(observed, only=events.placeable)
    tying = [at for at, trial in enumerate(some) if trial.ties(events)]
    recipes = [trial.recipe for trial in some] + [
        replace(some[at].recipe, negated=True) for at in tying
    ]
    tied = "".join(f", -f{place} AS tied{at}" for place, at in enumerate(tying, len(some)))
    return f"(SELECT *{tied} FROM {evaluate(events, recipes, examples)})"
