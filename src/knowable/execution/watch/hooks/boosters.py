"""The native interfaces of XGBoost and LightGBM. Their estimators are scikit-learn's."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from knowable.execution.watch.events import Fit, Labels, Refit
from knowable.execution.watch.hooks.calls import Call, parameter_names
from knowable.execution.watch.hooks.fits import offer_as_feature
from knowable.execution.watch.hooks.loops import loop_of
from knowable.execution.watch.hooks.patches import Patches
from knowable.execution.watch.lineage.tables import Table
from knowable.execution.watch.lineage.user_data import is_table


@dataclass(frozen=True)
class _Matrix:
    """What went into a DMatrix or a Dataset."""

    table: Table
    labels: Labels | None
    again: Callable[[Any, Any], Any]


def install(patches: Patches) -> None:
    def xgboost(module: Any, patches: Patches) -> None:
        for matrix in (module.DMatrix, module.QuantileDMatrix):
            patches.methods(matrix, ["__init__"], _matrix)
        patches.methods(module.Booster, ["predict", "inplace_predict"], _predict)
        patches.functions(module, ["train"], _train)
        patches.functions(module, ["cv"], _cross_validate)

    def lightgbm(module: Any, patches: Patches) -> None:
        patches.methods(module.Dataset, ["__init__"], _matrix)
        patches.methods(module.Booster, ["predict"], _predict)
        patches.functions(module, ["train"], _train)
        patches.functions(module, ["cv"], _cross_validate)

    patches.on_import("xgboost", xgboost)
    patches.on_import("lightgbm", lightgbm)


def _matrix(call: Call) -> None:
    matrix, features, labels = call.args[0], call.argument(1, "data"), call.argument(2, "label")
    if not is_table(features):
        return
    recorder, kind = call.recorder, type(matrix)
    table = recorder.tracer.trace(features, call.stack, [labels])
    keywords = {
        name: value
        for name, value in call.kwargs.items()
        if name not in ("data", "label", "reference", "ref") and not is_table(value)
    }
    call.run()
    made = _Matrix(table, recorder.labels(labels), lambda X, y: kind(X, y, **keywords))  # noqa: N803
    recorder.attach(matrix, made)


def _begin(call: Call) -> tuple[Fit, dict[str, Any]] | None:
    recorder = call.recorder
    given = dict(zip(parameter_names(call.function), call.args, strict=False)) | call.kwargs
    matrix = recorder.attached(given.get("dtrain", given.get("train_set")))
    if not matrix:
        recorder.run.blind_spots.setdefault("a booster read its rows out of sight", call.stack)
        return None
    name = "XGBoost booster" if "dtrain" in given else "LightGBM booster"
    fit = Fit(
        recorder.next(), call.stack, name, "model", matrix.table, matrix.labels, uses_labels=True
    )
    fit.settings = {str(key): str(value) for key, value in dict(given["params"]).items()}
    fit.settings["rounds"] = str(given.get("num_boost_round"))
    return fit, given


def _train(call: Call) -> None:
    if not (begun := _begin(call)):
        return
    recorder, (fit, given) = call.recorder, begun
    if recorder.keeps_data:
        fit.refit = _refit(call, given)
    booster = call.run()
    if "dtrain" in given:
        # XGBoost watches only the last set, and LightGBM all but the one that it trains on.
        watched = [matrix for matrix, _ in given.get("evals") or ()][-1:]
        stopped = hasattr(booster, "best_iteration")
    else:
        sets = given.get("valid_sets") or []
        watched = list(sets) if isinstance(sets, list | tuple) else [sets]
        stopped = booster.best_iteration > 0
    if stopped:
        fit.stopped_on = tuple(one.table for one in map(recorder.attached, watched) if one)
    fit.earlier = recorder.attached(given.get("xgb_model") or given.get("init_model"))
    recorder.run.fits.append(fit)
    recorder.attach(booster, fit)


def _refit(call: Call, given: dict[str, Any]) -> Refit:
    train, is_xgboost = call.function, "dtrain" in given
    again = call.recorder.attached(given["dtrain" if is_xgboost else "train_set"]).again
    rows = ("dtrain", "train_set", "evals", "valid_sets", "valid_names", "evals_result")
    settings = copy.deepcopy({name: value for name, value in given.items() if name not in rows})

    def refit(features: Any, labels: Any, stopping: tuple[Any, Any] | None) -> Any:
        training, keywords = again(features, labels), copy.deepcopy(settings)
        watched = again(*stopping) if stopping else training
        if is_xgboost:
            return train(dtrain=training, evals=[(watched, "stopping")], **keywords)
        return train(train_set=training, valid_sets=[watched], **keywords)

    return refit


def _cross_validate(call: Call) -> None:
    if begun := _begin(call):
        call.run()
        folds = begun[1].get("folds")
        # XGBoost also takes each fold as its held-out rows alone.
        if isinstance(folds, list | tuple) and all(isinstance(fold, tuple) for fold in folds):
            call.folds = list(folds)
        call.recorder.run.cross_validations.append(loop_of(call, begun[0]))


def _predict(call: Call) -> None:
    recorder, booster, given = call.recorder, call.args[0], call.argument(1, "data")
    if any(call.kwargs.get(name) for name in ("pred_contribs", "pred_contrib", "pred_leaf")):
        return
    matrix = recorder.attached(given)
    if not (matrix or is_table(given)):
        return
    table = matrix.table if matrix else recorder.tracer.trace(given, call.stack)
    result = call.run()
    prediction = recorder.predicted(
        call.stack, recorder.attached(booster), "booster", table, result
    )
    method, stops_at_best = call.name, "iteration_range" in call.kwargs

    def again(model: Any, features: Any) -> Any:
        keywords = {"iteration_range": (0, model.best_iteration + 1)} if stops_at_best else {}
        return getattr(model, method)(
            matrix.again(features, None) if matrix else features, **keywords
        )

    prediction.again = again
    offer_as_feature(call, prediction, result)
