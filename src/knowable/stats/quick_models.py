"""The models that show whether rows give one another away, in folds of our own or in given ones."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.neighbors import KNeighborsRegressor

from knowable.stats.cross_validation import CrossValidator, Fit
from knowable.stats.sample import Sample
from knowable.stats.variables import Floats, Fold, Ints

# Each fold costs several models, and these few hold out enough rows for a score.
_MOST_FOLDS = 2
# Small folds are scored together while their common training rows are this share of the first's.
_LEAST_TRAINING_SHARE = 0.7
# The groups are left out a third at a time, as in the screens' own folds.
_PARTS = 3
# Enough neighbours for a steady mean, and no more than a small place has.
_NEIGHBOURS = 8
# With this many trees, every row is out of the bag for some.
_TREES = 50


class QuickModels(CrossValidator):
    def fits(self, points: Floats | None = None) -> list[Fit]:
        """With each row's place on a map, there is also a model that asks the nearest rows."""
        # Trees do worse on any rows that lie apart from the others. That is no leak if a line carries over.
        forest, line = self.fit_forest(), self.fit_linear()
        if points is None:
            return [forest, line]
        labels = self.target.matrix
        nearby = np.zeros(labels.shape)
        for training, held_out in self._splits():
            count = min(_NEIGHBOURS, len(training))
            model = KNeighborsRegressor(count).fit(points[training], labels[training])
            nearby[held_out] = model.predict(points[held_out])
        # The features add to what the neighbours say, or else say much the same.
        added = nearby + line.estimates - labels.mean(axis=0)
        return [forest, line, self._fit(added), self._fit((nearby + forest.estimates) / 2)]


def best(fits: Iterable[Fit]) -> Fit:
    return max(fits, key=lambda fit: fit.skill)


class GivenFolds(QuickModels):
    """No row may be held out twice. The fits are of all rows, and say nothing of those not `tested`."""

    def __init__(self, sample: Sample, folds: Sequence[Fold]) -> None:
        super().__init__(sample)
        self._given = folds
        self.tested = np.sort(np.concatenate([held_out for _, held_out in folds]))

    def held_out_fit(self, fit: Fit) -> Fit:
        return Fit(fit.estimates[self.tested], fit.losses[self.tested])

    def held_out_score(self, fit: Fit) -> tuple[str, float]:
        """A `held_out_fit` in the measure that people know."""
        target = self.target.take(self.tested)
        variance = max(float(target.matrix.var(axis=0).sum()), np.finfo(float).tiny)
        skill = 1 - np.sum((fit.estimates - target.matrix) ** 2, axis=1).mean() / variance
        return target.familiar_score(fit.estimates, skill, np.zeros_like(self.tested))

    def _splits(self) -> Iterator[Fold]:
        return iter(self._given)

    def _fit(self, estimates: Floats) -> Fit:
        known = np.zeros(estimates.shape)
        known[self.tested] = estimates[self.tested]
        return super()._fit(known)


def out_of_bag_accuracy(columns: Floats, classes: Ints) -> float:
    """Of a forest. `columns` has a line for each feature."""
    # Ranks fit the trees' float32, whatever the values are, and put the missing ones last.
    ranks = [np.unique(column, return_inverse=True)[1] for column in columns]
    forest = RandomForestClassifier(_TREES, min_samples_leaf=3, oob_score=True, random_state=0)
    return float(forest.fit(np.transpose(ranks), classes).oob_score_)


def few_folds(folds: Iterable[Fold]) -> list[Fold]:
    """Folds that stand for all of them: small ones merged, and no row held out twice."""
    merged: list[Fold] = []
    tested, least_training = np.zeros(0, dtype=np.intp), 0.0
    for training, held_out in folds:
        training, held_out = np.setdiff1d(training, held_out), np.setdiff1d(held_out, tested)
        if not (len(training) and len(held_out)):
            continue
        if merged and len(common := np.intersect1d(merged[-1][0], training)) >= least_training:
            merged[-1] = common, np.union1d(merged[-1][1], held_out)
        elif len(merged) < _MOST_FOLDS:
            merged.append((training, held_out))
            least_training = _LEAST_TRAINING_SHARE * len(training)
        else:
            break
        tested = np.union1d(tested, held_out)
    return merged


def without_own_group(folds: Sequence[Fold], groups: Ints, seed: int) -> list[Fold]:
    """The same held-out rows in parts, each trained on its fold's rows less those of its own groups."""
    rng, parts = np.random.default_rng(seed), []
    for training, held_out in folds:
        for some in np.array_split(rng.permutation(np.unique(groups[held_out])), _PARTS):
            others = training[~np.isin(groups[training], some)]
            if len(some):
                parts.append((others, held_out[np.isin(groups[held_out], some)]))
    return parts
