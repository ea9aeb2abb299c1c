"""How well columns predict the target, out of fold and with units kept together.

Skill is R² for a number and Brier skill for classes: 0 is no better than the mean, and 1 is exact.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.linear_model import Ridge
from sklearn.tree import DecisionTreeRegressor

from knowable.stats.models import Design, boosted, linear_design, read_text, words
from knowable.stats.sample import Sample
from knowable.stats.variables import Floats, Ints, Variable

_FOLDS = 3
_MOST_TRAINING_ROWS = 5000
_MOST_MODEL_COLUMNS, _MOST_REMEMBERED = 60, 100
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
    """Fits on one sample, each made once."""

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
    def nothing(self) -> Fit:
        return self.look_up(np.zeros(len(self.sample), dtype=np.intp))

    def alone(self, variable: Variable) -> Fit:
        if variable not in self._alone:
            fit = self.look_up(variable.bins)
            if variable.kind == "text" or (variable.ordered and fit.skill > _REFINED_ABOVE):
                fit = max(fit, self._closely(variable), key=lambda one: one.skill)
            self._alone[variable] = fit
        return self._alone[variable]

    def look_up(self, codes: Ints, prior_rows: float = 3) -> Fit:
        """Estimate each row by the other folds' mean for its code."""
        size = int(codes.max()) + 1
        cell = self._fold * size + codes

        def others(weights: Floats | None) -> Floats:
            within = np.bincount(cell, weights, _FOLDS * size).reshape(_FOLDS, size)
            outside: Floats = within.sum(axis=0) - within
            return outside

        rows, estimates = others(None), []
        for label in self._labels.T:
            sums = others(label)
            prior = sums.sum(axis=1, keepdims=True) / np.maximum(rows.sum(axis=1, keepdims=True), 1)
            estimates.append(((sums + prior_rows * prior) / (rows + prior_rows)).ravel()[cell])
        return self._fit(np.column_stack(estimates))

    def together(self, variables: Collection[Variable]) -> Fit:
        key = frozenset(self._shortlist(variables))
        if key not in self._together:
            estimates = np.empty(self._labels.shape)
            for training, held_out in self._splits():
                design = Design(self._shortlist(key), self.target, training)
                predict = boosted(design, self.target, training, self.sample.seed)
                estimates[held_out] = predict(design.matrix[held_out])
            # Trees can overfit a small table, where the best column alone does better.
            fits = [self._fit(estimates), self.nothing, *map(self.alone, self._shortlist(key)[:1])]
            self._together[key] = max(fits, key=lambda fit: fit.skill)
        return self._together[key]

    def fit_forest(self) -> Fit:
        """Deep trees on every feature, which recognise a row's relatives wherever they can."""
        estimates = np.empty(self._labels.shape)
        for training, held_out in self._splits():
            matrix = Design(self.features[:_MOST_REMEMBERED], self.target, training).matrix
            if not matrix.shape[1]:
                return self.nothing
            forest = ExtraTreesRegressor(30, max_features=0.34, random_state=self.sample.seed)
            forest.fit(matrix[training].clip(-1e30, 1e30), self._labels[training].squeeze())
            predicted = forest.predict(matrix[held_out].clip(-1e30, 1e30))
            estimates[held_out] = predicted.reshape(len(held_out), -1)
        return self._fit(estimates)

    def fit_linear(self) -> Fit:
        estimates = np.empty(self._labels.shape)
        for training, held_out in self._splits():
            design = Design(self.features[:_MOST_REMEMBERED], self.target, training)
            if not design.owners:
                return self.nothing
            matrix = linear_design(design, training)
            line = Ridge(len(training) / 20, solver="lsqr").fit(
                matrix[training], self._labels[training]
            )
            estimates[held_out] = line.predict(matrix[held_out]).reshape(len(held_out), -1)
        return self._fit(estimates)

    def without(self, left_out: Collection[Variable]) -> Fit:
        return self.together([feature for feature in self.features if feature not in left_out])

    def surely_better(self, one: Fit, other: Fit, errors: float = 3) -> bool:
        """Whether `one` beats `other` by so many standard errors, counting units and not rows."""
        gain = other.losses - one.losses
        by_unit = np.bincount(self._unit, gain - gain.mean())
        return bool(gain.sum() > errors * np.sqrt(np.sum(by_unit**2)))

    def leaned_on(self, variables: Collection[Variable]) -> list[Variable]:
        """`variables`, by how much a model of them all loses when each is shuffled."""
        training, held_out = next(self._splits())
        held_out = held_out[:: len(held_out) // 2000 + 1]
        design = Design(self._shortlist(variables), self.target, training)
        predict = boosted(design, self.target, training, self.sample.seed)
        shuffled = np.random.default_rng(self.sample.seed).permutation(held_out)

        def loss(variable: Variable | None) -> float:
            own = np.array([owner is variable for owner in design.owners], dtype=bool)
            rows = np.where(own, design.matrix[shuffled], design.matrix[held_out])
            return float(np.sum((predict(rows) - self._labels[held_out]) ** 2))

        losses, intact = {owner: loss(owner) for owner in design.owners}, loss(None)
        ranked = [feature for feature in self.features if feature in variables]
        return sorted(ranked, key=lambda variable: -losses.get(variable, intact))

    def score(self, fit: Fit) -> tuple[str, float]:
        """The fit in the measure that people know."""
        return self.target.familiar_score(fit.estimates, fit.skill, self._fold)

    @cached_property
    def _unit(self) -> Ints:
        return np.unique(self.sample.units, return_inverse=True)[1]

    def _shortlist(self, variables: Iterable[Variable]) -> list[Variable]:
        """In a wide table, the columns that show something alone: noise would only blur the model."""
        chosen = set(variables)
        ranked = [feature for feature in self.features if feature in chosen]
        if len(self.features) <= _MOST_MODEL_COLUMNS:
            return ranked
        telling = [
            f
            for f in ranked[:_MOST_MODEL_COLUMNS]
            if self.surely_better(self.alone(f), self.nothing, 1)
        ]
        return telling or ranked[:1]

    def _splits(self) -> Iterator[tuple[Ints, Ints]]:
        rng = np.random.default_rng(self.sample.seed)
        for fold in np.unique(self._fold):
            training = rng.permutation(np.flatnonzero(self._fold != fold))[:_MOST_TRAINING_ROWS]
            yield np.sort(training), np.flatnonzero(self._fold == fold)

    def _closely(self, variable: Variable) -> Fit:
        """Words for text, and for numbers a tree, which finds a threshold that bins would blur."""
        estimates = np.empty(self._labels.shape)
        bags = words(variable) if variable.kind == "text" else None
        ranks = variable.codes[:, None]
        for training, held_out in self._splits():
            if bags is not None:
                estimates[held_out] = read_text(bags, self._labels, training, held_out)
                continue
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
