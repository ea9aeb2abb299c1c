"""Hands the user's estimator a matrix again, where the features came as one."""

from typing import Any

import numpy as np
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer


def on_a_matrix(estimator: Any, *, flat: bool) -> Any:
    """Each column keeps its place, which is all that the estimator knows it by. Texts are `flat`."""
    return make_pipeline(FunctionTransformer(_lone_column if flat else _stacked), estimator)


def _lone_column(table: Any) -> Any:
    return table.column(0).to_numpy()


def _stacked(table: Any) -> Any:
    return np.column_stack([column.to_numpy() for column in table.columns])
