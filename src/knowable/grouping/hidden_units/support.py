"""Whether a proposed group is a unit: one that a split by random rows would leak through."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from knowable.engines import Column
from knowable.stats.cross_validation import Fit
from knowable.stats.group_effects import most_groups_gain, pair_correlation, sharing, unexplained
from knowable.stats.places import nearest_correlation
from knowable.stats.quick_models import QuickModels, best
from knowable.stats.sample import Sample
from knowable.stats.variables import Floats, Ints, Mask, renumber
from knowable.tables import Data
from knowable.tables.in_memory import whole_target
from knowable.tables.samples import draw
from knowable.tables.usable_rows import FEWEST_ROWS

from .candidates import MANY_GROUPS, Candidate
from .names import Naming

FindLeaks = Callable[[Data], set[Column]]
"""Gives the columns that a model must not have. It is called only if one is fitted."""

# Each proposal costs three cross-validated models, and this bounds the time that they take.
_SAMPLE_ROWS = 3000
# Rows whose labels correlate less than this say too little of one another to be worth the models.
_SHARED_LABEL = 0.1
# A loss counts only if half of that correlation is left without the most alike group, at this p-value.
_SHARED_LABEL_P = 1e-3
# The skill that must be lost once the groups are kept whole. These are judgements: lower flags
# ordinary categories, and higher misses weak entities. A name is evidence too, so it needs less.
_GAP = 0.15
_GAP_IF_NAMED = 0.05
# Coordinates say that the rows have places, though not that those matter.
_GAP_OF_PLACES = 0.1
# Almost any map is harder to predict in blocks, since prices and climates change across it. So blocks
# must cost a large gap, or else this share of all the skill.
_LARGE_GAP_OF_BLOCKS = 0.25
_SHARE_LOST_IN_BLOCKS = 0.5
# Without one of a few large clusters, a model must reach into empty space, which costs even an honest
# one some skill. So those must cost this gap, or else the same share.
_LARGE_GAP_OF_CLOUDS = 0.33
# Skill also moves with calibration alone. The score that people know must move by this much too.
_VISIBLE_GAP = 0.01
# A named grouping that loses this much is believed even if it has too few groups to be sure.
_LARGE_GAP = 0.4
# The loss in AUC, accuracy or R² that is worth reporting for a column named like an entity.
_SCORE_GAP_OF_AN_ENTITY = 0.04
# The p-value at which few groups show a loss. Of a dozen, two or three may gain a little instead.
_FEW_GROUPS_P = 0.02
# An identifier counts whatever a model gains, if what the features leave unexplained correlates this
# much within a group, at this p-value. The level is strict, since residuals are seldom normal.
_SHARED_RESIDUAL, _SHARED_P = 0.1, 1e-4
# A subject's name is evidence too. The errors of a right model that has seen few groups stay below this.
_SHARED_BY_A_SUBJECT, _SHARED_BY_A_SUBJECT_P = 0.05, 1e-3
# What is shared must be this share of the target's variance. A nearly perfect model leaves less.
_SHARED_VARIANCE = 0.002
# The standard errors by which the labels of a group's rows must correlate, where no other test applies.
_SHARED_ERRORS = 4


@dataclass(frozen=True)
class Scores:
    """A quick model's, with and without the other rows of each held-out row's group."""

    metric: str
    by_row: float
    by_group: float
    of_repeats: bool
    """Whether rows that are alone in their group were left out."""

    @property
    def differ(self) -> bool:
        return self.by_row - self.by_group >= _VISIBLE_GAP


@dataclass(frozen=True, eq=False)
class Support:
    """What folds of our own show. It does not depend on the study's split."""

    sample: Sample
    """With the features that a model which may recognise the groups is given."""
    strangers: Sample
    """The same rows, with the features that a model for new groups is given."""
    residuals: Floats
    scores: Scores
    gap: float
    """The skill that is lost once the groups are kept whole."""
    lifts_the_score: bool
    shared_residual: float | None
    """The correlation within groups of what the features leave unexplained, if that is telling."""

    @property
    def is_a_unit(self) -> bool:
        return self.lifts_the_score or self.shared_residual is not None


def is_worth_trying(data: Data, eligible: Mask, candidate: Candidate, known: Ints) -> bool:
    # A trend within each subject, such as growth, can hide what its rows share until a model is fitted.
    if candidate.repeats_a_unit:
        return True
    if candidate.points is not None:
        # A place or a block may be far wider than the distance over which labels are alike.
        labels = whole_target(data).take(eligible).matrix
        return nearest_correlation(candidate.points[eligible], labels) >= _SHARED_LABEL
    return _shared_label(data, eligible, candidate, known)[0] >= _SHARED_LABEL


def _shared_label(
    data: Data, eligible: Mask, candidate: Candidate, known: Ints
) -> tuple[float, float]:
    """The correlation between the labels of rows that only the candidate ties together, and its error."""
    labels = whole_target(data).take(eligible).matrix
    return pair_correlation(labels, candidate.numbers[eligible], known[eligible])


def least_gap(candidate: Candidate) -> float:
    if candidate.way == "places":
        return _GAP_OF_PLACES
    return _GAP_IF_NAMED if candidate.named else _GAP


