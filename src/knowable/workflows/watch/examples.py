"""The split that the code made, over the source's own rows, with the columns that the code dropped."""

from dataclasses import dataclass
from typing import Any

import narwhals as nw
import numpy as np
import pyarrow as pa

from knowable.execution.watch.columns import against_source, kept_columns, used_columns
from knowable.execution.watch.evaluations import Evaluation
from knowable.execution.watch.events import Run
from knowable.execution.watch.lineage.cells import Grid, Ints, is_text
from knowable.execution.watch.lineage.rows import Lookup, Rows, distinct
from knowable.execution.watch.lineage.tables import Source, Table
from knowable.execution.watch.lineage.user_data import library_of, take
from knowable.execution.watch.watched import Watched
from knowable.stats.variables import combinations_of, renumber

# Each row of each fold is held and searched. A loop's last ten folds always are, and earlier ones
# up to a million rows in all, which takes seconds and is leave-one-out on a thousand rows.
_FOLDS_ALWAYS_AUDITED = 10
_MOST_PLACED = 1_000_000
# More columns than these that no source has are an embedding or a picture, and tell nothing singly.
_MOST_DERIVED = 100
# Single precision can merge or part a few values of a rescaled amount, and so add this many pairs.
_ROUNDING_APART = 1.02


Folds = list[tuple[Ints, Ints]]


@dataclass(frozen=True)
class Examples:
    frame: Any
    folds: Folds
    """Empty if no rows were held out. Rows that look alike may stand in each other's place."""
    sure_folds: Folds
    """The same without the rows in doubt, for what depends on a row's patient or day."""
    target: str | None
    features: list[str]
    in_doubt: int
    """How many rows look so like others that it is unknown which side they are on."""
    folds_left_out: int
    """How many earlier folds of a long loop are not among `folds`."""
    split_key: int
    """The same for two splits that have the same rows on each side."""


