"""A run, with all that follows from it and that several checks need."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from knowable.execution.watch.by_hand import Statistic, statistics_of_all_rows
from knowable.execution.watch.columns import Target, lineage, target_of
from knowable.execution.watch.evaluations import APART, Evaluation, evaluations_of
from knowable.execution.watch.events import Fit, Run
from knowable.execution.watch.lineage.cells import Mask
from knowable.execution.watch.lineage.rows import Rows
from knowable.execution.watch.reading.syntax import Syntax
from knowable.execution.watch.sites import Site
from knowable.findings import Location

if TYPE_CHECKING:
    from knowable.execution.watch.proof.comparing import Proof


@dataclass(eq=False, repr=False)
class Watched:
    run: Run
    proofs: list["Proof"] | None = None
    """None unless they were asked for."""
    _targets: dict[Fit, Target | None] = field(default_factory=dict)
    _statistics: dict[Evaluation, list[Statistic]] = field(default_factory=dict)

    @cached_property
    def syntax(self) -> Syntax:
        self.run.code.read_the_rest()
        return Syntax(self.run.code)

    @cached_property
    def evaluations(self) -> list[Evaluation]:
        return evaluations_of(self.run, self.syntax)

    @cached_property
    def tests(self) -> list[Evaluation]:
        """The evaluations on held-out rows whose scores stand as the run's result."""
        final = [one for one in self.evaluations if one.is_held_out and not one.is_validation]
        return [one for one in final if not one.is_search] or final

    @cached_property
    def last_turns(self) -> list[Evaluation]:
        """The last test of each loop, and each test that is in no loop, the latest first."""
        last = {one.group: one for one in self.tests}
        return sorted(last.values(), key=lambda one: -one.order)

    @cached_property
    def distinct_tests(self) -> list[Evaluation]:
        """Of `last_turns`, just one for each table and split."""
        distinct: dict[object, Evaluation] = {}
        for one in self.last_turns:
            distinct.setdefault((one.held_out.ids.tobytes(), one.fit.table.cells.digest), one)
        return list(distinct.values())

    def turns(self, evaluation: Evaluation) -> list[Evaluation]:
        """The folds or windows of the loop that `evaluation` is the last of."""
        if evaluation.loop:
            return [one for one in self.evaluations if one.loop is evaluation.loop]
        alike = (
            one
            for one in self.tests
            if one.group == evaluation.group and one.fit.name == evaluation.fit.name
        )
        by_rows = {
            one.held_out.ids.tobytes(): one for one in alike if one.order <= evaluation.order
        }
        return list(by_rows.values()) or [evaluation]

    def location(self, site: Site) -> Location:
        return self.run.code.location(site)

    def target(self, fit: Fit) -> Target | None:
        if fit not in self._targets:
            source = self.run.source_of(fit.table.rows)
            self._targets[fit] = target_of(fit, source, self.run.sources) if source else None
        return self._targets[fit]

    def statistics(self, evaluation: Evaluation) -> list[Statistic]:
        if evaluation not in self._statistics:
            source, found = self.run.source_of(evaluation.held_out), []
            if source and source.is_loaded:
                found = statistics_of_all_rows(evaluation, source, self.target(evaluation.fit))
            self._statistics[evaluation] = found
        return self._statistics[evaluation]

    def steps_that_saw(self, evaluation: Evaluation) -> Iterator[tuple[Fit, Mask]]:
        """The steps behind an evaluation that learned from its held-out rows, and from which."""
        for step in (*evaluation.upstream, *self._filters(evaluation)):
            if not step.learns or step.kind == "sampler":
                continue
            # A row that is in training too was seen by right, and is another check's matter.
            saw = evaluation.held_out.among(step.rows) & ~evaluation.shared
            is_exact = evaluation.held_out.exact and step.rows.exact
            if saw.any() and (is_exact or saw.mean() > APART):
                yield step, saw

    @cached_property
    def _detectors(self) -> list[Fit]:
        return [fit for fit in self.run.fits if fit.outliers is not None]

    def _filters(self, evaluation: Evaluation) -> Iterator[Fit]:
        """The detectors whose outliers are on neither side, though nearly all their other rows are."""
        for fit in self._detectors:
            assert fit.outliers is not None and fit.inliers is not None
            used = np.concatenate([evaluation.training.ids, evaluation.held_out.ids])
            is_dropped = len(fit.outliers) >= 3 and not np.isin(fit.outliers, used).any()
            if is_dropped and np.isin(fit.inliers, used).mean() > 0.7:
                yield fit

    def is_training_score(self, evaluation: Evaluation) -> bool:
        """Whether it scores the training rows on purpose, alone or with the rest, and so is no split."""
        if evaluation.loop:
            return False
        own = (one for one in self.evaluations if one.fit is evaluation.fit and one.prediction)
        return bool(
            evaluation.seen.all()
            or (evaluation.seen.any() and any(not one.seen.any() for one in own))
        )

    def copies(self, evaluation: Evaluation) -> Mask:
        """The held-out rows that are in training because the code copied rows before it split them."""
        if not evaluation.seen.any() or self.is_training_score(evaluation):
            return np.zeros(len(evaluation.held_out), bool)
        tables = (*lineage(evaluation.table), *lineage(evaluation.fit.table))
        has_copies = any(table.rows.has_copies for table in tables)
        return evaluation.seen & has_copies

    def is_invented(self, rows: Rows, sampler: Fit | None = None) -> Mask:
        """Which of `rows` a sampler made up."""
        invented = np.zeros(len(rows), bool)
        for fit in [sampler] if sampler else self.samplers:
            assert fit.output
            was_given = np.isin(rows.ids, fit.table.rows.ids)
            invented |= np.isin(rows.ids, fit.output.rows.ids) & ~was_given
        return invented

    @cached_property
    def samplers(self) -> list[Fit]:
        return [fit for fit in self.run.fits if fit.output]

    def untraced(self, rows: Rows) -> Mask:
        """Which of `rows` cannot be tied to what the script loaded or fitted before."""
        loaded = [source for source in self.run.sources if source.is_loaded]
        lengths = {len(source.table) for source in loaded}
        known = self.is_invented(rows)
        for source in self.run.sources:
            # A frame of another length is an aggregate, which has rows of its own.
            is_aggregate = source.table.cells.names and len(source.table) not in lengths
            if source.is_loaded or is_aggregate or not loaded:
                known |= source.positions(rows) >= 0
        if not loaded and not any(fit.kind != "model" and fit.learns for fit in self.run.fits):
            known[:] = True
        return ~known
