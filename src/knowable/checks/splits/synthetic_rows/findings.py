"""Puts what the search for synthetic rows found into words and evidence."""

from collections.abc import Sequence

import numpy as np

from knowable.checks.splits._affected import affected_sets
from knowable.checks.splits._claims import partly_compared
from knowable.checks.wording import SAMPLE_ROWS, named, part_of
from knowable.findings import (
    Changes,
    Evidence,
    Figure,
    Finding,
    Name,
    SetRowsAside,
    Text,
    Value,
    Verdict,
    sentences,
)
from knowable.grouping.synthetic.excess import Excess, excess_of_lines
from knowable.grouping.synthetic.search import MOST_ROWS, Search, search_classes, synthetic_rows
from knowable.stats import segments
from knowable.tables import Data

from .ties import Ties, ever_held_out, ties_of

_SOME_MAY_REMAIN = Text(
    "A synthetic row that is coarse, or very near a parent, cannot be told from a real one. If you still "
    "have the table from before it was oversampled, start from that."
)


def describe(data: Data) -> Finding:
    search = search_classes(data)
    ties = [ties_of(data, found) for found in search.classes]
    ties.sort(key=lambda of_class: of_class.verdict.rank)
    if ties and ties[0].verdict is not Verdict.CLEAR:
        return _tied(data, search, ties)
    for classes in search.coarse_labels:
        if excess := excess_of_lines(data, search.columns, classes, ever_held_out(data)):
            return _too_often_in_line(search, excess)
    if search.unsearched:
        return _too_large(data, search)
    if search.obstacle and not ties:
        return Finding(Verdict.SKIPPED, search.obstacle)
    return _clear(data, search)


def without_synthetic_rows(data: Data) -> Changes:
    if not data.examples.features or not len(rows := synthetic_rows(data)):
        return Changes()
    return Changes(set_aside=rows, notes=(_SOME_MAY_REMAIN,))


def _too_often_in_line(search: Search, excess: Excess) -> Finding:
    place = "lie between two others of their class, as the rows that SMOTE makes do"
    if excess.as_parents:
        place = "end a line through two others of their class, as the parents of SMOTE's rows do"
    says = Text(
        "Of {tried:held-out row} tried in one class, {n} " + place + ", judged on {columns}. "
        "A few steps of rounding away, {moved} would, and in another class {other} of {others} do. "
        "The features are too coarse to say which rows are synthetic.",
        tried=excess.held_out.tried,
        n=excess.held_out.fitting,
        columns=named(search.columns),
        moved=excess.moved.fitting,
        other=excess.other.fitting,
        others=excess.other.tried,
    )
    remedy = Text(
        "If the table was oversampled, start from the one from before that. Split first, then "
        "oversample the training rows."
    )
    counts = {"compared": excess.held_out.tried, "in_line": excess.held_out.fitting}
    return Finding(Verdict.SUSPECT, says, remedy, repair=None, counts=counts)


def _too_large(data: Data, search: Search) -> Finding:
    says = (
        "Some rows lie between two others, but a class of over {most:row} is too large to search."
    )
    remedy = "If the table was oversampled, make sure that it was the training rows only, and waive this."
    counts = {"unchecked": search.unsearched, "total": data.examples.count}
    return Finding(Verdict.UNCHECKED, Text(says, most=MOST_ROWS), Text(remedy), counts=counts)


def _clear(data: Data, search: Search) -> Finding:
    assert data.split
    if search.classes:
        says = Text(
            "{n:row} {n:lies|lie} between two others, as oversampling leaves them, but beyond "
            "chance none is held out or was made from a held-out row.",
            n=len(synthetic_rows(data)),
        )
    elif search.has_other_lines:
        says = Text("Some rows lie between two others, but not as oversampling leaves them.")
    else:
        says = Text(
            "No row was found to lie between two others of its class, in {n:continuous feature}.",
            n=len(search.columns),
        )
    sampled = None
    if search.compared < search.total:
        sampled = Text(
            "That is from a sample of {n} of {all:row}, drawn with seed {seed}.",
            n=search.compared,
            all=search.total,
            seed=data.seed,
        )
    counts = {"compared": search.compared, "unchecked": data.split.unplaced}
    return partly_compared(sentences(says, sampled), counts | {"total": data.examples.count})


def _tied(data: Data, search: Search, ties: Sequence[Ties]) -> Finding:
    rows = synthetic_rows(data)
    held_out = from_held_out = 0
    involved = []
    for of_class in ties:
        point_of, points = of_class.found.members.point_of, of_class.found.triples.rows
        held_out += int(np.isin(point_of, points[of_class.held_out]).sum())
        from_held_out += int(np.isin(point_of, points[of_class.tied & ~of_class.held_out]).sum())
        involved.append(of_class.found.members.rows[np.isin(point_of, of_class.held_out_points())])
    says = Text(
        "{part} lie on the line between two others of their class, as SMOTE makes them, judged on "
        "{columns}. Of these, {held} {held:is|are} held out, and {made:training row} "
        "{made:was|were} made from a held-out row.",
        part=part_of(len(rows), data.examples.count, "row"),
        columns=named(ties[0].found.columns),
        held=held_out,
        made=from_held_out,
    )
    if len(data.examples.outcome_columns) > 1:
        labels = tuple(dict.fromkeys(Name(found.label.name) for found in search.classes))
        says = sentences(says, Text("The classes are those of {labels}.", labels=labels))
    counts = {"compared": search.compared, "rows": len(rows)}
    return Finding(
        ties[0].verdict,
        sentences(says, affected_sets(data, np.concatenate(involved))),
        Text("Leave these rows out on every side. Split first, then oversample the training rows."),
        SetRowsAside(plan=lambda: without_synthetic_rows(data)),
        counts=counts | {"held_out": held_out, "from_held_out": from_held_out},
        evidence=(_examples(ties[0]),),
        tables={"rows": lambda: data.examples.table.take(rows)},
    )


def _examples(ties: Ties) -> Evidence:
    """The tied rows with the most evidence, by their row numbers."""
    members, tied = ties.found.members, np.flatnonzero(ties.tied)
    chosen = tied[np.argsort(-ties.found.margins[tied], kind="stable")[:SAMPLE_ROWS]]
    triples = ties.found.triples.take(chosen)
    low, high = segments.shares(members.points, triples)
    lines: list[list[Value]] = []
    for place, triple in enumerate(chosen):
        points = (triples.rows[place], triples.starts[place], triples.ends[place])
        row, start, end = (int(members.first_rows[point]) + 1 for point in points)
        share = Figure(float(low[place] + high[place]) / 2, 3)
        held_out = "the row" if ties.held_out[triple] else "a parent"
        lines.append([row, start, end, share, held_out])
    headings = ["row", "lies between row", "and row", "share of the way", "held out"]
    return Evidence("Some synthetic rows", headings, lines)
