"""The timeline under a finding: the records that the feature read, for examples in which that shows."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from knowable.findings import Name, Text
from knowable.findings.pictures import Picture
from knowable.tables import Data
from knowable.tables.marks import with_marks
from knowable.tables.recipes import ALL_RECORDS, is_read
from knowable.tables.timelines import LANES, FeatureReads, among, placed_records, timelines

from .outcomes import Recognised

# Nearly every affected example has a late record, so this many are ample to choose a few from.
_CANDIDATES = 200


def records_read(data: Data, result: Recognised) -> Iterator[Picture]:
    trial, source = result.fit.trial, result.events.name
    recipe = trial.recipe
    says = "The records of {source} that {name} read, for some of those examples"
    if trial.presence == ALL_RECORDS:
        # Whether the cell is empty was decided by every record, with a value or without.
        recipe = replace(recipe, reach=ALL_RECORDS, lookback=None, value=None, value_sql=None)
    elif trial.is_permitted(result.boundary):
        says = "The records of {source} that the recipe of {name} reads, for some of those examples"
    if recipe.offset:
        says += ", from when it is said to be known"
    cell, counted = is_read(result.events, recipe)
    marked = partial(with_marks, result.events, marks=recipe.marks)
    feature = FeatureReads(
        str(cell), counted, recipe.offset, recipe.lookback, result.boundary, marked
    )
    title = Text(says, source=Name(source), name=Name(result.column.name))
    yield timelines(data, title, [(row, source) for row in _clearest(result, feature)], feature)


def _clearest(result: Recognised, feature: FeatureReads) -> list[int]:
    """The first affected examples that read a late record, of different entities if there are enough."""
    events = result.events
    affected = [int(row) + 1 for row in result.as_it_stood.affected[:_CANDIDATES]]
    leaking = events.engine.rows(f"""
        SELECT row_no FROM (
            SELECT row_no, ROW_NUMBER() OVER (PARTITION BY entity ORDER BY row_no) AS nth FROM (
                SELECT DISTINCT row_no, entity FROM {placed_records(events, among(affected), feature)}
                WHERE late = 1))
        ORDER BY nth, row_no LIMIT {LANES}""")
    return sorted(row for (row,) in leaking) or affected[:LANES]
