"""Words a `PureValue` that `search.py` found in the sample, with counts over the whole table."""

from dataclasses import replace

import numpy as np

from knowable.checks.columns._finding_rows import FindingRows
from knowable.checks.columns._screen import Screens, about_columns, cell_value
from knowable.findings import Finding, Name, Share, Text, Value, Verdict
from knowable.findings.pictures import Bar, Bars
from knowable.stats.variables import Mask
from knowable.tables import Data
from knowable.tables.in_memory import has_value, typed, whole_target

from .search import PureValue


def pure_finding(screens: Screens, pure: PureValue) -> Finding:
    data, variable, target = screens.data, pure.variable, whole_target(screens.data)
    labelled = ~np.isnan(target.y)
    matching = _matching_rows(data, pure) & labelled
    # People speak of the event: "none were cancelled", and not "all were not cancelled".
    outcome = 1 if target.is_binary else pure.outcome
    label = target.classes[int(outcome)] if target.has_classes else outcome
    expected = pure.expected_exceptions
    if outcome == pure.outcome:
        expected = pure.rows.sum() - expected
    value: Value = ""
    if not pure.about_nulls:
        value = Text(" {value}", value=cell_value(data, variable, pure.value))

    def outcome_share(rows: Mask) -> Share:
        return Share(int(np.sum(target.y[rows] == outcome)), int(rows.sum()))

    inside, outside = outcome_share(matching), outcome_share(labelled & ~matching)
    says = Text(
        "{n} of {rows:row} where {name} {relation}{value} have {target} = {outcome}, against {overall} "
        "overall. The other columns would give about {expected}.",
        n=int(inside.part),
        rows=int(inside.whole),
        name=Name(variable.name),
        relation=pure.relation,
        value=value,
        target=Name(target.variable.name),
        outcome=cell_value(data, target.variable, label),
        overall=outcome_share(labelled),
        expected=Share(expected, int(pure.rows.sum())),
    )
    condition = Text("{name} {relation}{value}", **says.values)
    bars = [
        Bar(condition, [("fault", inside.part / max(inside.whole, 1))], inside),
        Bar("the other rows", [("fine", outside.part / max(outside.whole, 1))], outside),
    ]
    picture = Bars(Text("Rows with {target} = {outcome}", **says.values), bars, {})
    rows = FindingRows(data, [variable.column], where=matching)
    finding = about_columns(data, Verdict.SUSPECT, says, [variable.column], rows=rows)
    return replace(finding, draw=lambda: [picture])


def _matching_rows(data: Data, pure: PureValue) -> Mask:
    """Which rows of the whole table meet the pure value's condition."""
    if pure.about_nulls:
        condition = f"({typed(data, pure.variable.column).sql}) IS NULL"
    else:
        condition = has_value(data, pure.variable, pure.value)
    if pure.relation in ("is not", "is present"):
        condition = f"NOT ({condition})"
    query = f"SELECT COALESCE({condition}, FALSE) FROM {data.examples.table.in_order}"
    return np.asarray(data.engine.arrow(query)[0])
