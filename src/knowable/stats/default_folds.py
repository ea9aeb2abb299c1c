"""What a number means to scikit-learn as `cv`."""

from typing import Any

from sklearn.model_selection import check_cv


def default_splitter(count: int, labels: Any, *, classifier: bool) -> Any:
    """Folds of consecutive rows, which are stratified for a classifier whose `labels` are classes."""
    return check_cv(count, labels, classifier=classifier)
