"""Ways in which rows might be grouped. None of them looks at whether the grouping matters."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, pairwise
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from knowable.engines import Column
from knowable.grouping.near_copies.candidates import nearest
from knowable.grouping.near_copies.null_distribution import random_pairs
from knowable.stats.clouds import separate_clouds
from knowable.stats.graphs import components, each_alone
from knowable.stats.places import blocks, separate_places
from knowable.stats.variables import Floats, Ints, Mask, Variable, renumber
from knowable.tables import Data
from knowable.tables.column_names import names_category, names_entity
from knowable.tables.in_memory import load
from knowable.tables.words import tokens

from .names import Naming, coordinates, is_marked, naming

# These counts are judgements: lower proposes ordinary categories, and higher misses small
# studies. This one is above the days of the week and most rating scales.
_FEWEST_GROUPS = 10
# A column that is named like an entity needs fewer groups.
_FEWEST_NAMED = 5
# Of a dozen places or clusters, some lie near enough to become one.
_FEWEST_CLUSTERS = 8
# With fewer values, a column that nothing names as a unit may well be a code for months, grades or
# types. So being sorted, or ending in `_id`, is no sign of an entity there.
_MOST_CODES = 14
# Plain words are usually categories, so they need more. So does any column that is to count for its
# shared labels alone, unless it is named like a subject.
MANY_GROUPS = 30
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
# Clusters are a category's kinds if this share of the rows are in their kind's main cluster. The rest
# are outliers, or a kind that has two forms. Four classes of two subjects each reach only a half.
_IN_MAIN_CLUSTER = 0.7
# A table with more pairs of coordinates than this has a route or an outline in each row.
_MOST_COORDINATES = 2
# A map with no separate places is halved five times, into 32 blocks: enough to fill folds evenly.
_HALVINGS = 5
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
    way: Literal["column", "piece", "places", "blocks", "runs", "fingerprint"]
    numbers: Ints
    """Each row's group, from 0."""
    columns: tuple[Column, ...] = ()
    """The identifier, or the two coordinates."""
    pattern: str | None = None
    naming: Naming = Naming.NOTHING
    named: bool = False
    """Whether its name or its form says that it identifies something."""
    memorable: bool = False
    """Whether a model that is given the column can only be memorising it."""
    is_label: bool = False
    """Whether the column surely measures nothing, so that no honest model has a use for it."""
    repeats_a_unit: bool = False
    """Whether it is so surely an entity that shared labels are enough, whatever a model gains."""
    constant_columns: tuple[str, ...] = ()
    """The columns that are constant within a run."""
    points: Floats | None = None
    """Each row's place on a map."""

    def points_of(self, rows: Ints) -> Floats | None:
        return None if self.points is None else self.points[rows]

    @property
    def count(self) -> int:
        return int(self.numbers.max()) + 1

    @property
    def plausible(self) -> bool:
        sizes, rows = np.bincount(self.numbers), len(self.numbers)
        repeated = sizes[sizes > 1]
        is_a_unit = self.naming in (Naming.SUBJECT, Naming.CLUSTER)
        fewest = _FEWEST_NAMED if is_a_unit else _FEWEST_GROUPS
        if self.way in ("places", "fingerprint"):
            fewest = _FEWEST_CLUSTERS
        # An identifier counts if a tenth of the rows repeat it. A guess must explain half of them.
        share = 0.1 if self.named else 0.5
        if self.naming is Naming.SUBJECT:
            # Even a few patients who come back are worth a look.
            share = 0.02
        enough = len(repeated) >= fewest and repeated.sum() >= share * rows
        return bool(enough and sizes.max() <= _LARGEST_SHARE * rows)


def _without_a_role(data: Data) -> list[Column]:
    examples = data.examples
    roles = {examples.target, examples.time_column, examples.split_column, examples.site}
    return [column for column in examples.table.columns if column not in roles]


