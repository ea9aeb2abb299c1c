"""The keys that say how examples, labels and features come from records."""

from collections.abc import Mapping
from contextlib import suppress
from datetime import date, datetime, timedelta
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    FiniteFloat,
    StrictBool,
    StrictFloat,
    StrictInt,
    model_validator,
)

from knowable.errors import suggest
from knowable.study.durations import MONTHS_IN, YEAR, parse_duration, unit_size
from knowable.study.values import Duration, Names, Section, When, WrittenHorizon, parse_when

WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
LATE_BINS = ("after", "future")

Aggregate = Literal[
    "count",
    "distinct",
    "any",
    "sum",
    "mean",
    "min",
    "max",
    "first",
    "last",
    "time-since-last",
    "median",
    "sd",
    "sd-population",
    "range",
    "change",
    "time-since-first",
    "days",
    "age",
    "calendar-age",
    "days-covered",
    "duration",
    "duration-inclusive",
    "overlap",
    "overlap-inclusive",
]
AGES = ("age", "calendar-age")
_TIMES_SINCE = ("time-since-last", "time-since-first", "age")
_DURATIONS = ("duration", "duration-inclusive", "overlap", "overlap-inclusive")
_OF_INTERVALS = ("days-covered", *_DURATIONS)
_NEED_NO_VALUE = ("count", "any", "days", "calendar-age", *_OF_INTERVALS, *_TIMES_SINCE)
RECIPE_KEYS = frozenset(
    [
        "from",
        "from_",
        "where",
        "aggregate",
        "value",
        "window",
        "since",
        "until",
        "same",
        "unit",
        "accumulates",
    ]
)
"""Those that say how a value comes from records."""
Bin = Literal["before", "at", "after", "future", "unsure"]
Scalar = StrictBool | StrictInt | StrictFloat | str


class Range(Section):
    min: float | None = None
    max: float | None = None
    above: float | None = None
    below: float | None = None


def _listed(given: object) -> object:
    return [given] if isinstance(given, str | int | float) else given


def _codes_or_values(given: object) -> object:
    return Codes.model_validate(given) if isinstance(given, dict) else _listed(given)


def _as_codes(given: object) -> object:
    codes = _listed(given)
    for code in codes if isinstance(codes, list | tuple) else ():
        if isinstance(code, float):
            raise ValueError(
                f"write the code {code} in quotes, since a number loses its last zeros"
            )
        if not str(code).strip():
            raise ValueError("a code cannot be empty")
    return codes


class Codes(Section):
    """A set of codes: those that meet any of the first three keys, less those of `excluding`."""

    among: Annotated[tuple[Scalar, ...], BeforeValidator(_listed)] = ()
    starts_with: Annotated[tuple[str, ...], BeforeValidator(_as_codes)] = ()
    descendants_of: Annotated[tuple[str, ...], BeforeValidator(_as_codes)] = ()
    """Each of these concepts is included itself."""
    excluding: Annotated["tuple[Scalar, ...] | Codes", BeforeValidator(_codes_or_values)] = ()

    @model_validator(mode="after")
    def _names_some_code(self) -> Self:
        chooses = self.among or self.starts_with or self.descendants_of
        # With `excluding` alone it is every other code, which an empty list must not come to mean.
        if not chooses and (self.model_fields_set != {"excluding"} or not self.excluding):
            raise ValueError("give at least one code, in among, starts_with or descendants_of")
        return self


def _condition(given: object) -> object:
    if not isinstance(given, dict):
        return _listed(given)
    keys = [*Range.model_fields, *Codes.model_fields]
    for key in given:
        if key not in keys:
            raise ValueError(f"unknown key {key!r}. {suggest(str(key), keys)}")
    if given.keys() <= Range.model_fields.keys():
        return Range.model_validate(given)
    if given.keys() <= Codes.model_fields.keys():
        return Codes.model_validate(given)
    raise ValueError("a condition is either a range of numbers or a set of codes, not both")


def _is_year(unit: str) -> bool:
    return MONTHS_IN.get(unit.strip().lower()) == 12


def _unit_or_year(unit: str) -> str:
    if not _is_year(unit):
        unit_size(unit)
    return unit


def _hyphenated(given: object) -> object:
    return "-".join(given.replace("_", " ").split()) if isinstance(given, str) else given


def _date_or_column(given: object) -> object:
    with suppress(ValueError):
        return parse_when(given)
    return given


def _schedule(given: object) -> object:
    word = str(given).strip().lower()
    if word in (*WEEKDAYS, "month"):
        return word
    if not (step := parse_duration({"day": "1d", "week": "7d", "hour": "1h"}.get(word, given))):
        raise ValueError("the step must be longer than zero")
    return step


Condition = Annotated[tuple[Scalar, ...], Field(min_length=1)] | Range | Codes
Where = dict[str, Annotated[Condition, BeforeValidator(_condition)]]


