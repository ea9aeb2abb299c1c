"""The scores on one test set: of each target, and their mean."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from knowable.findings import Name, Text
from knowable.findings.scores import METHOD
from knowable.progress import announce
from knowable.reports.scores import Scores
from knowable.stats.calibration import CALIBRATION
from knowable.stats.estimates import MetricScore
from knowable.stats.metrics import Metric
from knowable.stats.roll_up import count_entities
from knowable.stats.scoring import mean_score
from knowable.stats.variables import Mask
from knowable.workflows.score.all_of_us import can_show, has_countable_classes, nearly_repeated
from knowable.workflows.score.between_sites import between_sites
from knowable.workflows.score.details import calibration_curves, each_class
from knowable.workflows.score.held_out import HeldOut
from knowable.workflows.score.options import Options
from knowable.workflows.score.predicted import Predicted
from knowable.workflows.score.scored import Scored, on_one_class, one_sided, prepare
from knowable.workflows.score.sites import by_site
from knowable.workflows.score.warnings import (
    reversed_classes,
    reversed_risk,
    threshold_off_the_scale,
    tuned_threshold,
)

_BY_SITE = (
    f"{METHOD} The claim is about new sites, so each interval is widened to the one that leaves "
    "out whole sites. Within a site, the entity is the unit."
)
# Errors in the units of different targets cannot be averaged.
_HAVE_UNITS = ("rmse", "mae")


def _counts_alone(held_out: HeldOut, rows: Mask) -> Scores:
    """How many rows and entities there are, with no score yet."""
    count, entities = int(rows.sum()), count_entities(held_out.entities[rows])
    clustered = bool(held_out.data.examples.units)
    return Scores(
        prediction=None,
        against=None,
        rows=count,
        entities=entities,
        repeats=entities < count,
        clustered=clustered,
        method=METHOD,
        metrics=(),
        lead_time=None,
        notes=(),
        side=held_out.name,
        interval_unit="entity" if clustered else "row",
    )


def measure(held_out: HeldOut, targets: Sequence[Predicted], options: Options) -> Scores:
    if not targets:
        return _counts_alone(held_out, held_out.rows)
    prepared = [prepare(predicted, held_out, options) for predicted in targets]
    repeated = set()
    if held_out.data.study.private:
        repeated = nearly_repeated(targets, held_out.entities, held_out.rows)
    each = []
    for place, (predicted, scored) in enumerate(zip(targets, prepared, strict=True)):
        scores = _heading(held_out, predicted, options)
        if place in repeated:
            says = "No score is shown: this target differs from another in only a few participants."
            scores = replace(scores, notes=(Text(says),))
        elif scored:
            scores = _of_target(scores, held_out, scored, options)
        elif held_out.rows.any():
            scores = replace(scores, notes=(Text("No row has both a target and a prediction."),))
        each.append(scores)
    if len(each) == 1:
        return each[0]
    any_target = held_out.rows & np.any([predicted.complete for predicted in targets], axis=0)
    means = _means(prepared, each)
    says = "The targets show no metric in common that can be averaged, so there is no mean."
    if means:
        says = "In a mean, each target counts equally."
    return replace(
        _counts_alone(held_out, any_target),
        metrics=means,
        method=each[0].method,
        interval_unit=each[0].interval_unit,
        aggregate=options.aggregate,
        notes=(Text(says),) if any(one.metrics for one in each) else (),
        targets=tuple(each),
    )


def _heading(held_out: HeldOut, predicted: Predicted, options: Options) -> Scores:
    return replace(
        _counts_alone(held_out, held_out.rows & predicted.complete),
        prediction=predicted.names[0],
        against=predicted.names[1] if predicted.names[1:] else None,
        target=predicted.target.variable.name,
        threshold=options.cut if predicted.is_cut else None,
        horizon=predicted.landmark.time if predicted.landmark else None,
        aggregate=options.aggregate,
    )


def _of_target(heading: Scores, held_out: HeldOut, scored: Scored, options: Options) -> Scores:
    predicted, scorer, notes = scored.predicted, scored.scorer, list(scored.notes)
    metrics = list(predicted.metrics)
    if scored.private:
        metrics = _disclosable(scored, notes)
    if not metrics:
        return replace(heading, notes=tuple(notes))
    scores = _measure(scored, metrics, notes)
    # Classes, curves and sites would give away what the aggregated figures hide.
    detailed = [
        metric
        for metric, score in zip(metrics, scores, strict=True)
        if score.aggregated or not scored.is_aggregated
    ]
    if scorer.sites is not None:
        heading = replace(heading, method=_BY_SITE, interval_unit="site")
    classes = tuple(each_class(scored, detailed, notes))
    sites = tuple(by_site(held_out.data, scored, detailed, notes))
    warnings = list(tuned_threshold(held_out.data, predicted, scorer))
    warnings += threshold_off_the_scale(predicted, scorer, options)
    if predicted.target.is_survival:
        warnings += reversed_risk(predicted, scorer, scores[0], options, sites)
    elif predicted.target.is_binary and not one_sided(predicted, scorer):
        warnings += reversed_classes(predicted, scorer, sites)
    warnings += between_sites(scored, scores[0], sites)
    return replace(
        heading,
        metrics=tuple(scores),
        warnings=tuple(warnings),
        classes=classes,
        curves=tuple(calibration_curves(scored, detailed)),
        sites=sites,
        notes=tuple(notes),
    )


def _measure(scored: Scored, metrics: Sequence[Metric], notes: list[Text]) -> list[MetricScore]:
    predicted, scorer, whole = scored.predicted, scored.scorer, scored.scorer.aggregated
    lacking, lacking_whole = one_sided(predicted, scorer), whole and one_sided(predicted, whole)
    scores, hidden = [], []
    for metric in metrics:
        announce(f"Scoring {metric.label}")
        score = scorer.score(on_one_class(metric) if lacking else metric)
        if whole and scored.private and not can_show(predicted, whole, metric):
            score = replace(score, aggregated=None)
            hidden.append(metric.label)
        elif whole and lacking_whole:
            score = replace(score, aggregated=whole.score(on_one_class(metric)).by_row)
        scores.append(score)
    if lacking:
        notes.append(Text("The rows hold {lack}, so some metrics are undefined.", lack=lacking))
    elif lacking_whole and len(hidden) < len(metrics):
        says = "When aggregated, the entities hold {lack}, so some metrics are undefined."
        notes.append(Text(says, lack=lacking_whole))
    elif (landmark := predicted.landmark) and scores[-1].metric == "auc":
        if not landmark.controls(scorer.y).any():
            notes.append(Text("No row is followed beyond the horizon, so there is no AUC at it."))
        elif not landmark.cases(scorer.y).any():
            notes.append(Text("No event comes by the horizon, so there is no AUC at it."))
    if not whole:
        says = (
            "Nothing is aggregated to the entity, since an entity's rows differ in their label. "
            "--aggregate mean or --aggregate max gives each entity one."
        )
        notes.append(Text(says))
    if hidden:
        says = "Not aggregated to the entity, since it would count a few participants: {names}."
        notes.append(Text(says, names=tuple(hidden)))
    return scores


def _disclosable(scored: Scored, notes: list[Text]) -> list[Metric]:
    predicted, scorer = scored.predicted, scored.scorer
    if not has_countable_classes(predicted, scorer):
        notes.append(Text("No score is shown: a class is so small that one could give its size."))
        return []
    shown = [metric for metric in predicted.metrics if can_show(predicted, scorer, metric)]
    if hidden := [metric.label for metric in predicted.metrics if metric not in shown]:
        says = "Not shown, since it would count a few participants: {names}."
        notes.append(Text(says, names=tuple(hidden)))
    return shown


def _means(prepared: Sequence[Scored | None], each: Sequence[Scores]) -> tuple[MetricScore, ...]:
    """The mean of each metric that all targets show."""
    shown = [{score.metric: score for score in scores.metrics} for scores in each]
    left_out = {*_HAVE_UNITS, *(metric.name for metric in CALIBRATION)}
    means = []
    for name in shown[0]:
        if name in left_out or not all(name in own for own in shown):
            continue
        parts = []
        for scored in filter(None, prepared):
            metric = next(metric for metric in scored.predicted.metrics if metric.name == name)
            is_one_sided = one_sided(scored.predicted, scored.scorer)
            parts.append((scored.scorer, on_one_class(metric) if is_one_sided else metric))
        announce(f"Scoring the mean {parts[0][1].label}")
        mean = mean_score(parts)
        if not all(own[name].aggregated for own in shown):
            mean = replace(mean, aggregated=None)
        means.append(replace(mean, label=f"mean {mean.label.removeprefix('macro ')}"))
    return tuple(means)


def notes_of_targets(targets: Sequence[Predicted]) -> list[Text]:
    """How the columns were read. What does not hold for all targets names its own."""
    notes = []
    for predicted in targets:
        for note in predicted.notes:
            if not all(note in other.notes for other in targets):
                name = Name(predicted.target.variable.name)
                notes.append(Text("{target}: {note}", target=name, note=note))
            elif note not in notes:
                notes.append(note)
    return notes
