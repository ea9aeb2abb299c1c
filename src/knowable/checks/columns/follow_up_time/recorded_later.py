"""Under a survival target, finds the features that were recorded during the follow-up.

Strength is no sign here. What an honest prognostic factor cannot do is give the time itself, foresee
who is censored when, or make anyone safe for a while and no longer.

The thresholds are judgements: looser ones flag honest factors, and stricter ones miss noisy counts.
"""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from knowable.checks.columns.target_arithmetic.sums import linear_fits
from knowable.engines import Column
from knowable.findings import Name, Share, Text, Value
from knowable.stats.association import rank_correlation, ranks
from knowable.stats.follow_up import Trend, grows_in_proportion, immortal_time, trend
from knowable.stats.hazards import RiskSets
from knowable.stats.sample import Sample
from knowable.stats.survival import Survival
from knowable.stats.variables import Floats, Mask, Variable
from knowable.tables.column_names import Hint, names_follow_up, names_time
from knowable.tables.vocabulary import ILLNESS, WORDS, Strength

# Fewer rows than this can agree with the time by chance.
_FEWEST_ROWS = 20
# With this rank correlation, a column is the time in another form.
_SAME_ORDER = 0.97
# The time to another event is the follow-up time on the rows that had none. This share is enough.
_LEAST_EQUAL = 0.2
# Real tables hold a few slips: this share of the rows may break a rule.
_SLIPS = 0.02
# The difference of two columns gives the time with this correlation, or with the lower one where the
# two are close to each other and the later is never the smaller, as two ages in whole years are.
_DIFFERENCE, _ROUNDED_DIFFERENCE = 0.9, 0.4
# Only so many columns are tried in pairs and sums, since the cost grows with their square.
_MOST_PAIRED = 300
# Each date that the time may run from costs a pass over all columns, and the moment comes first.
_MOST_STARTS = 5
# In standard errors. Many columns are tried, so it is four, and less for one that its name picks out.
_SURE, _SURE_IF_NAMED = 4.0, 3.0
# The sizes of `Trend`, for the event and for censoring alike, from which a column knows the length of
# the follow-up. Honest ones that hasten both, as age and frailty do, get more room.
_GROWS, _GROWS_IF_NAMED, _SHRINKS = 0.6, 0.25, 1.1
# The groups of a column that are tried for immortal time: its commonest values, or so many cuts.
_MOST_GROUPS = 12


@dataclass(frozen=True)
class Recorded:
    variable: Variable
    sign: Text
    risk: Floats
    """The column as a ranking of the rows, for its score."""
    time: Column
    start: Variable | None
    """The column that, taken from this one, leaves the time."""


