from collections.abc import Iterator
from dataclasses import replace

from knowable.checks.columns._moments import bins_by_moment, known_too_late
from knowable.checks.columns._screen import about_columns
from knowable.checks.needs import BINS
from knowable.checks.registry import check
from knowable.checks.wording import named
from knowable.findings import Extras, Finding, Name, Text, Verdict, sentences
from knowable.tables import Data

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
    findings = [*known_too_late(data), *_sorted(data)]
    yield from [one for one in findings if one.verdict is not Verdict.CLEAR] or findings
    yield Extras(bins_by_moment=bins_by_moment(data))


def _sorted(data: Data) -> Iterator[Finding]:
    examples = data.examples
    bins = {
        column: examples.bins[column] for column in examples.features if column in examples.bins
    }
    for column, sorted_as in bins.items():
        if not sorted_as.unknowable:
            continue
        name = Name(column.name)
        says = sentences(
            Text("{name} is a feature, and {means}.", name=name, means=_MEANS[sorted_as.bin]),
            Text("The study says: {why}", why=sorted_as.why) if sorted_as.why else None,
        )
        yield replace(about_columns(data, Verdict.VIOLATION, says, [column]), advises=None)
    if unsure := [column for column, sorted_as in bins.items() if sorted_as.bin == "unsure"]:
        yield Finding(
            Verdict.SUSPECT,
            Text(
                "Nobody has yet said when {columns} {columns:is|are} known.", columns=named(unsure)
            ),
            Text("Ask when each gets its value, and sort it into before, at, after or future."),
            columns=tuple(column.name for column in unsure),
            counts={"compared": len(bins)},
        )
    elif not bins:
        yield Finding(Verdict.SKIPPED, Text("No feature is sorted in [columns]."))
    elif not any(sorted_as.unknowable for sorted_as in bins.values()):
        at = named(column for column, sorted_as in bins.items() if sorted_as.bin == "at")
        timing = Text("The model must run at the moment itself, since it uses {at}.", at=at)
        says = Text("Each of {n:sorted feature} is known in time.", n=len(bins))
        yield Finding(
            Verdict.CLEAR, sentences(says, timing if at else None), counts={"compared": len(bins)}
        )
