"""Tells a statistic of all examples, such as a scaler's, from a look at an example's own future.

Both change when later examples are removed. Only the first changes every example alike.
"""

from collections.abc import Callable

import numpy as np

from knowable.stats.variables import Floats, Mask

from .comparing import Output, shifts
from .convictions import Conviction
from .cuts import Cut, Cutter, Part
from .runs import EXAMPLES

Run = Callable[[dict[Part, Mask], str], Output | None]

# One refit moves two sets of examples by amounts within this factor of each other.
_ALIKE = 3
# Cutting so few entities hardly moves a statistic of all, so what each reads of its own stands out.
_SHARE_OF_ENTITIES = 0.05
# In standard deviations: well above the rounding of single precision.
_ON_THE_LINE = 1e-4


def pooled(
    convicted: list[Conviction], whole: Output, cutter: Cutter, run: Run
) -> list[Conviction]:
    """Those of the `convicted` that two more runs show to be fitted on all examples, and no worse."""
    cuts = [conviction.cut for conviction in convicted if conviction.cut]
    if not cuts:
        return []
    deepest = max(cuts, key=lambda cut: np.sum(cutter.times > cut.examples))
    convicted = _reach_far_back(convicted, deepest, whole, cutter, run)
    if not convicted:
        return []
    if len(np.unique(cutter.entities)) == 1:
        return _read_the_past_too(convicted, whole, cutter, run)
    return _ignore_their_own_entity(convicted, whole, cutter, run)


def _reach_far_back(
    convicted: list[Conviction], cut: Cut, whole: Output, cutter: Cutter, run: Run
) -> list[Conviction]:
    """Without the later examples, a window moves those near the cut, and a fit moves the rest as much."""
    later = cutter.times > cut.examples
    if not later.any() or not (
        output := run({(EXAMPLES, "rows"): later}, "later examples removed")
    ):
        return []
    near = cut.watched & (cutter.times > np.median(cutter.times[cut.watched]))
    found = []
    for conviction in convicted:
        sizes = _sizes(whole, output, conviction.feature)
        alike = sizes.any() and _no_larger(sizes[near], sizes[~near])
        if alike and not _is_a_scaled_window(whole, output, conviction.feature, near):
            found.append(conviction)
    return found


def _is_a_scaled_window(whole: Output, output: Output, feature: str, near: Mask) -> bool:
    """Whether the examples far from the cut were only rescaled, and those near it changed further."""
    old, new = whole.features.get(feature), output.features.get(feature)
    if old is None or new is None or old.dtype == object or new.dtype == object:
        return False
    filled = output.given & np.isfinite(old) & np.isfinite(new)
    far = filled & ~near
    if len(np.unique(old[far])) < 3:  # Any two values lie on a line.
        return False
    line = np.polynomial.Polynomial.fit(old[far], new[far], 1)
    off_the_line = np.abs(line(old[filled]) - new[filled]) > _ON_THE_LINE * np.std(new[filled])
    return bool(off_the_line.any() and not off_the_line[far[filled]].any())


def _read_the_past_too(
    convicted: list[Conviction], whole: Output, cutter: Cutter, run: Run
) -> list[Conviction]:
    """In one series, a total of all that is still to come also reaches far back. It reads no past."""
    earlier = cutter.times < np.nanquantile(cutter.times, 0.75)
    if not (output := run({(EXAMPLES, "rows"): earlier}, "earlier examples removed")):
        return []
    return [found for found in convicted if shifts(whole, output, found.feature).any()]


def _ignore_their_own_entity(
    convicted: list[Conviction], whole: Output, cutter: Cutter, run: Run
) -> list[Conviction]:
    """With a few entities cut, their examples must move no more than those of the others."""
    rows = np.flatnonzero(whole.given & ~np.isnan(cutter.times))
    few = max(1, round(_SHARE_OF_ENTITIES * len(np.unique(cutter.entities))))
    chosen = np.zeros_like(whole.given)
    chosen[np.random.default_rng(0).choice(rows, min(few, len(rows)), replace=False)] = True
    chosen[[conviction.row for conviction in convicted]] = True
    parts = cutter.parts(cutter.each_at_its_own(chosen))
    parts.pop((EXAMPLES, "labels"), None)
    if not parts:
        return convicted
    if not (output := run(parts, "a few entities cut")):
        return []
    others = ~np.isin(cutter.entities, cutter.entities[chosen])
    found = []
    for conviction in convicted:
        sizes = _sizes(whole, output, conviction.feature)
        if _no_larger(sizes[chosen], sizes[others]):
            found.append(conviction)
    return found


def _sizes(whole: Output, output: Output, feature: str) -> Floats:
    """How far each example moved, allowing for the fact that a scaler moves outliers most."""
    sizes, values = np.abs(shifts(whole, output, feature)), whole.features.get(feature)
    if values is None or values.dtype == object or not np.isfinite(values).any():
        return sizes
    finite = np.isfinite(values)
    distance = np.where(finite, np.abs(values - np.median(values[finite])), 0)
    return np.asarray(sizes / (distance + (np.std(values[finite]) or 1)))


def _no_larger(sizes: Floats, others: Floats) -> bool:
    largest = sizes.max(initial=0)
    return bool(np.isfinite(largest) and largest <= _ALIKE * others.max(initial=0))
