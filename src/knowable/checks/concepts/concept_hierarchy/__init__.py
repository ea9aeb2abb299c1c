"""The check `concept-hierarchy`. `features.py` finds the concepts that each column stands for."""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from knowable.checks.registry import Need, Passes, check
from knowable.checks.wording import BREAKDOWN_ROWS, named, part_of
from knowable.engines import Column, Kind
from knowable.findings import (
    DropColumns,
    Evidence,
    Finding,
    Name,
    RebuildFeatures,
    Text,
    Verdict,
    sentences,
)
from knowable.tables import Data
from knowable.tables.events import Events
from knowable.tables.hierarchy import Hierarchy, Relative, is_among
from knowable.tables.identifiers import settle_id

from .features import UNMAPPED, Coding, coded_features

_TARGETS = Need(
    "target concepts, under [omop], [meds] or [hierarchy]", lambda data: data.study.target_concepts
)
_REMEDY = Text(
    "Leave the target and its descendants out of the features, and ask what each ancestor stands for."
)
# Concepts to keep out of the features are listed up to this many, since a target may have thousands.
_MOST_LISTED = 10 * BREAKDOWN_ROWS
_RELATIONS = {
    "target": "{concept}, the target itself",
    "descendant": "{concept}, a descendant {n:level} below {target}",
    "ancestor": "{concept}, an ancestor {n:level} above {target}",
}


class _Relative(NamedTuple):
    """A concept and its relation to a target, as a row of the evidence."""

    concept: Text
    relation: str
    levels: int
    target: Text

    @property
    def in_words(self) -> Text:
        template = _RELATIONS[self.relation]
        return Text(template, concept=self.concept, n=self.levels, target=self.target)


@dataclass(frozen=True)
class _Family:
    """The targets, and the concepts below them (a positive distance) and above (a negative one)."""

    kin: Mapping[str, Relative]
    hierarchy: Hierarchy | None
    recurs: bool

    def verdict(self, concept: str) -> Verdict:
        is_ancestor = self.kin[concept].distance < 0
        return Verdict.SUSPECT if self.recurs or is_ancestor else Verdict.VIOLATION

    def describe(self, concepts: Collection[str]) -> dict[str, _Relative]:
        """The targets come first, then their descendants, and then their ancestors."""
        targets = {self.kin[concept].target for concept in concepts}
        names = self.hierarchy.names({*concepts, *targets}) if self.hierarchy else {}

        def label(concept: str) -> Text:
            template = "{id} ({name})" if concept in names else "{id}"
            return Text(template, id=concept, name=names.get(concept))

        def relative(concept: str) -> _Relative:
            kin = self.kin[concept]
            relation = "ancestor" if kin.distance < 0 else "descendant"
            if not kin.distance:
                relation = "target"
            return _Relative(label(concept), relation, abs(kin.distance), label(kin.target))

        ranks = sorted((self.kin[c].distance < 0, abs(self.kin[c].distance), c) for c in concepts)
        return {concept: relative(concept) for *_, concept in ranks}


