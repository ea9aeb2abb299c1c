"""The default models. All that they learn, they learn from the training rows."""

import warnings
from collections.abc import Callable, Sequence
from functools import partial
from itertools import permutations
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.linear_model import Ridge
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from knowable.stats.targets import Target
from knowable.stats.threads import one_thread
from knowable.stats.variables import Floats, Ints, Variable

Predictor = Callable[[Floats], Floats]
"""From rows of a design matrix to estimates of `Target.matrix`."""

# The trees take 255 levels at most. Rarer ones than these share one.
_MOST_LEVELS = 200
# In standard deviations. One wild value would otherwise decide a linear model.
_FURTHEST = 10
# From so many training rows, models take fewer and longer steps. On six public tables that took 40% off
# the trees' time and two thirds off the linear model's, and 0.002 off their mean scores.
MANY_ROWS = 10_000


def words(variable: Variable) -> Any:
    """A sparse bag of words for each row of a text column."""
    # 32,768 slots keep collisions between common words rare, and the ridge fit quick.
    hasher = HashingVectorizer(
        n_features=2**15, alternate_sign=False, binary=True, token_pattern=r"\w+"
    )
    # A missing value takes the last bag, which is empty.
    positions = np.nan_to_num(variable.values, nan=len(variable.labels)).astype(int)
    return hasher.transform([*variable.labels, ""])[positions]


def read_text(bags: Any, labels: Floats, training: Ints, rows: Ints) -> Floats:
    """Estimates of `labels` for `rows`, from their words."""
    # A light penalty lets one telling word count. A loose tolerance is quick, and serves a screen.
    with one_thread():
        model = Ridge(alpha=0.5, solver="sparse_cg", tol=1e-2).fit(bags[training], labels[training])
    return np.asarray(model.predict(sparse.csr_matrix(bags[rows])).reshape(len(rows), -1))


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
    # Text is fitted on each half of the training rows, and a half needs at least two.
    if feature.kind != "text" or len(training) < 4:
        return feature.values[:, None]
    bags, labels = words(feature), target.matrix
    estimates = read_text(bags, labels, training, np.arange(len(labels)))
    # Training rows get estimates from the other half, or the model would trust the text too much.
    for half, other_half in permutations((training[::2], training[1::2])):
        estimates[half] = read_text(bags, labels, other_half, half)
    return estimates


def trivial(target: Target, training: Ints) -> Predictor:
    mean = target.matrix[training].mean(axis=0)
    return lambda rows: np.tile(mean, (len(rows), 1))


def boosted(
    design: Design,
    target: Target,
    training: Ints,
    seed: int,
    *,
    thorough: bool = False,
    hurried: bool = False,
) -> Predictor:
    """Gradient-boosted trees: small ones for screening, or `thorough` ones for a score.

    Thorough ones that are `hurried` take fewer and longer steps, to stand in for the real ones.
    """
    y = target.labels[training]
    if not design.owners or np.all(y == y[0]):
        return trivial(target, training)
    # Thorough trees start from scikit-learn's defaults: 100 rounds at a rate of 0.1, with 31 leaves
    # of at least 20 rows. Screens fit many models, so theirs are cheaper. Several classes need a
    # tree each in every round, so they get half the rounds.
    rounds = 100 if thorough else 40
    if thorough and not hurried and len(training) >= MANY_ROWS:
        rounds = 60
    rounds //= min(2, target.matrix.shape[1])
    if thorough:
        # Fewer rounds get a higher rate.
        rate, leaves = 10 / rounds, 31
        if hurried:
            # Longer steps than these would overshoot.
            rounds, rate = rounds // 4, 0.3
    else:
        # These are judgements: larger steps and trees make up for few rounds, but overfit few rows.
        rate = 0.1 if len(training) < 1000 else 0.2
        leaves = int(np.clip(len(training) // 150, 4, 16))
    model = target.boosted_trees(
        max_iter=rounds,
        learning_rate=rate,
        max_leaf_nodes=leaves,
        # The default of 20 rows in a leaf would leave a small table almost no splits.
        min_samples_leaf=int(np.clip(len(training) // 30, 2, 20)),
        # In a wide table each split sees about a third of the columns, as in a random forest.
        max_features=0.3 if thorough and len(design.owners) > 20 else 1.0,
        categorical_features=design.categorical,
        early_stopping=False,
        random_state=seed,
    )
    with one_thread(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The number of unique classes")
        model.fit(design.matrix[training], y)
    return partial(estimate, model, target)


def estimate(model: Any, target: Target, rows: Any) -> Floats:
    with one_thread():
        return target.estimates(model, rows)


def linear_design(design: Design, training: Ints) -> Any:
    """Numbers standardised with their gaps marked, and categories one-hot."""
    numbers = design.matrix[:, ~design.categorical]
    categories = design.matrix[:, design.categorical]
    blocks = []
    if numbers.size:
        scaled = StandardScaler().fit(numbers[training]).transform(numbers)
        blocks += [np.nan_to_num(scaled).clip(-_FURTHEST, _FURTHEST), np.isnan(numbers)]
    if categories.size:
        # A level that training lacks gets no weight, so listing every level leaks nothing.
        blocks.append(OneHotEncoder().fit_transform(np.nan_to_num(categories, nan=-1)))
    return sparse.hstack([sparse.csr_matrix(block) for block in blocks], format="csr")
