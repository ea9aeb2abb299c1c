"""Recognises features that are worked out from other features and from times, such as a ratio or a score.

`parts` and `times` supply the numbers, `forms` and `scores` combine them, and `links` tests whether
the feature follows from the result on every row. A formula is as late as its parts.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, islice

import numpy as np

from knowable.engines import Column, Kind
from knowable.findings import Text
from knowable.progress import announce
from knowable.stats.variables import Floats, Ints, Variable
from knowable.tables import Data
from knowable.tables.data import once
from knowable.tables.in_memory import load, unit_numbers

from ..chance import BITS_FOR_A_FEW_RECIPES, BITS_FOR_ANY_NAME, bits_of_values
from ..outcomes import Outcome
from ..recognising import recognise, search_sources
from ..search import FEW_ROWS, is_of_usual_size, spread
from ..trials import Trial
from .forms import Form, single_parts, transforms_and_pairs
from .hidden import facts_as_parts, look_alike_parts, summaries_of_namesakes
from .links import Link, Wanted
from .parts import Part, part_of_feature, recognised_parts
from .scores import scores
from .times import time_parts

# Each takes about a tenth of a second, so a wider table has only its first ones tried.
_MOST_FEATURES = 200
# The pairs grow with the square of the parts. In a long table the parts must also fit in 240 MB.
_MOST_PARTS, _MOST_CELLS, _FEWEST_PARTS = 250, 30_000_000, 10
# A form is tested on this many ordinary rows, and as many unusual ones, before it is on every row.
_ROWS_TRIED_FIRST = 750
# Each look-alike is computed over several windows, so fewer features get them, and each only a few.
_SHARE_WITH_HIDDEN_PARTS, _MOST_LOOK_ALIKES = 4, 9
# It takes about this much to pick one of a source's codes.
_BITS_FOR_A_CODE = 12


@dataclass(frozen=True, eq=False)
class Formula:
    """It gives a feature on every row."""

    wanted: Wanted
    form: Form
    link: Link
    spare_bits: float
    """By how much it is beyond coincidence, once its choice is paid for."""

    @property
    def column(self) -> Column:
        return self.wanted.feature.column

    @property
    def in_words(self) -> Text:
        return Text(self.link.says, x=self.form.words)

    @property
    def late_parts(self) -> list[Part]:
        return [part for part in dict.fromkeys(self.form.parts) if part.is_late]

    @cached_property
    def _number_as_it_stood(self) -> Floats | None:
        values = [part.as_it_stood if part.is_late else part.values for part in self.form.parts]
        known = [own for own in values if own is not None]
        if len(known) < len(values):
            return None
        stood = self.form.of(known)
        return np.where(np.isfinite(stood), stood, np.nan)

    @property
    def needs_unseen_bands(self) -> bool:
        stood, link = self._number_as_it_stood, self.link
        return stood is not None and bool(
            np.any((stood < link.known_from) | (stood > link.known_to))
        )

    @cached_property
    def as_it_stood(self) -> Floats | None:
        """None if a part has no value within the boundary, like the length of a whole stay."""
        if (stood := self._number_as_it_stood) is None:
            return None
        computed = self.link.apply(stood)
        with np.errstate(invalid="ignore"):
            is_same = np.abs(computed - self.wanted.values) <= self.wanted.step / 2
        is_same |= np.equal(stood, self.form.of([part.values for part in self.form.parts]))
        return np.where(is_same, self.wanted.values, computed)

    @cached_property
    def affected(self) -> Ints:
        values, stood = self.wanted.values, self.as_it_stood
        if stood is None:
            return np.flatnonzero(~np.isnan(values))
        return np.flatnonzero((values != stood) & ~(np.isnan(values) & np.isnan(stood)))

    @property
    def outcome(self) -> Outcome:
        if not self.late_parts or not len(self.affected):
            return Outcome.HONEST
        # The future of one part may cancel that of another, and a coarse band may fit a look-alike.
        may_cancel = len(self.late_parts) > 1 and self.form.subtracts
        is_coarse = self.link.is_banded and self.spare_bits < BITS_FOR_ANY_NAME
        if may_cancel or is_coarse or len(self.affected) <= FEW_ROWS:
            return Outcome.LATE_PERHAPS
        return Outcome.LATE


@once
def find_formulas(data: Data) -> list[Formula]:
    """One for each feature that has no recipe, declared or found, and follows from some that do."""
    if not any(data.study.events[name].role == "history" for name in data.timed_sources):
        return []
    results, examples = recognise(data), data.examples
    settled = {result.column for result in results if result.outcome <= Outcome.LATE}
    for column, spec in examples.bins.items():
        # The parts are judged at the examples' own moment, which is not that of every column.
        has_another_moment = data.study.offset_of(spec) or spec.confirmed_bin == "at"
        if spec.has_recipe or has_another_moment:
            settled.add(column)
    columns = [c for c in examples.features if c not in settled and c.kind is not Kind.OTHER]
    most = int(np.clip(_MOST_CELLS // max(1, examples.count), _FEWEST_PARTS, _MOST_PARTS))
    features = load(data, columns[: min(most, _MOST_FEATURES)])
    left = [Wanted(f) for f in features if f.kind in ("number", "category") and len(f.levels) > 1]
    left = [wanted for wanted in left if is_of_usual_size(wanted.values)]
    if not left:
        return []
    announce("Working out features from one another")
    shared = chain(facts_as_parts(data), recognised_parts(data, results, most))
    parts = list(_distinct(chain(islice(time_parts(data), most), islice(shared, most))))
    entities, found = unit_numbers(data, "entity"), list[Formula]()
    # A formula may build on another, as an age group does on the age.
    for _ in range(2):
        new = list(filter(None, (_best_formula(wanted, parts, entities) for wanted in left)))
        left = [wanted for wanted in left if all(wanted is not one.wanted for one in new)]
        found += new
        further = [_as_a_part(one) for one in new if one.outcome is not Outcome.LATE_PERHAPS]
        if not further:
            break
        parts = list(_distinct(chain(further, parts)))
    for wanted, own in _hidden_parts(data, left[: most // _SHARE_WITH_HIDDEN_PARTS]):
        features_first = chain((part for part in parts if part.feature), own)
        found += filter(None, [_best_formula(wanted, list(_distinct(features_first)), entities)])
    return found


def _hidden_parts(data: Data, left: Sequence[Wanted]) -> Iterator[tuple[Wanted, list[Part]]]:
    """Those features that have some. One pass over a source serves many."""
    results, look_alikes = search_sources(data)
    by_source: dict[str, list[tuple[Wanted, Trial]]] = {}
    for wanted in left:
        own = look_alikes.get(wanted.feature.column, [])
        closest = sorted(own, key=lambda pair: -pair[1].found.correlation if pair[1].found else -1)
        namesakes = list(summaries_of_namesakes(wanted.feature.name, results))
        terms = sum(trial.recipe.aggregate.result == "flag" for _, trial in closest)
        for source, trial in (
            *closest[: max(terms, _MOST_LOOK_ALIKES)],
            *namesakes[:_MOST_LOOK_ALIKES],
        ):
            by_source.setdefault(source, []).append((wanted, trial))
    hidden: dict[Wanted, list[Part]] = {}
    for source, pairs in by_source.items():
        each = look_alike_parts(data, source, [trial for _, trial in pairs], results)
        for (wanted, _), parts in zip(pairs, each, strict=True):
            hidden.setdefault(wanted, []).extend(parts)
    yield from hidden.items()


def _distinct(parts: Iterator[Part]) -> Iterator[Part]:
    seen = set()
    for part in parts:
        key = hash(part.values.tobytes()), part.is_late
        if len(part.levels) > 1 and is_of_usual_size(part.levels) and key not in seen:
            seen.add(key)
            yield part


def _as_a_part(formula: Formula) -> Part:
    part = part_of_feature(formula.wanted.feature)
    if formula.outcome is Outcome.HONEST:
        return part
    return replace(part, is_late=True, as_it_stood=formula.as_it_stood)


@np.errstate(all="ignore")
def _best_formula(wanted: Wanted, parts: Sequence[Part], entities: Ints) -> Formula | None:
    """One within the boundary wins against any that is late."""
    everyone = np.arange(len(wanted.values))
    evidence, rows = bits_of_values(wanted.feature, entities, everyone), _some_rows(wanted.feature)
    # Features come first, since they are the plainest to read in a formula.
    parts = sorted(parts, key=lambda part: (not part.feature, part.is_a_time))
    honest = [part for part in parts if not part.is_late]
    for usable in [honest, parts] if len(honest) < len(parts) else [honest]:
        for form in _forms(wanted, usable, rows):
            if usable is not honest and not any(part.is_late for part in form.parts):
                continue
            if not (link := _link(wanted, form, rows, everyone)):
                continue
            hidden = _BITS_FOR_A_CODE * sum(part.is_hidden for part in form.parts)
            if (spare := evidence - form.bits - link.bits - hidden) >= BITS_FOR_A_FEW_RECIPES:
                return Formula(wanted, form, link, spare)
    return None


def _forms(wanted: Wanted, parts: Sequence[Part], rows: Ints) -> Iterator[Form]:
    yield from single_parts(parts)
    if wanted.is_number and len(wanted.levels) > 1:
        yield from transforms_and_pairs(wanted, parts[:_MOST_PARTS], rows)
        yield from scores(wanted, parts[:_MOST_PARTS], rows)


def _link(wanted: Wanted, form: Form, rows: Ints, everyone: Ints) -> Link | None:
    is_category = form.parts[0].is_category
    some = form.of([part.values[rows] for part in form.parts])
    if not wanted.link(some, rows, is_category=is_category):
        return None
    return wanted.link(form.of([p.values for p in form.parts]), everyone, is_category=is_category)


def _some_rows(feature: Variable) -> Ints:
    unusual = np.flatnonzero(feature.codes != np.bincount(feature.codes).argmax())
    ordinary = spread(np.arange(len(feature.values)), _ROWS_TRIED_FIRST)
    return np.unique([*ordinary, *spread(unusual, _ROWS_TRIED_FIRST)])
