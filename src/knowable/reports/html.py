"""The report as one offline page, as a notebook's cell, and a timeline as an image."""

from importlib.metadata import version
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from knowable.findings import Audit, Disclosure, Figure, Finding, Name, Share, Text, Value, Verdict
from knowable.findings.pictures import Bar, Bars, Picture, Timelines, Tone
from knowable.findings.scores import Price
from knowable.reports import price, summary
from knowable.reports.axis import STRETCHED, Axis
from knowable.reports.markup import Html, worth_showing
from knowable.reports.page import printable
from knowable.reports.timelines import captions

# Further findings get one line each, so that the page stays small enough to send.
_IN_FULL = 60
_TEMPLATES = Environment(
    loader=PackageLoader("knowable.reports"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_MEANS = {
    Verdict.VIOLATION: "Shown to break the study.",
    Verdict.UNCHECKED: "Some rows could not be compared, so they did not pass.",
    Verdict.SUSPECT: "Not proved. Someone who knows the data must look into it.",
    Verdict.CLEAR: "Ran, and found nothing.",
    Verdict.SKIPPED: "Did not run.",
}


def to_html(audit: Audit, *, show_ids: bool, whole_page: bool = True) -> str:
    view = Html(show_ids=show_ids)
    loud = list(summary.grouped(summary.loud(audit)))
    skipped = [finding for finding in audit.findings if finding.verdict is Verdict.SKIPPED]
    quiet = [one for one in audit.standing if all(one is not shown for _, shown in loud)]
    return render(
        "page.html" if whole_page else "report.html",
        view,
        audit=audit,
        summary=summary,
        price=price,
        price_bars=audit.price and _price_bars(audit.price),
        causes=summary.by_cause(loud[:_IN_FULL]),
        further=loud[_IN_FULL:],
        pictures_of=_pictures,
        clear=list(summary.grouped(f for f in audit.standing if f.verdict is Verdict.CLEAR)),
        echoes=list(summary.grouped(f for f in audit.standing if summary.is_echo(f, audit))),
        inapplicable=list(summary.grouped(f for f in skipped if not f.unlocked_by)),
        glimpses=[picture for one in quiet for picture in _pictures(one)],
        waived=[
            finding for finding in audit.findings if finding.waived and not finding.shown_under
        ],
        means=_MEANS,
        version=version("knowable"),
        details=audit.details,
        anchors=whole_page,
    )


def to_svg(picture: Timelines, *, show_ids: bool) -> str:
    return render("timelines.svg", Html(show_ids=show_ids), picture=picture)


def render(template: str, view: Html, **values: Any) -> str:
    plain = Disclosure(show_ids=view.show_ids, aliases=view.aliases)
    return _TEMPLATES.get_template(template).render(
        words=lambda value: Markup(view.words(value)),
        cell=lambda value: Markup(view.cell(value)),
        plain=lambda value: printable(plain.words(value)),
        text=printable,
        shown=lambda evidence: worth_showing(evidence, view),
        is_number=lambda value: isinstance(value, int | Share | Figure),
        is_timelines=lambda picture: isinstance(picture, Timelines),
        axis_of=Axis.of,
        stretched=STRETCHED,
        captions=lambda picture: captions(picture, view),
        show_ids=view.show_ids,
        **values,
    )


def _pictures(finding: Finding) -> list[Picture]:
    return [
        one for one in finding.pictures if (one.lanes if isinstance(one, Timelines) else one.bars)
    ]


def _price_bars(priced: Price) -> Bars:
    tone: Tone = "warning" if priced.remaining else "fine"
    steps: list[tuple[Value, Tone, float | None]] = [
        ("Reported", "other", priced.reported.value),
        (price.final_word(priced).capitalize(), tone, priced.repaired.value),
    ]
    if priced.has_suspects:
        steps.append(("If the suspects are confirmed", "warning", priced.if_confirmed.value))
    steps += [
        (Text("At {name}", name=Name(one.name)), "fine", one.estimate.value)
        for one in priced.moments
    ]
    if priced.last_value:
        steps.append(("The last known value", "other", priced.last_value.value))
    if priced.trivial:
        steps.append(("Guessing", "other", priced.trivial.value))
    bars = [
        Bar(label, [(tone, max(0.0, value))], Figure(value, 3))
        for label, tone, value in steps
        if value is not None
    ]
    return Bars(
        Text("{label} with {model}", label=priced.label, model=price.whose_model(priced)), bars, {}
    )
