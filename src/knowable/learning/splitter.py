"""A scikit-learn splitter that honours a study's claim."""

from collections.abc import Iterator
from typing import Any

from knowable.errors import InputError
from knowable.learning.splitting import Fold, claim_of, plan
from knowable.study import as_study
from knowable.tables import Data


class Splitter:
    """For `cv=` in `cross_validate`, `GridSearchCV` and the like.

    `study` and `declared` are as for `knowable.audit`. The folds are made at once from the study's
    examples, so `X` must hold those rows in that order.
    """

    def __init__(self, study: object, n_splits: int = 5, *, seed: int = 0, **declared: Any) -> None:
        if n_splits < 2:
            raise InputError("A splitter needs at least 2 folds.")
        data = Data(as_study(study, **declared), seed=seed)
        self.claim = claim_of(data)
        self._rows = data.examples.count
        self._folds = plan(data, self.claim).folds(n_splits)

    def split(self, X: Any = None, y: Any = None, groups: Any = None) -> Iterator[Fold]:  # noqa: N803
        rows = self._rows if X is None else X.shape[0] if hasattr(X, "shape") else len(X)
        if rows != self._rows:
            raise InputError(
                f"X has {rows:,} rows, but the study has {self._rows:,}. "
                "Build the Splitter from the same rows that you fit on."
            )
        return iter(self._folds)

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:  # noqa: N803
        return len(self._folds)

    def __repr__(self) -> str:
        return f"Splitter(claim={self.claim.value!r}, n_splits={len(self._folds)})"
