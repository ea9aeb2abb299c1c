"""The whole search for features that read the unknowable: each example's own cells, then the cuts."""

from dataclasses import dataclass, field

import numpy as np

from knowable.stats.variables import Mask
from knowable.tables import Data
from knowable.tables.data import once
from knowable.tables.row_times import moments

from .controls import probe_of
from .cuts import Cutter
from .future import FutureSearch
from .leaks import Leak
from .own_row import OwnRowSearch

# `HeldOutSearch` makes at most this many runs, which are kept back for it if the study has a split.
_FOR_HELD_OUT = 5
# With a time, the examples' own cells get this share of the runs. A judgement: the cuts get the
# larger share, since they also have to tell what is read and how far ahead.
_SHARE_FOR_OWN_ROW = 0.4


@dataclass
class SearchResult:
    leaks: dict[str, Leak]
    compared: Mask
    unplaced: Mask
    """The examples with no key, or no moment."""
    unresolved: list[str]
    """Features that moved, and that no run was left to try."""
    refitted: list[str] = field(default_factory=list)
    """As in `OwnRowSearch`, less the leaks."""
    undated: list[str] = field(default_factory=list)
    """As in `OwnRowSearch`, less the leaks."""
    failures: list[str] = field(default_factory=list)
    """The errors of the runs on which the code failed."""
    removed_records: bool = False
    """Whether any run took something from a source."""
    ran_out: bool = False
    """Whether a cut was wanted when no run was left."""


@once
def search_unknowable(data: Data) -> SearchResult:
    probe = probe_of(data)
    runner, earlier_failures = probe.runner, len(probe.runner.failures)
    # The held-out search gets at most a quarter of a small budget, so that this one keeps most of it.
    reserve = min(_FOR_HELD_OUT, runner.budget // 4) if data.split else 0
    limit = own_row_limit = runner.budget - reserve
    if data.examples.time_column:
        own_row_limit = runner.runs + round(_SHARE_FOR_OWN_ROW * (limit - runner.runs))
    own_row = OwnRowSearch(probe, own_row_limit)
    if probe.features:
        own_row.search()
    keyless = ~runner.baseline.given
    result = SearchResult(own_row.leaks, own_row.compared, keyless, own_row.unresolved)
    if data.examples.time_column:
        cutter = Cutter(runner, limit)
        future = FutureSearch(probe, own_row, cutter)
        future.search()
        result.leaks = own_row.leaks | future.leaks
        # A cut also takes the example's own cells, and so settles what was left open.
        result.unresolved = future.unresolved
        if future.compared.any() or cutter.ran_out:
            result.compared = future.compared & runner.baseline.returned
        result.unplaced |= np.isnan(moments(data))
        result.removed_records, result.ran_out = cutter.removed_records, cutter.ran_out
    result.refitted = sorted(own_row.refitted - result.leaks.keys())
    result.undated = [name for name in own_row.undated if name not in result.leaks]
    result.failures = runner.failures[earlier_failures:]
    return result
