"""A model's `before` turns a merely statistical sign into a note, and never silences an exact one."""

from collections.abc import Sequence
from dataclasses import replace

from knowable.checks import all_checks
from knowable.findings import Finding, Name, Text, Verdict, sentences
from knowable.findings.small_cells import redacted_finding
from knowable.findings.waivers import apply_waivers
from knowable.tables import Data


def excuse(data: Data, findings: Sequence[Finding]) -> tuple[list[Finding], list[Finding]]:
    """The findings that stand, and those that become notes. None is yet shown under another."""
    reasons = _reasons_of_the_model(data)
    if not reasons:
        return list(findings), []
    statistical = {name for name, one in all_checks().items() if one.traits.get("statistical")}
    # Where anything firmer speaks against a column, the model is in doubt and the sign is evidence.
    contradicted = {
        name
        for finding in findings
        if finding.check not in statistical and _speaks_against(finding)
        for name in finding.columns
    }
    trusted = reasons.keys() - contradicted
    standing, signs = [], []
    for finding in findings:
        is_sign = finding.check in statistical and finding.verdict is Verdict.SUSPECT
        is_on_trusted = bool(finding.columns) and trusted.issuperset(finding.columns)
        if is_sign and is_on_trusted and not _is_waived(data, finding):
            signs.append(finding)
        else:
            standing.append(finding)
    for check in dict.fromkeys(sign.check for sign in signs):
        if not any(finding.check == check for finding in standing):
            standing.append(_left_in_place([sign for sign in signs if sign.check == check]))
    return standing, signs


def as_notes(data: Data, excused: Sequence[Finding]) -> list[Text]:
    reasons = _reasons_of_the_model(data)
    if data.study.private:
        # A note leaves behind the counts by which a finding's figures are judged safe to show.
        excused = list(map(redacted_finding, excused))
    return [_as_note(sign, reasons) for sign in excused]


def note_for_the_price(excused: Sequence[Finding]) -> list[Text]:
    """Why a price lists a check as remaining that the report does not count as a suspect."""
    names = dict.fromkeys(Name(name) for sign in excused for name in sign.columns)
    says = "The price takes no model's word for {names}. If a person agrees, waive the sign."
    return [Text(says, names=tuple(names))] if names else []


def _reasons_of_the_model(data: Data) -> dict[str, str | None]:
    """For each column that a model sorted as `before`."""
    if not data.study.columns:
        return {}
    return {
        column.name: spec.why
        for column, spec in data.examples.bins.items()
        if spec.by == "model" and spec.bin == "before"
    }


def _speaks_against(finding: Finding) -> bool:
    """A leak that carries no labels, such as a scaler's, cannot be what makes a column strong."""
    return finding.needs_attention and not finding.is_minor


def _is_waived(data: Data, finding: Finding) -> bool:
    """A person has answered it already, and their waiver must not go stale."""
    (settled,), _ = apply_waivers([finding], data.study.waive)
    return bool(settled.waived)


def _left_in_place(signs: Sequence[Finding]) -> Finding:
    """The entry of a check whose every sign became a note."""
    first = signs[0]
    columns = tuple(Name(name) for sign in signs for name in sign.columns)
    says = "Its sign on {columns} is among the notes, since a model sorted {columns:it|them} as before."
    counts = {"compared": first.counts["compared"], "rows": 0, "entities": 0}
    entry = Finding(Verdict.CLEAR, Text(says, columns=columns), counts=counts)
    return replace(entry, check=first.check, about=first.about, topics=first.topics)


def _as_note(sign: Finding, reasons: dict[str, str | None]) -> Text:
    columns = tuple(map(Name, sign.columns))
    lead = "{check} is only a note on {columns}, which a model sorted as before."
    why = reasons[sign.columns[0]]
    return sentences(
        Text(lead, check=sign.check, columns=columns),
        sign.says,
        Text("The model's reason: {why}", why=why) if why else None,
    )
