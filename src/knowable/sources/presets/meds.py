"""A data set in the Medical Event Data Standard, version 0.4."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from knowable.engines import Column, Kind, literal
from knowable.engines.connections import Connections
from knowable.errors import EmptyError, InputError
from knowable.findings import Name, Text
from knowable.sources.files import is_table_file, matching_files, open_table
from knowable.sources.presets.preset import Preset
from knowable.study import Reading, Study
from knowable.tables.hierarchy import Hierarchy
from knowable.tables.side_labels import is_side
from knowable.tables.table import Table

_LABELS = ("boolean_value", "integer_value", "float_value", "categorical_value")


class Meds(Preset):
    def __init__(self, study: Study, connections: Connections) -> None:
        assert study.meds
        super().__init__(study, connections)
        self._spec = study.meds
        table = self._open(self._spec.source / "data" / "**" / "*.parquet")
        for file in matching_files(self._spec.source / "data"):
            if is_table_file(file) and file.suffix != ".txt" and file not in table.files:
                raise InputError(
                    f"{file} may hold records, but MEDS data is in .parquet files. Convert or move it."
                )
        # A row with no time is static, and so is known at every moment.
        time = table.column("time", "MEDS data")
        timed = f"(SELECT * FROM {table.sql} WHERE {time.sql} IS NOT NULL)"
        self.sources["data"] = replace(table, sql=timed)
        usual = {"entity": "subject_id", "time": "time", "concept": "code", "role": self._spec.role}
        events = {"data": self._spec_for("data", usual, self._spec.source)}
        if not self._is_replaced("static", self._spec.source) and (static := _static_rows(table)):
            self.sources["static"] = static
            events["static"] = self._static_spec("static", usual, self._spec.source)
        self._complete(events)
        if study.examples.source is None and not study.population:
            self._labels = self._read_labels()

    def examples(self, hierarchy: Callable[[], Hierarchy | None]) -> Table:
        return self._labels

    def _read_labels(self) -> Table:
        folder = self._spec.labels or self._spec.source / "labels"
        if not folder.exists():
            raise InputError(
                f"There are no labels in {folder}. Set meds.labels, or examples.source."
            )
        labels = self._open(folder / "**" / "*.parquet" if folder.is_dir() else folder)
        spec = self.study.examples
        values = [column for name in _LABELS if (column := labels.find(name))]
        filled = [column for column in values if labels.aggregate(f"COUNT({column.sql})")]
        update: dict[str, object] = {"target": spec.target or (filled[0].name if filled else None)}
        if spec.features is None:
            update["ignore"] = (*spec.ignore, *(column.name for column in values))
        if not spec.split and (splits := self._metadata("subject_splits.parquet")):
            labels, update["split"] = self._with_split(labels, splits), "split"
        self.study = self.study.model_copy(update={"examples": spec.model_copy(update=update)})
        return labels

    def _with_split(self, labels: Table, splits: Table) -> Table:
        """The labels with a column `split`, for the side that `splits` gives to each subject."""
        ours, theirs = (table.column("subject_id", "MEDS").sql for table in (labels, splits))
        side = Column("split", f"c{len(labels.columns)}", Kind.TEXT)
        # A subject that is listed on two sides stays on both, for entity-overlap to find.
        label = self._side(splits)
        sides = f"SELECT DISTINCT {theirs} AS subject, {label} AS {side.sql} FROM {splits.sql}"
        joined = labels.engine.keep(f"""
            SELECT * EXCLUDE (row_no, subject) FROM {labels.numbered}
            LEFT JOIN ({sides}) ON subject = {ours} ORDER BY row_no, {side.sql}""")
        files, fingerprints = labels.files + splits.files, labels.fingerprints + splits.fingerprints
        columns = (*labels.columns, side)
        return replace(labels, sql=joined, columns=columns, files=files, fingerprints=fingerprints)

    def _side(self, splits: Table) -> str:
        """SQL for a subject's side. MEDS allows any name beside train, tuning and held_out."""
        name = splits.text(splits.column("split", "MEDS"), category=True)
        query = f"SELECT DISTINCT {name} FROM {splits.sql} WHERE {name} IS NOT NULL ORDER BY 1"
        sides = {one: _side_for(one) for (one,) in splits.engine.rows(query) if not is_side(one)}
        for further, side in sides.items():
            says = "The split {name} was taken as {side}."
            self.notes.append(Text(says, name=Name(further), side=Name(side)))
        cases = " ".join(f"WHEN {literal(one)} THEN {literal(side)}" for one, side in sides.items())
        return f"CASE {name} {cases} ELSE {name} END" if sides else name

    def _metadata(self, name: str) -> Table | None:
        """None if it is absent or empty. `meds_etl` writes an empty one where it has nothing to say."""
        file = self._spec.source / "metadata" / name
        if not file.exists() or not file.stat().st_size:
            return None
        try:
            return self._open(file)
        except InputError as error:
            if isinstance(error, EmptyError) or _has_no_columns(file):
                return None
            raise

    @cached_property
    def hierarchy(self) -> Hierarchy | None:
        if not (codes := self._metadata("codes.parquet")):
            return None
        if not (parents := codes.find("parent_codes")):
            return None
        code = codes.column("code", "MEDS codes")
        pairs = codes.engine.keep(
            f"SELECT unnest(CAST({parents.sql} AS VARCHAR[])) AS c0, {code.sql} AS c1 FROM {codes.sql}"
        )
        if not codes.engine.has_rows(pairs):
            return None
        columns = Column("parent", "c0", Kind.TEXT), Column("child", "c1", Kind.TEXT)
        return Hierarchy(replace(codes, sql=pairs, columns=columns), "parent", "child", names=codes)

    def _open(self, path: Path) -> Table:
        reading = Reading(source=None, precision="instant")
        return open_table(self.connections, path, reading, path.name, [])


def _has_no_columns(file: Path) -> bool:
    """As when a frame was made from an empty list. DuckDB refuses such a file."""
    from pyarrow import parquet

    try:
        return not parquet.read_schema(file).names
    except (OSError, ValueError):
        return False


def _side_for(name: str) -> str:
    """A further split is a test set of its own, unless its name says that a model learns from it."""
    words = re.findall(r"[^\W_]+", name.casefold())
    is_denied = bool({"no", "non", "not"} & set(words))
    if re.search(r"\b(pre)?train|\bfine ?tun", " ".join(words)) and not is_denied:
        return "train"
    if is_side(spaced := "_".join(["external", *words])):
        return spaced
    # A word such as `not` would keep the name from being read as that of a test set.
    return f"external_{''.join(words)}" if is_denied else "excluded"


def _static_rows(data: Table) -> Table | None:
    """The rows with no time, each dated at its subject's first record, which is the birth if given."""
    subject, time = (data.column(name, "MEDS data").sql for name in ("subject_id", "time"))
    if not data.any_row(f"{time} IS NULL"):
        return None
    # A subject with no timed record takes the first time of the whole data set.
    firsts = f"""
        SELECT {subject} AS subject, COALESCE(MIN({time}), MIN(MIN({time})) OVER ()) AS first_time
        FROM {data.sql} GROUP BY 1"""
    dated = data.engine.keep(f"""
        SELECT facts.* REPLACE (first_time AS {time}) FROM {data.sql} AS facts
        JOIN ({firsts}) ON subject = {subject} WHERE {time} IS NULL ORDER BY ALL""")
    # The files and what was noted of them belong to the source `data`.
    return replace(data, sql=dated, files=(), fingerprints=(), notes=())
