"""Audits each split that the code made, and says what could not be audited."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np

from knowable.checks import Check
from knowable.errors import InputError
from knowable.execution.watch.evaluations import Evaluation
from knowable.execution.watch.watched import Watched
from knowable.findings import Extras, Finding, Text, Verdict, sentences
from knowable.findings.waivers import WaiverUse, apply_waivers
from knowable.study import Claim, Study
from knowable.tables import Data
from knowable.workflows.excuses import as_notes
from knowable.workflows.judging import Judged, judge
from knowable.workflows.watch.examples import Examples, recover
from knowable.workflows.watch.roles import with_roles

if TYPE_CHECKING:
    from knowable.workflows.sorting.proposals import Sorter

# An audit takes about a second on a small table, and minutes on a million rows. So three are always
# made, and more while their rows come to less than one large table's.
_ALWAYS_AUDITED = 3
_MOST_AUDITS = 30
_MOST_ROWS = 500_000
# A split follows one rule, which the other rows show. This is the share that may be untraced, too.
_MOST_IN_DOUBT = 0.05
_WHO_AND_WHEN = {"split-unit", "split-in-time"}
_BY_ITSELF = "Save the table with a column of sides, and audit it with knowable audit --split."


def audit_splits(
    watched: Watched, study: Study, checks: Sequence[Check], seed: int, sorter: "Sorter | None"
) -> tuple[Data | None, Judged]:
    """The last split in full, with its data. Of the others, what needs attention and is not yet said."""
    evaluations = watched.distinct_tests or watched.evaluations[-1:]
    if not evaluations:
        return None, Judged([], [], [])
    rows = max(len(one.training) + len(one.held_out) for one in evaluations)
    most = max(_ALWAYS_AUDITED, min(_MOST_AUDITS, _MOST_ROWS // rows))
    auditor = _Auditor(watched, study, seed, sorter, room=most)
    for evaluation in evaluations:
        auditor.take(evaluation, checks)
    turns = [turn for one in evaluations for turn in _turns_with_other_columns(watched, one)]
    of_columns = [check for check in checks if check.family == "columns"]
    room = auditor.room if of_columns else len(turns)
    for turn in turns[:room]:
        auditor.take(turn, of_columns)
    if left_out := len(turns[room:]):
        says = (
            "The audit leaves out {n:earlier turn} of a loop that fits other values on one split."
        )
        auditor.note(Text(says, n=left_out))
    return auditor.data, auditor.judged()


def _turns_with_other_columns(watched: Watched, last: Evaluation) -> list[Evaluation]:
    """The earlier turns of a loop over sets of features or over targets, the latest first."""

    def content(turn: Evaluation) -> tuple[object, ...]:
        return turn.fit.table.cells.digest, turn.fit.labels and turn.fit.labels.cells.digest

    by_content = {content(last): last}
    for turn in reversed(watched.tests):
        if turn.group == last.group and turn.held_out.ids.tobytes() == last.held_out.ids.tobytes():
            by_content.setdefault(content(turn), turn)
    return list(by_content.values())[1:]


@dataclass
class _Auditor:
    """Gathers the audits of several splits into one result."""

    watched: Watched
    study: Study
    seed: int
    sorter: "Sorter | None"
    room: int
    """How many more audits may be made."""
    data: Data | None = None
    """That of the first audit, which the report describes."""
    _findings: list[Finding] = field(default_factory=list)
    _waivers: list[WaiverUse] = field(default_factory=list)
    _extras: list[Extras] = field(default_factory=list)
    _excused: list[Finding] = field(default_factory=list)
    _done: set[tuple[str, object]] = field(default_factory=set)

    def take(self, evaluation: Evaluation, checks: Sequence[Check]) -> None:
        if not (examples := recover(self.watched, evaluation)):
            cause = Text("its rows are in no table that was seen, or only in a sparse one")
            self._unchecked(evaluation, _one_of(checks), cause, _BY_ITSELF)
            return
        if not (due := self._due(examples, checks)):
            return
        if not self.room:
            cause = Text("the code makes more splits and tables than are audited")
            remedy = "Score the models on one split, or watch that part of the code by itself."
            self._unchecked(evaluation, _one_of(due), cause, remedy)
            return
        self.room -= 1
        try:
            self._audit(evaluation, examples, due)
        except InputError as error:
            # What the user declared must fit the table. What was only guessed need not.
            if self.study.examples.model_fields_set - {"source"}:
                raise
            detail = "" if self.study.private else f" ({error})"
            cause = Text("its rows could not be read as a table{detail}", detail=detail)
            self._unchecked(evaluation, _one_of(due), cause, _BY_ITSELF)

    def note(self, says: Text) -> None:
        self._extras.append(Extras(notes=[says]))

    def judged(self) -> Judged:
        """A check that objects to one split is not also called clear, nor its waiver stale."""
        objecting = {one.check for one in self._findings if one.needs_attention}
        quiet = [one for one in self._findings if not one.needs_attention]
        findings = [one for one in self._findings if one.needs_attention]
        findings += [one for one in quiet if one.check not in objecting]
        matched = {use.waiver for use in self._waivers if use.matched}
        waivers = dict.fromkeys(use.waiver for use in self._waivers)
        uses = [WaiverUse(one, one in matched) for one in waivers]
        return Judged(findings, uses, self._extras, self._excused)

    def _due(self, examples: Examples, checks: Sequence[Check]) -> list[Check]:
        """All checks at first, and then those of a split or of columns that are new."""
        parts = {"splits": examples.split_key, "columns": (examples.target, *examples.features)}
        new = {family for family, part in parts.items() if (family, part) not in self._done}
        self._done |= parts.items()
        return [check for check in checks if not self.data or check.family in new]

    def _audit(self, evaluation: Evaluation, examples: Examples, checks: list[Check]) -> None:
        roles = with_roles(examples, self.study, self.seed)
        if self.sorter and any(check.family == "columns" for check in checks):
            roles.data, notes = self.sorter.sorted(roles.data)
            self._extras.append(Extras(notes=notes))
        parts = list(_with_their_data(roles.data, examples, checks))
        results = [judge(data, some) for data, some in parts]
        findings = [
            _placed(self.watched, evaluation, finding, doubtful=roles.time_is_doubtful)
            for result in results
            for finding in result.findings
        ]
        self._waivers += [use for result in results for use in result.waivers]
        excused = [sign for result in results for sign in result.excused]
        self._excused += excused
        if self.data:
            self._add_what_is_new(findings)
            self._extras.append(Extras(notes=as_notes(roles.data, excused)))
        else:
            self.data = parts[0][0]
            self._extras += [extras for result in results for extras in result.extras]
            self._extras.append(Extras(notes=roles.notes))
            # Nothing was declared for the checks of records and outcomes, and nobody expects them here.
            self._findings += [
                one
                for one in findings
                if one.verdict is not Verdict.SKIPPED or _WHO_AND_WHEN & {*one.topics}
            ]
        of_splits = [check for check in checks if check.family == "splits"]
        if of_splits:
            # Where a check found a fault, more rows would not change its verdict.
            faulted = {one.check for one in findings if one.verdict is Verdict.VIOLATION}
            still_open = [check for check in of_splits if check.name not in faulted]
            self._say_what_was_left_out(evaluation, examples, roles.data, still_open)

    def _say_what_was_left_out(
        self, evaluation: Evaluation, examples: Examples, data: Data, checks: list[Check]
    ) -> None:
        """By the audit of one split."""
        at = self.watched.location(evaluation.site)
        by_role = [check for check in checks if _has_its_role(check, data)]
        if evaluation.loop and not evaluation.loop.folds_seen:
            if _has_equal_rows(evaluation):
                by_role += [check for check in checks if "copies" in check.topics][:1]
            remedy = "Give the library its folds, from one of scikit-learn's splitters."
            self._unchecked(
                evaluation, by_role, Text("the library kept its folds to itself"), remedy
            )
            if not by_role:
                says = (
                    "The library kept the folds at {at} to itself. Its {n:row} have no entity, "
                    "time or exact copies for a fold to part."
                )
                self.note(Text(says, at=at, n=len(evaluation.table)))
            return
        if examples.folds_left_out:
            says = "The audit of the loop at {at} leaves out its first {n:fold}."
            self.note(Text(says, at=at, n=examples.folds_left_out))
        if _is_too_doubtful(examples, data):
            cause = Text(
                "{n:row} of its {total} look alike in the features, so their sides are unknown",
                n=examples.in_doubt,
                total=data.examples.count,
            )
            remedy = (
                "Pass the model a pandas frame with its index, by which its rows can be followed."
            )
            self._unchecked(evaluation, by_role, cause, remedy)
        elif examples.in_doubt:
            says = (
                "Behind the score at {at}, {n:row} of {total} look alike in the features. They are "
                "searched for copies, but left out where it matters whose rows they are."
            )
            self.note(Text(says, at=at, n=examples.in_doubt, total=data.examples.count))

    def _unchecked(
        self, evaluation: Evaluation, checks: Sequence[Check], cause: Text, remedy: str
    ) -> None:
        at = self.watched.location(evaluation.site)
        says = Text(
            "The split behind the score at {at} was not audited in full, since {cause}.",
            at=at,
            cause=cause,
        )
        finding = Finding(
            Verdict.UNCHECKED,
            says,
            Text(remedy),
            counts={"compared": 0, "rows": 0, "entities": 0},
            score_location=at,
            library=self.study.library,
        )
        findings, waivers = apply_waivers(
            [
                replace(finding, check=one.name, about=one.summary, topics=one.topics)
                for one in checks
            ],
            self.study.waive,
        )
        self._findings += findings
        self._waivers += waivers

    def _add_what_is_new(self, findings: list[Finding]) -> None:
        said = {(one.check, one.verdict, one.columns) for one in self._findings}
        self._findings += [
            one
            for one in findings
            if one.needs_attention and (one.check, one.verdict, one.columns) not in said
        ]


def _with_their_data(
    data: Data, examples: Examples, checks: list[Check]
) -> Iterator[tuple[Data, list[Check]]]:
    """`data` leaves the rows in doubt out of its split. Only some checks need that.

    To the others, one row is as good as another that has the same features.
    """
    if not examples.in_doubt or _is_too_doubtful(examples, data):
        yield data, checks
        return
    need_sure_rows = [
        one for one in checks if one.family == "splits" and "copies" not in one.topics
    ]
    yield replace(data, cv=examples.folds), [one for one in checks if one not in need_sure_rows]
    yield data, need_sure_rows


def _is_too_doubtful(examples: Examples, data: Data) -> bool:
    """Whether the rows have an entity, a time or a site, and too many of them an unknown side."""
    roles = data.examples.units or data.examples.time_column or data.study.claim is Claim.NEW_SITES
    if not (examples.in_doubt and roles):
        return False
    return not examples.sure_folds or examples.in_doubt > _MOST_IN_DOUBT * data.examples.count


def _has_its_role(check: Check, data: Data) -> bool:
    """Whether it compares the sides by an entity, a time or a site, and the claim asks for that."""
    claim, examples = data.study.claim, data.examples
    if "split-unit" in check.topics:
        return bool(examples.groups or (examples.units and (not claim or claim.new_entities)))
    if "split-in-time" in check.topics:
        return bool(examples.time_column and (not claim or claim.later))
    return "site" in check.topics and claim is Claim.NEW_SITES


def _has_equal_rows(evaluation: Evaluation) -> bool:
    hashes = evaluation.table.cells.hashes
    return len(np.unique(hashes)) < len(hashes)


def _one_of(checks: Sequence[Check]) -> Sequence[Check]:
    """The check under which a missing audit is shown. Copies are what any table may have."""
    return [check for check in checks if "copies" in check.topics][:1] or checks[:1]


def _placed(
    watched: Watched, evaluation: Evaluation, finding: Finding, *, doubtful: bool
) -> Finding:
    """An audit's finding, at the line where the rows were split or given to the model."""
    if not finding.needs_attention:
        return finding
    if doubtful and finding.verdict is Verdict.VIOLATION and "split-in-time" in finding.topics:
        doubt = Text("That matters only if the model is meant for later times.")
        finding = replace(
            finding, verdict=Verdict.SUSPECT, says=sentences(finding.says, doubt), repair=None
        )
    site = evaluation.fit.stack[0]
    if "features" not in finding.topics:
        table = evaluation.table
        while table.parent and len(table.parent) == len(table):
            table = table.parent
        if not evaluation.loop and table.stack != evaluation.stack:
            site = table.stack[0]
    return replace(
        finding, location=watched.location(site), score_location=watched.location(evaluation.site)
    )
