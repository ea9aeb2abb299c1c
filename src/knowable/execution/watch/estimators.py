"""What an estimator is and what it takes from its rows, read from scikit-learn's conventions."""

import dis
from collections.abc import Iterator
from typing import Any

import numpy as np

from knowable.execution.watch.events import Kind
from knowable.execution.watch.lineage.cells import Ints, Mask

# These take only the width of the table, or the names of its categories. A category that only
# held-out rows have becomes a column that is empty in training, from which nothing is learned.
_TAKE_NO_STATISTIC = {
    "AdditiveChi2Sampler",
    "Binarizer",
    "DictVectorizer",
    "FeatureHasher",
    "FunctionTransformer",
    "GaussianRandomProjection",
    "HashingVectorizer",
    "LabelBinarizer",
    "LabelEncoder",
    "MissingIndicator",
    "MultiLabelBinarizer",
    "Normalizer",
    "OneHotEncoder",
    "OrdinalEncoder",
    "PolynomialFeatures",
    "SparseRandomProjection",
}
_MIX_COLUMNS = {"IterativeImputer", "KNNImputer", "PCA", "KernelPCA", "TruncatedSVD", "KMeans"}
_BOOKKEEPING = {"n_features_in_", "feature_names_in_", "is_fitted_", "fitted_", "_is_fitted"}


def is_a(estimator: object, class_name: str) -> bool:
    return any(kind.__name__ == class_name for kind in type(estimator).__mro__)


def parts(estimator: Any) -> Iterator[Any]:
    """The estimators inside a pipeline, a union or a column transformer, or else itself."""
    state = getattr(estimator, "__dict__", {})
    for name in ("steps", "transformers_", "transformer_list"):
        if isinstance(state.get(name), list | tuple):
            for _, part, *_ in state[name]:
                if not (part is None or isinstance(part, str)):
                    yield from parts(part)
            return
    yield estimator


def frozen_parts(estimator: Any) -> list[Any]:
    """The parts that were fitted before, and that a fit of the whole leaves as they are."""
    return [part.estimator for part in parts(estimator) if is_a(part, "FrozenEstimator")]


def name_of(estimator: Any) -> str:
    """A pipeline goes by its last part, if that is a model."""
    last = [*parts(estimator)][-1:]
    if last and is_a(estimator, "Pipeline") and hasattr(estimator, "predict"):
        return type(last[0]).__name__
    return type(estimator).__name__


def default_metric(estimator: Any) -> str:
    """What its own `score` measures."""
    return "accuracy" if estimator.__sklearn_tags__().estimator_type == "classifier" else "R²"


def is_sampler(estimator: Any) -> bool:
    return hasattr(estimator, "fit_resample") and not hasattr(estimator, "predict")


def kind_of(estimator: Any, *, has_labels: bool) -> Kind:
    if is_sampler(estimator):
        return "sampler"
    selects = is_a(estimator, "SelectorMixin")
    return "model" if has_labels and hasattr(estimator, "predict") and not selects else "step"


def state_of(estimator: Any) -> dict[str, int]:
    """To see whether a fit changes anything."""
    return {name: id(value) for name, value in vars(estimator).items() if name not in _BOOKKEEPING}


def learns(estimator: Any, before: dict[str, int]) -> bool:
    inside = [*parts(estimator)]
    if inside == [estimator] and state_of(estimator) == before and not _has_fitted_state(estimator):
        return False
    return any(map(_takes_statistics, inside))


def _has_fitted_state(estimator: Any) -> bool:
    return any(name.endswith("_") for name in state_of(estimator))


def _takes_statistics(part: Any) -> bool:
    settings = vars(part)
    if settings.get("min_frequency"):
        return True
    # An encoder counts its categories only where there are too many.
    if settings.get("max_categories") and hasattr(part, "categories_"):
        return any(rare is not None for rare in part.infrequent_categories_)
    if type(part).__name__ in _TAKE_NO_STATISTIC or settings.get("strategy") == "constant":
        return False
    # A transformer of the user's own, whose `fit` only returns itself.
    fit = getattr(getattr(type(part), "fit", None), "__code__", None)
    return bool(fit is None or fit.co_names)


def uses_labels(estimator: Any) -> bool:
    """Whether the labels that it was given can change what it learns."""
    return any(_takes_statistics(part) and _reads_labels(part) for part in parts(estimator))


def _reads_labels(part: Any) -> bool:
    if type(part).__module__.startswith("sklearn."):
        if is_a(part, "SelectorMixin"):
            return not is_a(part, "VarianceThreshold")
        return bool(part.__sklearn_tags__().target_tags.required)
    fit = getattr(getattr(type(part), "fit", None), "__code__", None)
    if fit is None or "y" not in fit.co_varnames[: fit.co_argcount]:
        return True
    loaded = (one.argval for one in dis.get_instructions(fit) if one.opname.startswith("LOAD"))
    return any(value == "y" or (isinstance(value, tuple) and "y" in value) for value in loaded)


def mixes_columns(estimator: Any) -> bool:
    return any(type(part).__name__ in _MIX_COLUMNS for part in parts(estimator))


def settings_of(estimator: Any) -> dict[str, str]:
    """Its plain parameters, and those of its parts under their own short names."""
    settings = {}
    for part in parts(estimator):
        for name, value in (vars(part) | (vars(part).get("kwargs") or {})).items():
            is_plain = value is None or isinstance(value, str | int | float | tuple | np.generic)
            if is_plain and not (name.startswith("_") or name.endswith("_")):
                settings[name] = str(value)
    return settings


def winner_of(search: Any) -> dict[str, str] | None:
    if not hasattr(search, "best_params_"):
        return None
    chosen = {name.rpartition("__")[2]: str(value) for name, value in search.best_params_.items()}
    return chosen | {"": name_of(search.estimator)}


def support_of(estimator: Any) -> Mask | None:
    """The columns that a selector chose, or that a sparse linear model kept."""
    if is_a(estimator, "SelectorMixin"):
        return np.asarray(estimator.get_support())
    weights = _weights(estimator)
    return None if weights is None else weights != 0


def ranking_of(estimator: Any) -> Ints | None:
    scores = vars(estimator).get("scores_")
    if not isinstance(scores, np.ndarray) or scores.ndim != 1:
        scores = getattr(estimator, "feature_importances_", None)
    if scores is None:
        scores = _weights(estimator)
    return None if scores is None else np.argsort(-np.nan_to_num(scores), kind="stable")


def _weights(estimator: Any) -> Any:
    weights = vars(estimator).get("coef_")
    return np.abs(np.atleast_2d(weights)).max(axis=0) if isinstance(weights, np.ndarray) else None


def stopped_early(estimator: Any) -> bool:
    """Whether rows that it was given for the purpose decided its number of rounds."""
    for part in parts(getattr(estimator, "best_estimator_", estimator)):
        if is_a(part, "XGBModel") and hasattr(part, "best_iteration"):
            return True
        if is_a(part, "LGBMModel") and part.best_iteration_:
            return True
        if vars(part).get("do_early_stopping_"):
            return True
    return False
