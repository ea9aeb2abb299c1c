"""Turns the calls that the hooks see into a `Run`."""

import itertools
import threading
import weakref
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from knowable.execution.watch.events import Fit, Kind, Labels, Prediction, Run, Score
from knowable.execution.watch.lineage.cells import Grid
from knowable.execution.watch.lineage.relations import made_from
from knowable.execution.watch.lineage.tables import Source, Table
from knowable.execution.watch.lineage.tracer import Tracer
from knowable.execution.watch.lineage.user_data import frozen_copy, is_table, to_cells
from knowable.execution.watch.proof.tape import Tape
from knowable.execution.watch.sites import Stack, UserCode

# A metric is nearly always taken of one of the latest predictions.
_LATEST = 200
# Rows on which a metric's input is held against a prediction that it may have been made from.
_SAMPLE = 500
# A blend is of a handful of models. Earlier predictions of the same rows are likely others.
_MOST_BLENDED = 4


def threshold_between(estimates: Grid, decisions: Grid) -> float | None:
    """A threshold that turns the estimates into just these decisions of 0 and 1, if there is one."""
    if set(np.unique(decisions)) != {0, 1}:
        return None
    below, above = estimates[decisions == 0].max(), estimates[decisions == 1].min()
    if below >= above:
        return None
    return 0.5 if below <= 0.5 <= above else float(below + above) / 2


def _correlates(values: Grid, given: Grid) -> bool:
    one, other = values[:_SAMPLE, -1], given[:_SAMPLE, -1]
    if values.shape[1] > 2 and given.shape[1] == 1:
        one = values[:_SAMPLE].argmax(axis=1)
    # Members of a blend agree with it far better than this, and other rows' predictions far worse.
    return len(one) > 2 and bool(np.corrcoef(one, other)[0, 1] > max(0.3, 3 / np.sqrt(len(one))))


