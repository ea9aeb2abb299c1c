from collections.abc import Iterator
from typing import TYPE_CHECKING

from knowable.checks.code._probe import (
    CODE,
    about_the_outputs,
    caveats,
    cell,
    clear,
    left_out,
    named,
    unchecked,
)
from knowable.checks.registry import Need, check
from knowable.engines import Column
from knowable.findings import (
    Evidence,
    Extras,
    Finding,
    Identifier,
    Name,
    RebuildFeatures,
    RefitStep,
    Severity,
    Text,
    Value,
    Verdict,
)
from knowable.tables import Data

if TYPE_CHECKING:
    from knowable.execution.probe.controls import Probe
    from knowable.execution.probe.convictions import Conviction
    from knowable.execution.probe.cuts import Part
    from knowable.execution.probe.unknowable import Unknowable


def _has_something_unknown(data: Data) -> bool:
    examples = data.examples
    declared = data.study.outcome.time or any(spec.unknowable for spec in examples.bins.values())
    return bool(examples.time_column or examples.target or declared)


_UNKNOWN = Need("examples.time (--time) or examples.target (--target)", _has_something_unknown)


@check("reads-future", CODE, _UNKNOWN, family="code", leakage="time", answers="record-times")
def reads_future(data: Data) -> Iterator[Finding | Extras]:
    """A feature changes when nothing but the unknowable is taken away.

    `knowable probe` runs the feature code on data as it stood. A run convicts only if all that it
    removed or changed was unknowable for that example: records not yet available, later examples, labels
    whose horizon had not ended, its own label, columns not yet `known` or binned `after` or `future`,
    and end times still to come. Other entities' pasts stay. With no time, only the labels and such
    columns are tested. A column or a row that comes or goes has changed wherever it holds a value.

    Features that read the same thing make one finding. It gives one example with both values, what was
    read, and how far ahead. It is minor if they read the future only through a statistic of all
    examples that involves no label, as a scaler does.

    A feature that is not deterministic, code that fails on cut data or reads its own files, and data
    from which nothing can be removed are unchecked. How a column that is only passed through was made
    is not verified.

    Filter each source on its time of availability, with a strict `<`, before anything else.
    """
    from knowable.execution.probe.controls import probe_of
    from knowable.execution.probe.unknowable import search_unknowable

    probe, found = probe_of(data), search_unknowable(data)
    yield about_the_outputs(data)
    compared = int(found.compared.sum())
    causes: dict[object, list[Conviction]] = {}
    for conviction in found.convictions.values():
        cause = (tuple(conviction.parts), conviction.beyond, conviction.within, conviction.pooled)
        causes.setdefault(cause, []).append(conviction)
    findings = [_violation(probe, alike, compared) for alike in causes.values()]
    findings += caveats(probe, found.convictions, found.failures, compared)
    findings += _unsettled(data, found, compared)
    if not findings and (nothing := _nothing_shown(probe, found, compared)):
        findings.append(nothing)
    findings += left_out(found.unplaced, "key or moment" if found.cut else "key", compared)
    if findings:
        yield from findings
        return
    counts = {"runs": probe.runner.runs, "examples": compared, "features": len(probe.features)}
    says = "{features:feature} stayed the same in {runs:run}, which "
    if found.cut:
        says += "cut {examples:example} at the moment."
    else:
        says += "changed the labels or unknown columns of {examples:example}. With no time, nothing was cut."
    yield clear(probe, Text(says, **counts), {**counts, "compared": compared})


def _unsettled(data: Data, found: "Unknowable", compared: int) -> Iterator[Finding]:
    if found.unresolved and not found.failures:
        says = "The runs were spent before {names} could be tried."
        yield unchecked(named(data, found.unresolved), says, "Allow more with --runs.", compared)
    if found.refitted:
        yield unchecked(
            named(data, found.refitted),
            "{names} {names:is|are} fitted on the labels, and with no split nobody can tell whose may be used.",
            "Declare the split (--split or --test).",
            compared,
        )
    if found.undated:
        yield unchecked(
            named(data, found.undated),
            "{names} {names:reads|read} values that have no stamp to say when they were known.",
            "Fill in the column that `known` names.",
            compared,
        )


