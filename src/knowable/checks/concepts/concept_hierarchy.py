import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial

from knowable.checks.registry import Need, check
from knowable.checks.wording import BREAKDOWN_ROWS, named, part_of
from knowable.engines import Kind
from knowable.findings import (
    DropColumns,
    Evidence,
    Finding,
    Name,
    RebuildFeatures,
    Text,
    Value,
    Verdict,
    sentences,
)
from knowable.tables import Data
from knowable.tables.events import Events
from knowable.tables.hierarchy import Hierarchy, Kin, is_among
from knowable.tables.identifiers import settle_id

_TARGETS = Need(
    "target concepts, under [omop], [meds] or [hierarchy]", lambda data: data.study.target_concepts
)
_REMEDY = Text(
    "Leave the target and its descendants out of the features, and ask what each ancestor stands for."
)
_UNMAPPED, _ANALYSES = "0", 1000


@dataclass(frozen=True)
class _Family:
    """The targets, and the concepts below them (a positive distance) and above (a negative one)."""

    kin: Mapping[str, Kin]
    hierarchy: Hierarchy | None
    recurs: bool

    def gravity(self, concept: str) -> Verdict:
        return (
            Verdict.SUSPECT if self.recurs or self.kin[concept].distance < 0 else Verdict.VIOLATION
        )

    def described(self, concepts: Collection[str]) -> dict[str, tuple[Text, str, int, Text]]:
        """Each concept in words, with its relation, its distance and its target. The gravest come first."""
        names = (
            self.hierarchy.names({*concepts, *(self.kin[c].target for c in concepts)})
            if self.hierarchy
            else {}
        )

        def called(concept: str) -> Text:
            return Text(
                "{id} ({name})" if concept in names else "{id}", id=concept, name=names.get(concept)
            )

        order = sorted(
            concepts, key=lambda c: (self.kin[c].distance < 0, abs(self.kin[c].distance), c)
        )
        return {
            concept: (
                called(concept),
                _relation(kin.distance),
                abs(kin.distance),
                called(kin.target),
            )
            for concept, kin in ((concept, self.kin[concept]) for concept in order)
        }


@check(
    "concept-hierarchy",
    _TARGETS,
    family="concepts",
    leakage="features",
    precedence=50,
    judges_features=True,
)
def concept_hierarchy(data: Data) -> Iterator[Finding]:
    """A feature's concept is the target, a descendant of it, or an ancestor.

    "Concussion with loss of consciousness" is a concussion, so a model that is given one to predict
    the other predicts nothing. That is a violation, or a suspect if the outcome `recurs`. An
    ancestor, such as "injury of head", may hold the target, and is a suspect. The check reads the
    concepts of `used` sources, a column's declared `concept`, and concept ids in column names, with
    or without the three digits that OHDSI's FeatureExtraction adds.

    An absent or empty hierarchy is unchecked, and so are concept 0 and a code that matches but for
    its punctuation or prefix. Digits in a name count as a concept only if the vocabulary holds them. A
    hierarchy does not link a disease to its drug or its test.

    Leave the target and its descendants out of the features.
    """
    targets, hierarchy = data.study.target_concepts, data.sources.hierarchy
    kin = {target: Kin(target, 0) for target in targets}
    if hierarchy:
        above = {
            concept: replace(one, distance=-one.distance)
            for concept, one in hierarchy.above(targets).items()
        }
        kin = above | hierarchy.below(targets) | kin
        kin = hierarchy.mapped_to(kin) | kin
    family = _Family(kin, hierarchy, data.study.outcome.recurs)
    used = [
        data.events(name)
        for name, spec in data.study.events.items()
        if spec.role == "used" and spec.concept
    ]
    findings: list[Finding] = []
    compared = 0
    for events in used:
        counts = _concept_counts(events, family)
        known = sum(counts.values()) - counts.get(None, 0) - counts.get(_UNMAPPED, 0)
        findings += [_with_compared(one, known) for one in _of_records(events, family, counts)]
        findings += [_with_compared(one, known) for one in _nearly_matching(events, family)]
        compared += known
    coded = _coded_features(data, family)
    findings += [_with_compared(one, len(coded)) for one in _of_columns(data, family)]
    compared += len(coded)
    if lost := tuple(
        target for target in targets if not (hierarchy and hierarchy.linked([target]))
    ):
        lack = (
            "The hierarchy does not hold {lost},"
            if hierarchy
            else "The hierarchy is absent or empty,"
        )
        lack += " so only the targets themselves were looked for."
        findings.append(
            Finding(Verdict.UNCHECKED, Text(lack, lost=lost), Text("Supply the whole vocabulary."))
        )
    if findings:
        return iter(findings)
    if used or coded:
        says = sentences(
            Text("No feature's concept is the target, or above or below it."),
            _without_concepts(data, coded),
        )
        return iter([Finding(Verdict.CLEAR, says, counts={"compared": compared})])
    below = family.described(
        [concept for concept in kin if kin[concept].distance >= 0][: 10 * BREAKDOWN_ROWS]
    )
    says = Text(
        "No source is used, and no feature names a known concept. Keep these out of the features: {concepts}.",
        concepts=tuple(words for words, *_ in below.values()),
    )
    return iter([Finding(Verdict.SKIPPED, says)])


