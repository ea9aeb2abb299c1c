"""Refit the study step by step, from how it stands to how it should be."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from knowable.checks.columns import COLUMN_PRECEDENCE
from knowable.errors import InputError
from knowable.findings import Disclosure, Estimate, Finding, Name, Text, Verdict
from knowable.findings.scores import Control, Price, Step
from knowable.learning import refitting
from knowable.learning.dealing import deal
from knowable.learning.fitness import usable_rows
from knowable.learning.graphs import join
from knowable.learning.intervals import METHOD
from knowable.learning.metrics import metrics_for
from knowable.learning.refitting import Model, Refit, refit
from knowable.learning.sample import Sample, as_it_stood, draw, unit_numbers
from knowable.learning.splitting import Fold, Planner, claim_of, plan
from knowable.learning.variables import Variable
from knowable.progress import announce
from knowable.tables import Data
from knowable.tables.knowledge import named_moments
from knowable.workflows.frames import library_of

_FOLDS = 5
_MOST_ROWS, _MOST_CELLS, _FEWEST_SAMPLED = 50_000, 2_000_000, 5000
_SPLIT_FAULTS = ("entity-overlap", "time-order", "horizon-overlap")
_COPIES = ("duplicate-rows", "near-duplicates", "hidden-groups")


def price(data: Data, findings: Sequence[Finding], metric: str | None, estimator: Any) -> Price:
    """`findings` are those of the columns and splits families that no waiver covers."""
    if not data.examples.target:
        raise InputError("--price needs a target (--target).")
    eligible, obstacle = usable_rows(data)
    if eligible is None:
        raise InputError(f"The study cannot be priced. {Disclosure(show_ids=True).words(obstacle)}")
    planner = plan(data, claim_of(data))
    # Sampling whole clusters keeps every copy beside its original, and so keeps the leak.
    loose_rows = np.arange(len(eligible)) + len(eligible)
    together = [
        np.where(planner.clusters < 0, loose_rows, planner.clusters),
        unit_numbers(data, "entity"),
    ]
    most = int(
        np.clip(_MOST_CELLS // max(1, len(data.examples.features)), _FEWEST_SAMPLED, _MOST_ROWS)
    )
    sample = draw(data, eligible, most, units=join(len(eligible), together))
    notes = [*_caveats(findings), *filter(None, [obstacle])]
    if planner.kept_whole:
        notes.append(Text("An honest split keeps whole: {kept}.", kept=planner.kept_whole))
    if len(sample) < eligible.sum():
        says = "The models used a sample of {n} of {all:row}, drawn with seed {seed}."
        notes.append(Text(says, n=len(sample), all=int(eligible.sum()), seed=data.seed))
    source = data.study.examples.source
    frame = source if library_of(data.study) != "pyarrow" and hasattr(source, "shape") else None
    model = refitting.trees if estimator is None else refitting.users(estimator, frame)
    pricing = _Pricing(data, sample, planner.take(sample.rows), model, metric)
    name = "boosted trees" if estimator is None else type(estimator).__name__
    return pricing.run(findings, name, notes)


class _Pricing:
    def __init__(
        self, data: Data, sample: Sample, planner: Planner, model: Model, metric: str | None
    ) -> None:
        self._data, self._sample, self._planner, self._model = data, sample, planner, model
        self._metric = metrics_for(sample.target.kind, metric)[0]

    def run(self, findings: Sequence[Finding], model: str, notes: Sequence[Text]) -> Price:
        own = list(self._own_folds())
        splits = {"reported": own or self._random_folds()}
        honest = "honest" if self._needs_repair(findings, bool(own)) else "reported"
        if honest == "honest":
            splits["honest"] = self._honest_folds()

        @cache
        def fit(dropped: frozenset[Variable], split: str) -> Refit:
            announce(f"Refitting with the {split} split" + ", on fewer columns" * bool(dropped))
            return refit(self._model, self._sample, dropped, splits[split], self._metric)

        leaks = self._features(
            f
            for f in findings
            if f.verdict is Verdict.VIOLATION and f.check not in (*_SPLIT_FAULTS, "duplicate-key")
        )
        suspects = (
            self._features(
                f
                for f in findings
                if f.check in COLUMN_PRECEDENCE
                and (f.evidence or f.check == "concept-hierarchy")
                and f.verdict is Verdict.SUSPECT
            )
            - leaks
        )
        fits = [
            fit(frozenset(), "reported"),
            fit(leaks, "reported"),
            fit(leaks, honest),
            fit(leaks | suspects, honest),
        ]
        stands = (
            "As it stands, with its own split" if own else "As it stands, in folds of random rows"
        )
        resplit = "In folds for {claim}" if honest == "honest" else "The split needs no repair"
        steps = [
            _step("reported", Text(stands), fits[0], None, ()),
            _step(
                "columns",
                _without("Without {names}", "No column is shown to leak", leaks),
                fits[1],
                fits[0],
                leaks,
            ),
            _step("split", Text(resplit, claim=self._planner.claim.value), fits[2], fits[1], ()),
            _step(
                "if_confirmed",
                _without("If confirmed: without {names}", "No column is suspect", suspects),
                fits[3],
                fits[2],
                suspects,
            ),
        ]
        announce("Fitting the baselines")
        trivial, linear = (
            refit(baseline, self._sample, leaks, splits[honest], self._metric).pooled.estimate()
            for baseline in (refitting.constant, refitting.linear)
        )
        control = self._control(leaks, splits["reported"], splits[honest])
        return Price(
            self._metric.name,
            self._metric.label,
            self._metric.higher_is_better,
            model,
            METHOD,
            len(self._sample),
            tuple(steps[:3]),
            steps[3],
            trivial,
            linear,
            control,
            tuple(notes),
            any(_caveats(findings)),
            tuple(self._at_each_moment(leaks, splits[honest])),
        )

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
            gained = tuple(
                Text(
                    "{name} so far"
                    if np.any(then.values[~then.missing] != f.values[~then.missing])
                    else "{name}",
                    name=Name(f.name),
                )
                for f, then in stood.items()
                if filled[f.name] > had.get(f.name, 0)
            )
            says = "At {name} the model " + ("gains {gained}." if had else "has {gained}.")
            yield _step(
                name, Text(says, name=Name(name), gained=gained or "nothing"), fit, before, dropped
            )
            before, had = fit, filled

    def _features(self, findings: Iterator[Finding]) -> frozenset[Variable]:
        names = {name for finding in findings for name in finding.columns}
        return frozenset(feature for feature in self._sample.features if feature.name in names)

    def _own_folds(self) -> Iterator[Fold]:
        data, split = self._data, self._data.split
        if not split:
            return
        placed = data.engine.arrow(f"SELECT row_no - 1, side FROM {split.rows} ORDER BY row_no")
        rows, sides = map(np.asarray, placed.columns)
        sampled = np.isin(rows, self._sample.rows)
        rows, sides = np.searchsorted(self._sample.rows, rows[sampled]), sides[sampled]
        for training, held_out in split.evaluations(
            ordered=bool(data.study.claim and data.study.claim.later)
        ):
            fold = rows[np.isin(sides, training)], rows[sides == held_out]
            if len(fold[0]) and len(fold[1]):
                yield fold

    def _random_folds(self) -> list[Fold]:
        rows = np.arange(len(self._sample))
        sides = deal(rows, self._planner.strata, np.full(_FOLDS, 1 / _FOLDS), self._data.seed)
        return [(rows[sides != fold], rows[sides == fold]) for fold in range(_FOLDS)]

    def _needs_repair(self, findings: Sequence[Finding], has_own: bool) -> bool:
        if not has_own:
            return self._planner.claim.later or len(np.unique(self._planner.clusters)) < len(
                self._sample
            )
        return any(
            (f.check in _SPLIT_FAULTS and f.verdict is Verdict.VIOLATION)
            or (f.check in _COPIES and f.verdict is Verdict.SUSPECT)
            for f in findings
        )

    def _honest_folds(self) -> list[Fold]:
        for count in range(_FOLDS, 1, -1):
            try:
                return self._planner.folds(count)
            except InputError:
                continue
        sides = self._planner.sides([4, 1])
        return [(np.flatnonzero(sides == 0), np.flatnonzero(sides == 1))]

    def _control(
        self, dropped: frozenset[Variable], reported: Sequence[Fold], honest: Sequence[Fold]
    ) -> Control | None:
        sample = self._sample
        if not self._planner.claim.new_entities or not 2 < sample.unit_count < len(sample):
            return None
        announce("Refitting with labels shuffled between entities")
        shuffled = sample.predicting(replace(sample.target, y=sample.target.y[_donors(sample)]))
        leaky = refit(self._model, shuffled, dropped, reported, self._metric).pooled
        fair = (
            leaky
            if honest is reported
            else refit(self._model, shuffled, dropped, honest, self._metric).pooled
        )
        chance = refit(refitting.constant, shuffled, dropped, reported, self._metric).pooled
        memorises = all(
            _better(self._metric.higher_is_better, leaky.minus(other)) for other in (fair, chance)
        )
        return Control(leaky.estimate(), fair.estimate(), chance.estimate().value, memorises)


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
    return Text(
        template if names else otherwise,
        names=names if len(names) < 3 else Text("{n} columns", n=len(names)),
    )


def _step(
    name: str,
    says: Text,
    fit: Refit,
    before: Refit | None,
    dropped: frozenset[Variable] | tuple[()],
) -> Step:
    difference = fit.pooled.minus(before.pooled) if before else None
    names = tuple(sorted(feature.name for feature in dropped))
    return Step(name, says, fit.pooled.estimate(), difference, names, fit.folds)


def _caveats(findings: Sequence[Finding]) -> Iterator[Text]:
    priced = (*_SPLIT_FAULTS, *COLUMN_PRECEDENCE)
    if faults := tuple(
        dict.fromkeys(
            f.check for f in findings if f.verdict is Verdict.VIOLATION and f.check not in priced
        )
    ):
        says = "Not priced: {faults}. Dropping columns does not repair that, "
        says += "so even the honest score may be too high."
        yield Text(says, faults=faults)
