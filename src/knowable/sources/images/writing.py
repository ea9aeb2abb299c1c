"""Writes a table of images as a manifest, or as folders of links. No image is copied or changed."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow as pa

from knowable.errors import InputError
from knowable.output import IsInput, refuse_input
from knowable.sources.images.listing import LINKS_MARK, as_text, image_ending
from knowable.sources.images.sides import take_sides
from knowable.sources.images.table import SUBJECT
from knowable.sources.inputs import Inputs
from knowable.sources.writing import write_table
from knowable.tables import Data
from knowable.tables.in_memory import whole_target
from knowable.tables.manifests import CHECKSUM, PATH


@dataclass(frozen=True, eq=False)
class Manifest:
    data: Data
    rows: pa.Table
    """With the examples' columns, and any that were added or changed."""
    positions: Sequence[int]
    """Of those rows among the examples."""

    @cached_property
    def files(self) -> list[Path]:
        """Not resolved, since a link's name says more than that of a file in a store."""
        assert self.data.sources.image_examples
        files = self.data.sources.image_examples.images.files
        folders = {folder: folder.resolve() for folder in {file.parent for file in files}}
        return [folders[files[at].parent] / files[at].name for at in self.positions]

    def table(self, start: Path | None = None) -> pa.Table:
        """With paths from the folder `start`, or else absolute ones."""
        files = self.files
        if start:
            files = _from(start, files)
        paths = [as_text(file.as_posix()) for file in files]
        rows = _with_column(self.rows, PATH, pa.array(paths, pa.string()))
        if not has_pattern_on_path(self.data):
            return rows
        # The pattern was written for the old paths.
        query = f"SELECT entity FROM {self.data.examples.core} ORDER BY row_no"
        subjects = self.data.engine.arrow(query)[0].take(pa.array(self.positions, pa.int64()))
        return _with_column(rows, SUBJECT, subjects)

    def write(self, path: Path, is_input: IsInput) -> None:
        if not any(map(os.path.lexists, self.files)):
            self._refuse_missing_files()
        write_table(self.table(path.parent), path, is_input)

    def link(self, folder: Path, split: str | None, is_input: IsInput) -> None:
        """As `side/class/`, with any further folders that the image was in."""
        _check_links_folder(folder, is_input, self.files)
        self._refuse_missing_files()
        target = folder.resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        places = [target / place for place in self._places(split)]
        with TemporaryDirectory(prefix=".knowable-", dir=target.parent) as scratch:
            draft = Path(scratch, "new")
            draft.mkdir()
            (draft / LINKS_MARK).touch()
            for file, place in zip(self.files, places, strict=True):
                link = draft / place.relative_to(target)
                link.parent.mkdir(parents=True, exist_ok=True)
                original = Path(os.path.relpath(file, place.parent))
                link.symlink_to(original)
                # An Analyze image is two files.
                if file.suffix == ".img":
                    link.with_suffix(".hdr").symlink_to(original.with_suffix(".hdr"))
            if target.exists():
                target.rename(Path(scratch, "old"))
            draft.rename(target)

    def _refuse_missing_files(self) -> None:
        if not all(map(os.path.lexists, self.files)):
            raise InputError(
                "The manifest names files that do not exist. Its paths start from its own folder, so "
                "move it back, or give the folder that they start from as duplicates.folder."
            )

    def _places(self, split: str | None) -> list[Path]:
        sides = self.rows[split].to_pylist() if split else [None] * len(self.positions)
        labels = self._classes()
        files = self.files
        top = len(Path(os.path.commonpath([file.parent for file in files])).parts)
        below = take_sides([(*file.parts[top:-1], file.stem) for file in files])[1]
        taken: Counter[str] = Counter()
        places = []
        for file, side, label, folders in zip(files, sides, labels, below, strict=True):
            above = [_side_folder(side), label and _as_folder(label)]
            folder = Path(*filter(None, above), *(name for name in folders if name != label))
            ending = image_ending(file.name)
            cut = len(file.name) - len(ending)
            place = folder / file.name
            # Letter case is no difference on every file system.
            while taken[key := str(place).casefold()]:
                taken[key] += 1
                place = folder / f"{file.name[:cut]}~{taken[key]}{file.name[cut:]}"
            taken[key] = 1
            places.append(place)
        return places

    def _classes(self) -> list[str | None]:
        examples = self.data.examples
        if len(examples.outcome_columns) != 1 or not whole_target(self.data).has_classes:
            return [None] * len(self.positions)
        text = examples.table.text(examples.targets[0], category=True)
        labels = examples.engine.arrow(f"SELECT {text} FROM {examples.table.in_order}")[0]
        return [labels[at].as_py() or "unlabelled" for at in self.positions]


def save_split(data: Data, rows: pa.Table, column: str, output: Path | None) -> pa.Table:
    """Write every example with its side in `column`. Gives the rows with absolute paths."""
    assert data.sources.image_examples
    if data.sources.is_inferred("entity") and data.sources.image_examples.doubts.may_be_classes:
        raise InputError(
            "What was taken for the subjects may be the classes, and a split by them would hold out "
            "whole classes. Say which they are, with --entity subject or --target subject."
        )
    manifest = Manifest(data, rows, range(len(rows)))
    if output and (output.is_dir() or not output.suffix):
        manifest.link(output, column, Inputs(data.study))
    elif output:
        manifest.write(output, Inputs(data.study))
    return manifest.table()


def has_pattern_on_path(data: Data) -> bool:
    """Whether the study picks its entity out of the paths. A manifest then has it as `subject`."""
    entity, table = data.study.examples.entity, data.examples.table
    return bool(entity and entity.pattern and table.find(entity.columns[0]) == table.find(PATH))


def _check_links_folder(folder: Path, is_input: IsInput, images: Sequence[Path]) -> None:
    """The folder must be new or empty, or hold nothing but links that we made."""
    refuse_input(folder, is_input)
    if not folder.exists():
        return
    real = folder.resolve()
    if any(file.is_relative_to(real) for file in images):
        raise InputError(f"{folder} holds this study's images. Choose another place to write.")
    if not folder.is_dir():
        raise InputError(f"{folder} is a file. Name a folder for the links.")
    own = (
        entry.is_symlink() or entry.is_dir() or entry.name == LINKS_MARK
        for entry in folder.rglob("*")
    )
    if any(folder.iterdir()) and not ((folder / LINKS_MARK).exists() and all(own)):
        raise InputError(f"{folder} holds more than an earlier split's links. Name a new folder.")


def _from(start: Path, files: Sequence[Path]) -> list[Path]:
    real = start.resolve()
    folders = {one: Path(os.path.relpath(one, real)) for one in {file.parent for file in files}}
    return [folders[file.parent] / file.name for file in files]


def _with_column(rows: pa.Table, name: str, cells: pa.Array | pa.ChunkedArray) -> pa.Table:
    if name in rows.column_names:
        return rows.set_column(rows.column_names.index(name), name, cells)
    return rows.add_column(rows.column_names.index(CHECKSUM), name, cells)


def _side_folder(side: object) -> str | None:
    if side is None:
        return None
    return f"fold{side}" if str(side).isdigit() else _as_folder(str(side))


def _as_folder(value: str) -> str:
    """A cell's value cannot lead out of the folder, nor hide."""
    return re.sub(r'[\\/:*?"<>|\x00-\x1f]|^\.', "_", value)
