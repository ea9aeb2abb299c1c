"""Words what the search for features that depend on the held-out examples has shown."""

from collections.abc import Iterator

import numpy as np

from knowable.checks.code import _findings as shared
from knowable.checks.splits._claims import split_fault
from knowable.execution.probe.controls import Probe, probe_of
from knowable.execution.probe.cuts import training_rows
from knowable.execution.probe.held_out import RELABELLED, Dependence, HeldOutSearch
from knowable.execution.probe.unknowable import search_unknowable
from knowable.findings import Evidence, Extras, Finding, RefitStep, Severity, Text, Value, Verdict
from knowable.tables import Data


def find(data: Data) -> Iterator[Finding | Extras]:
    if fault := split_fault(data):
        yield fault
        return
    probe, training = probe_of(data), training_rows(data)
    assert training is not None
    yield shared.notes_on_outputs(probe)
    runner, earlier_failures = probe.runner, len(probe.runner.failures)
    search = HeldOutSearch(probe, training)
    search.search()
    failures = runner.failures[earlier_failures:]
    compared = int((training & runner.baseline.returned).sum()) if search.done else 0
    findings = [*_violations(probe, search, compared)]
    findings += shared.caveats(probe, search.dependences, failures, compared)
    if not findings and not search.complete:
        says = "The runs were spent before the held-out rows could be changed."
        findings.append(shared.unchecked(says, shared.MORE_RUNS, compared))
    elif not findings and not compared:
        says = "The code returns no training row."
        findings.append(shared.unchecked(says, "Return a row for each example.", compared))
    findings += shared.not_compared(training & ~runner.baseline.given, "key", compared)
    says = "No feature of {examples:training row} changed in {runs:run} with other held-out rows or labels. "
    says += "What was fitted before the call is not seen."
    yield from findings or [shared.clear(probe, says, runs=len(search.done), examples=compared)]


def _violations(probe: Probe, search: HeldOutSearch, compared: int) -> Iterator[Finding]:
    """One finding for the features that read held-out labels, and one for each severity of the rest."""
    dependences = search.dependences.values()
    by_labels = [dependence for dependence in dependences if dependence.change == RELABELLED]
    others = [dependence for dependence in dependences if dependence.change != RELABELLED]
    # A selection is one step, whichever change showed each column to come or go.
    selects_by_labels = any(dependence.selected for dependence in by_labels)
    major, minor = [], []
    for dependence in others:
        if selects_by_labels and dependence.selected:
            by_labels.append(dependence)
        elif search.complete and not _reads_own_future(probe.runner.data, dependence.feature):
            minor.append(dependence)
        else:
            major.append(dependence)
    for group in filter(None, (by_labels, major, minor)):
        severity = Severity.MINOR if group is minor else Severity.MAJOR
        yield _violation(probe, group, compared, severity)


def _reads_own_future(data: Data, feature: str) -> bool:
    """The next visit's value involves no label either, and yet it can give the outcome away."""
    if not data.examples.time_column:
        return False
    leak = search_unknowable(data).leaks.get(feature)
    return leak is not None and not leak.pooled


def _violation(probe: Probe, group: list[Dependence], compared: int, severity: Severity) -> Finding:
    features = shared.feature_names(probe, (dependence.feature for dependence in group))
    rows = np.any([dependence.rows for dependence in group], axis=0)
    first, count = group[0], int(rows.sum())
    if all(dependence.selected for dependence in group):
        says = "Which features the code keeps changes when {change}: {names}."
    else:
        says = "{names} {names:changes|change} on {n:training row} when {change}."
    row = int(first.rows.argmax())
    values = (shared.shown_value(run, first.feature, row) for run in (first.before, first.after))
    shown: list[Value] = [row + 1, *values, features.words[0]]
    evidence = Evidence("To reproduce it", ["row", "with all data", "then", "feature"], [shown])
    return Finding(
        Verdict.VIOLATION,
        Text(says, names=features.words, n=count, change=first.change),
        Text("Fit scalers, imputers, encoders and selections on the training rows only."),
        RefitStep(*features.columns),
        counts={"compared": max(compared, count), "rows": count},
        severity=severity,
        evidence=(evidence,),
        tables={"rows": lambda: probe.runner.data.examples.table.take(rows)},
    )
