"""The finding on features that were computed again within the boundary, and came out the same."""

from collections.abc import Sequence

from knowable.checks.wording import named
from knowable.engines import Column
from knowable.findings import Evidence, Finding, Text, Verdict
from knowable.tables import Data


def row_counts(data: Data, compared: int) -> dict[str, int]:
    total = data.examples.count
    return {"compared": compared, "unchecked": total - compared, "total": total}


def reproduced(
    data: Data, says: str, columns: Sequence[Column], compared: int, evidence: Evidence
) -> Finding:
    """It is clear only if every row was compared. `says` holds `{names}`, and ends in "on every row"."""
    counts = row_counts(data, compared)
    unchecked = counts["unchecked"]
    says += " but {n}, for want of an entity or a time." if unchecked else "."
    return Finding(
        Verdict.UNCHECKED if unchecked else Verdict.CLEAR,
        Text(says, names=named(columns), n=unchecked),
        counts={"features": len(columns), **counts},
        evidence=(evidence,),
        causes=("missing-key",),
    )