@check(
    "concept-hierarchy",
    _TARGETS,
    family="concepts",
    leakage="features",
    precedence=50,
    judges_features=True,
    needs_used_records=True,
    passes=Passes(2, needing="concept", role="used"),
)
def concept_hierarchy(data: Data) -> Iterator[Finding]:
    """A feature's concept is the target, a descendant of it, or an ancestor.

    In a clinical vocabulary, "concussion with loss of consciousness" is a descendant of
    "concussion". A model that is given the first to predict the second predicts nothing. A feature
    that is the target or a descendant is a violation, or a suspect if the outcome can happen again
    (`outcome.recurs`). An ancestor, such as "injury of head", may include the target, and is a
    suspect.

    The check reads the concepts in each source with `role = "used"`. It also works out the concepts
    of each column, from the first of these that the column has:

    - Its declared `concept`.
    - The codes that its recipe reads.
    - Its name, if that holds a concept id, a covariate id of OHDSI's FeatureExtraction, or a
      concept's name. Digits count as a concept only if the vocabulary holds them. A concept's name
      among other words, such as `hx` or `count`, gives at most a suspect.

    The verdict is unchecked if the hierarchy is absent or empty. Concept 0 is unchecked too, and so
    is a code that would match if its punctuation or prefix were different. A hierarchy does not
    link a disease to its drug or its test, so the check cannot find those leaks.

    Leave the target and its descendants out of the features.
    """
    targets, hierarchy = data.study.target_concepts, data.sources.hierarchy
    family = _family_of(data)
    used = [name for name, spec in data.study.events.items() if spec.role == "used"]
    coded_sources = [data.events(name) for name in used if data.study.events[name].concept]
    findings, compared = [], 0
    for events in coded_sources:
        counts = _concept_counts(events, family)
        mapped = sum(n for concept, n in counts.items() if concept not in (None, UNMAPPED))
        for finding in (*_of_records(events, family, counts), *_nearly_matching(events, family)):
            findings.append(_with_compared(finding, mapped))
        compared += mapped
    coded = coded_features(data, family.kin)
    findings += [_with_compared(finding, len(coded)) for finding in _of_columns(family, coded)]
    if lost := tuple(t for t in targets if not (hierarchy and hierarchy.linked([t]))):
        lack = "does not hold {lost}" if hierarchy else "is absent or empty"
        template = f"The hierarchy {lack}, so only the targets themselves were looked for."
        remedy = Text("Supply the whole vocabulary.")
        findings.append(Finding(Verdict.UNCHECKED, Text(template, lost=lost), remedy))
    if findings:
        yield from findings
    elif coded_sources or coded:
        says = Text("No feature's concept is the target, or above or below it.")
        uncoded = tuple(Name(name) for name in used if not data.study.events[name].concept)
        uncoded += named(column for column in data.examples.features if column not in coded)
        note = Text("Not compared, for want of a known concept: {names}.", names=uncoded)
        says = sentences(says, note if uncoded else None)
        yield Finding(Verdict.CLEAR, says, counts={"compared": compared + len(coded)})
    else:
        yield _concepts_to_avoid(family)


def _family_of(data: Data) -> _Family:
    targets, hierarchy = data.study.target_concepts, data.sources.hierarchy
    kin = {target: Relative(target, 0) for target in targets}
    if hierarchy:
        above = {c: replace(k, distance=-k.distance) for c, k in hierarchy.above(targets).items()}
        kin = above | hierarchy.below(targets) | kin
        kin = hierarchy.mapped_to(kin) | kin
    return _Family(kin, hierarchy, data.study.outcome.recurs)


def _concepts_to_avoid(family: _Family) -> Finding:
    below = [concept for concept, kin in family.kin.items() if kin.distance >= 0]
    listed = tuple(relative.concept for relative in family.describe(below[:_MOST_LISTED]).values())
    says = "No source is used, and no feature names a known concept. Keep these out of the features: {concepts}."
    return Finding(Verdict.SKIPPED, Text(says, concepts=listed))


def _with_compared(finding: Finding, compared: int) -> Finding:
    return replace(finding, counts={"compared": compared, **finding.counts})


def _cohort_records(events: Events) -> str:
    owners = f"(SELECT DISTINCT {events.owner_columns}, entity FROM {events.each_example()})"
    return f"{events.records()} JOIN {owners} USING ({events.owner_columns})"


def _concept_counts(events: Events, family: _Family) -> dict[str | None, int]:
    """The cohort's records of each related concept. All unrelated ones are counted under ""."""
    table, column = events.table, events.columns["concept"]
    concept = settle_id(table, column).text
    apart = f"{concept} IS NULL OR {is_among(table, column, [*family.kin, UNMAPPED])}"
    kinds = f"SELECT CASE WHEN {apart} THEN {concept} ELSE '' END AS kind FROM {_cohort_records(events)}"
    return dict(events.engine.rows(f"SELECT kind, COUNT(*) FROM ({kinds}) GROUP BY kind"))


