"""Measures what the leaks are worth, by making the repairs of `knowable repair` and refitting a model.

`repairs.py` decides what is repaired and what remains, and `refits.py` scores the study with any of
those repairs made. `costs.py`, `baselines.py` and `named_moments.py` each ask it for some of those scores.
"""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np

from knowable.errors import InputError
from knowable.findings import Changes, Name, Text
from knowable.findings.scores import METHOD, Price, Step
from knowable.findings.small_cells import is_small, risky_counts
from knowable.sources.loading import load_data
from knowable.splitting.planner import NoSplitError, Planner
from knowable.stats import refitting
from knowable.stats.graphs import join
from knowable.stats.sample import Sample
from knowable.stats.targets import Target
from knowable.stats.variables import Ints, Mask
from knowable.tables import Data
from knowable.tables.elements import opened_features
from knowable.tables.in_memory import unit_numbers
from knowable.tables.row_times import moments
from knowable.tables.samples import draw
from knowable.tables.usable_rows import FEWEST_ROWS
from knowable.workflows.assumed_time import with_assumed_time
from knowable.workflows.planning import plan_split
from knowable.workflows.privacy import has_small_class

from .baselines import last_value, negative_control, trees_and_linear
from .costs import cost_of_each_leak
from .external import on_each_external_set
from .models import model_name, pricing_model
from .named_moments import at_each_moment
from .refits import Refits, as_step
from .repairs import Repairs
from .targets import as_one_price, priced_targets

# A price takes some fifty fits. These keep them to about a minute, and the intervals narrow.
_MOST_ROWS = 30_000
_MOST_CELLS = 1_200_000
# However wide the table is, fewer rows than this would give intervals too wide to show a leak.
_FEWEST_SAMPLED = 5000


def price(data: Data, metric: str | None, estimator: Any) -> tuple[Price | None, list[Text]]:
    """The price, and notes for the report. They say why, where there is no price."""
    if not data.examples.target:
        raise InputError("--price needs a target (--target).")
    try:
        return _price_of_all_targets(data, metric, estimator)
    except NoSplitError as error:
        # The findings still stand, and a study that cannot be repaired needs them most.
        says = "There is no price, since no split honours the claim. {why}"
        return None, [Text(says, why=error.why)]


def _price_of_all_targets(
    data: Data, metric: str | None, estimator: Any
) -> tuple[Price | None, list[Text]]:
    images = data.sources.image_examples
    if not (data.examples.features or images):
        return None, [
            Text("There is no price, since the examples have no feature to fit a model on.")
        ]
    targets, eligible, notes = priced_targets(data, metric)
    if images:
        eligible = eligible & images.images.is_read
        if eligible.sum() < FEWEST_ROWS:
            return None, [Text("There is no price, since too few of the images could be read.")]
        notes.append(
            Text("The model saw only grey thumbnails. A network may gain more from a leak.")
        )
    repairs = Repairs(data)
    if assumed := with_assumed_time(data.study, data, repairs.findings, same_features=True):
        # A generator of folds is spent by now.
        folds = None if data.cv is None else data.folds()
        data = load_data(assumed[0], folds, data.seed)
        repairs = Repairs(data)
        notes.append(assumed[1])
    planner, _, on_the_way = plan_split(repairs.edited)
    sample = _sample(data, eligible, planner, estimator)
    model = pricing_model(data, estimator, sample)
    if planner.sites is not None and targets[0][1].reads in ("score", "risk"):
        notes.append(Text("Where folds leave sites out, rows are ranked only within their fold."))
    if len(sample) < eligible.sum():
        says = "The models used a sample of {n} of {all:row}, drawn with seed {seed}."
        notes.append(Text(says, n=len(sample), all=int(eligible.sum()), seed=data.seed))
    prices = []
    for target, measure in targets:
        of_target = sample.predicting(target.take(sample.rows))
        refits = Refits(repairs, of_target, planner.take(sample.rows), model, measure)
        priced = _price(refits, estimator, list(notes))
        if data.study.private:
            priced = _without_external_counts(refits, priced)
        if data.study.private and _gives_a_count_away(refits, priced):
            # The default model is often within a few rows of a baseline. Then the baselines go first.
            priced = replace(priced, trees=None, linear=None, last_value=None, trivial=None)
        if data.study.private and _gives_a_count_away(refits, priced):
            hidden = Text("No price is shown, since its scores could give a small count away.")
            return None, [*on_the_way, *repairs.notes, hidden]
        prices.append((refits, priced))
    return as_one_price(prices), [*on_the_way, *repairs.notes]


