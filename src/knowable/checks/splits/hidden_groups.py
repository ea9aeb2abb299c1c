from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

import tomlkit

from knowable.checks.needs import FEATURES, TARGET
from knowable.checks.registry import check
from knowable.checks.splits._claims import entities_may_recur
from knowable.checks.splits._clusters import crossing, with_clusters
from knowable.findings import Extras, Figure, Finding, Name, SplitAgain, Text, Verdict, sentences
from knowable.grouping import Grouping
from knowable.study import Claim
from knowable.tables import Data

if TYPE_CHECKING:
    from knowable.grouping.hidden_units.support import Proposal

_SUBJECTS = {
    "column": "{column} puts the rows into {n} groups",
    "piece": "A piece of {column} puts the rows into {n} groups",
    "runs": "The rows come in {n} runs of the same {still}",
    "fingerprint": "The rows resemble one another in {n} tight clusters",
}


def _proposals(data: Data) -> tuple[list["Proposal"], Extras]:
    """The groupings that were tried, and what the screens noted if a model was fitted."""
    from knowable.checks.columns._column_screens import decisive_columns, screened
    from knowable.grouping.hidden_units.support import proposals

    tried = proposals(data, decisive_columns)
    screens = screened(data).screens if tried else None
    return tried, screens.extras if screens else Extras()


def _groups(data: Data) -> Iterator[Grouping | Text]:
    from knowable.splitting.planner import claim_of

    if not (claim_of(data).new_entities and data.examples.target and data.examples.features):
        return
    tried, extras = _proposals(data)
    yield from extras.notes
    for candidate in (proposal.candidate for proposal in tried if proposal.matters):
        place = Text(" in {name}", name=Name(candidate.column.name)) if candidate.column else ""
        called = Text("{n:hidden group}{place}", n=int(candidate.numbers.max()) + 1, place=place)
        yield Grouping(called, candidate.numbers)


@check(
    "hidden-groups",
    TARGET,
    FEATURES,
    family="splits",
    proves=False,
    leakage="dependence",
    precedence=60,
    keeps_whole=_groups,
)
def hidden_groups(data: Data) -> Iterator[Finding | Extras]:
    """The rows belong to entities that nobody declared, and the model can recognise them.

    The check proposes groups from a repeated identifier, from a piece of an identifier (the `S01`
    of `phon_R01_S01_3`), from runs of consecutive rows, and, in tables of up to 20,000 rows, from
    clusters of rows that resemble one another. A proposal stands if the rows of a group share their
    label, and a model scores clearly worse once each group is kept on one side. That model is given
    no column that gives the target away. Places, calendar columns and columns with fewer than 15 values (5, if named
    like a patient or a firm) are ordinary categories, and are not proposed.

    Declare the entity. Until you do, `knowable split` and `--price` keep the proposed groups whole.
    """
    from knowable.tables.usable_rows import usable_rows

    if data.study.claim is Claim.LATER_TIMES:
        yield entities_may_recur()
        return
    if (usable := usable_rows(data)[0]) is None:
        yield Finding(Verdict.SKIPPED, Text("No model can be fitted to this target."))
        return
    tried, extras = _proposals(data)
    yield extras
    counts = {"compared": int(usable.sum())}
    if tried and tried[-1].matters:
        finding = _proposed(data, tried[-1])
        yield replace(finding, counts={**counts, **finding.counts})
        return
    quiet = Text("No undeclared grouping lifts the score by more than chance could.")
    named = next((_scores(data, proposal) for proposal in tried if proposal.candidate.named), None)
    yield Finding(Verdict.CLEAR, sentences(quiet, named), counts=counts)


def _scores(data: Data, proposal: "Proposal") -> Text:
    candidate = proposal.candidate
    return Text(
        _SUBJECTS[candidate.way] + ": a quick model scores {metric} {by_row} by {unit}, and "
        "{by_group} with each of them kept whole.",
        column=Name(candidate.column.name) if candidate.column else None,
        still=tuple(map(Name, candidate.constant_columns)),
        n=int(candidate.numbers.max()) + 1,
        metric=proposal.metric,
        unit="entity" if data.examples.entity else "row",
        by_row=Figure(proposal.by_row),
        by_group=Figure(proposal.by_group),
    )


def _proposed(data: Data, proposal: "Proposal") -> Finding:
    import numpy as np

    candidate, says = proposal.candidate, _scores(data, proposal)
    rows = np.arange(data.examples.count)
    if data.split and not data.split.fault:
        rows = crossing(data, candidate.numbers)
        if not len(rows):
            kept_whole = Text("The split keeps each of them whole.")
            return Finding(Verdict.CLEAR, sentences(says, kept_whole))
        shared = Text("{n:held-out row} {n:has its|have their} group in training.", n=len(rows))
        says = sentences(says, shared)
    return Finding(
        Verdict.SUSPECT,
        says,
        _remedy(data, proposal),
        SplitAgain(),
        columns=(candidate.column.name,) if candidate.column else (),
        counts={"rows": len(rows), "entities": len(np.unique(candidate.numbers[rows]))},
        figures={"by_row": proposal.by_row, "by_group": proposal.by_group},
        tables={"rows": lambda: with_clusters(data, candidate.numbers, rows)},
    )


def _remedy(data: Data, proposal: "Proposal") -> Text:
    candidate = proposal.candidate
    if not candidate.column:
        return Text(
            "Find out what the groups are. knowable split --cluster-column cluster writes them out; "
            'then add to [examples]: entity = "cluster"'
        )
    column = tomlkit.string(candidate.column.name).as_string()
    line = f"groups = [{column}]" if data.examples.entity else f"entity = {column}"
    if candidate.pattern:
        line = f"entity = {{ column = {column}, pattern = '{candidate.pattern}' }}"
    return Text("If the model is for new ones, add to [examples]: {line}", line=line)
