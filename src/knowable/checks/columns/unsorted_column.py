from collections.abc import Iterator

from knowable.checks.needs import BINS, FEATURES
from knowable.checks.registry import check
from knowable.checks.wording import named
from knowable.findings import Finding, Text, Verdict
from knowable.tables import Data


@check(
    "unsorted-column",
    BINS,
    FEATURES,
    family="columns",
    proves=False,
    leakage="features",
    judges_features=True,
)
def unsorted_column(data: Data) -> Iterator[Finding]:
    """A feature is missing from the study's `[columns]` table.

    Leaks often arrive with a column that was added after the review. So once a study has a
    `[columns]` table, which says when each column is known, every new feature is a suspect until it
    is listed there too.

    Ask when the column gets its value, and add it to `[columns]`.
    """
    examples = data.examples
    counts = {"compared": len(examples.features)}
    if unsorted := [column for column in examples.features if column not in examples.bins]:
        says = Text("{columns} {columns:is|are} not in [columns].", columns=named(unsorted))
        advises = Text("Sort each into before, at, after or future.")
        names = tuple(column.name for column in unsorted)
        yield Finding(Verdict.SUSPECT, says, advises, columns=names, counts=counts)
    else:
        yield Finding(Verdict.CLEAR, Text("Every feature is in [columns]."), counts=counts)
