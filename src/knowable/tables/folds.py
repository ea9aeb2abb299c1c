"""A split from a scikit-learn splitter or from index pairs: the folds that it really yields."""

import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from knowable.engines import Column
from knowable.errors import InputError
from knowable.stats.variables import distinct
from knowable.study import Claim
from knowable.tables.data import Data
from knowable.tables.examples import Examples
from knowable.tables.in_memory import all_targets
from knowable.tables.sides import Side, Split

# Each row of each side of each fold is held in memory, at 16 bytes. This stops leave-one-out on a
# large table before it takes more than a few gigabytes.
_MOST_PLACEMENTS = 100_000_000


def split_from_cv(data: Data) -> Split:
    examples = data.examples
    placed: list[NDArray[np.int64]] = []
    sides: list[Side] = []
    total = 0
    for fold, pair in enumerate(_pairs(data)):
        if not hasattr(pair, "__len__") or len(pair) != 2:
            raise InputError("cv must yield (train, test) pairs of row positions.")
        placed += [_positions(side, examples.count) for side in pair]
        sides += [Side(f"fold {fold + 1} train", fold), Side(f"fold {fold + 1} test", fold)]
        total += len(placed[-1]) + len(placed[-2])
        if total > _MOST_PLACEMENTS:
            raise InputError(f"cv yields over {_MOST_PLACEMENTS:,} rows in all. Give fewer folds.")
    if not placed:
        raise InputError("cv yielded no folds. A generator can be used only once.")
    side = np.repeat(np.arange(len(placed), dtype=np.int32), list(map(len, placed)))
    table = pa.table({"row_no": np.concatenate(placed) + 1, "side": side, "round": side // 2})
    members = examples.engine.attach_named(table)
    rows = f"(SELECT *, FALSE AS fold FROM {examples.core} JOIN {members} USING (row_no))"
    empty = [side.name for side, chosen in zip(sides, placed, strict=True) if not len(chosen)]
    reused = any(np.isin(*pair).any() for pair in zip(placed[::2], placed[1::2], strict=True))
    fault = f"{empty[0]} is empty" if empty else None
    return Split(tuple(sides), rows, fault=fault, reuses_rows=reused)


def _pairs(data: Data) -> Iterable[Any]:
    examples, cv = data.examples, data.cv
    is_count = isinstance(cv, int | np.integer)
    if isinstance(cv, str | bool | type) or not (
        is_count or hasattr(cv, "split") or isinstance(cv, Iterable)
    ):
        raise InputError(
            "cv takes a splitter, such as KFold(5), a number of folds, or a list of (train, test) pairs."
        )
    if not (is_count or hasattr(cv, "split")):
        pairs: Iterable[Any] = cv
        return pairs
    frame = examples.spec.source
    if not hasattr(frame, "shape"):
        frame = examples.table.fetch(f"FROM {examples.table.in_order}")
    target = examples.target and _values(examples, examples.target)
    site = examples.site if data.study.claim is Claim.NEW_SITES else None
    groups = _values(examples, site) if site else _groups(examples)
    with warnings.catch_warnings():
        # Whether a splitter honours the groups is the very thing under audit.
        warnings.filterwarnings("ignore", "The groups parameter is ignored")
        try:
            if is_count:
                cv = splitter_for_count(data)
            return list(cv.split(frame, target, groups))
        except ValueError as error:
            raise InputError(
                f"cv could not split the examples: {error} It was given the target as y and, "
                f"unless groups were given as values, the {'site' if site else 'entity'} as groups. "
                "To call it in another way, pass "
                "cv=list(splitter.split(...))."
            ) from error


def splitter_for_count(data: Data) -> Any:
    from knowable.stats.default_folds import default_splitter

    examples = data.examples
    has_classes = bool(examples.target) and all_targets(data).has_classes
    labels = _values(examples, examples.target) if examples.target and has_classes else None
    return default_splitter(int(data.cv), labels, classifier=has_classes)


def _groups(examples: Examples) -> NDArray[Any] | None:
    if not examples.units:
        return None
    unit, entity = examples.units[0], examples.spec.entity
    if len(unit.columns) > 1 or (entity and entity.pattern):
        identifiers = examples.engine.arrow(
            f"SELECT {unit.sql} FROM {examples.core} ORDER BY row_no"
        )
        return np.asarray(identifiers[0].fill_null(""))
    return _values(examples, unit.column)


def _values(examples: Examples, column: Column) -> NDArray[Any]:
    """As the user's own code would see them, since splitters order groups by value."""
    query = f"SELECT {examples.content(column)} FROM {examples.table.in_order}"
    values = examples.engine.arrow(query)[0]
    return np.asarray(values.fill_null("") if pa.types.is_string(values.type) else values)


def _positions(side: Any, count: int) -> NDArray[np.int64]:
    positions = np.asarray(side)
    if positions.dtype == bool and positions.shape == (count,):
        return np.flatnonzero(positions)
    if positions.size and not (positions.ndim == 1 and np.issubdtype(positions.dtype, np.integer)):
        raise InputError("cv must give each side as row positions, or as a mask over all rows.")
    if (outside := positions[(positions < 0) | (positions >= count)]).size:
        raise InputError(
            f"cv holds the position {outside[0]}, but the examples have {count:,} rows. "
            "Give positions counted from 0, not index labels."
        )
    return distinct(positions).astype(np.int64)
