"""A folder of images as a table with one row an image."""

import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path

import pyarrow as pa

from knowable.engines import literal
from knowable.engines.connections import Connections
from knowable.errors import InputError
from knowable.findings import Text
from knowable.sources.files import is_table_file
from knowable.sources.images import headers as dicom
from knowable.sources.images.decoding import Header, Scan, as_images, read_scans
from knowable.sources.images.layout import Folders, Names
from knowable.sources.images.listing import PARTICIPANTS, Listing, as_text, image_stem
from knowable.sources.images.masks import are_masks
from knowable.sources.images.participants import participants_columns
from knowable.sources.images.sides import take_sides
from knowable.sources.images.subjects import Roles, find_roles
from knowable.study import Reading
from knowable.tables.images import Images
from knowable.tables.manifests import CHECKSUM, PATH
from knowable.tables.table import Table

SPLIT, LABEL, SUBJECT = "split", "label", "subject"
VISIT, SITE, SCANNER = "visit", "site", "scanner"
# Volumes come many to a folder, and arrays of a whole side alone or nearly so.
_MOST_STACKS_IN_A_FOLDER = 3
_STACKS = (
    "{n:array} {n:seems|seem} to hold many examples and not one image, so {n:its|their} pixels were "
    "not compared. Save each picture as a file, or load the arrays and call knowable.audit(X, y=y)."
)
_UNKNOWN_SIDES = (
    "The side of {n:image} is unknown, since no folder above {n:it|them} has a name such as train, val "
    "or test. Give the training folder as the source, and the held-out one with --test. If the "
    "folders are no split, give --ignore split."
)


@dataclass(frozen=True, eq=False)
class ImageTable:
    table: Table
    images: Images
    grounds: tuple[str, ...]
    """What its subjects were taken from."""
    notes_on_subjects: tuple[Text, ...] = ()
    """They matter only while the study goes by those subjects."""
    roles: Roles | None = None


@dataclass(frozen=True)
class _File:
    file: Path
    parts: Folders
    """Its folders below the source, and then its stem."""
    side: str | None
    """Set where each side is a source of its own."""


def read_folders(
    connections: Connections, listings: Mapping[str | None, Listing], reading: Reading
) -> ImageTable:
    label = " and ".join(dict.fromkeys(str(listing.root) for listing in listings.values()))
    listed = [
        _File(file, _parts(file, listing.root), side)
        for side, listing in listings.items()
        for file in listing.images
    ]
    is_mask = are_masks([one.parts for one in listed], [one.file for one in listed])
    unmasked = [one for one, mask in zip(listed, is_mask, strict=True) if not mask]
    scans = read_scans([one.file for one in unmasked])
    is_image = [not dicom.is_no_image(scan.header) for scan in scans]
    files, scans = list(compress(unmasked, is_image)), list(compress(scans, is_image))
    if not files:
        raise InputError(f"{label} holds DICOM files, but none of them is an image.")
    images = as_images([one.file for one in files], scans)
    headers = [scan.header for scan in scans]
    sides, folders = take_sides([one.parts for one in files])
    if None not in listings:
        sides = [one.side for one in files]
    roles = find_roles(folders, [one.parts[-1] for one in files], sides, headers, images)
    if stacks := _stacks(files, scans, roles.subjects):
        scans = [Scan() if row in stacks else scan for row, scan in enumerate(scans)]
        images = as_images(images.files, scans)
    lacks_sides = None in sides and (any(sides) or roles.may_have_sides)
    others = [file for listing in listings.values() for file in listing.others]
    columns = _columns(_paths(files, listings), sides, roles, headers)
    for name, cells in participants_columns(connections, others, roles.subjects).items():
        if not any(columns.get(name, ())):
            columns[name] = cells
    columns[CHECKSUM] = list(images.checksums)
    # A column of no sides at all keeps a split that was not understood from passing for none.
    kept = {CHECKSUM, SPLIT} if lacks_sides else {CHECKSUM}
    columns = {name: cells for name, cells in columns.items() if name in kept or any(cells)}
    table = _attach(connections, label, columns, reading, list(listings))
    notes = list(_left_out(len(listed) - len(files), others))
    if stacks:
        notes.append(Text(_STACKS, n=len(stacks)))
    if lacks_sides:
        notes.append(Text(_UNKNOWN_SIDES, n=sides.count(None)))
    table = replace(table, notes=tuple(notes))
    return ImageTable(table, images, tuple(roles.grounds), tuple(roles.notes), roles)


