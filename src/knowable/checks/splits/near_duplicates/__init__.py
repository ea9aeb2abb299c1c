from collections.abc import Iterator
from dataclasses import replace

from knowable.checks.needs import SPLIT
from knowable.checks.registry import Need, check
from knowable.checks.splits._claims import partly_compared, split_fault
from knowable.findings import Extras, Finding, Text, Verdict
from knowable.grouping import Grouping
from knowable.grouping.near_copies import can_be_compared
from knowable.tables import Data

_CONTENT = Need("two feature columns, text, or [duplicates]", can_be_compared)


def _clusters(data: Data) -> Iterator[Grouping | Text]:
    from knowable.grouping.near_copies import search
    from knowable.splitting.from_study import claim_of

    return search.to_keep_whole(data, in_time=claim_of(data).later)


@check(
    "near-duplicates",
    SPLIT,
    _CONTENT,
    family="splits",
    proves=False,
    leakage="duplicates",
    answers="copies",
    precedence=50,
    searches_long=True,
    keeps_whole=_clusters,
)
def near_duplicates(data: Data) -> Iterator[Finding | Extras]:
    """Held-out rows are altered copies of training rows.

    A listing that was posted again with a new price, a message with one word changed and a rotated
    photograph all let a model answer from memory. Two rows count as near-duplicates if they agree
    in most of their content, and agree more closely than unrelated rows of this table would by
    chance. Numbers need only be close. Text is compared without case, accents and punctuation, and
    then word by word. Images are compared by their thumbnails, and embeddings by their direction.
    `[duplicates]` can name the columns to compare.

    The check also looks for:

    - Rows with a little noise added to their numbers.
    - Text that appears inside a longer text. Boilerplate and common phrases do not count.
    - Sequences, such as peptides, DNA and SMILES, that are a few letters apart.
    - Overlapping windows of one series, stored in a row of columns or as tokens. They are a suspect
      if the split interleaves training and held-out windows. A single cut in time is fine, since
      the lags just after the cut rightly repeat values from before it.

    The check is skipped if the rows hold so little information that unrelated rows are as close as
    copies would be. Two rows of the same entity are not counted as copies. An image or an embedding
    that cannot be read is unchecked.

    Split with `knowable split`, which keeps each cluster of copies on one side, and cuts a series
    into blocks with gaps between them.
    """
    from knowable.grouping.near_copies import search

    from .findings import describe

    assert data.split
    if fault := split_fault(data):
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
    findings = list(describe(data, near))
    if near.too_alike and not findings:
        why = "The rows say so little that a copy cannot be told from a stranger."
        yield _not_searched(data, why)
        return
    if not findings:
        says = Text("No held-out row nearly repeats a training row.")
        counts = {"unchecked": data.split.unplaced, "total": data.examples.count}
        findings.append(partly_compared(says, counts))
    compared = data.examples.count - data.split.unplaced - len(near.unread)
    for finding in findings:
        yield replace(finding, counts={"compared": max(0, compared), **finding.counts})


def _not_searched(data: Data, why: str) -> Finding:
    asked = data.study.duplicates.names_columns
    return Finding(Verdict.UNCHECKED if asked else Verdict.SKIPPED, Text(why))
