"""Finds features made from a statistic of the entity's whole history, or of a whole calendar period.

Within a group, such a feature is constant, or rises or falls with its source. That shortlists the
pairs. Every form in `group_forms.py` is then tried on a few groups, and the best on all of them.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import islice

import numpy as np
import pyarrow as pa

from knowable.engines import Column
from knowable.findings import Name, Text
from knowable.findings.repairs import Rebuilt
from knowable.stats.variables import Floats, Ints, Variable
from knowable.tables import Data
from knowable.tables.in_memory import typed, unit_numbers
from knowable.tables.row_times import moments

from .formula import (
    FEWEST_ROWS,
    LOST_SOURCE,
    MADE_FROM_TARGET,
    NEEDS_A_TIME,
    NEEDS_ALL_ROWS,
    Formula,
    Mended,
    Reads,
    tolerance,
)
from .group_forms import AGGREGATES, COUNT, RELATIVE, Form
from .group_matching import FEWEST_TELLING, GroupMatch, reordered
from .groups import Groups, RunningSummary, Summary
from .ordering import (
    Panel,
    calendar_periods,
    entity_names,
    load_rows,
    numeric_features,
    target_numbers,
    whole_column,
)
from .schedules import PLAN_DOUBT, may_be_planned

# Forms are tried on whole groups with about this many rows in all, or on one group if that is more.
_ROWS_TRIED = 1500
# Pairs of rows of one group show which columns move together. Chance agrees on half of them.
_PAIRS = 400
_LEAST_AGREEMENT = 0.97
# With fewer groups, one group's values may all lie beyond another's.
_GROUPS_FOR_ORDER = 4
# Groups of more rows than this are tried one at a time.
_LARGE_GROUP = 5000
# Each feature is tried with this many sources, and its best forms go on to every row.
_SOURCES_TRIED = 6
_FORMS_SHORTLISTED = 12
_FORMS_CONFIRMED = 3
# Waves of the calendar peak alike in every period. A centred quantity has up to this many peaks.
_FEWEST_PEAKS = 10
# Rounding may move a group's sum by at most this share of what sampling would, or any sum might fit.
_MOST_SLACK = 0.1


@dataclass(frozen=True, eq=False)
class Grouping:
    groups: Groups
    rows: Text
    """Its words for a group, such as "all rows of the same month"."""
    is_period: bool
    reads: Reads
    entities: Groups | None = None
    """The same rows in the same order by entity, if each group is a part of one."""

    @property
    def numberings(self) -> list[Ints]:
        """Each row's number in order of time, within its group and within its entity."""
        return [groups.numbers for groups in (self.groups, self.entities) if groups]


def find_aggregates(data: Data) -> list[Formula]:
    if not numeric_features(data):
        return []
    return [
        formula
        for grouping in groupings(data)
        for formula in _AggregateSearch(data, grouping).formulas()
    ]


