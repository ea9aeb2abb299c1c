"""Reads from a study what a `Planner` goes by: the claim, the times, the strata, and the rows on no side."""

import numpy as np

from knowable.errors import InputError
from knowable.splitting.clusters import Clusters
from knowable.splitting.planner import (
    BRIDGING,
    EXTERNAL,
    IN_GAP,
    NO_SITE,
    TIED,
    UNPLACEABLE,
    Planner,
    Timing,
)
from knowable.study import Claim
from knowable.tables import Data
from knowable.tables.embargo import deadline
from knowable.tables.follow_up_ends import follow_up_end, followed_until
from knowable.tables.in_memory import all_targets
from knowable.tables.row_times import labels_surely_known, moments, on_each_row
from knowable.tables.sites import need_several_sites, numbered_within_sites


def claim_of(data: Data) -> Claim:
    """The declared claim, or else the one that the declared columns suggest."""
    examples, study = data.examples, data.study
    only_time = examples.time_column and not (examples.entity or study.moment.shifted)
    claim = study.claim or (Claim.LATER_TIMES if only_time else Claim.NEW_ENTITIES)
    if claim.later and not examples.time_column:
        raise InputError(f"The claim {claim} needs examples.time (--time) to split on.")
    if claim.later and study.moment.shifted:
        why = "the dates are shifted for each entity"
        raise InputError(f"The claim {claim} cannot be honoured, since {why}.")
    if claim.new_sites:
        need_several_sites(data)
    return claim


def plan(data: Data, claim: Claim, found: Clusters) -> Planner:
    timing = _timing(data, claim)
    numbers = np.where(found.bridging, BRIDGING, found.numbers)
    numbers[found.in_gap] = IN_GAP
    numbers[found.tied_to_external] = TIED
    numbers[found.unknown | np.isnan(timing.starts)] = UNPLACEABLE
    if found.sites is not None:
        numbers[found.sites < 0] = NO_SITE
    numbers[found.external] = EXTERNAL
    dated = found.external & ~np.isnan(timing.starts)
    until = timing.deadlines[dated].min(initial=np.inf) if claim.later else np.inf
    strata, classes = np.zeros(len(numbers), dtype=np.intp), None
    if data.examples.target:
        target = all_targets(data)
        strata, classes = target.strata(), target.class_of_row
    parts_sites = claim.new_sites or (claim.new_entities and found.tied_to_external.any())
    return Planner(
        claim,
        numbers,
        found.kept_whole,
        strata,
        classes,
        timing,
        data.seed,
        sites=found.sites,
        groupings=found.groupings,
        external_deadline=until,
        by_follow_up=claim.later and follow_up_end(data) is not None,
        hint=numbered_within_sites(data) if parts_sites else None,
    )


def _timing(data: Data, claim: Claim) -> Timing:
    examples, study = data.examples, data.study
    if not examples.time_column:
        return Timing(*np.zeros((4, examples.count)))
    starts = moments(data)
    ends = on_each_row(data, f"{examples.moment.at} + {examples.moment.width}")
    own_end = follow_up_end(data) if claim.later else None
    if study.outcome.horizon is None and not own_end:
        # There is no embargo, and it is enough that the moments themselves are in order.
        return Timing(starts, ends, label_ends=ends, deadlines=starts)
    boundary = study.moment.boundary
    deadlines = on_each_row(data, deadline(examples.moment, boundary))
    label_ends = labels_surely_known(data, boundary)
    if own_end:
        label_ends = np.fmax(label_ends, followed_until(data, own_end))
    return Timing(starts, ends, label_ends, deadlines)
