"""The outputs of `score`."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from knowable.findings import Disclosure, Evidence, Figure, Length, Name, Share, Text, Value
from knowable.findings.scores import LeadTime, Scoring
from knowable.findings.small_cells import HIDDEN
from knowable.reports.page import Page
from knowable.stats.estimates import MetricScore, View
from knowable.study.durations import SECOND

_QUESTIONS = {
    "by_row": ("By row", "how good is a typical prediction?"),
    "by_entity": ("Entities weighted equally", "how good is it for a typical entity?"),
    "aggregated": ("Aggregated to the entity", "how good is one decision for each entity?"),
}


class Scores(Scoring):
    """What `score` measured."""

    def to_dict(self) -> dict[str, Any]:
        """The scores as the command prints them in JSON."""
        metrics = [_metric(metric) for metric in self.metrics]
        return {
            "format": 1,
            **(metrics[0] if metrics else {"metric": None}),
            "rows": self.rows,
            "entities": self.entities,
            "method": self.method,
            "metrics": metrics,
            "lead_time": self.lead_time and _lead_time(self.lead_time),
            "notes": [Disclosure(show_ids=False).words(note) for note in self.notes],
        }

    def to_text(self, width: int = 100) -> str:
        """The scores as tables for a terminal."""
        return "\n".join(self._lines(Page(width)))

    def __repr__(self) -> str:
        return self.to_text()

    def _lines(self, page: Page) -> Iterator[str]:
        says = "{n:row} of {m:entity}" if self.clustered else "{n:row}"
        size = Text(says, n=self.rows or HIDDEN, m=self.entities or HIDDEN)
        if self.prediction:
            size = Text("{name} on {size}", name=Name(self.prediction), size=size)
        yield from page.wrap(size)
        for key in _QUESTIONS if self.repeats else ["by_row"]:
            if self.metrics:
                yield ""
                yield from self._table(page, key)
        if self.lead_time:
            yield from page.section("Lead time", [_spell_lead_time(self.lead_time)])
        method = [Text(self.method)] if self.metrics else []
        yield from page.section("Notes", [*method, *self.notes])

    def _table(self, page: Page, key: str) -> Iterator[str]:
        name, question = _QUESTIONS[key]
        if getattr(self.metrics[0], key) is None:
            yield from page.wrap(
                f"{name}: not given, since an entity's rows differ in their label.", "  "
            )
            return
        naive = self.repeats and key != "aggregated"
        rows = []
        for metric in self.metrics:
            view: View = getattr(metric, key)
            row: list[Value] = [metric.label, view.estimate]
            if naive:
                effect = None if view.design_effect is None else Figure(view.design_effect, 1)
                row += [view.naive, effect]
            rows.append([*row, view.against, view.difference] if self.against else row)
        headings = ["metric", "value (95% interval)"]
        headings += ["if rows were independent", "design effect"] if naive else []
        headings += [self.against, "difference"] if self.against else []
        yield from page.table(Evidence(f"{name}: {question}", headings, rows))


def _metric(metric: MetricScore) -> dict[str, Any]:
    return {"metric": metric.metric} | {key: _view(getattr(metric, key), key) for key in _QUESTIONS}


def _view(view: View | None, key: str) -> dict[str, Any] | None:
    if view is None:
        return None
    rest = {name: value for name, value in asdict(view).items() if name != "estimate"}
    return asdict(view.estimate) | rest | {"question": _QUESTIONS[key][1]}


def _lead_time(lead: LeadTime) -> dict[str, Any]:
    lengths = {"median": lead.median, "low": lead.low, "high": lead.high}
    return {
        **asdict(lead),
        **{name: None if length is None else length / SECOND for name, length in lengths.items()},
        "unit": "seconds",
        "too_late_share": lead.too_late / lead.alerted if lead.alerted else None,
    }


def _spell_lead_time(lead: LeadTime) -> Text:
    if lead.median is None or lead.low is None or lead.high is None:
        return Text("None of {n:outcome} had an alert.", n=lead.outcomes)
    return Text(
        "The first alert came a median of {median} before the outcome, and 80% came from {low} to {high} "
        "before it. {late} of {alerted:alert} ({share}) came at or after the outcome, and so too late. "
        "{missed} of {outcomes:outcome} had no alert.",
        median=Length(lead.median),
        low=Length(lead.low),
        high=Length(lead.high),
        late=lead.too_late,
        alerted=lead.alerted,
        share=Share(lead.too_late, lead.alerted),
        missed=lead.outcomes - lead.alerted,
        outcomes=lead.outcomes,
    )