def _nothing_shown(probe: "Probe", found: "Unknowable", compared: int) -> Finding | None:
    computes = len(probe.features) > len(probe.passed_through)
    records_stayed = computes and probe.runner.data.study.events and not found.removed_records
    if compared and not records_stayed:
        return None
    if found.ran_out:
        says, remedy = (
            "The runs were spent before the data could be cut.",
            "Allow more with --runs.",
        )
    else:
        says = "Nothing after the moments could be removed, so the runs show nothing."
        remedy = "Give the sources whole, with their later records."
    return Finding(Verdict.UNCHECKED, Text(says), Text(remedy), counts={"compared": compared})


def _violation(probe: "Probe", alike: list["Conviction"], compared: int) -> Finding:
    import numpy as np

    data, first = probe.runner.data, alike[0]
    features = named(data, (conviction.feature for conviction in alike))
    rows = np.any([conviction.rows for conviction in alike], axis=0)
    read = tuple(_part(data, part) for part in first.parts)
    says = "{names} {names:changes|change} when only the unknowable is "
    says += "removed. " if first.cut else "changed. "
    remedy = "Compute it from what is available strictly before each example's moment."
    if first.pooled:
        says += "{names:It is|They are} fitted on all examples, later examples among them."
        remedy = "Fit scalers, imputers and encoders on the training rows only."
    elif len(read) == 1:
        says += "{names:It reads|They read} {read}{reach}."
    else:
        says += "{names:It reads|They read} one or more of {read}{reach}."
    if first.output.returned[first.row] != probe.runner.whole.returned[first.row]:
        says += " Whether the example has a row at all depends on that."
    return Finding(
        Verdict.VIOLATION,
        Text(says, names=features.words, read=read, reach=_reach(first)),
        Text(remedy),
        (RefitStep if first.pooled else RebuildFeatures)(*features.columns),
        source=first.parts[0][0] or None if len(read) == 1 else None,
        counts={
            "compared": max(compared, int(rows.sum())),
            "rows": int(rows.sum()),
            "runs": probe.runner.runs,
        },
        severity=Severity.MINOR if first.pooled else Severity.MAJOR,
        evidence=(_evidence(probe, first, features.words[0]),),
        tables={"rows": lambda: data.examples.table.take(rows)},
    )


def _evidence(probe: "Probe", conviction: "Conviction", name: Value) -> Evidence:
    data, row = probe.runner.data, conviction.row
    examples = data.examples
    shown: dict[str, Value] = {"row": row + 1}
    if examples.time_column:
        entity, at = data.engine.row(
            f"SELECT entity, {examples.moment.wall} FROM {examples.core} WHERE row_no = {row + 1}"
        )
        shown = {"entity": entity and Identifier(entity), "moment": examples.moment.show(at)}
    shown["with all data"] = cell(probe.runner.whole, conviction.feature, row)
    then = "as it stood" if conviction.cut else "then"
    shown[then] = cell(conviction.output, conviction.feature, row)
    return Evidence("To reproduce it", [*shown, "feature"], [[*shown.values(), name]])


def _part(data: Data, part: "Part") -> Text:
    table, what = part
    if what in ("labels", data.examples.target):
        return Text("labels that were not known yet")
    if isinstance(what, Column):
        return Text("values of {column} that were not known yet", column=Name(what.name))
    if not table:
        return Text("later examples")
    return Text(("records" if what == "rows" else "end times") + " of {source}", source=Name(table))


def _reach(conviction: "Conviction") -> Text:
    from knowable.execution.probe.convictions import DAYS_AHEAD

    if conviction.within == 0:
        return Text(", on day 0 only")
    if conviction.within < len(DAYS_AHEAD):
        return Text(", up to {n:day} ahead", n=DAYS_AHEAD[conviction.within])
    if conviction.beyond == len(DAYS_AHEAD) - 1:
        return Text(", over the whole table")
    if conviction.beyond >= 0:
        return Text(", more than {n:day} ahead", n=DAYS_AHEAD[conviction.beyond])
    return Text("")
