"""Any estimator that is built on scikit-learn's, and the functions that act as a fitted step does.

An estimator's methods are caught as they are looked up on it. So a class that is defined later is
covered, and no class or instance is changed in a way that a saved model could show.
"""

from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

import numpy as np

from knowable.execution.watch import estimators
from knowable.execution.watch.events import Fit, Prediction
from knowable.execution.watch.hooks import calls
from knowable.execution.watch.hooks.calls import Call, Observed
from knowable.execution.watch.hooks.loops import record_loop
from knowable.execution.watch.hooks.patches import Patches
from knowable.execution.watch.hooks.refits import FEATURE_KEYWORDS, refit_of, stopping_rows
from knowable.execution.watch.lineage.tables import Table
from knowable.execution.watch.lineage.user_data import is_table, length_of

_FITS = {"fit", "partial_fit", "fit_transform", "fit_predict", "fit_resample"}
_PREDICTS = {"predict", "predict_proba", "predict_log_proba", "decision_function"}
_STAGES = {"staged_predict", "staged_predict_proba", "staged_decision_function"}
_METHODS = frozenset({*_FITS, *_PREDICTS, *_STAGES, "transform", "score"})
# Fewer rows than these are a trial of the model, and no column of features.
_FEWEST_AS_A_FEATURE = 20


def install(patches: Patches) -> None:
    def base(module: Any, patches: Patches) -> None:
        patches.set(module.BaseEstimator, "__getattribute__", _look_up)

    def model_selection(module: Any, patches: Patches) -> None:
        # These fit and score many times for a picture, and none of that is the script's score.
        pictures = ["learning_curve", "validation_curve", "permutation_test_score"]
        patches.functions(module, pictures, _unseen)

    def inspection(module: Any, patches: Patches) -> None:
        patches.functions(module, ["permutation_importance", "partial_dependence"], _unseen)

    def preprocessing(module: Any, patches: Patches) -> None:
        names = ["scale", "minmax_scale", "robust_scale", "maxabs_scale"]
        patches.functions(module, [*names, "quantile_transform", "power_transform"], _scale)

    def feature_selection(module: Any, patches: Patches) -> None:
        names = [
            "mutual_info_classif",
            "mutual_info_regression",
            "f_classif",
            "f_regression",
            "chi2",
        ]
        patches.functions(module, names, _rank_columns)

    patches.on_import("sklearn.feature_selection", feature_selection)
    patches.on_import("sklearn.base", base)
    patches.on_import("sklearn.model_selection", model_selection)
    patches.on_import("sklearn.inspection", inspection)
    patches.on_import("sklearn.preprocessing", preprocessing)


def _look_up(estimator: Any, name: str, get: Any = object.__getattribute__) -> Any:
    if name not in _METHODS:
        return get(estimator, name)
    method = get(estimator, name)
    if calls.is_watching() and callable(method):
        return Observed(lambda call: _method(call, estimator), method, name, estimator)
    if call := calls.outer_call():
        call.inner.append((estimator, name))
    return method


def _unseen(call: Call) -> None:
    call.run()


