"""Runs the screens' searches on one sample, in an order in which no leak can hide behind another.

`_screen.py` gives the order. Each search runs when its result is first asked for.
"""

from dataclasses import replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from knowable.checks.columns._screen import cell_value
from knowable.checks.columns.dominant_column.search import Dominant, Names, find_dominant
from knowable.checks.columns.follow_up_time.recorded_later import Recorded, RecordedLater
from knowable.checks.columns.follow_up_time.search import FollowUp, find_follow_up
from knowable.checks.columns.future_derived.formula import Reads
from knowable.checks.columns.future_derived.search import find_formulas
from knowable.checks.columns.late_date import late_dates
from knowable.checks.columns.pure_value.search import PureValue, find_pure_values
from knowable.checks.columns.pure_value.survival import is_a_matter_of_time
from knowable.checks.columns.related_column.kinship import Kinship
from knowable.checks.columns.related_column.search import Relative, find_relatives
from knowable.checks.columns.target_arithmetic.search import IdentitiesAtFault, find_identities
from knowable.checks.columns.target_copy.search import find_target_copies
from knowable.checks.columns.telling_identifier.search import find_telling_identifiers
from knowable.checks.columns.telling_nulls.search import find_telling_nulls
from knowable.checks.timing.late_feature import reproduced_in_time
from knowable.checks.wording import named
from knowable.engines import Column
from knowable.findings import Extras, Text
from knowable.stats.cross_validation import CrossValidator, Fit, others
from knowable.stats.survival import Survival
from knowable.stats.variables import Mask, Variable
from knowable.tables import Data
from knowable.tables.column_availability import known_late
from knowable.tables.column_names import hint, names_earlier
from knowable.tables.data import once
from knowable.tables.elements import Element, opened_features, whole
from knowable.tables.in_memory import load, typed, whole_target
from knowable.tables.samples import draw
from knowable.tables.single_targets import single_labels, single_targets
from knowable.tables.usable_rows import usable_rows
from knowable.tables.vocabulary import WORDS, Strength

# The screens fit many models, so they work on a sample. On this many rows, a value that only one
# row in a thousand has still reaches the 20 rows that `pure-value` needs.
_MOST_ROWS = 20_000
# Above 200 features the sample shrinks, so that time and memory stay level.
_MOST_CELLS = 4_000_000
# However wide the table, each of the three folds is scored on about a thousand rows.
_FEWEST_ROWS = 3000
# The report asks about this many unsorted columns, which is few enough to get an answer.
_COLUMNS_TO_ASK_ABOUT = 3
# A column with this skill alone leaves less than a third of the variance to all the others.
_DECISIVE_SKILL = 0.7
# The screens' folds and trees are always drawn with this seed, so that the same rows give the same verdict.
_FIXED_SEED = 0
# A time with up to this many values, each about as common as the next, is a schedule of visits.
_MOST_VISITS = 30
# With fewer censored rows than this, three folds cannot each hold some.
_FEWEST_CENSORED = 5
# A column tells only of censoring if it has this much skill for whether the event was seen, and less
# than this share of that for the hazard. A prognostic factor keeps about all of it.
_LEAST_SKILL_BY_CENSORING, _MOST_LEFT_FOR_THE_HAZARD = 0.03, 0.25


