"""The claim decides which split checks apply, and what verdict their failure gets."""

from dataclasses import dataclass, replace

from knowable.checks.needs import TIME
from knowable.checks.registry import Need, skipped
from knowable.checks.splits._order import (
    TimeConflict,
    any_later,
    open_labels,
    reversals,
    with_evidence,
)
from knowable.checks.splits._overlap import overlap
from knowable.findings import Finding, SplitAgain, Text, Verdict, sentences
from knowable.study import Claim, Study
from knowable.tables import Data
from knowable.tables.follow_up_ends import has_embargo


@dataclass(frozen=True)
class ClaimFailure:
    """The verdict on a split that fails a claim, and why, if that claim was not declared."""

    verdict: Verdict
    says: Text | None = None

    @property
    def repair(self) -> SplitAgain | None:
        """A suspect is mended by saying which claim is meant."""
        return SplitAgain() if self.verdict is Verdict.VIOLATION else None


def claim_is_assumed(study: Study) -> bool:
    """With no claim, the price names the one that it assumed, and its folds need meet no other."""
    return not study.claim


def judge_failure(data: Data, failed: Claim) -> ClaimFailure:
    """What it means that the split fails the claim `failed`."""
    if data.study.claim:
        return ClaimFailure(Verdict.VIOLATION)
    other = Claim.LATER_TIMES
    if failed is Claim.LATER_TIMES:
        has_only_sites = data.examples.site and not (data.examples.entity or data.examples.episode)
        other = Claim.NEW_SITES if has_only_sites else Claim.NEW_ENTITIES
    if supports(data, other):
        says = "No claim is declared. The split supports {other} but not {failed}: "
    elif _each_failing_set_supports(data, failed, other):
        says = "No claim is declared. Each test set that fails {failed} supports {other}: "
    else:
        says = "No claim is declared, and nothing declared shows that the split suits another one."
        return ClaimFailure(Verdict.VIOLATION, Text(says))
    says += "declare which you mean."
    return ClaimFailure(Verdict.SUSPECT, Text(says, other=other.value, failed=failed.value))


def fails_later_times(data: Data, conflict: TimeConflict, says: Text, remedy: Text) -> Finding:
    """The finding on training rows, or their labels, that reach into the held-out period."""
    failure = judge_failure(data, Claim.LATER_TIMES)
    says = sentences(says, failure.says)
    finding = Finding(failure.verdict, says, remedy, failure.repair, counts=conflict.counts)
    return with_evidence(finding, data, conflict)


def _each_failing_set_supports(data: Data, failed: Claim, other: Claim) -> bool:
    """An internal test set of later visits may stand beside an external one of other patients."""
    assert data.split
    if not data.split.external:
        return False
    folds, count = data.folds(), len(data.split.external)
    parts = [folds[:-count], *([fold] for fold in folds[-count:])]
    alone = [replace(data, cv=part) for part in parts if part]
    failing = [part for part in alone if not supports(part, failed)]
    return bool(failing) and all(supports(part, other) for part in failing)


def supports(data: Data, claim: Claim) -> bool:
    # The entity, or else the episode, or else the first of the groups.
    entity = next(iter(data.examples.units), None)
    if claim is Claim.NEW_SITES:
        sites = data.examples.site and overlap(data, "site")
        are_apart = bool(sites and sites.all_units > 1 and not (sites.units or sites.near))
        return are_apart and (not entity or supports(data, Claim.NEW_ENTITIES))
    if claim is Claim.NEW_ENTITIES:
        measured = entity and overlap(data, entity.sql)
        return bool(measured and measured.all_units and not measured.units)
    if not data.examples.time_column or data.study.moment.shifted:
        return False
    fails = reversals(data).rows or (has_embargo(data) and open_labels(data).rows)
    return not fails and any_later(data)


def has_usable_split(data: Data) -> bool:
    """Whether there is a split, and its sides can all be compared."""
    return bool(data.split and not data.split.fault)


def split_fault(data: Data) -> Finding | None:
    """The finding for a split whose sides cannot all be compared."""
    assert data.split
    if not data.split.fault:
        return None
    says = Text("The sides cannot be compared: {fault}.", fault=data.split.fault)
    return Finding(Verdict.UNCHECKED, says, Text("Give every side some rows."))


def undeclared(data: Data, need: Need) -> Finding:
    """A claim that was made and cannot be tested is unchecked; with no claim, nothing was asked."""
    if not data.study.claim:
        return skipped(need)
    says = Text("The claim {claim} cannot be tested.", claim=data.study.claim.value)
    remedy = Text("Declare {declaration}.", declaration=need.declaration)
    return Finding(Verdict.UNCHECKED, says, remedy)


def entities_may_recur() -> Finding:
    return Finding(Verdict.SKIPPED, Text("The claim is about later times, so entities may recur."))


def cannot_order(data: Data) -> Finding | None:
    """Why the sides are not to be compared in time, if they are not."""
    claim = data.study.claim
    if claim and not claim.later:
        new = "sites" if claim.new_sites else "entities"
        return Finding(Verdict.SKIPPED, Text(f"The claim is about new {new}, at any time."))
    if not TIME.met(data):
        return undeclared(data, TIME)
    if data.study.moment.shifted:
        says = Text("Dates are shifted for each entity, so their order across entities is unknown.")
        remedy = Text("Split on the true dates, or claim new-entities.")
        return Finding(Verdict.UNCHECKED if claim else Verdict.SKIPPED, says, remedy)
    return split_fault(data)


def partly_compared(says: Text, counts: dict[str, int]) -> Finding:
    """Nothing was wrong with the rows that could be compared. Any others make it unchecked."""
    return Finding(Verdict.CLEAR, says, counts=counts, causes=("missing-key",))
