"""Measures what the leaks are worth, by making the repairs of `knowable repair` and refitting a model.

`repairs.py` decides what is repaired and what remains, and `refits.py` scores the study with any of
those repairs made. `costs.py`, `baselines.py` and `named_moments.py` each ask it for some of those scores.
"""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np

from knowable.errors import InputError
from knowable.findings import Changes, Name, Text, in_words
from knowable.findings.scores import METHOD, Price, Step
from knowable.findings.small_cells import is_small, risky_counts
from knowable.sources.loading import load_data
from knowable.splitting.planner import Planner
from knowable.stats import refitting
from knowable.stats.graphs import join
from knowable.stats.sample import Sample
from knowable.stats.variables import Mask
from knowable.tables import Data
from knowable.tables.in_memory import draw, moments, unit_numbers
from knowable.tables.usable_rows import usable_rows
from knowable.workflows.assumed_time import with_assumed_time
from knowable.workflows.planning import plan_split
from knowable.workflows.privacy import has_small_class

from .baselines import last_value, negative_control, trees_and_linear
from .costs import cost_of_each_leak
from .named_moments import at_each_moment
from .refits import Refits, as_step
from .repairs import Repairs

# A price takes some fifty fits. These keep them to about a minute, and the intervals narrow.
_MOST_ROWS = 30_000
_MOST_CELLS = 1_200_000
# However wide the table is, fewer rows than this would give intervals too wide to show a leak.
_FEWEST_SAMPLED = 5000


def price(data: Data, metric: str | None, estimator: Any) -> tuple[Price | None, list[Text]]:
    """The price, and notes for the report. They say why, where there is no price."""
    if not data.examples.target:
        raise InputError("--price needs a target (--target).")
    if not data.examples.features:
        return None, [
            Text("There is no price, since the examples have no feature to fit a model on.")
        ]
    eligible, obstacle = usable_rows(data)
    if eligible is None:
        raise InputError(f"The study cannot be priced. {in_words(obstacle)}")
    repairs = Repairs(data)
    notes = [obstacle] if obstacle else []
    if assumed := with_assumed_time(data.study, data, repairs.findings, same_features=True):
        # A generator of folds is spent by now.
        folds = None if data.cv is None else data.folds()
        data = load_data(assumed[0], folds, data.seed)
        repairs = Repairs(data)
        notes.append(assumed[1])
    planner, _, on_the_way = plan_split(repairs.edited)
    sample = _sample(data, eligible, planner)
    model: refitting.Model = refitting.blend
    if estimator is not None:
        source = data.study.examples.source
        frame = source if data.study.library != "pyarrow" and hasattr(source, "shape") else None
        model = refitting.user_estimator(estimator, frame, sample)
    measure = sample.target.metrics(metric)[0]
    refits = Refits(repairs, sample, planner.take(sample.rows), model, measure)
    if planner.kept_whole:
        notes.append(Text("A repaired split keeps whole: {kept}.", kept=planner.kept_whole))
    if len(sample) < eligible.sum():
        says = "The models used a sample of {n} of {all:row}, drawn with seed {seed}."
        notes.append(Text(says, n=len(sample), all=int(eligible.sum()), seed=data.seed))
    priced = _price(refits, estimator, notes)
    on_the_way += repairs.notes
    if data.study.private and _gives_a_count_away(refits, priced):
        # The default model is often within a few rows of a baseline. Then the baselines go first.
        priced = replace(priced, trees=None, linear=None, last_value=None, trivial=None)
    if data.study.private and _gives_a_count_away(refits, priced):
        hidden = Text("No price is shown, since its scores could give a small count away.")
        return None, [*on_the_way, hidden]
    return priced, on_the_way


