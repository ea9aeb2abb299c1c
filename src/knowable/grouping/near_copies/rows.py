"""Rows of mixed columns that agree in most of what they say."""

from collections.abc import Sequence

import numpy as np

from knowable.stats.variables import Floats, Ints, Mask

from .candidates import by_minhash
from .fields import Cells
from .strangers import Tail, least_likely, random_pairs
from .weighing import PAIRS_AT_ONCE, Scales

_AGREEING_SHARE, _CHANCE_REPEATS = 0.6, 0.1
_ROUNDS, _BENEFIT = 2, 3


def link_rows(
    columns: Sequence[Cells], entities: Ints, seed: int, *, stable: bool
) -> tuple[tuple[Ints, Ints], bool]:
    """The pairs of near rows, and whether the rows say too little for such a search.

    `stable` says that the study chose these columns as those that a copy keeps.
    """
    same = np.zeros(len(entities), dtype=np.intp)
    for column in columns:
        _, firsts, same = np.unique(
            same * (column.levels + 1) + column.codes, return_index=True, return_inverse=True
        )
    if len(firsts) < 2:
        return (firsts[:0], firsts[:0]), True
    # Copies are compared as one row, so that a much repeated one costs nothing and hides nothing.
    fields = [column.field(firsts) for column in columns]
    copied = np.flatnonzero(np.bincount(same) > 1)
    ones, others = by_minhash(fields, entities[firsts], seed)
    scales = Scales(fields, random_pairs(len(firsts), seed, PAIRS_AT_ONCE))
    evidence, agreeing = scales.weigh(ones, others)
    kept = agreeing >= _AGREEING_SHARE
    ones, others, evidence = ones[kept], others[kept], evidence[kept]
    for _ in range(_ROUNDS):
        likely = evidence + _BENEFIT >= least_likely(evidence + _BENEFIT, len(firsts))
        scales.learn(ones[likely], others[likely])
        evidence = scales.weigh(ones, others)[0]
    if not len(ones) + len(copied):
        return (ones, others), False
    strangers = scales.weigh(*random_pairs(len(firsts), seed))[0]
    alike = _beyond_chance(evidence, strangers, len(firsts))
    # Apart, so that many exact copies do not lower the bar for near ones.
    if not (stable and _few_by_chance(scales, len(copied), len(firsts))):
        copied = copied[_beyond_chance(scales.weigh(copied, copied)[0], strangers, len(firsts))]
    copies = np.flatnonzero(np.isin(same, np.concatenate([ones[alike], others[alike], copied])))
    links = (
        np.append(firsts[ones[alike]], firsts[same[copies]]),
        np.append(firsts[others[alike]], copies),
    )
    return links, not _copies_would_show(scales, strangers, len(firsts))


def _copies_would_show(scales: Scales, strangers: Floats, count: int) -> bool:
    """Whether the search would notice if a tenth of the rows had a perfect copy."""
    rows = np.arange(0, count, max(10, count // PAIRS_AT_ONCE + 1))
    return bool(_beyond_chance(scales.weigh(rows, rows)[0], strangers, count).mean() >= 0.5)


def _beyond_chance(evidence: Floats, strangers: Floats, count: int) -> Mask:
    least = np.inf
    # The copies that are found first are no strangers, and had made chance seem larger than it is.
    for _ in range(_ROUNDS):
        least = min(
            least, Tail.of(strangers[strangers < least], count).least_beyond_chance(evidence, count)
        )
    return evidence >= least


def _few_by_chance(scales: Scales, copied: int, count: int) -> bool:
    """Whether chance would repeat only a small part of the `copied` rows among `count`."""
    rows = np.arange(0, count, count // PAIRS_AT_ONCE + 1)
    repeats = np.exp(-scales.of_no_change(rows)).mean() * count**2 / 2
    return bool(repeats <= _CHANCE_REPEATS * copied)
