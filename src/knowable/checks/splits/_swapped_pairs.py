"""The finding for held-out pairs that train with their ends swapped."""

import numpy as np

from knowable.checks.splits._affected import affected_sets
from knowable.checks.splits._clusters import comparisons, with_clusters
from knowable.checks.wording import SAMPLE_ROWS, named
from knowable.findings import Evidence, Finding, SplitAgain, Text, Verdict, sentences
from knowable.grouping.swapped_pairs import swapped_pairs
from knowable.tables import Data


def swapped_across(data: Data, compared: int) -> Finding | None:
    if not (swapped := swapped_pairs(data)):
        return None
    # A pair has an even number one way round, and the next odd number the other way.
    ways = 2 * swapped.clusters + swapped.is_reversed
    partners = np.full(len(ways), -1)
    for training, held_out in comparisons(data):
        trains = np.full(2 * len(ways), -1)
        trains[ways[training]] = training
        partners[held_out] = np.maximum(partners[held_out], trains[ways[held_out] ^ 1])
    if not len(rows := np.flatnonzero(partners >= 0)):
        return None
    says = "{n:held-out row} {n:is|are} a training row with its ends swapped, in {ends}."
    if swapped.mirrored:
        says += " The label turns over with them."
    pairs = (np.column_stack([rows, partners[rows]])[:SAMPLE_ROWS] + 1).tolist()
    return Finding(
        Verdict.SUSPECT,
        sentences(Text(says, n=len(rows), ends=named(swapped.ends)), affected_sets(data, rows)),
        Text(
            "Keep both directions of a pair on one side, or add the reversed rows after splitting."
        ),
        SplitAgain(),
        counts={"compared": compared, "rows": len(rows), "swapped": len(rows)},
        evidence=(Evidence("First swapped pairs", ["held-out row", "reverses row"], pairs),),
        tables={"rows": lambda: with_clusters(data, swapped.clusters, rows)},
    )