class Drawing(Section):
    """Some records of one source."""

    from_: Annotated[str | None, Field(alias="from")] = None
    where: Where = {}


def _column_or_records(given: object) -> object:
    if not isinstance(given, str | dict | Drawing):
        raise ValueError("give the name of a column of times, or records as { from, where }")
    return Drawing.model_validate(given) if isinstance(given, dict) else given


MarkSpec = Annotated[str | Drawing, BeforeValidator(_column_or_records)]
"""A column of the examples that holds times, or the records that give each example one."""


class OutcomeSpec(Drawing):
    horizon: WrittenHorizon | None = None
    time: str | None = None
    observed_until: Annotated[str | datetime | date, BeforeValidator(_date_or_column)] | None = None
    labelled_at: str | None = None
    recurs: bool = False
    origin: str | None = None
    censoring: Literal["drop", "keep-positive", "time-to-event"] = "drop"


class PopulationSpec(Drawing):
    every: Annotated[str | timedelta, BeforeValidator(_schedule)] | None = None
    start: When | None = None
    end: When | None = None
    active_within: Duration | None = None
    episode_gap: Duration | None = None
    at: Literal["start", "end"] = "start"
    after: Duration | None = None
    controls: Annotated[StrictInt, Field(ge=1)] | None = None
    """How many to draw for each case, from those who were at risk at its moment."""
    seed: Annotated[StrictInt, Field(ge=0)] = 0

    @model_validator(mode="after")
    def _one_rule_for_the_moments(self) -> Self:
        others = self.model_fields_set & {"every", "episode_gap", "at", "after"}
        if self.controls and others:
            raise ValueError(f"with controls, the cases give the moments, so remove {min(others)}")
        return self


Weight = StrictInt | Annotated[FiniteFloat, Field(strict=True)]


def _shared_with_terms(entry: Mapping[str, Any]) -> dict[str, Any]:
    """The entry of a sum, with its keys of a recipe moved into the terms that lack their own."""
    shared = {key.removesuffix("_"): entry[key] for key in entry if key in RECIPE_KEYS}
    terms = dict(entry["sum_of"])
    for name, given in terms.items():
        if isinstance(given, Mapping):
            own = {"from" if key == "from_" else key: value for key, value in given.items()}
            terms[name] = {"aggregate": "any"} | shared | own
            if all(isinstance(keys.get("where"), Mapping) for keys in (shared, own)):
                terms[name]["where"] = {**shared["where"], **own["where"]}
    if shared and not any(isinstance(given, Mapping) for given in entry["sum_of"].values()):
        raise ValueError(f"each term has its entry's whole recipe, so remove {min(shared)}")
    return {key: entry[key] for key in entry if key not in RECIPE_KEYS} | {"sum_of": terms}