def _stacks(files: Sequence[_File], scans: Sequence[Scan], subjects: Names) -> set[int]:
    """The rows that hold many examples each. As one picture, they would hide every copy."""
    in_folder = Counter(one.file.parent for one in files)
    return {
        row
        for row, (one, scan) in enumerate(zip(files, scans, strict=True))
        if scan.is_array_of_many
        and not subjects[row]
        and (scan.has_unrelated_planes or in_folder[one.file.parent] <= _MOST_STACKS_IN_A_FOLDER)
    }


def _parts(file: Path, root: Path) -> Folders:
    *folders, name = map(as_text, file.parts[len(root.parts) :])
    return (*folders, image_stem(name))


def _paths(files: Sequence[_File], listings: Mapping[str | None, Listing]) -> Names:
    """From the folder, or from the one above where each side has its own."""
    roots = {side: Path(os.path.abspath(one.root)) for side, one in listings.items()}  # noqa: PTH100
    top = os.path.commonpath(list(roots.values()))
    starts = {side: root.relative_to(top).parts for side, root in roots.items()}
    return ["/".join((*starts[one.side], *one.parts[:-1], as_text(one.file.name))) for one in files]


def _columns(
    paths: Names, sides: Names, roles: Roles, headers: Sequence[Header]
) -> dict[str, Names]:
    makers, models = (
        dicom.values(headers, tag) for tag in ("Manufacturer", "ManufacturerModelName")
    )
    scanners = [" ".join(filter(None, pair)) or None for pair in zip(makers, models, strict=True)]
    return {
        PATH: paths,
        SPLIT: sides,
        LABEL: roles.classes,
        SUBJECT: roles.subjects,
        VISIT: roles.visits,
        SITE: roles.sites,
        SCANNER: scanners,
    }


def _attach(
    connections: Connections,
    label: str,
    columns: Mapping[str, Names],
    reading: Reading,
    sources: Sequence[str | None],
) -> Table:
    """Sides that are separate sources get no column."""
    engine = connections.local
    cells = {name: pa.array(own, pa.string()) for name, own in columns.items()}
    # A class may well be called `None` or `NA`.
    if reading.missing is None:
        reading = reading.model_copy(update={"missing": ()})
    if None in sources:
        return Table.of(engine, label, engine.attach_arrow(pa.table(cells)), reading)
    cells[SPLIT] = cells.pop(SPLIT)
    relation = engine.attach_arrow(pa.table(cells))
    *shown, side = relation.columns
    cases = " ".join(f"WHEN {literal(str(name))} THEN {at}" for at, name in enumerate(sources))
    sql = engine.keep(f"SELECT *, CASE {side.sql} {cases} END AS part FROM {relation.sql}")
    return Table(engine, label, sql, tuple(shown), reading, side_of_file=side.sql)


def _left_out(annotations: int, others: Sequence[Path]) -> Iterator[Text]:
    if annotations:
        says = "{n:file} {n:is|are} masks, label maps or other annotations, and no examples."
        yield Text(says, n=annotations)
    # The header of an Analyze image was read with it.
    rest = [file for file in others if file.name != PARTICIPANTS and file.suffix != ".hdr"]
    if rest:
        says = "{n:other file} in the folder {n:is|are} no image, and {n:was|were} not read."
        if any(map(is_table_file, rest)):
            says += " If a table there gives the images' subjects or sides, audit that table."
        yield Text(says, n=len(rest))
