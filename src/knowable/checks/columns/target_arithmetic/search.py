"""Tries each form of identity that suits the target, until no more are found."""

from collections.abc import Collection, Iterator, Mapping, Sequence

import numpy as np

from knowable.stats.cross_validation import CrossValidator, others
from knowable.stats.variables import Variable
from knowable.tables.column_names import Hint, names_ratio

from .choices import picked_by_class
from .identity import EXACT, Identity
from .rules import bands, comparisons, joint_look_up, single_look_ups
from .sums import linear_fits, signed_sum, sum_with_a_remainder

# Columns are chosen on this many rows, for speed. An exact relation shows on any of them.
_ROWS_SEARCHED = 3000
# Each identity costs a whole search, and a dozen are enough to show that the table needs a review.
_MOST_IDENTITIES = 12

IdentitiesAtFault = list[tuple[Identity, list[Variable]]]
"""Each identity with those of its columns that are at fault."""


def find_identities(
    validator: CrossValidator,
    features: Sequence[Variable],
    hints: Mapping[Variable, Hint],
    target_lags: Collection[Variable],
) -> IdentitiesAtFault:
    """The columns at fault in one identity are left out before the next is sought."""
    suspect_by_name = {feature for feature, hint in hints.items() if hint.strong}
    suspect_by_name |= {feature for feature in features if names_ratio(feature.name)}
    identities = []
    for _ in range(_MOST_IDENTITIES):
        identity = next(_search(validator, features, suspect_by_name), None)
        if not identity:
            break
        at_fault = identity.at_fault(suspect_by_name)
        identities.append((identity, at_fault))
        features = others(features, at_fault)
    return identities + _sum_with_lags(validator, features, target_lags)


def _search(
    validator: CrossValidator, features: Sequence[Variable], suspect_by_name: Collection[Variable]
) -> Iterator[Identity]:
    target = validator.target
    numbers = list(filter(_is_usable_number, features))
    rows = np.random.default_rng(validator.sample.seed).permutation(len(target.y))[:_ROWS_SEARCHED]
    if target.variable.ordered and not target.is_binary:
        yield from linear_fits(target.variable.values, numbers, rows, "sum")
    yield from single_look_ups(validator, features)
    if not target.has_classes:
        # A product is fitted on logarithms, which a column must have on at least half of the rows.
        amounts = [number for number in numbers if number.kind == "number"]
        positive = [amount for amount in amounts if np.mean(amount.values > 0) >= 0.5]
        yield from linear_fits(target.y, positive, rows, "product")
        yield from bands(target.y, features)
        yield from signed_sum(target.y, numbers, rows)
        yield from sum_with_a_remainder(target.y, numbers, rows)
    if target.is_binary:
        yield from comparisons(target.y, numbers, rows)
    if target.has_classes:
        yield from picked_by_class(target.y, features, suspect_by_name)
        yield from joint_look_up(validator, features)


def _sum_with_lags(
    validator: CrossValidator, features: Sequence[Variable], lags: Collection[Variable]
) -> IdentitiesAtFault:
    """The target's past is fair, however near it comes. A column that holds the change since is not."""
    if not lags or validator.target.has_classes:
        return []
    y, allowed = validator.target.y, {*features, *lags}
    numbers = [
        feature for feature in filter(_is_usable_number, validator.features) if feature in allowed
    ]
    rows = np.arange(0, len(y), len(y) // _ROWS_SEARCHED + 1)
    # A slow series is nearly its own lag, so the sum must be exact on what the best lag leaves.
    unexplained = min(np.nanvar(y - lag.values) / y.var() for lag in lags)
    for identity in linear_fits(y, numbers, rows, "sum"):
        at_fault = others(list(identity.terms), lags)
        if at_fault and 1 - identity.holds <= (1 - EXACT) * unexplained:
            return [(identity, at_fault)]
    return []


def _is_usable_number(variable: Variable) -> bool:
    """A column that is empty on most rows could give the target on too few of them to matter."""
    return bool(variable.ordered and len(variable.levels) > 1 and variable.missing.mean() <= 0.5)