class ColumnSpec(Drawing):
    bin: Bin = "before"
    why: str | None = None
    by: Literal["model", "guess"] | None = None
    """Who proposed the bin, until a person confirms it by removing this key."""
    aggregate: Annotated[Aggregate, BeforeValidator(_hyphenated)] | None = None
    value: str | None = None
    window: Duration | None = None
    since: MarkSpec | None = None
    until: MarkSpec | None = None
    same: str | None = None
    unit: Annotated[str, AfterValidator(_unit_or_year)] = "d"
    sum_of: "dict[str, Term] | None" = None
    """Each term has a whole recipe, since those keys of the entry that they share are moved there."""
    plus: Weight = 0
    known: str | None = None
    accumulates: bool = False
    period: tuple[When, When] | None = None
    concept: StrictInt | str | None = None
    stands_for: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_a_short_form(cls, given: object) -> object:
        if isinstance(given, Mapping) and isinstance(given.get("sum_of"), Mapping):
            return _shared_with_terms(given)
        return {"bin": given} if isinstance(given, str) else given

    @model_validator(mode="after")
    def _says_enough(self) -> Self:
        recipe = self.aggregate or self.value or self.where or self.window is not None
        limits = self.since or self.until or self.same
        if (recipe or limits or self.from_) and not (self.aggregate and self.from_):
            raise ValueError("a recipe needs both from and aggregate")
        if not self.value and self.aggregate not in (None, *_NEED_NO_VALUE):
            raise ValueError(f"the aggregate {self.aggregate} needs a value: the column to read")
        if self.value and self.aggregate in AGES:
            raise ValueError(
                "an age counts from a record's time, and reads no value. Give [events] a source "
                f'whose time is the birth, such as time = "{self.value}", with static = true'
            )
        if self.value and self.aggregate in _DURATIONS:
            raise ValueError(
                "a duration runs from each record's time to its end, and reads no value. "
                'To add up a column of lengths, use aggregate = "sum"'
            )
        if self.accumulates and self.aggregate in _OF_INTERVALS:
            raise ValueError(
                f"{self.aggregate} cuts each interval at the moment, so remove accumulates"
            )
        if "unit" in self.model_fields_set and self.aggregate in ("calendar-age", "days-covered"):
            raise ValueError(f"{self.aggregate} has a unit of its own, so remove unit")
        if _is_year(self.unit) and (self.accumulates or self.aggregate not in _TIMES_SINCE):
            raise ValueError("years vary in length, so only an age or a time since takes that unit")
        says_when = {"bin", "from_", "sum_of", "known", "period", "accumulates", "concept"}
        if not self.model_fields_set & says_when:
            raise ValueError("give a bin: before, at, after, future or unsure")
        if self.accumulates and "unit" not in self.model_fields_set:
            raise ValueError('a quantity that accumulates needs its unit, such as unit = "min"')
        if self.period and self.period[0].isoformat() > self.period[1].isoformat():
            raise ValueError("the period ends before it begins")
        if self.by and self.says_how_or_when:
            raise ValueError("a recipe or a time when it is known is a person's word, so remove by")
        return self

    @model_validator(mode="after")
    def _terms_add_up(self) -> Self:
        if self.sum_of == {}:
            raise ValueError("sum_of needs at least one term")
        if "plus" in self.model_fields_set and not self.sum_of:
            raise ValueError("plus is the constant of a sum, so it needs sum_of")
        for name, term in self.terms.items():
            for milder in term.replaces:
                if milder not in self.terms:
                    hint = suggest(milder, self.terms)
                    raise ValueError(f"{name} replaces {milder!r}, which is no term. {hint}")
        for name in self.terms:
            if name in self.replaced_by(name):
                raise ValueError(f"{name} replaces itself, directly or through another term")
        return self

    @property
    def terms(self) -> dict[str, "Term"]:
        return self.sum_of or {}

    def replaced_by(self, name: str) -> set[str]:
        """The terms that this one replaces, and those that they replace in turn."""
        found: set[str] = set()
        newest = {name}
        while newest := {one for term in newest for one in self.terms[term].replaces} - found:
            found |= newest
        return found

    @property
    def has_recipe(self) -> bool:
        """Whether it says how to compute the column, by one recipe or by a sum of them."""
        return bool(self.from_ or self.sum_of)

    @property
    def computed_as(self) -> Aggregate:
        """The recipe's aggregate. An age in some unit is no longer one in completed years."""
        assert self.aggregate
        if self.aggregate == "age" and "unit" in self.model_fields_set:
            return "time-since-first"
        return self.aggregate

    @property
    def unit_length(self) -> int:
        """In microseconds."""
        return YEAR if _is_year(self.unit) else unit_size(self.unit)

    @property
    def says_how_or_when(self) -> bool:
        return bool(self.has_recipe or self.known or self.accumulates)

    @property
    def confirmed_bin(self) -> Bin:
        """The bin that a check may rely on. One that is only proposed counts as `unsure`."""
        return "unsure" if self.by else self.bin

    @property
    def is_known_in_time(self) -> bool:
        """Whether a person says that it has its value by the moment."""
        return self.confirmed_bin in ("before", "at")

    @property
    def unknowable(self) -> bool:
        """Whether a person says that it is not known in time."""
        return self.confirmed_bin in LATE_BINS

    @property
    def is_open(self) -> bool:
        """Whether `sort` may replace its bin. An `unsure` with a reason is somebody's doubt, and stays."""
        return bool(self.by) or (self.bin == "unsure" and not (self.why or self.says_how_or_when))

    def taking(self, new: "ColumnSpec") -> "ColumnSpec":
        """The entry with the bin of `new`, unless its own is a person's, or a model's against a guess."""
        outranks = self.by == "model" and self.bin != "unsure" and new.by == "guess"
        if outranks or not self.is_open:
            return self
        others = {key: value for key, value in self.declared().items() if key not in ("why", "by")}
        return ColumnSpec(**others | new.declared())


class Term(ColumnSpec):
    """One recipe in a sum."""

    weight: Weight = 1
    at_least: Weight | None = None
    """If given, the term is 1 where the recipe reaches this, and otherwise 0."""
    replaces: Names = ()
    """The terms that count for nothing where this one is present, as a milder form of it."""

    @model_validator(mode="after")
    def _is_only_a_recipe(self) -> Self:
        allowed = RECIPE_KEYS | {"weight", "at_least", "replaces", "why"}
        if others := self.model_fields_set - allowed:
            raise ValueError(f"{min(others)} is no key of a term. Give it beside sum_of")
        return self


ColumnSpec.model_rebuild()


class Unasked(ColumnSpec):
    """The entry of a column that a model was to sort and could not be asked about. `why` is the cause."""
