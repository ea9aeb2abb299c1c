"""A scikit-learn splitter that honours a study's claim."""

from collections.abc import Iterator
from typing import Any, Unpack
from zlib import crc32

import narwhals as nw
import numpy as np

from knowable.errors import InputError
from knowable.sources.loading import load_data
from knowable.stats.variables import Floats, Fold
from knowable.study import StudyKeys, StudyOrTable, as_study
from knowable.study.roles_by_value import refuse_labels_by_position
from knowable.tables.in_memory import load
from knowable.workflows.planning import plan_split
from knowable.workflows.privacy import guarded

# One column is enough to show that rows were reordered. Fifty make it likely that X has one of them.
_COLUMNS_WATCHED = 50


class Splitter:
    """For `cv=` in `cross_validate`, `GridSearchCV` and the like.

    `study` and `declared` are as for `knowable.audit`. The folds are made at once from the study's
    examples, so `X` must hold those rows in that order. By default there are five folds, or under the
    claim `new-sites` one for each site. The rows of an external set are in no fold.

    Example, on the files that `demo` writes:
        >>> splitter = knowable.Splitter("knowable-demo/leaky.toml", n_splits=4)
        >>> [len(test) for train, test in splitter.split()]
        [413, 412, 411, 411]
    """

    def __init__(
        self,
        study: StudyOrTable,
        n_splits: int | None = None,
        *,
        seed: int = 0,
        **declared: Unpack[StudyKeys],
    ) -> None:
        refuse_labels_by_position(n_splits, "Splitter")
        if n_splits is not None and n_splits < 2:
            raise InputError("A splitter needs at least 2 folds.")
        study = as_study(study, **declared)
        with guarded(study):
            data = load_data(study, seed=seed)
            planner, _, _ = plan_split(data)
            self.claim = planner.claim
            self._rows = data.examples.count
            columns = [c for c in data.examples.table.columns if c in data.examples.numbers]
            self._order = dict(
                _order_of(one.values) for one in load(data, columns[:_COLUMNS_WATCHED])
            )
            self._folds = planner.folds(n_splits or planner.usual_folds)

    def split(self, X: Any = None, y: Any = None, groups: Any = None) -> Iterator[Fold]:  # noqa: N803
        """Each fold's training and test positions. The study decides them, so `y` and `groups` are not used."""
        rows = self._rows if X is None else X.shape[0] if hasattr(X, "shape") else len(X)
        if rows != self._rows:
            raise InputError(
                f"X has {rows:,} rows, but the study has {self._rows:,}. "
                "Build the Splitter from the same rows that you fit on."
            )
        orders = dict(map(_order_of, _numbers(X)))
        known = orders.keys() & self._order.keys()
        if known and not any(orders[values] == self._order[values] for values in known):
            raise InputError(
                "X holds the study's rows in another order, so the folds would not fit them. "
                "Build the Splitter from the rows in the order that you fit on."
            )
        return iter(self._folds)

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:  # noqa: N803
        """The number of folds."""
        return len(self._folds)

    def __repr__(self) -> str:
        return f"Splitter(claim={self.claim.value!r}, n_splits={len(self._folds)})"


def _numbers(rows: Any) -> Iterator[Floats]:
    frame = nw.from_native(rows, eager_only=True, pass_through=True)
    if isinstance(frame, nw.DataFrame):
        numeric = (column for column in frame.iter_columns() if column.dtype.is_numeric())
        yield from (column.cast(nw.Float64).to_numpy() for column in numeric)
    elif isinstance(rows, np.ndarray) and rows.ndim == 2 and rows.dtype.kind in "fiu":
        yield from rows.T


def _order_of(values: Floats) -> tuple[int, int]:
    """A checksum of the values, and one of their order. Parsers differ in the last digits."""
    coarse = np.nan_to_num(np.asarray(values, dtype=float).clip(-1e30, 1e30)).astype(np.float32)
    return crc32(np.sort(coarse).tobytes()), crc32(coarse.tobytes())
