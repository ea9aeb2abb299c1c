from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

import tomlkit

from knowable.checks.needs import SPLIT
from knowable.checks.registry import check
from knowable.checks.splits._affected import affected_sets
from knowable.checks.splits._claims import (
    cannot_order,
    claim_is_assumed,
    fails_later_times,
    partly_compared,
    supports,
)
from knowable.checks.splits._order import reversals, ties, with_evidence
from knowable.findings import Figure, Finding, Name, Text, Verdict, sentences
from knowable.findings.repairs import DeclareTime
from knowable.study import Claim
from knowable.tables import Data

if TYPE_CHECKING:
    from knowable.checks.splits._undeclared_time import Dates, Disorder


def _queries(data: Data) -> Iterator[tuple[str, str]]:
    if not cannot_order(data):
        yield "time-order", reversals(data).counting_query


@check(
    "time-order",
    SPLIT,
    family="splits",
    leakage="time",
    answers="split-in-time",
    precedence=20,
    queries=_queries,
    excused_in_price=claim_is_assumed,
)
def time_order(data: Data) -> Iterator[Finding]:
    """Training rows are later than held-out rows.

    A model that will predict the future cannot have been trained on it. The check applies under the
    claims `later-times` and `new-entities-later`, and when no claim is declared. It requires this
    order:

    - The training rows come first, then the validation rows, and then the test rows.
    - Each numbered fold comes after the folds with lower numbers.
    - An external test set comes after the training and validation rows. It need not follow any
      other test set.

    Equal times on two sides of the split are not out of order. But rows from one day share whatever
    happened on that day, so such ties are a suspect.

    If no time is declared, the check looks for a column of dates, or a pandas `DatetimeIndex`, that
    the split shuffles. That is a suspect, unless the claim is `new-entities` or `new-sites`. A date
    of birth or the date of an outcome is never a suspect. Two kinds of date are a suspect only if
    rows that are close in time have similar labels: a date that describes something, such as a
    sign-up, and any date if the split is by entity or in blocks of time.

    Choose a cut-off, train before it, and test after it.
    """
    if obstacle := cannot_order(data):
        yield from _without_a_time(data, obstacle)
        return
    late, tied = reversals(data), ties(data)
    counts = late.counts | {"ties": tied.rows}
    in_order = Text("No training row is later than a held-out one.")
    sharing = "{n:held-out row} {n:shares|share} the time at which training ends."
    on_both = Text(sharing, n=tied.rows) if tied.rows else None
    if late.rows:
        reversed_rows = Text(
            "{training:training row} {training:is|are} later than a held-out row, "
            "and {rows:held-out row} {rows:comes|come} before training ends.",
            training=late.training_rows,
            rows=late.rows,
        )
        says = sentences(reversed_rows, on_both)
        remedy = Text("Split at a cut-off in time: train before it, and test after it.")
        yield fails_later_times(data, replace(late, counts=counts), says, remedy)
        return
    if tied.rows:
        remedy = Text("Move the cut-off so that all rows of one time are on one side.")
        tied_counts = counts | {"rows": tied.rows, "entities": tied.counts["entities"]}
        finding = Finding(Verdict.SUSPECT, sentences(in_order, on_both), remedy, counts=tied_counts)
        yield with_evidence(finding, data, tied)
    if counts["unchecked"] or not tied.rows:
        yield partly_compared(in_order, counts)


def _without_a_time(data: Data, obstacle: Finding) -> Iterator[Finding]:
    """The reason why the sides cannot be compared in time, or what an undeclared date shows."""
    assert data.split
    study = data.study
    time_is_beside_the_point = (study.claim and not study.claim.later) or study.moment.shifted
    if data.examples.time_column or time_is_beside_the_point or data.split.fault:
        yield obstacle
        return
    from knowable.checks.splits._undeclared_time import disorder, followed_date, undeclared_dates

    if not undeclared_dates(data):
        yield obstacle
    elif dates := followed_date(data):
        follows = Text("The split follows {dates}, which may be the time.", dates=_called(dates))
        yield replace(obstacle, says=sentences(obstacle.says, follows))
    elif found := disorder(data, needs_a_series=not study.claim and _is_by_entity(data)):
        yield _against_a_date(data, found)
    else:
        yield obstacle


def _is_by_entity(data: Data) -> bool:
    """Whether the split keeps some entity whole, declared or not, and so was not simply shuffled."""
    from knowable.checks.splits._clusters import crossing
    from knowable.grouping.hidden_units.candidates import from_columns, from_places
    from knowable.grouping.hidden_units.search import candidates
    from knowable.tables.in_memory import unit_numbers

    examples = data.examples
    # One row for each entity is kept whole by any split, and is then also what the study is about.
    if supports(data, Claim.NEW_ENTITIES) or supports(data, Claim.NEW_SITES):
        return True
    groupings = [unit_numbers(data, group.sql) for group in examples.groups]
    groupings += [
        one.numbers for way in (from_columns, from_places) for one in candidates(data, way)
    ]
    return any(not len(crossing(data, numbers)) for numbers in groupings)


def _called(dates: "Dates") -> Name | Text:
    return Name(dates.column.name) if dates.column else Text("the frame's DatetimeIndex")


def _against_a_date(data: Data, found: "Disorder") -> Finding:
    import numpy as np

    from knowable.checks.splits._undeclared_time import too_early

    column, rows = found.dates.column, too_early(data, found.dates)
    says = "The split is shuffled in time" if found.is_shuffled else "The split goes against time"
    says += ": by {dates}, {n:held-out row} {n:comes|come} before training ends."
    alike = None
    if found.correlation:
        series = "The labels of neighbours in time correlate by {correlation}."
        alike = Text(series, correlation=Figure(found.correlation))
    remedy = "If the model is for later times, "
    if column:
        remedy += "add {line} to [examples], and split with knowable split."
    else:
        remedy += 'name the index with rename_axis("date"), give {line}, and use knowable.split.'
    if not data.study.claim and data.examples.entity:
        remedy += ' If time does not matter, declare claim = "new-entities".'
    elif not data.study.claim:
        # With no entity, that claim could not be tested.
        remedy += " If time does not matter, waive this check."
    line = f"time = {tomlkit.string(column.name if column else 'date').as_string()}"
    names = (column.name,) if column else ()
    against = Text(says, dates=_called(found.dates), n=len(rows))
    return Finding(
        Verdict.SUSPECT,
        sentences(against, affected_sets(data, rows), alike),
        Text(remedy, line=line),
        DeclareTime(*names),
        counts={"compared": int(np.sum(~np.isnan(found.dates.days))), "rows": len(rows)},
        figures={"correlation": found.correlation} if found.correlation else {},
        tables={"rows": lambda: data.examples.table.take(rows)},
    )
