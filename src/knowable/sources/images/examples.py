"""Makes images the examples of a study, and fills in the roles that the study leaves open."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from knowable.findings import Identifier, Name, Text
from knowable.sources.images.decoding import as_images, read_scans
from knowable.sources.images.layout import Names
from knowable.sources.images.namings import named_subject
from knowable.sources.images.readings import readings_of
from knowable.sources.images.table import LABEL, SITE, SPLIT, SUBJECT, VISIT, ImageTable
from knowable.study import Claim, Study
from knowable.study.units import EntitySpec
from knowable.tables.images import Doubts, ImageExamples
from knowable.tables.manifests import PATH
from knowable.tables.table import Table

_COLUMN_OF = {"split": SPLIT, "target": LABEL, "entity": SUBJECT, "site": SITE}
# DICOM names a study or a series in this way, and seldom a patient.
_UID = re.compile(r"\d+(?:\.\d+){2,}")
# Neighbours in the order of names show best whether they are visits of one subject.
_SUBJECTS_SHOWN = 2


@dataclass(frozen=True, eq=False)
class ImageStudy:
    study: Study
    table: Table
    examples: ImageExamples


def read_manifest(table: Table, study: Study) -> ImageTable:
    """Its paths start from its own folder, or from `duplicates.folder`."""
    column = table.column(PATH, "the images' paths")
    folder = study.duplicates.folder or (table.files[0].parent if table.files else Path())
    paths = table.engine.arrow(f"SELECT {column.sql} FROM {table.in_order}")[0].to_pylist()
    files = [folder / _as_on_disk(path or "") for path in paths]
    if table.reading.missing is None:
        table = replace(table, reading=table.reading.model_copy(update={"missing": ()}))
    return ImageTable(table, as_images(files, read_scans(files)), ("the manifest",))


def _as_on_disk(path: str) -> str:
    """A manifest spells out the bytes of a name that are not valid in any encoding."""
    return re.sub(r"\\u(dc[89a-f][0-9a-f])", lambda match: chr(int(match[1], 16)), path)


def as_examples(read: ImageTable, study: Study) -> ImageStudy:
    spec, table = study.examples, read.table
    taken = {table.find(name) for name in (*spec.role_columns, *spec.ignore)}
    inferred: dict[str, Any] = {
        key: name
        for key, name in _COLUMN_OF.items()
        if getattr(spec, key) is None and table.find(name) not in (None, *taken)
    }
    if table.side_of_file:
        inferred.pop("split", None)
    sites = _cells(table, SITE)
    # Unless the claim asks for the sites, a few images without one should not leave the split unchecked.
    lack_sites = None in sites and any(sites) and study.claim is not Claim.NEW_SITES
    if "site" in inferred and (lack_sites or len({*sites} - {None}) < 2):
        del inferred["site"]
    notes = [*_describe(read, study, inferred), *table.notes]
    if lack_sites and not spec.site:
        says = "The site of {n:image} is unknown, so the sites count only with --site site."
        notes.append(Text(says, n=sites.count(None)))
    if "entity" in inferred:
        inferred["entity"] = EntitySpec(column=SUBJECT)
    # The model reads the pixels. A column is a feature only if the study says so.
    filled = spec.model_copy(update={**inferred, "features": spec.features or (), "ignore": ()})
    doubts = _doubts(read, is_by_subject=filled.entity_columns == (SUBJECT,))
    return ImageStudy(
        study.model_copy(update={"examples": filled}).also_naming(_folder_of(read)),
        replace(table, notes=tuple(notes)),
        ImageExamples(read.images, table.column(PATH, PATH), frozenset(inferred), doubts),
    )


def _folder_of(read: ImageTable) -> list[Path]:
    """A manifest's images are inputs too. A folder that also holds the manifest is not theirs alone."""
    if not read.table.files:
        return []
    folders = {file.parent for file in read.images.files}
    top = Path(os.path.commonpath([folder.resolve() for folder in folders]))
    if read.table.files[0].resolve().is_relative_to(top):
        return list(read.images.files)
    return [top]


def _cells(table: Table, name: str) -> Names:
    if not (column := table.find(name)):
        return [None] * table.count
    query = f"SELECT {table.text(column, category=True)} FROM {table.in_order}"
    return list(table.engine.arrow(query)[0].to_pylist())


def _doubts(read: ImageTable, *, is_by_subject: bool) -> Doubts:
    """What was guessed of the subjects matters only while the study goes by them."""
    paths, subjects, classes, visits = (
        _cells(read.table, name) for name in (PATH, SUBJECT, LABEL, VISIT)
    )
    if not is_by_subject:
        return Doubts(readings=readings_of(paths, [None] * len(paths), classes, are_guessed=False))
    # A manifest does not say where its subjects came from, so their names must.
    are_guessed = read.roles.are_guessed if read.roles else not all(map(_is_sure, {*subjects}))
    readings = readings_of(paths, subjects, classes, are_guessed=are_guessed)
    only_studies = sum(
        bool(subject and _UID.fullmatch(subject)) and visit in (None, subject)
        for subject, visit in zip(subjects, visits, strict=True)
    )
    if not read.roles:
        return Doubts(are_guessed, only_studies=only_studies, readings=readings)
    readings = (*read.roles.readings, *readings)
    return Doubts(are_guessed, read.roles.may_be_classes, only_studies, readings)


def _is_sure(subject: str | None) -> bool:
    named = named_subject(subject or "")
    return not subject or bool(named and named[0].is_sure)


def _describe(read: ImageTable, study: Study, inferred: dict[str, Any]) -> Iterator[Text]:
    """What was inferred, in counts and in our own words, since a report travels."""
    table, spec = read.table, study.examples

    says = "Each of {n:row} is an image, with the columns {names}."
    yield Text(says, n=table.count, names=tuple(Name(column.name) for column in table.columns))
    if roles := tuple(
        Text("{name} as the {key}", name=Name(name), key=key)
        for key, name in inferred.items()
        if key != "entity"
    ):
        yield Text("The study was taken to have {roles}.", roles=roles)
    if "entity" in inferred:
        says = (
            "{n:subject} {n:was|were} inferred from {grounds}, such as {some}. If that is right, declare "
            "it with --entity subject, and an overlap is a violation. If not, give --entity path with "
            "an --entity-pattern."
        )
        if not (spec.target or table.find(LABEL)):
            says += " If they are the classes, give --target subject."
        subjects = sorted(filter(None, {*_cells(table, SUBJECT)}))
        some = tuple(map(Identifier, subjects[:_SUBJECTS_SHOWN]))
        yield Text(says, n=len(subjects), grounds=read.grounds, some=some)
    elif not (spec.entity or spec.groups or table.find(SUBJECT)):
        yield Text(
            "No subject was found in the paths or headers, so subjects were not compared, and one "
            "may be on both sides. If the paths name them, give --entity path with an --entity-pattern."
        )
    if "entity" in inferred or spec.entity_columns == (SUBJECT,) or not table.find(SUBJECT):
        yield from read.notes_on_subjects
    if "target" in inferred and not (spec.split or table.side_of_file or table.find(SPLIT)):
        yield Text(
            "No folder is named like a side of a split. If those that were taken for classes are "
            "sides, give the training folder as the source, and the held-out one with --test."
        )
    if unread := int((~read.images.is_read).sum()):
        yield Text("The pixels of {n:image} could not be read.", n=unread)
