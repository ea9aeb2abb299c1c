"""The concepts that recognised features read, for `concept-hierarchy`."""

from collections.abc import Collection

from knowable.engines import Column
from knowable.tables import Data
from knowable.tables.identifiers import settle_id
from knowable.tables.marks import with_marks
from knowable.tables.recipes import is_read

from .outcomes import Outcome, Recognised
from .recognising import recognise
from .trials import Leeway


def concepts_read(data: Data, related: Collection[str]) -> dict[Column, list[str]]:
    """For each feature whose codes were found from its values. `related` are those that matter."""
    concepts = {}
    for result in recognise(data):
        found = result.fit.trial.found
        is_sure = result.outcome in (Outcome.HONEST, Outcome.LATE)
        if found and found.concepts and is_sure and Leeway.RARE_CODES not in result.fit.leeway:
            # A group that was found may hold a code of which the feature never met a record.
            is_doubtful = len(found.concepts) > 1 and any(c in related for c in found.concepts)
            concepts[result.column] = _with_records(result) if is_doubtful else list(found.concepts)
    return concepts


def _with_records(result: Recognised) -> list[str]:
    events, recipe = result.events, result.fit.trial.recipe
    cell, counted = is_read(events, recipe)
    code = settle_id(events.table, events.columns["concept"]).text
    records = events.records(extra=[str(cell), f"{code} AS code_read"])
    examples = with_marks(events, events.each_example(), recipe.marks)
    rows = events.engine.rows(f"""
        SELECT DISTINCT code_read FROM {records} JOIN {examples} USING ({events.owner_columns})
        WHERE {counted} ORDER BY 1""")
    return [code for (code,) in rows]
