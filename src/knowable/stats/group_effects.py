"""Whether the rows of a group have more in common than chance would give them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import stats

from knowable.stats.variables import Floats, Fold, Ints, renumber

# In standard deviations. A few wild residuals would otherwise decide a correlation.
_FURTHEST = 3
# A cubic can follow the S of a probability, and is too stiff to fit noise.
_CURVE_TERMS = 4
# A correlation over fewer groups than this says nothing.
_FEWEST_CORRELATED = 5
# A split is as good as random within groups unless it shares less than all of this many that are.
_SHUFFLES = 100
# The p-value under which the two sides of the groups are taken to go together.
_ACROSS_P = 0.002


@dataclass(frozen=True)
class Sharing:
    correlation: float
    """Between two members of one group: the intraclass correlation."""
    p_value: float
    variance: float
    """The variance that the members of a group have in common."""


def unexplained(labels: Floats, estimates: Sequence[Floats]) -> Floats:
    """What is left of each column of `labels` after the best blend of the estimates."""
    residuals = np.empty(labels.shape)
    for place, label in enumerate(labels.T):
        given = [one[:, place] - one[:, place].mean() for one in estimates]
        # Held out, a model that knows nothing goes against the labels. That must explain nothing.
        blend = np.column_stack([np.ones(len(label)), *(one for one in given if one @ label > 0)])
        estimate = blend @ np.linalg.lstsq(blend, label, rcond=None)[0]
        # A line fits a probability badly at both ends, and a group whose rows lie there shares that.
        curve = np.vander((estimate - estimate.mean()) / (label.std() or 1), _CURVE_TERMS)
        residuals[:, place] = label - curve @ np.linalg.lstsq(curve, label, rcond=None)[0]
    furthest = _FURTHEST * residuals.std(axis=0)
    residuals = residuals.clip(-furthest, furthest)
    return np.asarray(residuals - residuals.mean(axis=0))


def pair_correlation(values: Floats, groups: Ints, members: Ints) -> tuple[float, float]:
    """The correlation over the pairs of rows that share a group but no member, and its standard error."""
    values = values - values.mean(axis=0)
    groups, members = renumber(groups), renumber(members)
    group_of_member = np.empty(members.max() + 1, dtype=np.intp)
    group_of_member[members] = groups
    within_members = np.sum(_sums(values, members) ** 2, axis=1)
    products = np.sum(_sums(values, groups) ** 2, axis=1) - np.bincount(
        group_of_member, within_members
    )
    pairs = np.sum(np.bincount(groups) ** 2.0) - np.sum(np.bincount(members) ** 2.0)
    scale = max(pairs, 1) * values.var(axis=0).sum()
    return float(products.sum() / scale), float(np.sqrt(np.sum(products**2)) / scale)


def sharing(values: Floats, groups: Ints, members: Ints) -> Sharing:
    """A one-way analysis of variance, in which the rows of each of a group's `members` count once."""
    members = renumber(members)
    values = _sums(values, members) / np.bincount(members)[:, None]
    group = np.empty(len(values), dtype=np.intp)
    group[members] = groups
    group = renumber(group)
    # One odd group, such as a pair of rare cases, is no pattern. So the most alike is left out.
    centred = values - values.mean(axis=0)
    products = np.sum(_sums(centred, group) ** 2 - _sums(centred**2, group), axis=1)
    kept = (np.bincount(group)[group] > 1) & (group != products.argmax())
    values, group = values[kept], renumber(group[kept])
    sizes = np.bincount(group)
    if len(sizes) < 2:
        return Sharing(0, 1, 0)
    means = _sums(values, group) / sizes[:, None]
    freedom = len(sizes) - 1, len(values) - len(sizes)
    between = np.sum(sizes[:, None] * (means - values.mean(axis=0)) ** 2) / freedom[0]
    within = max(np.sum((values - means[group]) ** 2) / freedom[1], np.finfo(float).eps * between)
    if not between:
        return Sharing(0, 1, 0)
    typical_size = (len(values) - np.sum(sizes**2.0) / len(values)) / freedom[0]
    common = max(0, (between - within) / typical_size)
    return Sharing(common / (common + within), stats.f.sf(between / within, *freedom), common)


def parts_unrelated_rows(values: Floats, groups: Ints, fold: Fold, seed: int) -> bool:
    """Whether the fold cuts the groups only between parts that have nothing in common.

    A subject's rows are alike if each of its trials has one label, and yet a split by trial passes
    nothing on. Then the two sides of a group go together less than under any random cut.
    """
    training, held_out = fold
    cut = np.intersect1d(groups[training], groups[held_out])
    if len(cut) < _FEWEST_CORRELATED:
        return False
    rows = np.concatenate(fold)
    rows = rows[np.isin(groups[rows], cut)]
    rows = rows[np.argsort(groups[rows], kind="stable")]
    halves = 2 * renumber(groups[rows]) + np.isin(rows, held_out)
    sizes = np.bincount(halves)[:, None]

    def correlation(order: Ints) -> float:
        means = _sums(values[order], halves) / np.sqrt(sizes)
        one, other = (side - side.mean(axis=0) for side in (means[::2], means[1::2]))
        spread = np.sqrt(np.sum(one**2) * np.sum(other**2))
        return float(np.sum(one * other) / spread) if spread else 0

    observed = correlation(rows)
    # Where nothing is shared, a correlation has this beta distribution.
    shape = len(cut) / 2 - 1
    if stats.beta.sf((observed + 1) / 2, shape, shape) < _ACROSS_P:
        return False
    rng = np.random.default_rng(seed)
    shuffles = (np.lexsort((rng.random(len(rows)), groups[rows])) for _ in range(_SHUFFLES))
    return all(observed < correlation(rows[order]) for order in shuffles)


def most_groups_gain(gains: Floats, groups: Ints, p_value: float) -> bool:
    """A signed-rank test. Over a dozen groups, one that gains hugely would defeat a standard error."""
    groups = renumber(groups)
    means = np.bincount(groups, gains) / np.bincount(groups)
    return bool(means.any() and stats.wilcoxon(means, alternative="greater").pvalue < p_value)


def _sums(values: Floats, groups: Ints) -> Floats:
    return np.column_stack([np.bincount(groups, column) for column in values.T])
