"""Finds features that depend on the order of records from the same time.

Code that takes the last of two such records may take the other once any row is removed. An unstable
sort or an as-of join does so, and that reads no future.
"""

import numpy as np

from knowable.stats.variables import Ints, Mask
from knowable.tables.events import Events

from .frames import Edit
from .runs import Runner


def tied_rows(runner: Runner, features: list[str]) -> dict[str, Mask]:
    """For each feature that breaks ties by chance, the examples that have tied records."""
    data = runner.data
    tied, edits = np.zeros(data.examples.count, dtype=bool), {}
    for events in map(data.events, data.timed_sources):
        if len(rows := _examples_with_ties(events)):
            tied[rows] = True
            edits[events.name] = Edit(order=_owners_shuffled(events, data.seed))
    # Code that needs its records sorted by time may refuse them, and such code is stable.
    output = runner.run(edits, "entities in another order", may_fail=True) if edits else None
    if not output:
        return {}
    moves = {name: runner.moved(output, name) for name in features}
    return {name: tied for name, rows in moves.items() if rows.any() and tied[rows].all()}


def _examples_with_ties(events: Events) -> Ints:
    owners = events.owner_columns
    ties = f"SELECT {owners} FROM {events.records()} GROUP BY {owners}, {events.time().at} HAVING COUNT(*) > 1"
    query = f"SELECT row_no - 1 FROM {events.each_example()} SEMI JOIN ({ties}) USING ({owners})"
    return np.asarray(events.engine.arrow(query)[0])


def _owners_shuffled(events: Events, seed: int) -> Ints:
    """Each entity's records stay in their order, so code that sorts stably gives what it gave."""
    query = f"""SELECT row_no - 1 FROM {events.records(numbered=True)}
        ORDER BY hash({events.owner_columns}, {seed}), row_no"""
    return np.asarray(events.engine.arrow(query)[0])