def recover(watched: Watched, evaluation: Evaluation) -> Examples | None:
    all_turns = watched.turns(evaluation)
    size = len(evaluation.training) + len(evaluation.held_out)
    turns = all_turns[-max(_FOLDS_ALWAYS_AUDITED, _MOST_PLACED // size) :]
    sides = [(_apart(turn.training, turn), turn.held_out) for turn in turns]
    every = Rows(distinct(side.ids for pair in sides for side in pair))
    # A file that was read twice is there once.
    once = {id(source.table.rows): source for source in reversed(watched.run.sources)}
    sources = [one for one in reversed(once.values()) if (one.positions(every) >= 0).any()]
    sources = [one for one in sources if library_of(one.table.data) != "scipy"]
    if not sources:
        return None
    main = watched.run.source_of(evaluation.training)
    main = main if main in sources else sources[0]
    parts = [(one, at[at >= 0]) for one in sources for at in [one.positions(every)]]
    ids = np.concatenate([one.table.rows.ids[at] for one, at in parts])
    frames = [_frame(one, at) for one, at in parts]
    if len({frame.implementation for frame in frames}) > 1:
        frames = [nw.from_native(frame.to_arrow(), eager_only=True) for frame in frames]
    frame = nw.concat(frames, how="diagonal") if len(frames) > 1 else frames[0]
    names, row_of = _names(main), Lookup(ids)
    features = [names[column] for column in sorted(used_columns(evaluation.fit.table, main))]
    origin, target = watched.target(evaluation.fit), None
    label_column = origin.column if origin and origin.is_whole and origin.source is main else None
    added = _derived(turns, main, row_of, frame.columns, label_column)
    if label_column is not None:
        target = names[label_column]
        if target in features:
            features.remove(target)
        if label_column in _kept(evaluation.fit.table, main, label_column).values():
            copy = _unused(f"{target} as a feature", frame.columns)
            frame, features = frame.with_columns(nw.col(target).alias(copy)), [*features, copy]
    features += added
    if not target and (labels := _labels(turns, row_of)) is not None:
        own = evaluation.fit.labels.cells.names if evaluation.fit.labels else None
        target = _unused(
            own[0] if own and not own[0].isdigit() else "target", [*frame.columns, *added]
        )
        added[target] = labels
    for name, values in added.items():
        column = nw.new_series(name, values, backend=frame.implementation)
        frame = frame.with_columns(column.fill_nan(None))
    if evaluation.loop and not evaluation.loop.folds_seen:
        sides = []
    folds, sure_folds, in_doubt = _folds(watched.run, sides, row_of)
    left_out = len(all_turns) - len(turns)
    key = hash((ids.tobytes(), *(hash(side.tobytes()) for fold in folds for side in fold)))
    return Examples(frame.to_native(), folds, sure_folds, target, features, in_doubt, left_out, key)


def _apart(training: Rows, turn: Evaluation) -> Rows:
    """Two sides that were traced one by one have each taken the first of the rows that look alike."""
    if turn.loop or not turn.is_held_out:
        return training
    return training.apart_from(turn.held_out)


def _in_doubt(run: Run, side: Rows) -> Ints:
    """The rows of a side that may really be other rows, of another patient or day."""
    members, labels = side.split_lookalikes()
    numbers, positions = run.places(Rows(members))
    contents = np.zeros(len(members), np.uint64)
    for number, source in enumerate(run.sources):
        contents[numbers == number] = source.table.cells.hashes[positions[numbers == number]]
    # It does not matter which row is on which side if the file repeats them in every column.
    _, firsts, sets = np.unique(labels, return_index=True, return_inverse=True)
    mixed = labels[contents != contents[firsts][sets]]
    return side.ids[np.isin(side.ids, members[np.isin(labels, mixed)])]


def _folds(run: Run, sides: list[tuple[Rows, Rows]], row_of: Lookup) -> tuple[Folds, Folds, int]:
    """The folds as positions in the frame, the same without the rows in doubt, and how many those are."""
    folds: Folds = []
    sure_folds: Folds = []
    doubts = []
    for pair in sides:
        training, held_out = (distinct([row_of.find(side.ids)]) for side in pair)
        # A row on both sides is a finding of its own, and would be found again as a copy.
        training = training[~np.isin(training, held_out)]
        if not (len(training) and len(held_out)):
            continue
        folds.append((training, held_out))
        doubts.append(row_of.find(np.concatenate([_in_doubt(run, side) for side in pair])))
        training, held_out = (side[~np.isin(side, doubts[-1])] for side in (training, held_out))
        if len(training) and len(held_out):
            sure_folds.append((training, held_out))
    return folds, sure_folds, len(distinct(doubts))


def _unused(name: str, taken: list[str]) -> str:
    return _unused(f"{name} (derived)", taken) if name in taken else name


def _names(source: Source) -> list[str]:
    names: list[str] = []
    for name in source.columns:
        names.append(_unused(name, names) if name in source.columns[: len(names)] else name)
    return names


def _frame(source: Source, positions: Ints) -> Any:
    rows, names = take(source.table.data, positions), _names(source)
    if library_of(rows) == "pandas":
        rows = (rows.to_frame() if rows.ndim == 1 else rows).set_axis(names, axis=1)
        # A date or a patient that was loaded as the index is a column like any other.
        has_meaning = any(rows.index.names) or rows.index.dtype.kind not in "iu"
        rows = rows.reset_index(drop=not has_meaning or bool({*rows.index.names} & {*names}))
    elif library_of(rows) != "polars":
        array = np.asarray(rows)
        columns = [array[name] for name in array.dtype.names or ()] or list(
            array.reshape(len(array), -1).T
        )
        rows = pa.table([one.astype(str) if one.dtype == object else one for one in columns], names)
    return nw.from_native(rows, eager_only=True)


def _gather(parts: list[tuple[Rows, Grid]], row_of: Lookup) -> Any:
    values = np.full(len(row_of.keys), np.nan)
    for rows, column in parts:
        positions = row_of.find(rows.ids)
        values[positions[positions >= 0]] = column[positions >= 0]
    if is_text(values):
        return np.where(np.isnan(values), np.nan, np.unique(values, return_inverse=True)[1])
    return values


def _labels(turns: list[Evaluation], row_of: Lookup) -> Any:
    """The labels as the code had them, where they are no column of the source."""
    pairs = [(_apart(one.fit.table.rows, one), one.fit.labels) for one in turns]
    pairs += [(one.table.rows, score.truth) for one in turns for score in one.scores[:1]]
    parts = [
        (rows, labels.cells.values[:, 0])
        for rows, labels in pairs
        if labels and labels.cells.width == 1 and len(labels.cells) == len(rows)
    ]
    return _gather(parts, row_of) if parts else None


def _kept(table: Table, source: Source, label: int | None) -> dict[int, int]:
    """As `kept_columns`. But a column stands for the label only if each decides the other.

    A mean of the labels by group, for one, equals the label on most rows where groups are small.
    """
    kept = kept_columns(table, source)
    if label not in kept.values():
        return kept
    here, there = against_source(table, source, len(table))
    values, labels = table.values_at(here), source.table.values_at(there)[:, label]

    def is_the_label(place: int) -> bool:
        codes = [renumber(values[:, place]), renumber(labels)]
        values_in_each = min(column.max() for column in codes) + 1
        return bool(combinations_of(codes).max() + 1 <= _ROUNDING_APART * values_in_each)

    return {ours: theirs for ours, theirs in kept.items() if theirs != label or is_the_label(ours)}


def _derived(
    turns: list[Evaluation], source: Source, row_of: Lookup, taken: list[str], label: int | None
) -> dict[str, Any]:
    """The model's columns that the code made by hand, as one that is made from the target would be."""
    last = turns[-1]
    first, second = tables = _before_steps(last.fit.table), _before_steps(last.table)
    is_held = all(one.kept is None and not one.cells.is_sparse for one in tables)
    if not is_held or first.cells.width != second.cells.width or first.made_by:
        return {}
    kept = _kept(first, source, label)
    places = [at for at in range(first.cells.width) if at not in kept and at not in first.links]
    if len(places) > _MOST_DERIVED:
        return {}
    derived: dict[str, Any] = {}
    sides = (_apart(first.rows, last), first), (second.rows, second)
    for place in places:
        name = first.cells.names[place] if first.cells.names else f"feature {place}"
        values = _gather([(rows, one.cells.values[:, place]) for rows, one in sides], row_of)
        derived[_unused(name, [*taken, *derived])] = values
    return derived


def _before_steps(table: Table) -> Table:
    """The table as it was before any observed step, but not before a selector dropped some of it."""
    while table.parent and (table.made_by or table.whole_rows):
        if table.made_by and table.made_by.support is not None:
            break
        table = table.parent
    return table
