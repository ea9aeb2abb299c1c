"""Finds the relatives of the columns that are declared, proved or suspected to come too late."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from knowable.checks.columns.target_arithmetic.sums import linear_fits
from knowable.stats.cross_validation import others
from knowable.stats.variables import Variable

from .kinship import LOOSE_TIE, Kinship

# Each leak costs a pass over all other columns, and a dozen show every family that a reader can take in.
_MOST_LEAKS = 12
# An exact relation shows on this many rows.
_ROWS_SEARCHED = 1000
# Only so many of the strongest columns are tried as terms, since the cost grows with their square.
_MOST_TERMS_TRIED = 200
# Up to this many columns between two late ones are taken to be of the same block.
_WIDEST_GAP = 2


@dataclass(frozen=True)
class Relative:
    variable: Variable
    leak: Variable
    why: str
    """A template that may speak of `{names}`, the relatives with the same reason."""


def find_relatives(
    kinship: Kinship, leaks: Sequence[Variable], candidates: Sequence[Variable]
) -> list[Relative]:
    """Each candidate gets the first reason that holds, and the closest reasons are tried first."""
    leaks, found = leaks[:_MOST_LEAKS], dict[Variable, Relative]()
    if not leaks:
        return []
    for leak in leaks:
        for relative in _by_arithmetic(kinship, leak, leaks, candidates):
            found.setdefault(relative.variable, relative)
    for sign in (kinship.by_name, kinship.by_values):
        for leak in leaks:
            for column in others(candidates, found):
                if why := sign(column, leak):
                    found[column] = Relative(column, leak, why)
    for column in others(candidates, found):
        if why := kinship.by_own_name(column):
            found[column] = Relative(column, leaks[0], why)
    late = {leak: leak for leak in leaks} | {one.variable: one.leak for one in found.values()}
    for column in others(candidates, found):
        if neighbour := _enclosing(kinship, column, list(late)):
            why = (
                "{names:it stands|they stand} among late columns, and {names:moves|move} with them"
            )
            found[column] = Relative(column, late[neighbour], why)
    return sorted(found.values(), key=lambda one: kinship.names.index(one.variable.name))


def _by_arithmetic(
    kinship: Kinship, leak: Variable, leaks: Sequence[Variable], candidates: Sequence[Variable]
) -> Iterator[Relative]:
    """The total that holds the leak, or those parts of a leaking total that predict the target."""
    validator = kinship.validator
    if leak.kind != "number" or len(leak.levels) <= 2:
        return
    numbers = [
        feature
        for feature in validator.features
        if feature.kind == "number" and feature is not leak and len(feature.levels) > 1
    ]
    rows = np.arange(0, len(leak.values), len(leak.values) // _ROWS_SEARCHED + 1)
    for identity in linear_fits(leak.values, numbers[:_MOST_TERMS_TRIED], rows, "sum"):
        at_fault = identity.at_fault(())
        is_whole = len(at_fault) < len(identity.terms) or len(at_fault) == 1
        # Another leak among the terms is all that the sum needs to be late.
        if any(term in leaks for term in at_fault):
            continue
        for term in (term for term in at_fault if term in candidates):
            if is_whole:
                yield Relative(term, leak, "{names:it holds|they hold} that column as a part")
            elif validator.predicts(term):
                yield Relative(term, leak, "{names:it is a part|they are parts} of that total")


def _enclosing(kinship: Kinship, column: Variable, late: Sequence[Variable]) -> Variable | None:
    """A late neighbour that the column is tied to, if it has late neighbours on both sides."""
    place = kinship.names.index(column.name)
    offsets = {other: kinship.names.index(other.name) - place for other in late}
    near = [other for other in late if abs(offsets[other]) <= _WIDEST_GAP]
    if len({offsets[other] > 0 for other in near}) < 2 or not kinship.shows_skill(column):
        return None
    return next((other for other in near if kinship.tie(column, other) >= LOOSE_TIE), None)
