"""The write-up for a paper or a review, in Markdown."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import timedelta
from importlib.metadata import version

from knowable.findings import (
    Audit,
    Evidence,
    Finding,
    Length,
    Name,
    Text,
    Value,
    Verdict,
    sentences,
)
from knowable.findings.details import Details
from knowable.findings.scores import Price
from knowable.findings.topics import Leakage, Question
from knowable.reports import summary
from knowable.reports.markup import Markdown, worth_showing
from knowable.reports.price import (
    cost_in_words,
    final_word,
    price_headline,
    price_remarks,
    price_tables,
)
from knowable.study import Claim, ColumnSpec
from knowable.study.durations import micros
from knowable.study.units import as_names, unit_name

OPEN = "**For the author to answer.**"
# Each kind's title, and the question that the checks may leave open.
_KINDS: dict[Leakage, tuple[str, str]] = {
    "no-test-set": ("No test set", "Was the test set used only once, and for no choice of model?"),
    "preprocessing": (
        "Pre-processing on all data",
        "Was each scaler, imputer and resampler fitted on the training rows only?",
    ),
    "selection": (
        "Feature selection on all data",
        "Were the features chosen without the test rows?",
    ),
    "duplicates": ("Duplicates", "Can one case be in the data twice?"),
    "features": (
        "Illegitimate features",
        "Why is each feature available, and no proxy for the outcome?",
    ),
    "time": ("Temporal leakage", "Was every value known at the moment of prediction?"),
    "dependence": ("Dependent train and test", "What do training and test rows share?"),
    "sampling": (
        "A test set unlike the claim",
        "Is the test set drawn from the population in which the model will be used?",
    ),
}


def to_markdown(audit: Audit, *, show_ids: bool) -> str:
    return "\n".join(_WriteUp(audit, Markdown(show_ids=show_ids)).lines()) + "\n"


class _WriteUp:
    def __init__(self, audit: Audit, view: Markdown) -> None:
        self._audit, self._study, self._view = audit, audit.study, view
        self._details: Details = audit.details

    def lines(self) -> Iterator[str]:
        audit, words = self._audit, self._view.words
        headline = f"**{audit.verdict.capitalize()}.** {words(summary.headline(audit))}"
        yield from ("# Leakage audit", "", headline)
        if audit.price:
            yield from self._section(
                f"The {final_word(audit.price)} score", self._price(audit.price)
            )
        yield from self._section("What was found", self._causes())
        yield from self._section("The study", self._pairs(self._specification()))
        yield from self._section("Units and uncertainty", self._pairs(self._units()))
        yield from self._section("Features", self._features())
        yield from self._section("The eight kinds of leakage", self._kinds())
        yield from self._section("Independence", self._pairs(self._independence()))
        waivers = [summary.waiver(finding) for finding in audit.findings if finding.waived]
        waivers += summary.stale_waivers(audit)
        yield from self._section("Waivers", self._list(waivers or ["None."]))
        rest = (self._finding(f) for f in summary.loud(audit) if not _KINDS.keys() & f.topics)
        yield from self._section(
            "Other findings and notes", self._list([*rest, *audit.notes, *summary.caveat(audit)])
        )
        skipped = (f for f in audit.findings if f.verdict is Verdict.SKIPPED and not f.unlocked_by)
        unrun = [self._finding(finding, heading) for heading, finding in summary.grouped(skipped)]
        yield from self._section(
            "Checks that did not run", self._list([*unrun, *summary.unlocks(audit)])
        )
        yield from self._section("Provenance", self._list(self._provenance()))

    def _price(self, price: Price) -> Iterator[str]:
        words = self._view.words
        yield words(price_headline(price))
        for table in price_tables(price):
            yield from ("", f"{self._view.verbatim(table.title)}:", "", *self._table(table))
        yield from (f"\n{words(remark)}" for remark in price_remarks(price))

    def _causes(self) -> Iterator[str]:
        """Each fault in a line. The sections on the kinds of leakage have their figures."""
        for group in summary.by_cause(summary.grouped(summary.loud(self._audit))):
            first = group[0][1]
            about = Text("{cause}.", cause=first.cause) if group[1:] else first.about
            yield f"- **{first.verdict.capitalize()}.** {self._view.words(about)}"
            for heading, finding in group:
                says = "{title}. {cost}" if finding.cost else "{title}"
                cost = cost_in_words(finding.cost) if finding.cost else None
                yield f"  - {self._view.words(Text(says, title=heading, cost=cost))}"

    def _provenance(self) -> Iterator[Text]:
        seed = str(self._audit.seed)
        yield Text("knowable {version}, seed {seed}.", version=version("knowable"), seed=seed)
        for read in self._details.inputs:
            yield Text("{name}: {fingerprint}", name=Name(read.name), fingerprint=read.fingerprint)
        yield from summary.spared(self._audit)

    def _specification(self) -> Iterator[tuple[str, Value]]:
        """What the study does not say is None, and is left for the author."""
        study, told = self._study, dict(summary.specification(self._audit))
        examples, moment, outcome = study.examples, study.moment, study.outcome
        yield from self._audit.watched
        subject, history, predicted = told.get("Examples"), None, None
        if subject and not examples.entity:
            subject = Text(f"{{rows}}. What is a row about? {OPEN}", rows=subject)
        if moment.history is not None:
            says = "The {length} before the moment"
            says += ", and none from the last {gap}" if moment.gap else ""
            history = Text(says, length=_length(moment.history), gap=_length(moment.gap))
        target = told.get("Predicts")
        if examples.follow_up:
            # Each row has a follow-up time of its own, in place of a horizon.
            predicted = target
        elif examples.target and outcome.horizon is None:
            predicted = Text(f"{{target}}. Over what horizon? {OPEN}", target=target)
        elif examples.target and outcome.horizon is not None:
            says = "{target} within {horizon} after the moment"
            predicted = Text(says, target=target, horizon=outcome.horizon.in_words)
        key = tuple(map(Name, examples.row_key))
        said = tuple(finding.says for finding in self._of("unique-key"))
        yield "Question", told.get("Question")
        yield "Subject", subject
        yield "Meant for", told["Claim"] if study.claim else None
        yield "Moment", told.get("Moment")
        yield "History", history
        yield "Outcome", predicted
        yield "Origin of the label", outcome.origin
        yield (
            "Uniqueness",
            Text("One row for each {key}. {said}", key=key, said=said) if key else None,
        )

    def _units(self) -> Iterator[tuple[str, Value]]:
        grain, price = self._study.examples.grain, self._audit.price
        yield (
            "Analysis unit",
            Text("A row, which is one {grain}", grain=grain) if grain else "A row",
        )
        said = [f.says for f in self._of("split-unit") if f.verdict is Verdict.CLEAR]
        said += [f.says for f in self._of("split-unit") if f.counts.get("rows") or f.columns]
        if self._study.claim is Claim.NEW_SITES:
            said = [*(finding.says for finding in self._site_splits()), *said]
        if any(finding.verdict is Verdict.CLEAR for finding in self._of("split-in-time")):
            said.append(Text("The sides follow one another in time."))
        yield "Split unit", sentences(*said) if said else None
        ours = f"This audit uses {{method}} The study's own: {OPEN}"
        yield "Method of uncertainty", Text(ours, method=price.method) if price else None

    def _features(self) -> Iterator[str]:
        features = self._details.features
        rows: list[list[Value]] = [
            [
                Name(feature.name),
                _bin(feature.declared),
                _why(feature.declared.why, feature.derivation),
            ]
            if feature.declared
            else [Name(feature.name), Text(OPEN), feature.derivation]
            for feature in features
        ]
        yield "Each feature is known `before` the moment, `at` it, `after` it, from `future` rows, or is `unsure`.\n"
        yield from self._table(Evidence("", ["feature", "bin", "why"], rows))
        if ignored := tuple(map(Name, self._study.examples.ignore)):
            yield self._paragraph("Left out of the model: {names}.", names=ignored)
        if self._audit.bins_by_moment:
            yield from ("", *self._table(self._audit.bins_by_moment))
        says = (
            "{name} is an observed value that stands in for {forecast}. In use the model would get the "
            "forecast, with its errors, so the score is an upper bound."
        )
        for feature in features:
            if feature.declared and (forecast := feature.declared.stands_for):
                yield self._paragraph(says, name=Name(feature.name), forecast=forecast)
        for feature in features:
            if feature.rows and worth_showing(feature.rows, self._view):
                yield self._paragraph(
                    "{name}: {how}.", name=Name(feature.name), how=feature.derivation
                )
                yield from ("", *self._table(feature.rows))

    def _paragraph(self, template: str, **values: Value) -> str:
        return "\n" + self._view.words(Text(template, **values))

    def _kinds(self) -> Iterator[str]:
        yield "As set out by Kapoor and Narayanan (2023), *Leakage and the reproducibility crisis in"
        yield "machine-learning-based science*, Patterns 4(9)."
        for number, (kind, (title, question)) in enumerate(_KINDS.items(), 1):
            items = [
                self._finding(one, heading) for heading, one in summary.grouped(self._of(kind))
            ]
            if kind == "no-test-set" and self._details.sides:
                items.append(
                    Text("The examples are split into {sides}.", sides=self._details.sides)
                )
            elif kind == "no-test-set":
                items.append(Text("The study declares no split."))
            if not (self._of(kind) and self._checks_see_all_of(kind)):
                items.append(Text(f"{question} {OPEN}"))
            yield from ("", f"### {number}. {title}", "", *self._list(items))

    def _checks_see_all_of(self, kind: Leakage) -> bool:
        match kind:
            case "preprocessing" | "selection":
                # Only a probe or a watch of the code can see how a step was fitted.
                return bool(self._of("fitting"))
            case "features":
                return all(feature.declared for feature in self._details.features)
            case "time":
                return bool(self._of("record-times"))
        return kind in ("duplicates", "dependence")

    def _independence(self) -> Iterator[tuple[str, Value]]:
        examples = self._study.examples

        def about(*names: str | None) -> Text | None:
            found = (f for f in self._of("split-unit") if {*f.says.names()} & {*names})
            said = [self._finding(finding) for finding in found]
            return sentences(*said) if said else None

        entity = examples.entity.name if examples.entity else None
        yield "By patient, or other entity", about(entity)
        groups = [unit_name(as_names(group)) for group in examples.groups]
        copies = [self._finding(finding) for finding in self._of("copies")]
        same = Text(f"Do rows from one scan, session or device stay on one side? {OPEN}")
        yield "By acquisition", sentences(about(examples.episode, *groups), *copies, same)
        sites = [self._finding(finding) for finding in self._of("site") if examples.site]
        held_out = about(*(site for site in examples.sites if site in groups))
        if not (held_out or self._site_splits()):
            held_out = Text(f"Is any site held out whole? {OPEN}")
        yield "By site", sentences(*sites, held_out)

    def _site_splits(self) -> list[Finding]:
        """The findings on whether held-out sites also train."""
        return [finding for finding in self._of("site") if "dependence" in finding.topics]

    def _of(self, topic: Leakage | Question) -> list[Finding]:
        findings = self._audit.findings
        return [f for f in findings if topic in f.topics and f.verdict is not Verdict.SKIPPED]

    def _finding(self, finding: Finding, heading: str | None = None) -> Text:
        verdict = f"{finding.verdict}, waived" if finding.waived else finding.verdict.value
        says = f"**{verdict.capitalize()}** ({{title}}): {{says}}"
        return Text(says, title=heading or summary.title(finding), says=finding.says)

    def _section(self, heading: str, lines: Iterable[str]) -> Iterator[str]:
        if lines := list(lines):
            yield from ("", f"## {heading}", "", *lines)

    def _list(self, items: Iterable[Value]) -> list[str]:
        return [f"- {self._view.words(item)}" for item in items]

    def _pairs(self, pairs: Iterable[tuple[str, Value]]) -> list[str]:
        return self._list(
            Text(f"**{label}:** {{said}}", said=said or Text(OPEN)) for label, said in pairs
        )

    def _table(self, evidence: Evidence) -> Iterator[str]:
        def line(cells: Sequence[str]) -> str:
            return f"| {' | '.join(cells)} |"

        yield line([self._view.verbatim(heading) for heading in evidence.headings])
        yield line(["---"] * len(evidence.headings))
        yield from (line([self._view.words(value) for value in row]) for row in evidence.rows)


def _bin(declared: ColumnSpec) -> str:
    return f"{declared.bin} (by a {declared.by}, unconfirmed)" if declared.by else declared.bin


def _why(reason: str | None, derivation: Text | None) -> Value:
    if reason and derivation:
        return Text("{reason} It is {how}.", reason=reason, how=derivation)
    return reason or derivation


def _length(length: timedelta) -> Length:
    return Length(micros(length))
