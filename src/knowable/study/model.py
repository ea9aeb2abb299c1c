"""The keys of a study, and what each may hold."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import timedelta
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PrivateAttr,
    ValidationError,
    model_validator,
)

from knowable.errors import InputError, suggest
from knowable.study.claims import Claim
from knowable.study.durations import micros, parse_offset
from knowable.study.families import written_out
from knowable.study.reading import Reading
from knowable.study.recipes import ColumnSpec, Drawing, OutcomeSpec, PopulationSpec
from knowable.study.targets import Survival, TargetNames
from knowable.study.units import EntitySpec, Groups, OneOrSeveral, as_names
from knowable.study.values import (
    Duration,
    Library,
    Names,
    Offset,
    Reason,
    Section,
    Zone,
    beside_the_study_file,
    describe_problem,
)
from knowable.study.warehouses import WORKBENCH, Concepts, MedsSpec, OmopSpec, Warehouse


class Boundary(StrEnum):
    BEFORE_DAY = "before-day"
    BEFORE = "before"
    THROUGH = "through"
    THROUGH_DAY = "through-day"


class ExamplesSpec(Reading):
    source: Any = None
    grain: Literal["event", "snapshot", "episode"] | None = None
    key: Names = ()
    entity: EntitySpec | None = None
    episode: str | None = None
    groups: Groups = ()
    time: str | None = None
    target: TargetNames | None = None
    positive: bool | str | None = None
    task: Literal["classification", "regression"] | None = None
    site: OneOrSeveral | None = None
    split: str | None = None
    ignore: Names = ()
    features: Names | None = None

    @model_validator(mode="after")
    def _one_way_to_say_each_thing(self) -> Self:
        if self.split and isinstance(self.source, Mapping):
            raise ValueError("give the split as a column or as separate files, not both")
        if self.ignore and self.features is not None:
            raise ValueError("give either features or ignore, not both")
        return self

    @property
    def labels(self) -> tuple[str, ...]:
        """The name of each target. For survival, that of the event."""
        return (self.target.event,) if isinstance(self.target, Survival) else as_names(self.target)

    @property
    def follow_up(self) -> str | None:
        """The name of a survival target's time."""
        return self.target.time if isinstance(self.target, Survival) else None

    @property
    def sites(self) -> tuple[str, ...]:
        return as_names(self.site)

    @property
    def entity_columns(self) -> tuple[str, ...]:
        return self.entity.columns if self.entity else ()

    @property
    def group_columns(self) -> tuple[str, ...]:
        return tuple(name for group in self.groups for name in as_names(group))

    @property
    def role_columns(self) -> tuple[str, ...]:
        """The columns that are given a role, as a unit, a target, the time and so on."""
        single = filter(None, (self.episode, self.time, self.follow_up, self.split))
        units = (*self.entity_columns, *self.group_columns, *self.sites)
        return (*units, *single, *self.labels, *self.key)

    @property
    def named_columns(self) -> tuple[str, ...]:
        return (*self.role_columns, *self.ignore, *(self.features or ()))

    @property
    def row_key(self) -> tuple[str, ...]:
        """The declared key, or the one that the grain implies."""
        entity = self.entity_columns
        if not self.key and self.grain == "episode" and self.episode:
            return (*entity, self.episode)
        if not self.key and self.grain == "snapshot" and entity and self.time:
            return (*entity, self.time)
        return self.key


class EventsSpec(Reading):
    source: Any = None
    role: Literal["used", "history"] = "used"
    entity: EntitySpec | None = None
    link: Names = ()
    time: str = ""
    datetime: str | None = None
    available: str | None = None
    lag: Duration | None = None
    end: str | None = None
    by: str | None = None
    concept: str | None = None
    episode: str | None = None
    boundary: Boundary | None = None
    static: bool = False
    """Whether it holds facts that never change, such as sex, dated at birth. They are only history."""


class MomentSpec(Section):
    boundary: Boundary = Boundary.BEFORE
    gap: Duration = timedelta(0)
    history: Duration | None = None
    zone: Zone | None = None
    shifted: bool = False


