"""Reads columns in order of time within each entity, for the searches that follow a series."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from knowable.checks.wording import named
from knowable.engines import Column, Kind
from knowable.findings import Name, Text
from knowable.stats.variables import Floats, Ints, Variable, distinct
from knowable.study.durations import DAY, HOUR
from knowable.tables import Data
from knowable.tables.data import once
from knowable.tables.horizons import MOST_ENTITIES_PER_ROW
from knowable.tables.in_memory import load, typed, unit_numbers, whole_target
from knowable.tables.row_times import moments, on_each_row
from knowable.tables.times import Scale

from .series import Series

# Filters and gaps are shortlisted on stretches from the start, the middle and the end of a long
# table, so that a column which begins late or stops early is seen. Each holds four years of days.
_STRETCHES = 3
_STRETCH_ROWS = 1500
# A larger value is a code for a missing one, such as the largest double, and its square would overflow.
_LARGEST_NUMBER = 1e100


@dataclass(frozen=True, eq=False)
class Excerpt:
    """Some stretches of the series, or all of a short one, with the numeric columns on them."""

    series: Series
    """Each entity's part of a stretch counts as an entity of its own."""
    positions: Ints
    """Where each row stands in the whole series."""
    features: list[Variable]
    target: Variable | None


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Panel(Data):
    """The data, to be searched as if the `key` were a part of the declared entity."""

    key: tuple[Column, ...]
    entities: Ints
    """A number for each row's series."""


def _key(data: Data) -> tuple[Column, ...]:
    """A panel shares what `once` remembers, so what depends on the series is filed under this."""
    return data.key if isinstance(data, Panel) else ()


def series_of(data: Data) -> Series:
    return _series_by(data, _key(data))


def entity_names(data: Data) -> tuple[Name, ...]:
    """The columns whose rows make one series."""
    declared = list(data.examples.entity.columns) if data.examples.entity else []
    if isinstance(data, Panel) and not _entities_repeat(data):
        declared = []
    return named([*declared, *_key(data)])


@once
def _entities_repeat(data: Data) -> bool:
    """Whether the declared entities have enough rows each to be series of their own."""
    entities = unit_numbers(data, "entity")
    repeats = len(distinct(entities)) < MOST_ENTITIES_PER_ROW * len(entities)
    return bool(data.examples.entity) and repeats


@once
def _series_by(data: Data, key: tuple[Column, ...]) -> Series:
    if key and isinstance(data, Panel):
        return Series(data.entities, moments(data))
    entities = unit_numbers(data, "entity")
    return Series(entities if _entities_repeat(data) else np.zeros_like(entities), moments(data))


@once
def numeric_features(data: Data) -> list[Column]:
    """The features that hold numbers, times, or true and false."""
    return [
        column
        for column in data.examples.features
        if column.kind is Kind.BOOLEAN or typed(data, column).kind != "text"
    ]


@once
def target_numbers(data: Data) -> Variable | None:
    """The target on every row, if it is a quantity or a yes or no."""
    target = whole_target(data) if data.examples.target else None
    if target and target.variable.ordered:
        return target.variable
    if target and target.is_binary:
        return replace(target.variable, kind="number", values=target.y, labels=())
    return None


def whole_column(data: Data, column: Column) -> Variable:
    """A feature, the target or the moment as numbers, in the table's order."""
    if column == data.examples.target and (target := target_numbers(data)):
        return target
    return _as_numbers(load(data, [column])[0])


def _as_numbers(variable: Variable) -> Variable:
    numbers = variable.as_numbers()
    is_code = np.abs(numbers.values) > _LARGEST_NUMBER
    if not is_code.any():
        return numbers
    return replace(numbers, values=np.where(is_code, np.nan, numbers.values))


def in_series(data: Data, column: Column) -> Variable:
    return whole_column(data, column).take(series_of(data).order)


def load_rows(data: Data, columns: Sequence[Column], rows: Ints) -> list[Variable]:
    """The columns as numbers at `rows`, which may come in any order."""
    loaded, places = load(data, columns, np.sort(rows)), rows.argsort().argsort()
    return [_as_numbers(variable).take(places) for variable in loaded]


def excerpt_of(data: Data) -> Excerpt:
    return _excerpt_by(data, _key(data))


@once
def _excerpt_by(data: Data, key: tuple[Column, ...]) -> Excerpt:
    series = _series_by(data, key)
    count = len(series.order)
    positions = np.arange(count)
    if count > _STRETCHES * _STRETCH_ROWS:
        starts = np.linspace(0, count - _STRETCH_ROWS, _STRETCHES).astype(np.intp)
        positions = (starts[:, None] + np.arange(_STRETCH_ROWS)).ravel()
    continues = (np.diff(positions, prepend=-1) == 1) & (series.before[positions] > 0)
    part = Series(np.cumsum(~continues), series.moments[positions])
    rows, target = series.order[positions], target_numbers(data)
    features = load_rows(data, numeric_features(data), rows)
    return Excerpt(part, positions, features, target.take(rows) if target else None)


def calendar_periods(data: Data) -> dict[str, Floats]:
    """For each length of calendar period, a number for the one in which each row's moment lies."""
    examples = data.examples
    if not examples.time_column or examples.moment.scale is not Scale.CALENDAR:
        return {}
    wall = np.nan_to_num(on_each_row(data, examples.moment.wall))
    days = wall // DAY
    months = days.astype("datetime64[D]").astype("datetime64[M]").astype(float)
    # 1 January 1970 was a Thursday.
    return {
        "hour": wall // HOUR,
        "day": days,
        "week": (days + 3) // 7,
        "week from Sunday": (days + 4) // 7,
        "month": months,
        "quarter": months // 3,
        "year": months // 12,
    }


def of_the_same_entity(data: Data, says: Text) -> Text:
    """The words for a formula, with the entity within which it runs, if there is one."""
    if not (isinstance(data, Panel) or _entities_repeat(data)):
        return says
    return Text("{says} of the same {entity}", says=says, entity=entity_names(data))


def in_table_order(data: Data, values: Floats) -> pa.Array:
    """Cells for a feature, from its values in the series' order."""
    placed = np.full(data.examples.count, np.nan)
    placed[series_of(data).order] = values
    return pa.array(placed, from_pandas=True)