def _method(call: Call, estimator: Any) -> None:
    features = call.argument(0, *FEATURE_KEYWORDS)
    if features is None or not (is_table(features) or isinstance(features, list | tuple)):
        return
    if estimators.is_a(estimator, "LabelEncoder") or not length_of(features):
        return
    if call.name in _FITS:
        _fit(call, estimator, features)
        return
    labels = call.argument(1, "y") if call.name == "score" else None
    recorder = call.recorder
    table = recorder.tracer.trace(features, call.stack, [labels])
    result = call.run()
    known = _fits_behind(call, estimator)
    fit = known[-1] if known else None
    if call.name in _STAGES:
        call.result = _each_stage(call, fit, table, result)
        return
    # A calibration is a model, though it gives its estimates by `transform`.
    is_calibration = estimators.is_a(estimator, "IsotonicRegression")
    if (call.name == "transform" and not is_calibration) or (fit and fit.kind != "model"):
        if call.name != "score":
            _output(call, table, known, result)
        return
    name = estimators.name_of(estimator)
    prediction = recorder.predicted(
        call.stack, fit, name, table, None if labels is not None else result
    )
    prediction.borrowed = tuple(known[:-1])
    if truth := recorder.labels(labels):
        metric = estimators.default_metric(estimator)
        # A search scores by its own measure. Its `best_estimator_` has none.
        if fit and fit.winner and isinstance(getattr(estimator, "scoring", None), str):
            metric = estimator.scoring
        score = recorder.scored(call.stack, metric, result, truth, None, [prediction])
        score.measure = lambda model, features, labels: float(model.score(features, labels))
    else:
        method = call.name
        prediction.again = lambda model, features: getattr(model, method)(features)
        offer_as_feature(call, prediction, result)


def _each_stage(call: Call, fit: Fit | None, table: Table, stages: Iterator[Any]) -> Iterator[Any]:
    for stage in stages:
        with call.recorder.lock:
            call.recorder.predicted(call.stack, fit, fit.name if fit else "model", table, stage)
        yield stage


def offer_as_feature(call: Call, prediction: Prediction, result: Any) -> None:
    """A model's estimates may become a column for another model, as in stacking."""
    is_estimate = is_table(result) and result.dtype.kind == "f"
    if prediction.fit and is_estimate and len(result) >= _FEWEST_AS_A_FEATURE:
        call.recorder.tracer.transformed(
            prediction.table, prediction.fit, result, call.stack, "estimate"
        )


def _fits_behind(call: Call, estimator: Any) -> list[Fit]:
    """The fits of an estimator, or else of its parts. The last is the one that gives the result."""
    recorder = call.recorder
    if fit := recorder.attached(estimator):
        return [fit]
    parts = [recorder.attached(part) for part, _ in call.inner]
    if any(parts):
        return list(dict.fromkeys(filter(None, parts)))
    # It was copied, or saved and loaded again. That is plain only if all its likes had the same rows.
    name, settings = estimators.name_of(estimator), estimators.settings_of(estimator)
    likes = [fit for fit in recorder.run.fits if (fit.name, fit.settings) == (name, settings)]
    likes = likes or [fit for fit in recorder.run.fits if fit.winner and fit.winner[""] == name]
    return likes[-1:] if len({fit.table.cells.digest for fit in likes}) == 1 else []


def _output(call: Call, table: Table, steps: list[Fit], result: Any) -> None:
    if not (is_table(result) and length_of(result) == len(table) and steps):
        return
    if call.name.endswith("predict") and set(np.unique(result)) == {-1, 1}:
        is_outlier = np.asarray(result) == -1
        steps[-1].inliers = table.rows.ids[~is_outlier]
        steps[-1].outliers = table.rows.ids[is_outlier]
    role = "output" if call.name.endswith("transform") else "estimate"
    output = call.recorder.tracer.transformed(table, steps[-1], result, call.stack, role)
    output.steps = tuple(dict.fromkeys((*steps[:-1], *output.steps)))


