"""Finds columns that give the label away in one external set or site, and not on the other rows.

The other screens pool all rows, among which such a leak is diluted. Every kind of target is reduced
to questions with two answers, and a column is judged by its best single cut.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from knowable.checks.columns._batches import load_in_batches
from knowable.engines import Column
from knowable.stats.separation import (
    Cut,
    best_cuts,
    case_shares,
    every_cut,
    evidence_of_better,
    roc_curve,
)
from knowable.stats.survival import Survival
from knowable.stats.targets import Target
from knowable.stats.variables import Floats, Ints, Mask, Variable, combinations_of, renumber
from knowable.tables import Data
from knowable.tables.in_memory import unit_numbers, whole_target
from knowable.tables.places import Places, scored_places

# The balanced accuracy from which a column gives the label away. It goes with an AUC of about 0.96,
# or for a quantity with a correlation of 0.95.
_GIVES_AWAY = 0.9
# Judgements: honest columns differ between hospitals too, but seldom by this much in accuracy, with
# so many times the errors elsewhere.
_LEAST_GAP, _TIMES_THE_ERRORS = 0.2, 4
# A column must be nearly exact if the other places leave it empty, since it may be a good test that they
# lack. So must one that parts two of many classes, which may be the mildest and the gravest.
_NEARLY_EXACT = 0.98
# The chance that any column of an honest study, in any place, passes the test by luck.
_CHANCE = 0.001
# With fewer entities in a class, a place's best cut says nothing.
_FEWEST_OF_A_CLASS = 5
# So many entities of each class are drawn from each place, or fewer where the places are many.
_MOST_OF_A_CLASS, _DRAWN_AT_LEAST, _MOST_ROWS = 500, 50, 20_000
# Numbers with up to so many values may be codes, whose order means nothing.
_MOST_CODES = 10
# The commonest class is held against so many others, one at a time, since places differ in their mix.
_MOST_RIVAL_CLASSES = 4
# Any column follows a quantity more closely where that varies more. Up to this factor, the gap covers it.
_MOST_WIDER = 1.5


class Giveaway(NamedTuple):
    column: Column
    places: Places
    found_in: list[int]
    """The clearest first."""
    accuracy: float
    """In the first of them."""
    elsewhere: float
    by_gaps: bool
    """Whether it is the column's being empty that tells."""
    question: "Question"


@dataclass(frozen=True, eq=False)
class Question:
    """Something with two answers that the label settles, on the rows that were drawn."""

    asked: Mask
    is_case: Mask
    words: str = ""
    """What completes "Its accuracy ...", unless the question is the label itself."""
    distances: Floats | None = None
    """If it asks whether a quantity is above its place's median, how far each row is from that."""
    least_accuracy: float = _GIVES_AWAY


def find_giveaways(data: Data, columns: Sequence[Column]) -> Iterator[Giveaway]:
    """`data` has one target, which may be a survival target."""
    partitions = scored_places(data)
    if not (partitions and columns):
        return
    cells = combinations_of([places.numbers + 1 for places in partitions])
    target = whole_target(data)
    rows = _draw(data, target, cells)
    questions = list(_questions(target.take(rows), cells[rows]))
    tests = len(columns) * len(questions) * sum(int(one.scored.sum()) for one in partitions)
    for feature in load_in_batches(data, columns, rows):
        found = (
            reading.giveaway(places, rows, np.log(tests / _CHANCE))
            for question in questions
            for reading in _readings(feature, question, cells[rows])
            for places in partitions
        )
        if giveaway := next(filter(None, found), None):
            yield giveaway


