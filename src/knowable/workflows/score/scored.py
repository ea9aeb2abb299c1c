"""One target's predictions on one test set, ready to be measured."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from knowable.findings import Text
from knowable.stats.metrics import Metric, Predictions
from knowable.stats.scoring import Scorer
from knowable.stats.variables import Floats, Ints, Mask, renumber
from knowable.study import Claim
from knowable.tables.sites import sites_of, too_few_sites
from knowable.workflows.score.held_out import HeldOut
from knowable.workflows.score.options import Options
from knowable.workflows.score.predicted import Predicted
from knowable.workflows.score.rolling_up import entity_labels

# With two sites the t quantile is 12.7, and an interval by site spans nearly everything.
_FEWEST_SITES_AS_UNITS = 3


@dataclass(frozen=True, eq=False)
class Scored:
    predicted: Predicted
    rows: Mask
    """Those of the test set that have a target and predictions."""
    scorer: Scorer
    is_aggregated: bool
    """Whether the user asked for one decision for each entity."""
    private: bool
    notes: tuple[Text, ...]

    @property
    def main(self) -> Scorer:
        """The counting that classes, curves and sites follow."""
        return (self.is_aggregated and self.scorer.aggregated) or self.scorer

    @cached_property
    def main_rows(self) -> Ints:
        """For each row of `main`, its place among the examples, or that of its entity's first row."""
        rows = np.flatnonzero(self.rows)
        if self.main is self.scorer:
            return rows
        return rows[np.unique(self.scorer.entities, return_index=True)[1]]


def prepare(predicted: Predicted, held_out: HeldOut, options: Options) -> Scored | None:
    """None if no row of the set can be scored."""
    rows, private = held_out.rows & predicted.complete, held_out.data.study.private
    if not rows.any():
        return None
    notes = []
    if lacking := int(held_out.rows.sum() - rows.sum()):
        notes.append(Text("Left out: {n:row} with no target or no finite prediction.", n=lacking))
    labels = None
    if options.aggregate:
        labels, done = entity_labels(
            predicted, options.aggregate, held_out.entities, held_out.rows, private=private
        )
        notes.append(done)
    scorer = Scorer(
        predicted.target.outcome[rows],
        [column[rows] for column in predicted.columns],
        held_out.entities[rows],
        predicted.labelled,
        options.cut,
        options.aggregate or "mean",
        None if labels is None else labels[rows],
        _sites_as_units(held_out, rows, notes),
        np.flatnonzero(rows[held_out.rows]),
    )
    return Scored(predicted, rows, scorer, bool(options.aggregate), private, tuple(notes))


def one_sided(predicted: Predicted, scorer: Scorer) -> str | None:
    """What the rows lack, if they hold only one value of the target."""
    target = predicted.target
    if target.is_survival:
        return None if scorer.y[:, 1].any() else "no event"
    if np.ptp(scorer.y) > 0:
        return None
    if target.is_binary:
        return "only positives" if scorer.y[0] else "only negatives"
    return "only one class" if target.has_classes else "only one value of the target"


def on_one_class(metric: Metric) -> Metric:
    """A metric that sets classes against each other has no value where there is only one."""

    def undefined(predictions: Predictions) -> Floats:
        return np.full(predictions.cluster_count + 1, np.nan)

    compares_classes = metric.reads == "score" or metric.name == "balanced-accuracy"
    return replace(metric, compute=undefined) if compares_classes else metric


def _sites_as_units(held_out: HeldOut, rows: Mask, notes: list[Text]) -> Ints | None:
    """A claim about new sites rests on the sites that were tested, however many entities they have."""
    data = held_out.data
    if data.study.claim is not Claim.NEW_SITES or not data.examples.site:
        return None
    # Numbered among all of the set's rows, so that several targets agree. Those with none count as one.
    numbers = sites_of(data).numbers
    tested = len(np.unique(numbers[rows & (numbers >= 0)]))
    if caution := too_few_sites(tested):
        notes.append(caution)
    if tested < _FEWEST_SITES_AS_UNITS:
        return None
    return renumber(numbers[held_out.rows])[rows[held_out.rows]]