class ColumnScreens:
    """The sample that the screens share, and what each search finds in it."""

    def __init__(self, data: Data, eligible: Mask, original: Data) -> None:
        """`data` has a single target. `original` is the same, unless that is part of a survival target."""
        self.data, self.original = data, original
        columns = opened_features(data).features
        affordable = _MOST_CELLS // max(1, len(columns))
        most_rows = int(np.clip(affordable, _FEWEST_ROWS, _MOST_ROWS))
        sample = draw(data, eligible, most_rows, favour_rare=True, columns=columns)
        self.sample = replace(sample, seed=_FIXED_SEED)
        self.validator = CrossValidator(self.sample)
        self._eligible_count = int(eligible.sum())
        names = [feature.name for feature in self.sample.features]
        target = self.sample.target.variable.name
        self.hints = {
            feature: name_hint
            for feature in self.sample.features
            if (name_hint := hint(feature.name, target, names, dated=feature.kind == "time"))
            and not _is_schedule(feature)
        }
        """What a feature's name suggests, for those whose names suggest a leak."""
        earlier = {f for f in self.sample.features if names_earlier(f.name, target, names)}
        self._names = Names(self.hints, earlier)
        bins = data.examples.bins
        self.known_in_time = {
            feature
            for feature in self.sample.features
            if (spec := bins.get(whole(feature.column))) and spec.is_known_in_time
        }
        """The features that a person has sorted so."""
        # Against a person's word, even a telling name needs the score to rest on it.
        for feature in self.known_in_time & self.hints.keys():
            strength = min(self.hints[feature].strength, Strength.STRONG)
            self.hints[feature] = replace(self.hints[feature], strength=strength)

    @cached_property
    def identifiers(self) -> dict[Variable, Fit]:
        found = find_telling_identifiers(self.data, self.validator)
        return {key: fit for key, fit in found.items() if not self.tells_only_of_censoring(key)}

    @cached_property
    def identities(self) -> IdentitiesAtFault:
        features = others(self.validator.features, self.target_lags, self.identifiers)
        found = find_identities(self.validator, features, self.hints, self.target_lags)
        return [(identity, others(late, self._starts) or late) for identity, late in found]

    @cached_property
    def _starts(self) -> set[Variable]:
        """The features from which the follow-up runs, such as the date of entry."""
        return {found.start for found in self.recorded_later if found.start}

    @cached_property
    def telling_nulls(self) -> list[Variable]:
        found = find_telling_nulls(self.validator)
        return [feature for feature in found if not self.tells_only_of_censoring(feature)]

    @cached_property
    def survival(self) -> Survival | None:
        """The survival target on the sample's rows, if the study has one."""
        target = whole_target(self.original)
        if not isinstance(target, Survival):
            return None
        sampled = target.take(self.sample.rows)
        return Survival.of(sampled.time, sampled.event, sampled.variable)

    @cached_property
    def recorded_later(self) -> list[Recorded]:
        if not self.survival:
            return []
        examples, rows = self.original.examples, self.sample.rows
        assert examples.follow_up
        (time,) = load(self.data, [examples.follow_up], rows)
        moments = [
            column
            for column in [examples.time_column]
            if column and column not in examples.features
        ]
        spared = {*self._names.earlier, *self.known_in_time}
        shown = partial(cell_value, self.data)
        search = RecordedLater(self.sample, self.survival, time, self.hints, spared, shown)
        return search.find(load(self.data, moments, rows))

    def tells_only_of_censoring(self, variable: Variable) -> bool:
        """Whether it predicts the event only through how long rows were followed, as the year of entry does."""
        if not self.survival or not self.sample.target.is_binary:
            return False
        of_event, of_hazard = (
            max(validator.alone(variable).skill, validator.look_up(variable.codes).skill)
            for validator in (self.validator, self.of_outcome)
        )
        return (
            of_event > _LEAST_SKILL_BY_CENSORING
            and of_hazard < _MOST_LEFT_FOR_THE_HAZARD * of_event
        )

    @cached_property
    def of_outcome(self) -> CrossValidator:
        """Like `validator`, but of a survival target's hazard, and not just of its event."""
        return (
            CrossValidator(self.sample.predicting(self.survival))
            if self.survival
            else self.validator
        )

    @cached_property
    def follow_up(self) -> list[FollowUp]:
        if self.survival:
            return []
        features = others(self.validator.features, self._names.earlier, self.known_in_time)
        order, target = self._column_order, self.sample.target.variable.name
        beside = order[max(0, order.index(target) - 1) : order.index(target) + 2]
        return find_follow_up(self.validator, features, beside)

    @cached_property
    def pure_values(self) -> list[PureValue]:
        dominant = find_dominant(self.validator, self._plain_leaks, self._names, self._fair)
        leaks = self._plain_leaks | {column.variable for column in dominant if column.is_suspect}
        found = find_pure_values(self.validator, leaks)
        if not (self.survival and self.sample.target.is_binary):
            return found
        return [pure for pure in found if not is_a_matter_of_time(pure, self.survival, self.hints)]

    @cached_property
    def dominant(self) -> list[Dominant]:
        leaks = self._plain_leaks | {pure.variable for pure in self.pure_values}
        return find_dominant(self.validator, leaks, self._names, self._fair)

    @cached_property
    def relatives(self) -> list[Relative]:
        # A telling identifier and a formula that reads ahead say nothing of when the rest was written.
        formulas = {formula.column for formula in find_formulas(self.data)}
        waived = {waiver.column for waiver in self.data.study.waive}
        # The elements of a vector share a name and a place, whatever they hold.
        features = [one for one in self.validator.features if not isinstance(one.column, Element)]
        late = [
            feature
            for feature in others(features, self.identifiers, self.known_in_time)
            if feature in self._own_leaks
            and feature.name not in waived
            and feature.column not in formulas
            and not known_late(self.data, feature.column)
        ]
        other_parts = {term for identity, _ in self.identities for term in identity.terms}
        spared = (self._names.earlier, self.known_in_time, self._fair, other_parts, self._starts)
        candidates = others(features, self._own_leaks, *spared)
        reproduced = reproduced_in_time(self.data) if late else set()
        candidates = [feature for feature in candidates if feature.column not in reproduced]
        kinship = Kinship(self.validator, self.hints, self._column_order)
        return find_relatives(kinship, late, candidates)

    @cached_property
    def flagged(self) -> set[Variable]:
        """Every column that is declared, proved or suspected to leak."""
        return self._own_leaks | {relative.variable for relative in self.relatives}

    @property
    def decisive(self) -> set[Variable]:
        """The flagged columns beside which a model needs little else."""
        alone = self.validator.alone
        strong = {feature for feature in self.flagged if alone(feature).skill >= _DECISIVE_SKILL}
        return self._plain_leaks | strong

    @cached_property
    def extras(self) -> Extras:
        """Notes on the sample, and the unsorted columns that are most worth asking about."""
        bins, features = self.data.examples.bins, self.validator.features
        decided = {
            column for column, sorted_as in bins.items() if sorted_as.confirmed_bin != "unsure"
        }
        first = self.flagged | {column.variable for column in self.dominant}
        ranked = [feature for feature in features if feature in first]
        if any(whole(feature.column) not in decided for feature in features):
            # Beside a perfect leak a model leans on nothing else, so the rest are ranked without it.
            ranked += self.validator.by_permutation_importance(others(features, first))
        columns = dict.fromkeys(whole(feature.column) for feature in ranked)
        unsorted = [column.name for column in columns if column not in decided]
        return Extras(self._notes(), tuple(unsorted[:_COLUMNS_TO_ASK_ABOUT]))

    @cached_property
    def _column_order(self) -> tuple[str, ...]:
        return tuple(column.name for column in self.data.examples.table.columns)

    @cached_property
    def _own_leaks(self) -> set[Variable]:
        """The flagged columns that show a sign of their own."""
        leaks = self._plain_leaks | {pure.variable for pure in self.pure_values}
        return leaks | {column.variable for column in self.dominant if column.is_suspect}

    @cached_property
    def _plain_leaks(self) -> set[Variable]:
        """The leaks that are found without a model of the other columns."""
        by_arithmetic = {variable for _, at_fault in self.identities for variable in at_fault}
        by_time = {found.variable for found in self.follow_up}
        by_time |= {found.variable for found in self.recorded_later}
        dates = late_dates(self.data)
        by_time |= {feature for feature in self.validator.features if feature.column in dates}
        screened = by_arithmetic | by_time | {*self.identifiers, *self.telling_nulls}
        return self._proven_leaks() | screened

    def _proven_leaks(self) -> set[Variable]:
        """The features that are declared or proved to leak."""
        bins = self.data.examples.bins
        columns = {column for column, sorted_as in bins.items() if sorted_as.unknowable}
        columns |= {column for column in bins if known_late(self.data, column)}
        columns |= find_target_copies(self.data).copies.keys()
        for formula in find_formulas(self.data):
            if formula.reads in (Reads.LATER_ROWS, Reads.OPEN_LABELS) and formula.is_exact:
                columns.add(formula.column)
        return {
            feature
            for feature in self.validator.features
            if feature.column in columns or whole(feature.column) in columns
        }

    @cached_property
    def target_lags(self) -> set[Variable]:
        """The features that are made from the target's own past, which is strong and fair."""
        past = (formula for formula in find_formulas(self.data) if formula.reads is Reads.PAST)
        lags = {formula.column for formula in past if formula.source == self.data.examples.target}
        return {feature for feature in self.validator.features if feature.column in lags}

    @cached_property
    def _fair(self) -> set[Variable]:
        """The features that may dominate, however strong they are."""
        return self.target_lags | set(filter(self.tells_only_of_censoring, self.validator.features))

    def _notes(self) -> list[Text]:
        examples, sample, eligible = self.data.examples, self.sample, self._eligible_count
        notes = []
        if len(sample) < eligible:
            says = "The column screens used a sample of {n} of {all:row}, drawn with seed {seed}"
            says += " from {units:entity}." if examples.entity else "."
            units, seed = sample.unit_count, self.data.seed
            notes.append(Text(says, n=len(sample), all=eligible, seed=seed, units=units))
        if unlabelled := int(np.isnan(whole_target(self.original).y).sum()):
            says = "The column screens left out {n:row} with no target in {names}."
            names = named(self.original.examples.outcome_columns)
            notes.append(Text(says, n=unlabelled, names=names))
        columns = (*examples.features, *self.original.examples.outcome_columns)
        if stray := named(column for column in columns if typed(self.data, column).stray):
            says = "In {columns}, the few cells that are no numbers count as missing."
            notes.append(Text(says, columns=stray))
        if closed := named(opened_features(self.data).closed):
            says = "The column screens could not look at the values inside {columns} one by one."
            notes.append(Text(says, columns=closed))
        return notes


