"""Finds features made from a statistic of the entity's whole history, or of a whole calendar period.

Within a group, such a feature is constant, or rises or falls with its source. That shortlists the
pairs. Every form in `group_forms.py` is then tried on a few groups, and the best on all of them.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import pyarrow as pa

from knowable.engines import Column
from knowable.findings import Name, Text
from knowable.findings.repairs import Rebuilt
from knowable.stats.variables import Floats, Ints, Mask, Variable
from knowable.study.durations import DAY
from knowable.tables import Data
from knowable.tables.in_memory import moments, on_each_row, typed, unit_numbers
from knowable.tables.times import Scale

from .formula import FEWEST_ROWS, Formula, Mended, Reads, agrees, tolerance
from .group_forms import AGGREGATES, COUNT, RELATIVE, Form
from .groups import Groups, RunningSummary, Summary
from .matching import counts_evenly
from .ordering import load_rows, numeric_features, target_numbers, whole_column

# Forms are tried on whole groups with about this many rows in all, or on one group if that is more.
_ROWS_TRIED = 1500
# Pairs of rows of one group show which columns move together. Chance agrees on half of them.
_PAIRS = 400
_LEAST_AGREEMENT = 0.97
# Each feature is tried with this many sources, and this many of its forms go on to every row.
_SOURCES_TRIED = 6
_FORMS_CONFIRMED = 4
# Groups that lost rows afterwards, such as the first and the last month, no longer give their
# statistic. A near match may miss this share of the rows, or the lesser one if the statistic is a
# value of the source or a count, which an honest column can often equal.
_MOST_MISSED = 0.3
_MOST_MISSED_IF_COARSE = 0.05
_COARSE = ("maximum", "minimum", "median", "last value", "range", "count", "rank")
# At least this many rows must come before what they read, and so could not have known it.
_FEWEST_TELLING = 10
# A statistic with fewer values than this must be seen in many groups, for chance could give it in a few.
_FEWEST_VALUES = 3
_MANY_GROUPS = 20
# The days in a month, or its working days, are known in advance. Counts of rows are taken to be
# more than that only if they vary by over this share of their median.
_CALENDAR_VARIATION = 0.3


@dataclass(frozen=True, eq=False)
class _Grouping:
    groups: Groups
    rows: Text
    """Its words for a group, such as "all rows of the same month"."""
    is_period: bool


def find_aggregates(data: Data) -> list[Formula]:
    if not numeric_features(data):
        return []
    return [
        formula
        for grouping in _groupings(data)
        for formula in _AggregateSearch(data, grouping).formulas()
    ]


def _groupings(data: Data) -> Iterator[_Grouping]:
    """The ways of grouping rows in which groups span several moments, the finest periods first."""
    examples, rows = data.examples, np.arange(data.examples.count)
    times = moments(data) if examples.time_column else rows.astype(float)
    rows = rows[~np.isnan(times)]
    keys: list[tuple[Ints, Text, bool]] = []
    periods = dict(_periods(data, rows))
    if examples.entity:
        entities, entity = unit_numbers(data, "entity")[rows], Name(examples.entity.column.name)
        for name, period in periods.items():
            says = Text("all rows of the same {entity} and {name}", entity=entity, name=name)
            keys.append((entities * (period.max() + 1) + period, says, True))
        keys.insert(0, (entities, Text("all rows of the same {entity}", entity=entity), False))
    for name, period in periods.items():
        keys.append((period, Text("all rows of the same {name}", name=name), True))
    for key, says, is_period in keys:
        if len(rows) < FEWEST_ROWS or not 1 < len(np.unique(key)) <= len(rows) - _FEWEST_TELLING:
            continue
        groups = Groups(rows, key, times[rows])
        early = groups.moments < groups.reduce(np.maximum, groups.moments)
        if early.sum() >= _FEWEST_TELLING:
            yield _Grouping(groups, says, is_period)


def _periods(data: Data, rows: Ints) -> Iterator[tuple[str, Ints]]:
    """For each length of calendar period, the one in which each row lies, numbered from 0."""
    examples = data.examples
    if not (examples.time_column and len(rows)) or examples.moment.scale is not Scale.CALENDAR:
        return
    wall = on_each_row(data, examples.moment.wall)[rows]
    days = (wall // DAY).astype(np.intp)
    months = days.astype("datetime64[D]").astype("datetime64[M]").astype(np.intp)
    # 1 January 1970 was a Thursday.
    periods = {
        "hour": (wall // (DAY // 24)).astype(np.intp),
        "day": days,
        "week": (days + 3) // 7,
        "week from Sunday": (days + 4) // 7,
        "month": months,
        "quarter": months // 3,
        "year": months // 12,
    }
    for name, period in periods.items():
        yield name, period - period.min()


@dataclass
class _AggregateSearch:
    data: Data
    grouping: _Grouping

    @cached_property
    def trial(self) -> Groups:
        """A few whole groups with several moments, evenly spread over all."""
        groups = self.grouping.groups
        last = groups.starts + groups.sizes - 1
        usable = np.flatnonzero(groups.moments[groups.starts] < groups.moments[last])
        sizes = groups.sizes[usable]
        # The largest groups are slow to read, and one or two rows say little.
        usable = usable[sizes <= max(_ROWS_TRIED, np.median(sizes))]
        stride = int(groups.sizes[usable].sum() // _ROWS_TRIED) + 1
        chosen = usable[min(stride, len(usable)) // 2 :: stride]
        return groups.take(np.isin(groups.group, chosen))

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
        summaries = {source: Summary(trial, source.values) for source in sources}
        varying = [source for source in sources if np.any(summaries[source]["range"] > 0)]
        constant = [each for each in features if each not in varying and len(each.levels)]
        shortlists = self._matching_aggregates(constant, varying, summaries)
        for feature, source in self._moving_together(features, varying):
            computed = np.array([form.compute(summaries[source]) for form in RELATIVE])
            for share, index in _close(feature.values, tolerance(feature), computed):
                shortlists.setdefault(feature, []).append((share, source.column, RELATIVE[index]))
        for feature in features:
            likeliest = sorted(shortlists.get(feature, ()), key=lambda each: -each[0])
            tried = (
                self._confirm(feature.column, *each[1:]) for each in likeliest[:_FORMS_CONFIRMED]
            )
            if formulas := list(filter(None, tried)):
                yield min(formulas, key=lambda formula: formula.misses)
            elif feature in varying and _centred_at(summaries[feature], feature) is not None:
                yield from self._centred_in_place(feature.column)

    def _matching_aggregates(
        self,
        constant: Sequence[Variable],
        varying: Sequence[Variable],
        summaries: dict[Variable, Summary],
    ) -> dict[Variable, list[tuple[float, Column | None, Form]]]:
        """For each feature that is constant within groups, the aggregates that it mostly equals."""
        if not constant:
            return {}
        trial = self.trial
        # A few dozen groups tell one statistic from another.
        firsts = trial.starts[:: len(trial.starts) // 40 + 1]
        tried: list[tuple[Column | None, Form]] = [(None, COUNT)]
        computed = [trial.sizes[trial.group[firsts]] * 1.0]
        for source in varying:
            for form in AGGREGATES if source.missing.any() else AGGREGATES[:-1]:
                tried.append((source.column, form))
                computed.append(form.compute(summaries[source])[firsts])
        matrix, shortlists = np.array(computed), {}
        for feature in constant:
            observed = summaries[feature]["maximum"][firsts]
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
        values = np.array([source.values for source in varying])
        signs = np.nan_to_num(np.sign(values[:, ones] - values[:, others]))
        untied = np.abs(signs) @ np.abs(signs).T
        agreement = np.abs(signs @ signs.T) / np.maximum(untied, _FEWEST_TELLING)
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
        computed = form.compute(summary)
        comparable = ~np.isnan(computed) & ~feature.missing
        # Sums of many values, and spreads, lose more digits than one operation does.
        slack = 1e-9 * np.abs(np.nan_to_num(computed))
        same = agrees(feature, computed, comparable, slack)[0]
        telling = comparable & _reads_later_rows(summary, form, feature, slack)
        missed = np.sum(telling & ~same) / max(1, telling.sum())
        is_coarse = form.statistic in _COARSE or feature.whole
        most_missed = _MOST_MISSED_IF_COARSE if is_coarse else _MOST_MISSED
        misses = int(comparable.sum() - same.sum())
        if max(missed, misses / max(1, comparable.sum())) > most_missed:
            return None
        if same.sum() < FEWEST_ROWS or np.sum(telling & same) < _FEWEST_TELLING:
            return None
        if not self._is_distinctive(summary, form, feature, same):
            return None
        name = Name(source.name) if source else None
        says = Text(form.says, source=name, rows=self.grouping.rows)
        formula = Formula(column, says, self._reads, int(same.sum()), source, misses)
        from_target = source is not None and source == data.examples.target
        mend = partial(_up_to_the_moment, data, summary, form, source)
        return replace(formula, from_target=from_target, mend=mend)

    @property
    def _reads(self) -> Reads:
        return Reads.LATER_ROWS if self.grouping.is_period else Reads.WHOLE_ENTITY

    def _is_distinctive(self, summary: Summary, form: Form, feature: Variable, same: Mask) -> bool:
        """Whether the match is more than a calendar, a constant or a usual value would give."""
        groups, values = summary.groups, summary.values
        varied = same & (summary["range"] > 0)
        # Any statistic of a counter, such as the day of the month, is known in advance.
        moves = np.diff(values)[np.diff(groups.group) == 0]
        if self.grouping.is_period and form.statistic != "count" and counts_evenly(moves):
            return False
        if form.statistic == "rank":
            return True
        statistic = summary[form.statistic]
        of_groups = statistic[same][np.diff(groups.group[same], prepend=-1) != 0]
        counts = np.unique(of_groups, return_counts=True)[1]
        if form.statistic == "count":
            low, middle, high = np.quantile(of_groups, [0.1, 0.5, 0.9])
            is_calendar = self.grouping.is_period and high - low <= _CALENDAR_VARIATION * middle
            return len(counts) >= _FEWEST_VALUES and not is_calendar
        # A list price is the highest and the median price without being computed from them.
        is_usual = np.sum(varied & (values == statistic)) > 0.6 * varied.sum()
        if is_usual and form.statistic in ("maximum", "minimum", "median"):
            return False
        steps = np.ptp(of_groups) / np.median(tolerance(feature)[same])
        if form in AGGREGATES and not feature.whole and steps < _FEWEST_TELLING:
            return False
        if len(counts) >= _FEWEST_VALUES or (len(counts) > 1 and np.any(of_groups % 1)):
            return True
        return bool(counts.sum() >= _MANY_GROUPS and counts.sum() - counts.max() >= _FEWEST_VALUES)

    def _centred_in_place(self, column: Column) -> Iterator[Formula]:
        """Without its source, a centred or scaled value shows by the exact mean or sum of each group."""
        data, groups = self.data, self.grouping.groups
        feature = whole_column(data, column).take(groups.order)
        summary = Summary(groups, feature.values)
        found = _centred_at(summary, feature)
        # Waves of the calendar have a mean of 0 too, and the same peak in every period.
        peaks = np.unique(np.round(summary["maximum"][summary["range"] > 0], 6))
        if found is None or len(peaks) < min(_FEWEST_TELLING, max(3, len(groups.starts) / 2)):
            return
        # What is centred among the rows of each moment is so in every period too.
        if _centred_at(Summary(groups.same_moment, feature.values), feature, found) is not None:
            return
        form = next(each for each in RELATIVE if each.says == found)
        source = "a column that is no longer in the table"
        says = Text(
            form.says.replace("{source}", "x") + ", where x is {source}",
            source=source,
            rows=self.grouping.rows,
        )
        mend = partial(_up_to_the_moment, data, summary, form, None)
        yield Formula(column, says, self._reads, int(np.sum(~feature.missing)), mend=mend)


_SIGNATURES = {
    "{source} less its mean over {rows}": ("mean", 0),
    "{source} as a share of its mean over {rows}": ("mean", 1),
    "{source} as a share of its sum over {rows}": ("sum", 1),
    "{source} as a percentage of its sum over {rows}": ("sum", 100),
}


def _centred_at(summary: Summary, feature: Variable, only: str | None = None) -> str | None:
    """The words of the form whose mean or sum every group has, far more exactly than by sampling."""
    varied = summary["range"] > 0
    if feature.whole or varied.sum() < FEWEST_ROWS:
        return None
    count, rounding = summary["count"][varied], np.nanmedian(tolerance(feature)[varied])
    # Errors of rounding need not cancel: rounded values less one mean all have the same.
    slack = count * (rounding + 1e-9)
    if np.median(slack / np.sqrt(summary["squares"][varied])) > 0.1:
        return None
    for says, (statistic, value) in _SIGNATURES.items():
        total = value * count if statistic == "mean" else value
        if only in (None, says) and np.all(np.abs(summary["sum"][varied] - total) <= slack):
            return says
    return None


def _close(observed: Floats, slack: Floats, computed: Floats) -> list[tuple[float, int]]:
    """The rows of `computed` that give half of `observed` or more, each with the share that it gives."""
    same = np.abs(computed - observed) <= slack + 1e-8 * np.abs(observed)
    compared = np.sum(~np.isnan(computed) & ~np.isnan(observed), axis=1)
    shares = same.sum(axis=1) / np.maximum(compared, 1)
    return [(float(shares[index]), int(index)) for index in np.flatnonzero(shares >= 0.5)]


def _reads_later_rows(summary: Summary, form: Form, feature: Variable, slack: Floats) -> Mask:
    """The rows whose value the group's rows up to their moment would not give."""
    groups, values = summary.groups, summary.values
    if form.statistic == "rank":
        # A rank in the order of time, such as a visit's number, is a running count.
        running = RunningSummary(groups, values)["count"]
        has_later = running < summary["count"]
        return np.asarray(has_later & (feature.values != running) & ~_never_turns(summary))
    so_far = form.compute(RunningSummary(groups, values))
    differs = ~(np.abs(form.compute(summary) - so_far) <= tolerance(feature) + 1000 * slack)
    is_early = groups.last_of_moment < (groups.starts + groups.sizes - 1)[groups.group]
    if form.statistic in ("count", "sum"):
        return np.asarray(differs & is_early)
    return np.asarray(differs & is_early & (summary["range"] > 0))


def _never_turns(summary: Summary) -> Mask:
    """The rows of groups in which the column only rises or only falls, if the rank counts up with time."""
    steps = np.diff(summary.values, prepend=np.nan)
    steps[summary.groups.starts] = np.nan
    rises, falls = (
        summary.groups.reduce(np.add, moves.astype(float)) for moves in (steps > 0, steps < 0)
    )
    return np.asarray((rises == 0) | (falls == 0))


def _up_to_the_moment(data: Data, summary: Summary, form: Form, source: Column | None) -> Mended:
    """The same form, from the group's rows up to each row's moment."""
    if not data.examples.time_column:
        return Text("without a time, nothing says which of an entity's rows it may read")
    if source is not None and source == data.examples.target:
        return Text("it is made from the target")
    if form.statistic in ("rank", "median") or (source and typed(data, source).kind == "time"):
        return Text("it has no meaning before all of its rows are known")
    cells = np.full(data.examples.count, np.nan)
    cells[summary.groups.order] = form.compute(RunningSummary(summary.groups, summary.values))
    says = Text("computed in the same way, from the rows up to the moment")
    return Rebuilt(says, pa.array(cells, from_pandas=True), (source.name,) if source else ())
