"""Sorts the code's outputs: which are features, and which of those a probe can speak for."""

from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from knowable.engines import Column
from knowable.study.durations import DAY, HOUR
from knowable.tables import Data
from knowable.tables.data import once
from knowable.tables.in_memory import moments

from .comparing import Output, Values, as_values, differ
from .frames import Edit, altered
from .runs import EXAMPLES, Runner
from .ties import rows_left_to_chance

_SPARE_COLUMN = "knowable_spare_column"


@dataclass
class Probe:
    runner: Runner
    features: list[str] = field(default_factory=list)
    """The outputs that are tested: all but the `unused` and the `unsteady`."""
    passed_through: dict[str, Column] = field(default_factory=dict)
    """The features that only repeat a column of the examples, with that column."""
    unused: list[str] = field(default_factory=list)
    """The label, and other unknown columns that come back and that the model does not use."""
    unsteady: list[str] = field(default_factory=list)
    """Outputs that differ between two runs on the same data."""
    outside: list[str] = field(default_factory=list)
    """Features that seem to come from something other than the code's arguments."""

    def features_of(self, output: Output) -> list[str]:
        """The features, and any column that only this run returns."""
        whole = self.runner.whole.features
        if self.unsteady:
            # The code may pick its columns at random.
            return self.features
        return [*self.features, *(name for name in output.features if name not in whole)]


@once
def probe_of(data: Data) -> Probe:
    assert data.code
    probe = Probe(runner := Runner(data, data.code))
    again = runner.run({}, "all of the data again")
    probe.unused = _unused(runner)
    for name in runner.whole.features:
        if name in probe.unused:
            continue
        if not again or name not in again.features or runner.moved(again, name).any():
            probe.unsteady.append(name)
        else:
            probe.features.append(name)
    if not probe.features:
        return probe
    edits = _everything_changed(runner)
    # Code that chokes on changed input does read it.
    changed = runner.run(edits, "everything changed", may_fail=True)
    probe.passed_through = _passed_through(runner, probe.features, changed, edits[EXAMPLES])
    if computed := [name for name in probe.features if name not in probe.passed_through]:
        outside = {*_ignoring_input(probe, computed, changed), *_tied_to_names(runner, computed)}
        runner.left_to_chance = rows_left_to_chance(runner, computed)
        probe.outside = sorted(outside - runner.left_to_chance.keys())
    return probe


def _unused(runner: Runner) -> list[str]:
    """The outputs that are named for an unknown column, and are no features.

    The label may always come back, and its time with it. Another column that the study keeps from the
    model may come back with the rest of the frame. Code that picks it out has made it a feature.
    """
    examples, returned = runner.data.examples, runner.whole.features
    names = [
        unknown.column.name
        for unknown in runner.unknown
        if unknown.column not in examples.features and unknown.column.name in returned
    ]
    label = []
    if examples.target and examples.target.name in names:
        label = [
            name for name in names if name in (examples.target.name, runner.data.study.outcome.time)
        ]
    return names if names == label or _returns_whole_frame(runner) else label


def _returns_whole_frame(runner: Runner) -> bool:
    """Whether the code returns every column, or hands on even one that it has never seen."""
    columns = runner.data.examples.table.columns
    if all(column in runner.key or column.name in runner.whole.features for column in columns):
        return True
    output = runner.run({EXAMPLES: Edit(added=_SPARE_COLUMN)}, "a column added", may_fail=True)
    return output is not None and _SPARE_COLUMN in output.features


def _everything_changed(runner: Runner) -> dict[str, Edit]:
    """Some rows go, and every column gets other values, but for those that say whose row it is."""
    data, rng = runner.data, np.random.default_rng(runner.data.seed)
    edits = {}
    for name, frame in runner.frames.items():
        if name == EXAMPLES:
            kept = {*runner.key, data.examples.time_column, data.examples.split_column}
            kept |= {unit.column for unit in data.examples.units}
            changed = [column for column in frame.table.columns if column not in kept]
        else:
            changed = [
                column for column in frame.table.columns if not data.events(name).identifies(column)
            ]
        cells = {
            column: altered(frame[column], data.seed + at) for at, column in enumerate(changed)
        }
        edits[name] = Edit(
            rng.permutation(len(frame)) < len(frame) // (4 if name == EXAMPLES else 2), cells
        )
    return edits


