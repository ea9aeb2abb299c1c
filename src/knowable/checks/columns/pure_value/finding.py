"""Words a pure value or pattern of missing values, with counts over the whole table."""

from dataclasses import replace

import numpy as np

from knowable.checks.columns._column_screens import ColumnScreens
from knowable.checks.columns._screen import about_columns, cell_value
from knowable.findings import Finding, Name, Share, Text, Verdict
from knowable.findings.pictures import Bar, Bars
from knowable.tables.in_memory import has_value, typed, whole_target

from .search import Pure


def pure_finding(screens: ColumnScreens, pure: Pure) -> Finding:
    data, variable, target = screens.data, pure.variable, whole_target(screens.data)
    if pure.about_nulls:
        condition = f"({typed(data, variable.column).sql}) IS NULL"
    else:
        condition = has_value(data, variable, pure.value)
    if pure.relation in ("is not", "is present"):
        condition = f"NOT ({condition})"
    meets = data.engine.arrow(
        f"SELECT COALESCE({condition}, FALSE) FROM {data.examples.table.in_order}"
    )
    labelled = ~np.isnan(target.y)
    rows = np.asarray(meets[0]) & labelled
    # People speak of the event: "none were cancelled", and not "all were not cancelled".
    outcome = 1 if target.is_binary else pure.outcome
    value = target.classes[int(outcome)] if target.has_classes else outcome
    has = target.y == outcome
    says = Text(
        "{n} of {rows:row} where {name} {relation}{value} have {target} = {outcome}, against {overall} "
        "overall. The other columns would give about {expected}.",
        n=int(np.sum(has & rows)),
        rows=int(rows.sum()),
        name=Name(variable.name),
        relation=pure.relation,
        value=""
        if pure.about_nulls
        else Text(" {value}", value=cell_value(data, variable, pure.value)),
        target=Name(target.variable.name),
        outcome=cell_value(data, target.variable, value),
        overall=Share(int(has.sum()), int(labelled.sum())),
        expected=Share(
            pure.expected if outcome != pure.outcome else pure.rows.sum() - pure.expected,
            int(pure.rows.sum()),
        ),
    )
    shares = [Share(int(np.sum(has & part)), int(part.sum())) for part in (rows, labelled & ~rows)]
    bars = [
        Bar(
            Text("{name} {relation}{value}", **says.values),
            [("fault", has[rows].mean())],
            shares[0],
        ),
        Bar("the other rows", [("fine", shares[1].part / max(shares[1].whole, 1))], shares[1]),
    ]
    picture = Bars(Text("Rows with {target} = {outcome}", **says.values), bars, {})
    finding = about_columns(data, Verdict.SUSPECT, says, [variable.column], where=rows)
    return replace(finding, draw=lambda: [picture])
