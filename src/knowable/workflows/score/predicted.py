"""One target with its predictions, and the metrics that suit them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from knowable.errors import InputError
from knowable.findings import Name, Text
from knowable.stats.calibration import CALIBRATION, NEAREST_TO_CERTAIN
from knowable.stats.class_metrics import as_macro
from knowable.stats.metrics import Metric, auc_at, find_metric
from knowable.stats.survival_metrics import Landmark
from knowable.stats.targets import Target
from knowable.stats.variables import Floats, Mask, Variable
from knowable.tables import Data
from knowable.tables.in_memory import load, typed
from knowable.tables.numbers import no_number
from knowable.tables.positive import Basis, positive_of
from knowable.workflows.score.horizon import landmark_of
from knowable.workflows.score.options import Options


@dataclass(frozen=True, eq=False)
class Predicted:
    target: Target
    names: tuple[str, ...]
    columns: Sequence[Floats]
    """On every row, in the target's terms."""
    labelled: bool
    """Whether they are classes."""
    metrics: Sequence[Metric] = ()
    landmark: Landmark | None = None
    notes: tuple[Text, ...] = ()
    """How the columns were read."""

    @property
    def complete(self) -> Mask:
        return np.asarray(~np.isnan([self.target.y, *self.columns]).any(axis=0))

    @property
    def is_cut(self) -> bool:
        """Whether the threshold turns the predictions into classes."""
        return not self.labelled and any(metric.reads == "class" for metric in self.metrics)


def read_predictions(
    data: Data, target: Target, names: tuple[str, ...], options: Options, scored: Mask
) -> Predicted:
    """The values on the `scored` rows decide the metrics, so that all test sets have the same."""
    notes: list[Text] = []
    variables = _numbers_or_classes(data, target, names)
    labelled = target.is_predicted_as_classes(variables)
    if target.is_binary:
        _name_the_positive(data, target, labelled, notes)
    columns = [_classes(one, target) if labelled else one.values for one in variables]
    landmark = None
    if target.is_survival:
        _name_the_event(target, notes)
        columns = _as_risks(columns, options, notes)
        landmark = landmark_of(data, options, target.outcome[scored, 0], notes)
    elif options.predicts or options.calendar_unit or options.horizon is not None:
        raise InputError(
            "--predicts, a --horizon with no unit, and a --time-unit of months or years are for a "
            "survival target. Name the event with --target, and the time with --follow-up."
        )
    predicted = Predicted(target, names, columns, labelled, landmark=landmark)
    values = np.array(columns)[:, scored & predicted.complete]
    predicted = replace(predicted, metrics=_metrics(predicted, values, options, notes))
    if predicted.is_cut:
        # In single precision 0.35 is stored as a little less, and still means 0.35.
        stored = float(np.float32(options.cut))
        columns = [np.where(column == stored, options.cut, column) for column in columns]
        predicted = replace(predicted, columns=columns)
        says = "A prediction of {cut} or more counts as positive."
        notes.append(Text(says, cut=f"{options.cut:g}"))
    elif options.threshold is not None:
        notes.append(Text("The threshold is not used, since no metric here cuts a score."))
    return replace(predicted, notes=tuple(notes))


def _numbers_or_classes(data: Data, target: Target, names: Sequence[str]) -> list[Variable]:
    table = data.examples.table
    columns = [table.column(name, "the prediction") for name in names]
    for column in (target.variable.column, *columns):
        if typed(data, column).stray:
            raise no_number(table, column, "the column cannot be scored")
    variables = load(data, columns)
    if not target.has_classes and not all(variable.ordered for variable in variables):
        kind = "a time to an event" if target.is_survival else "a number"
        raise InputError(f"The target is {kind}, so the predictions must be numbers too.")
    return variables


def _name_the_positive(data: Data, target: Target, labelled: bool, notes: list[Text]) -> None:
    chosen = positive_of(data, target.variable.column)
    if not chosen or np.isnan(target.classes[1]):
        return
    positive = target.variable.spell(target.classes[1])
    if chosen.basis is not Basis.STATED and not labelled:
        raise InputError(
            f"Say which class the predictions are for, such as --positive {positive!r}."
        )
    labels = data.examples.table.value_labels.get(target.variable.name, {})
    if label := labels.get(target.classes[1]):
        positive = f"{positive} = {label}"
    notes.append(Text("The positive class is {positive}.", positive=Name(positive)))


