"""How well columns predict the target, out of fold and with units kept together.

Skill is R² for a number and Brier skill for classes: 0 is no better than the mean, and 1 is exact.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.linear_model import Ridge
from sklearn.tree import DecisionTreeRegressor

from knowable.stats.models import Design, boosted, linear_design, read_text, words
from knowable.stats.sample import Sample
from knowable.stats.threads import fit_at_once
from knowable.stats.variables import Floats, Fold, Ints, Variable, renumber

# Screens fit many models, so they use few folds. With three, each still trains on most of the rows.
_FOLDS = 3
# This bounds the time of one fit. A leak that is strong enough to report shows in so many rows.
_MOST_TRAINING_ROWS = 5000
# Boosted trees are fitted again for each set of columns, so a wider table is cut to its strongest.
_MOST_BOOSTED_COLUMNS = 60
# The forest and the linear model are fitted once, and so can afford more columns.
_MOST_FOREST_COLUMNS = 100
# A column whose bins reach this skill is fitted again with a tree. It is a judgement: lower spends
# time on weak columns, and higher underrates a column that decides the label at a sharp threshold.
_REFINED_ABOVE = 0.25


@dataclass(frozen=True, eq=False)
class Fit:
    estimates: Floats
    losses: Floats
    """Each row's squared error, as a share of the target's variance."""

    @property
    def skill(self) -> float:
        return float(1 - self.losses.mean())


class CrossValidator:
    """Cross-validates models on one sample, and remembers the fits."""

    def __init__(self, sample: Sample) -> None:
        self.sample, self.target = sample, sample.target
        self._fold = sample.folds(_FOLDS)
        self._labels = sample.target.matrix
        self._alone: dict[Variable, Fit] = {}
        self._together: dict[frozenset[Variable], Fit] = {}

    @cached_property
    def features(self) -> list[Variable]:
        """Those that vary, strongest first."""
        varying = [feature for feature in self.sample.features if feature.varies]
        return sorted(varying, key=lambda feature: -self.alone(feature).skill)

    @cached_property
    def baseline(self) -> Fit:
        return self.look_up(np.zeros(len(self.sample), dtype=np.intp))

    def alone(self, variable: Variable) -> Fit:
        if variable not in self._alone:
            fit = self.look_up(variable.bins)
            if variable.kind == "text" or (variable.ordered and fit.skill > _REFINED_ABOVE):
                fit = max(fit, self._refined(variable), key=lambda fit: fit.skill)
            self._alone[variable] = fit
        return self._alone[variable]

    def look_up(self, codes: Ints, prior_rows: float = 3) -> Fit:
        """Estimate each row by the other folds' mean for its code.

        Each mean is shrunk as if the code had `prior_rows` more rows at the overall mean. Three
        keep a code with one row from being trusted, and hardly move a common one.
        """
        size = int(codes.max()) + 1
        cell = self._fold * size + codes

        def in_other_folds(weights: Floats | None) -> Floats:
            within = np.bincount(cell, weights, _FOLDS * size).reshape(_FOLDS, size)
            return np.asarray(within.sum(axis=0) - within)

        rows, estimates = in_other_folds(None), []
        for label in self._labels.T:
            sums = in_other_folds(label)
            prior = sums.sum(axis=1, keepdims=True) / np.maximum(rows.sum(axis=1, keepdims=True), 1)
            estimates.append(((sums + prior_rows * prior) / (rows + prior_rows)).ravel()[cell])
        return self._fit(np.column_stack(estimates))

    def together(self, variables: Collection[Variable]) -> Fit:
        shortlist = self._shortlist(variables)
        key = frozenset(shortlist)
        if key not in self._together:
            estimates = self._out_of_fold(partial(self._boosted, shortlist))
            # Trees can overfit a small table, where the best column alone does better.
            fits = [self._fit(estimates), self.baseline, *map(self.alone, shortlist[:1])]
            self._together[key] = max(fits, key=lambda fit: fit.skill)
        return self._together[key]

    def fit_forest(self) -> Fit:
        """Deep trees on every feature, which recognise a row's relatives wherever they can."""
        return self._fit(self._out_of_fold(self._forest))

    def fit_linear(self) -> Fit:
        return self._fit(self._out_of_fold(self._linear))

    def without(self, left_out: Collection[Variable]) -> Fit:
        return self.together([feature for feature in self.features if feature not in left_out])

    def surely_better(self, one: Fit, other: Fit, errors: float = 3) -> bool:
        """Whether `one` beats `other` by so many standard errors, counting units and not rows.

        The default is three, and not the usual two, because a screen compares many columns.
        """
        gain = other.losses - one.losses
        by_unit = np.bincount(self._unit, gain - gain.mean())
        return bool(gain.sum() > errors * np.sqrt(np.sum(by_unit**2)))

    def predicts(self, variable: Variable) -> bool:
        """Whether it surely has some skill alone."""
        return self.surely_better(self.alone(variable), self.baseline)

    def by_permutation_importance(self, variables: Collection[Variable]) -> list[Variable]:
        """`variables`, by how much a model of them all loses when each is shuffled."""
        training, held_out = next(self._splits())
        # The model predicts once for each column, and 2,000 rows are enough to rank them.
        held_out = held_out[:: len(held_out) // 2000 + 1]
        design = Design(self._shortlist(variables), self.target, training)
        predict = boosted(design, self.target, training, self.sample.seed)
        shuffled = np.random.default_rng(self.sample.seed).permutation(held_out)

        def loss(variable: Variable | None) -> float:
            is_shuffled = np.array([owner is variable for owner in design.owners], dtype=bool)
            rows = np.where(is_shuffled, design.matrix[shuffled], design.matrix[held_out])
            return float(np.sum((predict(rows) - self._labels[held_out]) ** 2))

        losses, intact = {owner: loss(owner) for owner in design.owners}, loss(None)
        ranked = [feature for feature in self.features if feature in variables]
        return sorted(ranked, key=lambda variable: -losses.get(variable, intact))

    def score(self, fit: Fit) -> tuple[str, float]:
        """The fit in the measure that people know."""
        return self.target.familiar_score(fit.estimates, fit.skill, self._fold)

    @cached_property
    def _unit(self) -> Ints:
        return renumber(self.sample.units)

    def _shortlist(self, variables: Iterable[Variable]) -> list[Variable]:
        """In a wide table, the columns that show something alone: noise would only blur the model."""
        chosen = set(variables)
        ranked = [feature for feature in self.features if feature in chosen]
        if len(self.features) <= _MOST_BOOSTED_COLUMNS:
            return ranked
        strongest = ranked[:_MOST_BOOSTED_COLUMNS]
        # One standard error is a low bar, since it only has to drop the plainest noise.
        telling = [f for f in strongest if self.surely_better(self.alone(f), self.baseline, 1)]
        return telling or ranked[:1]

    def _splits(self) -> Iterator[Fold]:
        rng = np.random.default_rng(self.sample.seed)
        for fold in np.unique(self._fold):
            training = rng.permutation(np.flatnonzero(self._fold != fold))[:_MOST_TRAINING_ROWS]
            yield np.sort(training), np.flatnonzero(self._fold == fold)

    def _out_of_fold(self, model: Callable[[Fold], Floats]) -> Floats:
        """Each row's estimates, from the `model` of the fold that holds it out."""
        folds = list(self._splits())
        by_fold = fit_at_once(model, folds, len(self.sample))
        estimates = np.zeros(self._labels.shape)
        for (_, held_out), estimated in zip(folds, by_fold, strict=True):
            estimates[held_out] = estimated.reshape(len(held_out), -1)
        return estimates

    def _boosted(self, features: Sequence[Variable], fold: Fold) -> Floats:
        training, held_out = fold
        design = Design(features, self.target, training)
        return boosted(design, self.target, training, self.sample.seed)(design.matrix[held_out])

    def _forest(self, fold: Fold) -> Floats:
        training, held_out = fold
        matrix = Design(self.features[:_MOST_FOREST_COLUMNS], self.target, training).matrix
        if not matrix.shape[1]:
            return self.baseline.estimates[held_out]
        # The trees work in float32, which a larger value could overflow.
        matrix = matrix.clip(-1e30, 1e30)
        # 30 trees are quick, and steady enough to compare two splits. A third of the columns
        # for each split is the usual choice for a regression forest.
        forest = ExtraTreesRegressor(30, max_features=0.34, random_state=self.sample.seed)
        forest.fit(matrix[training], self._labels[training].squeeze())
        return np.asarray(forest.predict(matrix[held_out]))

    def _linear(self, fold: Fold) -> Floats:
        training, held_out = fold
        design = Design(self.features[:_MOST_FOREST_COLUMNS], self.target, training)
        if not design.owners:
            return self.baseline.estimates[held_out]
        matrix = linear_design(design, training)
        # The penalty grows with the rows, so that at any size it shrinks the weight of a lone
        # standardised column by about 5%.
        line = Ridge(len(training) / 20, solver="lsqr")
        line.fit(matrix[training], self._labels[training])
        return np.asarray(line.predict(matrix[held_out]))

    def _refined(self, variable: Variable) -> Fit:
        """Words for text, and for numbers a tree, which finds a threshold that bins would blur."""
        estimates = np.empty(self._labels.shape)
        bags = words(variable) if variable.kind == "text" else None
        ranks = variable.codes[:, None]
        for training, held_out in self._splits():
            if bags is not None:
                estimates[held_out] = read_text(bags, self._labels, training, held_out)
                continue
            # About 40 rows to a leaf give steady means, and every class needs a leaf. The cap bounds
            # the time. A leaf of at least 3 rows cannot memorise one.
            leaves = int(np.clip(len(training) // 40, max(2, self._labels.shape[1]), 128))
            tree = DecisionTreeRegressor(max_leaf_nodes=leaves, min_samples_leaf=3, random_state=0)
            tree.fit(ranks[training], self._labels[training])
            estimates[held_out] = tree.predict(ranks[held_out]).reshape(len(held_out), -1)
        return self._fit(estimates.clip(0, 1) if self.target.has_classes else estimates)

    def _fit(self, estimates: Floats) -> Fit:
        variance = max(float(self._labels.var(axis=0).sum()), np.finfo(float).tiny)
        return Fit(estimates, np.sum((estimates - self._labels) ** 2, axis=1) / variance)


def others(variables: Sequence[Variable], *left_out: Collection[Variable]) -> list[Variable]:
    return [variable for variable in variables if not any(variable in some for some in left_out)]
