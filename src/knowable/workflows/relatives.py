"""A column that is made from a leaking one leaks too. Beside the mended one, it would even isolate the leak."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from knowable.findings import Changes, Name, Text
from knowable.stats.relatives import Relatives
from knowable.stats.variables import Floats, Ints, Variable
from knowable.study import ColumnSpec
from knowable.tables import Data
from knowable.tables.in_memory import load
from knowable.tables.sums import as_floats

# An exact relation shows on this many rows. As many again are taken from those that a repair changes.
_ROWS = 1000


def with_relatives(data: Data, each: Sequence[Changes]) -> list[Changes]:
    """Each repair, made to leave out the other features that hold what it takes away."""
    leaking = {name for changes in each for name in _leaking(changes)}
    columns = [column for column in data.examples.features if column.name in leaking]
    if not columns or len(columns) == len(data.examples.features):
        return list(each)
    rebuilt = {name: new.cells for changes in each for name, new in changes.rebuilt.items()}
    mended = {name: as_floats(cells) for name, cells in rebuilt.items() if _holds_numbers(cells)}
    rows = _rows(data, mended)
    features = {feature.name: feature for feature in load(data, data.examples.features, rows)}
    relatives = Relatives(list(features.values()), {name: mended[name][rows] for name in mended})
    place = {name: position for position, name in enumerate(features)}
    targets = load(data, data.examples.outcome_columns, rows)

    def extended(changes: Changes) -> Changes:
        dropped, declared = dict(changes.dropped), dict(changes.declared)
        for leak in (features[name] for name in _leaking(changes) if name in features):
            # What goes with a copy of the target goes with the target, and the checks judge that.
            if any(_are_alike(leak, target) for target in targets):
                continue
            new = changes.rebuilt.get(leak.name) or changes.refitted.get(leak.name)
            sources = new.reads if new else ()
            for related in relatives.of(leak):
                names = [column.name for column in related]
                suspects = [name for name in names if name not in {*leaking, *sources}]
                if not suspects:
                    continue
                last = max(suspects, key=place.__getitem__)
                # A column that is made from others is added after them.
                is_derived = all(place[last] >= place[name] for name in (leak.name, *names))
                if not is_derived and len(related) == 1 and _fills_gaps(related[0], leak):
                    why = f"It gives {leak.name}, which leaks, on the rows that have both."
                    declared[last] = ColumnSpec(bin="unsure", why=why)
                elif leaking.isdisjoint(names) and (is_derived or len(suspects) == 1):
                    dropped[last] = _why(leak.name, [one for one in related if one.name != last])
                elif leaking.isdisjoint(names) or is_derived:
                    why = f"{' and '.join(names)} together give {leak.name}, which leaks."
                    declared |= dict.fromkeys(suspects, ColumnSpec(bin="unsure", why=why))
        return replace(changes, dropped=dropped, declared=declared)

    return list(map(extended, each))


def _are_alike(one: Variable, other: Variable) -> bool:
    """Whether each value of the one goes with a single value of the other, and the reverse."""
    both = ~one.missing & ~other.missing
    codes = np.array([one.codes[both], other.codes[both]])
    pairs = np.unique(codes, axis=1).shape[1]
    return all(len(np.unique(own)) == pairs for own in codes) and pairs < both.sum() / 2


def _fills_gaps(other: Variable, leak: Variable) -> bool:
    """Whether it varies where the leak is empty, as an amount due does beside the amount paid."""
    return len(np.unique(other.codes[leak.missing & ~other.missing])) > 1


def _leaking(changes: Changes) -> Iterator[str]:
    yield from (*changes.dropped, *changes.rebuilt)
    yield from (name for name, refitted in changes.refitted.items() if refitted.reads_labels)


def _why(leak: str, beside: Sequence[Variable]) -> Text:
    if not beside:
        return Text("it rises and falls with the leaking values of {leak}", leak=Name(leak))
    says = "together with {other} it gives back the leaking values of {leak}"
    return Text(says, other=Name(beside[0].name), leak=Name(leak))


def _holds_numbers(cells: pa.Array | pa.ChunkedArray) -> bool:
    kind = cells.type
    return bool(
        pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind)
    )


def _rows(data: Data, mended: Mapping[str, Floats]) -> Ints:
    """Only where a feature is changed can a relation to its old values be told from one to its new."""
    rng, count = np.random.default_rng(data.seed), data.examples.count
    rows = [rng.permutation(count)[:_ROWS]]
    for column in (column for column in data.examples.features if column.name in mended):
        old = load(data, [column])[0].values
        changed = np.flatnonzero(~np.isclose(old, mended[column.name], equal_nan=True))
        rows.append(rng.permutation(changed)[: _ROWS // len(mended) + 1])
    return np.unique(np.concatenate(rows))
