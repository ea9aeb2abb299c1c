"""The whole search for features that read the unknowable: each example's own cells, then the cuts."""

from dataclasses import dataclass, field

import numpy as np

from knowable.stats.variables import Mask
from knowable.tables import Data
from knowable.tables.data import once
from knowable.tables.in_memory import moments

from .controls import probe_of
from .convictions import Conviction
from .future import FutureSearch
from .own_row import OwnRowSearch

# What `reads-test` needs at most. It never gets more than a quarter of a small budget.
_FOR_READS_TEST = 5
# With a time, the examples' own cells get this share of the runs, and the cuts get the rest.
_SHARE_FOR_OWN_CELLS = 0.4


@dataclass
class Unknowable:
    convictions: dict[str, Conviction]
    compared: Mask
    unplaced: Mask
    """The examples with no key, or no moment."""
    unresolved: list[str]
    """Features that moved, and that no run was left to try."""
    refitted: list[str] = field(default_factory=list)
    undated: list[str] = field(default_factory=list)
    """Both as in `OwnRowSearch`, less those that were convicted."""
    failures: list[str] = field(default_factory=list)
    cut: bool = False
    """Whether the study has a time to cut at."""
    removed_records: bool = False
    ran_out: bool = False


@once
def search_unknowable(data: Data) -> Unknowable:
    probe = probe_of(data)
    runner, earlier = probe.runner, len(probe.runner.failures)
    limit = runner.budget - (min(_FOR_READS_TEST, runner.budget // 4) if data.split else 0)
    own_limit = limit
    if data.examples.time_column:
        own_limit = runner.runs + round(_SHARE_FOR_OWN_CELLS * (limit - runner.runs))
    own_row = OwnRowSearch(probe, own_limit)
    if probe.features:
        own_row.search()
    found = Unknowable(
        dict(own_row.convictions), own_row.compared, ~runner.whole.given, own_row.unresolved
    )
    if data.examples.time_column:
        future = FutureSearch(probe, own_row, limit)
        future.search()
        found.convictions |= future.convictions
        # A cut also takes the example's own cells, and so settles what was left open.
        found.unresolved = future.unresolved
        if future.compared.any() or future.ran_out:
            found.compared = future.compared & runner.whole.returned
        found.unplaced |= np.isnan(moments(data))
        found.cut, found.removed_records, found.ran_out = (
            True,
            future.removed_records,
            future.ran_out,
        )
    found.refitted = sorted(own_row.refitted - found.convictions.keys())
    found.undated = [name for name in own_row.undated if name not in found.convictions]
    found.failures = runner.failures[earlier:]
    return found