def _with_compared(finding: Finding, compared: int) -> Finding:
    return replace(finding, counts={"compared": compared, **finding.counts})


def _coded_features(data: Data, family: _Family) -> list[str]:
    """Those with a declared concept, or with one in their name that the vocabulary knows."""
    features = data.examples.features
    meant = {column.name: _concepts_of(data, column.name) for column in features}
    known = set(family.kin)
    if family.hierarchy:
        known |= family.hierarchy.known({concept for some in meant.values() for concept in some})
    return [
        name for name, concepts in meant.items() if _declared(data, name) or known & set(concepts)
    ]


def _without_concepts(data: Data, coded: Collection[str]) -> Text | None:
    features = named(column for column in data.examples.features if column.name not in coded)
    sources = tuple(
        Name(name)
        for name, spec in data.study.events.items()
        if spec.role == "used" and not spec.concept
    )
    if not (features or sources):
        return None
    return Text("Not compared, for want of a known concept: {names}.", names=(*sources, *features))


def _cohort_records(events: Events) -> str:
    owners = f"(SELECT DISTINCT {events.owner_columns}, entity FROM {events.each_example()})"
    return f"{events.records()} JOIN {owners} USING ({events.owner_columns})"


def _concept_counts(events: Events, family: _Family) -> dict[str | None, int]:
    """The cohort's records of each related concept. All unrelated ones are counted under ""."""
    table, column = events.table, events.columns["concept"]
    concept = settle_id(table, column).text
    apart = f"{concept} IS NULL OR {is_among(table, column, [*family.kin, _UNMAPPED])}"
    kinds = f"SELECT CASE WHEN {apart} THEN {concept} ELSE '' END AS kind FROM {_cohort_records(events)}"
    return dict(events.engine.rows(f"SELECT kind, COUNT(*) FROM ({kinds}) GROUP BY kind"))


def _of_records(
    events: Events, family: _Family, counts: Mapping[str | None, int]
) -> Iterator[Finding]:
    table, column, rows = events.table, events.columns["concept"], _cohort_records(events)
    described = family.described([one for one in counts if one and one != _UNMAPPED])
    for verdict in (Verdict.VIOLATION, Verdict.SUSPECT):
        if not (
            found := {c: words for c, words in described.items() if family.gravity(c) is verdict}
        ):
            continue
        own = f"{rows} WHERE {is_among(table, column, found)}"
        lines: list[list[Value]] = [[*words, counts[concept]] for concept, words in found.items()]
        yield Finding(
            verdict,
            Text(
                "The features read {each}.",
                each=tuple(_sentence(*words) for words in found.values()),
            ),
            _REMEDY,
            RebuildFeatures(),
            source=events.name,
            counts={
                "rows": sum(counts[concept] for concept in found),
                "entities": events.engine.value(f"SELECT COUNT(DISTINCT entity) FROM {own}"),
                "concepts": len(found),
            },
            evidence=(
                Evidence(
                    "Concepts",
                    ["concept", "relation", "levels", "target", "records"],
                    lines[:BREAKDOWN_ROWS],
                ),
            ),
            tables={"rows": partial(table.fetch, f"FROM {own}")},
        )
    if unknown := counts.get(None, 0) + counts.get(_UNMAPPED, 0):
        yield Finding(
            Verdict.UNCHECKED,
            Text(
                "{rows} {n:has|have} concept 0 or none, and could be anything.",
                rows=part_of(unknown, events.count, "record"),
                n=unknown,
            ),
            Text("Map those records, or leave them out of the features."),
            source=events.name,
            counts={"unchecked": unknown, "total": events.count},
        )


