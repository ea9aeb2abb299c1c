"""Score predictions that were made elsewhere."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, Literal, Unpack

import numpy as np

from knowable.errors import InputError
from knowable.findings import Text
from knowable.findings.small_cells import without_small_counts
from knowable.reports.scores import Scores
from knowable.sources.inputs import Inputs
from knowable.sources.loading import load_data
from knowable.stats.calibration import CALIBRATION
from knowable.stats.metrics import find_metric
from knowable.stats.variables import Mask
from knowable.study import StudyKeys, StudyOrTable, as_study
from knowable.study.arrays import as_table, is_array
from knowable.study.durations import MONTHS_IN
from knowable.study.keys import Values
from knowable.study.roles_by_value import with_predictions
from knowable.tables import Data
from knowable.tables.in_memory import each_target
from knowable.workflows.privacy import guarded
from knowable.workflows.score.held_out import HeldOut, held_out_sets
from knowable.workflows.score.lead_time import lead_time
from knowable.workflows.score.measuring import measure, notes_of_targets
from knowable.workflows.score.options import Options
from knowable.workflows.score.predicted import Predicted, read_predictions


def score(
    data: StudyOrTable,
    prediction: str | Values | None = None,
    *,
    against: str | Values | None = None,
    metric: str | None = None,
    threshold: float | None = None,
    aggregate: Literal["mean", "max"] | None = None,
    predicts: Literal["risk", "survival"] | None = None,
    alert_time: str | None = None,
    outcome_time: str | None = None,
    **declared: Unpack[StudyKeys],
) -> Scores:
    """Metrics by row and by entity, with intervals that treat the entity as the unit.

    Args:
        data: A study, a path or a frame that holds the target and the predictions. Or just the
            labels, if the predictions are given as values.
        prediction: The column of chances or scores, of classes, of numbers or of risks. For
            several targets, one for each, in their order. It may also be the values themselves.
        against: A second such column, to be compared pairwise; or one for each target.
        metric: Just this one. By default, all that suit the target.
        threshold: The score from which a row counts as predicted positive. By default 0.5.
        aggregate: How an entity's predictions become one. It is positive if any of its rows is.
        predicts: For a survival target, whether a higher prediction means a higher "risk", which
            is the default, or longer "survival".
        alert_time: The column that says when the model raised its alert.
        outcome_time: The column that says when the outcome happened.
        declared: Keys of the study, such as `target`, `positive`, `entity` and `site`. For the AUC
            of a survival target, `horizon` may also be a number in the follow-up's own unit.

    Example, on the files that `demo` writes:
        >>> scores = knowable.score("knowable-demo/repaired.toml", prediction="age", metric="auc")
        >>> round(scores.metrics[0].by_entity.estimate.value, 2)
        0.58
    """
    keys: dict[str, Any] = dict(declared)
    lacks_labels = keys.get("y") is None and keys.get("target") is None
    if lacks_labels and _are_values(prediction) and (is_array(data) or isinstance(data, list)):
        keys["y"], data = data, {"row": range(len(as_table(data)))}
    data, predictions = _as_columns(data, prediction, "prediction")
    data, others = _as_columns(data, against, "against")
    chosen = find_metric(metric, *CALIBRATION) if metric else None
    options = Options(
        predictions=predictions,
        against=others,
        metric=chosen.name if chosen else None,
        threshold=threshold,
        aggregate=aggregate,
        predicts=predicts,
        alert_time=alert_time,
        outcome_time=outcome_time,
        asks_for_horizon=keys.get("horizon") is not None,
        horizon=_take_bare_horizon(keys),
        calendar_unit=_take_calendar_unit(keys),
    )
    study = as_study(data, **keys)
    if chosen and not (keys.get("task") or study.examples.follow_up):
        study = as_study(study, task="regression" if chosen.reads == "number" else "classification")
    with guarded(study):
        scores = _score(load_data(study), options)
    return without_small_counts(scores) if study.private else scores


def _are_values(given: Any) -> bool:
    if given is None or isinstance(given, str):
        return False
    return is_array(given) or not all(isinstance(name, str) for name in given)


def _as_columns(data: Any, given: Any, keyword: str) -> tuple[Any, tuple[str, ...]]:
    """The table, and the names of the columns that hold what was given."""
    if _are_values(given):
        data, given = with_predictions(as_table(data), given, keyword)
    if not given:
        return data, ()
    return data, (given,) if isinstance(given, str) else tuple(given)


def _take_bare_horizon(keys: dict[str, Any]) -> float | None:
    """A study's horizon needs a unit, so one without is taken out of its keys."""
    with suppress(ValueError):
        horizon = float(str(keys.get("horizon")))
        del keys["horizon"]
        return horizon
    return None