def _sample(data: Data, eligible: Mask, planner: Planner, estimator: Any) -> Sample:
    # Sampling whole clusters keeps every copy beside its original, and so keeps the leak.
    loose_rows = np.arange(len(eligible)) + len(eligible)
    together = [
        np.where(planner.clusters < 0, loose_rows, planner.clusters),
        unit_numbers(data, "entity"),
    ]
    # The user's estimator gets the columns of their frame as they are.
    is_frame = estimator is not None and hasattr(data.study.examples.source, "shape")
    columns = data.examples.features if is_frame else opened_features(data).features
    width = max(1, len(columns))
    most = min(max(_MOST_CELLS // width, _FEWEST_SAMPLED), _MOST_ROWS)
    sample = draw(data, eligible, most, units=join(len(eligible), together), columns=columns)
    if planner.sites is not None:
        sample = replace(sample, sites=planner.sites[sample.rows])
    if not data.examples.time_column:
        return sample
    return replace(sample, moments=moments(data)[sample.rows])


def _price(refits: Refits, estimator: Any, notes: list[Text]) -> Price:
    repairs, metric = refits.repairs, refits.metric
    folds, repaired = refits.folds(refits.proven), refits.fit(refits.proven)
    suspected = repairs.suspected.changes
    of_suspects = _describe(suspected, "If confirmed, with", "No column is suspect")
    if_confirmed = refits.fit(refits.proven | refits.suspected)
    if refits.splits_again and (kept := refits.planner.kept_whole):
        notes.append(Text("A repaired split keeps whole: {kept}.", kept=kept))
    notes += refits.changes.notes
    is_censored = bool(refits.censoring and refits.splits_again)
    if is_censored:
        notes.append(Text("In a repaired split, training rows are censored where testing starts."))
    of_pixels = bool(repairs.data.sources.image_examples)
    if not of_pixels and len(refits.changes.dropped) == len(repairs.data.examples.features):
        notes.append(Text("No feature is left, so the repaired score is that of guessing."))
    trees, linear = (None, None) if of_pixels else trees_and_linear(refits)
    guessing = refitting.guess(refits.sample, folds)
    return Price(
        metric=metric.name,
        label=metric.label,
        higher_is_better=metric.higher_is_better,
        model=model_name(repairs.data, estimator),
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
        remaining=repairs.remaining(refits.new_folds(), is_censored=is_censored),
        moments=tuple(at_each_moment(refits)),
        external=tuple(on_each_external_set(refits)),
    )


def _steps(refits: Refits) -> tuple[Step, ...]:
    """As the study stands, with its columns repaired, and with its rows and its split repaired too."""
    changes = refits.repairs.proven.changes
    reported, of_columns = refits.fit(frozenset()), refits.fit(refits.proven_columns)
    stands = "with its own split" if refits.own_folds else "in folds of random rows"
    resplit = "In folds for {claim}" if refits.splits_again else "The split needs no repair"
    if refits.is_external:
        stands = "on its first external set" if refits.external else "on its external set"
    if refits.is_external and (refits.splits_again or refits.changes.set_aside is not None):
        resplit = "Without the rows set aside"
    elif refits.changes.set_aside is not None:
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


def _without_external_counts(refits: Refits, priced: Price) -> Price:
    """Each external set has counts of its own, which the internal baselines say nothing of."""
    bare = replace(priced, moments=(), control=None, trees=None, linear=None)
    bare = replace(bare, last_value=None, trivial=None)
    shown = [
        one for one in priced.external if not _gives_a_count_away(refits.external[one.name], bare)
    ]
    if len(shown) == len(priced.external):
        return priced
    hidden = Text("An external set is not shown, since its scores could give a small count away.")
    return replace(priced, external=tuple(shown), notes=(*priced.notes, hidden))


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
            if any(_has_few(target, rows, sample.units) for target in sample.target.each):
                return True
        if refits.metric.reads == "class":
            # Each accuracy is a count of the rows tested, and so is the change between two.
            right = [round(one.value * len(tested)) for one in estimates if one.value is not None]
            if risky_counts([*right, len(tested)]):
                return True
    return False


def _has_few(target: Target, rows: Ints, units: Ints) -> bool:
    """Whether the labelled ones of `rows`, or those of some class, are of 1 to 20 participants."""
    rows, classes = rows[~np.isnan(target.y[rows])], target.class_of_row
    if is_small(len(np.unique(units[rows]))):
        return True
    return classes is not None and has_small_class(classes[rows], units[rows])
