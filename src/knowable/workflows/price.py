"""Refit the study step by step, from how it stands to how it should be."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from knowable.checks import all_checks
from knowable.errors import InputError
from knowable.findings import (
    Estimate,
    Finding,
    Name,
    SplitAgain,
    Text,
    Verdict,
    in_words,
)
from knowable.findings.scores import METHOD, Control, Price, Step
from knowable.findings.small_cells import is_small, risky_counts
from knowable.progress import announce
from knowable.splitting.assignment import assign_groups
from knowable.splitting.planner import Planner
from knowable.stats import refitting
from knowable.stats.graphs import join
from knowable.stats.intervals import Jackknife
from knowable.stats.refitting import Model, Refit, refit
from knowable.stats.sample import Sample
from knowable.stats.variables import Fold, Variable
from knowable.tables import Data
from knowable.tables.column_availability import named_moments
from knowable.tables.in_memory import as_it_stood, draw, unit_numbers
from knowable.tables.usable_rows import usable_rows
from knowable.workflows.judging import judge
from knowable.workflows.planning import plan_split
from knowable.workflows.privacy import has_small_class
from knowable.workflows.remaining import columns_to_repair, remaining_checks

# The usual number, at which each model still trains on four fifths of the rows.
_FOLDS = 5
# A price takes some thirty fits. These keep them to about a minute, and the intervals narrow.
_MOST_ROWS = 50_000
_MOST_CELLS = 2_000_000
# However wide the table is, fewer rows than this would give intervals too wide to show a leak.
_FEWEST_SAMPLED = 5000


def price(data: Data, metric: str | None, estimator: Any) -> tuple[Price | None, list[Text]]:
    """The price, and notes for the report. They say why, where there is no price."""
    if not data.examples.target:
        raise InputError("--price needs a target (--target).")
    if not data.examples.features:
        return None, [
            Text("There is no price, since the examples have no feature to fit a model on.")
        ]
    eligible, obstacle = usable_rows(data)
    if eligible is None:
        raise InputError(f"The study cannot be priced. {in_words(obstacle)}")
    planner, _, on_the_way = plan_split(data)
    # Sampling whole clusters keeps every copy beside its original, and so keeps the leak.
    loose_rows = np.arange(len(eligible)) + len(eligible)
    together = [
        np.where(planner.clusters < 0, loose_rows, planner.clusters),
        unit_numbers(data, "entity"),
    ]
    most = min(max(_MOST_CELLS // len(data.examples.features), _FEWEST_SAMPLED), _MOST_ROWS)
    sample = draw(data, eligible, most, units=join(len(eligible), together))
    notes = [obstacle] if obstacle else []
    if planner.kept_whole:
        notes.append(Text("A repaired split keeps whole: {kept}.", kept=planner.kept_whole))
    if len(sample) < eligible.sum():
        says = "The models used a sample of {n} of {all:row}, drawn with seed {seed}."
        notes.append(Text(says, n=len(sample), all=int(eligible.sum()), seed=data.seed))
    source = data.study.examples.source
    frame = source if data.study.library != "pyarrow" and hasattr(source, "shape") else None
    model = refitting.trees if estimator is None else refitting.user_estimator(estimator, frame)
    pricing = _Pricing(data, sample, planner.take(sample.rows), model, metric)
    # What is left in the score is the same whichever checks the reader asked to see.
    judged = judge(data, all_checks().values())
    priced = pricing.run(judged.still_open, estimator, notes)
    on_the_way += judged.notes
    if data.study.private and pricing.gives_a_count_away(priced):
        hidden = Text("No price is shown, since its scores could give a small count away.")
        return None, [*on_the_way, hidden]
    return priced, on_the_way


class _Pricing:
    def __init__(
        self, data: Data, sample: Sample, planner: Planner, model: Model, metric: str | None
    ) -> None:
        self._data, self._sample, self._planner, self._model = data, sample, planner, model
        self._metric = sample.target.metrics(metric)[0]
        self._splits: dict[str, list[Fold]] = {}

    def run(self, findings: Sequence[Finding], estimator: Any, notes: list[Text]) -> Price:
        own, splits = list(self._own_folds()), self._splits
        splits["reported"] = own or self._random_folds()
        final = "repaired" if self._needs_repair(findings, bool(own)) else "reported"
        if final == "repaired":
            splits["repaired"] = self._repaired_folds()

        @cache
        def fit(dropped: frozenset[Variable], split: str) -> Refit:
            announce(f"Refitting with the {split} split{', on fewer columns' if dropped else ''}")
            return refit(self._model, self._sample, dropped, splits[split], self._metric)

        leaks = self._features(columns_to_repair(findings, Verdict.VIOLATION))
        suspects = self._features(columns_to_repair(findings, Verdict.SUSPECT)) - leaks
        if len(leaks) == len(self._sample.features):
            notes.append(Text("No feature is left, so the repaired score is that of guessing."))
        reported, without_leaks = fit(frozenset(), "reported"), fit(leaks, "reported")
        repaired, confirmed = fit(leaks, final), fit(leaks | suspects, final)
        stands = "with its own split" if own else "in folds of random rows"
        resplit = "In folds for {claim}" if final == "repaired" else "The split needs no repair"
        of_leaks = _without("Without {names}", "No column is shown to leak", leaks)
        of_suspects = _without("If confirmed: without {names}", "No column is suspect", suspects)
        steps = (
            _step("reported", Text(f"As it stands, {stands}"), reported, None),
            _step("columns", of_leaks, without_leaks, reported, leaks),
            _step("split", Text(resplit, claim=self._planner.claim.value), repaired, without_leaks),
        )
        announce("Fitting the baselines")
        trivial, linear = (
            refit(baseline, self._sample, leaks, splits[final], self._metric).pooled.estimate()
            for baseline in (refitting.constant, refitting.linear)
        )
        control = self._control(leaks, splits["reported"], splits[final])
        rows = self._sample.rows
        folds = [(rows[training], rows[held_out]) for training, held_out in splits[final]]
        kept_its_own = own and final == "reported"
        dropped = {feature.name for feature in leaks}
        return Price(
            metric=self._metric.name,
            label=self._metric.label,
            higher_is_better=self._metric.higher_is_better,
            model="boosted trees" if estimator is None else type(estimator).__name__,
            users_model=estimator is not None,
            method=METHOD,
            rows=len(self._sample),
            steps=steps,
            confirmed=_step("if_confirmed", of_suspects, confirmed, repaired, suspects),
            trivial=trivial,
            linear=linear,
            control=control,
            notes=tuple(notes),
            remaining=remaining_checks(
                self._data, findings, dropped, None if kept_its_own else folds
            ),
            moments=tuple(self._at_each_moment(leaks, splits[final])),
        )

    def gives_a_count_away(self, priced: Price) -> bool:
        """Whether 1 to 20 participants could be worked out from the scores, as from a baseline's accuracy."""
        sample = self._sample
        for folds in self._splits.values():
            tested = np.concatenate([held_out for _, held_out in folds])
            for rows in (tested, np.setdiff1d(np.arange(len(sample)), tested)):
                y, units = sample.target.y[rows], sample.units[rows]
                if is_small(len(np.unique(units))):
                    return True
                if sample.target.has_classes and has_small_class(y, units):
                    return True
            if self._metric.reads == "class":
                # Each accuracy is a count of the rows tested, and so is the change between two.
                right = [round(share * len(tested)) for share in _all_scores(priced)]
                if risky_counts([*right, len(tested)]):
                    return True
        return False

    def _at_each_moment(self, leaks: frozenset[Variable], folds: Sequence[Fold]) -> Iterator[Step]:
        before = None
        had: dict[str, int] = {}
        for name, offset in named_moments(self._data).items():
            announce(f"Refitting at {name}")
            stood = {
                f: as_it_stood(self._data, self._sample, f, offset, f in leaks)
                for f in self._sample.features
            }
            dropped = frozenset(then for then in stood.values() if then.missing.all())
            sample = replace(self._sample, features=tuple(stood.values()))
            fit = refit(self._model, sample, dropped, folds, self._metric)
            filled = {f.name: int(np.sum(~then.missing)) for f, then in stood.items()}
            gained: list[Text] = []
            for feature, then in stood.items():
                if filled[feature.name] > had.get(feature.name, 0):
                    grows = np.any(then.values[~then.missing] != feature.values[~then.missing])
                    gained.append(
                        Text("{name} so far" if grows else "{name}", name=Name(feature.name))
                    )
            says = "At {name} the model " + ("gains {gained}." if had else "has {gained}.")
            described = Text(says, name=Name(name), gained=tuple(gained) or "nothing")
            yield _step(name, described, fit, before, dropped)
            before, had = fit, filled

    def _features(self, names: Collection[str]) -> frozenset[Variable]:
        return frozenset(feature for feature in self._sample.features if feature.name in names)

    def _own_folds(self) -> Iterator[Fold]:
        """The study's own folds, as positions in the sample."""
        for fold in self._data.folds():
            training, held_out = (np.flatnonzero(np.isin(self._sample.rows, side)) for side in fold)
            if len(training) and len(held_out):
                yield training, held_out

    def _random_folds(self) -> list[Fold]:
        rows = np.arange(len(self._sample))
        sides = assign_groups(
            rows, self._planner.strata, np.full(_FOLDS, 1 / _FOLDS), self._data.seed
        )
        return [(rows[sides != fold], rows[sides == fold]) for fold in range(_FOLDS)]

    def _needs_repair(self, findings: Sequence[Finding], has_own: bool) -> bool:
        if not has_own:
            some_belong_together = len(np.unique(self._planner.clusters)) < len(self._sample)
            return self._planner.claim.later or some_belong_together
        return any(isinstance(finding.repair, SplitAgain) for finding in findings)

    def _repaired_folds(self) -> list[Fold]:
        for count in range(_FOLDS, 1, -1):
            try:
                return self._planner.folds(count)
            except InputError:
                continue
        sides = self._planner.sides([4, 1])
        return [(np.flatnonzero(sides == 0), np.flatnonzero(sides == 1))]

    def _control(
        self, dropped: frozenset[Variable], reported: Sequence[Fold], repaired: Sequence[Fold]
    ) -> Control | None:
        sample = self._sample
        if not self._planner.claim.new_entities or not 2 < sample.unit_count < len(sample):
            return None
        announce("Refitting with labels shuffled between entities")
        shuffled = sample.predicting(replace(sample.target, y=sample.target.y[_donors(sample)]))

        def score(model: Model, folds: Sequence[Fold]) -> Jackknife:
            return refit(model, shuffled, dropped, folds, self._metric).pooled

        leaky, chance = score(self._model, reported), score(refitting.constant, reported)
        fair = leaky if repaired is reported else score(self._model, repaired)
        memorises = all(
            _better(self._metric.higher_is_better, leaky.minus(other)) for other in (fair, chance)
        )
        return Control(leaky.estimate(), fair.estimate(), chance.estimate().value, memorises)