def groupings(data: Data) -> Iterator[Grouping]:
    """The ways of grouping rows in which groups span several moments, the finest periods first."""
    examples = data.examples
    # Without a time, every other row of an entity counts as one that may not be read.
    times = moments(data) if examples.time_column else np.arange(examples.count, dtype=float)
    periods = calendar_periods(data)
    dated = np.argsort(times, kind="stable")[: np.sum(~np.isnan(times))]

    def grouped(
        rows: Ints, keys: Ints, says: Text, is_period: bool, whole: Groups | None = None
    ) -> Iterator[Grouping]:
        groups = Groups(rows, keys, times[rows])
        early = groups.moments < groups.moments[groups.ends][groups.group]
        if len(groups.starts) > 1 and early.sum() >= FEWEST_TELLING:
            # Whether a declared entity's rows leak depends on the split. See `finding.py`.
            is_declared = not (is_period or isinstance(data, Panel))
            reads = Reads.WHOLE_ENTITY if is_declared else Reads.LATER_ROWS
            yield Grouping(groups, says, is_period, reads, whole)

    if len(dated) < FEWEST_ROWS:
        return
    if examples.entity or isinstance(data, Panel):
        entities = data.entities if isinstance(data, Panel) else unit_numbers(data, "entity")
        entity = entity_names(data)
        rows = dated[np.argsort(entities[dated], kind="stable")]
        says = Text("all rows of the same {entity}", entity=entity)
        yield from grouped(rows, entities[rows], says, False)
        opens = np.diff(entities[rows], prepend=-1) != 0
        whole = Groups(rows, entities[rows], times[rows])
        for name, period in periods.items():
            keys = np.cumsum(opens | (np.diff(period[rows], prepend=0) != 0))
            says = Text("all rows of the same {entity} and {name}", entity=entity, name=name)
            # Where each entity lies within one period, the groups are the entities again.
            if keys[-1] > opens.sum():
                yield from grouped(rows, keys, says, True, whole)
    # Periods alone are the same whatever the series are, and are searched once.
    if isinstance(data, Panel):
        return
    for name, period in periods.items():
        keys = np.cumsum(np.diff(period[dated], prepend=0) != 0)
        yield from grouped(dated, keys, Text("all rows of the same {name}", name=name), True)


