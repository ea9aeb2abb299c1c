from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from knowable.checks.code._probe import (
    CODE,
    about_the_outputs,
    caveats,
    cell,
    clear,
    left_out,
    named,
)
from knowable.checks.needs import SPLIT
from knowable.checks.registry import check
from knowable.checks.splits._claims import unsplit
from knowable.findings import Evidence, Extras, Finding, RefitStep, Severity, Text, Value, Verdict
from knowable.tables import Data

if TYPE_CHECKING:
    from knowable.execution.probe.held_out import Dependence, HeldOutSearch


@check(
    "reads-test",
    CODE,
    SPLIT,
    family="code",
    leakage=("preprocessing", "selection"),
    answers="fitting",
)
def reads_test(data: Data) -> Iterator[Finding | Extras]:
    """A training feature changes when the held-out rows or their labels do.

    `knowable probe` runs the feature code without the held-out examples, with their labels changed, and
    with values in them that favour the columns it left out. A scaler, an imputer, an encoding or a
    selection that was fitted on everything then moves the training rows. A dummy column that goes with
    its category, and category codes that are only numbered anew, do not count. With folds, the last is
    held out.

    The features that move with the held-out labels make one finding, and the others another. That one
    is minor, unless they also read an example's own future.

    Fit each such step on the training rows, and only apply it to the others.
    """
    from knowable.execution.probe.controls import probe_of
    from knowable.execution.probe.cuts import training_rows
    from knowable.execution.probe.held_out import HeldOutSearch

    if fault := unsplit(data):
        yield fault
        return
    probe, training = probe_of(data), training_rows(data)
    assert training is not None
    yield about_the_outputs(data)
    runner, earlier = probe.runner, len(probe.runner.failures)
    search = HeldOutSearch(probe, training)
    search.search()
    failures = runner.failures[earlier:]
    compared = int((training & runner.whole.returned).sum()) if search.runs else 0
    findings = [*_violations(data, search, compared)]
    findings += caveats(probe, search.found, failures, compared)
    if not (findings or (search.complete and compared)):
        if search.complete:
            says, remedy = "The code returns no training row.", "Return a row for each example."
        else:
            says = "The runs were spent before the held-out rows could be changed."
            remedy = "Allow more with --runs."
        findings.append(
            Finding(Verdict.UNCHECKED, Text(says), Text(remedy), counts={"compared": compared})
        )
    findings += left_out(training & ~runner.whole.given, "key", compared)
    counts = {"runs": search.runs, "examples": compared}
    says = (
        "No feature of {examples:training row} changed in {runs:run} with other held-out rows or labels. "
        "What was fitted before the call is not seen."
    )
    yield from findings or [clear(probe, Text(says, **counts), {**counts, "compared": compared})]


def _violations(data: Data, search: "HeldOutSearch", compared: int) -> Iterator[Finding]:
    """One finding for each cause."""
    from knowable.execution.probe.held_out import RELABELLED

    def is_choice(found: "Dependence") -> bool:
        return (found.feature in found.before.features) != (found.feature in found.after.features)

    every = search.found.values()
    # A selection is one step, whichever change showed each column to come or go.
    chosen_by_labels = any(is_choice(found) and found.change == RELABELLED for found in every)
    by_labels, major, minor = [], [], []
    for found in sorted(every, key=lambda found: found.change != RELABELLED):
        if found.change == RELABELLED or (chosen_by_labels and is_choice(found)):
            by_labels.append(found)
        elif search.complete and not _reads_own_future(data, found.feature):
            minor.append(found)
        else:
            major.append(found)
    for alike in filter(None, (by_labels, major, minor)):
        finding = _violation(data, alike, compared, chosen=all(map(is_choice, alike)))
        yield replace(finding, severity=Severity.MINOR) if alike is minor else finding


def _reads_own_future(data: Data, feature: str) -> bool:
    """The next visit's value involves no label either, and yet it can give the outcome away."""
    from knowable.execution.probe.unknowable import search_unknowable

    if not data.examples.time_column:
        return False
    conviction = search_unknowable(data).convictions.get(feature)
    return conviction is not None and not conviction.pooled


def _violation(data: Data, alike: list["Dependence"], compared: int, *, chosen: bool) -> Finding:
    import numpy as np

    first, features = alike[0], named(data, (found.feature for found in alike))
    rows, row = np.any([found.rows for found in alike], axis=0), int(first.rows.argmax())
    if chosen:
        says = "Which features the code keeps changes when {change}: {names}."
    else:
        says = "{names} {names:changes|change} on {n:training row} when {change}."
    values = (cell(output, first.feature, row) for output in (first.before, first.after))
    shown: list[Value] = [row + 1, *values, features.words[0]]
    return Finding(
        Verdict.VIOLATION,
        Text(says, names=features.words, n=int(rows.sum()), change=first.change),
        Text("Fit scalers, imputers, encoders and selections on the training rows only."),
        RefitStep(*features.columns),
        counts={"compared": max(compared, int(rows.sum())), "rows": int(rows.sum())},
        evidence=(
            Evidence("To reproduce it", ["row", "with all data", "then", "feature"], [shown]),
        ),
        tables={"rows": lambda: data.examples.table.take(rows)},
    )
