"""Hands the user's estimator a matrix again, where the features came as one."""

from typing import Any

import numpy as np
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer


def on_a_matrix(estimator: Any) -> Any:
    """Each column keeps its place, which is all that the estimator knows it by."""
    return make_pipeline(FunctionTransformer(_stacked), estimator)


def _stacked(table: Any) -> Any:
    return np.column_stack([column.to_numpy() for column in table.columns])
