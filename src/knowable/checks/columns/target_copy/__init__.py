"""The check `target-copy`. It words the copies that `search.py` finds."""

from collections.abc import Iterator
from dataclasses import replace

from knowable.checks.columns._screen import about_columns
from knowable.checks.each_target import for_each_target
from knowable.checks.needs import FEATURES, TARGET
from knowable.checks.registry import check
from knowable.checks.wording import named
from knowable.findings import Finding, Name, Text, Verdict
from knowable.tables import Data


@check(
    "target-copy",
    TARGET,
    FEATURES,
    family="columns",
    leakage="features",
    precedence=20,
    judges_features=True,
)
@for_each_target
def target_copy(data: Data) -> Iterator[Finding]:
    """A feature is the target under another coding, on every labelled row.

    A `status` of "left" and "stayed" beside a target of 1 and 0 is the label itself. So is a column
    that is empty for one class and constant for the other.

    For classification, each value of the feature must go with just one class, and each class with
    just one value. For regression, the feature must be the target in other units, or its logarithm.
    If the study has several targets, each is tried, and so are both the event and the time of a
    survival target. Each element of a vector or a struct is tried as a feature.

    The check is skipped where there are so few rows, entities or cases that a column might agree
    with the target by chance. A column that agrees on most rows, but not on all, is left to the
    statistical checks, such as `dominant-column`.

    Leave the column out of the model.
    """
    from knowable.checks.columns._finding_rows import FindingRows
    from knowable.tables.elements import opened_features

    from .search import find_target_copies

    copies, labelled, compared = find_target_copies(data)
    if not compared:
        yield Finding(Verdict.SKIPPED, Text("Too few labels differ to tell a copy from chance."))
        return
    if closed := named(opened_features(data).closed):
        says = Text(
            "The values inside {columns} could not be compared with the target.", columns=closed
        )
        yield Finding(Verdict.UNCHECKED, says, Text("Give each of them a column of its own."))
    elif not copies:
        says = Text("No feature is the target under another coding.")
        yield Finding(Verdict.CLEAR, says, counts={"compared": compared})
    if not copies:
        return
    assert data.examples.target
    target, rows = Name(data.examples.target.name), FindingRows(data, list(copies), labelled)
    template = "{name} is the target {target} {coding}, on each of {n:labelled row}."
    for column, coding in copies.items():
        says = Text(template, name=Name(column.name), target=target, coding=coding, n=compared)
        finding = about_columns(data, Verdict.VIOLATION, says, [column], rows=rows)
        yield replace(finding, counts={**finding.counts, "compared": compared})
