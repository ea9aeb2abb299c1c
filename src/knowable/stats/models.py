"""The default models. All that they learn, they learn from the training rows."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.linear_model import Ridge
from threadpoolctl import ThreadpoolController

from knowable.stats.targets import Target
from knowable.stats.variables import Floats, Ints, Variable

Predictor = Callable[[Floats], Floats]
"""From rows of a design matrix to estimates of `Target.matrix`."""

_MOST_LEVELS = 200
_THREADS = ThreadpoolController()


def one_thread() -> Any:
    """On tables of this size threads gain little, and stall badly when another process is busy."""
    return _THREADS.limit(limits=1)


def words(variable: Variable) -> Any:
    """A sparse bag of words for each row of a text column."""
    bags = HashingVectorizer(
        n_features=2**15, alternate_sign=False, binary=True, token_pattern=r"\w+"
    )
    return bags.transform([*variable.labels, ""])[
        np.nan_to_num(variable.values, nan=len(variable.labels)).astype(int)
    ]


def read_text(bags: Any, labels: Floats, training: Ints, rows: Ints) -> Floats:
    """Estimates of `labels` for `rows`, from their words."""
    with one_thread():
        model = Ridge(alpha=0.5, solver="sparse_cg", tol=1e-2).fit(bags[training], labels[training])
    estimates: Floats = model.predict(sparse.csr_matrix(bags[rows])).reshape(len(rows), -1)
    return estimates


class Design:
    """Features as a matrix of numbers, for a model that is trained on the rows `training`."""

    def __init__(self, features: Sequence[Variable], target: Target, training: Ints) -> None:
        blocks = [_block(feature, target, training) for feature in features]
        self.matrix = np.column_stack(blocks) if blocks else np.zeros((len(target.y), 0))
        self.owners = [f for f, block in zip(features, blocks, strict=True) for _ in block.T]
        # A column that is empty or constant in training teaches nothing, and trips some models.
        seen = self.matrix[training]
        gaps = np.isnan(seen)
        useful = (np.fmax.reduce(seen) > np.fmin.reduce(seen)) | (gaps.any(0) & ~gaps.all(0))
        self.matrix = self.matrix[:, useful]
        self.owners = [owner for owner, kept in zip(self.owners, useful, strict=True) if kept]
        self.categorical = np.array([owner.kind == "category" for owner in self.owners], dtype=bool)


def _block(feature: Variable, target: Target, training: Ints) -> Floats:
    if feature.kind == "category":
        return np.minimum(feature.values, _MOST_LEVELS)[:, None]
    if feature.kind != "text" or len(training) < 4:
        return feature.values[:, None]
    bags, labels = words(feature), target.matrix
    estimates = read_text(bags, labels, training, np.arange(len(labels)))
    # Training rows get estimates from the other half, or the model would trust the text too much.
    for one, other in ((training[::2], training[1::2]), (training[1::2], training[::2])):
        estimates[one] = read_text(bags, labels, other, one)
    return estimates


def trivial(target: Target, training: Ints) -> Predictor:
    mean = target.matrix[training].mean(axis=0)
    return lambda rows: np.tile(mean, (len(rows), 1))


def boosted(
    design: Design, target: Target, training: Ints, seed: int, *, thorough: bool = False
) -> Predictor:
    """Gradient-boosted trees: small ones for screening, or `thorough` ones for a score."""
    y = target.y[training]
    if not design.owners or np.all(y == y[0]):
        return trivial(target, training)
    regression = target.kind == "regression"
    # Several classes need a tree each in every round, so they get fewer and bolder rounds.
    rounds = (100 if thorough else 40) // (2 if target.kind == "multiclass" else 1)
    model = (HistGradientBoostingRegressor if regression else HistGradientBoostingClassifier)(
        max_iter=rounds,
        learning_rate=10 / rounds if thorough else 0.1 if len(training) < 1000 else 0.2,
        max_leaf_nodes=31 if thorough else int(np.clip(len(training) // 150, 4, 16)),
        min_samples_leaf=int(np.clip(len(training) // 30, 2, 20)),
        l2_regularization=0.0 if regression else 1.0,
        max_features=0.3 if thorough and len(design.owners) > 20 else 1.0,
        categorical_features=design.categorical,
        early_stopping=False,
        random_state=seed,
    )
    with one_thread(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The number of unique classes")
        model.fit(design.matrix[training], y if regression else y.astype(int))
    return as_predictor(model, target)


def as_predictor(model: Any, target: Target) -> Predictor:
    def predict(rows: Any) -> Floats:
        with one_thread():
            if target.kind == "regression":
                return np.asarray(model.predict(rows), dtype=float).reshape(-1, 1)
            # A class that training lacked gets no probability.
            chances = np.zeros((rows.shape[0], len(target.classes)))
            chances[:, model.classes_.astype(int)] = model.predict_proba(rows)
        return chances[:, 1:] if target.kind == "binary" else chances

    return predict


def linear_design(design: Design, training: Ints) -> Any:
    """Numbers standardised with their gaps marked, and categories one-hot."""
    numbers, rows = design.matrix[:, ~design.categorical], np.arange(len(design.matrix))
    spread = np.nanstd(numbers[training], axis=0)
    scaled = (numbers - np.nanmean(numbers[training], axis=0)) / np.where(spread > 0, spread, 1)
    blocks = [
        sparse.csr_matrix(np.nan_to_num(scaled).clip(-10, 10)),
        sparse.csr_matrix(np.isnan(numbers)),
    ]
    for column in design.matrix[:, design.categorical].T:
        blocks.append(
            sparse.csr_matrix((np.ones(len(rows)), (rows, np.nan_to_num(column + 1).astype(int))))
        )
    return sparse.hstack(blocks, format="csr")