def trial_groups(groups: Groups) -> Groups:
    """A few whole groups with several moments, evenly spread over all."""
    usable = np.flatnonzero(groups.moments[groups.starts] < groups.moments[groups.ends])
    sizes = groups.sizes[usable]
    # The largest groups are slow to read, and one or two rows say little.
    usable = usable[sizes <= max(_ROWS_TRIED, np.median(sizes))]
    stride = int(groups.sizes[usable].sum() // _ROWS_TRIED) + 1
    if np.median(sizes) <= _LARGE_GROUP:
        stride = min(stride, max(1, len(usable) // _GROUPS_FOR_ORDER))
    chosen = usable[min(stride, len(usable)) // 2 :: stride]
    return groups.take(np.isin(groups.group, chosen))


@dataclass
class _AggregateSearch:
    data: Data
    grouping: Grouping

    @cached_property
    def trial(self) -> Groups:
        return trial_groups(self.grouping.groups)

    def _summary(self, source: Variable) -> Summary:
        """It is not kept, since a single year of a large table has many rows in every column."""
        return Summary(self.trial, source.values)

    def formulas(self) -> Iterator[Formula]:
        data, trial = self.data, self.trial
        features = load_rows(data, numeric_features(data), trial.order)
        sources = list(features)
        if target := target_numbers(data):
            sources.append(target.take(trial.order))
        # The end of a period is known in advance, and an entity's last moment is not.
        time = data.examples.time_column
        if time and not self.grouping.is_period and typed(data, time).kind != "text":
            sources += load_rows(data, [time], trial.order)
        varying = [source for source in sources if np.any(self._summary(source)["range"] > 0)]
        # A lone 0 or 1 is the least or the greatest value of any flag, and so shows nothing.
        constant = [
            each
            for each in features
            if each not in varying and each.levels.tolist() not in ([], [0], [1])
        ]
        shortlists = self._matching_aggregates(constant, varying)
        for feature, source in self._moving_together(features, varying):
            # Within groups and across them, a copy or a logarithm keeps the order of its source.
            if len(trial.starts) >= _GROUPS_FOR_ORDER and not reordered(
                feature.values, source.values
            ):
                continue
            summary = self._summary(source)
            computed = np.array([form.compute(summary) for form in RELATIVE])
            for share, index in _close(feature.values, tolerance(feature), computed):
                shortlists.setdefault(feature, []).append((share, source, RELATIVE[index]))
        ones = Summary(trial, np.ones(len(trial.order)))
        for feature in features:
            likeliest = sorted(shortlists.get(feature, ()), key=lambda each: -each[0])
            promising = (
                (source, form)
                for _, source, form in likeliest[:_FORMS_SHORTLISTED]
                if GroupMatch(self._summary(source) if source else ones, form, feature).is_promising
            )
            tried = (
                self._confirm(feature.column, source.column if source else None, form)
                for source, form in islice(promising, _FORMS_CONFIRMED)
            )
            if formulas := list(filter(None, tried)):
                yield min(formulas, key=lambda formula: formula.misses)
            elif feature in varying and _centred_at(self._summary(feature), feature) is not None:
                yield from self._centred_in_place(feature.column)

    def _matching_aggregates(
        self, constant: Sequence[Variable], varying: Sequence[Variable]
    ) -> dict[Variable, list[tuple[float, Variable | None, Form]]]:
        """For each feature that is constant within groups, the aggregates that it mostly equals."""
        if not constant:
            return {}
        trial = self.trial
        # A few dozen groups tell one statistic from another.
        firsts = trial.starts[:: len(trial.starts) // 40 + 1]
        tried: list[tuple[Variable | None, Form]] = [(None, COUNT)]
        computed = [trial.sizes[trial.group[firsts]] * 1.0]
        for source in varying:
            summary = self._summary(source)
            for form in AGGREGATES if source.missing.any() else AGGREGATES[:-1]:
                tried.append((source, form))
                computed.append(form.compute(summary)[firsts])
        matrix, shortlists = np.array(computed), {}
        for feature in constant:
            observed = self._summary(feature)["maximum"][firsts]
            slack = np.nan_to_num(tolerance(feature)[firsts])
            if close := _close(observed, slack, matrix):
                shortlists[feature] = [(share, *tried[index]) for share, index in close]
        return shortlists

    def _moving_together(
        self, features: Sequence[Variable], varying: Sequence[Variable]
    ) -> Iterator[tuple[Variable, Variable]]:
        """Each feature with the sources that put the rows of a group in the same order, or its reverse."""
        if not varying:
            return
        trial, rng = self.trial, np.random.default_rng(0)
        ones = rng.integers(len(trial.order), size=_PAIRS)
        group = trial.group[ones]
        others = trial.starts[group] + rng.integers(trial.sizes[group])
        differences = [source.values[ones] - source.values[others] for source in varying]
        signs = np.nan_to_num(np.sign(differences))
        untied = np.abs(signs) @ np.abs(signs).T
        agreement = np.abs(signs @ signs.T) / np.maximum(untied, FEWEST_TELLING)
        np.fill_diagonal(agreement, 0)
        for index, feature in enumerate(varying):
            if feature in features:
                together = np.flatnonzero(agreement[index] >= _LEAST_AGREEMENT)
                # A source that was not itself scaled is likelier to come first, or to be the target.
                for source in dict.fromkeys([*together[:_SOURCES_TRIED], *together[-2:]]):
                    yield feature, varying[source]

    def _confirm(self, column: Column, source: Column | None, form: Form) -> Formula | None:
        """The form on every row, if it needs rows that come later."""
        data, groups = self.data, self.grouping.groups
        feature = whole_column(data, column).take(groups.order)
        values = np.ones(len(groups.order))
        if source:
            values = whole_column(data, source).values[groups.order]
        summary = Summary(groups, values)
        match = GroupMatch(summary, form, feature)
        if not match.is_evidence(is_period=self.grouping.is_period):
            return None
        if any(map(match.is_given_by, self.grouping.numberings)):
            return None
        same, misses = match.same, match.misses
        name = Name(source.name) if source else None
        says = Text(form.says, source=name, rows=self.grouping.rows)
        formula = Formula(column, says, self.grouping.reads, int(same.sum()), source, misses)
        from_target = source is not None and source == data.examples.target
        mend = partial(_up_to_the_moment, data, summary, form, source)
        formula = replace(formula, from_target=from_target, mend=mend)
        if from_target or not may_be_planned(column.name, form, summary):
            return formula
        return replace(formula, doubt=PLAN_DOUBT, may_be_planned=True)

    def _centred_in_place(self, column: Column) -> Iterator[Formula]:
        """Without its source, a centred or scaled value shows by the exact mean or sum of each group."""
        data, groups = self.data, self.grouping.groups
        feature = whole_column(data, column).take(groups.order)
        summary = Summary(groups, feature.values)
        found = _centred_at(summary, feature)
        # Waves of the calendar have a mean of 0 too, and the same peak in every period.
        peaks = np.unique(np.round(summary["maximum"][summary["range"] > 0], 6))
        if found is None or len(peaks) < min(_FEWEST_PEAKS, max(3, len(groups.starts) / 2)):
            return
        # What is centred among the rows of each moment is so in every period too. It is then 0 or 1
        # on each row that has a moment to itself.
        if np.mean(np.isin(feature.values[~feature.missing], (0, 1))) > 0.5:
            return
        if _centred_at(Summary(groups.same_moment, feature.values), feature, found) is not None:
            return
        form = next(each for each in RELATIVE if each.says == found)
        says = Text(
            form.says.replace("{source}", "x") + ", where x is {source}",
            source=LOST_SOURCE,
            rows=self.grouping.rows,
        )
        mend = partial(_up_to_the_moment, data, summary, form, None)
        yield Formula(column, says, self.grouping.reads, int(np.sum(~feature.missing)), mend=mend)


_SIGNATURES = {
    "{source} less its mean over {rows}": ("mean", 0),
    "{source} as a share of its mean over {rows}": ("mean", 1),
    "{source} as a share of its sum over {rows}": ("sum", 1),
    "{source} as a percentage of its sum over {rows}": ("sum", 100),
}


def _centred_at(summary: Summary, feature: Variable, only: str | None = None) -> str | None:
    """The words of the form whose mean or sum every group has, far more exactly than by sampling."""
    varied = summary["range"] > 0
    if varied.sum() < FEWEST_ROWS:
        return None
    count, most_slack = summary["count"][varied], _MOST_SLACK * np.sqrt(summary["squares"][varied])
    for says, (statistic, value) in _SIGNATURES.items():
        total = value * count if statistic == "mean" else value
        off_by = np.abs(summary["sum"][varied] - total)
        if only not in (None, says) or np.mean(off_by > most_slack) > 0.5:
            continue
        # Few columns come this far, and only those have their values and rounding looked into.
        if feature.whole:
            return None
        # Errors of rounding need not cancel: rounded values less one mean all have the same.
        slack = count * (np.nanmedian(tolerance(feature)[varied]) + 1e-9)
        if np.mean(slack > most_slack) <= 0.5 and np.all(off_by <= slack):
            return says
    return None


def _close(observed: Floats, slack: Floats, computed: Floats) -> list[tuple[float, int]]:
    """The rows of `computed` that give half of `observed` or more, each with the share that it gives."""
    same = np.abs(computed - observed) <= slack + 1e-8 * np.abs(observed)
    known = ~np.isnan(observed)
    values, counts = np.unique(observed[known], return_counts=True)
    if len(values) > 1 and 2 * counts.max() > known.sum():
        # Many a form gives the value that most rows have, such as 0, so the others decide.
        known &= observed != values[counts.argmax()]
    shares = np.sum(same & known, axis=1) / np.maximum(
        np.sum(~np.isnan(computed) & known, axis=1), 1
    )
    return [(float(shares[index]), int(index)) for index in np.flatnonzero(shares >= 0.5)]


def _up_to_the_moment(data: Data, summary: Summary, form: Form, source: Column | None) -> Mended:
    """The same form, from the group's rows up to each row's moment."""
    if not data.examples.time_column:
        return NEEDS_A_TIME
    if source is not None and source == data.examples.target:
        return MADE_FROM_TARGET
    if form.statistic in ("rank", "median") or (source and typed(data, source).kind == "time"):
        return NEEDS_ALL_ROWS
    cells = np.full(data.examples.count, np.nan)
    cells[summary.groups.order] = form.compute(RunningSummary(summary.groups, summary.values))
    says = Text("computed in the same way, from the rows up to the moment")
    return Rebuilt(says, pa.array(cells, from_pandas=True), (source.name,) if source else ())