def _of_records(
    events: Events, family: _Family, counts: Mapping[str | None, int]
) -> Iterator[Finding]:
    table, column, rows = events.table, events.columns["concept"], _cohort_records(events)
    present = family.describe([concept for concept in counts if concept and concept != UNMAPPED])
    headings = ["concept", "relation", "levels", "target", "records"]
    for verdict in (Verdict.VIOLATION, Verdict.SUSPECT):
        relatives = {c: relative for c, relative in present.items() if family.verdict(c) is verdict}
        if not relatives:
            continue
        offending = f"{rows} WHERE {is_among(table, column, relatives)}"
        entities = events.engine.value(f"SELECT COUNT(DISTINCT entity) FROM {offending}")
        records = sum(counts[concept] for concept in relatives)
        each = tuple(relative.in_words for relative in relatives.values())
        lines = [(*relative, counts[concept]) for concept, relative in relatives.items()]
        yield Finding(
            verdict,
            Text("The features read {each}.", each=each),
            _REMEDY,
            RebuildFeatures(),
            source=events.name,
            counts={"rows": records, "entities": entities, "concepts": len(relatives)},
            evidence=(Evidence("Concepts", headings, lines[:BREAKDOWN_ROWS]),),
            tables={"rows": partial(table.fetch, f"FROM {offending}")},
        )
    if unknown := counts.get(None, 0) + counts.get(UNMAPPED, 0):
        template = "{rows} {n:has|have} concept 0 or none, and could be anything."
        says = Text(template, rows=part_of(unknown, events.count, "record"), n=unknown)
        remedy = "Map those records, or leave them out of the features."
        yield _unchecked(events, unknown, says, remedy)


def _unchecked(events: Events, records: int, says: Text, remedy: str) -> Finding:
    counts = {"unchecked": records, "total": events.count}
    return Finding(Verdict.UNCHECKED, says, Text(remedy), source=events.name, counts=counts)


def _nearly_matching(events: Events, family: _Family) -> Iterator[Finding]:
    """I210 in the records and I21.0 in the hierarchy are probably one code."""
    table, column = events.table, events.columns["concept"]
    if column.kind is not Kind.TEXT:
        return
    related = {_bare(concept): concept for concept in family.kin}
    concept, rows = settle_id(table, column).text, _cohort_records(events)
    codes = events.engine.rows(f"SELECT {concept}, COUNT(*) FROM {rows} GROUP BY 1 ORDER BY 1")
    near = {c: n for c, n in codes if c and c not in family.kin and _bare(c) in related}
    if family.hierarchy:
        near = {code: near[code] for code in sorted(near.keys() - family.hierarchy.known(near))}
    if not near:
        return
    example, count = next(iter(near)), sum(near.values())
    template = "{n:record} {n:has|have} a concept that nearly matches a relative of the target, as {code} does {known}."
    says = Text(template, n=count, code=Name(example), known=Name(related[_bare(example)]))
    yield _unchecked(events, count, says, "Write the codes as the hierarchy does.")


def _bare(code: str) -> str:
    """A code without its vocabulary's prefix, its punctuation and its letter case."""
    return re.sub(r"^.*[/:]|[\W_]", "", code).casefold()


def _of_columns(family: _Family, coded: Mapping[Column, Coding]) -> Iterator[Finding]:
    relatives = family.describe(
        {c for one in coded.values() for c in one.concepts if c in family.kin}
    )
    rank = {concept: place for place, concept in enumerate(relatives)}
    for column, coding in coded.items():
        name = column.name
        if related := [concept for concept in coding.concepts if concept in relatives]:
            gravest = min(related, key=rank.__getitem__)
            what = relatives[gravest].in_words
            says = Text("{name} {how} {what}.", name=Name(name), how=coding.how, what=what)
            verdict = family.verdict(gravest) if coding.is_sure else Verdict.SUSPECT
            yield Finding(verdict, says, _REMEDY, DropColumns(name))
        elif coding.concepts == [UNMAPPED]:
            says = Text("{name} is for concept 0, which could be anything.", name=Name(name))
            remedy = Text("Leave it out, or map its records.")
            yield Finding(Verdict.UNCHECKED, says, remedy, columns=(name,))
