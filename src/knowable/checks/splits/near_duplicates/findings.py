"""Puts what the search for near-duplicates found into words and evidence."""

from collections.abc import Iterator

import numpy as np
from rapidfuzz.distance import Prefix

from knowable.checks.splits._affected import affected_sets
from knowable.checks.splits._clusters import comparisons, crossing, with_clusters
from knowable.checks.wording import SAMPLE_ROWS, named
from knowable.findings import (
    Evidence,
    Finding,
    Name,
    Private,
    SplitAgain,
    Text,
    Value,
    Verdict,
    sentences,
)
from knowable.grouping.near_copies.forms import Form
from knowable.grouping.near_copies.search import NearDuplicates
from knowable.grouping.synthetic.search import synthetic_rows
from knowable.grouping.windows.series import Windows, interleaved
from knowable.stats.variables import Ints
from knowable.tables import Data
from knowable.tables.in_memory import load

# Three pairs with three differences each keep the evidence under ten lines.
_PAIRS_SHOWN = 3
_DIFFERENCES_SHOWN = 3
# More pairs are loaded than shown, so that those with a visible difference can be preferred.
_PAIRS_LOADED = 50
# The characters of a long value that are shown, which lets two fit side by side in a terminal.
_EXCERPT = 32
# About half of an excerpt comes before the first difference.
_CONTEXT = 15
# Synthetic rows are the cause if they are in the clusters of this share of the rows. It is short
# of all, since those that are closest to a parent are the hardest to recognise as synthetic.
_LEAST_EXPLAINED = 0.8


def describe(data: Data, near: NearDuplicates) -> Iterator[Finding]:
    rows = crossing(data, near.clusters)
    if near.windows:
        dated = bool(data.examples.time_column)
        overlapping, partners = interleaved(near.windows, comparisons(data), dated=dated)
        if len(overlapping):
            yield _windows(data, near.windows, overlapping, partners)
            rows = np.setdiff1d(rows, overlapping)
    if len(rows):
        yield _copies(data, near, rows)
    if near.chained.any():
        yield _chain(data, near)
    if near.unread:
        yield _unread(data, near)


def _copies(data: Data, near: NearDuplicates, rows: Ints) -> Finding:
    clusters = len(np.unique(near.clusters[rows]))
    return Finding(
        Verdict.SUSPECT,
        sentences(*_forms(near, rows), affected_sets(data, rows)),
        Text("Split with knowable split, which keeps each cluster on one side."),
        SplitAgain(),
        counts={"rows": len(rows), "clusters": clusters},
        evidence=(_differences(data, near, rows),),
        tables={"rows": lambda: with_clusters(data, near.clusters, rows)},
        causes=_causes(data, near, rows),
    )


def _forms(near: NearDuplicates, rows: Ints) -> Iterator[Text]:
    """A sentence for each form of copy. A cluster goes under the form that links most of them."""
    clusters = near.clusters[rows]
    while len(clusters):
        within = {
            form: [
                links
                for links in near.links
                if links.form is form and np.isin(near.clusters[links.ones], clusters).any()
            ]
            for form in Form
        }
        explained = {
            form: np.isin(clusters, near.clusters[np.concatenate([links.ones for links in found])])
            for form, found in within.items()
            if found
        }
        form = max(explained, key=lambda form: explained[form].sum())
        columns = dict.fromkeys(column for links in within[form] for column in links.columns)
        judged = "" if form is Form.PICTURE else ", judged on {columns}"
        yield Text(
            f"{{n:held-out row}} in {{clusters:cluster}} {form.value}{judged}.",
            n=int(explained[form].sum()),
            clusters=len(np.unique(clusters[explained[form]])),
            columns=named(columns),
        )
        clusters = clusters[~explained[form]]


def _windows(data: Data, windows: Windows, rows: Ints, partners: Ints) -> Finding:
    starts, ends, names = windows.starts, windows.ends, named(windows.columns)
    shared = np.minimum(ends[rows], ends[partners]) - np.maximum(starts[rows], starts[partners])
    where = Text("{first}", first=names[0])
    if len(names) > 1:
        where = Text("{first} to {last}", first=names[0], last=names[-1])
    says = (
        "The rows are overlapping windows of a series, in {where}, and the split interleaves them: "
        "{n:held-out row} {n:shares|share} up to {most} consecutive {unit} with a training row."
    )
    unit = "tokens" if windows.is_text else "values"
    shifts = np.abs(starts[rows] - starts[partners])
    lines = np.column_stack([rows + 1, partners + 1, shifts, shared])[:SAMPLE_ROWS].tolist()
    headings = ["held-out row", "overlaps row", "shifted by", f"shared {unit}"]
    fix = (
        "Cut each series once, in time, or use knowable split, which cuts it into blocks with gaps."
    )
    return Finding(
        Verdict.SUSPECT,
        sentences(
            Text(says, where=where, n=len(rows), most=int(shared.max()), unit=unit),
            affected_sets(data, rows),
        ),
        Text(fix),
        SplitAgain(),
        counts={"rows": len(rows), "windows": len(rows)},
        evidence=(Evidence("Some overlaps", headings, lines),),
        tables={"rows": lambda: with_clusters(data, windows.series, rows)},
        causes=("time-order", "entity-overlap"),
    )


