"""Score predictions that were made elsewhere."""

from collections.abc import Sequence
from typing import Unpack

import numpy as np

from knowable.errors import InputError
from knowable.findings import Name, Text
from knowable.findings.scores import METHOD, LeadTime
from knowable.findings.small_cells import is_small, risky_counts, without_small_counts
from knowable.progress import announce
from knowable.reports.scores import Scores
from knowable.sources.loading import load_data
from knowable.stats.estimates import MetricScore
from knowable.stats.metrics import find_metric
from knowable.stats.scoring import Scorer
from knowable.stats.targets import Target
from knowable.stats.variables import Floats, Mask, Variable
from knowable.study import StudyKeys, StudyOrTable, as_study
from knowable.tables import Data
from knowable.tables.boundary import TimeComparison
from knowable.tables.in_memory import load, typed, unit_numbers, whole_target
from knowable.tables.numbers import no_number
from knowable.tables.positive import Basis, positive_class
from knowable.tables.times import settle_time
from knowable.workflows.privacy import guarded, has_small_class


def score(
    data: StudyOrTable,
    prediction: str | None = None,
    *,
    against: str | None = None,
    metric: str | None = None,
    threshold: float = 0.5,
    alert_time: str | None = None,
    outcome_time: str | None = None,
    **declared: Unpack[StudyKeys],
) -> Scores:
    """Metrics by row and by entity, with intervals that treat the entity as the unit.

    Args:
        data: A study, a path or a frame that holds the target and the predictions.
        prediction: The column of chances or scores, of classes, or of numbers.
        against: A second such column, to be compared pairwise.
        metric: Just this one. By default, all that suit the target.
        threshold: The score from which a row counts as predicted positive.
        alert_time: The column that says when the model raised its alert.
        outcome_time: The column that says when the outcome happened.
        declared: Keys of the study, such as `target`, `positive` and `entity`.

    Example, on the files that `demo` writes:
        >>> scores = knowable.score("knowable-demo/repaired.toml", prediction="age", metric="auc")
        >>> round(scores.metrics[0].by_entity.estimate.value, 2)
        0.58
    """
    if bool(alert_time) != bool(outcome_time):
        raise InputError("A lead time needs both --alert-time and --outcome-time.")
    if not (prediction or alert_time):
        raise InputError("Name the column of predictions with --prediction.")
    if metric:
        declared.setdefault(
            "task", "regression" if find_metric(metric).reads == "number" else "classification"
        )
    study = as_study(data, **declared)
    with guarded(study):
        times = (alert_time, outcome_time) if alert_time and outcome_time else None
        scores = _score(load_data(study), prediction, against, metric, threshold, times)
    return without_small_counts(scores) if study.private else scores


def _score(
    loaded: Data,
    prediction: str | None,
    against: str | None,
    metric: str | None,
    threshold: float,
    times: tuple[str, str] | None,
) -> Scores:
    examples = loaded.examples
    notes: list[Text] = []
    unit = examples.units[0] if examples.units else None
    entities = unit_numbers(loaded, unit.sql) if unit else np.arange(examples.count)
    rows = _held_out(loaded, notes)
    if unit and (unknown := loaded.engine.count(f"{examples.core} WHERE {unit.sql} IS NULL")):
        raise InputError(
            f"{examples.table.label}, column {unit.name!r} is missing on {unknown:,} rows, which might be one "
            "entity or many. Fill it in, or remove those rows."
        )
    if not unit:
        notes.append(
            Text("No entity is declared (--entity), so the intervals take rows to be independent.")
        )
    lead = _lead_time(loaded, *times, rows) if times else None
    metrics: Sequence[MetricScore] = ()
    if prediction:
        target, columns, labelled = _read(loaded, [prediction, *filter(None, [against])], notes)
        rows = _complete(rows, target, columns, notes)
        numbered = np.unique(entities[rows], return_inverse=True)[1]
        scorer = Scorer(
            target.y[rows], [column[rows] for column in columns], numbered, labelled, threshold
        )
        metrics = _measure(scorer, target, metric, notes)
        if loaded.study.private:
            metrics = _disclosable(scorer, target, metrics, notes)
    row_count, entity_count = int(rows.sum()), len(np.unique(entities[rows]))
    return Scores(
        prediction=prediction,
        against=against,
        rows=row_count,
        entities=entity_count,
        repeats=entity_count < row_count,
        clustered=bool(unit),
        method=METHOD,
        metrics=tuple(metrics),
        lead_time=lead,
        notes=(*loaded.sources.notes(), *notes),
    )


