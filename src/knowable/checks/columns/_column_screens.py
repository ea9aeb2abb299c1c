"""Runs the screens in an order in which no leak can hide behind another."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from knowable.checks.columns.dominant_column.search import Dominant, find_dominant
from knowable.checks.columns.future_derived.features import formulas
from knowable.checks.columns.future_derived.formula import Reads
from knowable.checks.columns.pure_value.search import Pure, find_pure, find_telling_nulls
from knowable.checks.columns.target_arithmetic.search import Identity, find_identities
from knowable.checks.columns.target_copy.search import find_target_copies
from knowable.checks.columns.telling_identifier.search import by_identifier, is_identifier
from knowable.engines import Column
from knowable.findings import Extras, Name, Text
from knowable.stats.cross_validation import CrossValidator, Fit, others
from knowable.stats.variables import Mask, Variable
from knowable.tables import Data
from knowable.tables.column_availability import known_late
from knowable.tables.column_names import hint, names_ratio
from knowable.tables.data import once
from knowable.tables.in_memory import draw, load, typed, whole_target
from knowable.tables.usable_rows import usable_rows

_MOST_ROWS, _MOST_CELLS, _FEWEST_SAMPLED = 20_000, 4_000_000, 3000
_TELLING_FEATURE, _TELLING_KEY = 0.05, 0.3
_ASKED = 3
_DECISIVE = 0.7


class ColumnScreens:
    def __init__(self, data: Data, eligible: Mask) -> None:
        self.data, examples = data, data.examples
        most = int(
            np.clip(_MOST_CELLS // max(1, len(examples.features)), _FEWEST_SAMPLED, _MOST_ROWS)
        )
        self.sample = draw(data, eligible, most, favour_rare=True)
        self.validator = CrossValidator(self.sample)
        names = [feature.name for feature in self.sample.features]
        target = self.sample.target.variable.name
        self.hints = {
            f: found
            for f in self.sample.features
            if (found := hint(f.name, target, names, dated=f.kind == "time"))
        }
        self.notes = self._notes(int(eligible.sum()))

    @cached_property
    def shown(self) -> set[Variable]:
        """The features that are declared or proved to leak."""
        bins = self.data.examples.bins
        columns = {column for column, sorted_as in bins.items() if sorted_as.unknowable}
        columns |= {column for column in bins if known_late(self.data, column)}
        columns |= find_target_copies(self.data).copies.keys()
        columns |= {
            one.column
            for one in formulas(self.data)
            if one.reads in (Reads.LATER_ROWS, Reads.OPEN_LABELS) and not one.misses
        }
        return {feature for feature in self.validator.features if feature.column in columns}

    @cached_property
    def _history(self) -> set[Variable]:
        """The target's own past, which is strong and fair."""
        own = (one for one in formulas(self.data) if one.source == self.data.examples.target)
        columns = {one.column for one in own if one.reads is Reads.PAST}
        return {feature for feature in self.validator.features if feature.column in columns}

    @cached_property
    def identities(self) -> list[tuple[Identity, list[Variable]]]:
        named = {feature for feature, found in self.hints.items() if found.strong}
        named |= {feature for feature in self.validator.features if names_ratio(feature.name)}
        return find_identities(
            self.validator,
            others(self.validator.features, self._history, self.identifiers),
            named,
            self._history,
        )

    @cached_property
    def identifiers(self) -> dict[Variable, Fit]:
        """The identifiers that predict the target. One that is no feature has to do so strongly."""
        examples, validator = self.data.examples, self.validator
        declared = {
            *examples.key,
            *(unit.column for unit in examples.units if unit.role != "group"),
        }
        # A saved index is no feature here, but it is one for whoever reads the file with pandas.
        declared |= set(examples.saved_indexes)
        keys = [
            c
            for c in examples.table.columns
            if c in declared - {examples.time_column, *examples.features}
        ]
        bars = {f: _TELLING_FEATURE for f in validator.features if is_identifier(f, examples.count)}
        bars |= {
            k: _TELLING_KEY
            for k in load(self.data, keys, self.sample.rows)
            if k.varies and k.kind != "time"
        }
        fits = {variable: by_identifier(validator, variable) for variable in bars}
        return {
            variable: fit
            for variable, fit in fits.items()
            if fit.skill >= bars[variable] and validator.surely_better(fit, validator.nothing)
        }

    @cached_property
    def nulls(self) -> list[Variable]:
        return find_telling_nulls(self.validator)

    @cached_property
    def pure(self) -> list[Pure]:
        dominant = {found.variable for found in self._dominant(self._plain_leaks)}
        return find_pure(self.validator, self._plain_leaks | dominant)

    @cached_property
    def dominant(self) -> list[Dominant]:
        return self._dominant(self._plain_leaks | {pure.variable for pure in self.pure})

    @cached_property
    def flagged(self) -> set[Variable]:
        return self._plain_leaks | {
            one.variable for found in (self.pure, self.dominant) for one in found
        }

    @property
    def decisive(self) -> set[Variable]:
        """The flagged columns beside which a model needs little else."""
        return self._plain_leaks | {
            f for f in self.flagged if self.validator.alone(f).skill >= _DECISIVE
        }

    @cached_property
    def extras(self) -> Extras:
        bins, features = self.data.examples.bins, self.validator.features
        unsorted = [f for f in features if f.column not in bins or bins[f.column].bin == "unsure"]
        # Beside a perfect leak a model leans on nothing else, so the rest are ranked without it.
        ranked = [feature for feature in features if feature in self.flagged]
        ranked += self.validator.leaned_on(others(features, self.flagged)) if unsorted else []
        ask_first = [feature.name for feature in ranked if feature in unsorted][:_ASKED]
        return Extras(self.notes, tuple(ask_first))

    @cached_property
    def _plain_leaks(self) -> set[Variable]:
        """Those that are found without a model of the other columns."""
        by_arithmetic = {variable for _, at_fault in self.identities for variable in at_fault}
        return self.shown | by_arithmetic | {*self.identifiers, *self.nulls}

    def _dominant(self, leaks: set[Variable]) -> list[Dominant]:
        found = find_dominant(self.validator, leaks, self.hints)
        return [one for one in found if one.variable not in self._history]

    def _notes(self, eligible: int) -> list[Text]:
        examples, sample, notes = self.data.examples, self.sample, []
        if len(sample) < eligible:
            says = "The column screens used a sample of {n} of {all:row}, drawn with seed {seed}"
            says += " from {units:entity}." if examples.entity else "."
            notes.append(
                Text(says, n=len(sample), all=eligible, seed=sample.seed, units=sample.unit_count)
            )
        if unlabelled := int(np.isnan(whole_target(self.data).y).sum()):
            notes.append(Text("The column screens left out {n:row} with no target.", n=unlabelled))
        columns = (*examples.features, sample.target.variable.column)
        if stray := tuple(
            Name(column.name) for column in columns if typed(self.data, column).stray
        ):
            notes.append(
                Text(
                    "In {columns}, the few cells that are no numbers count as missing.",
                    columns=stray,
                )
            )
        return notes


@dataclass(frozen=True)
class Screened:
    screens: ColumnScreens | None
    obstacle: Text | None
    """Why some rows, or all, cannot be screened."""


@once
def screened(data: Data) -> Screened:
    eligible, obstacle = usable_rows(data)
    if eligible is None:
        return Screened(None, obstacle)
    return Screened(ColumnScreens(data, eligible), obstacle)


def decisive_columns(data: Data) -> set[Column]:
    screens = screened(data).screens
    return {feature.column for feature in screens.decisive} if screens else set()
