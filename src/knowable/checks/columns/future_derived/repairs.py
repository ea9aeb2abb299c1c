"""Computes a formula again without the rows that it should not have read."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import pyarrow as pa

from knowable.engines import Column
from knowable.findings import Changes, Name, Text
from knowable.findings.repairs import Rebuilt, Refitted
from knowable.stats.association import fits_only
from knowable.stats.sample import inner_parts
from knowable.stats.variables import Floats, Fold, Ints, Variable
from knowable.tables import Data
from knowable.tables.in_memory import load, unit_numbers, whole_target
from knowable.tables.row_times import last_known_labels

from .encodings import MOST_KEY_VALUES, find_encodings
from .formula import MADE_FROM_TARGET, NEEDS_A_TIME, ONLY_AHEAD, Encoding, Formula, Mended, Reads
from .medians import medians
from .ordering import in_table_order, series_of
from .range_scalings import range_scaled_on_training
from .scalings import scaled_on_training
from .search import sample_of
from .series import Window

# Each training row is encoded from the other four fifths, as in scikit-learn's TargetEncoder.
_PARTS = 5


def mend(data: Data, formulas: Sequence[Formula]) -> Changes:
    return _as_changes({formula.column: _mended(data, formula) for formula in formulas})


def refit_for_a_new_split(data: Data) -> Changes:
    """An encoding of the old training rows holds the labels of the new held-out ones."""
    if not data.split or data.split.fault:
        return Changes()
    sample, rows = sample_of(data)
    outcomes: dict[Column, Mended] = range_scaled_on_training(data, sample)
    for column in scaled_on_training(data, sample):
        outcomes[column] = _rescaled(data, column, ())
    if data.examples.target:
        for formula in find_encodings(data, sample, rows, of_training=True):
            outcomes[formula.column] = _mended(data, formula)
        others = [feature for feature in sample if feature.column not in outcomes]
        says = "it fits the labels of the old training rows far better than others, as an encoding of them does"
        outcomes |= dict.fromkeys(_overfitted(data, others), Text(says))
    return _as_changes(outcomes)


def _overfitted(data: Data, sample: Sequence[Variable]) -> Iterator[Column]:
    """Encodings of any other kind, such as weights of evidence, show only by how well they fit."""
    assert data.split
    if any(side.fold for side in data.split.sides):
        return
    target, (training, held_out) = whole_target(data), data.folds()[0]
    for feature in sample:
        repeats = feature.kind == "number" and 2 < len(feature.levels) < MOST_KEY_VALUES * len(
            feature.values
        )
        # Over time, what a count or a code means can change just as much.
        if not repeats or (feature.whole and data.study.claims_later):
            continue
        values = load(data, [feature.column])[0].values
        if any(fits_only(values, labels, training, held_out) for labels in target.matrix.T):
            yield feature.column


def _as_changes(outcomes: dict[Column, Mended]) -> Changes:
    named = {column.name: outcome for column, outcome in outcomes.items()}
    return Changes(
        rebuilt={name: one for name, one in named.items() if isinstance(one, Rebuilt)},
        refitted={name: one for name, one in named.items() if isinstance(one, Refitted)},
        dropped={name: one for name, one in named.items() if isinstance(one, Text)},
    )


def _mended(data: Data, formula: Formula) -> Mended:
    if formula.mend and not (formula.scaling and formula.from_target):
        return formula.mend()
    reads = (formula.source.name,) if formula.source else ()
    if formula.encoding and formula.source:
        key = load(data, [formula.source])[0].codes
        fit = partial(_encode, data, key, formula.encoding)
        average = "median" if formula.encoding.is_median else "mean"
        says = f"the {average} of the target over the training rows with the same {{key}}, out of fold for those rows"
        return Refitted(Text(says, key=Name(formula.source.name)), fit, reads, reads_labels=True)
    if formula.encoding:
        # Its values cannot stand in for the category: rare ones with the same labels have run together.
        return Text("no one column of the table is the category that it encodes")
    if formula.window and formula.source:
        return _trailing(formula.panel or data, formula.source, formula.window)
    if formula.from_target:
        return MADE_FROM_TARGET
    if formula.reads is Reads.ALL_ROWS:
        return _rescaled(data, formula.column, reads)
    return _rescaled_within_entities(data, formula.column, reads)


def _encode(data: Data, key: Ints, encoding: Encoding, fold: Fold) -> Floats:
    y, weight = encoding.labels, encoding.smoothing

    def averages(rows: Ints) -> Floats:
        """For each row of the table, from the labels of `rows`."""
        rows = rows[~np.isnan(y[rows])]
        if encoding.is_median and len(rows):
            return np.nan_to_num(medians(key, y, rows), nan=float(np.median(y[rows])))
        sums, sizes = (np.bincount(key[rows], each, key.max() + 1) for each in (y[rows], None))
        overall = sums.sum() / max(1, len(rows))
        with np.errstate(invalid="ignore"):
            shrunk: Floats = (sums + weight * overall) / (sizes + weight)
        return np.where(sizes > 0, shrunk, overall)[key]

    training = fold[0]
    values: Floats = averages(training)
    # With its own label in it, a training row's value would teach a model to trust the encoding.
    parts = inner_parts(unit_numbers(data, "entity"), fold, _PARTS, data.seed)
    for part in np.unique(parts):
        rows = training[parts == part]
        values[rows] = averages(training[parts != part])[rows]
    return values


def _rescaled(data: Data, column: Column, reads: tuple[str, ...]) -> Refitted:
    """The z-score of a z-score is that of the original, so the original is not needed."""
    values = load(data, [column])[0].values

    def fit(fold: Fold) -> Floats:
        seen = values[fold[0]][~np.isnan(values[fold[0]])]
        return (values - seen.mean()) / (seen.std() or 1) if len(seen) else values

    return Refitted(Text("a z-score with the mean and spread of the training rows"), fit, reads)


def _rescaled_within_entities(data: Data, column: Column, reads: tuple[str, ...]) -> Mended:
    if not data.examples.time_column:
        return NEEDS_A_TIME
    series = series_of(data)
    values = load(data, [column])[0].values[series.order]

    def so_far(amounts: Floats) -> Floats:
        totals = np.append(0, np.cumsum(np.nan_to_num(amounts)))
        return np.asarray(totals[1:] - totals[np.arange(len(amounts)) - series.before])

    with np.errstate(divide="ignore", invalid="ignore"):
        count = so_far(~np.isnan(values) * 1.0)
        mean = so_far(values) / count
        variance = so_far(values**2) / count - mean**2
        # A first value has no spread. What the sums leave of it is floating-point error.
        scores = np.where(variance > 1e-8, (values - mean) / np.sqrt(variance), 0 * values)
    says = Text("a z-score over the entity's rows up to the moment")
    return Rebuilt(says, in_table_order(data, scores), reads)


def _trailing(data: Data, source: Column, window: Window) -> Mended:
    """A window of the same size, which ends at the latest row that is known at the moment."""
    series = series_of(data)
    if window.first >= 0:
        return ONLY_AHEAD
    ending_here = window.ending_now
    if source != data.examples.target:
        variable = load(data, [source])[0]
        if variable.kind == "time":
            return Text("it is made from later times")
        values = series.evaluate(ending_here, variable.as_numbers().values[series.order])
        says = ending_here.describe(Name(source.name))
        return Rebuilt(says, in_table_order(data, values), (source.name,))
    target = whole_target(data)
    labels = target.variable.values if target.variable.ordered else target.y
    by_row = np.full(data.examples.count + 1, np.nan)
    by_row[series.order] = series.evaluate(ending_here, labels[series.order])
    entities = np.full(data.examples.count, -1)
    entities[series.order] = series.entity
    # A row with no known label before it gets the position -1, which is the empty place at the end.
    values = by_row[last_known_labels(data, entities)]
    what = "the latest label"
    if window.size > 1:
        what = f"the {window.statistic} of the latest {{n:label}}"
    says = Text(f"{what} of {{name}} known at the moment", n=window.size, name=Name(source.name))
    return Rebuilt(says, pa.array(values, from_pandas=True))