def _name_the_event(target: Target, notes: list[Text]) -> None:
    variable = target.variable
    if len(values := variable.values[target.outcome[:, 1] == 1]):
        says = "The event is where {name} is {value}. The other rows are censored."
        notes.append(Text(says, name=Name(variable.name), value=Name(variable.spell(values[0]))))


def _classes(variable: Variable, target: Target) -> Floats:
    own = {target.variable.spell(level).casefold(): level for level in target.variable.levels}
    truths = {"true": "1", "false": "0", "1": "true", "0": "false"}
    spelled = [variable.spell(level).casefold() for level in variable.levels]
    values = np.array([own.get(label, own.get(truths.get(label, ""), np.inf)) for label in spelled])
    # A few unknown classes are wrong predictions. Mostly unknown ones are the wrong column.
    if len(values) and np.isinf(values).mean() > 0.5:
        raise InputError(
            f"{variable.name!r} holds {spelled[int(np.isinf(values).argmax())]!r}, which is no class of the "
            "target. Give predicted classes, name the class that a score is for with --positive, "
            "or set --task regression if the target is a quantity."
        )
    return np.append(target.class_numbers(values), np.nan)[variable.codes]


def _as_risks(columns: list[Floats], options: Options, notes: list[Text]) -> list[Floats]:
    if options.predicts == "survival":
        notes.append(Text("A higher prediction is read as longer survival, and so a lower risk."))
        return [-column for column in columns]
    notes.append(Text("A higher prediction is read as a higher risk, and so an earlier event."))
    return columns


def _metrics(
    predicted: Predicted, values: Floats, options: Options, notes: list[Text]
) -> list[Metric]:
    target, chosen = predicted.target, options.metric
    if target.is_survival:
        return _survival_metrics(predicted, chosen, notes)
    if chosen and (metric := find_metric(chosen, *CALIBRATION)) in CALIBRATION:
        if not target.is_binary:
            raise InputError(f"{chosen} needs a target of two classes, and predicted chances.")
        metrics = [metric]
    else:
        metrics = target.metrics(chosen)
    if not target.is_binary:
        return list(map(as_macro, metrics))
    are_chances = bool(np.all((values >= 0) & (values <= 1)))
    if chosen:
        if metrics[0].reads == "chance" and not are_chances:
            raise InputError(f"{chosen} needs predictions between 0 and 1.")
    elif predicted.labelled:
        metrics = [metric for metric in metrics if metric.reads == "class"]
    elif not are_chances and options.threshold is None:
        metrics = [metric for metric in metrics if metric.reads == "score"]
        says = "The predictions are not between 0 and 1, so only their order is scored."
        notes.append(Text(says + " For sensitivity and the like, give --threshold."))
    elif not are_chances:
        metrics = [metric for metric in metrics if metric.reads != "chance"]
    elif np.any((values > 0) & (values < 1)):
        metrics = [*metrics, *CALIBRATION]
    if metrics[-1] in CALIBRATION and np.any((values == 0) | (values == 1)):
        says = (
            "Chances of exactly 0 or 1 are moved in by at most {gap} for the calibration intercept "
            "and slope. Any that is wrong weighs heavily on the slope."
        )
        notes.append(Text(says, gap=f"{NEAREST_TO_CERTAIN:f}"))
    return metrics


def _survival_metrics(predicted: Predicted, chosen: str | None, notes: list[Text]) -> list[Metric]:
    landmark = predicted.landmark
    at_horizon = [auc_at(landmark, f"AUC at {landmark.time:g}")] if landmark else []
    if chosen and chosen != "auc":
        return predicted.target.metrics(chosen)
    if chosen and not at_horizon:
        raise InputError("The AUC of a survival target is taken at a time. Give --horizon.")
    if at_horizon:
        says = (
            "The AUC sets the events up to the horizon against the rows followed beyond it, with "
            "Kaplan-Meier weights for censoring from the scored rows."
        )
        notes.append(Text(says))
    return at_horizon if chosen else [*predicted.target.metrics(), *at_horizon]
