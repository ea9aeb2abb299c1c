"""Puts formulas in words, and plans the repair of those that are late."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pyarrow as pa

from knowable.checks.wording import BREAKDOWN_ROWS, SAMPLE_ROWS
from knowable.engines import Kind
from knowable.findings import (
    Changes,
    Evidence,
    Finding,
    Name,
    RebuildFeatures,
    Text,
    Verdict,
    sentences,
)
from knowable.findings.repairs import Rebuilt
from knowable.stats.variables import Floats
from knowable.study import ColumnSpec
from knowable.tables import Data

from ..affected import Affected
from ..cells import in_its_words
from ..entries import honest_entries
from ..outcomes import Outcome
from ..placed import count_placed
from ..rebuilding import WOULD_BE_CONSTANT
from ..reproduced import reproduced
from ..wording import describe_rebuilt
from . import Formula, find_formulas


def findings_on_formulas(data: Data) -> Iterator[Finding]:
    formulas = find_formulas(data)
    yield from (_fault(data, one) for one in formulas if one.outcome is not Outcome.HONEST)
    if honest := [one for one in formulas if one.outcome is Outcome.HONEST]:
        says = "{names} {names:follows|follow} from what was known at the moment, on every row"
        compared = count_placed(data, map(data.events, data.timed_sources))
        lines = [(Name(one.column.name), one.in_words) for one in honest[:BREAKDOWN_ROWS]]
        evidence = Evidence("Recognised", ["feature", "formula"], lines)
        yield reproduced(data, says, [one.column for one in honest], compared, evidence)


def _fault(data: Data, formula: Formula) -> Finding:
    affected, name = Affected(data, formula.affected), formula.column.name
    says = "{name} equals {formula}, on every row, and {late} {late:reads|read} past the moment."
    late = tuple(part.words for part in formula.late_parts)
    if formula.as_it_stood is None:
        says = "{name} equals {formula}, on every row, which is known only later."
    elif any(part.is_hidden for part in formula.late_parts):
        says = "{name} equals {formula}, on every row."
    found = Text(says, name=Name(name), formula=formula.in_words, late=late)
    remedy = "Work it out from what was known at the moment, or leave it out."
    total = data.examples.count
    return Finding(
        Verdict.VIOLATION if formula.outcome is Outcome.LATE else Verdict.SUSPECT,
        sentences(found, affected.matters),
        Text(remedy),
        RebuildFeatures(name, plan=partial(_rebuild, data, formula)),
        columns=(name,),
        counts={**affected.counts, "compared": total, "total": total},
        evidence=(_evidence(formula, affected),),
        tables={"rows": affected.fetch},
    )


def _evidence(formula: Formula, affected: Affected) -> Evidence:
    wanted, rows = formula.wanted, formula.affected[:SAMPLE_ROWS]
    columns = {"in the table": wanted.values}
    if formula.as_it_stood is not None:
        columns["as it stood"] = formula.as_it_stood
    spell = (wanted.feature.as_numbers() if wanted.is_number else wanted.feature).spell
    return affected.evidence(
        list(columns), ([spell(v[row]) for v in columns.values()] for row in rows)
    )


def _rebuild(data: Data, formula: Formula) -> Changes:
    name, stood = formula.column.name, formula.as_it_stood
    if stood is None:
        return Changes(dropped={name: Text("it has no value yet at the moment")})
    if formula.needs_unseen_bands:
        return Changes(
            dropped={name: Text("the table does not show all the bands that it would need")}
        )
    if len(np.unique(stood)) == 1:
        return Changes(dropped={name: Text(WOULD_BE_CONSTANT)})
    says = describe_rebuilt(formula.in_words)
    if any(part.is_hidden for part in formula.late_parts):
        says = Text("worked out in the same way from the records within the boundary")
    entry = ColumnSpec(bin="before", why="It is worked out from what was known at the moment.")
    return Changes(
        rebuilt={name: Rebuilt(says, _like_the_feature(formula, stood))},
        declared={**honest_entries(data), name: entry},
    )


def _like_the_feature(formula: Formula, values: Floats) -> pa.ChunkedArray:
    wanted, feature = formula.wanted, formula.wanted.feature
    # More digits than the other rows have would single out those that were mended.
    decimals = next((way.decimals for way in wanted.roundings if way.decimals is not None), None)
    rounded = values if decimals is None else np.round(values, decimals)
    cells = pa.chunked_array([pa.array(rounded, from_pandas=True)])
    if feature.column.kind is Kind.BOOLEAN:
        return cells.cast(pa.bool_())
    if feature.is_flag:
        return in_its_words(feature, cells)
    if not wanted.is_number:
        return pa.chunked_array([pa.array(feature.labels)]).take(cells.cast(pa.int64()))
    return cells if feature.column.kind.floating or decimals != 0 else cells.cast(pa.int64())