class DuplicatesSpec(Section):
    columns: Names = ()
    text: Names = ()
    images: Names = ()
    embedding: Names = ()
    folder: Annotated[Path, AfterValidator(beside_the_study_file)] | None = None

    @property
    def names_columns(self) -> bool:
        return bool(self.columns or self.text or self.images or self.embedding)


class HierarchySpec(Reading):
    source: Any = None
    parent: str = "parent"
    child: str = "child"
    targets: Concepts = ()


class Waiver(Section):
    check: str
    why: Reason
    column: str | None = None
    source: str | None = None
    share: Annotated[float, Field(gt=0, le=1)] | None = None


_USUAL: dict[str, dict[str, dict[str, str]]] = {
    "omop": {"examples": {"entity": "person_id", "time": "index_date"}, "moment": {"zone": "UTC"}},
    "meds": {
        "examples": {"entity": "subject_id", "time": "prediction_time", "precision": "instant"},
        "moment": {"boundary": "through"},
    },
}


class Study(Section):
    """What the user declares. The keys are those of the study file, with sections as dicts."""

    question: str | None = None
    claim: Claim | None = None
    examples: ExamplesSpec
    moment: MomentSpec = MomentSpec()
    outcome: OutcomeSpec = OutcomeSpec()
    events: dict[str, EventsSpec] = {}
    columns: Annotated[dict[str, ColumnSpec] | None, BeforeValidator(written_out)] = None
    moments: dict[str, Offset] = {}
    population: PopulationSpec | None = None
    serving: Reading | None = None
    duplicates: DuplicatesSpec = DuplicatesSpec()
    hierarchy: HierarchySpec | None = None
    omop: OmopSpec | None = None
    meds: MedsSpec | None = None
    privacy: Literal["standard", "all-of-us"] | None = None
    max_gigabytes: Annotated[float, Field(gt=0)] = 100
    waive: tuple[Waiver, ...] = ()
    _also_named: tuple[Path, ...] = PrivateAttr(default=())

    @model_validator(mode="before")
    @classmethod
    def _with_the_usual_names(cls, page: object) -> object:
        if not isinstance(page, Mapping):
            return page
        layouts = [name for name in _USUAL if page.get(name) is not None]
        if not layouts:
            return page
        if len(layouts) > 1:
            raise ValueError("give [omop] or [meds], not both")
        filled, layout = dict(page), layouts[0]
        for name, usual in _USUAL[layout].items():
            own = page.get(name) or {}
            if isinstance(own, Section):
                own = own.declared()
            if not isinstance(own, Mapping):
                return page
            filled[name] = usual | dict(own)
        if filled["examples"].get("source") is None and not page.get("population"):
            filled["examples"].setdefault(
                "key", [filled["examples"][key] for key in ("entity", "time")]
            )
            filled.setdefault("claim", "new-entities" if layout == "meds" else None)
        return filled

    @model_validator(mode="after")
    def _events_can_be_held_against_examples(self) -> Self:
        for name, events in self.events.items():
            if events.source is None and not (self.omop or self.meds):
                raise ValueError(f"events.{name}.source is required")
            if events.source is not None and not events.time:
                raise ValueError(f"events.{name}.time is required")
            if not self.examples.time:
                raise ValueError(f"[events.{name}] needs examples.time, the moment of prediction")
            if not (self.examples.entity or events.link):
                raise ValueError(f"[events.{name}] needs examples.entity, or a link of its own")
        return self

    @model_validator(mode="after")
    def _records_come_from_declared_sources(self) -> Self:
        if self.examples.source is None and not (self.population or self.meds or self.omop):
            raise ValueError("examples.source is required")
        if self.population and not self.population.from_:
            raise ValueError("population.from is required")
        columns = {f"columns.{name}": spec for name, spec in (self.columns or {}).items()}
        # A clinical layout brings sources that the study does not list.
        has_layout = self.omop or self.meds
        for key, spec in self.drawings.items():
            if spec.from_ and spec.from_ not in self.events and not has_layout:
                hint = suggest(spec.from_, self.events) if self.events else ""
                raise ValueError(f"{key}.from: there is no [events.{spec.from_}]. {hint}".strip())
        for key, column in columns.items():
            if column.has_recipe and column.known and self.offset_of(column) is None:
                raise ValueError(f"{key}.known: a recipe is taken at a named moment or an offset")
            if (column.known or column.accumulates) and not self.examples.time:
                raise ValueError(f"{key} needs examples.time")
        for name, events in self.events.items():
            # What examples or labels are built from is a whole record.
            whole = self.population or name == self.outcome.from_
            if whole and "role" not in events.model_fields_set:
                self.events[name] = events.model_copy(update={"role": "history"})
        return self

    @property
    def drawings(self) -> dict[str, Drawing]:
        """All that may name a source of records, by its place in the study."""
        recipes: dict[str, ColumnSpec] = {}
        for name, column in (self.columns or {}).items():
            recipes[f"columns.{name}"] = column
            recipes |= {f"columns.{name}.sum_of.{key}": term for key, term in column.terms.items()}
        places: dict[str, object] = {"outcome": self.outcome, "population": self.population}
        for key, recipe in recipes.items():
            places |= {key: recipe, f"{key}.since": recipe.since, f"{key}.until": recipe.until}
        return {key: spec for key, spec in places.items() if isinstance(spec, Drawing)}

    @property
    def sources(self) -> list[Reading]:
        """The examples, each source of records, and any requests."""
        return [self.examples, *self.events.values(), *filter(None, [self.serving])]

    @property
    def library(self) -> Library:
        """The kind of frame that came in, and so the kind in which results go back."""
        source = next((spec.source for spec in self.sources if spec.source is not None), None)
        first = next(iter(source.values()), None) if isinstance(source, Mapping) else source
        packages = {kind.__module__.partition(".")[0] for kind in type(first).__mro__}
        if "pandas" in packages:
            return "pandas"
        return "polars" if "polars" in packages else "pyarrow"

    def waives(self, check: str) -> bool:
        """Whether a waiver names `check`."""
        return any(waiver.check == check for waiver in self.waive)

    @property
    def claims_later(self) -> bool:
        """Whether the model is meant for later times."""
        return bool(self.claim and self.claim.later)

    @property
    def target_concepts(self) -> tuple[str, ...]:
        """The concepts that stand for the outcome, from whichever section gives them."""
        return (
            *(self.omop.target_concepts if self.omop else ()),
            *(self.meds.target_codes if self.meds else ()),
            *(self.hierarchy.targets if self.hierarchy else ()),
        )

    @property
    def private(self) -> bool:
        """Whether the All of Us rule holds."""
        if self.privacy:
            return self.privacy == "all-of-us"
        # In the workbench, frames and files come from its data too.
        if os.environ.get(WORKBENCH):
            return True
        return any(isinstance(place, Warehouse) and place.in_all_of_us for place in self._places)

    @property
    def named_files(self) -> tuple[Path, ...]:
        """Every file, folder and pattern that the study names, even where an option replaced it."""
        own = (place.file if isinstance(place, Warehouse) else place for place in self._places)
        return (*self._also_named, *(place for place in own if isinstance(place, Path)))

    def also_naming(self, files: Iterable[Path]) -> Self:
        """The same study, with further files that no output may land on."""
        study = self.model_copy()
        study._also_named = (*self._also_named, *files)
        return study

    @property
    def _places(self) -> Iterator[object]:
        for spec in (*self.sources, self.hierarchy, self.meds):
            if spec:
                sides = spec.source if isinstance(spec.source, Mapping) else {"": spec.source}
                yield from sides.values()
        if self.omop:
            yield from self.omop.places
        if self.meds:
            yield self.meds.labels

    def offset_of(self, column: ColumnSpec) -> int | None:
        """When the column is known, from the examples' time; None if a column says when."""
        if column.known in self.moments:
            return micros(self.moments[column.known])
        with suppress(ValueError):
            return micros(parse_offset(column.known))
        return None

    @classmethod
    def from_dict(cls, page: Mapping[str, Any], file: Path | None = None) -> Self:
        """Validate `page`. Its paths are relative to `file`, if it came from one."""
        try:
            study = cls.model_validate(page, context={"folder": file.parent if file else Path()})
        except ValidationError as error:
            problems = "\n".join(map(describe_problem, error.errors()))
            raise InputError(f"{file}: {problems}" if file else problems) from None
        return study.also_naming([file]) if file else study
