"""Everything that a check may look at. Each part is read when first needed, and only once."""

from collections.abc import Callable, Iterator
from functools import cached_property, wraps
from typing import Any, TypeVar, cast

from knowable.engines import DuckDB
from knowable.errors import InputError
from knowable.findings import Text
from knowable.study import Study
from knowable.tables.events import Events
from knowable.tables.examples import Examples
from knowable.tables.sides import Split, split_from_labels
from knowable.tables.table import Table
from knowable.tables.tally import Tally

Measure = TypeVar("Measure", bound=Callable[..., Any])


class Data:
    def __init__(self, study: Study, cv: Any = None, seed: int = 0) -> None:
        self.study, self.seed = study, seed
        self.engine = engine = DuckDB()
        self.examples = Examples(engine, study)
        if cv is not None and self.examples.has_split:
            raise InputError("The study has a split of its own. Give that or cv, not both.")
        self._cv = cv
        self._tallies: dict[str, Tally] = {}
        self.measured: dict[tuple[object, ...], Any] = {}
        self.notes: list[Text] = []
        """What the reader should know of how the checks went about their work."""
        self.ask_first: tuple[str, ...] = ()
        """The unsorted columns on which the score leans most."""

    @cached_property
    def split(self) -> Split | None:
        if self._cv is not None:
            from knowable.tables.folds import split_from_folds

            return split_from_folds(self.examples, self._cv)
        return split_from_labels(self.examples) if self.examples.has_split else None

    def tally(self, name: str) -> Tally:
        if name not in self._tallies:
            self._tallies[name] = Tally(Events(self.engine, self.study, name, self.examples))
        return self._tallies[name]

    def tallies(self) -> Iterator[Tally]:
        return map(self.tally, self.study.events)

    @property
    def tables_read(self) -> list[Table]:
        return [self.examples.table, *(tally.events.table for tally in self._tallies.values())]


def once(measure: Measure) -> Measure:
    """Share a measurement between checks: `measure(data, ...)` runs once for each audit."""

    @wraps(measure)
    def remembered(data: Data, *arguments: object) -> Any:
        key = (measure, *arguments)
        if key not in data.measured:
            data.measured[key] = measure(data, *arguments)
        return data.measured[key]

    return cast("Measure", remembered)
