"""Tells a statistic of all examples, such as a scaler's, from a look at an example's own future.

Both change when later examples are removed. Only the first changes every example alike.
"""

import numpy as np

from knowable.stats.variables import Floats, Mask, distinct

from .comparing import Output, shifts
from .cuts import EXAMPLE_ROWS, LABELS, Cutter
from .leaks import Leak

# A refit is taken to move one set of examples by at most this many times as much as another.
# A judgement: lower reports more scalers as major leaks, and higher passes more windows as minor.
_LARGEST_RATIO = 3
# Cutting so few entities hardly moves a statistic of all, so what each reads of its own stands out.
_SHARE_OF_ENTITIES = 0.05
# In one series, this share of the examples is removed from the start. It is most of them, so that
# a statistic of all changes, and it leaves enough to compare.
_SHARE_OF_SERIES = 0.75
# The largest residual, in standard deviations, that a mere rescaling leaves. It is well above the
# rounding of single precision.
_LARGEST_RESIDUAL = 1e-4


def pooled(leaks: list[Leak], cutter: Cutter) -> list[Leak]:
    """The leaks that two more runs show to be fitted on all examples, and no worse."""
    leaks = _reaching_far_back(leaks, cutter)
    if not leaks:
        return []
    if len(distinct(cutter.entities)) == 1:
        return _reading_the_past_too(leaks, cutter)
    return _treating_entities_alike(leaks, cutter)


def _reaching_far_back(leaks: list[Leak], cutter: Cutter) -> list[Leak]:
    """Without the later examples, a window moves those near the cut, and a fit moves the rest as much."""
    if not (cuts := [leak.cut for leak in leaks if leak.cut]):
        return []
    cut = max(cuts, key=lambda cut: np.sum(cutter.times > cut.examples))
    later = cutter.times > cut.examples
    output = cutter.run({EXAMPLE_ROWS: later}, "later examples removed") if later.any() else None
    if not output:
        return []
    near = cut.tested & (cutter.times > np.median(cutter.times[cut.tested]))
    baseline, reaching = cutter.runner.baseline, []
    for leak in leaks:
        sizes = _scaled_shifts(baseline, output, leak.feature)
        alike = sizes.any() and _are_alike(sizes, near, ~near)
        if alike and not _is_a_scaled_window(baseline, output, leak.feature, near):
            reaching.append(leak)
    return reaching


def _is_a_scaled_window(baseline: Output, output: Output, feature: str, near: Mask) -> bool:
    """Whether the examples far from the cut were only rescaled, and those near it changed further."""
    old, new = baseline.numbers(feature), output.numbers(feature)
    if old is None or new is None:
        return False
    filled = output.given & np.isfinite(old) & np.isfinite(new)
    far = filled & ~near
    if len(np.unique(old[far])) < 3:  # Any two values lie on a line.
        return False
    line = np.polynomial.Polynomial.fit(old[far], new[far], 1)
    off_the_line = np.abs(line(old[filled]) - new[filled]) > _LARGEST_RESIDUAL * np.std(new[filled])
    return bool(off_the_line.any() and not off_the_line[far[filled]].any())


def _reading_the_past_too(leaks: list[Leak], cutter: Cutter) -> list[Leak]:
    """In one series, a total of all that is still to come also reaches far back, but reads no past."""
    earlier = cutter.times < np.nanquantile(cutter.times, _SHARE_OF_SERIES)
    if not (output := cutter.run({EXAMPLE_ROWS: earlier}, "earlier examples removed")):
        return []
    return [leak for leak in leaks if shifts(cutter.runner.baseline, output, leak.feature).any()]


def _treating_entities_alike(leaks: list[Leak], cutter: Cutter) -> list[Leak]:
    """With a few entities cut, their examples must move no more than those of the others."""
    baseline = cutter.runner.baseline
    rows = np.flatnonzero(baseline.given & ~np.isnan(cutter.times))
    count = max(1, round(_SHARE_OF_ENTITIES * len(distinct(cutter.entities))))
    chosen = np.zeros_like(baseline.given)
    chosen[np.random.default_rng(0).choice(rows, min(count, len(rows)), replace=False)] = True
    chosen[[leak.row for leak in leaks]] = True
    parts = cutter.parts(cutter.screen(chosen))
    parts.pop(LABELS, None)
    if not parts:
        return leaks
    if not (output := cutter.run(parts, "a few entities cut")):
        return []
    others = ~np.isin(cutter.entities, cutter.entities[chosen])
    sizes = {leak: _scaled_shifts(baseline, output, leak.feature) for leak in leaks}
    return [leak for leak in leaks if _are_alike(sizes[leak], chosen, others)]


def _scaled_shifts(baseline: Output, output: Output, feature: str) -> Floats:
    """How far each example moved, allowing for the fact that a scaler moves outliers most."""
    sizes, values = np.abs(shifts(baseline, output, feature)), baseline.numbers(feature)
    if values is None or not np.isfinite(values).any():
        return sizes
    finite = np.isfinite(values)
    distance = np.where(finite, np.abs(values - np.median(values[finite])), 0)
    return np.asarray(sizes / (distance + (np.std(values[finite]) or 1)))


def _are_alike(sizes: Floats, rows: Mask, others: Mask) -> bool:
    """Whether `rows` moved not much further than the `others`."""
    largest = sizes[rows].max(initial=0)
    return bool(np.isfinite(largest) and largest <= _LARGEST_RATIO * sizes[others].max(initial=0))
