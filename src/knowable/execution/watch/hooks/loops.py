"""A library's own loops over folds, such as `cross_val_score` and a search."""

from typing import Any

import numpy as np

from knowable.execution.watch import estimators
from knowable.execution.watch.events import CrossValidation, Fit
from knowable.execution.watch.hooks.calls import Call
from knowable.execution.watch.hooks.patches import Patches
from knowable.execution.watch.hooks.refits import refit_of, stopping_rows


def install(patches: Patches) -> None:
    def model_selection(module: Any, patches: Patches) -> None:
        loops = ["cross_val_score", "cross_validate", "cross_val_predict"]
        patches.functions(module, loops, _cross_validate)

    patches.on_import("sklearn.model_selection", model_selection)


def _cross_validate(call: Call) -> None:
    recorder = call.recorder
    estimator, features, labels = (call.argument(*at) for at in enumerate(("estimator", "X", "y")))
    if labels is None:
        return
    fit = recorder.new_fit(call.stack, estimators.name_of(estimator), "model", features, labels)
    fit.settings, fit.uses_labels = estimators.settings_of(estimator), True
    if fit.settings.get("early_stopping_rounds", "None") != "None":
        fit.stopped_on = stopping_rows(call)
    fit.borrowed = tuple(filter(None, map(recorder.attached, estimators.frozen_parts(estimator))))
    if recorder.keeps_data:
        fit.refit = refit_of(estimator, {})
    result = call.run()
    scoring = call.kwargs.get("scoring")
    if call.name == "cross_validate":
        if isinstance(scoring, list | tuple | set | dict):
            name = next(iter(scoring))
            scoring = scoring[name] if isinstance(scoring, dict) else name
        result = next(values for key, values in result.items() if key.startswith("test_"))
    loop = record_loop(call, fit, scoring)
    if call.name != "cross_val_predict":
        loop.value = float(np.mean(result))
    if scoring is None:
        loop.metric = estimators.default_metric(estimator)


def record_loop(call: Call, fit: Fit, scoring: Any) -> CrossValidation:
    from sklearn.metrics import check_scoring

    loop = loop_of(call, fit)
    loop.metric = scoring if isinstance(scoring, str) else "score"
    loop.scorer = lambda model, features, labels: check_scoring(model, scoring)(
        model, features, labels
    )
    call.recorder.run.cross_validations.append(loop)
    return loop


def loop_of(call: Call, fit: Fit) -> CrossValidation:
    """The loop that a library has just run, with the folds that it was seen to take."""
    if not call.folds:
        return CrossValidation(fit, stand_in_folds(len(fit.table)), folds_seen=False)
    everything = np.arange(len(fit.table))
    folds = [(everything[train], everything[test]) for train, test in call.folds]
    return CrossValidation(fit, folds, folds_left_out=call.folds_left_out)


def stand_in_folds(count: int) -> list[tuple[Any, Any]]:
    """Five folds, which is the libraries' usual number. Each row is held out once, as in any k-fold."""
    fold = np.arange(count) % 5
    return [(np.flatnonzero(fold != at), np.flatnonzero(fold == at)) for at in range(min(5, count))]
