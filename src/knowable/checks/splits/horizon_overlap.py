from collections.abc import Iterator

from knowable.checks.needs import HORIZON, SPLIT
from knowable.checks.registry import check
from knowable.checks.splits._claims import (
    cannot_order,
    claim_is_assumed,
    judge_failure,
    partly_compared,
)
from knowable.checks.splits._order import open_labels, with_evidence
from knowable.findings import Finding, Length, Text, sentences
from knowable.study import Claim
from knowable.study.durations import micros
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

    Leave a gap of one horizon: drop the training rows whose labels reach across the cut-off.
    """
    if obstacle := cannot_order(data):
        yield obstacle
        return
    assert data.study.outcome.horizon is not None
    conflict = open_labels(data)
    horizon = Length(micros(data.study.outcome.horizon))
    if not conflict.rows:
        clear = "Each training label's {horizon} ends before the held-out period."
        yield partly_compared(Text(clear, horizon=horizon), conflict.counts)
        return
    failure = judge_failure(data, Claim.LATER_TIMES)
    says = Text(
        "The {horizon} horizon of {training:training label} has not ended when the held-out period "
        "starts, and {rows:held-out row} {rows:comes|come} before the last of them is known.",
        horizon=horizon,
        training=conflict.training_rows,
        rows=conflict.rows,
    )
    says = sentences(says, failure.says)
    fix = Text(
        "Drop the training rows within {horizon} of the first held-out row.", horizon=horizon
    )
    finding = Finding(failure.verdict, says, fix, failure.repair, counts=conflict.counts)
    yield with_evidence(finding, data, conflict)
