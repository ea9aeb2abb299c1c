"""Which concepts each feature stands for: by what it reads, by its declaration, or by its name."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from knowable.engines import Column
from knowable.study.recipes import Codes, Condition
from knowable.tables import Data
from knowable.tables.identifiers import settle_id

from .concept_names import namings
from .covariate_ids import FEWEST_DIGITS, readings, unhashed

# OMOP gives this concept to a record whose code could not be mapped.
UNMAPPED = "0"
_NAMES_UNMAPPED = re.compile(r"(?i)(concept|condition|drug|procedure|measurement|observation)_0")
# The 1825 of `n_labs_1825d` is a length of time.
_NUMBER = re.compile(
    rf"(?i)(?<![0-9])[0-9]{{{FEWEST_DIGITS},}}(?![0-9]|_?(?:d|days?|h|hours?|min)(?![a-z]))"
)


@dataclass(frozen=True)
class Coding:
    concepts: list[str]
    how: str = "is for"
    """Completes "The feature ... this concept"."""
    is_sure: bool = True


def coded_features(data: Data, related: Collection[str]) -> dict[Column, Coding]:
    """The features whose concepts are known. `related` are the targets and their relatives."""
    features = data.examples.features
    coded = {
        column: Coding(codes, "reads")
        for column, codes in _codes_read(data, related).items()
        if codes
    }
    for column in features:
        # Looking it up by name refuses a name that two columns share.
        spec = data.examples.bins.get(data.examples.table.column(column.name, "a feature"))
        if spec and spec.concept is not None:
            coded[column] = Coding([str(spec.concept)])
    coded |= _by_code_in_name(data, [c for c in features if c not in coded], related)
    coded |= _by_concept_name(data, [c for c in features if c not in coded], related)
    return {column: coded[column] for column in features if column in coded}


def _codes_read(data: Data, related: Collection[str]) -> dict[Column, list[str]]:
    """For each feature, the codes of the records that it is declared or recognised to read."""
    if not any(spec.role == "history" and spec.concept for spec in data.study.events.values()):
        return _codes_of_recipes(data)
    from knowable.checks.timing.late_feature.concepts import concepts_read

    return concepts_read(data, related) | _codes_of_recipes(data)


def _codes_of_recipes(data: Data) -> dict[Column, list[str]]:
    """A sum reads the codes of all its terms."""
    codes: dict[Column, list[str]] = {}
    sets_by_source: dict[str, list[tuple[Column, Condition]]] = {}
    for column in data.examples.features:
        entry = data.examples.bins.get(column)
        for spec in (entry, *entry.terms.values()) if entry else ():
            if not (spec.from_ and data.study.events[spec.from_].concept):
                continue
            events = data.events(spec.from_)
            for name, condition in spec.where.items():
                if events.table.find(name) != events.columns["concept"]:
                    continue
                if isinstance(condition, tuple):
                    codes.setdefault(column, []).extend(map(str, condition))
                elif isinstance(condition, Codes):
                    sets_by_source.setdefault(spec.from_, []).append((column, condition))
    for source, sets in sets_by_source.items():
        for column, members in _members(data, source, sets):
            codes.setdefault(column, []).extend(members)
    return {column: list(dict.fromkeys(listed)) for column, listed in codes.items()}


def _members(
    data: Data, source: str, sets: list[tuple[Column, Condition]]
) -> list[tuple[Column, list[str]]]:
    """Those of the source's codes that are in each set."""
    from knowable.tables.recipes import RECIPES_AT_ONCE

    events = data.events(source)
    table, concept = events.table, events.columns["concept"]
    tests = [
        (column, events.where({concept.name: condition}, f"columns.{column.name}.where"))
        for column, condition in sets
    ]
    distinct = list(dict.fromkeys(test for _, test in tests))
    codes = events.engine.keep(f"SELECT DISTINCT {concept.sql} FROM {table.sql}")
    members: dict[str, list[str]] = {}
    for start in range(0, len(distinct), RECIPES_AT_ONCE):
        some = distinct[start : start + RECIPES_AT_ONCE]
        rows = events.engine.rows(f"""
            SELECT {settle_id(table, concept).text}, {", ".join(some)} FROM {codes}
            WHERE {" OR ".join(some)} ORDER BY 1""")
        for place, test in enumerate(some, 1):
            members[test] = [row[0] for row in rows if row[0] and row[place]]
    return [(column, members[test]) for column, test in tests]


def _by_code_in_name(
    data: Data, columns: Collection[Column], related: Collection[str]
) -> dict[Column, Coding]:
    """A part of a name counts as a concept only if the vocabulary holds it."""
    numbers = {column: _NUMBER.findall(column.name) for column in columns}
    spelled = {column: [*numbers[column], *_endings(data, column.name)] for column in columns}
    covariates = {number: readings(number) for found in numbers.values() for number in found}
    hashed = unhashed(data, covariates)
    candidates = {code for codes in (*spelled.values(), *covariates.values()) for code in codes}
    known = {code for code in candidates if code in related}
    if hierarchy := data.sources.hierarchy:
        known |= hierarchy.known(candidates - known)
    coded = {}
    for column in columns:
        concepts = [code for code in spelled[column] if code in known]
        for number in numbers[column]:
            concepts += hashed.get(number) or _first_known(covariates[number], known)
        if _NAMES_UNMAPPED.fullmatch(column.name):
            concepts = [UNMAPPED]
        if concepts:
            coded[column] = Coding(concepts)
    return coded


def _endings(data: Data, name: str) -> list[str]:
    """A code that is not a number may be the whole name, or follow any prefix."""
    if data.study.omop and "/" not in name:
        return []
    return [name, *(name[mark.end() :] for mark in re.finditer("[_ ]", name))]


def _first_known(concepts: Iterable[str], known: Collection[str]) -> list[str]:
    return [concept for concept in concepts if concept in known][:1]


def _by_concept_name(
    data: Data, columns: Collection[Column], related: Collection[str]
) -> dict[Column, Coding]:
    if not (hierarchy := data.sources.hierarchy):
        return {}
    spans = {column: namings(column.name) for column in columns}
    concepts = hierarchy.named({naming.key for found in spans.values() for naming in found})
    # A vocabulary has many namesakes outside its hierarchy, and nothing can be said of those.
    others = {one for found in concepts.values() for one in found if one not in related}
    unplaced = others - hierarchy.linked(others)
    coded = {}
    for column in columns:
        # The longest name is meant: `fracture_of_hip_prior` is not for a fracture of any kind.
        if not (naming := next((one for one in spans[column] if one.key in concepts), None)):
            continue
        if placed := [one for one in concepts[naming.key] if one not in unplaced]:
            coded[column] = Coding(placed, "is named after", naming.is_whole)
    return coded
