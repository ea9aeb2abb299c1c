"""Everything that a check may look at. Each part is read when first needed, and only once."""

from collections.abc import Callable, Iterator
from functools import cached_property, wraps
from pathlib import Path
from typing import Any, TypeVar, cast

from knowable.engines import DuckDB, Engine
from knowable.errors import InputError
from knowable.findings import Evidence, Text
from knowable.study import Study
from knowable.tables.events import Events
from knowable.tables.examples import Examples
from knowable.tables.files import open_table
from knowable.tables.sides import Split, split_from_labels
from knowable.tables.table import Table
from knowable.tables.tally import Tally

Measure = TypeVar("Measure", bound=Callable[..., Any])


class Data:
    def __init__(self, study: Study, cv: Any = None, seed: int = 0) -> None:
        self.study, self.seed = study, seed
        self.local = DuckDB()
        self._supplied: Table | None = None
        self._sources: dict[str, Table] = {}
        self._cv = cv
        self._tallies: dict[str, Tally] = {}
        self.measured: dict[tuple[object, ...], Any] = {}
        self.notes: list[Text] = []
        """What the reader should know of how the checks went about their work."""
        self.code: Any = None
        """Feature code to probe, and how often it may be run."""
        self.bins_by_moment: Evidence | None = None
        self.ask_first: tuple[str, ...] = ()
        """The unsorted columns on which the score leans most."""

    @cached_property
    def examples(self) -> Examples:
        examples = Examples(self.local, self.study, self._supplied)
        if self._cv is not None and examples.has_split:
            raise InputError("The study has a split of its own. Give that or cv, not both.")
        return examples

    def supply(self, examples: Table) -> None:
        """Take these examples in place of the study's source."""
        self._supplied = examples

    @property
    def engine(self) -> Engine:
        """The one that holds the examples."""
        return (
            self._supplied.engine
            if self._supplied
            else self.examples.engine
            if self.study.examples.remote
            else self.local
        )

    @cached_property
    def requests(self) -> Table:
        spec = self.study.serving
        assert spec
        self._sources[""] = open_table(
            self.local, spec.source, spec, "serving", self.study.examples.row_key
        )
        return self._sources[""]

    @cached_property
    def split(self) -> Split | None:
        if self._cv is not None:
            from knowable.tables.folds import split_from_folds

            return split_from_folds(self.examples, self._cv)
        return split_from_labels(self.examples) if self.examples.has_split else None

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
                self.local, spec.source, spec, name, [*filter(None, named)]
            )
        return self._sources[name]

    def tally(self, name: str) -> Tally:
        if name not in self._tallies:
            examples = self.examples
            self._tallies[name] = Tally(Events(self.source(name), self.study, name, examples))
        return self._tallies[name]

    def events(self, name: str) -> Events:
        return self.tally(name).events

    def tallies(self) -> Iterator[Tally]:
        return map(self.tally, self.study.events)

    @property
    def tables_read(self) -> list[Table]:
        return [self.examples.table, *self._sources.values()]

    @property
    def inputs(self) -> list[Path]:
        """The files that no output may replace, whether or not they were read."""
        specs = self.study.sources[bool(self._supplied) :]
        named = (spec.source for spec in specs if isinstance(spec.source, Path))
        return [
            *(file for table in self.tables_read for file in table.files),
            *filter(Path.is_file, named),
        ]


def once(measure: Measure) -> Measure:
    """Share a measurement between checks: `measure(data, ...)` runs once for each audit."""

    @wraps(measure)
    def remembered(data: Data, *arguments: object) -> Any:
        key = (measure, *arguments)
        if key not in data.measured:
            data.measured[key] = measure(data, *arguments)
        return data.measured[key]

    return cast("Measure", remembered)
