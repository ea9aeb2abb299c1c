"""The check `unknowable-column`, which goes by what the study's `[columns]` table declares.

This module judges each feature by its bin. `moments.py` judges, row by row, the features that
declare when they become known.
"""

from collections.abc import Iterator

from knowable.checks.columns._screen import about_columns
from knowable.checks.needs import BINS
from knowable.checks.registry import check
from knowable.checks.wording import named
from knowable.findings import Extras, Finding, Name, Text, Verdict, sentences
from knowable.tables import Data

from .moments import bins_by_moment, known_too_late

_MEANS = {
    "after": "it gets its value only after the moment of prediction",
    "future": "it is computed from rows that lie in the future",
}


@check(
    "unknowable-column",
    BINS,
    family="columns",
    leakage="features",
    precedence=10,
    judges_features=True,
)
def unknowable_column(data: Data) -> Iterator[Finding | Extras]:
    """A feature is not yet known when the prediction is made, or nobody has said whether it is.

    Each column goes into one of five bins. `before`: known before the moment. `at`: fixed at the
    moment itself, so the model must run no earlier. `after`: filled in or overwritten later.
    `future`: computed from later rows, as a centred average is. `unsure`: nobody knows yet. A
    feature in `after` or `future` is a violation, and one in `unsure` is a suspect.

    A column that declares when it is `known` is held against the moment on each row. With several
    `[moments]`, the report gives its bin at each, and the verdict is for the last.

    Bins judge columns and never remove them. List such a column in `examples.ignore`, and leave it
    out of the model.
    """
    findings = [*known_too_late(data), *_binned_unknowable(data), *_other_bins(data)]
    yield from [finding for finding in findings if finding.verdict is not Verdict.CLEAR] or findings
    yield Extras(bins_by_moment=bins_by_moment(data))


def _binned_unknowable(data: Data) -> Iterator[Finding]:
    """A violation for each feature in `after` or `future`."""
    bins, features = data.examples.bins, data.examples.features
    at_fault = [column for column in features if column in bins and bins[column].unknowable]
    if not at_fault:
        return
    from knowable.checks.columns._finding_rows import FindingRows

    rows = FindingRows(data, at_fault)
    for column in at_fault:
        means, why = _MEANS[bins[column].bin], bins[column].why
        says = sentences(
            Text("{name} is a feature, and {means}.", name=Name(column.name), means=means),
            Text("The study says: {why}", why=why) if why else None,
        )
        yield about_columns(data, Verdict.VIOLATION, says, [column], rows=rows)


def _other_bins(data: Data) -> Iterator[Finding]:
    """A suspect for the features in `unsure`, or a clear finding if all are known in time."""
    bins = data.examples.bins
    binned = [column for column in data.examples.features if column in bins]
    counts = {"compared": len(binned)}
    if unsure := [column for column in binned if bins[column].bin == "unsure"]:
        template = "Nobody has yet said when {columns} {columns:is|are} known."
        remedy = "Ask when each gets its value, and sort it into before, at, after or future."
        says, names = Text(template, columns=named(unsure)), tuple(column.name for column in unsure)
        yield Finding(Verdict.SUSPECT, says, Text(remedy), columns=names, counts=counts)
    elif not binned:
        yield Finding(Verdict.SKIPPED, Text("No feature is sorted in [columns]."))
    elif not any(bins[column].unknowable for column in binned):
        at_moment = named(column for column in binned if bins[column].bin == "at")
        timing = Text("The model must run at the moment itself, since it uses {at}.", at=at_moment)
        says = Text("Each of {n:sorted feature} is known in time.", n=len(binned))
        yield Finding(Verdict.CLEAR, sentences(says, timing if at_moment else None), counts=counts)
