"""The write-up for a paper or a review, in Markdown."""

from collections.abc import Iterable, Iterator, Sequence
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
from knowable.findings.topics import Leakage, Question
from knowable.reports import summary
from knowable.reports.markup import Markdown
from knowable.reports.price import final_word, price_headline, price_remarks, price_table
from knowable.study.durations import micros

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
        yield from (
            "# Leakage audit",
            "",
            f"**{audit.verdict.capitalize()}.** {words(summary.headline(audit))}",
        )
        yield from self._section("The study", self._pairs(self._specification()))
        yield from self._section("Units and uncertainty", self._pairs(self._units()))
        if audit.price:
            remarks = (f"\n{words(remark)}" for remark in price_remarks(audit.price))
            priced = price_table(audit.price)
            table = [
                f"{self._view.verbatim(priced.title)}, refitted by this audit:",
                "",
                *self._table(priced),
            ]
            yield from self._section(
                f"The {final_word(audit.price)} score",
                [words(price_headline(audit.price)), "", *table, *remarks],
            )
        yield from self._section("Features", self._features())
        yield from self._section("The eight kinds of leakage", self._kinds())
        yield from self._section("Independence", self._pairs(self._independence()))
        waivers = [
            *(summary.waiver(f) for f in audit.findings if f.waived),
            *summary.stale_waivers(audit),
        ]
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
        made = Text(
            "knowable {version}, seed {seed}.", version=version("knowable"), seed=str(audit.seed)
        )
        inputs = (
            Text("{name}: {print}", name=Name(i.name), print=i.fingerprint)
            for i in self._details.inputs
        )
        yield from self._section("Provenance", self._list([made, *inputs, *summary.spared(audit)]))

    def _specification(self) -> Iterator[tuple[str, Value]]:
        study, told = self._study, dict(summary.specification(self._audit))
        examples, outcome = study.examples, study.outcome
        yield "Question", told.get("Question")
        yield (
            "Subject",
            told["Examples"]
            if examples.entity
            else Text(f"{{rows}}. What is a row about? {OPEN}", rows=told["Examples"]),
        )
        yield "Meant for", told["Claim"] if study.claim else None
        yield "Moment", told.get("Moment")
        gap = (
            Text(", and none from the last {gap}", gap=Length(micros(study.moment.gap)))
            if study.moment.gap
            else ""
        )
        history = study.moment.history
        yield (
            "History",
            None
            if history is None
            else Text(
                "The {length} before the moment{gap}", length=Length(micros(history)), gap=gap
            ),
        )
        within = (
            Text(f". Over what horizon? {OPEN}")
            if outcome.horizon is None
            else Text(" within {h} after the moment", h=Length(micros(outcome.horizon)))
        )
        yield (
            "Outcome",
            Text("{target}{within}", target=Name(examples.target), within=within)
            if examples.target
            else None,
        )
        yield "Origin of the label", outcome.origin
        key, repeated = tuple(map(Name, examples.row_key)), self._of("unique-key")
        said = tuple(finding.says for finding in repeated)
        yield (
            "Uniqueness",
            Text("One row for each {key}. {said}", key=key, said=said) if key else None,
        )

    def _units(self) -> Iterator[tuple[str, Value]]:
        examples, price = self._study.examples, self._audit.price
        yield (
            "Analysis unit",
            Text("A row, which is one {grain}", grain=examples.grain)
            if examples.grain
            else "A row",
        )
        whole = [f for f in self._of("split-unit") if f.verdict is Verdict.CLEAR]
        broken = [f for f in self._of("split-unit") if f.counts.get("rows") or f.columns]
        in_time = any(finding.verdict is Verdict.CLEAR for finding in self._of("split-in-time"))
        said = [
            *(f.says for f in (*whole, *broken)),
            *([Text("The sides follow one another in time.")] * in_time),
        ]
        yield "Split unit", sentences(*said) if said else None
        ours = (
            Text("This audit uses {method} The study's own: " + OPEN, method=price.method)
            if price
            else None
        )
        yield "Method of uncertainty", ours

    def _features(self) -> Iterator[str]:
        features = self._details.features
        rows: list[list[Value]] = [
            [Name(one.name), one.declared.bin, one.declared.why or one.derivation]
            if one.declared
            else [Name(one.name), Text(OPEN), one.derivation]
            for one in features
        ]
        yield "Each feature is known `before` the moment, `at` it, `after` it, from `future` rows, or is `unsure`.\n"
        yield from self._table(Evidence("", ["feature", "bin", "why"], rows))
        if ignored := tuple(map(Name, self._study.examples.ignore)):
            yield from (
                "",
                self._view.words(Text("Left out of the model: {names}.", names=ignored)),
            )
        if self._audit.bins_by_moment:
            yield from ("", *self._table(self._audit.bins_by_moment))
        for one in features:
            if not (one.declared and one.declared.stands_for):
                continue
            says = (
                "{name} is an observed value that stands in for {forecast}. In use the model would get the "
                "forecast, with its errors, so the score is an upper bound."
            )
            yield from (
                "",
                self._view.words(Text(says, name=Name(one.name), forecast=one.declared.stands_for)),
            )
        for one in (one for one in features if one.rows):
            assert one.rows
            yield from (
                "",
                self._view.words(Text("{name}: {how}.", name=Name(one.name), how=one.derivation)),
                "",
            )
            yield from self._table(one.rows)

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
                # Only a probe of the code can see how a step was fitted.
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

        entity = examples.entity.column if examples.entity else None
        yield "By patient, or other entity", about(entity)
        copies = [self._finding(finding) for finding in self._of("copies")]
        same = Text(f"Do rows from one scan, session or device stay on one side? {OPEN}")
        yield "By acquisition", sentences(about(examples.episode, *examples.groups), *copies, same)
        sites = [self._finding(finding) for finding in self._of("site") if examples.site]
        held_out = about(examples.site) if examples.site in examples.groups else None
        yield "By site", sentences(*sites, held_out or Text(f"Is any site held out whole? {OPEN}"))

    def _of(self, topic: Leakage | Question) -> list[Finding]:
        findings = self._audit.findings
        return [f for f in findings if topic in f.topics and f.verdict is not Verdict.SKIPPED]

    def _finding(self, finding: Finding, heading: str | None = None) -> Text:
        verdict = finding.verdict.value + ", waived" * bool(finding.waived)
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
