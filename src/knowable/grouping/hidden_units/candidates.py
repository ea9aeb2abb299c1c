"""Ways in which rows might be grouped. None of them looks at whether the grouping matters."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from knowable.engines import Column
from knowable.grouping.near_copies.candidates import nearest
from knowable.grouping.near_copies.null_distribution import random_pairs
from knowable.stats.graphs import components
from knowable.stats.variables import Ints, Mask, Variable, renumber
from knowable.tables import Data
from knowable.tables.column_names import names_category, names_entity, names_identifier
from knowable.tables.in_memory import load

# These three counts are judgements: lower proposes ordinary categories, and higher misses small
# studies. This one is above the twelve months, and most lists of grades or types.
_FEWEST_GROUPS = 15
# A column that is named like an entity needs fewer groups.
_FEWEST_NAMED = 5
# Plain words are usually categories, so they need more.
_FEWEST_WORDS = 30
# A group with more of the rows than this is a segment of the population, and not an entity.
_LARGEST_SHARE = 0.3
# Every column is loaded to choose the likely ones, so that is done on this many rows.
_PREVIEW_ROWS = 5000
# The likely columns are then loaded in full, and this bounds the memory that they take.
_MOST_COLUMNS = 12
# The search for clusters builds a neighbour index on one thread. These two bound its time.
_MOST_CLUSTERED_ROWS = 20_000
_MOST_MEASURES = 100
# Clusters are stable if a shorter radius multiplies their number by no more than this. It is a
# judgement: lower misses groups with a few outliers, and higher cuts up a continuous cloud.
_STABLE_GROWTH = 1.15
# The pieces of an identifier that may name an entity: all but the last part, all but the last two,
# the first, second and third parts, the start through the first number, and a path's folder.
_PIECES = (
    r"^(.*)[_.:/ -][^_.:/ -]+$",
    r"^(.*)[_.:/ -][^_.:/ -]+[_.:/ -][^_.:/ -]+$",
    r"^([^_.:/ -]+)[_.:/ -]",
    r"^[^_.:/ -]+[_.:/ -]([^_.:/ -]+)",
    r"^(?:[^_.:/ -]+[_.:/ -]){2}([^_.:/ -]+)",
    r"^(\D*\d+)\D",
    r"^(.*)[/\\]",
)


@dataclass(frozen=True, eq=False)
class Candidate:
    way: Literal["column", "piece", "runs", "fingerprint"]
    numbers: Ints
    """Each row's group, from 0."""
    column: Column | None = None
    pattern: str | None = None
    named: bool = False
    """Whether its name or its form says that it identifies something."""
    memorable: bool = False
    """Whether a model that is given the column can only be memorising it."""
    constant_columns: tuple[str, ...] = ()
    """The columns that are constant within a run."""

    @property
    def plausible(self) -> bool:
        sizes, rows = np.bincount(self.numbers), len(self.numbers)
        repeated = sizes[sizes > 1]
        fewest = _FEWEST_NAMED if self.column and names_entity(self.column.name) else _FEWEST_GROUPS
        # An identifier counts if a tenth of the rows repeat it. A guess must explain half of them.
        enough = len(repeated) >= fewest and repeated.sum() >= (0.1 if self.named else 0.5) * rows
        return bool(enough and sizes.max() <= _LARGEST_SHARE * rows)


