"""The label that `--aggregate` gives an entity, and the words for what was done."""

import numpy as np

from knowable.errors import InputError
from knowable.findings import Text
from knowable.stats.roll_up import Pooling, differing, pooled
from knowable.stats.variables import Floats, Ints, Mask, renumber
from knowable.workflows.score.predicted import Predicted

_OF_PREDICTIONS = {"mean": "the mean", "max": "the highest", "commonest": "the commonest"}


def entity_labels(
    predicted: Predicted, aggregate: str, entities: Ints, rows: Mask, *, private: bool
) -> tuple[Floats, Text]:
    """The label of each row's entity among `rows`, and what was done.

    A row with no prediction still counts here: its patient is positive if it is.
    """
    target = predicted.target
    how, rule = _rule(predicted, aggregate)
    known = rows & ~np.isnan(target.y)
    members, labels = renumber(entities[known]), target.outcome.copy()
    mixed = differing(labels[known], members)
    labels[known] = pooled(labels[known], members, how)[members]
    by_vote = predicted.labelled and aggregate == "mean"
    which = _OF_PREDICTIONS["commonest" if by_vote else aggregate]
    says = "When aggregated, each entity's prediction is {which} of its rows'. {rule}"
    if not mixed:
        rule = "Each entity's rows agree in their label."
    elif not private:
        says += " The rows of {mixed:entity} differ in their label."
    # Risks are pooled, so the highest risk is the shortest predicted survival.
    which += " risk" if target.is_survival else ""
    return labels, Text(says, which=which, rule=rule, mixed=mixed)


def _rule(predicted: Predicted, aggregate: str) -> tuple[Pooling, str]:
    target = predicted.target
    if target.is_survival:
        return "first event", "It has its earliest event, or else its longest follow-up."
    if target.is_binary:
        return "max", "It is positive if any of its rows is."
    if aggregate == "mean" and target.has_classes:
        return "commonest", "Its label is their commonest class."
    if aggregate == "mean":
        return "mean", "Its label is their mean."
    if not target.variable.ordered:
        raise InputError(
            f"The classes of {target.variable.name!r} have no order, so none is the highest. Use "
            "--aggregate mean for the commonest, name one with --positive, or number them as grades."
        )
    return "max", "Its label is their highest."