class Recorder:
    def __init__(self, *, keeps_data: bool = False, tape: Tape | None = None) -> None:
        """`keeps_data` is for the price, which fits again, and `tape` for the runs of a proof."""
        self.run = Run(UserCode())
        self.keeps_data, self.tape = keeps_data, tape
        self.tracer = Tracer(
            self._variables, self._adopt, keeps_data=keeps_data, keeps_values=bool(tape)
        )
        self.lock = threading.RLock()
        self._order = itertools.count()
        self._attached: dict[int, tuple[weakref.ref[Any], Any]] = {}
        self._labels: dict[object, Labels] = {}
        self._unscored: list[Prediction] = []

    def next(self) -> int:
        return next(self._order)

    def attach(self, thing: object, value: object) -> None:
        """Remember `value` for an object of the user's, without changing it or keeping it alive."""
        key = id(thing)
        self._attached[key] = weakref.ref(thing, lambda _: self._attached.pop(key, None)), value

    def attached(self, thing: object) -> Any:
        reference, value = self._attached.get(id(thing), (None, None))
        return value if reference and reference() is thing else None

    def labels(self, data: Any) -> Labels | None:
        if data is None:
            return None
        cells = replace(to_cells(data), index=None, index_column=None)
        # A step of the user's own may align the labels by their index when it is redone.
        key = (cells.digest, cells.names, self.next() if self.keeps_data else 0)
        if key not in self._labels:
            self._labels[key] = Labels(cells, frozen_copy(data) if self.keeps_data else None)
        return self._labels[key]

    def new_fit(self, stack: Stack, name: str, kind: Kind, features: Any, labels: Any) -> Fit:
        table = self.tracer.trace(features, stack, [labels])
        return Fit(self.next(), stack, name, kind, table, self.labels(labels))

    def predicted(
        self, stack: Stack, fit: Fit | None, name: str, table: Table, result: Any
    ) -> Prediction:
        if isinstance(result, list) and result and is_table(result[0]) and result[0].ndim == 2:
            # A classifier with several outputs gives one array for each.
            result = np.hstack(result)
        values = None if result is None else to_cells(result).values
        prediction = Prediction(self.next(), stack, fit, name, table, values)
        self.run.predictions.append(prediction)
        self._unscored.append(prediction)
        return prediction

    def scored(
        self,
        stack: Stack,
        metric: str,
        result: Any,
        truth: Labels,
        given: Grid | None,
        of: list[Prediction],
    ) -> Score:
        value = float(result) if isinstance(result, float | int | np.floating) else None
        score = Score(self.next(), stack, metric, value, tuple(of), truth, given)
        self.run.scores.append(score)
        self._unscored = [one for one in self._unscored if one not in of]
        return score

    def _latest(self, count: int) -> Iterator[tuple[Prediction, Grid]]:
        for prediction in self.run.predictions[: -_LATEST - 1 : -1]:
            if prediction.values is not None and len(prediction.values) == count:
                yield prediction, prediction.values

    def equal_predictions(self, given: Grid) -> list[Prediction]:
        """The latest that is just `given`, and any not yet scored that say the same of the same rows."""
        equal: list[Prediction] = []
        for prediction, values in self._latest(len(given)):
            if equal and (
                prediction.table is not equal[0].table or prediction not in self._unscored
            ):
                continue
            is_a_column = given.shape[1] == 1 and (values == given).all(axis=0).any()
            if is_a_column or np.array_equal(values, given):
                equal.append(prediction)
        return equal

    def predictions_behind(self, given: Grid) -> list[Prediction]:
        """The predictions of which `given` was made: by a threshold, a recoding, a mean or pooling."""
        for prediction, values in self._latest(len(given)):
            column = values[:_SAMPLE, -1]
            if values.shape[1] > 2:
                column = values[:_SAMPLE].argmax(axis=1).astype(np.float32)
            is_recoded = made_from(given[:_SAMPLE, -1], column) >= min(10, len(given) / 4)
            if is_recoded or threshold_between(values[:, -1], given[:, -1]) is not None:
                return [prediction]
        behind = self._pooled(len(given)) or self._blended(given)
        if not behind and np.ptp(given) == 0:
            # A threshold beyond every probability leaves no trace of where it came from.
            return [prediction for prediction, _ in self._latest(len(given))][:1]
        return behind

    def _pooled(self, count: int) -> list[Prediction]:
        """The last turns of each loop whose unscored predictions add up to `count` rows."""
        loops: dict[Stack, list[Prediction]] = {}
        for prediction in self._unscored:
            loops.setdefault(prediction.stack, []).append(prediction)
        pooled = []
        for loop in loops.values():
            sizes = np.cumsum([len(turn.table) for turn in reversed(loop)])
            turns = loop[-1 - int(np.argmax(sizes == count)) :]
            # Folds are different rows. A competition's test file is predicted anew in every fold.
            if count in sizes and len({id(turn.table) for turn in turns}) > 1:
                pooled += turns
        return pooled

    def _blended(self, given: Grid) -> list[Prediction]:
        """Several models' predictions of the same rows, of which `given` may be a blend."""
        alike = [one for one, values in self._latest(len(given)) if _correlates(values, given)]
        members = [
            one for one in alike if np.array_equal(one.table.rows.ids, alike[0].table.rows.ids)
        ]
        return [member for member in members if member in self._unscored] or members[:_MOST_BLENDED]

    def _adopt(self, table: Table) -> None:
        self.run.sources.append(Source(table, "a table in memory", None, is_loaded=False))

    def _variables(self) -> list[Any]:
        """The values that the user's code can name, with those of the innermost function last."""
        frames = list(self.run.code.frames())[::-1]
        scopes = {id(s): s for frame in frames for s in (frame.f_globals, frame.f_locals)}
        named = [item for scope in scopes.values() for item in list(scope.items())]
        # IPython keeps every displayed value under a name such as _12.
        return [value for name, value in named if not str(name).startswith("_")]