def from_columns(data: Data) -> Iterator[Candidate]:
    """Repeated identifiers and pieces of identifiers, those with a telling name first."""
    examples = data.examples
    roles = {examples.target, examples.time_column, examples.split_column, examples.site}
    columns = [column for column in examples.table.columns if column not in roles]
    preview = load(data, columns, np.arange(0, examples.count, examples.count // _PREVIEW_ROWS + 1))
    likely = [variable.column for variable in preview if _might_identify(variable)]
    likely.sort(
        key=lambda column: (not names_entity(column.name), not names_identifier(column.name))
    )
    declared = {unit.column for unit in examples.units}
    for variable in load(data, likely[:_MOST_COLUMNS]):
        counts_up = variable.ordered and bool(np.all(np.diff(variable.values) >= 0))
        named = names_entity(variable.name) or names_identifier(variable.name) or counts_up
        if variable.column not in declared:
            numbers = _groups(variable.codes, variable.missing)
            identifies = named or _coded(variable)
            yield Candidate("column", numbers, variable.column, named=identifies, memorable=named)
        # Codes with under four rows each name records, so the entity may be a piece of the code.
        if _coded(variable) and len(variable.levels) > len(variable.values) / 4:
            yield from _pieces(variable)


def _might_identify(variable: Variable) -> bool:
    if variable.kind in ("time", "text") or names_category(variable.name):
        return False
    if names_entity(variable.name) or names_identifier(variable.name):
        return variable.whole or variable.kind == "category"
    if variable.kind == "category":
        return len(variable.levels) >= (_FEWEST_GROUPS if _coded(variable) else _FEWEST_WORDS)
    # An unnamed number is an identifier if it counts up with the rows, or has no order at all.
    values = variable.values[~variable.missing]
    if not variable.whole or len(variable.levels) < _FEWEST_GROUPS:
        return False
    sizes = np.bincount(variable.codes)[: len(variable.levels)]
    # Numbered entities start at 0 or 1, skip few numbers, and have similar sizes. A count thins out
    # into a tail, which puts the median size far below the mean. Both factors are judgements.
    even = np.ptp(variable.levels) < 1.2 * len(sizes) and np.median(sizes) > 0.6 * sizes.mean()
    return bool(np.all(np.diff(values) >= 0) or (even and variable.levels[0] <= 1))


def _coded(variable: Variable) -> bool:
    """Whether the labels look like codes: each has a digit, and at most one space."""
    # Codes share a format, so the commonest 200 speak for the rest.
    are_codes = [re.search(r"\d", code) and code.count(" ") < 2 for code in variable.labels[:200]]
    return bool(are_codes) and all(are_codes)


def _pieces(variable: Variable) -> Iterator[Candidate]:
    labels = pa.array(variable.labels, pa.large_string())
    positions = np.nan_to_num(variable.values, nan=-1).astype(int)
    for pattern in _PIECES:
        matches = pc.extract_regex(labels, re.sub(r"\((?!\?)", "(?P<piece>", pattern))
        if not matches.null_count:
            codes = np.append(matches.field("piece").dictionary_encode().indices, 0)[positions]
            numbers = _groups(codes, variable.missing)
            yield Candidate("piece", numbers, variable.column, pattern, named=True)


def _groups(codes: Ints, unknown: Mask) -> Ints:
    """An unknown identifier is neither one entity nor many, so each such row stands alone."""
    return renumber(np.where(unknown, -1 - np.arange(len(codes)), codes))


def from_runs(data: Data) -> Iterator[Candidate]:
    """Stretches of rows over which some columns, such as a person's age and sex, are constant."""
    examples = data.examples
    assert examples.target
    first_rows = np.arange(min(examples.count, _PREVIEW_ROWS))
    preview = load(data, [*examples.features, examples.target], first_rows)
    constant = [variable.column for variable in preview if _comes_in_runs(variable)]
    if not constant:
        return
    variables = load(data, constant[:_MOST_COLUMNS])
    changes = np.array([np.diff(variable.codes) != 0 for variable in variables])
    # What belongs to an entity changes when the rest does. A job or an address also changes alone.
    with_others = (changes & (changes.sum(axis=0) > 1)).sum(axis=1) / changes.sum(axis=1)
    # The bar is a judgement: four changes in five, or nearly as many as the best column has. Of two
    # columns, neither can be told to be the odd one.
    least = min(0.8, 0.9 * with_others.max()) if len(variables) > 2 else 0
    of_entity = np.flatnonzero(with_others >= least)
    runs = np.append(0, changes[of_entity].any(axis=0).cumsum())
    # In any sorted table some neighbours agree, but most of such runs are a row or two.
    if np.median(np.bincount(runs)) >= 3:
        yield Candidate(
            "runs", runs, constant_columns=tuple(variables[index].name for index in of_entity)
        )


def _comes_in_runs(variable: Variable) -> bool:
    if variable.kind == "time" or names_category(variable.name):
        return False
    by_chance = 1 - np.sum((np.bincount(variable.codes) / len(variable.codes)) ** 2)
    changes = np.mean(np.diff(variable.codes) != 0)
    # It must change at most half as often as it would if shuffled, which runs of two rows achieve.
    # A column that is about nine tenths one value has long runs in any order, and so is left out.
    return bool(by_chance > 0.2 and changes <= 0.5 * by_chance)


def from_clusters(data: Data) -> Iterator[Candidate]:
    """Single-linkage clusters with empty space between them. The label plays no part."""
    examples = data.examples
    if examples.count > _MOST_CLUSTERED_ROWS:
        return
    variables = load(data, examples.features[:_MOST_MEASURES])
    # Columns with few values form a grid, and in one or two dimensions gaps come by chance. So it
    # takes three columns that are close to continuous.
    measures = [v.values for v in variables if v.kind == "number" and len(v.levels) >= 20]
    if len(measures) < 3:
        return
    values = np.column_stack(measures)
    points = np.nan_to_num((values - np.nanmean(values, axis=0)) / np.nanstd(values, axis=0))
    # Rows of one entity should be nearer than most random pairs, so radii start below this quantile
    # of their distances. 20,000 pairs are plenty to estimate it.
    ones, others = random_pairs(len(points), data.seed, 20_000)
    widest = np.quantile(np.linalg.norm(points[ones] - points[others], axis=1), 0.15)
    # A larger cluster is still connected through its rows' 16 nearest neighbours.
    ones, others, distances = nearest(points.astype(np.float32), 16)
    # Each radius is a fifth shorter than the last, down to about a twentieth of the widest.
    within = (distances <= widest * 0.8**step for step in range(1, 14))
    clusterings = [components(len(points), ones[near], others[near]) for near in within]
    # Real clusters are the same at a slightly shorter radius. A tie goes to the shortest radius.
    growths = {
        Candidate("fingerprint", wider): narrower.max() / wider.max()
        for narrower, wider in pairwise(reversed(clusterings))
        if Candidate("fingerprint", wider).plausible
    }
    if growths and min(growths.values()) <= _STABLE_GROWTH:
        yield min(growths, key=lambda candidate: growths[candidate])
