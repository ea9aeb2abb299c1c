"""Scores the study with any choice of its repairs made."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from knowable.errors import InputError
from knowable.findings import Changes, Text
from knowable.findings.repairs import Refitted
from knowable.findings.scores import Step
from knowable.progress import announce
from knowable.splitting.assignment import assign_groups
from knowable.splitting.planner import Planner
from knowable.stats import pricing_models, refitting
from knowable.stats.metrics import Metric
from knowable.stats.refitting import Model, Refit
from knowable.stats.sample import Sample
from knowable.stats.variables import Fold, Variable
from knowable.tables import Data
from knowable.tables.elements import whole
from knowable.tables.in_memory import load
from knowable.workflows.mending import Mend

from .censoring import Censoring
from .repairs import Repairs

# What a study with no split is taken to be scored in: scikit-learn's usual number of folds.
_RANDOM_FOLDS = 5


@dataclass(frozen=True)
class Edit:
    """One repair that can be made or left: of a column, of the rows of a finding, or of the split."""

    of: str | Mend | None
    grounds: Literal["proven", "suspected"] = "proven"


NEW_SPLIT = Edit(None)
State = frozenset[Edit]
"""The repairs that are made."""


def edits_of(mend: Mend, grounds: Literal["proven", "suspected"]) -> State:
    rows = [] if mend.changes.set_aside is None else [Edit(mend, grounds)]
    return frozenset([*(Edit(name, grounds) for name in mend.changes.columns), *rows])


class Refits:
    def __init__(
        self, repairs: Repairs, sample: Sample, planner: Planner, model: Model, metric: Metric
    ) -> None:
        self.censoring = Censoring.of(repairs.edited, planner)
        if self.censoring:
            planner = self.censoring.without_embargo(planner)
        self.repairs, self.sample, self.planner = repairs, sample, planner
        self.model, self.metric = model, metric
        self.fitted: dict[State, Refit] = {}
        self.own_folds, self.is_external, self._external_folds = self._test_sets()
        """The folds behind the score, whether they test an external set, and the other such sets."""
        self.splits_again = self._needs_new_split()
        mending = repairs.proven
        # Random folds, too, are a new split to a table that has none.
        if self.splits_again or not self.own_folds:
            mending = mending.with_new_split()
        self._oversampled = mending.for_the_split.set_aside
        self.splits_again |= self._oversampled is not None
        self.changes = mending.changes
        self.proven_columns = frozenset(map(Edit, repairs.proven.changes.columns))
        self.new_split: State = frozenset()
        """With the columns that it has to fit anew."""
        if self.splits_again:
            self.new_split = (
                frozenset(map(Edit, (None, *self.changes.columns))) - self.proven_columns
            )
        self.proven = self.new_split.union(*(edits_of(m, "proven") for m in repairs.proven.mends))
        self.suspected = State().union(*(edits_of(m, "suspected") for m in repairs.suspected.mends))

    @cached_property
    def external(self) -> dict[str, "Refits"]:
        """The same study, scored on each external set that is not the one behind the score."""
        each = {name: copy(self) for name in self._external_folds}
        for name, refits in each.items():
            refits.own_folds, refits.is_external = self._external_folds[name], True
            refits.fitted = {}
        return each

    def fit(self, state: State) -> Refit:
        if state not in self.fitted:
            announce(f"Refitting the model, round {len(self.fitted) + 1}")
            self.fitted[state] = self.refit(self.samples(state), self.folds(state))
        return self.fitted[state]

    def refit(
        self, samples: Sequence[Sample], folds: Sequence[Fold], model: Model | None = None
    ) -> Refit:
        model = model or self.model
        is_ours = model in pricing_models.OURS
        return refitting.refit(model, samples, folds, self.metric, at_once=is_ours)

    def folds(self, state: State) -> list[Fold]:
        """As positions in the sample."""
        folds = self.own_folds or self._random_folds
        if NEW_SPLIT in state:
            folds = self._without_ties() if self.is_external else self._claims_folds
        kept = np.ones(len(self.sample), dtype=bool)
        if NEW_SPLIT in state and self._oversampled is not None:
            kept &= ~np.isin(self.sample.rows, self._oversampled)
        for edit in state:
            if isinstance(edit.of, Mend) and edit.of.changes.set_aside is not None:
                kept &= ~np.isin(self.sample.rows, edit.of.changes.set_aside)
        left = [(training[kept[training]], tested[kept[tested]]) for training, tested in folds]
        if NEW_SPLIT in state and self.censoring:
            left = [fold for fold in left if self.censoring.leaves_events(self.sample, fold)]
        if not (usable := [fold for fold in left if all(map(len, fold))]):
            raise InputError("The study cannot be priced. Its repair sets a whole side aside.")
        return usable

    def new_folds(self) -> list[Fold] | None:
        """The repaired study's folds as positions among the examples, unless they are the study's own."""
        if self.own_folds and self.proven <= self.proven_columns:
            return None
        rows, folds = self.sample.rows, self.folds(self.proven)
        for external in self.external.values():
            try:
                folds += external.folds(self.proven)
            except InputError:
                # It cannot be repaired, so its fault is still there to be found.
                folds += external.own_folds
        return [(rows[training], rows[held_out]) for training, held_out in folds]

    def samples(self, state: State) -> list[Sample]:
        """The sample as each fold of the state has it."""
        versions = [self._version(feature, state) for feature in self.sample.features]
        rows, samples = self.sample.rows, []
        for training, held_out in self.folds(state):
            features = []
            for feature, version in zip(self.sample.features, versions, strict=True):
                if isinstance(version, Refitted):
                    values = version.fit((rows[training], rows[held_out]))
                    features.append(replace(feature, values=values[rows]))
                elif version:
                    features.append(version)
            sample = replace(self.sample, features=tuple(features))
            if NEW_SPLIT in state and self.censoring:
                sample = self.censoring.apply(sample, (training, held_out))
            samples.append(sample)
        return samples

    def _version(self, feature: Variable, state: State) -> Variable | Refitted | None:
        """What a feature is in a state, or None if it is left out."""
        name = whole(feature.column).name
        if Edit(name, "suspected") in state:
            changes, rebuilt = self.repairs.suspected.changes, self._rebuilt_suspects
        elif Edit(name) in state:
            changes, rebuilt = self.changes, self.rebuilt
        else:
            return feature
        return None if name in changes.dropped else changes.refitted.get(name) or rebuilt[name]

    @cached_property
    def rebuilt(self) -> dict[str, Variable]:
        return self._load(self.repairs.edited, self.changes)

    @cached_property
    def _rebuilt_suspects(self) -> dict[str, Variable]:
        suspected = self.repairs.suspected
        return self._load(suspected.edited, suspected.changes) if suspected.changes.rebuilt else {}

    def _load(self, edited: Data, changes: Changes) -> dict[str, Variable]:
        columns = [column for column in edited.examples.features if column.name in changes.rebuilt]
        return {feature.name: feature for feature in load(edited, columns, self.sample.rows)}

    def _test_sets(self) -> tuple[list[Fold], bool, dict[str, list[Fold]]]:
        """The score is the internal one, or where there is none, that on the first external set."""
        data = self.repairs.data
        if not (split := data.split):
            return [], False, {}
        internal: list[Fold] = []
        external: dict[str, list[Fold]] = {}
        scored = split.evaluations(ordered=data.study.claims_later)
        for (_, side), fold in zip(scored, data.folds(), strict=True):
            training, held_out = (np.flatnonzero(np.isin(self.sample.rows, rows)) for rows in fold)
            if len(training) and len(held_out) and split.sides[side].external:
                external[split.sides[side].name] = [(training, held_out)]
            elif len(training) and len(held_out):
                internal.append((training, held_out))
        if internal or not external:
            return internal, False, external
        return external.pop(next(iter(external))), True, external

    def _without_ties(self) -> list[Fold]:
        """An external set stays as it is. The training rows that are tied to one are set aside."""
        return [(self.planner.without_ties(rows), tested) for rows, tested in self.own_folds]

    def _needs_new_split(self) -> bool:
        if self.own_folds:
            return bool(self.repairs.split_faults)
        some_belong_together = len(np.unique(self.planner.clusters)) < len(self.sample)
        return self.planner.claim.later or self.planner.claim.new_sites or some_belong_together

    @cached_property
    def _random_folds(self) -> list[Fold]:
        rows, shares = np.arange(len(self.sample)), np.full(_RANDOM_FOLDS, 1 / _RANDOM_FOLDS)
        sides = assign_groups(rows, self.planner.strata, shares, self.sample.seed)
        return [(rows[sides != fold], rows[sides == fold]) for fold in range(_RANDOM_FOLDS)]

    @cached_property
    def _claims_folds(self) -> list[Fold]:
        for count in range(self.planner.usual_folds, 1, -1):
            try:
                return self.planner.folds(count)
            except InputError:
                continue
        sides = self.planner.sides([4, 1])
        return [(np.flatnonzero(sides == 0), np.flatnonzero(sides == 1))]


def as_step(
    name: str, says: Text, fit: Refit, before: Refit | None, changes: Changes | None = None
) -> Step:
    difference = fit.pooled.minus(before.pooled) if before else None
    changes = changes or Changes()
    dropped, rebuilt = sorted(changes.dropped), sorted([*changes.rebuilt, *changes.refitted])
    return Step(name, says, fit.pooled.estimate(), difference, (*dropped,), fit.folds, (*rebuilt,))
