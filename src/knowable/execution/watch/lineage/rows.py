"""The identity of rows. Each loaded or invented row has a number, which follows it from table to table."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from knowable.execution.watch.lineage.cells import Ints, Mask


@dataclass(frozen=True, eq=False)
class Lookalikes:
    """Sets of rows that some table could not tell apart, such as a file's own copies."""

    ids: Ints
    first: Ints
    """For each of `ids`, one row of its set."""


@dataclass(frozen=True, eq=False)
class Rows:
    ids: Ints
    lookalikes: tuple[Lookalikes, ...] = ()
    """Within these sets the `ids` are arbitrary, and only how many there are is known."""
    exact: bool = True
    """False if they were recognised by some cells alone, which a lag can shift by a row."""

    def __len__(self) -> int:
        return len(self.ids)

    def at(self, positions: Ints) -> "Rows":
        return Rows(self.ids[positions], self.lookalikes, self.exact)

    @cached_property
    def has_copies(self) -> bool:
        return len(distinct([self.ids])) < len(self)

    @cached_property
    def sure(self) -> Mask:
        """The rows whose identity is not in doubt."""
        if not self.lookalikes:
            return np.ones(len(self), bool)
        return ~np.isin(self.ids, np.concatenate([one.ids for one in self.lookalikes]))

    def split_lookalikes(self) -> tuple[Ints, Ints]:
        """The rows of each set of look-alikes that is not wholly here, and a label for their set."""
        if not self.lookalikes:
            return self.ids[:0], self.ids[:0]
        members, labels = _merged(self.lookalikes)
        is_split = np.isin(labels, labels[~np.isin(members, self.ids)])
        return members[is_split], labels[is_split]

    def apart_from(self, others: "Rows") -> "Rows":
        """These rows, where each that only looks like one of `others` is taken for a free look-alike."""
        sets = tuple(dict.fromkeys((*self.lookalikes, *others.lookalikes)))
        if not sets:
            return self
        members, labels = _merged(sets)
        is_free = ~np.isin(members, self.ids) & ~np.isin(members, others.ids)
        free: dict[int, list[int]] = {}
        for member, label in zip(members[is_free].tolist(), labels[is_free].tolist(), strict=True):
            free.setdefault(label, []).append(member)
        ids = self.ids.copy()
        clashes = np.flatnonzero(np.isin(ids, others.ids) & np.isin(ids, members))
        their_labels = labels[np.searchsorted(members, ids[clashes])]
        for place, label in zip(clashes.tolist(), their_labels.tolist(), strict=True):
            if free.get(label):
                ids[place] = free[label].pop()
        return Rows(ids, sets, self.exact)

    def among(self, others: "Rows") -> Mask:
        """Which of these rows are also in `others`.

        Of rows that look alike, only so many count as cannot be different rows.
        """
        if self.ids is others.ids:
            return np.ones(len(self), bool)
        shared = np.isin(self.ids, others.ids)
        sets = tuple(dict.fromkeys((*self.lookalikes, *others.lookalikes)))
        if not sets:
            return shared
        members, labels = _merged(sets)
        size = np.bincount(labels)
        mine, theirs = np.isin(members, self.ids), np.isin(members, others.ids)
        too_many = np.bincount(labels, mine.astype(int) + theirs) - size
        rank = occurrence(labels[mine])
        shared[np.isin(self.ids, members)] = False
        return shared | np.isin(self.ids, members[mine][rank < too_many[labels[mine]]])

    def share_among(self, others: "Rows") -> float:
        return float(self.among(others).mean()) if len(self) else 0.0


def _merged(sets: Sequence[Lookalikes]) -> tuple[Ints, Ints]:
    """The rows in any set, and a label that is the same for all that may be taken for each other."""
    from knowable.stats.graphs import components

    ids, first = np.concatenate([s.ids for s in sets]), np.concatenate([s.first for s in sets])
    members = distinct([ids])
    ends = np.searchsorted(members, ids), np.searchsorted(members, first)
    return members, components(len(members), *ends)


def joined(parts: Iterable[Rows]) -> Rows:
    """The rows that are in any of `parts`, each once."""
    parts = list({id(part.ids): part for part in parts}.values())
    if len(parts) == 1:
        return parts[0]
    sets = tuple(dict.fromkeys(one for part in parts for one in part.lookalikes))
    return Rows(distinct(part.ids for part in parts), sets, all(part.exact for part in parts))


def distinct(parts: Iterable[Ints]) -> Ints:
    """The numbers of rows that are in any of `parts`, in order. Far faster than a sort or a hash table."""
    parts = list(parts)
    present = np.zeros(max((int(part.max(initial=0)) for part in parts), default=0) + 1, bool)
    for part in parts:
        present[part[part >= 0]] = True
    return np.flatnonzero(present)


def occurrence(keys: NDArray[Any]) -> Ints:
    """For each key, how many times it has come before."""
    order = np.argsort(keys, kind="stable")
    ordered, counts = keys[order], np.empty(len(keys), np.int64)
    counts[order] = np.arange(len(keys)) - np.searchsorted(ordered, ordered)
    return counts


class Lookup:
    """Finds rows by a key, such as their hash or their number."""

    def __init__(self, keys: NDArray[Any]) -> None:
        self.unsorted = keys
        self.order = np.argsort(keys)
        self.keys = keys[self.order]

    def spans(self, wanted: NDArray[Any]) -> tuple[Ints, Ints]:
        """Where each key's rows start in `order`, and how many there are."""
        # Sorted keys are found several times faster, since they keep the cache warm.
        order = np.argsort(wanted)
        starts, ends = np.empty((2, len(wanted)), np.int64)
        starts[order] = np.searchsorted(self.keys, wanted[order])
        ends[order] = np.searchsorted(self.keys, wanted[order], side="right")
        return starts, ends - starts

    def find(self, wanted: NDArray[Any]) -> Ints:
        """The position of a row with each key, or -1."""
        if not len(self.keys):
            return np.full(len(wanted), -1)
        starts, counts = self.spans(wanted)
        return np.where(counts > 0, self.order[np.minimum(starts, len(self.order) - 1)], -1)
