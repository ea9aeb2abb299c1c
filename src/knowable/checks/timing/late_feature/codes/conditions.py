"""Turns the codes and bounds that a search proposes into trials, and into words that may be shown."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from math import log2

import numpy as np

from knowable.engines import Column
from knowable.stats.variables import Mask
from knowable.study.recipes import Codes, Range, Scalar, Where
from knowable.tables.personal import may_name_kind
from knowable.tables.recipes import Recipe

from ..trials import Found, Trial
from .pool import CodedRecords

# Choosing one of the usual windows, or a round number as a bound, is about a choice among 32.
_BITS_FOR_A_CHOICE = 5
_RARE = "(rare codes)"
_PASSES = {"min": np.greater_equal, "max": np.less_equal, "above": np.greater, "below": np.less}


@dataclass(frozen=True)
class Proposal:
    """Which records a feature may read: those of some groups of codes, with a value within bounds."""

    coded: CodedRecords
    groups: Sequence[int]
    has_rare_codes: bool = False
    value: Column | None = None
    bounds: Range | None = None
    unit: str = ""
    """Words for the unit into which the values are converted."""

    @property
    def meets(self) -> Mask:
        """For each record in the pool."""
        meets = self.coded.records_of(self.groups)
        for side, bound in self._sides.items():
            values = self.coded.pool.histories.values(self.value)[0]
            meets &= _PASSES[side](values, bound)
        return meets

    def as_trial(self, recipe: Recipe) -> Trial:
        """It has only what the screen needs. `complete` adds the rest to one that survives."""
        return Trial(recipe, found=Found(0, self.has_rare_codes, {}, ()))

    def complete(self, trials: Iterable[Trial], words: frozenset[str]) -> list[Trial]:
        """`words` are those of the feature's name."""
        if not (trials := list(trials)):
            return []
        coded, where, shown = self.coded, Where(), Where()
        if coded.column:
            where[coded.column.name], shown[coded.column.name] = self._codes(), self._shown()
        if self.value and self.bounds:
            where[self.value.name] = shown[self.value.name] = self.bounds
        bits = len(self.groups) * log2(len(coded.groups))
        bits += _BITS_FOR_A_CHOICE * (1 + len(self._sides))
        concepts = [coded.labels[code] for code in coded.codes_of(self.groups) if coded.is_concept]
        is_named = any(words & coded.groups[group].words for group in self.groups)
        found = Found(
            bits, self.has_rare_codes, shown, tuple(concepts), len(self.groups), is_named, self.unit
        )
        sql = coded.pool.histories.events.where(where, "a feature's codes")
        return [
            replace(trial, recipe=replace(trial.recipe, where=sql), where=where, found=found)
            for trial in trials
        ]

    @property
    def _sides(self) -> dict[str, float]:
        return self.bounds.model_dump(exclude_none=True) if self.bounds else {}

    def _parts(self) -> Iterable[tuple[str, str, int]]:
        """For each value of the condition: its key in `Codes`, the value, and its group."""
        coded = self.coded
        for number in sorted(self.groups, key=lambda number: coded.groups[number].codes):
            group = coded.groups[number]
            if group.prefix:
                yield "starts_with", group.prefix, number
            elif group.ancestor:
                yield "descendants_of", group.ancestor, number
            else:
                yield from (("among", coded.labels[code], code) for code in group.codes)

    def _codes(self) -> tuple[Scalar, ...] | Codes:
        assert self.coded.column
        is_number = self.coded.column.kind.numeric
        return _condition(
            (key, int(value) if is_number and value.isdecimal() and key == "among" else value)
            for key, value, _ in self._parts()
        )

    def _shown(self) -> tuple[Scalar, ...] | Codes:
        coded, pool, parts = self.coded, self.coded.pool, []
        assert coded.column
        for key, value, group in self._parts():
            entities = len(np.unique(pool.entities[coded.by_kind([group]).sum(axis=1) > 0]))
            if may_name_kind(pool.histories.events, coded.column, value, entities):
                name = coded.names.get(value)
                parts.append((key, f"{value} ({name})" if name else value))
            else:
                parts.append(("among", _RARE))
        return _condition(sorted(parts, key=lambda part: part[1] == _RARE))


def _condition(parts: Iterable[tuple[str, Scalar]]) -> tuple[Scalar, ...] | Codes:
    keys: dict[str, list[Scalar]] = {}
    for key, value in dict.fromkeys(parts):
        keys.setdefault(key, []).append(value)
    return tuple(keys["among"]) if keys.keys() == {"among"} else Codes.model_validate(keys)
