"""What each leak is worth on its own.

A leak's repair is made last, after all the others. In any other order, a second column that gives the
label away would hide what the first is worth.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from knowable.findings import Finding, Name, Text
from knowable.findings.scores import Cost, is_no_change

from .refits import Refits, State, edits_of

# Each cost takes a refit. With more leaks than this, those that one check found are priced together.
_MOST_PRICED = 12


@dataclass(frozen=True)
class _Leak:
    edits: State
    findings: Sequence[Finding]


def cost_of_each_leak(refits: Refits) -> tuple[Cost, ...]:
    repairs, everything = refits.repairs, refits.proven | refits.suspected
    proven = _leaks([(edits_of(mend, "proven"), mend.finding) for mend in repairs.proven.mends])
    if refits.splits_again:
        proven.append(_Leak(refits.new_split, repairs.split_faults))
    suspected = _leaks([(edits_of(m, "suspected"), m.finding) for m in repairs.suspected.mends])
    priced = [_cost(refits, leak, refits.proven, proven=True) for leak in proven]
    priced += [_cost(refits, leak, everything, proven=False) for leak in suspected]
    return tuple(sorted(priced, key=lambda cost: (not cost.proven, -(cost.estimate.value or 0))))


def _leaks(repairs: Sequence[tuple[State, Finding]]) -> list[_Leak]:
    """Findings that the very same repair mends are one leak."""
    by_repair: dict[State, list[Finding]] = {}
    for edits, finding in repairs:
        if edits:
            by_repair.setdefault(edits, []).append(finding)
    leaks = [_Leak(edits, findings) for edits, findings in by_repair.items()]
    while len(leaks) > _MOST_PRICED:
        by_check: dict[str, list[_Leak]] = {}
        for leak in leaks:
            by_check.setdefault(leak.findings[0].check, []).append(leak)
        most = max(by_check.values(), key=len)
        if len(most) == 1:
            break
        edits = State().union(*(leak.edits for leak in most))
        together = _Leak(edits, [finding for leak in most for finding in leak.findings])
        leaks = [*(leak for leak in leaks if leak not in most), together]
    return leaks


def _cost(refits: Refits, leak: _Leak, repaired: State, *, proven: bool) -> Cost:
    with_it, without = refits.fit(repaired - leak.edits).pooled, refits.fit(repaired).pooled
    gain = with_it.minus(without) if refits.metric.higher_is_better else without.minus(with_it)
    subjects = tuple(finding.subject for finding in leak.findings)
    is_nothing = is_no_change(gain, without.value)
    return Cost(_name_of(leak, refits), gain, refits.metric.label, subjects, proven, is_nothing)


def _name_of(leak: _Leak, refits: Refits) -> Text:
    names = sorted(edit.of for edit in leak.edits if isinstance(edit.of, str))
    what: Text | str | tuple[Name, ...] = tuple(map(Name, names))
    if leak.edits == refits.new_split:
        what = "The split" if refits.own_folds else "Folds of random rows"
    elif not names:
        what = "Rows that should be no examples"
    elif len(names) > 2:
        what = Text("{n:column}", n=len(names))
    checks = ", ".join(dict.fromkeys(finding.check for finding in leak.findings))
    return Text("{what} ({checks})" if checks else "{what}", what=what, checks=checks)
