"""The check `unknowable-column`, which goes by what the study's `[columns]` table declares.

This module judges each feature by its bin, whether a person set that or `sort` proposed it.
`moments.py` judges, row by row, the features that declare when they become known.
"""

from collections.abc import Iterator
from dataclasses import replace

from knowable.checks.columns._screen import about_columns
from knowable.checks.needs import BINS
from knowable.checks.registry import check
from knowable.checks.wording import named
from knowable.engines import Column
from knowable.findings import Extras, Finding, Name, Text, Verdict, sentences
from knowable.study import ColumnSpec
from knowable.study.recipes import LATE_BINS, Unasked
from knowable.tables import Data

from .moments import bins_by_moment, known_too_late

_MEANS = {
    "after": "it gets its value only after the moment of prediction",
    "future": "it is computed from rows that lie in the future",
}
_PROPOSERS = {"model": "A model", "guess": "A guess"}
_CONFIRM = (
    "Ask someone who knows the process when {name} gets its value. If it comes too late, add it to "
    "examples.ignore. If not, give it its bin in [columns], with no `by`."
)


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

    The study's `[columns]` table sorts each column into one of five bins, by when it gets its
    value:

    - `before`: It is known before the prediction time.
    - `at`: It is fixed at the prediction time itself, so the model must run no earlier.
    - `after`: It is filled in or overwritten later. As a feature, it is a violation.
    - `future`: It is computed from later rows, as a centred average is. As a feature, it is a
      violation.
    - `unsure`: Nobody knows yet. As a feature, it is a suspect.

    A bin that `knowable sort` or `--model` proposed has the key `by`. It gives at most a suspect
    until a person removes that key. If the language model could not be reached, the features that
    it should have sorted are unchecked.

    A column can also declare when it is `known`. The check then compares that time with the
    prediction time on each row. If the study has several prediction times under `[moments]`, the
    report gives the column's bin at each, and the verdict is for the last.

    A bin never removes a column from the features. List a late column in `examples.ignore`, and
    leave it out of the model.
    """
    findings = [*known_too_late(data), *_binned_late(data), *_unasked(data), *_other_bins(data)]
    yield from [finding for finding in findings if finding.verdict is not Verdict.CLEAR] or findings
    yield Extras(notes=list(_unconfirmed(data)), bins_by_moment=bins_by_moment(data))


def _sorted_features(data: Data) -> dict[Column, ColumnSpec]:
    bins = data.examples.bins
    return {column: bins[column] for column in data.examples.features if column in bins}


def _binned_late(data: Data) -> Iterator[Finding]:
    """For each feature in `after` or `future`, a violation, or a suspect if that is only proposed."""
    late = {c: spec for c, spec in _sorted_features(data).items() if spec.bin in LATE_BINS}
    if not late:
        return
    from knowable.checks.columns._finding_rows import FindingRows

    rows = FindingRows(data, list(late))
    for column, spec in late.items():
        name, means = Name(column.name), _MEANS[spec.bin]
        if spec.by:
            proposal = "{name} is a feature. {who} suggests that {means}."
            says = sentences(
                Text(proposal, name=name, who=_PROPOSERS[spec.by], means=means),
                Text("Its reason: {why}", why=spec.why) if spec.why else None,
            )
            finding = about_columns(data, Verdict.SUSPECT, says, [column], rows=rows)
            yield replace(finding, advises=Text(_CONFIRM, name=name))
        else:
            says = sentences(
                Text("{name} is a feature, and {means}.", name=name, means=means),
                Text("The study says: {why}", why=spec.why) if spec.why else None,
            )
            yield about_columns(data, Verdict.VIOLATION, says, [column], rows=rows)


def _unasked(data: Data) -> Iterator[Finding]:
    """Naming a model asks for the features to be sorted, so those that it never saw are unchecked."""
    unasked = {c: spec for c, spec in _sorted_features(data).items() if isinstance(spec, Unasked)}
    if unasked:
        cause = next(iter(unasked.values())).why
        says = "The model did not sort {columns}. {cause}"
        yield Finding(
            Verdict.UNCHECKED,
            Text(says, columns=named(unasked), cause=cause),
            Text("Run it again when the model answers, or sort the columns in [columns]."),
            columns=tuple(column.name for column in unasked),
            counts={"features": len(unasked)},
        )


def _other_bins(data: Data) -> Iterator[Finding]:
    """A suspect for the features in `unsure`, or a clear finding if all are known in time."""
    bins = _sorted_features(data)
    counts = {"compared": len(bins)}
    if unsure := [column for column, spec in bins.items() if _is_unsure(spec)]:
        template = "Nobody has yet said when {columns} {columns:is|are} known."
        remedy = "Ask when each gets its value, and sort it into before, at, after or future."
        if any(bins[column].by for column in unsure):
            remedy += " Remove `by` from each entry that you have settled."
        says, names = Text(template, columns=named(unsure)), tuple(column.name for column in unsure)
        yield Finding(Verdict.SUSPECT, says, Text(remedy), columns=names, counts=counts)
    elif not bins:
        yield Finding(Verdict.SKIPPED, Text("No feature is sorted in [columns]."))
    elif all(spec.bin in ("before", "at") for spec in bins.values()):
        at_moment = named(column for column, spec in bins.items() if spec.bin == "at")
        timing = Text("The model must run at the moment itself, since it uses {at}.", at=at_moment)
        template = "Each of {n:sorted feature} is known in time."
        if any(spec.by for spec in bins.values()):
            template = "Each of {n:sorted feature} is said to be known in time."
        says = Text(template, n=len(bins))
        yield Finding(Verdict.CLEAR, sentences(says, timing if at_moment else None), counts=counts)


def _is_unsure(spec: ColumnSpec) -> bool:
    """A guess goes by single words, which can raise a doubt and never lay one to rest."""
    if isinstance(spec, Unasked):
        return False
    return spec.bin == "unsure" or (spec.by == "guess" and spec.bin not in LATE_BINS)


def _unconfirmed(data: Data) -> Iterator[Text]:
    bins = _sorted_features(data)
    for by, who in _PROPOSERS.items():
        if proposed := [c for c, spec in bins.items() if spec.by == by and spec.bin != "unsure"]:
            says = (
                "{who} sorted {columns}, and no person has confirmed {columns:that bin|those bins}."
            )
            yield Text(says, who=who, columns=named(proposed))
