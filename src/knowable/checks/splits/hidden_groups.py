from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

import tomlkit

from knowable.checks.each_target import for_each_label
from knowable.checks.needs import FEATURES, TARGET
from knowable.checks.registry import Need, check
from knowable.checks.splits._affected import affected_sets
from knowable.checks.splits._claims import entities_may_recur, has_usable_split, supports
from knowable.checks.splits._clusters import crossing, with_clusters
from knowable.findings import Extras, Figure, Finding, Name, SplitAgain, Text, Verdict, sentences
from knowable.grouping import Grouping
from knowable.study import Claim
from knowable.tables import Data
from knowable.tables.single_targets import single_labels

if TYPE_CHECKING:
    from knowable.grouping.hidden_units.candidates import Candidate
    from knowable.grouping.hidden_units.search import Proposal
    from knowable.grouping.hidden_units.support import Scores

_SUBJECTS = {
    "column": "{columns} puts the rows into {n} groups",
    "piece": "A piece of {columns} puts the rows into {n} groups",
    "places": "By {columns}, the rows lie close together in {n} places",
    "blocks": "By {columns}, the rows lie in {n} blocks of the map",
    "runs": "The rows come in {n} runs of the same {still}",
    "fingerprint": "The rows resemble one another in {n} tight clusters",
}
_TARGET = Need(TARGET.declaration, lambda data: TARGET.met(data) or data.sources.image_examples)
_CONTENT = Need(
    FEATURES.declaration, lambda data: FEATURES.met(data) or data.sources.image_examples
)


def _screens_notes(data: Data, tried: list["Proposal"]) -> Extras:
    """What the screens noted, if a model was fitted."""
    from knowable.checks.columns._column_screens import screened

    screens = screened(data).screens if tried else None
    return screens.extras if screens else Extras()


def _groups(data: Data) -> Iterator[Grouping | Text]:
    from knowable.checks.columns._column_screens import decisive_columns
    from knowable.grouping.hidden_units.search import proposals
    from knowable.splitting.from_study import claim_of

    if claim_of(data).new_entities and data.sources.image_examples:
        from knowable.checks.splits._alike_images import groups_of_images

        yield from groups_of_images(data)
        return
    if not (claim_of(data).new_entities and data.examples.target and data.examples.features):
        return
    found: dict[bytes, Candidate] = {}
    for single in single_labels(data):
        tried = list(proposals(single, decisive_columns))
        yield from _screens_notes(single, tried).notes
        # Several labels may show the same groups.
        found |= {one.candidate.numbers.tobytes(): one.candidate for one in tried if one.leaks}
    for candidate in found.values():
        place = Text(" in {names}", names=_names(candidate)) if candidate.columns else ""
        called = Text("{n:hidden group}{place}", n=candidate.count, place=place)
        yield Grouping(called, candidate.numbers)


@check(
    "hidden-groups",
    _TARGET,
    _CONTENT,
    family="splits",
    proves=False,
    leakage="dependence",
    precedence=60,
    keeps_whole=_groups,
)
@for_each_label
def hidden_groups(data: Data) -> Iterator[Finding | Extras]:
    """The rows belong to entities or places that nobody declared, and the split cuts through them.

    The check proposes ways to group the rows, and then tests each proposal. It takes groups from:

    - A repeated identifier, or a piece of an identifier, such as the `S01` of `phon_R01_S01_3`.
    - Coordinates that lie close together.
    - Runs of consecutive rows.
    - Clusters of rows that resemble one another, in tables of up to 20,000 rows.

    A proposal is reported if the rows of a group share their label, and a model scores clearly
    worse once each group is kept on one side of the split. That model is not given any column that
    gives the target away. A column that is plainly an identifier is also reported if the rows of
    each group share the part of the target that the features leave unexplained, however little the
    model gains from that.

    Regions, kinds and calendar columns are ordinary categories, and are not proposed. Nor is a
    column with fewer than 10 values, or fewer than 5 if it is named like a patient or a site.

    In a folder of images, the groups are small clusters of similar pictures, or subjects whose
    names share a part, as the visits of one patient do. The file names may allow a coarser grouping
    that crosses the split. If nothing shows whether that grouping is right, the verdict is
    unchecked.

    If the study has a split or folds, the finding is about that split. The held-out rows are scored
    with and without the rest of their groups in training, and groups that the split keeps whole are
    not reported. If the study has no split, the finding says that a split by random rows would
    leak.

    Declare the entity. Or, if the model is meant for the same entities later, declare the claim
    `later-times`. Until you do, `knowable split`, `knowable repair --suspects` and `--price` keep
    the proposed groups whole.
    """
    from knowable.checks.columns._column_screens import decisive_columns
    from knowable.grouping.hidden_units.search import proposals
    from knowable.tables.usable_rows import usable_rows

    if data.study.claim is Claim.LATER_TIMES:
        yield entities_may_recur()
        return
    if data.sources.image_examples:
        from knowable.checks.splits._alike_images import hidden_subjects

        yield hidden_subjects(data)
        return
    if (usable := usable_rows(data)[0]) is None:
        yield Finding(Verdict.SKIPPED, Text("No model can be fitted to this target."))
        return
    tried, found = [], None
    for proposal in proposals(data, decisive_columns, crossing if has_usable_split(data) else None):
        tried.append(proposal)
        if proposal.leaks and (proposal.support.lifts_the_score or not _is_a_forecast(data)):
            found = proposal
            break
    yield _screens_notes(data, tried)
    counts = {"compared": int(usable.sum())}
    if found:
        finding = _proposed(data, found)
        yield replace(finding, counts={**counts, **finding.counts})
    else:
        yield Finding(Verdict.CLEAR, _why_quiet(data, tried), counts=counts)


