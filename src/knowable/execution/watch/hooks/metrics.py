"""scikit-learn's metrics, and which predictions each was given."""

from collections.abc import Callable
from typing import Any

import numpy as np

from knowable.execution.watch.events import Prediction
from knowable.execution.watch.hooks.calls import Call, parameter_names
from knowable.execution.watch.hooks.patches import Patches
from knowable.execution.watch.lineage.cells import Grid
from knowable.execution.watch.lineage.user_data import to_cells
from knowable.execution.watch.recorder import threshold_between

_ENDINGS = ("_score", "_error", "_loss", "_curve", "_report", "_matrix", "_deviance", "_support")
_ALSO = ("matthews_corrcoef",)
# These judge clusters without any labels.
_NO_LABELS = ("silhouette", "calinski", "davies", "consensus")


def install(patches: Patches) -> None:
    def metrics(module: Any, patches: Patches) -> None:
        names = [n for n in module.__all__ if n.endswith(_ENDINGS) and not n.startswith(_NO_LABELS)]
        patches.functions(module, [*names, *_ALSO], _metric)

    def scorers(module: Any, patches: Patches) -> None:
        patches.methods(module._BaseScorer, ["__call__"], _scorer)

    patches.on_import("sklearn.metrics", metrics)
    patches.on_import("imblearn.metrics", metrics)
    patches.on_import("sklearn.metrics._scorer", scorers)


def _metric(call: Call) -> None:
    recorder, names = call.recorder, parameter_names(call.function)
    first, second = call.argument(0, names[0]), call.argument(1, names[1])
    result = call.run()
    if first is None or second is None or not np.shape(first):
        return
    given, swapped = to_cells(second).values, False
    equal = recorder.equal_predictions(given)
    if not equal and (equal := recorder.equal_predictions(to_cells(first).values)):
        # The script passes its predictions first.
        given, first, swapped = to_cells(first).values, second, True
    behind = equal or recorder.predictions_behind(given)
    truth = recorder.labels(first)
    assert truth
    if len(behind) == 1:
        recorder.tracer.identify(behind[0].table, [first])
    metric = call.name.removesuffix("_score").replace("_", " ")
    function, further = call.function, call.args[2:]
    keywords = {name: value for name, value in call.kwargs.items() if name not in names[:2]}
    if call.name == "classification_report":
        # Of all that it prints, the accuracy is the one figure that a price can follow.
        metric, function, further, keywords = "accuracy", _accuracy, (), {}
        result = _accuracy(truth.cells.values, given)
    score = recorder.scored(call.stack, metric, result, truth, given, behind)
    if not (recorder.keeps_data and behind) or score.value is None or "sample_weight" in keywords:
        return
    again, shape = behind[0].again, _same_shape(equal[:1] or behind, given)
    if again and shape:

        def measure(model: Any, features: Any, labels: Any) -> float:
            predicted = shape(np.asarray(again(model, features)))
            pair = (predicted, labels) if swapped else (labels, predicted)
            return float(function(*pair, *further, **keywords))

        score.measure = measure


def _accuracy(labels: Any, predicted: Any) -> float:
    return float((to_cells(labels).values == to_cells(predicted).values).all(axis=1).mean())


def _same_shape(behind: list[Prediction], given: Grid) -> Callable[[Any], Any] | None:
    """What the script did between the model and the metric, if it took a column or a threshold."""
    parts = [one.values for one in behind if one.values is not None and one.again]
    if len(parts) < len(behind) or sum(map(len, parts)) != len(given):
        return None
    values = np.concatenate(parts)
    # Folds' predictions are pooled in the order of the table, and not of the folds.
    if values.shape == given.shape and np.array_equal(np.sort(values, 0), np.sort(given, 0)):
        return lambda predicted: predicted
    last, given = values[:, -1], given[:, -1]
    if np.array_equal(np.sort(last), np.sort(given)):
        return lambda predicted: predicted[:, -1]
    for undo in (np.round, np.exp, np.expm1):
        # Single precision has rounded both.
        if values.shape[1] == 1 and np.allclose(undo(last), given, rtol=1e-4):
            return undo
    if (threshold := threshold_between(last, given)) is not None:
        return lambda predicted: (predicted.reshape(len(predicted), -1)[:, -1] > threshold).astype(
            int
        )
    return None


def _scorer(call: Call) -> None:
    recorder = call.recorder
    scorer, estimator, features, labels = (
        call.argument(*at) for at in enumerate(("self", "estimator", "X", "y_true"))
    )
    table = recorder.tracer.trace(features, call.stack, [labels])
    result = call.run()
    if truth := recorder.labels(labels):
        fit = recorder.attached(estimator)
        prediction = recorder.predicted(call.stack, fit, type(estimator).__name__, table, None)
        recorder.scored(call.stack, "score", result, truth, None, [prediction]).measure = scorer
