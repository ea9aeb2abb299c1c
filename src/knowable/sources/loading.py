"""Opens the tables that a study names, each when it is first needed and only once."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from knowable.engines import Engine, literal
from knowable.engines.billing import in_gigabytes
from knowable.engines.connections import Connections
from knowable.errors import EmptyError, InputError
from knowable.findings import Text
from knowable.sources.files import open_table
from knowable.sources.files.stack import stack
from knowable.sources.images.listing import list_sources
from knowable.sources.presets.meds import Meds
from knowable.sources.presets.omop import ANCESTRY, Omop
from knowable.sources.presets.preset import Preset
from knowable.study import Study
from knowable.tables.data import Data, FeatureCode, Sources
from knowable.tables.hierarchy import Hierarchy
from knowable.tables.layout import Layout
from knowable.tables.manifests import lists_images
from knowable.tables.table import Table

if TYPE_CHECKING:
    from knowable.tables.images import Images


def load_data(study: Study, cv: Any = None, seed: int = 0, code: FeatureCode | None = None) -> Data:
    loader = Loader(study)
    loader.open_images()
    data = Data(loader, cv, seed, code)
    if cv is not None and data.examples.has_split:
        raise InputError("The study has a split of its own. Give that or cv, not both.")
    return data


@dataclass(eq=False, repr=False)
class Edited(Sources):
    """Sources that are already open, under another study and with other examples."""

    original: Sources
    study: Study
    table: Table

    def __post_init__(self) -> None:
        self.local_engine, self.layout = self.original.local_engine, self.original.layout
        self.image_examples = self.original.image_examples

    @property
    def examples(self) -> Table:
        return self.table

    @property
    def requests(self) -> Table:
        return self.original.requests

    @property
    def hierarchy(self) -> Hierarchy | None:
        return self.original.hierarchy

    def events(self, name: str) -> Table:
        return self.original.events(name)

    def tables_read(self) -> list[Table]:
        return self.original.tables_read()

    def notes(self) -> list[Text]:
        return self.original.notes()

    def read_images(self, files: Sequence[Path]) -> "Images":
        return self.original.read_images(files)


class Loader(Sources):
    def __init__(self, study: Study, events: Mapping[str, Table] = {}) -> None:
        """`events` replace the sources of those names. To replace the examples, set `examples`."""
        self._connections = Connections(study.max_gigabytes)
        self.local_engine: Engine = self._connections.local
        self._preset: Preset | None = None
        if study.omop or study.meds:
            self._preset = (Omop if study.omop else Meds)(study, self._connections)
        self.study = self._preset.study if self._preset else study
        self.layout: Layout = self._preset or Layout()
        self._read = {**(self._preset.sources if self._preset else {}), **events}
        if study.omop and self._preset and (examples := self._readable_examples()):
            self.study = self._preset.fitted_to(examples)

    def _readable_examples(self) -> Table | None:
        """A table that cannot be read is left to fail where it is needed, which in `watch` is never."""
        if self.study.examples.source is not None:
            with suppress(InputError):
                return self.examples
        return None

    def open_images(self) -> None:
        """If the examples are a folder of images or its manifest, read them, and fill in the study."""
        spec = self.study.examples
        listings = list_sources(spec.source)
        if not listings and not self._has_manifest():
            return
        from knowable.sources.images.examples import as_examples, read_manifest
        from knowable.sources.images.table import read_folders

        if listings:
            read = read_folders(self._connections, listings, spec)
        else:
            read = read_manifest(self.examples, self.study)
        filled = as_examples(read, self.study)
        self.study, self.examples, self.image_examples = filled.study, filled.table, filled.examples

    def _has_manifest(self) -> bool:
        if not self.study.examples.remote and (examples := self._readable_examples()):
            with suppress(InputError):
                return lists_images(examples)
        return False

    @cached_property
    def examples(self) -> Table:
        spec = self.study.examples
        if spec.source is None:
            if self._preset and not self.study.population:
                return self._preset.examples(lambda: self.hierarchy)
            raise InputError(
                "The study has no examples.source yet. Make it with knowable build -o FILE."
            )
        if not isinstance(spec.source, Mapping):
            return self._open_examples(spec.source, "examples")
        if not spec.source:
            raise InputError(
                'examples.source names no file. Write { train = "...", test = "..." }.'
            )
        tables, cases = [], []
        for position, (side, file) in enumerate(spec.source.items()):
            tables.append(self._open_examples(file, side))
            cases.append(f"WHEN {position} THEN {literal(side)}")
        table, part = stack(tables)
        return replace(table, side_of_file=f"CASE {part} {' '.join(cases)} END")

    def _open_examples(self, source: object, name: str) -> Table:
        spec = self.study.examples
        table = open_table(self._connections, source, spec, name, spec.named_columns)
        return self._preset.prepared(table) if self._preset else table

    def events(self, name: str) -> Table:
        if name not in self._read:
            spec = self.study.events[name]
            entity = spec.entity or self.study.examples.entity
            roles = (spec.time, spec.available, spec.end, spec.by)
            wanted = [*(entity.columns if entity else ()), *filter(None, roles), *spec.link]
            self._read[name] = open_table(self._connections, spec.source, spec, name, wanted)
        return self._read[name]

    @cached_property
    def requests(self) -> Table:
        spec, key = self.study.serving, self.study.examples.row_key
        assert spec
        # No source of events can have the empty name.
        self._read[""] = open_table(self._connections, spec.source, spec, "serving", key)
        return self._read[""]

    @cached_property
    def hierarchy(self) -> Hierarchy | None:
        spec = self.study.hierarchy
        if not spec or spec.source is None:
            return self._preset.hierarchy if self._preset else None
        try:
            table = open_table(self._connections, spec.source, spec, "hierarchy", [])
        except EmptyError:
            return None
        if table.find(ANCESTRY[0]) and not spec.model_fields_set & {"parent", "child"}:
            return Hierarchy(table, *ANCESTRY)
        return Hierarchy(table, spec.parent, spec.child)

    def read_images(self, files: Sequence[Path]) -> "Images":
        from knowable.sources.images.decoding import as_images, read_scans

        return as_images(files, read_scans(files))

    def tables_read(self) -> list[Table]:
        return [self.examples, *self._read.values()]

    def notes(self) -> list[Text]:
        notes = [note for table in self.tables_read() for note in table.notes]
        notes += self._preset.notes if self._preset else []
        for bill in (engine.bill for engine in self._connections.remote.values() if engine.bill):
            notes.append(Text("BigQuery billed {size}.", size=in_gigabytes(bill.spent)))
        return notes
