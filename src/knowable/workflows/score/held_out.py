"""The rows that are scored together: the study's own held-out ones, and each external set."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from knowable.errors import InputError
from knowable.stats.variables import Ints, Mask, renumber
from knowable.tables import Data
from knowable.tables.in_memory import unit_numbers
from knowable.tables.places import rows_on


@dataclass(frozen=True, eq=False)
class HeldOut:
    data: Data
    rows: Mask
    name: str | None = None
    """None if the study has no split."""
    is_external: bool = False

    @cached_property
    def entities(self) -> Ints:
        """A number for each row's entity, from 0 among these rows. Other rows have -1."""
        examples = self.data.examples
        numbers = np.full(examples.count, -1)
        numbers[self.rows] = np.arange(np.count_nonzero(self.rows))
        if examples.units:
            numbers[self.rows] = renumber(unit_numbers(self.data, examples.units[0].sql)[self.rows])
        return numbers


def held_out_sets(data: Data) -> list[HeldOut]:
    """The internal set, which may have no rows, and then the external ones."""
    _refuse_unknown_entities(data)
    count = data.examples.count
    if not (split := data.split):
        return [HeldOut(data, np.ones(count, dtype=bool))]
    sets = [
        HeldOut(data, rows_on(data, own), name, split.sides[own[0]].external)
        for name, own in split.test_sets().items()
    ]
    if not sets or sets[0].is_external:
        sets.insert(0, HeldOut(data, np.zeros(count, dtype=bool)))
    return sets


def tuning_sides(data: Data) -> Iterator[HeldOut]:
    """The sides that are not scored, and so may be used to choose a threshold."""
    if split := data.split:
        scored = {side for own in split.test_sets().values() for side in own}
        for side in set(range(len(split.sides))) - scored:
            yield HeldOut(data, rows_on(data, [side]))


def _refuse_unknown_entities(data: Data) -> None:
    examples = data.examples
    unit = examples.units[0] if examples.units else None
    if unit and (unknown := data.engine.count(f"{examples.core} WHERE {unit.sql} IS NULL")):
        raise InputError(
            f"{examples.table.label}, column {unit.name!r} is missing on {unknown:,} rows, which "
            "might be one entity or many. Fill it in, or remove those rows."
        )
