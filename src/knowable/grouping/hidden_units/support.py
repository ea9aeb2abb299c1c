"""Whether a model scores worse once a proposed group is kept on one side."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from knowable.engines import Column
from knowable.stats.cross_validation import CrossValidator
from knowable.stats.graphs import join
from knowable.stats.variables import Ints, Mask
from knowable.tables import Data
from knowable.tables.column_names import names_entity
from knowable.tables.data import once
from knowable.tables.in_memory import draw, unit_numbers, whole_target
from knowable.tables.usable_rows import usable_rows

from .candidates import Candidate, from_clusters, from_columns, from_runs

# Each proposal costs three cross-validated models. These two bound the time that they take.
_SAMPLE_ROWS = 3000
_MOST_TRIED = 4
# Rows whose labels correlate less than this say too little of one another to be worth the models.
_SHARED_LABEL = 0.1
# The skill that must be lost once the groups are kept whole. These are judgements: lower flags
# ordinary categories, and higher misses weak entities. A name is evidence too, so it needs less.
_GAP = 0.15
_GAP_IF_NAMED = 0.05
# A named grouping that loses this much is believed even if it has too few groups to be sure.
_LARGE_GAP = 0.4
# The loss in AUC, accuracy or R² that is worth reporting for a column named like an entity.
_SCORE_GAP_OF_AN_ENTITY = 0.04


@dataclass(frozen=True, eq=False)
class Proposal:
    candidate: Candidate
    metric: str
    by_row: float
    by_group: float
    matters: bool


@once
def proposals(data: Data, find_leaks: Callable[[Data], set[Column]]) -> list[Proposal]:
    """Those that were tried, likeliest first. Only the last one can matter.

    `find_leaks` gives the columns that a model must not have. It is called only if one is fitted.
    """
    eligible, _ = usable_rows(data)
    tried: list[Proposal] = []
    if eligible is None:
        return tried
    for candidate in _worth_trying(data, eligible):
        tried.append(_try(data, eligible, candidate, find_leaks(data)))
        if tried[-1].matters or len(tried) == _MOST_TRIED:
            break
    return tried


def _worth_trying(data: Data, eligible: Mask) -> Iterator[Candidate]:
    examples = data.examples
    known = join(examples.count, [unit_numbers(data, unit.sql) for unit in examples.units])
    seen = {known.tobytes()}
    unnamed = () if examples.entity else chain(from_runs(data), from_clusters(data))
    for candidate in chain(from_columns(data), unnamed):
        joined = replace(candidate, numbers=join(examples.count, [known, candidate.numbers]))
        if joined.numbers.tobytes() in seen or not (candidate.plausible and joined.plausible):
            continue
        seen.add(joined.numbers.tobytes())
        if _shared_label(data, eligible, joined.numbers, known) >= _SHARED_LABEL:
            yield joined


def _shared_label(data: Data, eligible: Mask, groups: Ints, known: Ints) -> float:
    """The correlation between the labels of rows that only the proposed group ties together."""
    labels = whole_target(data).take(eligible).matrix
    labels = labels - labels.mean(axis=0)

    def within(numbers: Ints) -> tuple[float, float]:
        sums = sum(np.sum(np.bincount(numbers[eligible], label) ** 2) for label in labels.T)
        return float(sums), float(np.sum(np.bincount(numbers[eligible]) ** 2.0))

    products, pairs = np.subtract(within(groups), within(known))
    return float(products / max(pairs, 1) / labels.var(axis=0).sum())


def _try(data: Data, eligible: Mask, candidate: Candidate, leaks: set[Column]) -> Proposal:
    # A leak would make both scores perfect, and a category's own column would always leave a gap.
    left_out = leaks - {candidate.column} if candidate.memorable else {candidate.column, *leaks}
    grouped = draw(data, eligible, _SAMPLE_ROWS, units=candidate.numbers)
    features = tuple(feature for feature in grouped.features if feature.column not in left_out)
    grouped = replace(grouped, features=features)
    by_group = CrossValidator(grouped)
    by_row = CrossValidator(replace(grouped, units=unit_numbers(data, "entity")[grouped.rows]))
    loose, strict = by_row.fit_forest(), by_group.fit_forest()
    # Trees do worse on any rows that lie apart from the others. That is no leak if a line carries over.
    strict = max(strict, by_group.fit_linear(), key=lambda fit: fit.skill)
    gap = loose.skill - max(strict.skill, 0)
    # A guessed grouping is the best of several tries, so it must win by more standard errors.
    least_gap, errors = _GAP, 3
    if candidate.named:
        least_gap = _GAP_IF_NAMED
        errors = 2 if gap < _LARGE_GAP else 1
    matters = gap >= least_gap and by_group.surely_better(loose, strict, errors)
    (metric, score), (_, kept_whole) = by_row.score(loose), by_group.score(strict)
    if candidate.way == "column" and candidate.column and names_entity(candidate.column.name):
        # A column that is called `patient_id`, and whose rows share their labels, needs little more.
        matters |= score - kept_whole >= _SCORE_GAP_OF_AN_ENTITY and gap > 0
    return Proposal(candidate, metric, score, kept_whole, matters)
