"""Which features a probe can speak for: those that are repeatable, and made from what the code is given."""

from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from knowable.learning.probing.frames import Edit, altered
from knowable.learning.probing.runs import EXAMPLES, Runner, Values, as_values, differ, is_empty
from knowable.learning.sample import moments
from knowable.study.durations import DAY, HOUR
from knowable.tables import Data
from knowable.tables.data import once


@dataclass
class Probe:
    runner: Runner
    steady: list[str] = field(default_factory=list)
    """The features that are computed, and the same on each run."""
    passed_through: list[str] = field(default_factory=list)
    unsteady: list[str] = field(default_factory=list)
    outside: list[str] = field(default_factory=list)
    """Steady features that seem to come from something other than the code's arguments."""


@once
def probe_of(data: Data) -> Probe:
    probe = Probe(runner := Runner(data, *data.code))
    frame, again = runner.frames[EXAMPLES], runner.run({}, "all of the data again")
    given = {column.name: as_values(frame[column]) for column in frame.table.columns}
    for name, values in runner.whole.features.items():
        if (
            name in given
            and not (differ(given[name], values) & ~is_empty(values)).any()
            and _same_gaps(given[name], values)
        ):
            probe.passed_through.append(name)
        elif not again or name not in again.features or runner.moved(again, name).any():
            probe.unsteady.append(name)
        else:
            probe.steady.append(name)
    if probe.steady:
        probe.outside = sorted(
            {*_deaf(runner, probe.steady), *_tied_to_names(runner, probe.steady)}
        )
    return probe


def _same_gaps(given: Values, returned: Values) -> bool:
    return not np.any(is_empty(given) & ~is_empty(returned))


def _deaf(runner: Runner, features: list[str]) -> list[str]:
    """Features that stay the same when all but the key changes, and are no part of the calendar."""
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
    failures = len(runner.failures)
    if not (output := runner.run(edits, "everything changed")):
        # Code that chokes on changed input does read it.
        del runner.failures[failures:]
        return []
    deaf = [
        name
        for name in features
        if name in output.features and not runner.moved(output, name).any()
    ]
    constant = [
        name
        for name in deaf
        if _is_fixed_by(runner.whole.features[name], np.zeros(len(output.given)))
    ]
    if len(constant) == len(features):
        return deaf
    return [
        name
        for name in deaf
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
        if found := data.source(name).find(
            spec.entity.column if spec.entity else columns[EXAMPLES].name
        ):
            columns[name] = found
    cells = {name: runner.frames[name][column] for name, column in columns.items()}
    kinds = {pa.types.is_integer(one.type) for one in cells.values()}
    if len(kinds) > 1 or any(
        not (pa.types.is_integer(c.type) or pa.types.is_string(c.type)) for c in cells.values()
    ):
        return []
    names = sorted({name for one in cells.values() for name in pc.unique(one).to_pylist()} - {None})
    following = pa.array([*names[1:], names[-1] + (1 if kinds.pop() else "z")])
    edits = {
        name: Edit(None, {columns[name]: following.take(pc.index_in(one, pa.array(names)))})
        for name, one in cells.items()
    }
    failures = len(runner.failures)
    if not (output := runner.run(edits, "entities renamed")):
        del runner.failures[failures:]
        return features
    return [name for name in features if runner.moved(output, name).any()]
