"""The recipes that a column's name and values make plausible."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations, product

from knowable.engines import Column, literal
from knowable.stats.variables import Mask, Variable
from knowable.study.durations import DAY, HOUR, MINUTE, YEAR
from knowable.study.recipes import Where
from knowable.tables.aggregates import AGGREGATIONS, Aggregation
from knowable.tables.column_names import names_identifier
from knowable.tables.recipes import Recipe
from knowable.tables.words import tokens

from .histories import Histories, words_of
from .intervals import interval_recipes
from .trials import Trial

TIME_UNITS = (DAY, HOUR, MINUTE, YEAR, 365 * DAY, 7 * DAY, 30 * DAY, YEAR // 12)
"""In which a time since some record may be given."""
# A value of one letter, such as "a" or "n", would be found in many names by accident.
_SHORTEST_LABEL = 2


def name_suggests_records(name: str, source: str) -> bool:
    """Whether the name holds a word for an aggregate, or for the source."""
    singulars = {word.removesuffix("s") for word in tokens(name)}
    if singulars & {word.removesuffix("s") for word in tokens(source)}:
        return True
    # "is" starts the name of any flag, such as `is_male`, whether or not records lie behind it.
    words = (set(tokens(name)) | singulars) - {"is"}
    return any(aggregate.is_hinted_by(words) for aggregate in AGGREGATIONS.values())


def plausible_trials(
    feature: Variable, histories: Histories
) -> Iterator[tuple[Mask | None, list[Trial]]]:
    """The records that pass each condition, and the trials with it. The likeliest come first.

    Their windows, reaches and offsets are still to be filled in.
    """
    recipes = list(plausible_recipes(feature, histories))
    for column, label in _labels_in_name(feature.name, histories):
        where: Where = {column.name: (label,)}
        sql = f"{histories.events.table.text(column, category=True)} = {literal(label)}"
        trials = [Trial(replace(recipe, where=sql), where=where) for recipe in recipes]
        yield histories.equal(column, label), trials
    yield None, list(map(Trial, recipes))


def plausible_recipes(feature: Variable, histories: Histories) -> Iterator[Recipe]:
    words, is_number = set(tokens(feature.name)), histories.events.number
    hinted = [aggregate for aggregate in AGGREGATIONS.values() if aggregate.is_hinted_by(words)]
    if feature.kind == "time":
        # The name must say first, last, min or max. Any other date may be that of the moment.
        ends = [aggregate for aggregate in hinted if aggregate.picks_by_time]
        ends += [aggregate for aggregate in hinted if aggregate.result == "extreme"]
        for aggregate, (column, sql) in product(ends, histories.dates.items()):
            yield Recipe(aggregate, column, value_sql=sql)
        return
    # What never changes for an entity is worth reading only among its facts, or from its one stay.
    spec = histories.events.spec
    readable = histories.columns if spec.static or spec.end else histories.varying
    columns = sorted(readable, key=lambda column: -len(words & set(tokens(column.name))))
    if feature.ordered:
        same_type = [c for c in columns if is_number(c) and not names_identifier(c.name)]
    else:
        same_type = [column for column in columns if not is_number(column)]
    if feature.ordered and len(feature.levels) <= 2:
        # Among many measurements, one that ties or is rounded would always give a flag.
        same_type = [column for column in same_type if histories.has_few_values(column)]
    for aggregate in dict.fromkeys([*hinted, *AGGREGATIONS.values()]):
        if not _could_give(aggregate, feature):
            continue
        if aggregate.reads_value:
            # Values of any type can be counted. The other aggregates keep the type that they read.
            suitable = columns if aggregate.result == "count" else same_type
            yield from (Recipe(aggregate, column) for column in suitable)
        elif aggregate.reads == "interval":
            yield from interval_recipes(histories.events, aggregate) if aggregate in hinted else []
        elif aggregate.result != "age":
            yield Recipe(aggregate)
        elif aggregate in hinted:
            yield from (Recipe(aggregate, unit=unit) for unit in TIME_UNITS)


def _could_give(aggregate: Aggregation, feature: Variable) -> bool:
    if not feature.ordered:
        return aggregate.picks_by_time or (aggregate.result == "flag" and feature.is_flag)
    if aggregate.result == "flag" and feature.levels.max() != 1:
        return False
    if aggregate.result == "years" and len(feature.levels) <= 2:
        return False
    # A count may hold one negative number, which stands for "no record".
    return not aggregate.is_whole or (feature.whole and int((feature.levels < 0).sum()) <= 1)


def _labels_in_name(name: str, histories: Histories) -> Iterator[tuple[Column, str]]:
    """The source's values, such as a test or a concept, that the name holds as whole words."""
    words = words_of(name).split()
    phrases = [" ".join(words[a:b]) for a, b in combinations(range(len(words) + 1), 2)]
    phrases += [phrase.removesuffix("s") for phrase in phrases]
    for column, labels in histories.labels_by_words.items():
        for phrase in dict.fromkeys(phrases):
            if len(phrase) >= _SHORTEST_LABEL:
                yield from ((column, label) for label in labels.get(phrase, ()))
