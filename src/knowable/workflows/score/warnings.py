"""Signs that a score was tuned on its own rows, or that its predictions are misread."""

import re
from collections.abc import Iterator, Sequence

import numpy as np

from knowable.findings import Name, Text
from knowable.findings.scorecard import BySite
from knowable.stats.estimates import Estimate, MetricScore
from knowable.stats.metrics import METRICS
from knowable.stats.scoring import Scorer
from knowable.stats.thresholds import best_by
from knowable.stats.variables import Floats
from knowable.tables import Data
from knowable.tables.words import tokens, word_set
from knowable.workflows.score.between_sites import within_sites
from knowable.workflows.score.held_out import tuning_sides
from knowable.workflows.score.options import DEFAULT_THRESHOLD, Options
from knowable.workflows.score.predicted import Predicted

# What people call a predicted time or a chance of survival.
_OF_SURVIVAL = word_set("alive days expectation median months rmst surv survival time years")
# A model is seldom this much worse than guessing, however few the rows.
_FAR_BELOW_CHANCE = 0.4
# Scores that run from 0 to between these are taken for percentages, if a threshold under 1 flags
# nearly all of them.
_PERCENTAGES_REACH, _NEARLY_ALL = (10, 100), 0.9


def tuned_threshold(data: Data, predicted: Predicted, scorer: Scorer) -> Iterator[Text]:
    if not predicted.is_cut or scorer.threshold == DEFAULT_THRESHOLD:
        return
    countings = {"rows": scorer}
    if scorer.repeats and scorer.aggregated:
        countings["entities"] = scorer.aggregated
    for column, name in enumerate(predicted.names):
        for things, counted in countings.items():
            scores = counted.predictions[column]
            criteria = best_by(counted.y, scores, counted.entities, scorer.threshold)
            if criteria and not _is_best_elsewhere(data, predicted, column, scorer.threshold):
                yield Text(
                    "The threshold {cut} is, to the digits given, the best one for {name} on these "
                    "very {things}, by {criteria}. If it was chosen on them, sensitivity, "
                    "specificity and the other figures at that threshold are too good. Choose it "
                    "on training or validation rows.",
                    cut=f"{scorer.threshold:g}",
                    name=Name(name),
                    things=things,
                    criteria=tuple(criteria),
                )
                break


def _is_best_elsewhere(data: Data, predicted: Predicted, column: int, threshold: float) -> bool:
    """Whether the training or the validation rows would have chosen it, which is as it should be."""
    y, scores = predicted.target.y, predicted.columns[column]
    for side in tuning_sides(data):
        rows = side.rows & predicted.complete
        if rows.any() and best_by(y[rows], scores[rows], side.entities[rows], threshold):
            return True
    return False


def threshold_off_the_scale(
    predicted: Predicted, scorer: Scorer, options: Options
) -> Iterator[Text]:
    if options.threshold is None or not predicted.is_cut:
        return
    cut, (least_top, most_top) = options.cut, _PERCENTAGES_REACH
    for name, scores in zip(predicted.names, scorer.predictions, strict=True):
        low, high, flagged = scores.min(), scores.max(), np.mean(scores >= cut)
        are_chances = low >= 0 and high <= 1
        if are_chances and 1 < cut <= most_top:
            says = "{name} holds chances, so the threshold {cut} flags no row. For {cut}%, give {share}."
        elif low >= 0 and 0 < cut < 1 and least_top < high <= most_top and flagged >= _NEARLY_ALL:
            says = (
                "{name} looks like percentages, so the threshold {cut} flags all rows or nearly all. "
                "For {percent}%, give {percent}."
            )
        elif flagged in (0, 1) and not (are_chances and 0 <= cut <= 1):
            says = "The threshold {cut} puts every row of {name} on one side. Check its scale."
        else:
            continue
        share, percent = f"{cut / 100:g}", f"{cut * 100:g}"
        yield Text(says, name=Name(name), cut=f"{cut:g}", share=share, percent=percent)


def crossed_names(targets: Sequence[Predicted]) -> Iterator[Text]:
    """Predictions are paired with targets by their order, whatever they are called."""
    names = [predicted.target.variable.name for predicted in targets]
    shared = set.intersection(*map(_words, names)) if names else set()
    # What all targets share, such as `label` in `label_dead`, need not be in a prediction's name.
    telling = {name: _words(name) - shared for name in names}
    for target, predicted in zip(names, targets, strict=True):
        for column in predicted.names:
            fits = {name: len(own) for name, own in telling.items() if own <= _words(column)}
            likeliest = max(fits, key=lambda name: fits[name], default=target)
            if fits.get(likeliest, 0) > fits.get(target, 0):
                yield Text(
                    "{column} is scored against {target}, but is named after {other}. Give the "
                    "predictions in the order of the targets, and any second model's after those.",
                    column=Name(column),
                    target=Name(target),
                    other=Name(likeliest),
                )


def _words(name: str) -> set[str]:
    return {*tokens(name), *re.findall(r"\d+", name)}


def reversed_classes(
    predicted: Predicted, scorer: Scorer, sites: Sequence[BySite]
) -> Iterator[Text]:
    """For a target of two classes, whichever metrics were asked for."""
    for model, name in enumerate(predicted.names):
        estimate = scorer.jackknife(METRICS["auc"], model).estimate()
        if _is_below_chance(estimate) and not _is_sound_within(sites, "auc", model):
            yield Text(
                "{name} ranks the rows backwards: the negatives get the higher predictions. If it is "
                "for the other class, name that one with --positive.",
                name=Name(name),
            )


def _is_below_chance(estimate: Estimate) -> bool:
    if estimate.value is None:
        return False
    return estimate.value < _FAR_BELOW_CHANCE or (estimate.high or 1) < 0.5


def _is_sound_within(sites: Sequence[BySite], metric: str, model: int) -> bool:
    """Pooled over folds that leave sites out, even a sound model can score below chance."""
    found = filter(None, (within_sites(column, metric, model) for column in sites))
    return any(within > 0.5 for within, _ in found)


def reversed_risk(
    predicted: Predicted,
    scorer: Scorer,
    first: MetricScore,
    options: Options,
    sites: Sequence[BySite],
) -> Iterator[Text]:
    estimates = filter(None, [first.by_row.estimate, first.by_row.against])
    for model, estimate in enumerate(estimates):
        name, risks = predicted.names[model], scorer.predictions[model]
        if estimate.value is None or estimate.value >= 0.5:
            continue
        if _is_sound_within(sites, first.metric, model):
            continue
        is_sure = _is_below_chance(estimate)
        if options.predicts == "survival":
            looks, advice = "risks", "leave out --predicts survival"
        else:
            looks, advice = _looks_like(risks), "give --predicts survival"
            is_sure |= bool(_OF_SURVIVAL.intersection(tokens(name)))
        if is_sure:
            yield Text(
                "{name} ranks the rows backwards, and looks like {looks}. Read the other way, its "
                "{label} would be {other}. If that is what it holds, {advice}.",
                name=Name(name),
                looks=looks,
                label=first.label,
                other=f"{1 - estimate.value:.3f}",
                advice=advice,
            )


def _looks_like(values: Floats) -> str:
    if np.all((values >= 0) & (values <= 1)):
        return "chances of survival"
    return "survival times" if np.all(values >= 0) else "the logarithms of survival times"
