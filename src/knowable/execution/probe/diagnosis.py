"""Tells what a feature that leaks is reading, and how far ahead."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from .comparing import Output
from .cuts import Cut, Cutter, Part, Parts
from .frames import Edit
from .leaks import DAYS_AHEAD, Leak

# Runs kept back for `measure_reach`. A judgement: the first tells whether a leak reads past day 0,
# the second halves what is left, and any more matter less than naming what is read.
_FOR_REACH = 2
# An end time is put off by more than a year, so that its year changes as well as its day.
_POSTPONEMENT = pa.scalar(400 * 86_400, pa.duration("s"))


def find_parts_read(leaks: list[Leak], cutter: Cutter) -> list[str]:
    """Fills in each leak's `parts`, by taking one part of its cut at a time.

    Returns the features that this shows not to leak after all.
    """
    cleared: list[str] = []
    for cut in dict.fromkeys(leak.cut for leak in leaks if leak.cut and not leak.parts):
        parts = cutter.parts(cut)
        waiting = [leak for leak in leaks if leak.cut is cut and not leak.parts]
        for position, (part, rows) in enumerate(parts.items()):
            if not waiting:
                break
            # Where the cut has only one part, no run is needed to tell which is read.
            output = (
                cutter.run({part: rows}, "one part cut", _FOR_REACH) if len(parts) > 1 else None
            )
            for leak in waiting:
                if not output:
                    leak.parts = list(parts)[position:]
                elif cutter.runner.moved(output, leak.feature)[leak.row]:
                    leak.parts, leak.output = [part], output
            readers = [leak.feature for leak in waiting if part in leak.parts]
            if readers and part[1] == "ends":
                cleared += _reading_only_whether_ended(readers, part, cut, cutter)
            waiting = [leak for leak in waiting if not leak.parts]
        for leak in waiting:
            leak.parts = list(parts)
    return cleared


def _reading_only_whether_ended(
    features: list[str], ends: Part, cut: Cut, cutter: Cutter
) -> Iterator[str]:
    """That a stay has not ended yet is known, and code may tell so from an end after the moment.

    Such a feature moves when the ends are brought back to their starts, and not when they are put off.
    """
    source, other_parts = ends[0], cutter.parts(cut)
    still_open = other_parts.pop(ends)
    columns, frame = cutter.runner.data.events(source).columns, cutter.runner.frames[source]
    start, end = frame[columns["time"]], frame[columns["end"]]
    if not (pa.types.is_temporal(start.type) and pa.types.is_temporal(end.type)):
        return

    def run(times: pa.ChunkedArray, parts: Parts, what: str) -> Output | None:
        edits = cutter.edits(parts)
        new_ends = pc.if_else(still_open, times.cast(end.type, safe=False), end)
        edits.setdefault(source, Edit()).cells[columns["end"]] = new_ends
        return cutter.runner.run(edits, what)

    stamps = end.cast(pa.timestamp("us")) if pa.types.is_date(end.type) else end
    sooner = run(start, {}, "end times moved back")
    # All else stays cut, since the feature may read that as well.
    later = run(pc.add(stamps, _POSTPONEMENT), other_parts, "end times moved on")
    if sooner and later:
        for name in features:
            sees_them_end = cutter.moved(sooner, name, cut.tested).any()
            if sees_them_end and not cutter.moved(later, name, cut.tested).any():
                yield name


def measure_reach(cuts: dict[Leak, Cut], cutter: Cutter) -> None:
    """Narrows each leak's `beyond` and `within` by bisection. Leaks with one cut share their runs."""
    while unsettled := [leak for leak in cuts if leak.within - leak.beyond > 1]:
        first, cut = unsettled[0], cuts[unsettled[0]]
        # Day 0 is tried first, since `<=` in place of `<` is a common cause, and one run shows it.
        middle = (first.beyond + first.within) // 2 if first.beyond >= 0 else 0
        parts = cutter.parts(cut, DAYS_AHEAD[middle])
        output = cutter.run(parts, "cut some days later") if parts else cutter.runner.baseline
        if not output:
            return
        for leak in unsettled:
            if cuts[leak] is cut and leak.beyond < middle < leak.within:
                if cutter.moved(output, leak.feature, cut.tested).any():
                    leak.beyond = middle
                else:
                    leak.within = middle
    for leak, cut in cuts.items():
        bounded = 0 < leak.within < len(DAYS_AHEAD)
        if bounded and cutter.parts(cut, DAYS_AHEAD[leak.within]).keys().isdisjoint(leak.parts):
            # It stopped moving only because there was nothing more to take.
            leak.beyond, leak.within = len(DAYS_AHEAD) - 1, len(DAYS_AHEAD)