def _held_out(data: Data, notes: list[Text]) -> Mask:
    if not (split := data.split):
        return np.ones(data.examples.count, dtype=bool)
    last = len(split.sides) - 1
    chosen = "fold" if split.sides and split.sides[last].fold else f"side = {last}"
    held_out = data.engine.arrow(f"SELECT row_no - 1 FROM {split.rows} WHERE {chosen}")[0]
    rows = np.isin(np.arange(data.examples.count), np.asarray(held_out))
    if not rows.all():
        notes.append(Text("Only the {n:held-out row} of the split are scored.", n=int(rows.sum())))
    return rows


def _read(data: Data, names: Sequence[str], notes: list[Text]) -> tuple[Target, list[Floats], bool]:
    """The target, the predictions in its terms, and whether they are classes."""
    examples = data.examples
    if not examples.target:
        raise InputError("Name the column of true values with --target.")
    target = whole_target(data)
    columns = [examples.table.column(name, "the prediction") for name in names]
    for column in (examples.target, *columns):
        if typed(data, column).stray:
            raise no_number(examples.table, column, "the column cannot be scored")
    variables = load(data, columns)
    if not target.has_classes and not all(variable.ordered for variable in variables):
        raise InputError("The target is a number, so the predictions must be numbers too.")
    own = {target.variable.spell(level).casefold(): level for level in target.variable.levels}
    labelled = target.is_predicted_as_classes(variables)
    if (chosen := positive_class(data)) and not np.isnan(target.classes[1]):
        positive = target.variable.spell(target.classes[1])
        if chosen.basis is not Basis.STATED and not labelled:
            raise InputError(
                f"Say which class the predictions are for, such as --positive {positive!r}."
            )
        notes.append(Text("The positive class is {positive}.", positive=Name(positive)))
    return target, [_classes(v, target, own) if labelled else v.values for v in variables], labelled


def _classes(variable: Variable, target: Target, own: dict[str, float]) -> Floats:
    truths = {"true": "1", "false": "0", "1": "true", "0": "false"}
    spelled = [variable.spell(level).casefold() for level in variable.levels]
    values = np.array([own.get(label, own.get(truths.get(label, ""), np.inf)) for label in spelled])
    # A few unknown classes are wrong predictions. Mostly unknown ones are the wrong column.
    if np.isinf(values).mean() > 0.5:
        raise InputError(
            f"{variable.name!r} holds {spelled[int(np.isinf(values).argmax())]!r}, which is no class of the "
            "target. Give predicted classes, name the class that a score is for with --positive, "
            "or set --task regression if the target is a quantity."
        )
    return np.append(target.class_numbers(values), np.nan)[variable.codes]


def _complete(rows: Mask, target: Target, columns: Sequence[Floats], notes: list[Text]) -> Mask:
    complete: Mask = rows & ~np.isnan([target.y, *columns]).any(axis=0)
    if lacking := int(rows.sum() - complete.sum()):
        notes.append(Text("Left out: {n:row} with no target or no finite prediction.", n=lacking))
    if len(np.unique(target.y[complete])) < 2:
        raise InputError(
            "The rows that have a prediction hold fewer than two values of the target."
        )
    return complete


