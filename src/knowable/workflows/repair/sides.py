"""A new split for the claim, with the sides and the shares that the old one had."""

from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from knowable.errors import InputError
from knowable.findings import Name, Text, sentences
from knowable.splitting.external import external_sets_of
from knowable.splitting.planner import SET_ASIDE, USUAL_TEST_SIZE, Planner
from knowable.stats.variables import Ints, Mask
from knowable.study import Claim
from knowable.tables import Data
from knowable.tables.sides import Side
from knowable.tables.sites import site_name, sites_of
from knowable.workflows.planning import plan_split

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
    """Only the `kept` rows get a side. A row that the study had excluded, or called external, stays so."""
    old, external = own_sides(data), external_sets_of(data)
    placed = kept & ~external.rows
    if old:
        unlabelled = f"SELECT side_label IS NULL FROM {data.examples.core} ORDER BY row_no"
        placed &= (old.numbers >= 0) | np.asarray(data.engine.arrow(unlabelled)[0])
    planner = plan_split(data)[0].take(np.flatnonzero(placed))
    former = None
    if old and data.split and not data.split.fault:
        former = _Plan(
            [side for side in data.split.sides if not side.external], old.numbers[placed]
        )
    mended = (
        _mended(planner, former) if former and (external.names or planner.claim.new_sites) else None
    )
    plan = mended or _split_again(planner, former)
    names = [side.name for side in plan.sides]
    numbers = np.where(kept & external.rows, len(names) + external.numbers, _NO_SIDE)
    numbers[placed] = plan.numbers
    spelled = [*(name.removeprefix("fold ") for name in names), *external.names, "excluded"]
    labels = pa.array(spelled).take(np.where(numbers < 0, len(spelled) - 1, numbers))
    if old and former and plan.sides == former.sides and np.all(numbers[kept] >= 0):
        # The user's code may well compare with its own labels, such as the 1 and 0 of `is_train`.
        first_of_each = np.array([np.argmax(old.numbers == side) for side in range(len(spelled))])
        own = np.arange(len(numbers))
        labels = old.labels.take(np.where(external.rows, own, first_of_each[numbers.clip(0)]))
    opening = "The rows are split again" if old else "The rows are split"
    says = _describe(planner, plan, None if mended else opening, external.names)
    if planner.claim.new_sites:
        says = sentences(says, _held_out_sites(data, plan, numbers))
    return Sides(numbers, labels, plan.are_folds, planner.claim, says)


class _Plan(NamedTuple):
    """The sides other than the external sets, and each planned row's position among them."""

    sides: list[Side]
    numbers: Ints

    @property
    def are_folds(self) -> bool:
        return any(side.fold for side in self.sides)


def _mended(planner: Planner, former: _Plan) -> _Plan | None:
    """The old sides, if it is enough to set some rows aside."""
    if np.any(former.numbers < 0) or len(np.unique(former.numbers)) < len(former.sides):
        return None
    numbers = planner.mended(former.numbers, sum(not side.only_tests for side in former.sides))
    if numbers is None or np.array_equal(numbers, former.numbers):
        return None
    return _Plan(former.sides, numbers)


def _split_again(planner: Planner, former: _Plan | None) -> _Plan:
    if former:
        sizes = np.bincount(former.numbers[former.numbers >= 0], minlength=len(former.sides))
        # The old split's shares may have been possible only because it leaked.
        with suppress(InputError):
            numbers = planner.sides(
                sizes.clip(1).tolist(),
                pooled=former.are_folds,
                ends_in_test=former.sides[-1].only_tests,
            )
            return _Plan(former.sides, numbers)
    if planner.claim.new_sites:
        folds = [Side(f"fold {number}", fold=True) for number in range(planner.usual_folds)]
        return _Plan(folds, planner.sides([1] * len(folds), pooled=True))
    return _Plan(
        [Side("train"), Side("test")], planner.sides([1 - USUAL_TEST_SIZE, USUAL_TEST_SIZE])
    )


def _describe(planner: Planner, plan: _Plan, opening: str | None, external: list[str]) -> Text:
    """Without an `opening`, the rows keep their old sides."""

    def count(code: int) -> int:
        return int(np.sum(plan.numbers == code))

    says = f"{opening} for the claim {{claim}}, into {{sides}}."
    whole = Text("Kept whole: {kept}.", kept=planner.kept_whole) if planner.kept_whole else None
    if not opening:
        says, whole = "The sides are kept, and now hold {sides}.", None
    sides = (
        Text("{name} ({n:row})", name=side.name, n=count(at)) for at, side in enumerate(plan.sides)
    )
    reasons = tuple(
        Text("{n:row} with {why}", n=count(code), why=why)
        for code, why in SET_ASIDE.items()
        if count(code)
    )
    excluded = Text("Labelled excluded: {reasons}.", reasons=reasons) if reasons else None
    untouched = Text(
        "{sets} {sets:stays as it is|stay as they are}.", sets=tuple(map(Name, external))
    )
    split = Text(says, claim=planner.claim.value, sides=tuple(sides))
    return sentences(
        split,
        whole,
        excluded,
        planner.caution(plan.numbers),
        untouched if external else None,
        planner.hint,
    )


def _held_out_sites(data: Data, plan: _Plan, numbers: Ints) -> Text | None:
    each = []
    for position, side in enumerate(plan.sides):
        if side.name != "train":
            names = sites_of(data).names_on(numbers == position)
            sites = tuple(site_name(data, name) for name in names)
            each.append(Text("{sites} in {side}", sites=sites, side=side.name))
    return Text("Held out: {each}.", each=tuple(each)) if each else None
