"""Rows of mixed columns that agree in most of what they say."""

from collections.abc import Sequence

import numpy as np

from knowable.learning.near.candidates import by_minhash
from knowable.learning.near.fields import Cells
from knowable.learning.near.strangers import Tail, least_likely, random_pairs
from knowable.learning.near.weighing import PAIRS_AT_ONCE, Scales
from knowable.learning.variables import Ints

_AGREEING_SHARE = 0.6
_ROUNDS, _BENEFIT = 2, 3


def link_rows(columns: Sequence[Cells], entities: Ints, seed: int) -> tuple[Ints, Ints]:
    same = np.zeros(len(entities), dtype=np.intp)
    for column in columns:
        _, firsts, same = np.unique(
            same * (column.levels + 1) + column.codes, return_index=True, return_inverse=True
        )
    if len(firsts) < 2:
        return firsts[:0], firsts[:0]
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
    ones, others = np.append(ones, copied), np.append(others, copied)
    if not len(ones):
        return ones, others
    evidence = np.append(evidence, scales.weigh(copied, copied)[0])
    strangers = scales.weigh(*random_pairs(len(firsts), seed))[0]
    least = np.inf
    # The copies that are found first are no strangers, and had made chance seem larger than it is.
    for _ in range(_ROUNDS):
        tail = Tail.of(strangers[strangers < least], len(firsts))
        least = min(least, tail.least_beyond_chance(evidence, len(firsts)))
    alike = evidence >= least
    copies = np.flatnonzero(np.isin(same, [ones[alike], others[alike]]))
    return (
        np.append(firsts[ones[alike]], firsts[same[copies]]),
        np.append(firsts[others[alike]], copies),
    )
