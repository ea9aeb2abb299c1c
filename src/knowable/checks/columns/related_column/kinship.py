"""The signs that a column came about together with one that leaks. Each gives the words for why."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from knowable.stats.association import moves_with, rank_correlation, tie_beyond
from knowable.stats.cross_validation import CrossValidator
from knowable.stats.variables import Variable
from knowable.tables.column_names import Hint, share_a_heading, shared_occasion, shared_words
from knowable.tables.vocabulary import Strength
from knowable.tables.waves import waves

# Two columns with this rank correlation are nearly one measure.
_SAME_MEASURE = 0.95
# Beyond this, they are one measure even if the target is as close to both.
_SAME_COLUMN = 0.99
# The correlations, once the target is allowed for, that count as a close tie and as a loose one. They
# are judgements: honest columns share causes with a leak, and so are often tied to it a little.
CLOSE_TIE, LOOSE_TIE = 0.5, 0.3
# In a large table nearly every column has some skill. Less than this is no support for a name.
_LEAST_SKILL = 0.01
# Gaps match if this share of the rows that either lacks are lacked by both, and likewise those filled.
_SAME_GAPS = 0.9
# A mark of the gaps may be wrong on this share of the rows.
_SLIPS = 0.02
# Fewer gaps than this can match by chance, or be a few rows that lack everything.
_FEWEST_GAPS = 20


@dataclass(frozen=True)
class Kinship:
    validator: CrossValidator
    hints: Mapping[Variable, Hint]
    names: tuple[str, ...]
    """The table's columns, in its order."""

    def by_name(self, column: Variable, leak: Variable) -> str | None:
        if self._is_as_late_a_wave(column.name, leak.name):
            return "{names:it is|they are} named for the same year or visit, or a later one"
        if share_a_heading(column.name, leak.name, self.names):
            return "the names begin alike, as those of one form do"
        occasion = shared_occasion(column.name, leak.name)
        if occasion and self.shows_skill(column):
            return f"they are measures of {occasion}"
        return None

    def by_values(self, column: Variable, leak: Variable) -> str | None:
        if self._have_same_gaps(column, leak):
            return "they are empty on the same rows"
        if self._marks_the_gaps(column, leak):
            return "{names:it says|they say} whether that column is filled in"
        skill = self.validator.alone(column).skill
        # An honest source of a leak, such as the amount due beside the amount paid, is far weaker.
        is_strong = skill >= self.validator.alone(leak).skill / 2
        is_near = bool(shared_words(column.name, leak.name, self.names)) or self._touch(
            column, leak
        )
        is_named = column in self.hints and self.hints[column].strong
        if not (is_strong or is_named) or not self.shows_skill(column):
            return None
        if is_strong and self._is_same_measure(column, leak):
            return "they are nearly the same measure"
        least_tie = LOOSE_TIE if is_named else CLOSE_TIE
        if is_near and self.tie(column, leak) >= least_tie:
            return (
                "they are neighbours or namesakes, and move together more than the target explains"
            )
        return None

    def by_own_name(self, column: Variable) -> str | None:
        """A table with one late column was drawn up afterwards, so a name needs less support."""
        hint = self.hints.get(column)
        if not hint or not hint.says_late:
            return None
        if hint.strength is Strength.TELLING or self.shows_skill(column):
            return "{names:its name suggests|their names suggest} " + hint.suggests
        return None

    def tie(self, column: Variable, leak: Variable) -> float:
        return tie_beyond(column, leak, self.validator.target.matrix, self.validator.sample.units)

    def shows_skill(self, column: Variable) -> bool:
        if self.validator.alone(column).skill >= _LEAST_SKILL and self.validator.predicts(column):
            return True
        # A few extreme values of a quantity can hide a skill that its ranks show.
        target = self.validator.target
        return not target.has_classes and moves_with(
            column, target.y, (), self.validator.sample.units
        )

    def _touch(self, column: Variable, leak: Variable) -> bool:
        return abs(self.names.index(column.name) - self.names.index(leak.name)) == 1

    def _is_as_late_a_wave(self, name: str, leak: str) -> bool:
        wave = waves(self.names)
        # The lowest number is the baseline, or else the numbers count backwards.
        if name in wave and leak in wave and wave[name] >= wave[leak] > min(wave.values()):
            return True
        # Beside a plain `weight`, the ending of `weight_6m` marks a later visit too.
        marked = re.fullmatch(r"(.+)([_. ]\w{0,5}?[0-9]+[a-z]{0,6})", name, re.IGNORECASE)
        return bool(marked and leak.endswith(marked[2]) and marked[1] in self.names)

    def _marks_the_gaps(self, column: Variable, leak: Variable) -> bool:
        """Whether it has one value where the leak is empty, as a flag or a count of 0 does, and only there."""
        fewest = min(leak.missing.sum(), np.sum(~leak.missing))
        if fewest < _FEWEST_GAPS:
            return False
        usual = np.bincount(column.codes[leak.missing]).argmax()
        is_a_value = usual < len(column.levels)
        return bool(
            is_a_value and np.sum((column.codes == usual) != leak.missing) <= _SLIPS * fewest
        )

    def _have_same_gaps(self, column: Variable, leak: Variable) -> bool:
        def matches(other: Variable) -> bool:
            differ = np.sum(other.missing != leak.missing)
            return bool(differ <= (1 - _SAME_GAPS) * fewest)

        fewest = min(leak.missing.sum(), np.sum(~leak.missing))
        if fewest < _FEWEST_GAPS or not matches(column):
            return False
        features: Sequence[Variable] = self.validator.features
        return sum(map(matches, features)) <= len(features) / 2

    def _is_same_measure(self, column: Variable, leak: Variable) -> bool:
        with_leak = abs(rank_correlation(column, leak))
        with_target = abs(rank_correlation(column, self.validator.target.variable))
        # A strong honest cause is close to a copy of the target, but no closer than to the target.
        is_closer = 1 - with_leak <= (1 - with_target) / 2
        return with_leak >= _SAME_COLUMN or (with_leak >= _SAME_MEASURE and is_closer)
