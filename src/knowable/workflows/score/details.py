"""The scores of each class against the rest, and the calibration curve."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from knowable.findings import Identifier, Name, Text
from knowable.findings.scorecard import Bin, Curve, Subgroup
from knowable.stats.calibration import CALIBRATION, OBSERVED, bin_edges, rows_of_bins
from knowable.stats.class_metrics import CLASS_METRICS
from knowable.stats.metrics import Metric
from knowable.stats.roll_up import count_entities
from knowable.stats.scoring import compare
from knowable.stats.variables import Ints
from knowable.tables.personal import names_people
from knowable.workflows.score.all_of_us import can_show, countable_edges
from knowable.workflows.score.scored import Scored

# Each class takes a pass over all rows, and a longer table is no longer read.
_MOST_CLASSES = 100
# A class of fewer entities may be one patient's diagnosis, so an output that travels has an alias.
_FEWEST_SHARING = 5


def sizes(scored: Scored, entities: Ints) -> tuple[int | None, int | None]:
    """The rows and entities of a part. Under the All of Us rule, their gap could be a small count."""
    return (None, None) if scored.private else (len(entities), count_entities(entities))


def as_shown(scored: Scored, name: Name | Identifier, place: int) -> Name | Identifier | str:
    """Under the All of Us rule, not even the terminal shows a name that may point to a person."""
    return f"#{place + 1}" if scored.private and isinstance(name, Identifier) else name


def each_class(scored: Scored, shown: Sequence[Metric], notes: list[Text]) -> Iterator[Subgroup]:
    target, scorer = scored.predicted.target, scored.main
    names = {metric.name for metric in shown}
    metrics = [metric for metric in CLASS_METRICS if metric.name in names]
    if target.is_binary or not metrics:
        return
    labels = np.unique(scorer.y)
    if len(labels) > _MOST_CLASSES:
        notes.append(Text(f"There are over {_MOST_CLASSES} classes, so none is scored apart."))
        return
    for label in labels:
        alone = scorer.one_against_rest(label)
        members = scorer.entities[scorer.y == label]
        name = target.variable.spell(target.classes[int(label)])
        is_rare = scored.scorer.repeats and count_entities(members) < _FEWEST_SHARING
        is_personal = is_rare or names_people(target.variable.column)
        yield Subgroup(
            as_shown(scored, Identifier(name) if is_personal else Name(name), int(label)),
            *sizes(scored, members),
            tuple(compare([(alone, metric)]) for metric in metrics),
            None if alone.predictions[0].any() else "never predicted",
        )


def calibration_curves(scored: Scored, shown: Sequence[Metric]) -> Iterator[Curve]:
    if not any(metric in CALIBRATION for metric in shown):
        return
    predicted, scorer = scored.predicted, scored.main
    for name, chances in zip(predicted.names, scorer.predictions, strict=True):
        edges, alone = bin_edges(chances), replace(scorer, predictions=[chances])
        if scored.private:
            # Another run may show the counts at the threshold, even if this one does not.
            is_cut = can_show(predicted, alone, CLASS_METRICS[0])
            edges = countable_edges(scorer, chances, edges, is_cut=is_cut)
        bins = [
            Bin(
                float(chances[rows].mean()),
                compare([(alone.take(rows), OBSERVED)]).estimate,
                None if scored.private else len(rows),
            )
            for rows in rows_of_bins(chances, edges)
        ]
        yield Curve(name, tuple(bins))