def _is_a_forecast(data: Data) -> bool:
    """Whether the study looks like one of later times, in which the same subjects rightly come back."""
    if data.study.claim or not has_usable_split(data):
        return False
    if data.examples.time_column:
        return supports(data, Claim.LATER_TIMES)
    from knowable.checks.splits._undeclared_time import followed_date

    return followed_date(data) is not None


def _why_quiet(data: Data, tried: list["Proposal"]) -> Text:
    if unit := next((proposal for proposal in tried if proposal.support.is_a_unit), None):
        subject = _subject(unit.candidate)
        if unit.cut_rows is None or not len(unit.cut_rows):
            return Text("{subject}. The split keeps each of them whole.", subject=subject)
        why = "But what they share there is too little to lift the score."
        if unit.leaks:
            why = "But the split follows time, so they may be meant to come back."
        return sentences(Text("{subject}.", subject=subject), _cut(len(unit.cut_rows)), Text(why))
    quiet = Text("No undeclared grouping lifts the score by more than chance could.")
    named = next((proposal for proposal in tried if proposal.candidate.named), None)
    return sentences(quiet, _measured(data, named) if named else None)


def _names(candidate: "Candidate") -> tuple[Name, ...]:
    return tuple(Name(column.name) for column in candidate.columns)


def _subject(candidate: "Candidate") -> Text:
    still = tuple(map(Name, candidate.constant_columns))
    return Text(_SUBJECTS[candidate.way], columns=_names(candidate), still=still, n=candidate.count)


def _cut(rows: int) -> Text:
    return Text("{n:held-out row} {n:has its|have their} group in training.", n=rows)


def _own_scores(proposal: "Proposal") -> "Scores | None":
    return proposal.on_split.scores if proposal.on_split else None


def _measured(data: Data, proposal: "Proposal") -> Text:
    says = "a quick model scores {metric} {by_row} by {unit}, and {by_group} with each of them kept whole."
    if _own_scores(proposal):
        says = (
            "on this split a quick model scores {metric} {by_row}, and {by_group} when it is not "
            "trained on a held-out row's group."
        )
    scores = _own_scores(proposal) or proposal.support.scores
    if scores.of_repeats:
        says += " Both scores are of the groups that have several rows."
    return Text(
        "{subject}: " + says,
        subject=_subject(proposal.candidate),
        metric=scores.metric,
        unit="entity" if data.examples.entity else "row",
        by_row=Figure(scores.by_row),
        by_group=Figure(scores.by_group),
    )


def _proposed(data: Data, proposal: "Proposal") -> Finding:
    import numpy as np

    candidate, support = proposal.candidate, proposal.support
    scores = _own_scores(proposal) or support.scores
    figures = {"by_row": scores.by_row, "by_group": scores.by_group}
    says: list[Text | None] = [_measured(data, proposal)]
    if not support.lifts_the_score and support.shared_residual is not None:
        alike = (
            "The rows of a group share what the features leave unexplained, with a correlation of "
            "{correlation}, and another model may gain more from that."
        )
        says.append(Text(alike, correlation=Figure(support.shared_residual)))
        figures["correlation"] = support.shared_residual
    rows = np.arange(data.examples.count)
    if proposal.cut_rows is not None:
        rows = proposal.cut_rows
        says += [_cut(len(rows)), affected_sets(data, rows)]
    return Finding(
        Verdict.SUSPECT,
        sentences(*says),
        _remedy(data, candidate),
        SplitAgain(),
        columns=tuple(column.name for column in candidate.columns),
        counts={"rows": len(rows), "entities": len(np.unique(candidate.numbers[rows]))},
        figures=figures,
        tables={"rows": lambda: with_clusters(data, candidate.numbers, rows)},
    )


def _remedy(data: Data, candidate: "Candidate") -> Text:
    if candidate.way in ("places", "blocks"):
        return Text(
            "If the model is for new places, split with knowable split, which keeps each of these "
            "whole. If it only fills in between known places, waive this check."
        )
    if not candidate.columns:
        return Text(
            "Find out what the groups are. knowable split --cluster-column cluster writes them out; "
            'then add to [examples]: entity = "cluster"'
        )
    column = tomlkit.string(candidate.columns[0].name).as_string()
    line = f"groups = [{column}]" if data.examples.entity else f"entity = {column}"
    option = "--groups" if data.examples.entity else "--entity"
    if candidate.pattern:
        line = f"entity = {{ column = {column}, pattern = '{candidate.pattern}' }}"
        option = "--entity and --entity-pattern"
    says = "If the model is for new ones, declare them with {option}, or add to [examples]: {line}"
    return Text(says, option=option, line=line)
