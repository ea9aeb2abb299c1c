"""Whether a target can be learned from at all."""

import numpy as np

from knowable.findings import Name, Private, Text
from knowable.stats.survival import Survival
from knowable.stats.targets import Target
from knowable.stats.variables import Mask, distinct
from knowable.tables import Data
from knowable.tables.in_memory import unit_numbers, whole_target

# A judgement: with fewer, each fold holds out so few rows that a score is mostly noise.
FEWEST_ROWS = 30
# Models are scored on three folds, which keep entities whole, so each fold needs one.
_FEWEST_ENTITIES = 3
# Each of the three folds needs an event, against which the other rows are ranked.
_FEWEST_EVENTS = 3
# A model's cost grows with each class, and a target with more is likely a code or free text.
_MOST_CLASSES = 100


def usable_rows(data: Data, target: Target | None = None) -> tuple[Mask | None, Text | None]:
    """The rows that a model can use, or None if too few; and what is wrong with any labelled ones.

    `target` is one of several. By default it is the first.
    """
    target = target or whole_target(data)
    name, usable = Name(target.variable.name), ~np.isnan(target.y)
    if isinstance(target, Survival) and (obstacle := _too_few_events(target, usable)):
        return None, obstacle
    values, counts = np.unique(target.y[usable], return_counts=True)
    if not len(values):
        return None, Text("The target {name} is missing on every row.", name=name)
    if len(values) == 1:
        says = "The target {name} is constant: it has only one class or value."
        return None, Text(says, name=name)
    if usable.sum() < FEWEST_ROWS:
        says = "Too few rows: {n} {n:has|have} a target, and a model needs {least}."
        return None, Text(says, n=int(usable.sum()), least=FEWEST_ROWS)
    if (entities := len(distinct(unit_numbers(data, "entity")[usable]))) < _FEWEST_ENTITIES:
        return None, Text("Too few entities: {n} cannot be parted into folds.", n=entities)
    if not target.has_classes:
        return usable, None
    if len(values) > _MOST_CLASSES:
        says = "The target {name} has {n} classes, and the limit is {most}. Choose one with --positive."
        return None, Text(says, name=name, n=len(values), most=_MOST_CLASSES)
    lone = np.isin(target.y, values[counts == 1])
    if not lone.any():
        return usable, None
    labels = tuple(Private(target.variable.spell(value)) for value in target.variable.values[lone])
    says = "In the target {name}, {labels:a class has|some classes have} only one member: {labels}."
    enough = np.sum(counts > 1) > 1 and np.sum(usable & ~lone) >= FEWEST_ROWS
    return usable & ~lone if enough else None, Text(says, name=name, labels=labels)


def _too_few_events(target: Survival, labelled: Mask) -> Text | None:
    name = Name(target.variable.name)
    if not labelled.any():
        return Text("No row has both a follow-up time and the event {name}.", name=name)
    if (events := int(np.sum(target.event == 1))) < _FEWEST_EVENTS:
        says = "Too few events: {n:row} {n:has|have} the event {name}, and a model needs {least}."
        return Text(says, n=events, name=name, least=_FEWEST_EVENTS)
    return None
