"""Holds the synthetic rows of a class against the split."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from knowable.findings import Verdict
from knowable.grouping.synthetic.lines import PROOF_BITS, could_end_elsewhere
from knowable.grouping.synthetic.search import Oversampled
from knowable.stats.segments import Points, Triples
from knowable.stats.threads import one_thread
from knowable.stats.variables import Ints, Mask
from knowable.tables import Data

# A violation takes this many proven rows, and this many held-out rows that they involve.
_FEWEST_PROVEN = 10
_FEWEST_TIES = 3
# Fewer ties than this share of the proven rows may be oddities of the real rows, and are a suspect.
_LEAST_TIED_SHARE = 0.005
# Among the many lines of honest oversampling, a held-out row may touch one by chance. Short of
# proof, ties count once they reach this share of the rows with strong evidence. Chance gave up to
# 2% on public tables, and a leak gives at least the share that is held out.
_CHANCE_SHARE = 0.05


@dataclass(frozen=True, eq=False)
class Ties:
    """Each mask has an entry for each of the class's triples."""

    found: Oversampled
    held_out: Mask
    start_held_out: Mask
    """Whether the row trains for the parent at the start of its line."""
    end_held_out: Mask

    @property
    def tied(self) -> Mask:
        return self.held_out | self.start_held_out | self.end_held_out

    @property
    def verdict(self) -> Verdict:
        strong, proven = self.found.margins >= 0, self.found.margins >= PROOF_BITS
        proven_ties = len(self.held_out_points(proven))
        enough = max(_FEWEST_TIES, _LEAST_TIED_SHARE * proven.sum())
        if proven_ties >= enough and proven.sum() >= _FEWEST_PROVEN:
            return Verdict.VIOLATION
        beyond_chance = max(_FEWEST_TIES, _CHANCE_SHARE * strong.sum())
        if proven_ties or len(self.held_out_points(strong)) >= beyond_chance:
            return Verdict.SUSPECT
        return Verdict.CLEAR

    def held_out_points(self, chosen: Mask | bool = True) -> Ints:
        """Those that the `chosen` triples involve.

        A parent of many rows counts once, since one coincidence would explain them all.
        """
        triples = self.found.triples
        involved = [
            triples.rows[chosen & self.held_out],
            triples.starts[chosen & self.start_held_out],
            triples.ends[chosen & self.end_held_out],
        ]
        return np.unique(np.concatenate(involved))


def ties_of(data: Data, found: Oversampled) -> Ties:
    members, triples = found.members, found.triples
    held_out, start_held_out, end_held_out = np.zeros((3, len(triples)), dtype=bool)
    for training_rows, held_out_rows in _rounds(data):
        trains, is_tested = np.zeros((2, len(members.points)), dtype=bool)
        trains[members.point_of[training_rows[members.rows]]] = True
        is_tested[members.point_of[held_out_rows[members.rows]]] = True
        held_out |= is_tested[triples.rows]
        start_held_out |= _ends_held_out(members.points, triples.reversed(), trains, is_tested)
        end_held_out |= _ends_held_out(members.points, triples, trains, is_tested)
    return Ties(found, held_out, start_held_out, end_held_out)


def ever_held_out(data: Data) -> Mask:
    """Whether each example is held out in some round."""
    ever = np.zeros(data.examples.count, dtype=bool)
    for _, held_out in _rounds(data):
        ever |= held_out
    return ever


def _ends_held_out(points: Points, triples: Triples, trains: Mask, is_tested: Mask) -> Mask:
    """Whether each row trains for the end of its line, and no training row could be that parent."""
    tied = trains[triples.rows] & is_tested[triples.ends] & ~trains[triples.ends]
    real_training = np.setdiff1d(np.flatnonzero(trains), triples.rows)
    with one_thread():
        tied[tied] = ~could_end_elsewhere(points, triples.take(tied), real_training)
    return np.asarray(tied)


def _rounds(data: Data) -> Iterator[tuple[Mask, Mask]]:
    """For each round of the split, the examples that only train, and those that are held out."""
    split = data.split
    assert split
    is_held_out = split.is_held_out(ordered=data.study.claims_later)
    placed = data.engine.arrow(f"SELECT row_no - 1, round, {is_held_out} FROM {split.rows}")
    rows, round_of, held = map(np.asarray, placed.columns)
    for number in np.unique(round_of):
        training, held_out = np.zeros((2, data.examples.count), dtype=bool)
        training[rows[(round_of == number) & ~held]] = True
        held_out[rows[(round_of == number) & held]] = True
        yield training, held_out
