"""The study's keys as typed keywords, so that an editor can offer them. A test holds them to the model."""

import os
from collections.abc import Mapping, Sequence
from datetime import date, timedelta
from typing import Any, Literal, Protocol, TypedDict

from knowable.study.model import Study


class DataFrame(Protocol):
    """A pandas, Polars, Arrow or Spark frame."""

    @property
    def columns(self) -> Any: ...


class Array(Protocol):
    """A numpy array, a sparse matrix or a series."""

    @property
    def shape(self) -> Any: ...


Location = str | os.PathLike[str]
Keys = Mapping[str, Any]
"""A section of a study file, as a dict."""
Values = Array | Sequence[Any]
"""Something for each row, in the rows' order."""
Source = Location | DataFrame | Values | Keys
"""A path, a frame, an array, a dict of lists, a place in a database, or a table for each side."""
StudyOrTable = Study | Source
"""A `Study`, its keys as a dict, the path of its file, or just the examples."""
Names = str | Sequence[str]
Length = str | timedelta


class KeysButEntity(TypedDict, total=False):
    """For `timeline`, whose `entity` is the one to draw."""

    question: str
    """What is predicted, for whom and when, in a sentence."""
    claim: Literal["new-entities", "later-times", "new-entities-later", "new-sites"]
    """Whom the model is for, which decides what a split must keep apart."""
    privacy: Literal["standard", "all-of-us"]
    max_gigabytes: float
    """The most that BigQuery may bill for one command."""
    waive: Sequence[Keys]
    """Each names a `check`, and says `why` its finding is accepted."""
    test: Source
    """A second table, which is held out from the first; or `(X_test, y_test, groups_test)`."""

    # Whole sections.
    examples: Keys
    moment: Keys
    outcome: Keys
    events: Mapping[str, Keys]
    """The sources of records by name, each with its `source` and `time`."""
    columns: Mapping[str, str | Keys]
    """Each feature's bin, such as "before" or "after", or its recipe."""
    moments: Mapping[str, Length]
    population: Keys
    serving: Keys
    duplicates: Keys
    hierarchy: Keys
    omop: Keys
    meds: Keys

    # Keys of [examples].
    source: Source
    target: Names | Keys
    """The column to predict, several such, or {"time": ..., "event": ...} for survival."""
    positive: str | bool | float
    """The target's value that counts as positive."""
    task: Literal["classification", "regression"]
    time: str | Values
    """The column with the moment of prediction."""
    split: str | Values
    """The column with train, validation, test or fold numbers."""
    key: Names
    """The columns that identify one row."""
    groups: str | Sequence[Names] | Values
    """Further columns whose values must not cross the split. A list within it is one unit.

    It may also be each row's group, as scikit-learn takes it.
    """
    grain: Literal["event", "snapshot", "episode"]
    episode: str
    site: Names | Values
    """The columns with the hospital, the scanner and the like. `new-sites` holds out the first."""
    ignore: Names
    """Columns that the model does not use."""
    features: Names
    """The columns that it does use, in place of `ignore`."""

    # How the examples are read. To skip lines above the header, give examples={"skip": 2}.
    date_format: str
    time_unit: str
    precision: Literal["date", "instant"]
    decimal: Literal[".", ","]
    missing: Names
    encoding: str
    delimiter: str
    quote: str
    header: bool
    sheet: int | str
    table: str
    query: str

    # Keys of [moment].
    boundary: Literal["before-day", "before", "through", "through-day"]
    """Which records a prediction may use."""
    gap: Length
    history: Length
    zone: str | None
    shifted: bool

    # Keys of [outcome]. Its `time` goes inside outcome={...}.
    horizon: Length
    """How far ahead the label looks, such as "30d", "3mo", "1y" or "5 rows"."""
    from_: str
    where: Keys
    observed_until: str | date
    labelled_at: str
    recurs: bool
    origin: str
    censoring: Literal["drop", "keep-positive", "time-to-event"]


class KeysButY(KeysButEntity, total=False):
    """For `audit`, which also takes `y` by position."""

    entity: Names | Keys | Values
    """The column, or the columns together, that say whom or what a row is about."""


class StudyKeys(KeysButY, total=False):
    """The keys of a study, which every function takes as keywords. They override a study file's."""

    y: Values
    """Each row's label, in place of `target`."""
