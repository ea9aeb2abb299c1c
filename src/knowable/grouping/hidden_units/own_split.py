"""What a unit does to the study's own split."""

from dataclasses import dataclass

import numpy as np

from knowable.stats.group_effects import parts_unrelated_rows
from knowable.stats.quick_models import GivenFolds, best, few_folds, without_own_group
from knowable.stats.variables import Fold, Ints
from knowable.tables import Data
from knowable.tables.held_out_sides import held_out_sides

from .candidates import Candidate
from .support import Scores, Support, least_gap

# A score of fewer held-out rows, or a model of fewer training rows, is mostly chance.
_FEWEST_ROWS = 20
# Guessed groups have mistakes: two neighbours become one. So a split that keeps the true ones whole
# still cuts a few. It leaks only if this share of its held-out rows have their group in training.
_LEAST_CUT_OF_A_GUESS = 0.25
# Folds of our own have already shown that the groups are real, and the held-out rows are fewer. So
# they need show only this share of the loss, by this many standard errors. For a guess it is of the
# loss in our folds, since a split in the user's own blocks or groups still gains a little at the borders.
_SHARE_OF_THE_GAP = 0.4
_ERRORS = 1.5


@dataclass(frozen=True)
class OnSplit:
    leaks: bool
    scores: Scores | None = None
    """None if the split is too small to score, or cuts the declared units as well."""


def on_own_split(data: Data, candidate: Candidate, support: Support, known: Ints) -> OnSplit:
    """For a unit that the split cuts. Its held-out rows are scored with and without their groups."""
    sample, is_guessed = support.sample, not candidate.named
    groups, members = sample.units, known[sample.rows]
    folds = few_folds(held_out_sides(data, sample.rows, ordered=data.study.claims_later))
    # What a declared entity passes across the split is another check's finding.
    folds = [
        (rows[~np.isin(members[rows], members[held_out])], held_out) for rows, held_out in folds
    ]
    apart = without_own_group(folds, groups, data.seed)
    tested = sum(len(held_out) for _, held_out in folds)
    if tested < _FEWEST_ROWS or min(len(training) for training, _ in apart) < _FEWEST_ROWS:
        return OnSplit(leaks=True)
    if is_guessed and _rows_cut(folds, groups) < _LEAST_CUT_OF_A_GUESS * tested:
        return OnSplit(leaks=False)
    as_given, strangers = GivenFolds(sample, folds), GivenFolds(support.strangers, apart)
    points = candidate.points_of(sample.rows)
    loose = best(map(as_given.held_out_fit, as_given.fits(points)))
    strict = best(map(strangers.held_out_fit, strangers.fits(points)))
    (metric, score), (_, kept_whole) = map(as_given.held_out_score, (loose, strict))
    # A model that does worse than guessing has gained nothing, however much worse the other does.
    guessing = as_given.held_out_fit(as_given.baseline)
    gains = best([strict, guessing]).losses - loose.losses
    chance = _ERRORS * gains.std() / np.sqrt(len(gains))
    scores = Scores(metric, score, kept_whole, support.scores.of_repeats)
    usual = max(support.gap, least_gap(candidate)) if is_guessed else least_gap(candidate)
    leaks = scores.differ and bool(gains.mean() >= max(_SHARE_OF_THE_GAP * usual, chance))
    if not (leaks or is_guessed):
        # An identifier makes no mistakes, so even a few rows that it ties across the split count.
        leaks = not parts_unrelated_rows(support.residuals, groups, folds[0], data.seed)
    return OnSplit(leaks, scores)


def _rows_cut(folds: list[Fold], groups: Ints) -> int:
    return sum(int(np.isin(groups[held_out], groups[rows]).sum()) for rows, held_out in folds)
