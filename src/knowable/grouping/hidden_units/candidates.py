"""Ways in which rows might be grouped. None of them looks at whether the grouping matters."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from knowable.engines import Column
from knowable.grouping.near_copies.candidates import nearest
from knowable.grouping.near_copies.strangers import random_pairs
from knowable.stats.graphs import components
from knowable.stats.variables import Floats, Ints, Variable
from knowable.tables import Data
from knowable.tables.column_names import names_category, names_entity, names_identifier
from knowable.tables.in_memory import load

FEWEST_GROUPS = 15
_FEWEST_NAMED, _FEWEST_WORDS = 5, 30
_LARGEST_SHARE = 0.3
_GLIMPSE, _MOST_COLUMNS, _MOST_MEASURES = 5000, 12, 100
_MOST_FINGERPRINTED, _STEADY = 20_000, 1.15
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
    still: tuple[str, ...] = ()
    """The columns that stand still in a run."""

    @property
    def plausible(self) -> bool:
        sizes, rows = np.bincount(self.numbers), len(self.numbers)
        fewest = _FEWEST_NAMED if self.column and names_entity(self.column.name) else FEWEST_GROUPS
        return bool(
            np.sum(sizes > 1) >= fewest
            and sizes[sizes > 1].sum() >= (0.1 if self.named else 0.5) * rows
            and sizes.max() <= _LARGEST_SHARE * rows
        )


def from_columns(data: Data) -> Iterator[Candidate]:
    """Repeated identifiers and pieces of identifiers, those with a telling name first."""
    examples = data.examples
    roles = {examples.target, examples.time_column, examples.split_column, examples.site}
    columns = [column for column in examples.table.columns if column not in roles]
    glimpse = load(data, columns, np.arange(0, examples.count, examples.count // _GLIMPSE + 1))
    likely = sorted(
        filter(_might_identify, glimpse),
        key=lambda one: (not names_entity(one.name), not names_identifier(one.name)),
    )
    declared = {unit.column for unit in examples.units}
    for variable in load(data, [one.column for one in likely[:_MOST_COLUMNS]]):
        counts_up = variable.ordered and bool(np.all(np.diff(variable.values) >= 0))
        named = names_entity(variable.name) or names_identifier(variable.name) or counts_up
        if variable.column not in declared:
            numbers = _groups(variable.codes, variable.missing)
            yield Candidate(
                "column", numbers, variable.column, named=named or _coded(variable), memorable=named
            )
        if _coded(variable) and len(variable.levels) > len(variable.values) / 4:
            yield from _pieces(variable)


def _might_identify(variable: Variable) -> bool:
    if variable.kind in ("time", "text") or names_category(variable.name):
        return False
    if names_entity(variable.name) or names_identifier(variable.name):
        return variable.whole or variable.kind == "category"
    if variable.kind == "category":
        return len(variable.levels) >= (FEWEST_GROUPS if _coded(variable) else _FEWEST_WORDS)
    # An unnamed number is an identifier if it counts up with the rows, or has no order at all.
    values = variable.values[~variable.missing]
    if not variable.whole or len(variable.levels) < FEWEST_GROUPS:
        return False
    sizes = np.bincount(variable.codes)[: len(variable.levels)]
    even = np.ptp(variable.levels) < 1.2 * len(sizes) and np.median(sizes) > 0.6 * sizes.mean()
    return bool(np.all(np.diff(values) >= 0) or (even and variable.levels[0] <= 1))


def _coded(variable: Variable) -> bool:
    labels = variable.labels[:200]
    return bool(labels) and all(
        re.search(r"\d", label) and label.count(" ") < 2 for label in labels
    )


def _pieces(variable: Variable) -> Iterator[Candidate]:
    labels = pa.array(variable.labels, pa.large_string())
    positions = np.nan_to_num(variable.values, nan=-1).astype(int)
    for pattern in _PIECES:
        found = pc.extract_regex(labels, re.sub(r"\((?!\?)", "(?P<piece>", pattern))
        if not found.null_count:
            codes = np.append(found.field("piece").dictionary_encode().indices, 0)[positions]
            numbers = _groups(codes, variable.missing)
            yield Candidate("piece", numbers, variable.column, pattern, named=True)


def _groups(codes: Ints, unknown: np.ndarray) -> Ints:
    """An unknown identifier is neither one entity nor many, so each such row stands alone."""
    return np.unique(np.where(unknown, -1 - np.arange(len(codes)), codes), return_inverse=True)[1]


def from_runs(data: Data) -> Iterator[Candidate]:
    """Stretches of rows over which some columns, such as a person's age and sex, stand still."""
    examples = data.examples
    assert examples.target
    start = load(
        data, [*examples.features, examples.target], np.arange(min(examples.count, _GLIMPSE))
    )
    still = [one.column for one in start if one.kind != "time" and _stands_still(one)]
    if not still:
        return
    variables = load(data, still[:_MOST_COLUMNS])
    changes = np.array([np.diff(one.codes) != 0 for one in variables])
    # What belongs to an entity changes when the rest does. A job or an address also changes alone.
    with_others = (changes & (changes.sum(axis=0) > 1)).sum(axis=1) / changes.sum(axis=1)
    own = with_others >= min(0.8, 0.9 * with_others.max()) * (len(variables) > 2)
    runs = np.append(0, changes[own].any(axis=0).cumsum())
    # In any sorted table some neighbours agree, but most of such runs are a row or two.
    if np.median(np.bincount(runs)) >= 3:
        yield Candidate("runs", runs, still=tuple(variables[at].name for at in np.flatnonzero(own)))


def _stands_still(variable: Variable) -> bool:
    by_chance = 1 - np.sum((np.bincount(variable.codes) / len(variable.codes)) ** 2)
    changes = np.mean(np.diff(variable.codes) != 0)
    return bool(
        by_chance > 0.2 and changes <= 0.5 * by_chance and not names_category(variable.name)
    )


def from_fingerprints(data: Data) -> Iterator[Candidate]:
    """Clumps of rows with empty space between them. The label plays no part in finding them."""
    examples = data.examples
    if examples.count > _MOST_FINGERPRINTED:
        return
    variables = load(data, examples.features[:_MOST_MEASURES])
    measures = [one for one in variables if one.kind == "number" and len(one.levels) >= 20]
    if len(measures) < 3:
        return
    points = _standardised(measures)
    some, others = random_pairs(len(points), data.seed, 20_000)
    strangers = np.quantile(np.linalg.norm(points[some] - points[others], axis=1), 0.15)
    ones, twos, distances = nearest(points.astype(np.float32), 16)
    cuts = [
        components(len(points), ones[near], twos[near])
        for near in (distances <= strangers * 0.8**step for step in range(1, 14))
    ]
    # A real clump is the same whether the cut is a little longer or shorter.
    steady = [
        (narrower.max() / wider.max(), -place)
        for place, (wider, narrower) in enumerate(pairwise(cuts))
        if Candidate("fingerprint", wider).plausible
    ]
    if steady and min(steady)[0] <= _STEADY:
        yield Candidate("fingerprint", cuts[-min(steady)[1]])


def _standardised(variables: Sequence[Variable]) -> Floats:
    values = np.column_stack([variable.values for variable in variables])
    scaled: Floats = (values - np.nanmean(values, axis=0)) / np.nanstd(values, axis=0)
    return np.nan_to_num(scaled)
