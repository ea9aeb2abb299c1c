"""Everything that a check may look at. A check reads it, and returns what it has to say."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, wraps
from pathlib import Path
from threading import RLock
from typing import TYPE_CHECKING, Any, Protocol, TypeVar, cast

from knowable.engines import Engine
from knowable.errors import InputError, suggest
from knowable.findings import Text
from knowable.study import Study
from knowable.study.values import Library
from knowable.tables.event_scan import EventScan
from knowable.tables.events import Events
from knowable.tables.examples import Examples
from knowable.tables.hierarchy import Hierarchy
from knowable.tables.layout import Layout
from knowable.tables.sides import Split, split_from_labels
from knowable.tables.table import Table

if TYPE_CHECKING:
    from knowable.stats.variables import Floats, Fold
    from knowable.tables.images import ImageExamples, Images

Measure = TypeVar("Measure", bound=Callable[..., Any])
FeatureFunction = Callable[[Any, Mapping[str, Any]], Any]


class Sources(Protocol):
    """Where the tables come from. `sources/loading.py` reads them."""

    study: Study
    """With all that its clinical layout fills in."""
    local_engine: Engine
    layout: Layout
    image_examples: "ImageExamples | None" = None
    """Set where the examples are a folder of images, or its manifest."""

    @property
    def examples(self) -> Table: ...
    @property
    def requests(self) -> Table: ...
    @property
    def hierarchy(self) -> Hierarchy | None: ...
    def events(self, name: str) -> Table: ...
    def tables_read(self) -> list[Table]: ...
    def notes(self) -> list[Text]: ...
    def read_images(self, files: Sequence[Path]) -> "Images": ...

    def pixels(self) -> "Floats | None":
        """Where the examples are images, a row of numbers for each, from its thumbnail."""
        return self.image_examples.images.pixels() if self.image_examples else None

    def is_inferred(self, key: str) -> bool:
        """Whether a key of `[examples]` was filled in from images' paths or headers, and not declared."""
        return bool(self.image_examples and key in self.image_examples.inferred)


@dataclass(frozen=True)
class FeatureCode:
    """What `probe` tests."""

    call: FeatureFunction
    library: Library
    """The kind of frame that it takes."""
    most_runs: int


def once(measure: Measure) -> Measure:
    """Share a measurement between checks: `measure(data, ...)` runs once for each audit."""

    @wraps(measure)
    def remembered(data: "Data", *arguments: object) -> Any:
        key = (remembered, *arguments)
        if key not in data._measured:
            # If another thread is measuring this, its result is waited for.
            with data._measuring.setdefault(key, RLock()):
                if key not in data._measured:
                    data._measured[key] = measure(data, *arguments)
        return data._measured[key]

    return cast("Measure", remembered)


def once_for_each_split(measure: Measure) -> Measure:
    """Like `once`, for a measurement that changes with the split."""

    @once
    def by_split(data: "Data", _split: Split | None, *arguments: object) -> Any:
        return measure(data, *arguments)

    @wraps(measure)
    def remembered(data: "Data", *arguments: object) -> Any:
        return by_split(data, data.split, *arguments)

    return cast("Measure", remembered)


@dataclass(frozen=True, eq=False, repr=False)
class Data:
    """What a check is given. It is read-only, and each part is read when it is first needed.

    A check of your own needs little but `study`, `frame`, `folds` and `examples.features`.
    """

    sources: Sources
    cv: Any = None
    seed: int = 0
    code: FeatureCode | None = None
    watched: Any = None
    """What `watch` saw of the training code: a `knowable.execution.watch.watched.Watched`."""
    _measured: dict[tuple[object, ...], Any] = field(default_factory=dict)
    """What `once` remembers. A copy with another `cv` shares it."""
    _measuring: dict[tuple[object, ...], RLock] = field(default_factory=dict)
    _splitting: RLock = field(default_factory=RLock)

    def has_measured(self, measure: Callable[["Data"], object]) -> bool:
        """Whether a function under `once` already has its result."""
        return (measure,) in self._measured

    @property
    def study(self) -> Study:
        """What the user declared."""
        return self.sources.study

    @property
    @once
    def examples(self) -> Examples:
        """The examples inside the engine, with the column of each role."""
        return Examples(self.sources.examples, self.study)

    @property
    def engine(self) -> Engine:
        """The engine that holds the examples."""
        return self.examples.engine

    @property
    def split(self) -> Split | None:
        """The folds of `cv`, or else the study's own split, if it has one."""
        # From Python 3.12 `cached_property` has no lock, and a splitter must be called only once.
        with self._splitting:
            return self._split

    @cached_property
    def _split(self) -> Split | None:
        if self.cv is not None:
            from knowable.tables.folds import split_from_cv

            return split_from_cv(self)
        return split_from_labels(self.examples) if self.examples.has_split else None

    @once
    def events(self, name: str) -> Events:
        """A source's records inside the engine, tied to their examples."""
        return Events(self.sources, name, self.examples)

    @property
    def timed_sources(self) -> list[str]:
        """The names of the sources of events, as opposed to those of static facts."""
        return [name for name, spec in self.study.events.items() if not spec.static]

    @once
    def scan(self, name: str) -> EventScan:
        """How many of a source's records are late, stale or undated."""
        return EventScan(self.events(name), self.sources.local_engine)

    def scans(self) -> Iterator[EventScan]:
        """The scan of each source of events."""
        return map(self.scan, self.timed_sources)

    def folds(self) -> list["Fold"]:
        """The positions of the training rows and of the held-out ones, for each side that is scored."""
        import numpy as np

        if not (split := self.split):
            return []
        placed = self.engine.arrow(f"SELECT row_no - 1, side FROM {split.rows} ORDER BY row_no")
        rows, sides = map(np.asarray, placed.columns)
        return [
            (rows[np.isin(sides, training)], rows[sides == held_out])
            for training, held_out in split.evaluations(ordered=self.study.claims_later)
        ]

    def frame(self, library: Library, source: str | None = None) -> Any:
        """A copy of the examples, or of a source's records, with numbers and dates as such."""
        import narwhals

        from knowable.tables.typed_export import typed_rows

        if source is not None and source not in self.study.events:
            raise InputError(f"There is no [events.{source}]. {suggest(source, self.study.events)}")
        table = self.examples.table if source is None else self.sources.events(source)
        rows = typed_rows(table, self.study.moment.zone, frames_too=True)
        if source is None and self.cv is not None and self.examples.split_column:
            # The price's folds have taken its place, and a check must not judge the old sides.
            rows = rows.remove_column(table.columns.index(self.examples.split_column))
        return narwhals.from_arrow(rows, backend=library).to_native()
