from collections.abc import Iterator
from functools import partial

from knowable.checks.needs import HORIZON, SPLIT
from knowable.checks.registry import check
from knowable.checks.splits._claims import (
    cannot_order,
    claim_is_assumed,
    judge_failure,
    partly_compared,
)
from knowable.checks.splits._order import TimeConflict, open_labels, with_evidence
from knowable.findings import Finding, Text, Verdict, sentences
from knowable.study import Claim
from knowable.tables import Data


def _queries(data: Data) -> Iterator[tuple[str, str]]:
    if not cannot_order(data):
        yield "horizon-overlap", open_labels(data).counting_query


@check(
    "horizon-overlap",
    SPLIT,
    HORIZON,
    family="splits",
    leakage="time",
    precedence=30,
    queries=_queries,
    excused_in_price=claim_is_assumed,
)
def horizon_overlap(data: Data) -> Iterator[Finding]:
    """Training labels are not yet known when the held-out period starts.

    A label looks ahead over `(moment, moment + horizon]`. If that reaches into the held-out period,
    the model has been told what happens there, even though the rows themselves are in order. The
    end of a label is held against each held-out moment as a record is, under the study's boundary.

    A horizon in rows ends at that many later moments of the row's own series, counting rows that are
    marked `excluded`. A label is unchecked if the table does not show that it ends in time: where its
    series stops shortly before the cut-off, or where rows seem to have been deleted there.

    Leave a gap of one horizon: mark the training rows whose labels reach across the cut-off as
    `excluded`, as `knowable split` does.
    """
    if obstacle := cannot_order(data):
        yield obstacle
        return
    assert data.study.outcome.horizon is not None
    conflict = open_labels(data)
    horizon = data.study.outcome.horizon.in_words
    in_rows = data.study.outcome.horizon.unit == "rows"
    if not conflict.rows:
        if in_rows and (doubt := _in_doubt(conflict, horizon)):
            yield doubt
            return
        clear = "Each training label's {horizon} ends before the held-out period."
        if in_rows:
            clear = "Each training label's horizon of {horizon} ends before the held-out period."
        yield partly_compared(Text(clear, horizon=horizon), conflict.counts)
        return
    failure = judge_failure(data, Claim.LATER_TIMES)
    whose = "The {horizon} horizon of {training:training label}"
    fix = "Drop the training rows within {horizon} of the first held-out row."
    if in_rows:
        whose = "For {training:training label}, the horizon of {horizon}"
        fix = "Mark the last {horizon} of each series before the held-out period as excluded."
    says = Text(
        whose + " has not ended when the held-out period "
        "starts, and {rows:held-out row} {rows:comes|come} before the last of them is known.",
        horizon=horizon,
        training=conflict.training_rows,
        rows=conflict.rows,
    )
    says = sentences(says, failure.says)
    remedy = Text(fix, horizon=horizon)
    finding = Finding(failure.verdict, says, remedy, failure.repair, counts=conflict.counts)
    yield with_evidence(finding, data, conflict)


def _in_doubt(conflict: TimeConflict, horizon: str) -> Finding | None:
    """The finding where a horizon in rows may or may not reach the held-out period."""
    if labels := conflict.counts["before_a_gap"]:
        says = (
            "Counted in the table's rows, the horizon of {horizon} reaches the held-out period for "
            "{n:training label}. But there is a gap before that period, where rows may have been deleted."
        )
        remedy = (
            "If rows were deleted, put them back, marked as excluded, so that they can be counted. "
            "Otherwise mark the last {horizon} of each series before the gap as excluded."
        )
    elif labels := conflict.counts["past_the_series"]:
        says = (
            "For {n:training label}, the table lacks the row at which the horizon of {horizon} ends, "
            "and that row may lie in the held-out period."
        )
        remedy = (
            "Add the later rows of each series, marked as excluded, or mark those training rows "
            "as excluded, as knowable split does."
        )
    else:
        return None
    words = partial(Text, horizon=horizon, n=labels)
    return Finding(Verdict.UNCHECKED, words(says), words(remedy), counts=conflict.counts)
