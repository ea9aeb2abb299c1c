"""Metrics, each with the values that it takes when one cluster of rows is left out."""

import numpy as np

from knowable.errors import InputError, suggest
from knowable.stats.class_metrics import CLASS_METRICS
from knowable.stats.predictions import Metric, Predictions, shared
from knowable.stats.survival_metrics import Landmark, concordance, had_event
from knowable.stats.variables import Floats, Ints, renumber

__all__ = ["METRICS", "Metric", "Predictions", "auc_at", "find_metric"]

# The exact jackknife of average precision reads every row once for each cluster. Above this many
# reads, it would be slow and an approximation is used.
_EXACT_UP_TO = 20_000_000


@shared
def _ranks(p: Predictions) -> Ints:
    return renumber(p.predicted)


def _outranked(keys: Ints, weights: Floats) -> Floats:
    """For each row, the weight on rows with a lower key, and half of that on rows with its own."""
    by_key = np.bincount(keys, weights)
    return np.asarray((by_key.cumsum() - by_key / 2)[keys])


def _auc(p: Predictions) -> Floats:
    cases, controls = p.weights * p.y, p.weights * (1 - p.y)
    rank = _ranks(p)
    beats, beaten_by = _outranked(rank, controls), cases.sum() - _outranked(rank, cases)
    pairs_won = cases * beats + controls * beaten_by
    if np.bincount(p.clusters).max() > 1:
        # Pairs within a cluster would be taken away twice, with its cases and with its controls.
        within = renumber(p.clusters * (rank.max() + 1) + rank)
        sizes = np.bincount(p.clusters, controls, p.cluster_count)
        pairs_won -= cases * (_outranked(within, controls) - (sizes.cumsum() - sizes)[p.clusters])
    lost = p.by_cluster(pairs_won)
    areas: Floats = (cases @ beats - lost) / (p.without_each(p.y) * p.without_each(1 - p.y))
    return np.where(np.isfinite(areas), areas.clip(0, 1), np.nan)


def _average_precision(p: Predictions) -> Floats:
    rank = _ranks(p).max() - _ranks(p)

    def curve(weights: Floats) -> tuple[Floats, Floats, Floats]:
        hits = np.bincount(rank, weights * p.y).astype(float)
        # The floor only prevents a division by zero.
        flagged = np.maximum(np.bincount(rank, weights).cumsum(), 1e-300)
        return hits, flagged, hits.cumsum() / flagged

    def area(weights: Floats) -> float:
        hits, _, precision = curve(weights)
        return float(hits @ precision / hits.sum())

    if p.cluster_count * len(rank) <= _EXACT_UP_TO:
        left_out = range(p.cluster_count + 1)
        return np.array([area(p.weights * (p.clusters != cluster)) for cluster in left_out])
    # With this much data one cluster moves the area so little that its derivative serves.
    (hits, flagged, precision), whole = curve(p.weights), area(p.weights)
    gained, diluted = (np.cumsum((hits * part / flagged)[::-1])[::-1] for part in (1, precision))
    slope = p.y * (precision + gained - whole)[rank] - diluted[rank]
    influence = p.by_cluster(p.weights * slope)
    return whole - influence / p.without_each(p.y)


def _accuracy(p: Predictions) -> Floats:
    return p.mean_without_each(p.y == p.predicted)


def _balanced_accuracy(p: Predictions) -> Floats:
    recalls, classes = np.zeros(p.cluster_count + 1), np.zeros(p.cluster_count + 1)
    for label in np.unique(p.y):
        members = p.without_each((p.y == label).astype(float))
        correct = p.without_each(((p.y == label) & (p.predicted == label)).astype(float))
        recalls += np.where(members > 0, correct / members, 0)
        classes += members > 0
    return recalls / classes


def _log_loss(p: Predictions) -> Floats:
    chance = np.where(p.y == 1, p.predicted, 1 - p.predicted)
    return p.mean_without_each(-np.log(chance.clip(np.finfo(float).eps)))


def _squared_error(p: Predictions) -> Floats:
    return p.mean_without_each((p.y - p.predicted) ** 2)


def _absolute_error(p: Predictions) -> Floats:
    return p.mean_without_each(abs(p.y - p.predicted))


def _r2(p: Predictions) -> Floats:
    centred = p.y - p.y.mean()
    variance = p.mean_without_each(centred**2) - p.mean_without_each(centred) ** 2
    # R² is undefined where the remaining labels are constant, but for floating-point error.
    return np.where(variance > 1e-12 * variance[-1], 1 - _squared_error(p) / variance, np.nan)


METRICS = {
    metric.name: metric
    for metric in (
        Metric("auc", "AUC", "score", "share", _auc),
        Metric("average-precision", "average precision", "score", "share", _average_precision),
        Metric("accuracy", "accuracy", "class", "share", _accuracy),
        Metric("balanced-accuracy", "balanced accuracy", "class", "share", _balanced_accuracy),
        Metric("brier", "Brier score", "chance", "share", _squared_error),
        Metric("log-loss", "log loss", "chance", "positive", _log_loss),
        Metric("r2", "R²", "number", "at most one", _r2),
        Metric("rmse", "RMSE", "number", "positive", lambda p: np.sqrt(_squared_error(p))),
        Metric("mae", "MAE", "number", "positive", _absolute_error),
        *CLASS_METRICS,
        Metric(
            "concordance", "concordance", "risk", "share", concordance, lambda p: [had_event(p)]
        ),
    )
}
_ALIASES = {
    "roc-auc": "auc",
    "ap": "average-precision",
    "logloss": "log-loss",
    "r²": "r2",
    "recall": "sensitivity",
    "ppv": "precision",
    "positive-predictive-value": "precision",
    "negative-predictive-value": "npv",
    "f1-score": "f1",
    "c-index": "concordance",
    "concordance-index": "concordance",
}


def auc_at(landmark: Landmark, label: str) -> Metric:
    """The cumulative/dynamic AUC. The weights for censoring stay as they are when a cluster is left out."""
    return Metric(
        "auc",
        label,
        "risk",
        "share",
        lambda p: _auc(landmark.as_binary(p)),
        lambda p: [landmark.cases(p.y), landmark.controls(p.y)],
    )


def find_metric(name: str, *further: Metric) -> Metric:
    """One of `METRICS` or of the `further` ones, however its name is spelled."""
    plain = name.strip().lower().replace("_", "-").replace(" ", "-")
    known = METRICS | {metric.name: metric for metric in further}
    if metric := known.get(_ALIASES.get(plain, plain)):
        return metric
    raise InputError(f"There is no metric {name!r}. {suggest(plain, known)}")