def _measure(
    scorer: Scorer, target: Target, chosen: str | None, notes: list[Text]
) -> list[MetricScore]:
    metrics = target.metrics(chosen)
    chances = all(column.min() >= 0 and column.max() <= 1 for column in scorer.predictions)
    if target.is_binary and not chances:
        if chosen and metrics[0].reads == "chance":
            raise InputError(f"{chosen} needs predictions between 0 and 1.")
        if not chosen:
            metrics = [metric for metric in metrics if metric.reads == "score"]
            notes.append(
                Text("The predictions are not between 0 and 1, so only their order is scored.")
            )
    elif target.is_binary and scorer.labelled and not chosen:
        metrics = [metric for metric in metrics if metric.reads == "class"]
    if not scorer.labelled and any(metric.reads == "class" for metric in metrics):
        notes.append(
            Text("A prediction of {cut} or more counts as positive.", cut=f"{scorer.threshold:g}")
        )
    scores = []
    for metric in metrics:
        announce(f"Scoring {metric.label}")
        scores.append(scorer.score(metric))
    return scores


def _disclosable(
    scorer: Scorer, target: Target, metrics: Sequence[MetricScore], notes: list[Text]
) -> list[MetricScore]:
    """The metrics from which no count of 1 to 20 can be worked out."""
    if is_small(int(scorer.entities.max()) + 1) or (
        target.has_classes and has_small_class(scorer.y, scorer.entities)
    ):
        notes.append(Text("No score is shown: a class is so small that one could give its size."))
        return []
    hidden = [one for one in metrics if _counts_few_errors(scorer, one)]
    if hidden:
        says = "Not shown, since it would count a few participants: {names}."
        notes.append(Text(says, names=tuple(one.label for one in hidden)))
    return [one for one in metrics if one not in hidden]


def _counts_few_errors(scorer: Scorer, score: MetricScore) -> bool:
    """Accuracy and balanced accuracy together give each class's errors, and so does any metric of 0s and 1s."""
    are_classes = scorer.labelled or all(np.isin(one, [0, 1]).all() for one in scorer.predictions)
    if not (are_classes or find_metric(score.metric).reads == "class"):
        return False
    mistakes = [
        scorer.y != (predicted if scorer.labelled else predicted >= scorer.threshold)
        for predicted in scorer.predictions
    ]
    classes = [scorer.y == label for label in np.unique(scorer.y)]
    for among in (*classes, np.ones(len(scorer.y), dtype=bool)):
        # Two models' errors are two counts side by side.
        if risky_counts(int(np.sum(wrong & among)) for wrong in mistakes):
            return True
        parts = (rows & among for wrong in mistakes for rows in (wrong, ~wrong))
        if any(is_small(len(np.unique(scorer.entities[rows]))) for rows in parts):
            return True
    return False


def _lead_time(data: Data, alert: str, outcome: str, rows: Mask) -> LeadTime:
    examples, zone = data.examples, data.study.moment.zone
    table = examples.table
    held = TimeComparison(
        *(settle_time(table, table.column(name, "a time"), zone) for name in (alert, outcome))
    )
    times = data.engine.arrow(f"SELECT -{held.elapsed}, {held.moment.at} FROM {table.in_order}")
    lead, happened = (np.asarray(column).astype(float) for column in times.columns)
    entities = unit_numbers(data, "entity")
    rows = rows & ~np.isnan(happened)
    # An outcome may have many rows and alerts, and its first alert is the one that counts.
    outcomes, which = np.unique([entities[rows], happened[rows]], axis=1, return_inverse=True)
    first = np.full(outcomes.shape[1], np.nan)
    np.fmax.at(first, which.ravel(), lead[rows])
    leads = first[~np.isnan(first)]
    quantiles = (
        [round(q) for q in np.quantile(leads, [0.1, 0.5, 0.9])] if len(leads) else [None] * 3
    )
    return LeadTime(len(first), len(leads), int(np.sum(leads <= 0)), *quantiles)
