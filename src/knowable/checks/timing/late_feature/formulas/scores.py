"""Proposes the forms of a clinical score: points for some flags and thresholds, or any of some flags."""

from collections.abc import Iterator, Sequence
from math import log2
from typing import NamedTuple

import numpy as np

from knowable.findings import Text
from knowable.stats.variables import Floats, Ints, Mask

from ..search import spread
from ..terms import MOST_TERMS, choose_terms
from .forms import Form, as_a_term
from .links import Wanted
from .parts import Part

# A weight is a half or a whole multiple of the least one. A model's own weights are no such thing,
# and a score that was fitted to the labels must not pass as a plain sum.
_WEIGHT_STEP, _MOST_WEIGHT = 0.5, 32
_BITS_FOR_A_WEIGHT = 3
# Any odd row can be picked out by some rare flag, or by a threshold.
_FEWEST_ROWS = 3
_FEWEST_ROWS_BY_A_THRESHOLD = 5
# These bound the table of rows by thresholds at about 50 MB.
_MOST_CUTS, _MOST_THRESHOLDS = 100, 4000


class _Term(NamedTuple):
    part: Part
    at_least: float | None = None

    def of(self, values: Floats) -> Floats:
        """An empty cell adds nothing, as in pandas."""
        if self.at_least is None:
            return np.nan_to_num(values, posinf=0, neginf=0)
        return np.asarray(values >= self.at_least, dtype=float)


def scores(wanted: Wanted, parts: Sequence[Part], rows: Ints) -> Iterator[Form]:
    rows = rows[~np.isnan(wanted.values[rows])]
    parts = [part for part in parts if not part.is_category]
    flags = [_Term(part) for part in parts if part.is_flag]
    if wanted.levels.tolist() == [0, 1]:
        yield from _any_of(wanted.values[rows] > 0, [term.part for term in flags], rows)
        return
    features = [part for part in parts if part.feature]
    if wanted.is_whole:
        yield from _sum_of(wanted, flags, rows)
    yield from _sum_of(wanted, list(map(_Term, features)), rows)
    yield from _sum_of(wanted, list(map(_Term, parts)), rows)
    if wanted.is_whole and len(wanted.levels) <= MOST_TERMS:
        thresholds = [term for part in features for term in _thresholds(part, rows)]
        yield from _sum_of(wanted, [*flags, *thresholds[:_MOST_THRESHOLDS]], rows)


def _any_of(flagged: Mask, flags: Sequence[Part], rows: Ints) -> Iterator[Form]:
    within = [part for part in flags if not np.any(part.values[rows[~flagged]] > 0)]
    chosen, left = [], rows[flagged]
    while len(left) and within:
        best = max(within, key=lambda part: int(np.sum(part.values[left] > 0)))
        if np.sum(best.values[left] > 0) < _FEWEST_ROWS:
            return
        chosen.append(best)
        left = left[~(best.values[left] > 0)]
    if len(chosen) > 1:
        words = Text("any of {flags}", flags=tuple(part.words for part in chosen))
        bits = len(chosen) * log2(len(flags))
        yield Form(words, chosen, lambda *flags: np.any(np.array(flags) > 0, axis=0), bits)


def _thresholds(part: Part, rows: Ints) -> list[_Term]:
    values = np.sort(part.values[rows][~np.isnan(part.values[rows])])
    cuts = np.unique(values[_FEWEST_ROWS_BY_A_THRESHOLD:][: 1 - _FEWEST_ROWS_BY_A_THRESHOLD])
    if part.is_flag or not len(cuts):
        return []
    return [_Term(part, float(cuts[i])) for i in spread(np.arange(len(cuts)), _MOST_CUTS)]


def _sum_of(wanted: Wanted, terms: Sequence[_Term], rows: Ints) -> Iterator[Form]:
    if len(terms) < 2 or not len(rows):
        return
    table = np.array([term.of(term.part.values[rows]) for term in terms])
    y = wanted.values[rows]
    # Whole points are not rounded, and anything else may be.
    slack = (
        1e-6 if wanted.is_whole and len(wanted.levels) <= MOST_TERMS else wanted.step[rows].max()
    )
    places, weights = choose_terms(table, y, slack)
    if len(places) < 2:
        return
    kept = [terms[place] for place in places]
    # A mean, such as (a + 2 * b) / 3, is a rescaled sum.
    is_plain = np.allclose(weights, _nearest_weights(weights), atol=0.01)
    weights = _nearest_weights(weights if is_plain else weights / np.abs(weights).min())
    if np.abs(weights).max() > _MOST_WEIGHT:
        return

    def combine(*values: Floats) -> Floats:
        each = np.array([term.of(own) for term, own in zip(kept, values, strict=True)])
        return np.asarray(weights @ each)

    def unless_empty(*values: Floats) -> Floats:
        return np.where(np.isnan(values).any(axis=0), np.nan, combine(*values))

    parts = [term.part for term in kept]
    names = tuple(map(as_a_term, dict.fromkeys(parts)))
    has_points = any(term.at_least is not None for term in kept)
    words = Text("a score of {names}" if has_points else "a weighted sum of {names}", names=names)
    # Points for a low value are a negative weight on a threshold, which undoes nothing.
    subtracts = any(w < 0 and term.at_least is None for term, w in zip(kept, weights, strict=True))
    bits = len(kept) * (log2(len(terms)) + _BITS_FOR_A_WEIGHT)
    for way in (combine, unless_empty):
        yield Form(words, parts, way, bits, subtracts)


def _nearest_weights(weights: Floats) -> Floats:
    return np.round(weights / _WEIGHT_STEP) * _WEIGHT_STEP