def _nearly_matching(events: Events, family: _Family) -> Iterator[Finding]:
    """I210 in the records and I21.0 in the hierarchy are probably one code."""
    table, column = events.table, events.columns["concept"]
    if column.kind is not Kind.TEXT:
        return
    related = {_bare(concept): concept for concept in family.kin}
    codes = events.engine.rows(
        f"SELECT {settle_id(table, column).text}, COUNT(*) FROM {_cohort_records(events)} GROUP BY 1 ORDER BY 1"
    )
    near = {
        code: n for code, n in codes if code and code not in family.kin and _bare(code) in related
    }
    if family.hierarchy:
        near = {code: near[code] for code in sorted(near.keys() - family.hierarchy.known(near))}
    if not near:
        return
    example, count = next(iter(near)), sum(near.values())
    says = Text(
        "{n:record} {n:has|have} a concept that nearly matches a relative of the target, as {code} does {known}.",
        n=count,
        code=Name(example),
        known=Name(related[_bare(example)]),
    )
    remedy = Text("Write the codes as the hierarchy does.")
    counts = {"unchecked": count, "total": events.count}
    yield Finding(Verdict.UNCHECKED, says, remedy, source=events.name, counts=counts)


def _bare(code: str) -> str:
    """A code without its vocabulary's prefix, its punctuation and its letter case."""
    return re.sub(r"^.*[/:]|[\W_]", "", code).casefold()


def _of_columns(data: Data, family: _Family) -> Iterator[Finding]:
    meant = {column.name: _concepts_of(data, column.name) for column in data.examples.features}
    related = {
        name: next((c for c in concepts if c in family.kin), None)
        for name, concepts in meant.items()
    }
    described = family.described({concept for concept in related.values() if concept})
    for name, concept in related.items():
        if concept:
            says = Text(
                "{name} is for {what}.", name=Name(name), what=_sentence(*described[concept])
            )
            yield Finding(family.gravity(concept), says, _REMEDY, DropColumns(name))
        elif meant[name] == [_UNMAPPED]:
            says = Text("{name} is for concept 0, which could be anything.", name=Name(name))
            yield Finding(
                Verdict.UNCHECKED, says, Text("Leave it out, or map its records."), columns=(name,)
            )


def _declared(data: Data, name: str) -> list[str]:
    """The concepts that the study gives a feature, itself or through its recipe."""
    spec = data.examples.bins.get(data.examples.table.column(name, "a feature"))
    if spec and spec.concept is not None:
        return [str(spec.concept)]
    if spec and spec.from_ and (key := data.study.events[spec.from_].concept) in spec.where:
        chosen = spec.where[str(key)]
        return list(map(str, chosen)) if isinstance(chosen, tuple) else []
    return []


def _concepts_of(data: Data, name: str) -> list[str]:
    """The concepts that a feature may stand for."""
    if declared := _declared(data, name):
        return declared
    if re.fullmatch(r"(?i)(concept|condition|drug|procedure|measurement|observation)_0", name):
        return [_UNMAPPED]
    # The 1825 of `n_labs_1825d` is a length of time.
    numbers = re.findall(r"(?i)(?<!\d)\d{4,}(?!\d|_?(?:d|days?|h|hours?|min)(?![a-z]))", name)
    codes = [name, *(name[mark.end() :] for mark in re.finditer("[_ ]", name))] * (
        "/" in name or not data.study.omop
    )
    return [
        *numbers,
        *(str(int(number) // _ANALYSES) for number in numbers if len(number) >= 7),
        *codes,
    ]


def _relation(distance: int) -> str:
    return "descendant" if distance > 0 else "ancestor" if distance else "target"


def _sentence(concept: Text, relation: str, distance: int, target: Text) -> Text:
    says = (
        "{concept}, a descendant {n:level} below {target}"
        if relation == "descendant"
        else "{concept}, an ancestor {n:level} above {target}"
    )
    return Text(
        says if distance else "{concept}, the target itself",
        concept=concept,
        n=distance,
        target=target,
    )