def from_columns(data: Data) -> Iterator[Candidate]:
    """Repeated identifiers and pieces of identifiers, those with a telling name first."""
    examples = data.examples
    rows = np.arange(0, examples.count, examples.count // _PREVIEW_ROWS + 1)
    likely = list(filter(_might_identify, load(data, _without_a_role(data), rows)))
    # Of two that are named alike, the finer is the entity, and the other a group of entities.
    likely.sort(key=lambda variable: (naming(variable.name).value, -len(variable.levels)))
    declared = set(examples.unit_columns)
    for variable in load(data, [variable.column for variable in likely[:_MOST_COLUMNS]]):
        if variable.column not in declared:
            yield _whole_column(variable)
        # Codes with under four rows each name records, so the entity may be a piece of the code.
        if _coded(variable) and len(variable.levels) > len(variable.values) / 4:
            yield from _pieces(variable)


def _whole_column(variable: Variable) -> Candidate:
    called, count = naming(variable.name), len(variable.levels)
    marked, is_word = is_marked(variable.name), not (variable.ordered or _coded(variable))
    if called is Naming.SUBJECT and is_word and not marked and count < MANY_GROUPS:
        # A few words under `animal` or `device` are as likely to be kinds.
        called = Naming.CLUSTER
    if called is Naming.SUBJECT and variable.missing.mean() > 0.5:
        # What most rows lack, such as a guest's company, is not what the rows are about.
        called = Naming.CLUSTER
    is_subject = called is Naming.SUBJECT
    counts_up = variable.ordered and bool(np.all(np.diff(variable.values) >= 0))
    memorable = is_subject or (called is Naming.CLUSTER and marked and count >= _FEWEST_GROUPS)
    if count > _MOST_CODES:
        memorable |= counts_up or called is Naming.IDENTIFIER
    is_coded = count > _MOST_CODES and _coded(variable)
    is_a_unit = called is Naming.CLUSTER or (called is Naming.IDENTIFIER and marked)
    return Candidate(
        "column",
        _groups(variable.codes, variable.missing),
        (variable.column,),
        naming=called,
        named=memorable or is_coded or called is Naming.CLUSTER,
        memorable=memorable,
        is_label=_is_label(variable) and called is not Naming.NOTHING,
        repeats_a_unit=is_subject or (count >= MANY_GROUPS and (is_a_unit or _is_panel(variable))),
    )


def _is_label(variable: Variable) -> bool:
    """A number that is only called `engine` or `family` may be its size."""
    return is_marked(variable.name) or names_entity(variable.name) or not variable.ordered


def _is_panel(variable: Variable) -> bool:
    """Whether each value has one stretch of rows, and most have the full number of occasions."""
    sizes = np.bincount(variable.codes)
    return _in_stretches(variable) and bool(np.median(sizes) == sizes.max())


def _in_stretches(variable: Variable) -> bool:
    return bool(np.count_nonzero(np.diff(variable.codes)) <= variable.codes.max())


def _has_even_sizes(variable: Variable) -> bool:
    """A count thins out into a tail, which puts the median size far below the mean."""
    sizes = np.bincount(variable.codes)[: len(variable.levels)]
    return bool(np.median(sizes) > 0.6 * sizes.mean())


def _might_identify(variable: Variable) -> bool:
    called = naming(variable.name)
    if variable.kind in ("time", "text") or called is Naming.CATEGORY:
        return False
    if not (len(variable.levels) and variable.whole):
        return False
    if called is not Naming.NOTHING:
        return _is_label(variable) or _in_stretches(variable) or _has_even_sizes(variable)
    count = len(variable.levels)
    if variable.kind == "category":
        return count >= (_FEWEST_GROUPS if _coded(variable) else MANY_GROUPS)
    if count < _FEWEST_GROUPS:
        return False
    # An unnamed number is an identifier if it counts up with the rows, or has no order at all.
    values = variable.values[~variable.missing]
    # Numbered entities start at 0 or 1, skip few numbers, and have similar sizes.
    numbered = variable.levels[0] <= 1 and np.ptp(variable.levels) < 1.2 * count
    if np.all(np.diff(values) >= 0) or (numbered and _has_even_sizes(variable)):
        return True
    return count < len(values) and _is_panel(variable)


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
            yield Candidate("piece", numbers, (variable.column,), pattern, named=True)


def _groups(codes: Ints, unknown: Mask) -> Ints:
    """An unknown identifier is neither one entity nor many, so each such row stands alone."""
    return renumber(each_alone(codes, unknown))


def from_places(data: Data) -> Iterator[Candidate]:
    """Rows whose coordinates lie close together, and failing that, blocks of the map."""
    for pair in islice(coordinates(_without_a_role(data)), _MOST_COORDINATES):
        columns = (pair.north, pair.east) if pair.in_degrees else (pair.east, pair.north)
        east, north = load(data, [pair.east, pair.north])
        unknown = east.missing | north.missing
        if east.kind != "number" or north.kind != "number" or unknown.all():
            continue
        points = np.column_stack([east.values, north.values])
        middle = np.median(points[~unknown], axis=0)
        points[unknown] = middle
        if pair.in_degrees and abs(middle[1]) < 90:
            # Meridians draw together towards the poles.
            points[:, 0] *= np.cos(np.radians(middle[1]))
        codes = np.zeros(len(unknown), dtype=np.intp)
        for places in separate_places(points[~unknown]):
            codes[~unknown] = places
            yield Candidate("places", _groups(codes, unknown), columns, points=points)
        if pair.on_a_map:
            codes[~unknown] = blocks(points[~unknown], _HALVINGS)
            yield Candidate("blocks", _groups(codes, unknown), columns, points=points)


def from_runs(data: Data) -> Iterator[Candidate]:
    """Stretches of rows over which some columns, such as a person's age and sex, are constant."""
    examples = data.examples
    assert examples.target
    first_rows = np.arange(min(examples.count, _PREVIEW_ROWS))
    # A column that the model is not given still shows whose rows they are.
    columns = dict.fromkeys([*examples.features, examples.target, *_without_a_role(data)])
    preview = load(data, list(columns), first_rows)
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
    if np.median(np.bincount(runs)) < 3:
        return
    # A table that is sorted by a category has a few runs too, but one column makes them.
    traits = [variables[index] for index in of_entity]
    measured = [one for one in traits if one.ordered and one.column != examples.target]
    if runs[-1] >= _MOST_CODES or len(measured) > 1:
        yield Candidate("runs", runs, constant_columns=tuple(one.name for one in traits))


def _comes_in_runs(variable: Variable) -> bool:
    if variable.kind == "time":
        return False
    if names_category(variable.name) and not _is_an_unsorted_age(variable):
        return False
    by_chance = 1 - np.sum((np.bincount(variable.codes) / len(variable.codes)) ** 2)
    changes = np.mean(np.diff(variable.codes) != 0)
    # It must change at most half as often as it would if shuffled, which runs of two rows achieve.
    # A column that is about nine tenths one value has long runs in any order, and so is left out.
    return bool(by_chance > 0.2 and changes <= 0.5 * by_chance)


def _is_an_unsorted_age(variable: Variable) -> bool:
    """From one person to the next, age falls as often as it rises. In a sorted table it seldom does."""
    if variable.kind != "number" or "age" not in tokens(variable.name):
        return False
    steps = np.diff(variable.values)
    rises, falls = np.sum(steps > 0), np.sum(steps < 0)
    return bool(2 * min(rises, falls) > max(rises, falls))


def from_clusters(data: Data) -> Iterator[Candidate]:
    """Clusters with empty or thinly filled space between them. The label plays no part."""
    examples = data.examples
    assert examples.target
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
        Candidate("fingerprint", wider): _growth(wider, narrower)
        for narrower, wider in pairwise(reversed(clusterings))
        if Candidate("fingerprint", wider).plausible
    }
    found = []
    if growths and min(growths.values()) <= _STABLE_GROWTH:
        found.append(min(growths, key=lambda candidate: growths[candidate]))
    if (clouds := separate_clouds(points, ones, others, _FEWEST_CLUSTERS)) is not None:
        found.append(Candidate("fingerprint", clouds))
    # Each way errs by joining neighbours, so the finer is the better.
    found = [candidate for candidate in found if candidate.plausible]
    if finest := min(found, key=lambda candidate: _pairs(candidate.numbers), default=None):
        target = load(data, [examples.target])[0]
        categories = list(filter(_may_name_kinds, variables))
        if target.whole:
            categories.append(target)
        if not _are_kinds(finest.numbers, categories):
            yield finest


