"""Tells a folder of images from a folder of tables, and lists its files."""

import glob
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from knowable.errors import InputError
from knowable.sources.files import is_table_file, matching_files

PILLOW = (".png", ".jpg", ".jpeg", ".jp2", ".tif", ".tiff", ".bmp", ".gif", ".webp", ".pgm", ".ppm")
NIBABEL = (".nii", ".nii.gz", ".mgz", ".mgh", ".img")
DICOM = (".dcm", ".dicom", ".ima")
NUMPY = (".npy",)
# These get a row too, so that their subjects are compared and their pixels are counted as unread.
NOT_DECODED = (".avif", ".czi", ".heic", ".mha", ".mhd", ".mnc", ".ndpi", ".npz", ".nrrd", ".svs")
_ENDINGS = (*PILLOW, *NIBABEL, *DICOM, *NUMPY, *NOT_DECODED)
# What operating systems and archivers leave behind, beside names that start with a dot.
_LITTER = {"__macosx", "thumbs.db", "desktop.ini", "@eadir", "dicomdir"}
# These often come one for each image, and so say nothing against a folder being one of images.
_SIDECARS = (".txt", ".json", ".tsv", ".tsv.gz")
# Beside tables, fewer pictures than this are figures.
_FEWEST_BESIDE_TABLES = 5

PARTICIPANTS = "participants.tsv"
LINKS_MARK = ".knowable-links"
"""The file by which a folder of links is known as ours, and so may be replaced."""


@dataclass(frozen=True)
class Listing:
    root: Path
    images: list[Path]
    others: list[Path]


def image_ending(name: str) -> str:
    """The ending by which a file is an image, or an empty string."""
    folded = name.lower()
    return next((ending for ending in _ENDINGS if folded.endswith(ending)), "")


def image_stem(name: str) -> str:
    """Without its ending, or the ~2 by which a folder of links tells files of one name apart."""
    return re.sub(r"~\d+$", "", name[: len(name) - len(image_ending(name))])


def as_text(name: str) -> str:
    """A file's name need not be valid in any encoding."""
    return name.encode(errors="backslashreplace").decode()


def list_sources(source: object) -> dict[str | None, Listing]:
    """The images of each side's source, or under None of the only one. Empty for a table."""
    sources = source if isinstance(source, Mapping) else {None: source}
    found = {side: _list_images(place) for side, place in sources.items()}
    listings = {side: listing for side, listing in found.items() if listing}
    if listings and (lacking := [side for side in found if side not in listings]):
        raise InputError(f"One side is a folder of images, but the source of {lacking[0]} is not.")
    return listings


def _list_images(source: object) -> Listing | None:
    if not isinstance(source, Path):
        return None
    if source.is_dir():
        root, files = source, list(_walk(source, ()))
    elif glob.has_magic(str(source)) and image_ending(source.name) and not source.exists():
        root = next(parent for parent in source.parents if parent.is_dir())
        files = [
            file
            for file in matching_files(source)
            if not any(map(_is_litter, file.relative_to(root).parts))
        ]
        files += [file for file in [root / PARTICIPANTS] if file.is_file()]
    else:
        return None
    images: list[Path] = []
    others: list[Path] = []
    for file in files:
        (images if _is_image(file) else others).append(file)
    tables = [file for file in others if is_table_file(file) and file.name != PARTICIPANTS]
    has_scans = any(image_ending(file.name) in (*NIBABEL, *DICOM) for file in images)
    if tables and len(images) < _FEWEST_BESIDE_TABLES and not has_scans:
        return None
    if not images or len(images) < sum(not file.name.endswith(_SIDECARS) for file in tables):
        return None
    return Listing(root, images, others)


def _walk(folder: Path, above: tuple[Path, ...]) -> Iterator[Path]:
    """Links are followed, unless they lead back up. A broken one is listed, as a file to be missed."""
    real = folder.resolve()
    if real in above:
        return
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    except OSError as error:
        where = "a folder inside the source" if above else folder
        raise InputError(f"Cannot read {where}: {error.strerror}.") from None
    for entry in entries:
        if _is_litter(entry.name):
            continue
        if entry.is_dir():
            yield from _walk(folder / entry.name, (*above, real))
        else:
            yield folder / entry.name


def _is_litter(name: str) -> bool:
    return name.startswith(".") or name.lower() in _LITTER


def _is_image(file: Path) -> bool:
    if image_ending(file.name):
        return True
    return not is_table_file(file) and _starts_like_dicom(file)


def _starts_like_dicom(file: Path) -> bool:
    """Scanners write DICOM with no ending, or under a UID. Old files lack the preamble too."""
    with suppress(OSError):
        if file.is_file():
            with file.open("rb") as content:
                start = content.read(132)
            # Without a preamble, the first element is of group 8 and has a low number.
            return start[128:] == b"DICM" or (start[:2], start[3:4]) == (b"\x08\x00", b"\x00")
    return False
