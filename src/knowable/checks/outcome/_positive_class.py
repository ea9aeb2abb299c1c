"""An exact check must not rest on a guess at which class is the outcome."""

from collections.abc import Callable
from dataclasses import replace

from knowable.findings import Finding, Text, Verdict, sentences
from knowable.tables import Data
from knowable.tables.positive import positive_class


def whichever_is_positive(data: Data, judge: Callable[[str], Finding]) -> Finding:
    """`judge` takes SQL for "the outcome happened". Its verdict stands unless it hangs on a guess."""
    positive = positive_class(data)
    if not positive:
        return judge("FALSE")
    finding = judge(positive.sql)
    if positive.surely_the_outcome:
        return finding
    otherwise = judge(f"(NOT {positive.sql})")
    if finding.verdict is otherwise.verdict:
        return finding
    worse = finding if finding.verdict.rank < otherwise.verdict.rank else otherwise
    doubt = Text("Nothing says which class of the target is the outcome. Under one reading:")
    return replace(
        worse,
        verdict=Verdict.UNCHECKED,
        says=sentences(doubt, worse.says),
        advises=Text("Name the class that means the outcome happened, with --positive."),
        counts={**worse.counts, "unchecked": worse.counts["unchecked"] + worse.counts["rows"]},
    )