def _pairs(clusters: Ints) -> float:
    return float(np.sum(np.bincount(clusters) ** 2.0))


def _growth(wider: Ints, narrower: Ints) -> float:
    """How far the clusters fall apart at the shorter radius: in number, or else in the pairs they hold.

    A dozen large clusters shed many single rows, which multiplies their number and changes little.
    """
    return float(min(narrower.max() / wider.max(), _pairs(wider) / _pairs(narrower)))


def _may_name_kinds(variable: Variable) -> bool:
    """Kinds have names or codes. A dozen subjects' ages or weights are neither."""
    if not variable.ordered:
        return True
    if names_category(variable.name) and "age" not in tokens(variable.name):
        return True
    return variable.whole and bool(np.all(np.diff(variable.levels) == 1))


def _are_kinds(clusters: Ints, variables: list[Variable]) -> bool:
    """Whether the clusters are only the classes of the target, or of a category such as a species."""
    for variable in variables:
        if len(variable.levels) >= MANY_GROUPS:
            continue
        together = np.zeros((len(variable.levels) + 1, clusters.max() + 1))
        np.add.at(together, (variable.codes, clusters), 1)
        # Two kinds that look alike may share a cluster.
        if together.max(axis=1).sum() >= _IN_MAIN_CLUSTER * len(clusters):
            return True
    return False
