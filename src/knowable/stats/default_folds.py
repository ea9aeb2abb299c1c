"""What a number means to scikit-learn as `cv`, which depends on the kind of estimator."""

from typing import Any

from sklearn.base import is_classifier, is_regressor
from sklearn.model_selection import check_cv


def default_splitter(count: int, labels: Any, *, classifier: bool) -> Any:
    """Folds of consecutive rows, which are stratified for a classifier whose `labels` are classes."""
    return check_cv(count, labels, classifier=classifier)


def task_of(estimator: Any) -> str | None:
    """What scikit-learn takes the estimator for. None if it does not say."""
    if not hasattr(estimator, "__sklearn_tags__"):
        return None
    if is_classifier(estimator):
        return "classification"
    return "regression" if is_regressor(estimator) else None
