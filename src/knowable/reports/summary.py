"""The sentences with which every output opens and closes."""

from collections.abc import Iterable, Iterator

from knowable.findings import Audit, Finding, Name, Text, Verdict, in_words, sentences
from knowable.study import Boundary, Claim, Study

_ALLOWED = {
    Boundary.BEFORE_DAY: "records from earlier days",
    Boundary.BEFORE: "records from strictly before it",
    Boundary.THROUGH: "records up to and including it",
    Boundary.THROUGH_DAY: "records up to the end of its day",
}
_MEANT_FOR = {
    None: "not declared (--claim)",
    Claim.NEW_ENTITIES: "new-entities: the model is for entities that it has never seen",
    Claim.LATER_TIMES: "later-times: the model is for the same entities, later",
    Claim.NEW_ENTITIES_LATER: "new-entities-later: the model is for unseen entities, later",
    Claim.NEW_SITES: "new-sites: the model is for sites that it has never seen ({site})",
}


def headline(audit: Audit) -> Text:
    violations = [finding for finding in audit.standing if finding.verdict is Verdict.VIOLATION]
    if major := [finding for finding in violations if not finding.is_minor]:
        return Text("This score cannot be believed: {n:check} found a fault.", n=_checks(major))
    doubts = _doubts(audit)
    if violations:
        minor = Text(
            "{n:check} found a minor leak, of a kind that cannot carry labels.",
            n=_checks(violations),
        )
        return sentences(minor, doubts and Text("Also, {doubts}.", doubts=doubts))
    if audit.demanded:
        return Text("{names} could not run.", names=tuple(sorted(audit.demanded)))
    if audit.nothing_ran:
        return Text("No check could run on what was declared.")
    if doubts:
        return Text("No fault was shown, but {doubts}.", doubts=doubts)
    return _what_is_clear(audit)


def _checks(findings: Iterable[Finding]) -> int:
    return len({finding.check for finding in findings if not finding.shown_under})


def _doubts(audit: Audit) -> Text | None:
    """The gravest of what is neither a violation nor clear."""
    for verdict, says in (
        (Verdict.UNCHECKED, "{n:check} could not compare every row"),
        (Verdict.SUSPECT, "{n:check} found a sign to look into"),
    ):
        if found := [finding for finding in audit.standing if finding.verdict is verdict]:
            return Text(says, n=_checks(found))
    return None


def coverage(audit: Audit) -> Text:
    """What a report speaks for, and what it does not."""
    ran = Text("{n:check} in {families}.", n=_checks_run(audit), families=_examined(audit))
    return sentences(ran, _not_examined(audit))


def _checks_run(audit: Audit) -> int:
    return _checks(finding for finding in audit.findings if finding.verdict is not Verdict.SKIPPED)


def _examined(audit: Audit) -> tuple[str, ...]:
    return tuple(family for family, ran in audit.examined.items() if ran)


def _not_examined(audit: Audit) -> Text | None:
    others = tuple(family for family, ran in audit.examined.items() if not ran)
    parts = [Text("Not examined: {families}.", families=others)] if others else []
    # Some checks of that family need no split, and would seem to speak for one.
    if audit.examined.get("splits") and not audit.details.sides:
        parts.append(Text("No split was given, so none was checked."))
    return sentences(*parts) if parts else None


def _what_is_clear(audit: Audit) -> Text:
    """The headline of a clear report, which has its coverage."""
    waived = any(finding.waived for finding in audit.findings)
    found = Text(
        "{n:check} found nothing{beyond} in {families}.",
        n=_checks_run(audit),
        beyond=" beyond what is waived" if waived else "",
        families=_examined(audit),
    )
    if audit.study.claim is Claim.NEW_SITES and _is_clear(audit, "dependence", "site"):
        found = sentences(found, Text("Whole sites are held out."))
    # With no feature either, as in a folder of images, little else speaks for the split.
    if audit.rows and not (audit.details.features or audit.study.examples.entity):
        found = sentences(found, Text("No subject or other entity is known, so none was compared."))
    if any(spec.by == "model" for spec in (audit.study.columns or {}).values()):
        found = sentences(found, Text("A model sorted columns, and no person has confirmed that."))
    return sentences(found, _not_examined(audit))


def _is_clear(audit: Audit, *topics: str) -> bool:
    """Whether a finding on all of these topics is clear."""
    return any({*topics} <= {*f.topics} and f.verdict is Verdict.CLEAR for f in audit.findings)