def _all_scores(priced: Price) -> list[float]:
    estimates = [step.estimate for step in (*priced.steps, priced.confirmed, *priced.moments)]
    estimates += filter(None, [priced.trivial, priced.linear])
    if priced.control:
        estimates += [priced.control.reported, priced.control.repaired]
    return [estimate.value for estimate in estimates if estimate.value is not None]


def _donors(sample: Sample) -> Any:
    """For each row, a row of the one other entity whose labels its own entity takes over."""
    rng = np.random.default_rng(sample.seed)
    _, unit, sizes = np.unique(sample.units, return_inverse=True, return_counts=True)
    donor = rng.permutation(len(sizes))[unit]
    return np.argsort(unit, kind="stable")[
        (sizes.cumsum() - sizes)[donor] + rng.integers(sizes[donor])
    ]


def _better(higher_is_better: bool, difference: Estimate) -> bool:
    return (difference.low or 0) > 0 if higher_is_better else (difference.high or 0) < 0


def _without(template: str, otherwise: str, features: frozenset[Variable]) -> Text:
    names = tuple(map(Name, sorted(feature.name for feature in features)))
    if len(names) > 2:
        return Text(template, names=Text("{n} columns", n=len(names)))
    return Text(template if names else otherwise, names=names)


def _step(
    name: str, says: Text, fit: Refit, before: Refit | None, dropped: Collection[Variable] = ()
) -> Step:
    difference = fit.pooled.minus(before.pooled) if before else None
    names = tuple(sorted(feature.name for feature in dropped))
    return Step(name, says, fit.pooled.estimate(), difference, names, fit.folds)
