"""What a layout gives to a study."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from functools import cached_property

from knowable.engines.connections import Connections
from knowable.errors import InputError, suggest
from knowable.findings import Text
from knowable.study import EventsSpec, Study
from knowable.tables.hierarchy import Hierarchy
from knowable.tables.layout import Layout
from knowable.tables.table import Table


class Preset(Layout, ABC):
    def __init__(self, study: Study, connections: Connections) -> None:
        self.study, self.connections = study, connections
        self.sources: dict[str, Table] = {}
        self.notes: list[Text] = []

    @abstractmethod
    def examples(self, hierarchy: Callable[[], Hierarchy | None]) -> Table:
        """For a study that names none of its own. Its `hierarchy` may be another than the layout's."""

    def prepared(self, examples: Table) -> Table:
        """The study's own examples, read by the layout's conventions."""
        return examples

    def fitted_to(self, examples: Table) -> Study:
        """The study, with any names that follow from its own examples."""
        return self.study

    @cached_property
    @abstractmethod
    def hierarchy(self) -> Hierarchy | None:
        """The layout's own vocabulary."""

    def _spec_for(self, name: str, usual: Mapping[str, object], source: object) -> EventsSpec:
        """The layout's `usual` declarations for a source, overridden by those of the study."""
        declared = self.study.events[name].declared() if name in self.study.events else {}
        spec = EventsSpec.model_validate({**usual, **declared})
        return spec.model_copy(update={"source": source})

    def _is_replaced(self, name: str, source: object) -> bool:
        """Whether the study has a source of its own under the name of the layout's static one."""
        given = self.study.events.get(name)
        if not given or given.source is None:
            return False
        return not (given.static and given.source == source)

    def _static_spec(self, name: str, usual: Mapping[str, object], source: object) -> EventsSpec:
        """Facts about a person are known from the day of birth, whatever the study's boundary."""
        spec = self._spec_for(name, {"boundary": "through-day", **usual}, source)
        return spec.model_copy(update={"role": "history", "static": True})

    def _complete(self, events: Mapping[str, EventsSpec]) -> None:
        """Add the layout's sources to the study, and refuse any other that it names with no rows."""
        study = self.study
        every = {**study.events, **events}
        specs = study.drawings.values()
        for name in (*study.events, *(spec.from_ for spec in specs if spec.from_)):
            if name not in every or every[name].source is None:
                raise InputError(
                    f"The layout has no rows for the source {name!r}. {suggest(name, events)}"
                )
        self.study = study.model_copy(update={"events": every})
