"""A new split for the claim, with the sides and the shares that the old one had."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from knowable.errors import InputError
from knowable.findings import Text, sentences
from knowable.splitting.planner import SET_ASIDE, Planner
from knowable.stats.variables import Ints, Mask
from knowable.study import Claim
from knowable.tables import Data
from knowable.workflows.planning import plan_split

# As `knowable split` makes by default.
_USUAL = {"train": 0.8, "test": 0.2}
_NO_SIDE = -100


@dataclass(frozen=True, eq=False)
class Sides:
    numbers: Ints
    """Each row's side, of which the first trains for the others. Negative for a row on none."""
    labels: pa.Array | pa.ChunkedArray
    """What the split's column holds."""
    are_folds: bool
    claim: Claim | None = None
    """What a new split was made for."""
    says: Text | None = None


def own_sides(data: Data) -> Sides | None:
    if not (split := data.split):
        return None
    examples, numbers = data.examples, np.full(data.examples.count, _NO_SIDE)
    rows, sides = data.engine.arrow(f"SELECT row_no - 1, side FROM {split.rows}").columns
    numbers[np.asarray(rows)] = np.asarray(sides)
    label = examples.split_column.sql if examples.split_column else "side_label"
    labels = data.engine.arrow(f"SELECT {label} FROM {examples.rows} ORDER BY row_no")[0]
    return Sides(numbers, labels, any(side.fold for side in split.sides))


def new_sides(data: Data, kept: Mask) -> Sides:
    """Only the `kept` rows get a side. A row that the study had excluded stays so."""
    placed, old, shares = kept.copy(), own_sides(data), _USUAL
    if old and data.split:
        unlabelled = f"SELECT side_label IS NULL FROM {data.examples.core} ORDER BY row_no"
        placed &= (old.numbers >= 0) | np.asarray(data.engine.arrow(unlabelled)[0])
        if not data.split.fault:
            sizes = np.bincount(old.numbers[old.numbers >= 0])
            shares = {side.name: size for side, size in zip(data.split.sides, sizes, strict=True)}
    planner = plan_split(data)[0].take(np.flatnonzero(placed))
    are_folds = bool(old and old.are_folds and shares is not _USUAL)
    numbers = np.full(len(placed), _NO_SIDE)
    try:
        numbers[placed] = planner.sides(list(shares.values()), pooled=are_folds)
    except InputError:
        # The old split's shares may have been possible only because it leaked.
        shares, are_folds = _USUAL, False
        numbers[placed] = planner.sides(list(shares.values()))
    names = [*(name.removeprefix("fold ") for name in shares), "excluded"]
    labels = pa.array(names).take(np.where(numbers < 0, len(shares), numbers))
    if old and shares is not _USUAL and np.all(numbers[kept] >= 0):
        # The user's code may well compare with its own labels, such as the 1 and 0 of `is_train`.
        first_of_each = np.array([np.argmax(old.numbers == side) for side in range(len(shares))])
        labels = old.labels.take(first_of_each[numbers.clip(0)])
    says = _describe(planner, list(shares), numbers, again=old is not None)
    return Sides(numbers, labels, are_folds, planner.claim, says)


def _describe(planner: Planner, names: list[str], numbers: Ints, *, again: bool) -> Text:
    def count(code: int) -> int:
        return int(np.sum(numbers == code))

    says = "The rows are split again" if again else "The rows are split"
    says += " for the claim {claim}, into {sides}."
    sides = (Text("{name} ({n:row})", name=name, n=count(at)) for at, name in enumerate(names))
    whole = Text("Kept whole: {kept}.", kept=planner.kept_whole) if planner.kept_whole else None
    reasons = tuple(
        Text("{n:row} with {why}", n=count(code), why=why)
        for code, why in SET_ASIDE.items()
        if count(code)
    )
    excluded = Text("Labelled excluded: {reasons}.", reasons=reasons) if reasons else None
    return sentences(Text(says, claim=planner.claim.value, sides=tuple(sides)), whole, excluded)
