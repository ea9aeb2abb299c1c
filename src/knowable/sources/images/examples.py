"""Makes images the examples of a study, and fills in the roles that the study leaves open."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from knowable.findings import Name, Text
from knowable.sources.images.decoding import as_images, read_scans
from knowable.sources.images.table import LABEL, SITE, SPLIT, SUBJECT, ImageTable
from knowable.study import Study
from knowable.study.units import EntitySpec
from knowable.tables.images import ImageExamples
from knowable.tables.manifests import PATH
from knowable.tables.table import Table

_COLUMN_OF = {"split": SPLIT, "target": LABEL, "entity": SUBJECT, "site": SITE}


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
    files = [folder / (path or "") for path in paths]
    if table.reading.missing is None:
        table = replace(table, reading=table.reading.model_copy(update={"missing": ()}))
    return ImageTable(table, as_images(files, read_scans(files)), ("the manifest",))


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
    if "site" in inferred and not _has_several_throughout(table, SITE):
        del inferred["site"]
    notes = [*_describe(read, study, inferred), *table.notes]
    if "entity" in inferred:
        inferred["entity"] = EntitySpec(column=SUBJECT)
    # The model reads the pixels. A column is a feature only if the study says so.
    filled = spec.model_copy(update={**inferred, "features": spec.features or (), "ignore": ()})
    is_by_subject = filled.entity_columns == (SUBJECT,)
    namesakes = read.roles.namesakes if read.roles and is_by_subject else None
    return ImageStudy(
        study.model_copy(update={"examples": filled}).also_naming(_folder_of(read)),
        replace(table, notes=tuple(notes)),
        ImageExamples(read.images, table.column(PATH, PATH), frozenset(inferred), namesakes),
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


def _has_several_throughout(table: Table, name: str) -> bool:
    text = table.text(table.column(name, name))
    return bool(table.aggregate(f"COUNT(DISTINCT {text}) > 1 AND COUNT({text}) = COUNT(*)"))


def _describe(read: ImageTable, study: Study, inferred: dict[str, Any]) -> Iterator[Text]:
    """What was inferred, in counts and in our own words, since a report travels."""
    table, spec = read.table, study.examples

    def distinct(name: str) -> int:
        return int(table.aggregate(f"COUNT(DISTINCT {table.text(table.column(name, name))})"))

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
            "{n:subject} {n:was|were} inferred from {grounds}. If that is right, declare it with "
            "--entity subject, and an overlap is a violation. If not, give --entity path with an "
            "--entity-pattern."
        )
        yield Text(says, n=distinct(SUBJECT), grounds=read.grounds)
    elif not (spec.entity or spec.groups or table.find(SUBJECT)):
        yield Text(
            "No subject was found in the paths or headers, so subjects were not compared, and one "
            "may be on both sides. If the paths name them, give --entity path with an --entity-pattern."
        )
    if "entity" in inferred or spec.entity_columns == (SUBJECT,):
        yield from read.notes_on_subjects
    if unread := int((~read.images.is_read).sum()):
        yield Text("The pixels of {n:image} could not be read.", n=unread)
