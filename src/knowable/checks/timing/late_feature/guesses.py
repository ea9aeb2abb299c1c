"""The recipes that a column's name and values make plausible."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import product

from knowable.engines import Column, literal
from knowable.stats.variables import Variable
from knowable.study.durations import DAY, HOUR, MINUTE
from knowable.tables.aggregates import AGGREGATIONS, Aggregation
from knowable.tables.column_names import names_identifier
from knowable.tables.recipes import Recipe
from knowable.tables.words import tokens

from .histories import Histories
from .intervals import interval_recipes
from .trials import Trial

# What the letter after a number in a name may stand for. A month is 30 days, or half a day more,
# which makes "6m" 183 days.
_UNITS: dict[str, list[float]] = {
    "h": [HOUR],
    "d": [DAY],
    "w": [7 * DAY],
    "m": [30 * DAY, 30.5 * DAY],
    "y": [365 * DAY],
}
# Windows that people commonly choose, from a day to five years. They are tried whatever the name.
_USUAL_DAYS = (1, 7, 14, 28, 30, 60, 90, 180, 365, 730, 1095, 1825)
# A value of one letter, such as "a" or "n", would be found in many names by accident.
_SHORTEST_LABEL = 2


def plausible_windows(name: str, history: int | None) -> list[int | None]:
    """The lengths that the name states, then the study's history, no limit, and the usual ones."""
    stated = []
    for count, unit in re.findall(r"(?<!\d)(\d{1,4})[_ ]?([hdwmy]?)(?!\d)", name.lower()):
        step = HOUR if unit == "h" else DAY
        stated += [int(int(count) * length // step * step) for length in _UNITS[unit or "d"]]
    return list(dict.fromkeys([*stated, history, None, *(days * DAY for days in _USUAL_DAYS)]))


def name_suggests_records(name: str, source: str) -> bool:
    """Whether the name holds a word for an aggregate, or for the source."""
    singulars = {word.removesuffix("s") for word in tokens(name)}
    if singulars & {word.removesuffix("s") for word in tokens(source)}:
        return True
    # "is" starts the name of any flag, such as `is_male`, whether or not records lie behind it.
    words = (set(tokens(name)) | singulars) - {"is"}
    return any(aggregate.is_hinted_by(words) for aggregate in AGGREGATIONS.values())


def plausible_trials(feature: Variable, histories: Histories) -> Iterator[Trial]:
    """The likeliest come first. Their windows, reaches and offsets are still to be filled in."""
    recipes = list(_recipes(feature, histories))
    for column, label in _labels_in_name(feature.name, histories):
        where = f"{histories.events.table.text(column, category=True)} = {literal(label)}"
        for recipe in recipes:
            yield Trial(replace(recipe, where=where), where=(column, label))
    yield from map(Trial, recipes)


def _recipes(feature: Variable, histories: Histories) -> Iterator[Recipe]:
    words, is_number = set(tokens(feature.name)), histories.events.number
    hinted = [aggregate for aggregate in AGGREGATIONS.values() if aggregate.is_hinted_by(words)]
    if feature.kind == "time":
        # The name must say first, last, min or max. Any other date may be that of the moment.
        ends = [aggregate for aggregate in hinted if aggregate.picks_by_time]
        ends += [aggregate for aggregate in hinted if aggregate.result == "extreme"]
        for aggregate, (column, sql) in product(ends, histories.dates.items()):
            yield Recipe(aggregate, column, value_sql=sql)
        return
    columns = sorted(histories.varying, key=lambda column: -len(words & set(tokens(column.name))))
    if feature.ordered:
        same_type = [c for c in columns if is_number(c) and not names_identifier(c.name)]
    else:
        same_type = [column for column in columns if not is_number(column)]
    for aggregate in dict.fromkeys([*hinted, *AGGREGATIONS.values()]):
        if not _could_give(aggregate, feature):
            continue
        if aggregate.reads_value:
            # Values of any type can be counted. The other aggregates keep the type that they read.
            readable = columns if aggregate.result == "count" else same_type
            yield from (Recipe(aggregate, column) for column in readable)
        elif aggregate.reads == "interval":
            yield from interval_recipes(histories.events, aggregate) if aggregate in hinted else []
        elif aggregate.result != "age":
            yield Recipe(aggregate)
        elif aggregate in hinted:
            yield from (Recipe(aggregate, unit=unit) for unit in (DAY, HOUR, MINUTE))


def _could_give(aggregate: Aggregation, feature: Variable) -> bool:
    if not feature.ordered:
        return aggregate.picks_by_time or (aggregate.result == "flag" and feature.is_flag)
    if aggregate.result == "flag" and feature.levels.max() != 1:
        return False
    # A count may hold one negative number, which stands for "no record".
    return not aggregate.is_whole or (feature.whole and int((feature.levels < 0).sum()) <= 1)


def _labels_in_name(name: str, histories: Histories) -> Iterator[tuple[Column, str]]:
    """The source's values, such as a test or a concept, that the name holds as whole words."""

    def words_of(text: str) -> str:
        return " ".join(re.findall(r"[^\W_]+", text.casefold()))

    padded = f" {words_of(name)} "
    for column, labels in histories.labels.items():
        for label in labels:
            words = words_of(label)
            if len(words) >= _SHORTEST_LABEL and (
                f" {words} " in padded or f" {words}s " in padded
            ):
                yield column, label
