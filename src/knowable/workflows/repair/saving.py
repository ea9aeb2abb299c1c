"""The study and the tables that a round of repairs leaves."""

from collections.abc import Mapping
from itertools import chain, count
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from knowable.sources.copies import Copy
from knowable.sources.files.formats import DUCKDB, SQLITE
from knowable.stats.variables import Mask
from knowable.study import Reading, Study
from knowable.study.warehouses import Warehouse
from knowable.tables import Data
from knowable.tables.events import Events
from knowable.tables.table import Table
from knowable.workflows.user_frames import edited_frame

from .destination import Destination
from .rounds import Round
from .sides import own_sides

_ASSUMED = "Assumed by knowable repair. Correct it if the model is meant for others."


class Saver:
    """Carries a study through its rounds of repairs."""

    def __init__(self, study: Study, destination: Destination) -> None:
        self.study, self._destination = study, destination
        """As the user would write it, without all that a clinical layout fills in."""
        source = study.examples.source
        self.frame = source if _is_frame(source) else None
        """The examples as the user's own frame, so that its index and its types survive."""
        self._lists_set_aside = 0
        self._remarks: dict[str, str] = {}

    def save(self, done: Round) -> None:
        data, edited = done.mending.data, done.mending.edited.study
        # The examples are saved last, since a later round still reads the file that they replace.
        if not done.kept.all():
            self._save_set_aside(done)
        given = self.study
        page: dict[str, Any] = given.declared() | {"columns": edited.columns}
        page["events"] = {name: self._source(done, name) for name in data.study.events}
        page["events"] = {name: keys for name, keys in page["events"].items() if keys}
        if given.serving and _is_frame(given.serving.source):
            page["serving"] = self._stored("source-serving", given.serving, data.sources.requests)
        if given.hierarchy and _is_frame(given.hierarchy.source) and data.sources.hierarchy:
            table = data.sources.hierarchy.table
            page["hierarchy"] = self._stored("source-hierarchy", given.hierarchy, table)
        page["examples"] = _with_keys(edited.examples.declared(), self._examples(done))
        if data.sources.image_examples and given.duplicates.folder:
            # The manifest's paths start from where it is now.
            page["duplicates"] = _with_keys(given.duplicates.declared(), {"folder": None})
        # With no entity and no time, a claim could not be tested, and would leave the study unchecked.
        is_testable = data.examples.units or data.examples.time_column
        if done.sides and is_testable and not self.study.claim:
            page["claim"], self._remarks["claim"] = done.sides.claim, _ASSUMED
        # The rule may have come from where the examples were, and they are there no more.
        if self.study.private:
            page["privacy"] = "all-of-us"
        study = Study.from_dict(page).also_naming(self.study.named_files)
        self.study = self._destination.finish(study, self._remarks)

    def _examples(self, done: Round) -> dict[str, Any]:
        data, spec = done.mending.data, done.mending.edited.study.examples
        table = data.examples.table
        is_images = bool(data.sources.image_examples)
        is_file = isinstance(spec.source, Path) and spec.source.is_file()
        # A database holds other tables too, and may have rows in a log beside it.
        is_database = table.format in (SQLITE.name, DUCKDB.name)
        if is_file and not (done.changed or is_images or is_database):
            return {"source": self._destination.store_file("examples", spec.source)}
        gone = [name for name in done.changes.dropped if not _has_another_use(done, name)]
        # Sides that came as separate files become a column.
        sides = done.sides or (None if data.examples.split_column else own_sides(data))
        split = {_name_for_the_split(data): sides.labels} if sides else {}
        cells = {name: new for name, new in {**done.cells, **split}.items() if name not in gone}
        if self.frame is not None:
            self.frame = edited_frame(self.frame, cells, gone, done.kept)
        copy = Copy(table, data.study.moment.zone, done.kept, gone, cells)
        ignored = [name for name in spec.ignore if table.column(name, "ignore").name not in gone]
        keys = {"ignore": ignored or None, "split": next(iter(split), spec.split)}
        if is_images:
            return keys | self._images(done, copy, keys["split"])
        return keys | self._destination.store("examples", copy, self.frame)

    def _images(self, done: Round, copy: Copy, split: Any) -> dict[str, Any]:
        from knowable.sources.images.table import SUBJECT
        from knowable.sources.images.writing import Manifest, has_pattern_on_path

        data = done.mending.data
        manifest = Manifest(data, copy.rows(), np.flatnonzero(done.kept).tolist())
        keys = self._destination.store_images(manifest, split)
        keys["features"] = done.mending.edited.study.examples.features or None
        if has_pattern_on_path(data):
            keys["entity"] = SUBJECT
        # To write a guess into the study would turn its suspect into a violation.
        return keys | {key: None for key in ("entity", "site") if data.sources.is_inferred(key)}

    def _source(self, done: Round, name: str) -> dict[str, Any]:
        data, given = done.mending.data, self.study.events.get(name)
        spec, keys = data.study.events[name], given.declared() if given else {}
        is_history = spec.role == "history" or name in done.changes.whole_records
        if name in done.changes.whole_records:
            keys["role"] = "history"
        kept = None
        # The audit could not compare a record whose link leads to no example.
        if spec.link and not is_history and not done.kept.all():
            kept = _records_to_keep(data.events(name), done.kept)
        if kept is None and not _is_frame(keys.get("source")):
            return keys
        copy = Copy(data.sources.events(name), data.study.moment.zone, kept)
        frame = keys["source"] if kept is None else None
        place = list(data.study.events).index(name) + 1
        keys = _with_keys(keys, self._destination.store(f"source-{place}-{name}", copy, frame))
        return {"time": spec.time, **keys}

    def _stored(self, name: str, spec: Reading, table: Table) -> dict[str, Any]:
        copy = Copy(table, self.study.moment.zone)
        return _with_keys(spec.declared(), self._destination.store(name, copy, spec.source))

    def _save_set_aside(self, done: Round) -> None:
        data, checks = done.mending.data, np.full(len(done.kept), "the new split", dtype=object)
        for mend in done.mending.mends:
            if mend.changes.set_aside is not None:
                checks[mend.changes.set_aside] = mend.finding.check
        why = {_free_name(data, "set_aside_by"): pa.array(checks, pa.string())}
        copy = Copy(data.examples.table, data.study.moment.zone, ~done.kept, (), why)
        self._lists_set_aside += 1
        later = f"-{self._lists_set_aside}" if self._lists_set_aside > 1 else ""
        self._destination.store(f"set-aside{later}", copy)