def specification(audit: Audit) -> Iterator[tuple[str, Text]]:
    study, examples = audit.study, audit.study.examples
    if study.question:
        yield "Question", Text("{question}", question=study.question)
    yield from audit.watched
    if audit.watched and audit.rows == 0:
        return
    rows = Text("{n:row}", n="(hidden)" if audit.rows is None else audit.rows)
    if examples.entity and audit.entities is not None:
        column = Name(examples.entity.name)
        rows = Text("{rows} of {n:entity} ({column})", rows=rows, n=audit.entities, column=column)
    yield "Examples", rows
    if examples.target:
        yield "Predicts", _predicted(study)
    if examples.time:
        allowed = _ALLOWED[study.moment.boundary]
        yield "Moment", Text("{time}, using {allowed}", time=Name(examples.time), allowed=allowed)
    yield "Claim", Text(_MEANT_FOR[study.claim], site=tuple(map(Name, examples.sites[:1])))


def _predicted(study: Study) -> Text:
    """The target or targets of a study that has any."""
    labels, follow_up = tuple(map(Name, study.examples.labels)), study.examples.follow_up
    if follow_up:
        return Text("the time to {event}, followed for {time}", event=labels, time=Name(follow_up))
    return Text("{labels}", labels=labels)


def title(finding: Finding) -> str:
    place = f" in {finding.source}" if finding.source else ""
    column = f": {finding.columns[0]}" if len(finding.columns) == 1 else ""
    if finding.location:
        place += f" at {finding.location}"
    return finding.check + column + place + (" (minor)" if finding.is_minor else "")


def loud(audit: Audit) -> Iterator[Finding]:
    """The findings that are shown in full."""
    return (f for f in audit.standing if f.needs_attention and not is_echo(f, audit))


def is_echo(finding: Finding, audit: Audit) -> bool:
    """Whether the finding is unchecked only for a cause that the report shows elsewhere."""
    shown = {other.check for other in audit.standing if other.verdict is Verdict.UNCHECKED}
    return (
        finding.verdict is Verdict.UNCHECKED and bool(finding.causes) and {*finding.causes} <= shown
    )


def grouped(findings: Iterable[Finding]) -> Iterator[tuple[str, Finding]]:
    """Findings that say the very same thing, as one, under all of their titles."""
    alike: dict[tuple[object, ...], list[Finding]] = {}
    for finding in findings:
        if not finding.shown_under:
            said = (finding.verdict, finding.message, finding.evidence and id(finding))
            alike.setdefault(said, []).append(finding)
    return ((", ".join(map(title, same)), same[0]) for same in alike.values())


def by_cause(titled: Iterable[tuple[str, Finding]]) -> list[list[tuple[str, Finding]]]:
    """Findings that share a cause, together, each group in the place of its first."""
    groups: dict[object, list[tuple[str, Finding]]] = {}
    for heading, finding in titled:
        cause = in_words(finding.cause) if finding.cause else id(finding)
        groups.setdefault(cause, []).append((heading, finding))
    return list(groups.values())


def unlocks(audit: Audit) -> Iterator[Text]:
    """The skipped checks, under the first declaration that each lacks."""
    waiting: dict[str, list[str]] = {}
    for finding in audit.findings:
        if finding.unlocked_by:
            waiting.setdefault(finding.unlocked_by, []).append(title(finding))
    for declaration, checks in sorted(waiting.items(), key=lambda item: -len(item[1])):
        if len(checks) > 1:
            yield Text("Declare {what} for {checks}.", what=declaration, checks=", ".join(checks))
    if singles := [
        f"{what} for {checks[0]}" for what, checks in waiting.items() if len(checks) == 1
    ]:
        yield Text("Declare {each}.", each="; ".join(singles))


def caveat(audit: Audit) -> Iterator[Text]:
    yield from audit.questions
    if audit.ask_first:
        # Beside a price that has not earned it, the word would be taken for the price's.
        word = "fair" if audit.price and audit.price.remaining else "honest"
        yield Text(
            "Finding no sign does not prove a column {word}. The score leans most on {columns}: "
            "ask whether {columns:it is|they are} known at the moment of prediction.",
            word=word,
            columns=tuple(map(Name, audit.ask_first)),
        )


def undeclared_split(audit: Audit) -> Iterator[Text]:
    if name := dict(audit.details.undeclared).get("split"):
        yield Text("{name} looks like the split, and was read as a feature.", name=Name(name))


def spared(audit: Audit) -> Iterator[Text]:
    if audit.details.left_out:
        yield Text("Pictures and fingerprints were left out. To get them, audit with details=True.")


def stale_waivers(audit: Audit) -> Iterator[Text]:
    for use in audit.waivers:
        if not use.matched:
            subject = use.waiver.column or use.waiver.source
            yield Text(
                "The waiver for {check}{on} no longer matches anything: {why}",
                check=use.waiver.check,
                on=Text(" on {name}", name=Name(subject)) if subject else "",
                why=use.waiver.why,
            )


def waiver(finding: Finding) -> Text:
    says = f"{{title}} ({finding.verdict}): {{says}} Waived because: {{why}}"
    return Text(says, title=title(finding), says=finding.says, why=finding.waived)