def _take_calendar_unit(keys: dict[str, Any]) -> str | None:
    unit = str(keys.get("time_unit")).strip().lower()
    if unit not in MONTHS_IN:
        return None
    del keys["time_unit"]
    return unit


def _score(data: Data, options: Options) -> Scores:
    if options.aggregate and not data.examples.units:
        raise InputError("--aggregate needs --entity, the column that says whose each row is.")
    sets = held_out_sets(data)
    targets = _read(data, options, sets) if options.predictions else []
    internal, *external = (_of_set(held_out, targets, options) for held_out in sets)
    notes = [*data.sources.notes(), *_notes(data, sets), *notes_of_targets(targets)]
    scores = replace(internal, external=tuple(external), notes=(*notes, *internal.notes))
    # A study of frames alone has nothing to guard, and would bring its rows into a pickle.
    return _guarding(scores, Inputs(data.study)) if data.study.named_files else scores


def _read(data: Data, options: Options, sets: Sequence[HeldOut]) -> list[Predicted]:
    names = options.columns_of_targets(len(data.examples.targets))
    scored = np.any([held_out.rows for held_out in sets], axis=0)
    targets = [
        read_predictions(data, target, own, options, scored)
        for target, own in zip(each_target(data), names, strict=True)
    ]
    if any(_has_contrast(predicted, predicted.complete & scored) for predicted in targets):
        return targets
    if targets[0].target.is_survival:
        raise InputError("None of the rows that have a prediction had the event.")
    raise InputError("The rows that have a prediction hold fewer than two values of the target.")


def _has_contrast(predicted: Predicted, rows: Mask) -> bool:
    target = predicted.target
    if target.is_survival:
        return bool(target.outcome[rows, 1].any())
    return bool(rows.any() and np.ptp(target.y[rows]) > 0)


def _of_set(held_out: HeldOut, targets: Sequence[Predicted], options: Options) -> Scores:
    scores = measure(held_out, targets, options)
    if not (options.alert_time and options.outcome_time and held_out.rows.any()):
        return scores
    lead = lead_time(held_out.data, options.alert_time, options.outcome_time, held_out.rows)
    return replace(scores, lead_time=lead)


def _notes(data: Data, sets: Sequence[HeldOut]) -> list[Text]:
    notes, held_out = [], int(sets[0].rows.sum())
    if sets[1:]:
        says = "Each external set is scored apart, and is in no other figure."
        notes.append(Text(says if held_out else f"The split has no internal test set. {says}"))
    if held_out + sum(int(one.rows.sum()) for one in sets[1:]) < data.examples.count and held_out:
        says = "Only the {n:held-out row} of the split are scored"
        notes.append(Text(says + (" as the internal set." if sets[1:] else "."), n=held_out))
    if not data.examples.units:
        says = "No entity is declared (--entity), so the intervals take rows to be independent."
        notes.append(Text(says))
    return notes


def _guarding(scores: Scores, inputs: Inputs) -> Scores:
    """Each part can write its own page or picture, and so must know what not to overwrite."""
    return replace(
        scores,
        is_input=inputs,
        targets=tuple(_guarding(part, inputs) for part in scores.targets),
        external=tuple(_guarding(part, inputs) for part in scores.external),
    )