def _causes(data: Data, near: NearDuplicates, rows: Ints) -> tuple[str, ...]:
    """A synthetic row that lies close to its parent is a near-duplicate of it."""
    if data.sources.image_examples:
        # And so is a slice of the next one.
        return ("duplicate-rows", "hidden-groups")
    is_explained = np.isin(near.clusters[rows], near.clusters[synthetic_rows(data)])
    if is_explained.mean() >= _LEAST_EXPLAINED:
        return ("duplicate-rows", "synthetic-rows")
    return ("duplicate-rows",)


def _differences(data: Data, near: NearDuplicates, rows: Ints) -> Evidence:
    """A few pairs, each from a different cluster, with the cells in which they differ."""
    linked = [(links.ones, links.others) for links in near.links]
    ones, others = np.concatenate([*linked, *(pair[::-1] for pair in linked)], axis=1)
    usable = np.flatnonzero(np.isin(ones, rows) & ~np.isin(others, rows))
    if not len(usable):
        # With folds, both rows of every pair are held out in turn.
        usable = np.flatnonzero(np.isin(ones, rows) & (ones != others))
    chosen = usable[np.unique(near.clusters[ones[usable]], return_index=True)[1][:_PAIRS_LOADED]]
    loaded = np.union1d(ones[chosen], others[chosen])
    variables = {variable.name: variable for variable in load(data, near.compared, loaded)}
    pairs: list[list[list[Value]]] = []
    for pair in zip(ones[chosen], others[chosen], strict=True):
        numbers: list[Value] = [int(row) + 1 for row in pair]
        lines: list[list[Value]] = []
        for name, variable in variables.items():
            value, other = map(variable.spell, variable.values[loaded.searchsorted(pair)].tolist())
            if value != other:
                lines.append([*numbers, Name(name), _excerpt(value, other), _excerpt(other, value)])
        pairs.append(lines[:_DIFFERENCES_SHOWN] or [[*numbers, "(nothing)", None, None]])
    # Pairs that differ in nothing go last.
    pairs.sort(key=lambda lines: lines[0][-1] is None)
    headings = ["held-out row", "is like row", "differs in", "its value", "the other's"]
    return Evidence("Some pairs", headings, [line for p in pairs[:_PAIRS_SHOWN] for line in p])


def _excerpt(text: str, other: str) -> Private:
    """The part of `text` around the place where it first differs from `other`."""
    is_long = max(len(text), len(other)) > 2 * _CONTEXT
    start = max(0, Prefix.similarity(text, other) - _CONTEXT) if is_long else 0
    before = "..." if start else ""
    after = "..." if len(text) > start + _EXCERPT else ""
    return Private(before + text[start : start + _EXCERPT] + after)


def _chain(data: Data, near: NearDuplicates) -> Finding:
    rows = np.flatnonzero(near.chained)
    says = (
        "{n:row} form a giant cluster, in which each is near another. "
        "Such a chain is no entity, so knowable split and --price do not keep it whole."
    )
    fix = "If the rows are steps of one series, split by time. Or name the columns in [duplicates]."
    return Finding(
        Verdict.SUSPECT,
        Text(says, n=len(rows)),
        Text(fix),
        SplitAgain(),
        counts={"rows": len(rows), "chained": len(rows)},
        tables={"rows": lambda: with_clusters(data, near.clusters, rows)},
    )


def _unread(data: Data, near: NearDuplicates) -> Finding:
    rows = sorted(near.unread)
    says = "{n:row} could not be compared, for want of a readable image or embedding: {which}."
    fix = "Restore them. Paths start from the table's folder, or from duplicates.folder."
    if data.sources.image_examples:
        fix = "Restore, convert or remove them. Compressed DICOM may need python-gdcm installed."
    which = tuple(map(Private, dict.fromkeys(near.unread[row] for row in rows)))
    return Finding(
        Verdict.UNCHECKED,
        Text(says, n=len(rows), which=which[:SAMPLE_ROWS]),
        Text(fix),
        counts={"rows": len(rows), "unchecked": len(rows), "total": data.examples.count},
        tables={"rows": lambda: with_clusters(data, near.clusters, np.array(rows))},
    )