def _fit(call: Call, estimator: Any, features: Any) -> None:
    recorder, labels = call.recorder, call.argument(1, "y", "Y")
    if not (is_table(labels) or isinstance(labels, list | tuple)):
        labels = None
    kind = estimators.kind_of(estimator, has_labels=labels is not None)
    fit = recorder.new_fit(call.stack, estimators.name_of(estimator), kind, features, labels)
    stopping = stopping_rows(call)
    if recorder.keeps_data:
        fit.refit = refit_of(estimator, call.kwargs)
    if call.name == "partial_fit" or vars(estimator).get("warm_start"):
        fit.earlier = recorder.attached(estimator)
    before = estimators.state_of(estimator)
    result = call.run()
    _note_parts(call, estimator, fit)
    fit.settings = estimators.settings_of(estimator)
    fit.learns = kind != "step" or estimators.learns(estimator, before)
    fit.uses_labels = labels is not None and (kind != "step" or estimators.uses_labels(estimator))
    fit.mixes_columns = estimators.mixes_columns(estimator)
    fit.out_of_bag = hasattr(estimator, "oob_score_") and kind == "model"
    if stopping and estimators.stopped_early(estimator):
        fit.stopped_on = stopping
    recorder.run.fits.append(fit)
    if estimators.is_a(estimator, "BaseSearchCV"):
        fit.winner = estimators.winner_of(estimator)
        loop = record_loop(call, fit, estimator.scoring)
        loop.is_search, loop.value = True, getattr(estimator, "best_score_", None)
    _note_selection(call, estimator, fit)
    if call.name == "fit_resample":
        picked = vars(estimator).get("sample_indices_")
        fit.kind = "sampler"
        fit.output = recorder.tracer.resampled(fit.table, fit, result[0], call.stack, picked)
    elif call.name == "fit_transform" and estimators.is_a(estimator, "IsotonicRegression"):
        recorder.predicted(call.stack, fit, fit.name, fit.table, result)
    elif call.name in ("fit_transform", "fit_predict"):
        _output(call, fit.table, [fit], result)
    elif kind == "step":
        _output(call, fit.table, [fit], vars(estimator).get("labels_"))


def _note_parts(call: Call, estimator: Any, fit: Fit) -> None:
    """The parts that were fitted now belong to this fit. Others that it used were fitted before."""
    recorder = call.recorder
    fitted = {id(part) for part, method in call.inner if method in _FITS}
    call.inner += [(part, "transform") for part in estimators.frozen_parts(estimator)]
    used = (recorder.attached(part) for part, _ in call.inner if id(part) not in fitted)
    fit.borrowed = tuple(dict.fromkeys(filter(None, used)))
    own = [estimator, getattr(estimator, "best_estimator_", estimator)]
    own += [part for whole in own for part in estimators.parts(whole) if id(part) in fitted]
    own += [
        part for part in vars(estimator).get("named_estimators_", {}).values() if id(part) in fitted
    ]
    for part in own:
        recorder.attach(part, fit)


def _note_selection(call: Call, estimator: Any, fit: Fit) -> None:
    # A forest works out its importances tree by tree, which is only worth it if the code reads them.
    texts = call.recorder.run.code.texts.values()
    if fit.kind == "step" or any(
        "feature_importances_" in text or "coef_" in text for text in texts
    ):
        fit.support = estimators.support_of(estimator)
        fit.ranking = estimators.ranking_of(estimator)
        if fit.support is not None or fit.ranking is not None:
            call.recorder.tracer.note_selection(fit)


def _scale(call: Call) -> None:
    features = call.argument(0, "X")
    if call.kwargs.get("axis"):
        return
    fit = call.recorder.new_fit(call.stack, call.name, "step", features, None)
    result = call.run()
    call.recorder.run.fits.append(fit)
    call.recorder.tracer.transformed(fit.table, fit, result, call.stack, "output")


def _rank_columns(call: Call) -> None:
    features, labels = call.argument(0, "X"), call.argument(1, "y")
    fit = call.recorder.new_fit(call.stack, call.name, "step", features, labels)
    function = call.function
    keywords = {name: value for name, value in call.kwargs.items() if name not in ("X", "y")}

    def scores(result: Any) -> Any:
        return SimpleNamespace(scores_=result[0] if isinstance(result, tuple) else result)

    fit.uses_labels, fit.ranking = True, estimators.ranking_of(scores(call.run()))
    fit.refit = lambda features, labels, _: scores(function(features, labels, **keywords))
    call.recorder.run.fits.append(fit)
    call.recorder.tracer.note_selection(fit)