def measure(
    data: Data, eligible: Mask, candidate: Candidate, known: Ints, leaks: set[Column]
) -> Support:
    """`known` numbers the units that every fold keeps whole."""
    rows = _telling_rows(eligible, candidate)
    drawn = draw(data, rows, _SAMPLE_ROWS, units=candidate.numbers)
    # A leak would make both scores perfect, and a category's own column would always leave a gap.
    # Coordinates stay, since they are how a model finds a row's neighbours.
    own, points = set(candidate.columns), candidate.points_of(drawn.rows)
    left_out = leaks
    if points is None:
        left_out = leaks - own if candidate.memorable else leaks | own
    of_no_use = own if candidate.is_label else set()
    sample = _without(drawn, left_out)
    by_row = QuickModels(replace(sample, units=known[sample.rows]))
    by_group = QuickModels(_without(sample, of_no_use))
    fits = by_group.fits(points)
    loose, strict = best(by_row.fits(points)), best(fits)
    (metric, score), (_, kept_whole) = by_row.score(loose), by_group.score(strict)
    scores = Scores(metric, score, kept_whole, of_repeats=rows is not eligible)
    gap = _gap(loose, strict)
    lifts = scores.differ and _surely_lifts(candidate, by_group, loose, strict)
    if candidate.naming is Naming.SUBJECT and gap > 0:
        # A column that is called `patient_id`, and whose rows share their labels, needs little more.
        lifts |= score - kept_whole >= _SCORE_GAP_OF_AN_ENTITY
    residuals, shared = _residuals(sample, fits), None
    if points is None:
        # In a small table two sets of folds differ by chance, even if the groups share nothing.
        lifts &= _surely_share_labels(sample, known[sample.rows])
    if candidate.repeats_a_unit:
        shared = _shared_residual(candidate, sample, residuals, known)
    if candidate.repeats_a_unit and not shared and leaks - own:
        # What was taken for a leak may be an honest trend, such as age in a study of growth.
        with_all = _residuals(sample, QuickModels(_without(drawn, of_no_use)).fits())
        if shared := _shared_residual(candidate, sample, with_all, known):
            residuals = with_all
    if candidate.naming is Naming.SUBJECT and not shared:
        shared = _beyond_the_features(*_shared_label(data, eligible, candidate, known), strict)
    return Support(sample, by_group.sample, residuals, scores, gap, bool(lifts), shared)


def _surely_share_labels(sample: Sample, members: Ints) -> bool:
    labels = sample.target.matrix
    shared = sharing(labels, sample.units, members)
    if shared.correlation >= _SHARED_LABEL / 2 and shared.p_value < _SHARED_LABEL_P:
        return True
    # Groups that are all of one class do not differ from one another, but from the rows that are alone.
    correlation, error = pair_correlation(labels, sample.units, members)
    return correlation >= max(_SHARED_LABEL, _SHARED_ERRORS * error)


def _beyond_the_features(correlation: float, error: float, fit: Fit) -> float | None:
    """Features cannot account for more of the labels' correlation than they predict.

    This sees what the residuals of repeated rows miss: that those who come back differ from the rest.
    """
    beyond = correlation - max(fit.skill, 0)
    return beyond if beyond >= max(_SHARED_RESIDUAL, _SHARED_ERRORS * error) else None


def _residuals(sample: Sample, fits: list[Fit]) -> Floats:
    return unexplained(sample.target.matrix, [fit.estimates for fit in fits])


def _telling_rows(eligible: Mask, candidate: Candidate) -> Mask:
    """In a large table where few subjects come back, a sample of all rows would hold too few who do."""
    if not candidate.repeats_a_unit or eligible.sum() <= _SAMPLE_ROWS:
        return eligible
    repeated = eligible & (np.bincount(candidate.numbers, eligible)[candidate.numbers] > 1)
    return repeated if FEWEST_ROWS <= repeated.sum() < eligible.sum() / 2 else eligible


def _without(sample: Sample, columns: set[Column]) -> Sample:
    kept = tuple(feature for feature in sample.features if feature.column not in columns)
    return replace(sample, features=kept)


def _gap(loose: Fit, strict: Fit) -> float:
    return loose.skill - max(strict.skill, 0)


def _surely_lifts(candidate: Candidate, by_group: QuickModels, loose: Fit, strict: Fit) -> bool:
    gap = _gap(loose, strict)
    if gap < least_gap(candidate):
        return False
    sample = by_group.sample
    # Groups with a row or two, such as the outliers beside a dozen clusters, would drown the others.
    large = np.bincount(renumber(sample.units))[renumber(sample.units)] > 2
    are_few = large.any() and len(np.unique(sample.units[large])) < MANY_GROUPS
    if gap < _SHARE_LOST_IN_BLOCKS * loose.skill:
        if candidate.way == "blocks" and gap < _LARGE_GAP_OF_BLOCKS:
            return False
        are_clouds = candidate.way == "fingerprint" and are_few and large.mean() > 0.5
        if are_clouds and gap < _LARGE_GAP_OF_CLOUDS:
            return False
    # A guessed grouping is the best of several tries, so it must win by more standard errors.
    errors = 3
    if candidate.named:
        errors = 2 if gap < _LARGE_GAP else 1
    if by_group.surely_better(loose, strict, errors):
        return True
    if not are_few or gap < _GAP:
        return False
    gains = strict.losses - loose.losses
    return most_groups_gain(gains[large], sample.units[large], _FEW_GROUPS_P)


def _shared_residual(
    candidate: Candidate, sample: Sample, residuals: Floats, known: Ints
) -> float | None:
    least, p_value = _SHARED_RESIDUAL, _SHARED_P
    if candidate.naming is Naming.SUBJECT:
        least, p_value = _SHARED_BY_A_SUBJECT, _SHARED_BY_A_SUBJECT_P
    shared = sharing(residuals, sample.units, known[sample.rows])
    is_large = shared.variance >= _SHARED_VARIANCE * sample.target.matrix.var(axis=0).sum()
    if is_large and shared.correlation >= least and shared.p_value < p_value:
        return float(shared.correlation)
    return None
