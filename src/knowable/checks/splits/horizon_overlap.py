from collections.abc import Iterator
from functools import partial

from knowable.checks.needs import HORIZON, SPLIT
from knowable.checks.registry import Need, check
from knowable.checks.splits._claims import (
    cannot_order,
    claim_is_assumed,
    fails_later_times,
    partly_compared,
)
from knowable.checks.splits._order import TimeConflict, open_labels
from knowable.findings import Finding, Name, Text, Verdict, sentences
from knowable.tables import Data
from knowable.tables.follow_up_ends import FollowUpEnd, follow_up_end, has_embargo, why_no_end

_LOOKS_AHEAD = Need(HORIZON.declaration, lambda data: HORIZON.met(data) or data.examples.follow_up)


def _queries(data: Data) -> Iterator[tuple[str, str]]:
    if not cannot_order(data) and has_embargo(data):
        yield "horizon-overlap", open_labels(data).counting_query


def _notes_on_a_new_split(data: Data) -> Iterator[Text]:
    from knowable.splitting.from_study import claim_of

    if data.examples.follow_up and claim_of(data).later and (unknown := why_no_end(data)):
        says = "A training row's follow-up may run into a later side, since {why}."
        yield sentences(Text(says, why=unknown[0]), unknown[1])


@check(
    "horizon-overlap",
    SPLIT,
    _LOOKS_AHEAD,
    family="splits",
    leakage="time",
    precedence=30,
    queries=_queries,
    keeps_whole=_notes_on_a_new_split,
    excused_in_price=claim_is_assumed,
    mended_by_censoring=True,
)
def horizon_overlap(data: Data) -> Iterator[Finding]:
    """Training labels are not yet known when the held-out period starts.

    The label of a row at the time `t` looks ahead over `(t, t + horizon]`. With a horizon of 30
    days, a training row from 20 December has a label that covers the first weeks of January. If the
    held-out period starts on 1 January, the model has been told what happens in it, even though the
    rows themselves are in order. The check compares the end of each training label with each
    held-out prediction time. It applies `moment.boundary` to that end, as it would to the time of a
    record.

    A horizon can also be counted in rows. A horizon of 5 rows ends at the fifth later time in the
    row's own series, counting rows that are marked `excluded`. The label is unchecked if the table
    does not show that it ends in time. That happens where its series stops shortly before the
    cut-off, or where rows seem to have been deleted there.

    A survival label ends with the row's own follow-up, whatever the horizon is. To find that end,
    the check needs the unit of the follow-up time, which it takes from the column's type, its name
    or `time_unit`. Without a unit, the verdict is never clear.

    Leave a gap of one horizon: mark the training rows whose labels reach across the cut-off as
    `excluded`, as `knowable split` does. With a survival target, you can instead censor the
    follow-up before the cut-off.
    """
    if obstacle := cannot_order(data):
        yield obstacle
        return
    if own_end := follow_up_end(data):
        yield _by_follow_up(data, own_end)
    elif (unknown := why_no_end(data)) and not (HORIZON.met(data) and open_labels(data).rows):
        why, remedy = unknown
        says = (
            "The training rows' follow-up cannot be held against the held-out period, since {why}."
        )
        if data.study.claim or HORIZON.met(data):
            yield Finding(Verdict.UNCHECKED, Text(says, why=why), remedy)
        else:
            yield Finding(Verdict.SKIPPED, sentences(Text(says, why=why), remedy))
    else:
        yield from _by_horizon(data)


def _by_follow_up(data: Data, end: FollowUpEnd) -> Finding:
    assert data.examples.follow_up
    conflict = open_labels(data)
    read = Text("{name} is read in {unit}.", name=Name(data.examples.follow_up.name), unit=end.unit)
    if not conflict.rows:
        says = Text(
            "Each training row's follow-up ends before the held-out period, up to rounding."
        )
        return partly_compared(sentences(says, read), conflict.counts)
    says = Text(
        "The follow-up of {training:training row} has not ended when the held-out period starts, "
        "and {rows:held-out row} {rows:comes|come} before the last of them ends.",
        training=conflict.training_rows,
        rows=conflict.rows,
    )
    remedy = Text(
        "Censor those training rows before the first held-out row, which keeps them all. Or mark "
        "them as excluded, as knowable split does."
    )
    return fails_later_times(data, conflict, sentences(says, read), remedy)


def _by_horizon(data: Data) -> Iterator[Finding]:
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
    yield fails_later_times(data, conflict, says, Text(fix, horizon=horizon))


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
