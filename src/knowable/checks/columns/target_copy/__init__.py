from collections.abc import Iterator
from dataclasses import replace

from knowable.checks.columns._screen import about_columns
from knowable.checks.needs import FEATURES, TARGET
from knowable.checks.registry import check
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
def target_copy(data: Data) -> Iterator[Finding]:
    """A feature is the target under another coding, on every labelled row.

    A `status` of "left" and "stayed" beside a target of 1 and 0 is the label itself, and so is a
    column that is empty for one class and constant for the other. For classes, each value of the
    feature must go with just one class, and each class with just one value. For a quantity, the
    feature must be the target in other units, or its logarithm.

    The check is skipped where there are so few rows, entities or cases that a column might agree by
    chance. A column that agrees on most rows is left to the screens.

    Leave the column out of the model.
    """
    from .search import find_target_copies

    found = find_target_copies(data)
    if not found.compared:
        yield Finding(Verdict.SKIPPED, Text("Too few labels differ to tell a copy from chance."))
        return
    assert data.examples.target
    counts = {"compared": found.compared}
    for column, coding in found.copies.items():
        name = Name(column.name)
        says = Text(
            "{name} is the target {target} {coding}, on each of {n:labelled row}.",
            name=name,
            target=Name(data.examples.target.name),
            coding=coding,
            n=found.compared,
        )
        finding = about_columns(data, Verdict.VIOLATION, says, [column], where=found.labelled)
        yield replace(finding, advises=None, counts={**finding.counts, **counts})
    if not found.copies:
        yield Finding(
            Verdict.CLEAR, Text("No feature is the target under another coding."), counts=counts
        )
