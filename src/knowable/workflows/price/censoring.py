"""Ends each training row's follow-up where its fold's held-out period starts.

To set such rows aside, as `split` must, would leave the early events alone to learn from, and the
honest score would come out too low.
"""

from dataclasses import dataclass, replace

import numpy as np

from knowable.splitting.planner import Planner, Timing
from knowable.stats.sample import Sample
from knowable.stats.survival import Survival
from knowable.stats.variables import Fold
from knowable.tables import Data
from knowable.tables.follow_up_ends import follow_up_end


@dataclass(frozen=True, eq=False)
class Censoring:
    timing: Timing
    unit_size: int
    """The microseconds in one unit of the follow-up."""

    @classmethod
    def of(cls, data: Data, planner: Planner) -> "Censoring | None":
        end = follow_up_end(data) if planner.claim.later else None
        return cls(planner.timing, end.unit_size) if end else None

    def without_embargo(self, planner: Planner) -> Planner:
        return replace(planner, timing=self.timing._replace(label_ends=self.timing.ends))

    def apply(self, sample: Sample, fold: Fold) -> Sample:
        (training, held_out), target = fold, sample.target
        assert isinstance(target, Survival)
        deadline = np.fmin.reduce(self.timing.deadlines[held_out], initial=np.inf)
        longest = np.full(len(sample), np.inf)
        longest[training] = np.fmax(deadline - self.timing.ends[training], 0) / self.unit_size
        is_cut = target.time > longest
        time, event = np.where(is_cut, longest, target.time), np.where(is_cut, 0, target.event)
        return sample.predicting(Survival.of(time, event, target.variable))

    def leaves_events(self, sample: Sample, fold: Fold) -> bool:
        return bool(np.any(self.apply(sample, fold).target.outcome[fold[0], 1] == 1))