def _passed_through(
    runner: Runner, features: list[str], changed: Output | None, edit: Edit
) -> dict[str, Column]:
    """The features that equal a column of the examples, and follow it when it is changed."""
    frame, rows = runner.frames[EXAMPLES], runner.whole.returned

    def fingerprint(values: Values) -> int:
        if values.dtype == object:
            return hash(tuple(values[rows]))
        return hash(np.where(np.isnan(values), np.nan, values)[rows].tobytes())

    def follows(name: str, column: Column) -> bool:
        if not changed or name not in changed.features:
            # With nothing to show that it is computed, its origin stays unverified.
            return True
        given = as_values(edit.cells.get(column, frame[column]))
        return not differ(given, changed.features[name])[changed.returned].any()

    columns: dict[int, list[Column]] = {}
    for column in frame.table.columns:
        columns.setdefault(fingerprint(as_values(frame[column])), []).append(column)
    return {
        name: column
        for name in features
        for column in columns.get(fingerprint(runner.whole.features[name]), ())
        if follows(name, column)
    }


def _ignoring_input(probe: Probe, features: list[str], output: Output | None) -> list[str]:
    """Features that stay the same when all but the key changes, and are no part of the calendar."""
    runner, data = probe.runner, probe.runner.data
    if not output:
        return []
    unmoved = [
        name
        for name in features
        if name in output.features and not runner.moved(output, name).any()
    ]
    constant = [
        name
        for name in unmoved
        if _is_fixed_by(runner.whole.features[name], np.zeros(len(output.given)))
    ]
    if len(constant) == len(probe.features):
        return unmoved
    return [
        name
        for name in unmoved
        if name not in constant and not _follows_calendar(data, runner.whole.features[name])
    ]


def _follows_calendar(data: Data, values: Values) -> bool:
    if not data.examples.time_column:
        return False
    query = f"SELECT {data.examples.moment.wall} FROM {data.examples.core} ORDER BY row_no"
    stamps = data.engine.arrow(query)[0].fill_null(0).cast(pa.timestamp("us"))
    parts = [pc.year, pc.month, pc.day, pc.day_of_week, pc.day_of_year, pc.iso_week]
    times = np.nan_to_num(moments(data))
    if any(
        _is_fixed_by(values, part)
        for part in (*(np.asarray(f(stamps)) for f in parts), times % DAY // HOUR)
    ):
        return True
    if values.dtype == object or not np.ptp(times):
        return False
    # Or a plain count of time.
    return bool(abs(np.corrcoef(np.nan_to_num(values), times)[0, 1]) > 0.9999)


def _is_fixed_by(values: Values, groups: Values) -> bool:
    _, firsts, which = np.unique(groups, return_index=True, return_inverse=True)
    return len(firsts) <= len(groups) * 0.8 and not differ(values, values[firsts[which]]).any()


def _tied_to_names(runner: Runner, features: list[str]) -> list[str]:
    """Each entity takes the next one's identifier, which only a look-up elsewhere can notice."""
    data, columns = runner.data, {}
    entities = [data.study.examples.entity, *(spec.entity for spec in data.study.events.values())]
    if not data.examples.entity or any(entity and entity.pattern for entity in entities):
        return []
    columns[EXAMPLES] = data.examples.entity.column
    for name, spec in data.study.events.items():
        if found := data.sources.events(name).find(
            spec.entity.column if spec.entity else columns[EXAMPLES].name
        ):
            columns[name] = found
    cells = {name: runner.frames[name][column] for name, column in columns.items()}
    kinds = {pa.types.is_integer(ids.type) for ids in cells.values()}
    if len(kinds) > 1 or any(
        not (pa.types.is_integer(c.type) or pa.types.is_string(c.type)) for c in cells.values()
    ):
        return []
    names = sorted({name for ids in cells.values() for name in pc.unique(ids).to_pylist()} - {None})
    following = pa.array([*names[1:], names[-1] + (1 if kinds.pop() else "z")])
    edits = {
        name: Edit(None, {columns[name]: following.take(pc.index_in(ids, pa.array(names)))})
        for name, ids in cells.items()
    }
    if not (output := runner.run(edits, "entities renamed", may_fail=True)):
        return features
    return [
        name for name in features if name in output.features and runner.moved(output, name).any()
    ]
