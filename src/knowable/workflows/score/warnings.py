"""Signs that a score was tuned on its own rows, or that its predictions are read backwards."""

from collections.abc import Iterator

import numpy as np

from knowable.findings import Name, Text
from knowable.stats.estimates import MetricScore
from knowable.stats.scoring import Scorer
from knowable.stats.thresholds import best_by
from knowable.stats.variables import Floats
from knowable.tables import Data
from knowable.tables.words import tokens, word_set
from knowable.workflows.score.held_out import tuning_sides
from knowable.workflows.score.options import DEFAULT_THRESHOLD, Options
from knowable.workflows.score.predicted import Predicted

# What people call a predicted time or a chance of survival.
_OF_SURVIVAL = word_set("alive days expectation median months rmst surv survival time years")
# A model is seldom this much worse than guessing, however few the rows.
_FAR_BELOW_CHANCE = 0.4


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


def reversed_risk(
    predicted: Predicted, scorer: Scorer, first: MetricScore, options: Options
) -> Iterator[Text]:
    estimates = filter(None, [first.by_row.estimate, first.by_row.against])
    for name, risks, estimate in zip(predicted.names, scorer.predictions, estimates, strict=True):
        if estimate.value is None or estimate.value >= 0.5:
            continue
        is_sure = estimate.value < _FAR_BELOW_CHANCE or (estimate.high or 1) < 0.5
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
