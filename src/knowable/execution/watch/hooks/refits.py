"""What a call to `fit` was given besides its rows: rows to stop on, and all that repeats it."""

import copy
from contextlib import suppress
from typing import Any

from knowable.execution.watch import estimators
from knowable.execution.watch.events import Refit
from knowable.execution.watch.hooks.calls import Call
from knowable.execution.watch.lineage.tables import Table
from knowable.execution.watch.lineage.user_data import is_table

FEATURE_KEYWORDS = ("X", "x", "raw_documents", "data", "df")


def stopping_rows(call: Call) -> tuple[Table, ...]:
    """The rows that a fit is given to stop on. In a pipeline or a search, the keyword has a prefix."""
    given = call.kwargs | (call.kwargs.get("params") or call.kwargs.get("fit_params") or {})
    given = {name.rpartition("__")[2]: value for name, value in given.items()}
    sets = given.get("eval_set") or []
    tables = (
        [sets[0]] if isinstance(sets, tuple) and is_table(sets[0]) else [pair[0] for pair in sets]
    )
    for name in ("eval_X", "X_val"):
        if (rows := given.get(name)) is not None:
            tables += rows if isinstance(rows, tuple) else [rows]
    is_xgboost = any(
        estimators.is_a(part, "XGBModel")
        for part in estimators.parts(getattr(call.function, "__self__", None))
    )
    # XGBoost watches only the last set, and LightGBM all of them.
    watched = tables[-1:] if is_xgboost else tables
    return tuple(call.recorder.tracer.trace(rows, call.stack) for rows in watched)


def refit_of(estimator: Any, keywords: dict[str, Any]) -> Refit | None:
    from sklearn.base import clone

    template = None
    # An estimator that breaks scikit-learn's conventions cannot be cloned, and so has no price.
    with suppress(TypeError, RuntimeError, AttributeError):
        template = clone(estimator)
    keywords = {
        name: value for name, value in keywords.items() if name not in (*FEATURE_KEYWORDS, "y")
    }
    if template is None or any(is_table(v) for k, v in keywords.items() if not _is_for_stopping(k)):
        return None

    def refit(features: Any, labels: Any, stopping: tuple[Any, Any] | None) -> Any:
        model, given = clone(template), copy.copy(keywords)
        for name in filter(_is_for_stopping, keywords):
            rows = stopping or (features, labels)
            if name.endswith("eval_set"):
                given[name] = [rows]
            elif name.endswith(("eval_X", "X_val")):
                given[name] = rows[0]
            else:
                given[name] = rows[1]
        if estimators.is_sampler(model):
            return model.fit_resample(features, labels)
        if labels is None:
            return model.fit(features, **given)
        return model.fit(features, labels, **given)

    return refit


def _is_for_stopping(keyword: str) -> bool:
    return keyword.endswith(("eval_set", "eval_X", "eval_y", "X_val", "y_val"))