def _with_keys(keys: Mapping[str, Any], changed: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in {**keys, **changed}.items() if value is not None}


def _is_frame(source: object) -> bool:
    return source is not None and not isinstance(source, Path | Warehouse | Mapping)


def _has_another_use(done: Round, name: str) -> bool:
    """Whether the study needs a column that is no feature any more, as a key or a time, say."""
    study, table = done.mending.edited.study, done.mending.data.examples.table
    spec, outcome, copies = study.examples, study.outcome, study.duplicates
    named = [*spec.role_columns, outcome.time, outcome.labelled_at]
    named += [str(outcome.observed_until), *(one.known for one in (study.columns or {}).values())]
    named += [link for source in study.events.values() for link in source.link]
    named += [*copies.columns, *copies.text, *copies.images, *copies.embedding]
    return table.find(name) in [table.find(other) for other in named if other]


def _name_for_the_split(data: Data) -> str:
    column = data.examples.split_column
    return column.name if column else _free_name(data, "split")


def _free_name(data: Data, wanted: str) -> str:
    names = chain([wanted], (f"{wanted}_{number}" for number in count(2)))
    return next(name for name in names if not data.examples.table.find(name))


def _records_to_keep(events: Events, kept: Mask) -> Mask:
    """All but those that belong only to examples which are set aside."""
    numbers = events.engine.attach_named(pa.table({"row_no": np.flatnonzero(kept) + 1}))
    owners = events.owner_columns
    orphaned = f"""SELECT {owners}, TRUE AS orphaned
        FROM {events.each_example()} LEFT JOIN (SELECT row_no, 1 AS is_kept FROM {numbers}) USING (row_no)
        GROUP BY {owners} HAVING COUNT(is_kept) = 0"""
    query = f"""SELECT orphaned IS NULL FROM {events.records(numbered=True)}
        LEFT JOIN ({orphaned}) USING ({owners}) ORDER BY row_no"""
    return np.asarray(events.engine.arrow(query)[0])
