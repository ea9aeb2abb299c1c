"""Which scores the All of Us rule lets out: those from which no count of 1 to 20 can be worked out.

A share gives its counts away, and so do an interval's width and the gap between a whole and its
parts. So each set of rows that a figure counts must hold no entity, or more than 20.
"""

from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np

from knowable.findings.small_cells import is_small, risky_counts
from knowable.stats.metrics import Metric
from knowable.stats.roll_up import count_entities
from knowable.stats.scoring import Scorer
from knowable.stats.variables import Floats, Ints, Mask
from knowable.workflows.score.predicted import Predicted


def has_countable_classes(predicted: Predicted, scorer: Scorer) -> bool:
    """Any score would give the size of each class."""
    return not any(_are_few(scorer.entities[rows]) for rows in _classes(predicted, scorer))


def can_show(predicted: Predicted, scorer: Scorer, metric: Metric) -> bool:
    if not has_countable_classes(predicted, scorer):
        return False
    counted: list[Mask] = []
    if (landmark := predicted.landmark) and metric.name == "auc":
        cases, controls = landmark.cases(scorer.y), landmark.controls(scorer.y)
        counted = [cases, ~cases & ~controls]
        counted += [controls & rows for rows in _classes(predicted, scorer)]
    elif predicted.target.has_classes and (decisions := _decisions(scorer, metric)):
        for among in _classes(predicted, scorer):
            # Two models' errors are two counts side by side.
            if risky_counts(int(np.sum(among & (one != scorer.y))) for one in decisions):
                return False
        counted = list(_confusion_cells(scorer.y, decisions))
    return not any(_are_few(scorer.entities[rows]) for rows in counted)


def hidden_parts(
    predicted: Predicted, scorer: Scorer, metric: Metric, parts: Sequence[Ints], hidden: set[int]
) -> set[int]:
    """The `parts` of the rows in which the metric is not shown, beginning with those in `hidden`.

    The whole less the shown parts is the hidden ones together, so the smallest join them until
    those could be shown as one.
    """

    def is_safe(places: Sequence[int]) -> bool:
        rows = np.concatenate([parts[place] for place in places])
        return can_show(predicted, scorer.take(rows), metric)

    hidden = hidden | {place for place in range(len(parts)) if not is_safe([place])}
    for place in sorted(set(range(len(parts))) - hidden, key=lambda place: len(parts[place])):
        if not hidden or is_safe(list(hidden)):
            break
        hidden.add(place)
    return hidden


def countable_edges(scorer: Scorer, chances: Floats, edges: Floats, *, is_cut: bool) -> Floats:
    """The edges of bins that each hold none of a class, or more than 20 entities of it.

    If the counts on each side of the threshold are shown, it is an edge too. A bin that spanned it
    would give away its own two parts.
    """

    def is_safe(low: float, high: float) -> bool:
        inside = (low <= chances) & (chances < high)
        cells = [scorer.entities[inside & (scorer.y == label)] for label in (0, 1)]
        return bool(inside.any()) and not any(map(_are_few, cells))

    fixed = [np.inf]
    if is_cut and chances.min() < scorer.threshold <= chances.max():
        fixed.insert(0, scorer.threshold)
    kept = [-np.inf]
    for end in fixed:
        for edge in edges[(edges > kept[-1]) & (edges < end)]:
            if is_safe(kept[-1], edge) and is_safe(edge, end):
                kept.append(edge)
        kept.append(end)
    return np.array(kept[1:-1])


def nearly_repeated(targets: Sequence[Predicted], entities: Ints, rows: Mask) -> set[int]:
    """The targets whose positives, or rows, are an earlier one's but for a few. Two scores would count those."""

    def counted(one: Predicted) -> Iterator[Mask]:
        yield (scored := rows & one.complete)
        if one.target.is_binary:
            yield from (scored & (one.target.y == label) for label in (0, 1))

    return {
        later
        for earlier, later in combinations(range(len(targets)), 2)
        for own in counted(targets[later])
        for others in counted(targets[earlier])
        if _are_few(entities[own != others])
    }


def _are_few(entities: Ints) -> bool:
    return is_small(count_entities(entities))


def _classes(predicted: Predicted, scorer: Scorer) -> list[Mask]:
    """All rows, and those of each class. For survival, the classes are the events and the censored."""
    classes = [np.ones(len(scorer.y), dtype=bool)]
    if predicted.target.class_of_row is None:
        return classes
    labels = scorer.y[:, 1] if predicted.target.is_survival else scorer.y
    return classes + [labels == label for label in np.unique(labels)]


def _decisions(scorer: Scorer, metric: Metric) -> Sequence[Floats]:
    """The predicted classes whose errors the metric counts. Any metric of just two values counts them."""
    if scorer.labelled or metric.reads == "class":
        return scorer.classes
    two_valued = [column for column in scorer.predictions if len(np.unique(column)) == 2]
    return [(column == column.max()).astype(float) for column in two_valued]


def _confusion_cells(y: Floats, decisions: Sequence[Floats]) -> Iterator[Mask]:
    for label in np.unique(y):
        actual = y == label
        for decided in decisions:
            flagged = decided == label
            yield from (actual & flagged, actual & ~flagged, ~actual & flagged, ~actual & ~flagged)
        # The interval of a paired difference counts the rows on which two models disagree.
        for first, second in combinations(decisions, 2):
            for among in (actual, ~actual):
                yield among & (first == label) & (second != label)
                yield among & (first != label) & (second == label)
