"""Where a repaired study goes: into a folder, or into frames."""

import re
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from knowable.errors import InputError
from knowable.output import refuse_input, replacing
from knowable.sources.copies import OF_THE_OLD_FILE, Copy
from knowable.sources.files.unpacking import OPENERS
from knowable.sources.images.listing import LINKS_MARK
from knowable.sources.inputs import Inputs
from knowable.study import Study, as_study
from knowable.study.warehouses import Warehouse
from knowable.study.writing import to_toml

if TYPE_CHECKING:
    from knowable.sources.images.writing import Manifest

_HEADING = "# Written by knowable repair.\n"

_OUR_FILES = ("study.toml", "examples.*", "set-aside*", "source-*")
_SET_ASIDE = re.compile(
    r"set-aside(-\d)?\.(csv|tsv|xlsx|parquet|arrow|feather|\w*json\w*|sqlite3?|db3?|dta|z?sav)(\.gz)?"
)


class Destination:
    """Keeps the tables as frames, and writes nothing."""

    def __init__(self) -> None:
        self.written: dict[Path, None] = {}

    def store(self, name: str, copy: Copy, frame: Any = None) -> dict[str, Any]:
        """The keys of a study that read the copy. `frame` is the same, as the user's own frame."""
        return copy.in_memory(frame)

    def store_file(self, name: str, file: Path) -> Path:
        return file

    def store_images(self, manifest: "Manifest", split: str | None) -> dict[str, Any]:
        """The keys of a study that read the manifest."""
        return {**OF_THE_OLD_FILE, "source": manifest.table()}

    def finish(self, study: Study, remarks: Mapping[str, str]) -> Study:
        """The study as it will be read."""
        return study


class Folder(Destination):
    def __init__(self, folder: Path, study: Study, *, links: bool = False) -> None:
        """With `links`, images are also laid out in folders of links."""
        super().__init__()
        # An earlier repair's links would pass for this one's.
        links = links or (folder / "images" / LINKS_MARK).exists()
        self._links = folder / "images" if links else None
        self._folder, self._is_input = folder, Inputs(study)
        self._file = folder / "study.toml"
        if folder.exists() and not folder.is_dir():
            raise InputError(f"{folder} is a file. Name a folder for the repaired study.")
        specs = filter(None, (*study.events.values(), study.serving, study.hierarchy))
        for place in (*(spec.source for spec in specs), *(study.omop.places if study.omop else ())):
            if isinstance(place, Warehouse) and not place.url:
                raise InputError("A study file cannot hold a live connection. Give a url instead.")
        self._earlier = [file for pattern in _OUR_FILES for file in sorted(folder.glob(pattern))]
        for file in (self._file, *self._earlier):
            refuse_input(file, self._is_input)
        is_ours = self._file.is_file() and self._file.read_bytes().startswith(
            _HEADING.strip().encode()
        )
        if self._earlier and not is_ours:
            raise InputError(
                f"{self._earlier[0]} exists, and is no earlier repair. Name another folder."
            )

    def store(self, name: str, copy: Copy, frame: Any = None) -> dict[str, Any]:
        keys = copy.write(self._stem(name), self._is_input)
        self.written[keys["source"]] = None
        return keys

    def store_file(self, name: str, file: Path) -> Path:
        # A compressed file keeps both of its endings.
        endings = file.suffixes[-2:] if file.suffix.lower() in OPENERS else [file.suffix]
        path = self._folder / "".join([name, *endings])
        with replacing(path, self._is_input) as draft:
            shutil.copyfile(file, draft)
        self.written[path] = None
        return path

    def store_images(self, manifest: "Manifest", split: str | None) -> dict[str, Any]:
        path = self._folder / "examples.csv"
        if self._links:
            manifest.link(self._links, split, self._is_input)
            self.written[self._links] = None
        manifest.write(path, self._is_input)
        self.written[path] = None
        return {**OF_THE_OLD_FILE, "source": path}

    def finish(self, study: Study, remarks: Mapping[str, str]) -> Study:
        with replacing(self._file, self._is_input) as draft:
            draft.write_text(_HEADING + to_toml(study, self._folder, remarks), encoding="utf-8")
        self.written[self._file] = None
        # An earlier repair's list of rows would pass for this one's.
        for file in self._earlier:
            if _SET_ASIDE.fullmatch(file.name) and file not in self.written:
                file.unlink(missing_ok=True)
        return as_study(self._file).also_naming(self._is_input.study.named_files)

    def _stem(self, name: str) -> Path:
        return self._folder / re.sub(r"[^\w-]", "_", name)
