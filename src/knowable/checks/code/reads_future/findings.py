"""Words what the search for features that read the unknowable has shown."""

from collections.abc import Iterator

import numpy as np

from knowable.checks.code import _findings as shared
from knowable.engines import Column
from knowable.execution.probe.controls import Probe, probe_of
from knowable.execution.probe.cuts import Part
from knowable.execution.probe.leaks import DAYS_AHEAD, Leak
from knowable.execution.probe.unknowable import SearchResult, search_unknowable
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


def find(data: Data) -> Iterator[Finding | Extras]:
    probe, result = probe_of(data), search_unknowable(data)
    yield shared.notes_on_outputs(probe)
    compared = int(result.compared.sum())
    by_cause: dict[object, list[Leak]] = {}
    for leak in result.leaks.values():
        cause = (tuple(leak.parts), leak.beyond, leak.within, leak.pooled)
        by_cause.setdefault(cause, []).append(leak)
    findings = [_violation(probe, leaks, compared) for leaks in by_cause.values()]
    findings += shared.caveats(probe, result.leaks, result.failures, compared)
    findings += _unsettled(probe, result, compared)
    if not findings:
        findings += _nothing_shown(probe, result, compared)
    says = "{features:feature} stayed the same in {runs:run}, which "
    if data.examples.time_column:
        findings += shared.not_compared(result.unplaced, "key or moment", compared)
        says += "cut {examples:example} at the moment."
    else:
        findings += shared.not_compared(result.unplaced, "key", compared)
        says += "changed the labels or unknown columns of {examples:example}. With no time, nothing was cut."
    counts = {"runs": probe.runner.runs, "examples": compared, "features": len(probe.features)}
    yield from findings or [shared.clear(probe, says, **counts)]


def _unsettled(probe: Probe, result: SearchResult, compared: int) -> Iterator[Finding]:
    """Features that moved, and could be neither proved to leak nor cleared."""
    if result.unresolved and not result.failures:
        says = "The runs were spent before {names} could be tried."
        yield shared.unchecked_features(probe, result.unresolved, says, shared.MORE_RUNS, compared)
    if result.refitted:
        says = "{names} {names:is|are} fitted on the labels, and with no split nobody can tell whose may be used."
        remedy = "Declare the split (--split or --test)."
        yield shared.unchecked_features(probe, result.refitted, says, remedy, compared)
    if result.undated:
        says = "{names} {names:reads|read} values that have no stamp to say when they were known."
        remedy = "Fill in the column that `known` names."
        yield shared.unchecked_features(probe, result.undated, says, remedy, compared)


def _nothing_shown(probe: Probe, result: SearchResult, compared: int) -> Iterator[Finding]:
    """That no feature moved shows nothing if no example was compared, or no record was removed."""
    computes = len(probe.features) > len(probe.passed_through)
    records_stayed = computes and probe.runner.data.study.events and not result.removed_records
    if compared and not records_stayed:
        return
    if result.ran_out:
        says, remedy = "The runs were spent before the data could be cut.", shared.MORE_RUNS
    else:
        says = "Nothing after the moments could be removed, so the runs show nothing."
        remedy = "Give the sources whole, with their later records."
    yield shared.unchecked(says, remedy, compared)


def _violation(probe: Probe, leaks: list[Leak], compared: int) -> Finding:
    """The one finding for leaks that have the same cause."""
    data, first = probe.runner.data, leaks[0]
    features = shared.feature_names(probe, (leak.feature for leak in leaks))
    rows = np.any([leak.rows for leak in leaks], axis=0)
    count = int(rows.sum())
    read = tuple(_part_in_words(data, part) for part in first.parts)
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
    if first.output.returned[first.row] != probe.runner.baseline.returned[first.row]:
        says += " Whether the example has a row at all depends on that."
    # Among the tables, the examples have an empty name, and are no source.
    table = first.parts[0][0] if len(read) == 1 else None
    return Finding(
        Verdict.VIOLATION,
        Text(says, names=features.words, read=read, reach=_reach_in_words(first)),
        Text(remedy),
        RefitStep(*features.columns) if first.pooled else RebuildFeatures(*features.columns),
        source=table or None,
        counts={"compared": max(compared, count), "rows": count, "runs": probe.runner.runs},
        severity=Severity.MINOR if first.pooled else Severity.MAJOR,
        evidence=(_evidence(probe, first, features.words[0]),),
        tables={"rows": lambda: data.examples.table.take(rows)},
    )


def _evidence(probe: Probe, leak: Leak, name: Value) -> Evidence:
    data, row = probe.runner.data, leak.row
    examples = data.examples
    shown: dict[str, Value] = {"row": row + 1}
    if examples.time_column:
        query = f"SELECT entity, {examples.moment.wall} FROM {examples.core}"
        entity, moment = data.engine.row(f"{query} WHERE row_no = {row + 1}")
        shown = {"entity": entity and Identifier(entity), "moment": examples.moment.show(moment)}
    shown["with all data"] = shared.shown_value(probe.runner.baseline, leak.feature, row)
    heading = "as it stood" if leak.cut else "then"
    shown[heading] = shared.shown_value(leak.output, leak.feature, row)
    return Evidence("To reproduce it", [*shown, "feature"], [[*shown.values(), name]])


def _part_in_words(data: Data, part: Part) -> Text:
    table, what = part
    if what in ("labels", data.examples.target):
        return Text("labels that were not known yet")
    if isinstance(what, Column):
        return Text("values of {column} that were not known yet", column=Name(what.name))
    if not table:
        return Text("later examples")
    return Text(("records" if what == "rows" else "end times") + " of {source}", source=Name(table))


def _reach_in_words(leak: Leak) -> Text:
    if leak.within == 0:
        return Text(", on day 0 only")
    if leak.within < len(DAYS_AHEAD):
        return Text(", up to {n:day} ahead", n=DAYS_AHEAD[leak.within])
    if leak.beyond == len(DAYS_AHEAD) - 1:
        return Text(", over the whole table")
    if leak.beyond >= 0:
        return Text(", more than {n:day} ahead", n=DAYS_AHEAD[leak.beyond])
    return Text("")