def _is_schedule(feature: Variable) -> bool:
    """Whether it is a time that the study chose, as the week of a growth curve is, and no duration."""
    if feature.name not in WORDS["time"] or not 2 < len(feature.levels) <= _MOST_VISITS:
        return False
    counts = np.bincount(feature.codes)[: len(feature.levels)]
    return bool(np.quantile(counts, 0.25) >= counts.max() / 2)


class Screened(NamedTuple):
    screens: ColumnScreens | None
    obstacle: Text | None
    """Why some rows, or all, cannot be screened."""


def each_screened(data: Data) -> list[Screened]:
    """One for each target."""
    return list(map(_screened, single_labels(data)))


def screened(data: Data) -> Screened:
    """For the only target, or the first of several."""
    return _screened(single_labels(data)[0])


@once
def _screened(data: Data) -> Screened:
    eligible, obstacle = usable_rows(data)
    if eligible is None:
        return Screened(None, obstacle)
    if not data.examples.follow_up:
        return Screened(ColumnScreens(data, eligible, data), obstacle)
    of_event, of_time = single_targets(data)
    # With next to no censoring, the event says nothing and the time is an ordinary quantity.
    is_censored = np.sum(whole_target(of_event).y[eligible] == 0) >= _FEWEST_CENSORED
    return Screened(ColumnScreens(of_event if is_censored else of_time, eligible, data), obstacle)


def decisive_columns(data: Data) -> set[Column]:
    found = (screens.decisive for screens, _ in each_screened(data) if screens)
    return {whole(feature.column) for features in found for feature in features}
