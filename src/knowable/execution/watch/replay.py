"""Scores the script's own model again, with each observed step redone on the training rows alone."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from knowable.execution.watch.by_hand import Statistic
from knowable.execution.watch.columns import lineage
from knowable.execution.watch.estimators import ranking_of, support_of
from knowable.execution.watch.evaluations import Evaluation
from knowable.execution.watch.events import Fit, Score
from knowable.execution.watch.lineage.cells import Ints
from knowable.execution.watch.lineage.tables import Table
from knowable.execution.watch.lineage.user_data import frozen_copy, library_of, take
from knowable.execution.watch.watched import Watched

# The share of the training rows on which boosting stops, in place of the held-out rows.
_STOPPING_SHARE = 0.2


class NotReplayableError(Exception):
    """Its message completes "There is no price, since ..."."""


def score_of(evaluation: Evaluation) -> Score | None:
    """The script's first score of it that can be taken again."""
    usable = (
        s for s in evaluation.scores if s.measure and len(s.truth.cells) == len(evaluation.table)
    )
    return next(usable, None)


@dataclass
class Replay:
    watched: Watched
    evaluation: Evaluation
    fills: list[Statistic]
    seed: int
    fitted: dict[Fit, Any] = field(default_factory=dict)
    """The steps that were redone."""

    def score(self, fold: tuple[Ints, Ints] | None = None) -> float:
        """`fold` stands in for the split, where the script scored its very training rows."""
        evaluation, fit = self.evaluation, self.evaluation.fit
        score, loop = score_of(evaluation), evaluation.loop
        measure = loop.scorer if loop else score and score.measure
        truth = fit.labels if loop else score and score.truth
        if not (measure and truth and fit.labels):
            raise NotReplayableError(
                "its score is taken by hand, or of predictions that the code reworked"
            )
        if not fit.refit or fit.earlier:
            raise NotReplayableError(
                f"{fit.name} has weights or carries on an earlier fit, and cannot be fitted to other rows"
            )
        training, held_out = fold or evaluation.positions
        rows = evaluation.table.rows.at(held_out)
        # Each real row once: a copy or an invented row is no case to be scored.
        first = np.sort(np.unique(rows.ids, return_index=True)[1])
        held_out = held_out[first[~self.watched.is_invented(rows)[first]]]
        self._held_out = evaluation.table.rows.ids[held_out]
        training = training[~np.isin(fit.table.rows.ids[training], self._held_out)]
        if not len(training) or not len(held_out):
            raise NotReplayableError("no rows are left on one side")
        features, labels = self._rebuilt(
            fit.table, fit.table.rows.ids[training], take(fit.labels.data, training)
        )
        stopping = None
        if fit.stopped_on:
            order = np.random.default_rng(self.seed).permutation(len(labels))
            aside, rest = np.split(order, [int(_STOPPING_SHARE * len(order))])
            stopping = take(features, aside), take(labels, aside)
            features, labels = take(features, np.sort(rest)), take(labels, np.sort(rest))
        model = fit.refit(features, labels, stopping)
        scored, _ = self._rebuilt(evaluation.table, self._held_out, None)
        return float(measure(model, scored, take(truth.data, held_out)))

    def _rebuilt(self, table: Table, ids: Ints, labels: Any) -> tuple[Any, Any]:
        """Some rows of a table, made anew. With `labels` they are training rows, and steps are fitted."""
        step, parent = table.made_by, table.parent
        selector = next((one for one in table.steps if self._chose_columns_of(table, one)), None)
        if selector:
            return self._selected(selector, table.cells.width, ids, labels)
        if step and parent and step.kind == "sampler":
            return self._resampled(step, table, ids, labels)
        if step and parent and step.kind == "step" and step.refit:
            return self._through(step, parent, ids, labels)
        if parent and table.whole_rows and self._has_a_past(parent):
            features, labels = self._rebuilt(parent, ids, labels)
            return _shaped_like(table.data, features), labels
        positions = table.by_id.find(ids)
        if (positions < 0).any():
            raise NotReplayableError("its rows could not be followed back through its steps")
        features = frozen_copy(take(table.data, positions))
        for output in dict.fromkeys(output for output, _ in table.links.values()):
            made = _dense(self._rebuilt(output, ids, labels)[0])
            if made.shape != (len(ids), output.cells.width) or table.cells.is_sparse:
                raise NotReplayableError(
                    "the code picks columns of a step's output, which then has others"
                )
            for place, (origin, column) in table.links.items():
                if origin is output:
                    features = _with_column(features, place, made[:, column])
        for fill in (one for one in self.fills if one.table is table):
            column = _dense(features)[:, fill.place].astype(float)
            features = _with_column(
                features, fill.place, np.where(np.isin(ids, fill.ids), fill.fair, column)
            )
        return features, labels

    def _has_a_past(self, table: Table) -> bool:
        mended = {fill.table for fill in self.fills}
        return any(one.steps or one.made_by or one in mended for one in lineage(table))

    def _chose_columns_of(self, table: Table, step: Fit) -> bool:
        """Whether the code itself picked the columns that the step preferred."""
        is_called = any(one.made_by is step for one in lineage(table))
        is_first = not (
            table.parent and (table.whole_rows or table.made_by) and step in table.parent.steps
        )
        selects = step.support is not None or step.ranking is not None
        is_narrower = table.cells.width < step.table.cells.width and not table.links
        return bool(selects and is_narrower and is_first and not is_called and step.refit)

    def _selected(self, step: Fit, width: int, ids: Ints, labels: Any) -> tuple[Any, Any]:
        features, labels = self._rebuilt(step.table, ids, labels)
        if labels is not None:
            assert step.refit
            model = step.refit(features, labels if step.labels else None, None)
            if step.support is not None and step.support.sum() == width:
                self.fitted[step] = np.flatnonzero(np.asarray(support_of(model)))
            else:
                self.fitted[step] = np.asarray(ranking_of(model))[:width]
        return getattr(features, "iloc", features)[:, self.fitted[step].tolist()], labels

    def _through(self, step: Fit, given: Table, ids: Ints, labels: Any) -> tuple[Any, Any]:
        features, labels = self._rebuilt(given, ids, labels)
        if labels is not None:
            assert step.refit
            own = labels if step.labels else None
            self.fitted[step] = step.refit(features, own, None)
            # A target encoder gives its training rows other values than `transform` would.
            if step.uses_labels and step.support is None:
                return self.fitted[step].fit_transform(features, own), labels
        elif step not in self.fitted:
            # The script fitted the step a second time on the held-out rows.
            twins = [model for one, model in self.fitted.items() if one.name == step.name]
            if not twins:
                raise NotReplayableError(f"{step.name} is applied to the held-out rows alone")
            self.fitted[step] = twins[-1]
        return self.fitted[step].transform(features), labels

    def _resampled(self, sampler: Fit, output: Table, ids: Ints, labels: Any) -> tuple[Any, Any]:
        given = sampler.table
        if labels is None:
            return self._rebuilt(given, ids, None)
        if not (sampler.refit and sampler.labels):
            raise NotReplayableError(f"{sampler.name} cannot be repeated on other rows")
        # The rows that it dropped are training rows again. Those set aside for validation are not.
        is_training = np.isin(given.rows.ids, ids) | ~np.isin(given.rows.ids, output.rows.ids)
        chosen = np.flatnonzero(is_training & ~np.isin(given.rows.ids, self._held_out))
        features, labels = self._rebuilt(
            given, given.rows.ids[chosen], take(sampler.labels.data, chosen)
        )
        self.fitted[sampler] = None
        features, labels = sampler.refit(features, labels, None)
        return features, labels


def _dense(data: Any) -> Any:
    array = data.toarray() if library_of(data) == "scipy" else np.asarray(data)
    return array.reshape(len(array), -1)


def _shaped_like(template: Any, data: Any) -> Any:
    """As the script had it: dense, or as a frame with its names."""
    if library_of(template) == library_of(data) or library_of(template) == "scipy":
        return data
    if len(np.shape(template)) == 1:
        return _dense(data)[:, 0]
    if library_of(template) == "pandas" and template.shape[1] == data.shape[1]:
        return type(template)(_dense(data), columns=template.columns).infer_objects()
    return _dense(data)


def _with_column(data: Any, place: int, values: Any) -> Any:
    if library_of(data) == "polars":
        return data.with_columns(type(data[:, place])(data.columns[place], values))
    if library_of(data) == "pandas":
        data.isetitem(place, values)
    else:
        data[:, place] = values
    return data
