"""A seeded sample of whole entities, in memory."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from knowable.engines import Column
from knowable.stats.targets import Target, binary_target, other_target
from knowable.stats.variables import Floats, Ints, Mask, Variable, to_variable
from knowable.study import Boundary
from knowable.tables import Data
from knowable.tables.column_availability import availability
from knowable.tables.column_types import Typed, settle_value
from knowable.tables.data import once
from knowable.tables.embargo import deadline, label_end
from knowable.tables.positive import is_positive

_FEWEST_ENTITIES = 50
_RARE_SHARE = 0.03


@dataclass(frozen=True, eq=False)
class Sample:
    rows: Ints
    """Positions among the examples, from 0."""
    features: tuple[Variable, ...]
    target: Target
    units: Ints
    """Rows with one number stay together: an entity, or else rows that are identical."""
    seed: int

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, rows: Ints | Mask) -> "Sample":
        features = tuple(feature.take(rows) for feature in self.features)
        return Sample(
            self.rows[rows], features, self.target.take(rows), self.units[rows], self.seed
        )

    def predicting(self, target: Target) -> "Sample":
        return replace(self, target=target)

    @cached_property
    def unit_count(self) -> int:
        return len(np.unique(self.units))

    def folds(self, count: int) -> Ints:
        """Each row's fold. Units are dealt out in order of their labels, so folds are alike."""
        _, unit = np.unique(self.units, return_inverse=True)
        label = np.bincount(unit, self.target.y) / np.bincount(unit)
        rng = np.random.default_rng(self.seed)
        order = np.lexsort((rng.random(len(label)), label))
        deals = rng.permuted(np.tile(np.arange(count), (len(order) // count + 1, 1)), axis=1)
        fold = np.empty(len(order), dtype=np.intp)
        fold[order] = deals.ravel()[: len(order)]
        return fold[unit]


@once
def typed(data: Data, column: Column) -> Typed:
    return settle_value(data.examples, column, data.study.moment.zone)


def load(data: Data, columns: Sequence[Column], rows: Ints | None = None) -> list[Variable]:
    """The values of `columns` at the ascending positions `rows`, or on every row."""
    if not columns:
        return []
    settled = [typed(data, column) for column in columns]
    table = data.examples.table
    source = table.in_order
    if rows is not None and len(rows) < data.examples.count:
        chosen = data.engine.attach_arrow(pa.table({"row_no": rows + 1}))
        source = f"{table.numbered} WHERE row_no IN (SELECT c0 FROM {chosen.sql}) ORDER BY row_no"
    selected = ", ".join(f"{one.sql} AS v{place}" for place, one in enumerate(settled))
    cells = data.engine.arrow(f"SELECT {selected} FROM {source}")
    return list(map(to_variable, settled, cells.columns))


@once
def whole_target(data: Data) -> Target:
    examples = data.examples
    assert examples.target
    (variable,) = load(data, [examples.target])
    if not (positive := is_positive(data)):
        return other_target(variable, examples.spec.task)
    y = data.engine.arrow(f"SELECT CAST({positive} AS INTEGER) FROM {examples.table.in_order}")[0]
    return binary_target(variable, np.asarray(y.cast(pa.float64())))


@once
def unit_numbers(data: Data, unit: str) -> Ints:
    """A number for each row's value of `unit`, a column of the core. Unknown ones stand alone."""
    numbers = data.engine.arrow(f"""
        SELECT CASE WHEN {unit} IS NULL THEN row_no ELSE MIN(row_no) OVER (PARTITION BY {unit}) END
        FROM {data.examples.core} ORDER BY row_no""")
    return np.asarray(numbers[0]).astype(np.intp) - 1


@once
def moments(data: Data) -> Floats:
    """Each row's moment in microseconds, or NaN."""
    return on_each_row(data, "moment")


@once
def label_times(data: Data, boundary: Boundary) -> tuple[Floats, Floats]:
    """When each row's label ends, and the latest such end that the row's own moment may know."""
    moment = data.examples.moment
    ends = label_end(moment, data.study.outcome.horizon, boundary)
    return on_each_row(data, ends), on_each_row(data, deadline(moment, boundary))


def on_each_row(data: Data, time: str) -> Floats:
    """`time` is SQL over the examples' core."""
    query = f"SELECT CAST({time} AS DOUBLE) FROM {data.examples.core} ORDER BY row_no"
    return np.asarray(data.engine.arrow(query)[0].cast(pa.float64()))


def draw(
    data: Data,
    eligible: Mask,
    most_rows: int,
    *,
    favour_rare: bool = False,
    units: Ints | None = None,
) -> Sample:
    """Up to `most_rows` of the eligible rows, in whole `units` or entities, with every feature."""
    examples, target = data.examples, whole_target(data)
    unit = next((unit for unit in examples.units if unit.role != "group"), None)
    known = unit or units is not None
    if units is None:
        units = unit_numbers(data, unit.sql) if unit else np.arange(examples.count)
    rows = np.flatnonzero(eligible)
    if len(rows) > most_rows:
        rare = favour_rare and target.kind != "regression"
        weights = _favour_rare(target.y[rows]) if rare else np.ones(len(rows))
        rows = rows[whole_units(units[rows], weights, most_rows, data.seed)]
    features = tuple(load(data, examples.features, rows))
    together = units[rows] if known else _identical(features, len(rows))
    return Sample(rows, features, target.take(rows), together, data.seed)


def as_it_stood(
    data: Data, sample: Sample, feature: Variable, offset: int, leaks: bool
) -> Variable:
    """The feature at a moment `offset` from the examples' time: empty where it was not known yet."""
    spec, known = data.examples.bins.get(feature.column), availability(data, feature.column, offset)
    if not known or (spec and (spec.unknowable or (spec.from_ and leaks))):
        hidden = leaks or (spec and spec.bin == "at" and offset < 0)
        return replace(feature, values=np.full(len(sample), np.nan)) if hidden else feature
    sql = known.as_it_stood or f"CASE WHEN NOT {known.late} THEN 1 END"
    query = f"SELECT CAST({sql} AS DOUBLE) FROM {data.examples.rows} ORDER BY row_no"
    values = np.asarray(data.engine.arrow(query)[0])[sample.rows]
    return replace(feature, values=values if known.as_it_stood else values * feature.values)


def _favour_rare(classes: Floats) -> Floats:
    """Weights that give each rare class enough rows to be screened."""
    share = np.bincount(classes.astype(int))[classes.astype(int)] / len(classes)
    weights: Floats = np.maximum(1, min(_RARE_SHARE, 0.5 / len(np.unique(classes))) / share)
    return weights


def whole_units(units: Ints, weights: Floats, most_rows: int, seed: int) -> Ints:
    """Positions of whole units, drawn by weight. Units so large that few would fit are thinned."""
    rng = np.random.default_rng(seed)
    _, unit, sizes = np.unique(units, return_inverse=True, return_counts=True)
    largest = max(1, most_rows // min(len(sizes), _FEWEST_ENTITIES))
    kept = rng.random(len(unit)) < largest / sizes[unit]
    weight = np.zeros(len(sizes))
    np.maximum.at(weight, unit, weights)
    order = np.argsort(rng.random(len(sizes)) / weight)
    fits = np.cumsum(np.bincount(unit[kept], minlength=len(sizes))[order]) <= most_rows
    fits[0] = True
    return np.flatnonzero(kept & np.isin(unit, order[fits]))


def _identical(features: Sequence[Variable], count: int) -> Ints:
    """Copies share a unit, unless rows are so coarse that most coincide."""
    same = np.zeros(count, dtype=np.intp)
    for feature in features:
        same = np.unique(same * (len(feature.levels) + 1) + feature.codes, return_inverse=True)[1]
        if same.max() == count - 1:
            break
    return same if same.max() >= count / 2 else np.arange(count)