class RecordedLater:
    def __init__(
        self,
        sample: Sample,
        survival: Survival,
        time: Variable,
        hints: Mapping[Variable, Hint],
        spared: Collection[Variable],
        shown: Callable[[Variable, float], Value],
    ) -> None:
        """`spared` are named or sorted as known in time. `shown` gives a value as a finding may show it."""
        self._shown, self._time_name = shown, Name(time.name)
        self.survival, self.time, self.hints = survival, time, hints
        self.features = [feature for feature in sample.features if feature.varies]
        self.spared = {*spared, *(f for f in self.features if f.name in WORDS["entry"])}
        self._starts: dict[Variable, Variable] = {}
        self.happened = survival.event == 1
        self.left_early = survival.time < survival.time.max()
        """Where nearly all are followed to one fixed end, only the other rows can show much."""
        self.events = RiskSets(survival.time, self.happened)
        self.censorings = RiskSets(survival.time, self._censored())
        # The rows of one entity may all say the same, so together they count as one.
        self._per_unit = np.sqrt(sample.unit_count / len(sample))

    def find(self, origins: Sequence[Variable]) -> list[Recorded]:
        """`origins` are other columns from which the time may run, such as the moment."""
        by_arithmetic = dict(self._by_arithmetic(origins))
        found = {}
        for feature in self.features:
            sign = self._is_the_time(feature) or by_arithmetic.get(feature)
            if feature not in self.spared:
                sign = sign or self._lies_within(feature) or self._by_name(feature)
                sign = sign or self._grows(feature) or self._by_groups(feature)
            if sign:
                found[feature] = sign
        found = dict(self._flags_of(list(found))) | found
        time = self.time.column
        return [
            Recorded(f, found[f], self._risk(f), time, self._starts.get(f))
            for f in self.features
            if f in found
        ]

    def _censored(self) -> Mask:
        """Of competing causes and censoring, the latter is taken to be what comes latest."""
        codes, time = self.survival.variable.codes, self.survival.time
        others = np.unique(codes[~self.happened])
        latest = max(others, key=lambda code: np.quantile(time[codes == code], 0.75), default=-1)
        return np.asarray(codes == latest)

    def _is_the_time(self, feature: Variable) -> Text | None:
        if not feature.ordered:
            return None
        # Among the censored rows, the date of entry gives the time as well.
        of_events = (one.take(self.happened) for one in (feature, self.time))
        if abs(rank_correlation(*of_events)) >= _SAME_ORDER:
            return Text(
                "Where the event was seen, it rises or falls in step with {time}.",
                time=self._time_name,
            )
        values, time = feature.values[self.left_early], self.time.values[self.left_early]
        happened = self.happened[self.left_early]
        equal, filled = values == time, int(np.sum(~np.isnan(values)))
        shifted = values == np.roll(time, len(time) // 2)
        is_often = equal.sum() >= max(_FEWEST_ROWS, _LEAST_EQUAL * filled, 4 * shifted.sum())
        if not is_often or len(np.unique(values[equal])) < _FEWEST_ROWS / 2:
            return None
        # A term that was set in advance is the time of those who reached it, and is never less.
        at_events = np.sum(equal & happened) - 4 * np.sum(shifted & happened)
        if np.sum(values < time) < _FEWEST_ROWS / 2 and at_events < _FEWEST_ROWS / 2:
            return None
        share = Share(int(np.sum(feature.values == self.time.values)), len(feature.values))
        return Text("It equals {time} on {share} of the rows.", share=share, time=self._time_name)

    def _lies_within(self, feature: Variable) -> Text | None:
        """The time of something that can only be seen while the row is followed."""
        filled = ~feature.missing & self.left_early
        if feature.kind != "number" or min(filled.sum(), len(feature.levels)) < _FEWEST_ROWS:
            return None
        values, time = feature.values[filled], self.time.values[filled]
        any_time = np.sort(self.time.values[self.left_early])
        by_chance = np.searchsorted(any_time, values).sum() / len(any_time)
        is_within = np.sum(values > time) <= _SLIPS * by_chance
        # Anything small that protects is seldom above the time. A time comes close to it too.
        comes_close = np.mean(values >= 0.75 * time) >= 0.1
        if is_within and comes_close and by_chance >= max(_FEWEST_ROWS, 0.15 * len(values)):
            says = "It comes close to {time} and hardly ever exceeds it, like the time of an event on the way."
            return Text(says, time=self._time_name)
        return None

    def _by_arithmetic(self, origins: Sequence[Variable]) -> Iterator[tuple[Variable, Text]]:
        """The end of follow-up as a date or an age, from which its start can be taken."""
        rows = np.flatnonzero(self.happened)
        columns = [one for one in (*origins, *self.features) if one.ordered and len(one.levels) > 2]
        # A copy of the time would be all of any sum.
        columns = [one for one in columns[:_MOST_PAIRED] if not self._is_the_time(one)]
        if len(rows) < _FEWEST_ROWS or len(columns) < 2:
            return
        time = self.time.values
        for identity in linear_fits(
            time[rows], [one.take(rows) for one in columns], np.arange(len(rows)), "sum"
        ):
            at_fault = {term.column for term in identity.at_fault(())}
            says = identity.describe(Name(self.time.name))
            yield from (
                (one, says) for one in columns if one.column in at_fault and one not in self.spared
            )
        pairs = dict(_differences([one.values[rows] for one in columns], time[rows]))
        starts = [at for at, one in enumerate(columns) if one in origins or one.kind == "time"]
        for start in starts[:_MOST_STARTS]:
            for end, column in enumerate(columns):
                if _is_end_in_other_units(
                    column.values[rows], columns[start].values[rows], time[rows]
                ):
                    pairs.setdefault(end, start)
        for end, start in pairs.items():
            says = Text(
                "Less {start}, it gives {time}.",
                start=Name(columns[start].name),
                time=self._time_name,
            )
            self._starts[columns[end]] = columns[start]
            yield columns[end], says

    def _by_name(self, feature: Variable) -> Text | None:
        name, hint = feature.name, self.hints.get(feature)
        if name in WORDS["prognosis"]:
            return None
        is_telling = bool(hint and hint.strength is Strength.TELLING)
        is_an_end = name in WORDS["follow_up_end"] or (
            feature.kind == "time" and name in WORDS["end"]
        )
        # An age at the end rises with the follow-up and with the risk, which may cancel for the event.
        if (is_telling or is_an_end) and self._goes_with(feature, self.events, self.censorings):
            what = hint.suggests if hint and is_telling else "the end of the follow-up"
            return Text("Its name suggests {what}.", what=what)
        event = self.survival.variable.name
        is_endpoint = name in WORDS["endpoint"] or names_follow_up(name, event)
        is_of_the_illness = bool(hint and hint.says_late and name in ILLNESS)
        if (is_endpoint or is_of_the_illness) and self._goes_with(feature, self.events):
            return Text("Its name suggests another outcome of the same follow-up.")
        return None

    def _grows(self, feature: Variable) -> Text | None:
        """A count or a total that kept growing for as long as the row was followed."""
        if not feature.ordered:
            return None
        event, censoring = (
            self._trend(sets, ranks(feature.values)) for sets in (self.events, self.censorings)
        )
        is_named = feature.name in WORDS["accumulating"] or names_time(feature.name, "")
        sure = _SURE_IF_NAMED if is_named else _SURE
        if abs(event.z) < sure:
            return None
        least = _GROWS_IF_NAMED if is_named else _GROWS
        if event.z > 0:
            least = _SHRINKS
        foresees_censoring = censoring.z * np.sign(event.z) >= _SURE_IF_NAMED
        # The date of entry all but fixes the censoring, and goes with the event far less.
        is_alike = abs(event.size) >= abs(censoring.size) / 2
        if foresees_censoring and is_alike and min(abs(event.size), abs(censoring.size)) >= least:
            return Text(
                "It goes with the length of the follow-up even among the censored rows, which a "
                "prognostic factor does not."
            )
        if event.size > -_GROWS or (self._censoring_would_show and not foresees_censoring):
            return None
        filled = ~feature.missing & self.left_early
        if filled.sum() >= 2 * _FEWEST_ROWS and grows_in_proportion(
            feature.values[filled], self.time.values[filled]
        ):
            return Text(
                "It grows in proportion to {time}, as a running total does.", time=self._time_name
            )
        if is_named and not self._censoring_would_show:
            return Text(
                "It grows with {time}, and its name suggests a count or a total.",
                time=self._time_name,
            )
        return None

    def _by_groups(self, feature: Variable) -> Text | None:
        time, found = self.time.values, []
        for where, value, group in _groups(feature):
            if min(group.sum(), np.sum(~group)) < _FEWEST_ROWS / 2:
                continue
            outside = time[~group]
            is_cut = np.mean(outside >= time[group].min()) <= _SLIPS / 2
            if is_cut and self.happened[~group].sum() >= _FEWEST_ROWS / 2:
                says = "The rows where it {where} are just those with the longest {time}."
                return Text(says, where=self._where(feature, where, value), time=self._time_name)
            # Gaps are hardly ever so strong an honest sign, and a test's date may vary by weeks.
            if immortal := immortal_time(self.events, group, strict=value is not None):
                found.append((immortal, where, value))
        if found:
            immortal, where, value = max(found, key=lambda one: one[0].expected)
            says = (
                "The rows where it {where} have {observed:event} early on, where about {expected} are "
                "expected, and then have them at a usual rate. Either they had to last so long to get "
                "that value, or the other rows have an early risk of their own, as after surgery."
            )
            return Text(
                says,
                where=self._where(feature, where, value),
                observed=immortal.observed,
                expected=round(immortal.expected),
            )
        return self._empty_for_the_first(feature)

    def _where(self, feature: Variable, words: str, value: float | None) -> Text:
        return Text(words) if value is None else Text(words, value=self._shown(feature, value))

    def _empty_for_the_first(self, feature: Variable) -> Text | None:
        empty, time = feature.missing, self.time.values
        if min(empty.sum(), np.sum(~empty)) < _FEWEST_ROWS or self.happened[empty].mean() < 0.5:
            return None
        if np.quantile(time[empty], 1 - 2 * _SLIPS) >= np.quantile(time[~empty], 0.4):
            return None
        return Text("It is empty almost only on rows whose follow-up ended early.")

    def _flags_of(self, leaks: Sequence[Variable]) -> Iterator[tuple[Variable, Text]]:
        """Whether another event was seen, beside its time, which is then less than the follow-up."""
        flags = [f for f in self.features if len(f.levels) == 2 and f not in self.spared]
        for leak in leaks:
            sooner = leak.values < self.time.values
            if min(sooner.sum(), np.sum(leak.values == self.time.values)) < _FEWEST_ROWS:
                continue
            for flag in flags:
                marks = flag.codes == np.bincount(flag.codes[sooner]).argmax()
                if np.sum(marks != sooner) <= 0.1 * min(sooner.sum(), np.sum(~sooner)):
                    says = "It says whether {leak} is less than {time}."
                    yield flag, Text(says, leak=Name(leak.name), time=self._time_name)

    @cached_property
    def _censoring_would_show(self) -> bool:
        """Whether the censored rows are enough, and left at such different times, that a total differs among them."""
        times = self.time.values[self.censorings.event]
        return len(times) >= 2 * _FEWEST_ROWS and bool(
            np.quantile(times, 0.8) >= 2 * np.quantile(times, 0.2)
        )

    def _trend(self, risk_sets: RiskSets, values: Floats) -> Trend:
        found = trend(risk_sets, values)
        return replace(found, z=found.z * self._per_unit)

    def _goes_with(self, feature: Variable, *hazards: RiskSets) -> bool:
        """Whether it surely goes with any of these, as far as a telling name needs."""
        views = [ranks(feature.values)] if feature.ordered else []
        views += [group.astype(np.float64) for *_, group in _groups(feature)]
        trends = (self._trend(risk_sets, view) for risk_sets in hazards for view in views)
        return any(abs(found.z) >= _SURE_IF_NAMED for found in trends)

    def _risk(self, feature: Variable) -> Floats:
        """The better of its own order, and of the hazard ratio of each of its bins."""
        bins = feature.bins
        ratios = (np.bincount(bins, self.happened) + 1) / (
            np.bincount(bins, self.events.exposure) + 1
        )
        rankings = [ratios[bins]] if not feature.ordered or feature.missing.any() else []
        rankings += [sign * ranks(feature.values) for sign in (1, -1) if feature.ordered]
        return max(rankings, key=self.survival.concordance)


def _groups(feature: Variable) -> Iterator[tuple[str, float | None, Mask]]:
    """Sets of rows, each with words that complete "where it ...", and any value that they name."""
    if feature.missing.any():
        yield from (("is filled in", None, ~feature.missing), ("is empty", None, feature.missing))
    if feature.kind == "category":
        for level in feature.levels[:_MOST_GROUPS]:
            yield "is {value}", level, feature.values == level
            yield "is other than {value}", level, ~feature.missing & (feature.values != level)
    elif feature.ordered and len(feature.levels) > 1:
        cuts = np.arange(len(feature.levels) - 1)
        if len(feature.levels) > _MOST_GROUPS:
            # Any strong honest measure has a cut beyond which all rows go first. So amounts are
            # cut only beside a common value, such as none or the full course.
            counts = np.bincount(feature.codes)[: len(feature.levels)]
            is_common = counts >= counts.sum() / _MOST_GROUPS
            cuts = cuts[is_common[:-1] | is_common[1:]]
        for cut in feature.levels[cuts]:
            yield "is above {value}", cut, feature.values > cut
            yield "is at most {value}", cut, feature.values <= cut


def _is_end_in_other_units(end: Floats, start: Floats, time: Floats) -> bool:
    """Whether it rises with the start, and what is left follows the time, as the year of death does."""
    both = ~np.isnan(end) & ~np.isnan(start)
    columns = np.array([end[both], start[both], time[both]])
    if both.sum() < _FEWEST_ROWS or not np.ptp(columns, axis=1).all():
        return False
    (_, with_start, with_time), (_, _, between) = np.corrcoef(columns)[:2]
    # Of a column that is the start in another unit, nothing is left.
    unexplained = max((1 - with_start**2) * (1 - between**2), 1e-9)
    partial_correlation = (with_time - with_start * between) / np.sqrt(unexplained)
    return bool(partial_correlation >= _DIFFERENCE and with_start > with_time * between)


def _differences(columns: Sequence[Floats], time: Floats) -> Iterator[tuple[int, int]]:
    """The positions of each end, and of the start that leaves the time when taken from it."""
    matrix = np.column_stack(columns)
    filled = ~np.isnan(matrix)
    means = np.nansum(matrix, axis=0) / np.maximum(filled.sum(axis=0), 1)
    centred = np.where(filled, matrix - means, 0)
    # The sums of squares of each difference, on the rows that have both columns, shortlist the pairs.
    squares, with_time = (
        (centred**2).T @ filled,
        (centred * (time - time.mean())[:, None]).T @ filled,
    )
    spread = np.maximum(squares + squares.T - 2 * centred.T @ centred, 1e-9 * (squares + squares.T))
    of_time = (filled.T * (time - time.mean()) ** 2) @ filled
    rough = (with_time - with_time.T) / np.sqrt(np.maximum(spread * of_time, 1e-300))
    is_closer = spread < np.maximum(squares, squares.T)
    for end in range(len(columns)):
        scores = np.where(is_closer[end], rough[end], 0)
        start = int(scores.argmax())
        both = filled[:, end] & filled[:, start]
        if scores[start] < _ROUNDED_DIFFERENCE or both.sum() < _FEWEST_ROWS:
            continue
        later, earlier = matrix[both, end], matrix[both, start]
        if not (np.ptp(later - earlier) and np.ptp(earlier) and np.ptp(time[both])):
            continue
        correlation = np.corrcoef(later - earlier, time[both])[0, 1]
        # Rounding can put an early end a little before its start.
        is_in_order = np.mean(later - earlier < -np.std(later - earlier)) <= _SLIPS
        is_rounded = (
            np.ptp(later - earlier) <= 3
            and np.all((later - earlier) % 1 == 0)
            and np.ptp(earlier) >= 10
        )
        least = _ROUNDED_DIFFERENCE if is_rounded else _DIFFERENCE
        if is_in_order and correlation >= least and correlation * np.sqrt(both.sum()) >= _SURE:
            yield end, start