def _draw(data: Data, target: Target, cells: Ints) -> Ints:
    """Rows of every place and class, however small. An entity gives one to each, so they are independent."""
    rows = np.random.default_rng(0).permutation(np.flatnonzero(~np.isnan(target.y)))
    strata = cells[rows]
    if target.class_of_row is not None:
        strata = combinations_of([renumber(target.class_of_row[rows]), strata])
    unit = next((unit for unit in data.examples.units if unit.role != "group"), None)
    if unit and unit.columns != (data.examples.site,):
        own = unit_numbers(data, unit.sql)[rows] * (strata.max() + 1) + strata
        firsts = np.sort(np.unique(own, return_index=True)[1])
        rows, strata = rows[firsts], strata[firsts]
    most = np.clip(_MOST_ROWS // (strata.max() + 1), _DRAWN_AT_LEAST, _MOST_OF_A_CLASS)
    order = np.argsort(strata, kind="stable")
    rank = np.arange(len(order)) - np.searchsorted(strata[order], strata[order])
    return np.sort(rows[order[rank < most]])


def _questions(target: Target, cells: Ints) -> Iterator[Question]:
    everyone = np.ones(len(cells), dtype=bool)
    if isinstance(target, Survival):
        yield Question(everyone, target.event == 1)
        # A censored time honestly follows the date of entry.
        if np.any(target.event == 1):
            yield _above_the_median(
                target.time, target.event == 1, cells, " for early and late events"
            )
    elif target.has_classes:
        classes, sizes = np.unique(target.y, return_counts=True)
        commonest, *rivals = classes[np.argsort(-sizes, kind="stable")]
        for rival in rivals[:_MOST_RIVAL_CLASSES]:
            pair = Question(np.isin(target.y, [commonest, rival]), target.y == rival)
            if rivals[1:]:
                pair = replace(pair, words=" for two of the classes", least_accuracy=_NEARLY_EXACT)
            yield pair
    else:
        yield _above_the_median(target.y, everyone, cells, " for high and low labels")


def _above_the_median(values: Floats, asked: Mask, cells: Ints, words: str) -> Question:
    order = np.lexsort((values[asked], cells[asked]))
    present, starts, sizes = np.unique(cells[asked][order], return_index=True, return_counts=True)
    medians = np.zeros(cells.max() + 1)
    medians[present] = values[asked][order][starts + (sizes - 1) // 2]
    return Question(asked, values > medians[cells], words, np.abs(values - medians[cells]))


def _readings(feature: Variable, question: Question, cells: Ints) -> Iterator["_Reading"]:
    """Its values and its gaps are judged apart, since places differ in how often they fill a column."""
    if np.any(filled := question.asked & ~feature.missing):
        yield _Reading(feature, question, cells, filled, by_gaps=False)
        if np.any(question.asked & feature.missing):
            yield _Reading(feature, question, cells, question.asked, by_gaps=True)


@dataclass(frozen=True, eq=False)
class _Reading:
    feature: Variable
    question: Question
    cells: Ints
    """The rows of one cell have the same site and the same external set."""
    rows: Mask
    by_gaps: bool

    def giveaway(self, places: Places, drawn: Ints, needed: float) -> Giveaway | None:
        """`needed` is the log likelihood ratio that puts a difference beyond chance."""
        place = places.numbers[drawn] + 1
        cuts, present = best_cuts(*self._arranged(self.rows, place))
        is_high = _has_both_classes(cuts) & (present > 0)
        is_high &= cuts.accuracy >= self.question.least_accuracy
        # All high places are left out of the comparison, so that one cannot hide behind another.
        rest = ~np.isin(place, present[is_high])
        candidates = np.flatnonzero(is_high & np.append(False, places.scored)[present])
        if not len(candidates) or not (others := self._elsewhere(rest)):
            return None
        curve, elsewhere = others
        evidence = {}
        stands_out = cuts.accuracy >= elsewhere + _LEAST_GAP
        stands_out &= _TIMES_THE_ERRORS * cuts.cautious_error <= 1 - elsewhere
        if not _are_enough(self.question.is_case[rest & self.rows]):
            stands_out &= cuts.accuracy >= _NEARLY_EXACT
        for at in candidates[stands_out[candidates]]:
            own = self.rows & (place == present[at])
            surplus = evidence_of_better(cuts.at(at), curve) - self._freedom(own, cuts.at(at))
            if surplus >= needed and not self._varies_more(own, rest):
                evidence[at] = surplus
        if not evidence:
            return None
        clearest = sorted(evidence, key=lambda at: -evidence[at])
        return Giveaway(
            self.feature.column,
            places,
            [int(present[at]) - 1 for at in clearest],
            float(cuts.accuracy[clearest[0]]),
            elsewhere,
            self.by_gaps,
            self.question,
        )

    @cached_property
    def _is_ordered(self) -> bool:
        return self.feature.ordered and len(self.feature.levels) > _MOST_CODES

    def _arranged(self, rows: Mask, parts: Ints) -> tuple[Floats, Mask, Ints]:
        """Values that can be cut, with their answers and their parts."""
        is_case, parts = self.question.is_case[rows], parts[rows]
        if self.by_gaps:
            return self.feature.missing[rows].astype(float), is_case, parts
        if self._is_ordered:
            return self.feature.values[rows], is_case, parts
        return case_shares(self.feature.codes[rows], is_case, parts), is_case, parts

    def _elsewhere(self, rest: Mask) -> tuple[Cut, float] | None:
        """The curve of the other rows, and the best accuracy there. None if they are too few."""
        together, is_case = np.zeros_like(self.cells), self.question.is_case
        if not _are_enough(is_case[rest & self.question.asked]):
            return None
        if not _are_enough(is_case[rows := rest & self.rows]):
            # A column that the others leave empty tells nothing there.
            answers = is_case[rest & self.question.asked]
            ties = np.zeros(len(answers))
            return roc_curve(every_cut(ties, answers, ties.astype(np.intp))[0]), 0.5
        pooled, _ = every_cut(*self._arranged(rows, together))
        # A column whose unit differs by site looks weak when pooled, however strong it is in each.
        within, _ = best_cuts(*self._arranged(rows, self.cells))
        weights = np.minimum(within.cases, within.controls) * _has_both_classes(within)
        in_each = np.average(within.accuracy, weights=weights) if weights.any() else 0.5
        return roc_curve(pooled), float(max(pooled.accuracy.max(), in_each))

    def _freedom(self, own: Mask, cut: Cut) -> float:
        """The logarithm of how many cuts the best one was chosen from."""
        if self.by_gaps:
            return float(np.log(2))
        if self._is_ordered:
            return float(np.log(2 * min(float(cut.cases), float(cut.controls))))
        return float(len(np.unique(self.feature.codes[own])) * np.log(2))

    def _varies_more(self, own: Mask, rest: Mask) -> bool:
        if (distances := self.question.distances) is None:
            return False
        usual = distances[rest & self.question.asked].mean()
        return bool(distances[own].mean() > _MOST_WIDER * usual)


def _has_both_classes(cuts: Cut) -> Mask:
    return np.asarray(np.minimum(cuts.cases, cuts.controls) >= _FEWEST_OF_A_CLASS)


def _are_enough(is_case: Mask) -> bool:
    return bool(min(is_case.sum(), (~is_case).sum()) >= _FEWEST_OF_A_CLASS)
