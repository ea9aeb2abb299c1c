from collections.abc import Iterator

from knowable.checks.needs import SPLIT
from knowable.checks.registry import check
from knowable.checks.splits._claims import (
    cannot_order,
    claim_is_assumed,
    judge_failure,
    partly_compared,
)
from knowable.checks.splits._order import reversals, ties, with_evidence
from knowable.findings import Finding, Text, Verdict, sentences
from knowable.study import Claim
from knowable.tables import Data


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

    A model that will predict the future cannot have been trained on it. The sides must follow one
    another as train, validation, test, and each numbered fold must follow the lower-numbered ones.
    Equal times on two sides are not reversed, but rows from one day share whatever happened that
    day, so ties are a suspect. The check applies under `later-times` and `new-entities-later`.

    Choose a cut-off, train before it, and test after it.
    """
    if obstacle := cannot_order(data):
        yield obstacle
        return
    late, tied = reversals(data), ties(data)
    counts = late.counts | {"ties": tied.rows}
    in_order = Text("No training row is later than a held-out one.")
    sharing = "{n:held-out row} {n:shares|share} the time at which training ends."
    on_both = Text(sharing, n=tied.rows) if tied.rows else None
    if late.rows:
        failure = judge_failure(data, Claim.LATER_TIMES)
        reversed_rows = Text(
            "{training:training row} {training:is|are} later than a held-out row, "
            "and {rows:held-out row} {rows:comes|come} before training ends.",
            training=late.training_rows,
            rows=late.rows,
        )
        says = sentences(reversed_rows, on_both, failure.says)
        remedy = Text("Split at a cut-off in time: train before it, and test after it.")
        finding = Finding(failure.verdict, says, remedy, failure.repair, counts=counts)
        yield with_evidence(finding, data, late)
        return
    if tied.rows:
        remedy = Text("Move the cut-off so that all rows of one time are on one side.")
        tied_counts = counts | {"rows": tied.rows, "entities": tied.counts["entities"]}
        finding = Finding(Verdict.SUSPECT, sentences(in_order, on_both), remedy, counts=tied_counts)
        yield with_evidence(finding, data, tied)
    if counts["unchecked"] or not tied.rows:
        yield partly_compared(in_order, counts)
