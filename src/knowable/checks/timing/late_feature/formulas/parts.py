"""The numbers from which a feature may have been worked out, each with a value for every example."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from knowable.findings import Name, Text
from knowable.stats.variables import Floats, Variable
from knowable.study.recipes import Aggregate
from knowable.tables import Data
from knowable.tables.aggregates import AGGREGATIONS
from knowable.tables.in_memory import load
from knowable.tables.recipes import Recipe
from knowable.tables.sums import as_floats

from ..cells import computed_cells
from ..index_records import tells_of_the_index_record
from ..outcomes import Outcome, Recognised
from ..sums import verify_sums
from ..trials import Leeway, doubt_about, is_text

# A matrix may hold a test's lowest value, and a ratio that uses its mean.
_OTHER_SUMMARIES: tuple[Aggregate, ...] = ("min", "max", "mean", "first", "last")


@dataclass(frozen=True, eq=False)
class Part:
    words: Text
    values: Floats
    feature: str | None = None
    """The name of the column that holds it."""
    is_late: bool = False
    as_it_stood: Floats | None = None
    """For a late one, if it has a value within the boundary at all."""
    is_category: bool = False
    """Whether its values have no order, as with a sex or a day of the week."""
    is_a_time: bool = False
    is_hidden: bool = False
    """Whether its codes were chosen, among all, for going with the feature."""

    @cached_property
    def levels(self) -> Floats:
        return np.unique(self.values[~np.isnan(self.values)])

    @property
    def is_flag(self) -> bool:
        return np.array_equal(self.levels, [0, 1])


def part_of_feature(feature: Variable) -> Part:
    is_category = not (feature.ordered or feature.is_flag)
    values = feature.values if is_category else feature.as_numbers().values
    words = Text("{name}", name=Name(feature.name))
    return Part(words, values, feature.name, is_category=is_category)


def recognised_parts(data: Data, results: Sequence[Recognised], most: int) -> Iterator[Part]:
    """Features whose records are known, and then other summaries of the same records.

    A feature that is only said to be known in time is no part, since it would prove nothing.
    """
    usable = [r for r in results if _is_clear_or_convicted(r) and r.events.any_match]
    usable = [r for r in usable if not (r.column.kind.temporal or r.fit.trial.recipe.offset)][:most]
    features = load(data, [result.column for result in usable])
    sums = [one.column for one in verify_sums(data) if not (len(one.differing) or one.unfinished)]
    yield from map(part_of_feature, load(data, sums))
    further: dict[str, list[tuple[Text, Recipe]]] = {}
    for result, feature in zip(usable, features, strict=True):
        part = part_of_feature(feature)
        if result.outcome is Outcome.HONEST:
            yield part
        elif not part.is_category:
            yield from _late_and_as_it_stood(result, part)
        if not part.is_category:
            further.setdefault(result.events.name, []).extend(other_summaries(result))
    for source, summaries in further.items():
        words = {recipe: words for words, recipe in summaries[:most]}
        computed = computed_cells(data.events(source), list(words))
        yield from map(Part, words.values(), map(as_floats, computed))


def _is_clear_or_convicted(result: Recognised) -> bool:
    if result.outcome is not Outcome.LATE:
        return result.outcome is Outcome.HONEST
    doubt = doubt_about(result.fit.trial.recipe.reach, result.boundary)
    return not (doubt or tells_of_the_index_record(result))


def _late_and_as_it_stood(result: Recognised, part: Part) -> Iterator[Part]:
    stood = result.as_it_stood
    (cells,) = computed_cells(result.events, [replace(stood.trial.recipe, gives="summary")])
    if is_text(cells):
        return
    values, computed = part.values.copy(), as_floats(cells)
    values[stood.differing] = np.where(np.isnan(computed), stood.fill, computed)[stood.differing]
    yield replace(part, is_late=True, as_it_stood=values)
    yield Part(Text("{name} as it stood", name=part.words), values)


def other_summaries(result: Recognised) -> Iterator[tuple[Text, Recipe]]:
    """Within the boundary. The feature's own is among them, if it was stored with fewer digits."""
    recipe = result.as_it_stood.trial.recipe
    summaries = [AGGREGATIONS[name] for name in _OTHER_SUMMARIES]
    if not recipe.value or recipe.value_sql or not result.events.number(recipe.value):
        return
    if recipe.aggregate.result in ("count", "total") or recipe.aggregate.reads != "value":
        return
    for aggregate in summaries:
        if aggregate is not recipe.aggregate or result.fit.leeway is not Leeway.NONE:
            says = "the {summary} the values behind {name}"
            summary = aggregate.phrase.removesuffix(" of") + " of"
            words = Text(says, summary=summary, name=Name(result.column.name))
            yield words, replace(recipe, aggregate=aggregate)
