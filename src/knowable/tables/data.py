"""Everything that a check may look at. Each part is read when first needed, and only once."""

from collections.abc import Callable, Iterator
from copy import copy
from functools import cached_property, wraps
from typing import Any, TypeVar, cast

from knowable.engines import Engine
from knowable.engines.connections import Connections
from knowable.errors import EmptyError, InputError
from knowable.findings import Evidence, Text
from knowable.sources.files import open_table
from knowable.sources.inputs import Inputs
from knowable.sources.presets.meds import Meds
from knowable.sources.presets.omop import Omop
from knowable.sources.presets.preset import Preset
from knowable.study import Study
from knowable.tables.event_scan import EventScan
from knowable.tables.events import Events
from knowable.tables.examples import Examples
from knowable.tables.hierarchy import Hierarchy
from knowable.tables.sides import Split, split_from_labels
from knowable.tables.table import Table

Measure = TypeVar("Measure", bound=Callable[..., Any])


class Data:
    def __init__(self, study: Study, cv: Any = None, seed: int = 0) -> None:
        self.seed, self.connections = seed, Connections(study.max_gigabytes)
        self._preset = _preset(study, self.connections)
        self.study = self._preset.study if self._preset else study
        self._supplied: Table | None = None
        self._sources = dict(self._preset.sources) if self._preset else {}
        self._cv = cv
        self._scans: dict[str, EventScan] = {}
        self.measured: dict[tuple[object, ...], Any] = {}
        self.notes: list[Text] = list(self._preset.notes) if self._preset else []
        """What the reader should know of how the checks went about their work."""
        self.code: Any = None
        """Feature code to probe, and how often it may be run."""
        self.bins_by_moment: Evidence | None = None
        self.ask_first: tuple[str, ...] = ()
        """The unsorted columns on which the score leans most."""

    @cached_property
    def examples(self) -> Examples:
        if (
            self._preset
            and not self._supplied
            and self.study.examples.source is None
            and not self.study.population
        ):
            self._supplied = self._preset.examples()
            self.notes += [note for note in self._preset.notes if note not in self.notes]
        examples = Examples(self.connections, self.study, self._supplied)
        if self._cv is not None and examples.has_split:
            raise InputError("The study has a split of its own. Give that or cv, not both.")
        return examples

    def supply(self, table: Table, source: str | None = None) -> None:
        """Take this table in place of the examples, or of a source."""
        if source is None:
            self._supplied = table
        else:
            self._sources[source] = table

    @property
    def engine(self) -> Engine:
        """The one that holds the examples."""
        return self.examples.engine

    @cached_property
    def hierarchy(self) -> Hierarchy | None:
        spec = self.study.hierarchy
        if not spec or spec.source is None:
            return self._preset.hierarchy() if self._preset else None
        try:
            table = open_table(self.connections, spec.source, spec, "hierarchy", [])
        except EmptyError:
            return None
        if table.find("ancestor_concept_id") and not spec.model_fields_set & {"parent", "child"}:
            return Hierarchy(
                table, "ancestor_concept_id", "descendant_concept_id", "min_levels_of_separation"
            )
        return Hierarchy(table, spec.parent, spec.child)

    @cached_property
    def requests(self) -> Table:
        spec = self.study.serving
        assert spec
        self._sources[""] = open_table(
            self.connections, spec.source, spec, "serving", self.study.examples.row_key
        )
        return self._sources[""]

    @cached_property
    def split(self) -> Split | None:
        if self._cv is not None:
            from knowable.tables.folds import split_from_folds

            return split_from_folds(self.examples, self._cv)
        return split_from_labels(self.examples) if self.examples.has_split else None

    def with_split(self, split: Split) -> "Data":
        """The same data under another split. What was measured without a split is shared."""
        other = copy(self)
        other.split, other.notes = split, []
        return other

    def source(self, name: str) -> Table:
        if name not in self._sources:
            spec = self.study.events[name]
            entity = spec.entity or self.study.examples.entity
            named = (
                entity.column if entity else None,
                spec.time,
                spec.available,
                spec.end,
                spec.by,
                *spec.link,
            )
            self._sources[name] = open_table(
                self.connections, spec.source, spec, name, [*filter(None, named)]
            )
        return self._sources[name]

    def scan(self, name: str) -> EventScan:
        if name not in self._scans:
            examples = self.examples
            self._scans[name] = EventScan(
                Events(self.source(name), self.study, name, examples), self.connections.local
            )
        return self._scans[name]

    def events(self, name: str) -> Events:
        return self.scan(name).events

    def scans(self) -> Iterator[EventScan]:
        return map(self.scan, self.study.events)

    @property
    def tables_read(self) -> list[Table]:
        return [self.examples.table, *self._sources.values()]

    @property
    def inputs(self) -> Inputs:
        return Inputs(self.study)


def _preset(study: Study, connections: Connections) -> Preset | None:
    return (
        Omop(study, connections) if study.omop else Meds(study, connections) if study.meds else None
    )


def once(measure: Measure) -> Measure:
    """Share a measurement between checks: `measure(data, ...)` runs once for each audit."""

    @wraps(measure)
    def remembered(data: Data, *arguments: object) -> Any:
        key = (measure, *arguments)
        if key not in data.measured:
            data.measured[key] = measure(data, *arguments)
        return data.measured[key]

    return cast("Measure", remembered)


def once_for_each_split(measure: Measure) -> Measure:
    """Like `once`, for a measurement that changes with the split."""

    @once
    def by_split(data: Data, _split: Split | None, *arguments: object) -> Any:
        return measure(data, *arguments)

    @wraps(measure)
    def remembered(data: Data, *arguments: object) -> Any:
        return by_split(data, data.split, *arguments)

    return cast("Measure", remembered)
