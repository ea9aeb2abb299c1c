from collections.abc import Iterator
from typing import TYPE_CHECKING

from knowable.checks.code._probe import CODE, caveats, cell, unchecked
from knowable.checks.needs import TIME
from knowable.checks.registry import check
from knowable.findings import Evidence, Finding, Identifier, Name, Text, Value, Verdict
from knowable.tables import Data

if TYPE_CHECKING:
    from knowable.learning.probing.controls import Probe
    from knowable.learning.probing.future import Conviction

_FOR_READS_TEST = 3


@check("reads-future", CODE, TIME)
def reads_future(data: Data) -> Iterator[Finding]:
    """A feature changes when nothing but the unknowable is taken away.

    `knowable probe` runs the feature code on data as it stood. A run convicts only if all that it
    removed was unknowable for that example: records not yet available, later examples, labels whose
    horizon had not ended, its own label, and end times still to come. Other entities' pasts stay.
    The finding gives one example with both values, what was read, and how far ahead.

    A feature that is not deterministic, code that fails on cut data or reads its own files, and data
    from which nothing can be removed are unchecked.

    Filter each source on its time of availability, with a strict `<`, before anything else.
    """
    from knowable.learning.probing.controls import probe_of
    from knowable.learning.probing.future import FutureSearch

    probe = probe_of(data)
    earlier = len(probe.runner.failures)
    search = FutureSearch(probe, _FOR_READS_TEST if data.split else 0)
    search.search()
    findings = [_convicted(data, probe, one) for one in search.convictions.values()]
    findings += caveats(probe, search.convictions, probe.runner.failures[earlier:])
    if search.unresolved and len(probe.runner.failures) == earlier:
        says = "The runs were spent before {names} could be tried."
        findings.append(unchecked(search.unresolved, says, "Allow more with --runs."))
    if not (findings or search.removed_any):
        says = "Nothing after the moments could be removed, so the runs show nothing."
        findings.append(
            Finding(
                Verdict.UNCHECKED,
                Text(says),
                Text("Give the sources whole, with their later records."),
            )
        )
    if probe.passed_through:
        says = "Not tested, as only passed through from the examples: {names}."
        data.notes.append(Text(says, names=tuple(map(Name, probe.passed_through))))
    counts = {
        "runs": probe.runner.runs,
        "examples": int(search.compared.sum()),
        "features": len(probe.steady),
    }
    says = "None of {features:feature} changed in {runs:run}, which cut {examples:example} at the moment."
    return iter(findings or [Finding(Verdict.CLEAR, Text(says, **counts), counts=counts)])


def _convicted(data: Data, probe: "Probe", one: "Conviction") -> Finding:
    import numpy as np

    examples, rows = data.examples, np.flatnonzero(one.rows)
    entity, at = data.engine.row(
        f"SELECT entity, {examples.moment.wall} FROM {examples.core} WHERE row_no = {one.row + 1}"
    )
    values = cell(probe.runner.whole.features[one.feature][one.row]), cell(one.without)
    shown: list[Value] = [entity and Identifier(entity), examples.moment.show(at), *values]
    read = tuple(_part(*part) for part in one.parts)
    says = Text(
        "{name} changes when only the unknowable is removed. It reads "
        + ("{read}" if len(read) == 1 else "one or more of {read}")
        + "{reach}.",
        name=Name(one.feature),
        read=read,
        reach=_reach(one),
    )
    return Finding(
        Verdict.VIOLATION,
        says,
        Text("Compute it from what is available strictly before each example's moment."),
        source=one.parts[0][0] or None if len(read) == 1 else None,
        columns=(one.feature,),
        counts={"rows": len(rows), "runs": probe.runner.runs},
        evidence=(
            Evidence(
                "To reproduce it", ["entity", "moment", "with all data", "as it stood"], [shown]
            ),
        ),
        tables={"rows": lambda: examples.table.fetch(f"FROM {examples.table.in_order}").take(rows)},
    )


def _part(table: str, what: str) -> Text:
    if not table:
        return Text("later examples" if what == "rows" else "labels that were not known yet")
    return Text(("records" if what == "rows" else "end times") + " of {source}", source=Name(table))


def _reach(one: "Conviction") -> Text:
    from knowable.learning.probing.future import DAYS_AHEAD

    if one.within == 0:
        return Text(", on day 0 only")
    if one.within < len(DAYS_AHEAD):
        return Text(", up to {n:day} ahead", n=DAYS_AHEAD[one.within])
    if one.beyond == len(DAYS_AHEAD) - 1:
        return Text(", over the whole table")
    return Text(", more than {n:day} ahead" if one.beyond >= 0 else "", n=DAYS_AHEAD[one.beyond])