def _sample(data: Data, eligible: Mask, planner: Planner) -> Sample:
    # Sampling whole clusters keeps every copy beside its original, and so keeps the leak.
    loose_rows = np.arange(len(eligible)) + len(eligible)
    together = [
        np.where(planner.clusters < 0, loose_rows, planner.clusters),
        unit_numbers(data, "entity"),
    ]
    most = min(max(_MOST_CELLS // len(data.examples.features), _FEWEST_SAMPLED), _MOST_ROWS)
    sample = draw(data, eligible, most, units=join(len(eligible), together))
    if not data.examples.time_column:
        return sample
    return replace(sample, moments=moments(data)[sample.rows])


def _price(refits: Refits, estimator: Any, notes: list[Text]) -> Price:
    repairs, metric = refits.repairs, refits.metric
    folds, repaired = refits.folds(refits.proven), refits.fit(refits.proven)
    suspected = repairs.suspected.changes
    of_suspects = _describe(suspected, "If confirmed, with", "No column is suspect")
    if_confirmed = refits.fit(refits.proven | refits.suspected)
    notes += refits.changes.notes
    if len(refits.changes.dropped) == len(refits.sample.features):
        notes.append(Text("No feature is left, so the repaired score is that of guessing."))
    trees, linear = trees_and_linear(refits)
    guessing = refitting.guess(refits.sample, folds)
    return Price(
        metric=metric.name,
        label=metric.label,
        higher_is_better=metric.higher_is_better,
        model="blend of trees and a linear model"
        if estimator is None
        else type(estimator).__name__,
        users_model=estimator is not None,
        method=METHOD,
        rows=len(refits.sample),
        steps=_steps(refits),
        confirmed=as_step("if_confirmed", of_suspects, if_confirmed, repaired, suspected),
        costs=cost_of_each_leak(refits),
        trivial=refitting.score(refits.sample, folds, guessing, metric).pooled.estimate(),
        linear=linear,
        trees=trees,
        last_value=last_value(refits),
        control=negative_control(refits),
        notes=tuple(notes),
        remaining=repairs.remaining(refits.new_folds()),
        moments=tuple(at_each_moment(refits)),
    )


def _steps(refits: Refits) -> tuple[Step, ...]:
    """As the study stands, with its columns repaired, and with its rows and its split repaired too."""
    changes = refits.repairs.proven.changes
    reported, of_columns = refits.fit(frozenset()), refits.fit(refits.proven_columns)
    stands = "with its own split" if refits.own_folds else "in folds of random rows"
    resplit = "In folds for {claim}" if refits.splits_again else "The split needs no repair"
    if refits.changes.set_aside is not None:
        resplit = "In folds for {claim}, and without" if refits.splits_again else "Without"
        resplit += " the rows set aside"
    of_split = Text(resplit, claim=refits.planner.claim.value)
    described = _describe(changes, "With", "No column is shown to leak")
    return (
        as_step("reported", Text(f"As it stands, {stands}"), reported, None),
        as_step("columns", described, of_columns, reported, changes),
        as_step("split", of_split, refits.fit(refits.proven), of_columns),
    )


def _describe(changes: Changes, opening: str, otherwise: str) -> Text:
    done = {"rebuilt": changes.rebuilt, "refitted": changes.refitted, "left out": changes.dropped}
    # More names than two do not fit a line of the table.
    by_name = len(changes.columns) <= 2

    def subject(names: Collection[str]) -> Text | tuple[Name, ...]:
        return tuple(map(Name, sorted(names))) if by_name else Text("{n:column}", n=len(names))

    parts = tuple(Text(f"{{names}} {how}", names=subject(done[how])) for how in done if done[how])
    return Text(f"{opening} {{parts}}" if parts else otherwise, parts=parts)


def _gives_a_count_away(refits: Refits, priced: Price) -> bool:
    """Whether 1 to 20 participants could be worked out from the scores, as from a baseline's accuracy."""
    sample = refits.sample
    estimates = [step.estimate for step in priced.moments]
    estimates += [fit.pooled.estimate() for fit in refits.fitted.values()]
    estimates += filter(None, [priced.trivial, priced.linear, priced.trees, priced.last_value])
    if priced.control:
        estimates += [priced.control.reported, priced.control.repaired]
    for state in refits.fitted:
        tested = np.concatenate([held_out for _, held_out in refits.folds(state)])
        for rows in (tested, np.setdiff1d(np.arange(len(sample)), tested)):
            y, units = sample.target.y[rows], sample.units[rows]
            if is_small(len(np.unique(units))):
                return True
            if sample.target.has_classes and has_small_class(y, units):
                return True
        if refits.metric.reads == "class":
            # Each accuracy is a count of the rows tested, and so is the change between two.
            right = [round(one.value * len(tested)) for one in estimates if one.value is not None]
            if risky_counts([*right, len(tested)]):
                return True
    return False
