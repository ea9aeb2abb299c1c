"""Tries the proposed groupings in turn, likeliest first."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from knowable.stats.graphs import join
from knowable.stats.variables import Ints
from knowable.tables import Data
from knowable.tables.data import once
from knowable.tables.in_memory import unit_numbers
from knowable.tables.usable_rows import usable_rows

from .candidates import Candidate, from_clusters, from_columns, from_places, from_runs
from .names import Naming
from .own_split import OnSplit, on_own_split
from .support import FindLeaks, Support, is_worth_trying, measure

# Each proposal costs several models. Every way of proposing has its own allowance, so that a table
# full of codes does not keep its coordinates from being tried.
_MOST_TRIED = {from_columns: 4, from_places: 3, from_runs: 1, from_clusters: 1}

Crossing = Callable[[Data, Ints], Ints]
"""Gives the held-out rows whose group also trains for them."""


@dataclass(frozen=True, eq=False)
class Proposal:
    candidate: Candidate
    support: Support
    cut_rows: Ints | None = None
    """For a unit that was held against a split, the held-out rows whose group is in training."""
    on_split: OnSplit | None = None

    @property
    def leaks(self) -> bool:
        """On the study's split, or without one, on a split by random rows."""
        return self.on_split.leaks if self.on_split else self.support.is_a_unit


def proposals(
    data: Data, find_leaks: FindLeaks, crossing: Crossing | None = None
) -> Iterator[Proposal]:
    """Those that are tried. With `crossing`, each unit is also held against the study's split.

    A unit that stays whole counts as declared from then on, so later proposals are groups of it. That
    makes them the same before and after a new split, which keeps them all whole.
    """
    eligible, _ = usable_rows(data)
    if eligible is None:
        return
    examples = data.examples
    known = join(examples.count, [unit_numbers(data, unit.sql) for unit in examples.units])
    seen = {known.tobytes()}
    for way, allowance in _MOST_TRIED.items():
        if examples.entity and way in (from_runs, from_clusters):
            continue
        for proposed in candidates(data, way):
            candidate = _beside(known, proposed)
            if candidate.numbers.tobytes() in seen or not candidate.plausible:
                continue
            if not is_worth_trying(data, eligible, candidate, known):
                continue
            seen.add(candidate.numbers.tobytes())
            support = _support(data, proposed, known.tobytes(), find_leaks)
            proposal = Proposal(candidate, support)
            if support.is_a_unit and crossing:
                rows, on_split = crossing(data, proposed.numbers), OnSplit(leaks=False)
                if len(rows):
                    on_split = on_own_split(data, candidate, support, known)
                proposal = Proposal(candidate, support, rows, on_split)
            yield proposal
            if support.is_a_unit and (proposal.cut_rows is None or not len(proposal.cut_rows)):
                known = candidate.numbers
            if not (allowance := allowance - 1):
                break


@once
def candidates(data: Data, way: Callable[[Data], Iterator[Candidate]]) -> list[Candidate]:
    return [candidate for candidate in way(data) if candidate.plausible]


def _beside(known: Ints, candidate: Candidate) -> Candidate:
    """The candidate with the known units joined to it."""
    # Patients of one hospital are always a little alike. Where the patients are known, that is usual.
    is_the_entity = candidate.naming is Naming.SUBJECT or np.bincount(known).max() == 1
    return replace(
        candidate,
        numbers=join(len(known), [known, candidate.numbers]),
        repeats_a_unit=candidate.repeats_a_unit and bool(is_the_entity),
    )


@once
def _support(data: Data, proposed: Candidate, known_units: bytes, find_leaks: FindLeaks) -> Support:
    """The known units come as bytes, by which the result can be remembered."""
    eligible, known = usable_rows(data)[0], np.frombuffer(known_units, dtype=np.intp)
    assert eligible is not None
    return measure(data, eligible, _beside(known, proposed), known, find_leaks(data))
