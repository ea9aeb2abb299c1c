"""Control runs, which tell which outputs are features, and which of those can be judged."""

from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from knowable.engines import Column
from knowable.tables import Data
from knowable.tables.data import once

from .comparing import Output, Values, as_values, differ
from .external import ignoring_input, looked_up_by_id
from .frames import Edit
from .private_names import PrivateNames
from .runs import EXAMPLES, Runner
from .ties import tied_rows

_SPARE_COLUMN = "knowable_spare_column"


@dataclass
class Probe:
    """What the control runs have shown, and all that the searches share."""

    runner: Runner
    private_names: PrivateNames
    features: list[str] = field(default_factory=list)
    """The outputs that are tested: all but the `unused` and the `nondeterministic`."""
    passed_through: dict[str, Column] = field(default_factory=dict)
    """The features that only repeat a column of the examples, with that column."""
    unused: list[str] = field(default_factory=list)
    """The label, and other unknown columns that come back and that the model does not use."""
    nondeterministic: list[str] = field(default_factory=list)
    """Outputs that differ between two runs on the same data."""
    external: list[str] = field(default_factory=list)
    """Features that seem to come from something other than the code's arguments."""

    def features_of(self, output: Output) -> list[str]:
        """The features, and any column that only this run returns."""
        if self.nondeterministic:
            # The code may pick its columns at random.
            return self.features
        new = [name for name in output.features if name not in self.runner.baseline.features]
        return self.features + new


@once
def probe_of(data: Data) -> Probe:
    """Makes the baseline and the control runs, once for both checks."""
    assert data.code
    runner = Runner(data, data.code)
    probe = Probe(runner, PrivateNames(runner))
    again = runner.run({}, "all of the data again")
    probe.unused = _unused(runner)
    for name in runner.baseline.features:
        if name in probe.unused:
            continue
        if not again or name not in again.features or runner.moved(again, name).any():
            probe.nondeterministic.append(name)
        else:
            probe.features.append(name)
    if not probe.features:
        return probe
    edits = _everything_changed(runner)
    # Code that fails on changed input does read it.
    changed = runner.run(edits, "everything changed", may_fail=True)
    probe.passed_through = _passed_through(runner, probe.features, changed, edits[EXAMPLES])
    if computed := [name for name in probe.features if name not in probe.passed_through]:
        external = ignoring_input(runner, computed, changed, are_all=computed == probe.features)
        external += looked_up_by_id(runner, computed)
        runner.tied_rows = tied_rows(runner, computed)
        probe.external = sorted(set(external) - runner.tied_rows.keys())
    return probe


def _unused(runner: Runner) -> list[str]:
    """The outputs that are named for an unknown column, and are no features.

    The label may always come back, and its time with it. Another column that the study keeps from the
    model may come back with the rest of the frame. Code that picks it out has made it a feature.
    """
    examples, returned = runner.data.examples, runner.baseline.features
    columns = [unknown.column for unknown in runner.unknown if unknown.column.name in returned]
    names = [column.name for column in columns if column not in examples.features]
    label = []
    if any(target.name in names for target in examples.targets):
        allowed = [column.name for column in examples.outcome_columns]
        allowed += filter(None, [runner.data.study.outcome.time])
        label = [name for name in names if name in allowed]
    return names if names == label or _returns_whole_frame(runner) else label


def _returns_whole_frame(runner: Runner) -> bool:
    """Whether the code returns every column, or hands on even one that it has never seen."""
    columns = runner.examples.columns
    if all(column in runner.key or column.name in runner.baseline.features for column in columns):
        return True
    output = runner.run({EXAMPLES: Edit(added=_SPARE_COLUMN)}, "a column added", may_fail=True)
    return output is not None and _SPARE_COLUMN in output.features


def _everything_changed(runner: Runner) -> dict[str, Edit]:
    """Some rows go, and every column gets other values, but for those that say whose row it is."""
    data, rng = runner.data, np.random.default_rng(runner.data.seed)
    edits = {}
    for name, frame in runner.frames.items():
        # A source loses half of its records, so that most counts change. The examples lose only a
        # quarter, since those that stay are the ones that can be compared.
        if name == EXAMPLES:
            kept = {*runner.key, data.examples.time_column, data.examples.split_column}
            kept |= set(data.examples.unit_columns)
            removed_count = len(frame) // 4
        else:
            kept = {column for column in frame.columns if data.events(name).identifies(column)}
            removed_count = len(frame) // 2
        edits[name] = Edit(removed=rng.permutation(len(frame)) < removed_count)
        changed = [column for column in frame.columns if column not in kept]
        for seed, column in enumerate(changed, start=data.seed):
            edits[name].cells[column] = _shuffled(frame[column], seed)
    return edits


def _shuffled(cells: pa.ChunkedArray, seed: int) -> pa.ChunkedArray:
    """The cells in another order. Floats also grow by 1, so that their statistics change too."""
    cells = cells.take(np.random.default_rng(seed).permutation(len(cells)))
    return pc.add(cells, pa.scalar(1, cells.type)) if pa.types.is_floating(cells.type) else cells


def _passed_through(
    runner: Runner, features: list[str], changed: Output | None, edit: Edit
) -> dict[str, Column]:
    """The features that equal a column of the examples, and follow it when it is changed."""
    frame, rows = runner.examples, runner.baseline.returned

    def fingerprint(values: Values) -> int:
        if values.dtype == object:
            return hash(tuple(values[rows]))
        # NaN has many bit patterns, which must all hash alike.
        return hash(np.where(np.isnan(values), np.nan, values)[rows].tobytes())

    def follows(name: str, column: Column) -> bool:
        if not changed or name not in changed.features:
            # With nothing to show that it is computed, its origin stays unverified.
            return True
        given = as_values(edit.cells.get(column, frame[column]))
        return not differ(given, changed.features[name])[changed.returned].any()

    columns: dict[int, list[Column]] = {}
    for column in frame.columns:
        columns.setdefault(fingerprint(as_values(frame[column])), []).append(column)
    return {
        name: column
        for name in features
        for column in columns.get(fingerprint(runner.baseline.features[name]), ())
        if follows(name, column)
    }
