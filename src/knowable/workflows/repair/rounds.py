"""Makes the repairs that one audit calls for."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from knowable.errors import InputError
from knowable.findings import Changes, Finding, Text
from knowable.stats.variables import Mask
from knowable.tables import Data
from knowable.workflows.mending import Mend, Mending, plan_mending

from .sides import Sides, new_sides, own_sides

_IN_EACH_FOLD = "one column cannot hold what is fitted anew in each fold"


@dataclass(frozen=True, eq=False)
class Round:
    mending: Mending
    kept: Mask
    """The rows that are still examples."""
    sides: Sides | None
    """The new split, if one was made."""
    cells: Mapping[str, pa.Array | pa.ChunkedArray]
    """The new values of the features that were rebuilt or refitted."""

    @property
    def changes(self) -> Changes:
        return self.mending.changes

    @property
    def changed(self) -> bool:
        changes = self.changes
        return bool(changes.columns or changes.whole_records or self.sides or not self.kept.all())


def make_repairs(
    data: Data,
    chosen: Sequence[Finding],
    findings: Sequence[Finding],
    *,
    is_first: bool,
) -> Round:
    """`findings` are all that are open, and `chosen` those to mend."""
    mending = plan_mending(data, chosen, findings)
    kept = _kept(mending)
    if not kept.any():
        kept[:] = True
        why = Text("To set those rows aside would leave no example.")
        mending = _blocked_where(mending, lambda mend: mend.changes.set_aside is not None, why)
    sides = None
    if _needs_a_split(mending, is_first=is_first):
        split_again = mending.with_new_split()
        still_kept = _kept(split_again)
        try:
            sides = new_sides(split_again.edited, still_kept)
        except InputError as error:
            why = Text(
                "No split could be made. {error}", error="" if data.study.private else str(error)
            )
            mending = _blocked_where(mending, lambda mend: mend.splits, why)
        else:
            mending, kept = split_again, still_kept
    cells = {name: rebuilt.cells for name, rebuilt in mending.changes.rebuilt.items()}
    if mending.changes.refitted:
        fitted_for = sides or own_sides(data)
        if not fitted_for or fitted_for.are_folds or not np.any(kept & (fitted_for.numbers > 0)):
            why = Text(_IN_EACH_FOLD if fitted_for else "there are no training rows to fit it on")
            mends = tuple(_not_refitted(mend, why) for mend in mending.mends)
            mending = Mending(data, mends, _without_refits(mending.for_the_split, why))
        else:
            training, held_out = fitted_for.numbers == 0, fitted_for.numbers > 0
            fold = np.flatnonzero(kept & training), np.flatnonzero(kept & held_out)
            for name, refitted in mending.changes.refitted.items():
                cells[name] = pa.array(refitted.fit(fold), from_pandas=True)
    return Round(mending, kept, sides, cells)


def _kept(mending: Mending) -> Mask:
    kept = np.ones(mending.data.examples.count, dtype=bool)
    if mending.changes.set_aside is not None:
        kept[mending.changes.set_aside] = False
    return kept


def _needs_a_split(mending: Mending, *, is_first: bool) -> bool:
    """A study with no split gets one if it is being changed anyway, and says whom its model is for."""
    data, changes = mending.data, mending.changes
    if mending.splits or data.split:
        return mending.splits
    return bool(changes.refitted or (is_first and changes.mend_anything and data.study.claim))


def _blocked_where(mending: Mending, is_blocked: Callable[[Mend], bool], why: Text) -> Mending:
    mends = (Mend(m.finding, Changes(), why) if is_blocked(m) else m for m in mending.mends)
    return replace(mending, mends=tuple(mends))


def _not_refitted(mend: Mend, why: Text) -> Mend:
    if not mend.changes.refitted:
        return mend
    changes = _without_refits(mend.changes, why)
    if changes.columns:
        return replace(mend, changes=changes)
    says = Text("It stays as it is, since {why}. Fit it in your pipeline.", why=why)
    return Mend(mend.finding, changes, says)


def _without_refits(changes: Changes, why: Text) -> Changes:
    """What holds labels must go. A scaling holds none, and the column is worth more than its fault."""
    encodings = [name for name, refitted in changes.refitted.items() if refitted.reads_labels]
    return replace(
        changes, refitted={}, dropped={**changes.dropped, **dict.fromkeys(encodings, why)}
    )
