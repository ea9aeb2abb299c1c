"""The external sets and the sites, as two ways to part the rows into places that have a score."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from knowable.stats.variables import Ints, Mask
from knowable.tables import Data
from knowable.tables.sites import sites_of


@dataclass(frozen=True, eq=False)
class Places:
    kind: Literal["external set", "site"]
    numbers: Ints
    """Each example's place, as a position in `names`, or -1 if it has none."""
    names: list[str]
    scored: Mask
    """For each place, whether a score rests on some of its rows."""

    def rows_of(self, places: list[int]) -> Mask:
        return np.isin(self.numbers, places)


def scored_places(data: Data) -> list[Places]:
    partitions, split = [], data.split
    if split and split.external:
        numbers = np.full(data.examples.count, -1)
        for number, side in enumerate(split.external):
            numbers[rows_on(data, [side])] = number
        names = [split.sides[side].name for side in split.external]
        partitions.append(Places("external set", numbers, names, np.ones(len(names), dtype=bool)))
    if data.examples.site:
        sites = sites_of(data)
        tested = sites.numbers
        if split and not split.fault:
            sides = [side for own in split.test_sets().values() for side in own]
            tested = tested[rows_on(data, sides)]
        scored = np.isin(np.arange(len(sites.names)), tested)
        partitions.append(Places("site", sites.numbers, sites.names, scored))
    return [places for places in partitions if places.scored.any()]


def rows_on(data: Data, sides: Sequence[int]) -> Mask:
    """The examples that are on any of these sides of the split."""
    assert data.split
    chosen = f"side IN ({', '.join(map(str, sides))})"
    positions = data.engine.arrow(f"SELECT row_no - 1 FROM {data.split.rows} WHERE {chosen}")[0]
    rows = np.zeros(data.examples.count, dtype=bool)
    rows[np.asarray(positions)] = True
    return rows
