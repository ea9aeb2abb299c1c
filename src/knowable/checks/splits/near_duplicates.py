from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from knowable.checks.needs import SPLIT
from knowable.checks.registry import Need, check
from knowable.checks.splits._claims import partly_compared, unsplit
from knowable.checks.splits._clusters import crossing, with_clusters
from knowable.checks.wording import SAMPLE_ROWS, named
from knowable.findings import (
    Evidence,
    Extras,
    Finding,
    Name,
    Private,
    SplitAgain,
    Text,
    Value,
    Verdict,
    sentences,
)
from knowable.grouping import Grouping
from knowable.grouping.row_hashes import can_resemble
from knowable.tables import Data

if TYPE_CHECKING:
    from knowable.grouping.near_copies.search import Near
    from knowable.stats.variables import Ints

_CONTENT = Need("three feature columns, text, or [duplicates]", can_resemble)
_PAIRS_SHOWN, _DIFFERENCES_SHOWN, _CONTEXT = 3, 3, 15


def _clusters(data: Data) -> Iterator[Grouping | Text]:
    from knowable.grouping.near_copies import search

    return search.to_keep_whole(data)


@check(
    "near-duplicates",
    SPLIT,
    _CONTENT,
    family="splits",
    proves=False,
    leakage="duplicates",
    answers="copies",
    precedence=50,
    keeps_whole=_clusters,
)
def near_duplicates(data: Data) -> Iterator[Finding | Extras]:
    """Held-out rows are altered copies of training rows.

    A listing that was posted again with a new price, a message with one word changed and a rotated
    photograph all let a model answer from memory. Rows are alike if they agree in most of what they
    say, and more closely than strangers in this table would by chance. Numbers may be near, and
    text is compared without case, accents and punctuation, and then word by word. Images are
    compared by perceptual hash, and embeddings by direction. `[duplicates]` can name the columns.

    Where rows say so little that strangers come as close, copies cannot be told from them, and the
    check is skipped. Rows of one entity are not counted. An image or embedding that cannot be read is
    unchecked.

    Split with `knowable split`, which keeps each cluster of copies on one side.
    """
    from knowable.grouping.near_copies import search

    assert data.split
    if fault := unsplit(data):
        yield fault
        return
    near = search.near_duplicates(data)
    yield Extras(near.notes)
    if data.examples.count > search.MOST_ROWS:
        yield _not_searched(data, f"The limit is {search.MOST_ROWS:,} rows.")
        return
    if not near.compared:
        yield _not_searched(data, "Too few columns tell the rows apart.")
        return
    rows = crossing(data, near.clusters)
    findings = []
    if len(rows):
        findings.append(_copies(data, near, rows))
    if near.chained.any():
        findings.append(_chain(data, near))
    if near.unread:
        findings.append(_unread(data, near))
    if near.too_alike and not findings:
        yield _not_searched(
            data, "The rows say so little that a copy cannot be told from a stranger."
        )
        return
    if not findings:
        counts = {"unchecked": data.split.unplaced, "total": data.examples.count}
        findings.append(
            partly_compared(Text("No held-out row nearly repeats a training row."), counts)
        )
    compared = data.examples.count - data.split.unplaced - len(near.unread)
    for finding in findings:
        yield replace(finding, counts={"compared": max(0, compared), **finding.counts})


def _not_searched(data: Data, why: str) -> Finding:
    asked = data.study.duplicates.names_columns
    return Finding(Verdict.UNCHECKED if asked else Verdict.SKIPPED, Text(why))


def _copies(data: Data, near: "Near", rows: "Ints") -> Finding:
    import numpy as np

    clusters = len(np.unique(near.clusters[rows]))
    says = Text(
        "{n:held-out row} in {clusters:cluster} {n:is|are} nearly the same as a training row, "
        "judged on {columns}.",
        n=len(rows),
        clusters=clusters,
        columns=named(near.compared),
    )
    return Finding(
        Verdict.SUSPECT,
        says,
        Text("Split with knowable split, which keeps each cluster on one side."),
        SplitAgain(),
        counts={"rows": len(rows), "clusters": clusters},
        evidence=(_differences(data, near, rows),),
        tables={"rows": lambda: with_clusters(data, near.clusters, rows)},
        causes=("duplicate-rows",),
    )


def _differences(data: Data, near: "Near", rows: "Ints") -> Evidence:
    import numpy as np

    from knowable.tables.in_memory import load

    ones, others = np.concatenate([*near.links, *(pair[::-1] for pair in near.links)], axis=1)
    usable = np.flatnonzero(np.isin(ones, rows) & ~np.isin(others, rows))
    usable = usable if len(usable) else np.flatnonzero(np.isin(ones, rows) & (ones != others))
    chosen = usable[np.unique(near.clusters[ones[usable]], return_index=True)[1][:50]]
    shown = np.union1d(ones[chosen], others[chosen])
    variables = load(data, near.compared, shown)
    pairs: list[list[list[Value]]] = []
    for pair in zip(ones[chosen], others[chosen], strict=True):
        numbers: list[Value] = [int(row) + 1 for row in pair]
        cells = {
            one.name: [one.spell(float(value)) for value in one.values[shown.searchsorted(pair)]]
            for one in variables
        }
        lines: list[list[Value]] = [
            [*numbers, Name(name), *_where_they_part(*both)]
            for name, both in cells.items()
            if both[0] != both[1]
        ]
        pairs.append(lines[:_DIFFERENCES_SHOWN] or [[*numbers, "(nothing)", None, None]])
    pairs.sort(key=lambda lines: lines[0][-1] is None)
    headings = ["held-out row", "is like row", "differs in", "its value", "the other's"]
    return Evidence("Some pairs", headings, [line for p in pairs[:_PAIRS_SHOWN] for line in p])


def _where_they_part(*texts: str) -> list[Private]:
    from rapidfuzz.distance import Prefix

    start = max(0, Prefix.similarity(*texts) - _CONTEXT) * (max(map(len, texts)) > 2 * _CONTEXT)
    return [
        Private("..." * bool(start) + text[start:][:32] + "..." * (len(text) > start + 32))
        for text in texts
    ]


def _chain(data: Data, near: "Near") -> Finding:
    import numpy as np

    rows = np.flatnonzero(near.chained)
    says = sentences(
        Text("{n:row} form a giant cluster, in which each is near another.", n=len(rows)),
        Text("Such a chain is no entity, so knowable split and --price do not keep it whole."),
    )
    return Finding(
        Verdict.SUSPECT,
        says,
        Text(
            "If the rows are steps of one series, split by time. Or name the columns in [duplicates]."
        ),
        SplitAgain(),
        counts={"rows": len(rows), "chained": len(rows)},
        tables={"rows": lambda: with_clusters(data, near.clusters, rows)},
    )


def _unread(data: Data, near: "Near") -> Finding:
    import numpy as np

    rows = sorted(near.unread)
    says = "{n:row} could not be compared, for want of a readable image or embedding: {which}."
    which = tuple(map(Private, dict.fromkeys(map(near.unread.__getitem__, rows))))
    return Finding(
        Verdict.UNCHECKED,
        Text(says, n=len(rows), which=which[:SAMPLE_ROWS]),
        Text("Restore them. Paths start from the table's folder, or from duplicates.folder."),
        counts={"rows": len(rows), "unchecked": len(rows), "total": data.examples.count},
        tables={"rows": lambda: with_clusters(data, near.clusters, np.array(rows))},
    )
