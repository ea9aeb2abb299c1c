"""What a price covers where the study has several targets, and how it says so."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from knowable.errors import InputError
from knowable.findings import Name, Text, in_words, sentences
from knowable.findings.scores import Cost, Price
from knowable.stats.metrics import Metric
from knowable.stats.several_targets import by_metric
from knowable.stats.targets import Target
from knowable.stats.variables import Mask
from knowable.tables import Data
from knowable.tables.in_memory import each_target
from knowable.tables.usable_rows import usable_rows

from .refits import Refits, State


def priced_targets(
    data: Data, metric: str | None
) -> tuple[list[tuple[Target, Metric]], Mask, list[Text]]:
    """The targets that share each metric, the rows that have any of them, and what was left out."""
    targets: list[Target] = []
    notes: list[Text] = []
    for target in each_target(data):
        usable, obstacle = usable_rows(data, target)
        if usable is not None:
            targets.append(replace(target, y=np.where(usable, target.y, np.nan)))
        elif len(data.examples.targets) > 1:
            obstacle = sentences(
                obstacle, Text("The price leaves out {name}.", name=_names(target))
            )
        notes += filter(None, [obstacle])
    if not targets:
        raise InputError(f"The study cannot be priced. {in_words(sentences(*notes))}")
    groups = [
        (target, replace(own, label=f"mean {own.label}") if len(target.each) > 1 else own)
        for target, own in by_metric(targets, metric)
    ]
    return groups, np.any([~np.isnan(target.y) for target in targets], axis=0), notes


def as_one_price(priced: Sequence[tuple[Refits, Price]]) -> Price:
    """The price in the first metric. Its notes give each target's scores, in whichever metric."""
    refits, first = priced[0]
    study = refits.repairs.data.study
    if len(study.examples.labels) < 2:
        return first
    says = "The price is the {label} of {names}."
    if len(priced) > 1:
        says += " The other targets have another metric, and are priced beside it."
    notes = [Text(says, label=first.label, names=_names(refits.sample.target))]
    # One target's accuracy could give away a count that the mean does not.
    if not study.private:
        notes += [note for refits, price in priced for note in _each_target(refits, price)]
    costs = tuple(_where_it_shows(cost, priced[1:]) for cost in first.costs)
    return replace(first, notes=(*notes, *first.notes), costs=costs)


def _each_target(refits: Refits, price: Price) -> list[Text]:
    states = (State(), refits.proven, refits.proven | refits.suspected)
    scores = (fit.by_target or (fit.pooled,) for fit in map(refits.fit, states))
    says = "For {name}, {label} is {reported} as it stands, and {repaired} repaired."
    if price.has_suspects:
        says += " Without the suspects it is {confirmed}."
    return [
        Text(
            says,
            name=_names(target),
            label=price.label.removeprefix("mean "),
            reported=reported.estimate(),
            repaired=repaired.estimate(),
            confirmed=confirmed.estimate(),
        )
        for target, reported, repaired, confirmed in zip(
            refits.sample.target.each, *scores, strict=True
        )
    ]


def _where_it_shows(cost: Cost, others: Sequence[tuple[Refits, Price]]) -> Cost:
    """A leak into a target with another metric must not seem to be worth nothing."""
    if _is_sure(cost):
        return cost
    for refits, price in others:
        for other in price.costs:
            if (other.subjects, other.proven) == (cost.subjects, cost.proven) and _is_sure(other):
                says = "{leak}, in the {label} of {names}"
                names = _names(refits.sample.target)
                return replace(
                    other, says=Text(says, leak=other.says, label=other.label, names=names)
                )
    return cost


def _is_sure(cost: Cost) -> bool:
    return (cost.estimate.low or 0) > 0


def _names(target: Target) -> tuple[Name, ...]:
    return tuple(Name(one.variable.name) for one in target.each)
