"""What `score` shows and in which order, for the terminal and the page alike."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from knowable.findings import Evidence, Figure, Length, Name, Share, Text, Value, sentences
from knowable.findings.scorecard import BySite, Scorecard, Spread, Subgroup
from knowable.findings.scores import LeadTime
from knowable.findings.small_cells import HIDDEN
from knowable.stats.estimates import Compared, MetricScore, View

COUNTINGS = {
    "by_row": ("By row", "how good is a typical prediction?"),
    "by_entity": ("Entities weighted equally", "how good is it for a typical entity?"),
    "aggregated": ("Aggregated to the entity", "how good is one decision for each entity?"),
}
# About a screen. The JSON has them all.
_MOST_SITES_LISTED = 40
# So many intervals fit beside a name and its counts in a terminal of 100 columns.
_METRICS_ACROSS = 3


@dataclass(frozen=True)
class Heading:
    says: Text


@dataclass(frozen=True)
class Items:
    title: str
    items: Sequence[Text]


@dataclass(frozen=True)
class Calibration:
    """The place of the picture, in an output that can draw."""

    scores: Scorecard


Block = Heading | Items | Evidence | Text | Calibration


def blocks(scores: Scorecard) -> Iterator[Block]:
    yield Heading(_size(scores))
    yield Items("Warnings", list(scores.all_warnings()))
    if scores.external:
        sets = [one for one in (scores, *scores.external) if one.side]
        yield from _side_by_side("Each test set", "set", [(one.side, one) for one in sets])
    countings = list(COUNTINGS) if scores.repeats else [_main(scores)]
    # What was asked for comes first.
    yield from _body(scores, sorted(countings, key=lambda key: key != _main(scores)))
    has_scores = any(part.metrics for part in scores.with_parts())
    yield Items("Notes", [Text(scores.method), *scores.notes] if has_scores else scores.notes)
    for part in list(scores.with_parts())[1:]:
        heading = _size(part)
        if part.side != scores.side:
            heading = Text("External set {side}: {size}", side=Name(part.side or ""), size=heading)
        yield Heading(heading)
        yield from _body(part, [_main(part)])
        method = [Text(part.method)] if part.metrics and part.method != scores.method else []
        yield Items("Notes", [*method, *part.notes])


def _main(scores: Scorecard) -> str:
    return "aggregated" if scores.aggregate else "by_row"


def _size(scores: Scorecard) -> Text:
    if scores.external and not scores.side:
        return Text("External test sets")
    rows, entities = (HIDDEN if n is None else n for n in (scores.rows, scores.entities))
    size = Text("{n:row} of {m:entity}" if scores.clustered else "{n:row}", n=rows, m=entities)
    if scores.targets:
        return Text("{n:target} on {size}", n=len(scores.targets), size=size)
    if not scores.prediction:
        return size
    name, target = Name(scores.prediction), Name(scores.target or "")
    return Text("{name} on {size}, for {target}", name=name, size=size, target=target)


def _body(scores: Scorecard, countings: Sequence[str]) -> Iterator[Block]:
    named = [(one.target, one) for one in scores.targets]
    yield from _side_by_side("Each target", "target", named)
    for key in countings:
        yield from _metrics(scores, key)
    if scores.classes:
        yield from _subgroups("Each class against the rest", "class", scores.classes, scores)
    if scores.curves:
        yield Calibration(scores)
    for curve in scores.curves:
        title = f"Calibration of {curve.prediction}" if scores.against else "Calibration"
        counted = "entities" if scores.aggregate else "rows"
        rows = [[Figure(one.predicted, 3), one.observed, one.rows] for one in curve.bins]
        yield _table(title, ["mean predicted", "observed (95% interval)", counted], rows)
    for by_site in scores.sites:
        yield from _sites(by_site, scores)
    if scores.lead_time:
        yield Items("Lead time", [_spell_lead_time(scores.lead_time)])


def _table(title: str, headings: Sequence[str], rows: Sequence[Sequence[Value]]) -> Evidence:
    """Without the columns that are empty."""
    kept = [place for place in range(len(headings)) if any(row[place] is not None for row in rows)]
    return Evidence(title, [headings[k] for k in kept], [[row[k] for k in kept] for row in rows])


def _metrics(scores: Scorecard, key: str) -> Iterator[Evidence]:
    name, question = COUNTINGS[key]
    views: dict[str, View] = {
        metric.label: view for metric in scores.metrics if (view := getattr(metric, key))
    }
    if not views:
        return
    title, headings = f"{name}: {question}", ["metric", "value (95% interval)"]
    if (scores.repeats and key != "aggregated") or scores.interval_unit == "site":
        rows = [[label, one.estimate, one.naive, _effect(one)] for label, one in views.items()]
        yield _table(title, [*headings, "if rows were independent", "design effect"], rows)
        if not any(one.against for one in views.values()):
            return
        title = f"{name}, compared"
    rows = [[label, one.estimate, one.against, one.difference] for label, one in views.items()]
    yield _table(title, [*headings, scores.against or "second model", "difference"], rows)


def _effect(view: View) -> Value:
    return None if view.design_effect is None else Figure(view.design_effect, 1)


def _side_by_side(
    title: str, kind: str, named: Sequence[tuple[str | None, Scorecard]]
) -> Iterator[Evidence]:
    """The first metric of each target, or of each test set."""
    rows: list[list[Value]] = []
    for name, scores in named:
        first: MetricScore | None = scores.metrics[0] if scores.metrics else None
        view: View | None = getattr(first, _main(scores), None)
        row: list[Value] = [Name(name or ""), scores.prediction if kind == "target" else None]
        row += [scores.rows, scores.entities if scores.repeats else None]
        if first and view:
            rows.append([*row, first.label, view.estimate, view.difference])
        else:
            rows.append([*row, None, "no score", None])
    if any(scores.metrics for _, scores in named):
        headings = [kind, "prediction", "rows", "entities", "metric", "value (95% interval)"]
        yield _table(title, [*headings, "difference"], rows)


def _subgroups(
    title: str, kind: str, groups: Sequence[Subgroup], scores: Scorecard
) -> Iterator[Evidence]:
    """A row for each group and a column for each metric, in as many tables as the width needs."""
    labels = list(dict.fromkeys(one.label for group in groups for one in group.metrics))
    if not labels:
        return
    own = [{one.label: one for one in group.metrics} for group in groups]
    # The first table also has the counts and the remarks.
    beside_counts = _METRICS_ACROSS - 1
    has_rows = not scores.aggregate
    has_entities = scores.repeats or not has_rows
    rows: list[list[Value]] = [
        [
            group.name,
            group.rows if has_rows else None,
            group.entities if has_entities else None,
            *_cells(scored, labels[:beside_counts], "estimate"),
            group.remark,
        ]
        for group, scored in zip(groups, own, strict=True)
    ]
    yield _table(title, [kind, "rows", "entities", *labels[:beside_counts], "remark"], rows)
    further = [(f"{title}, continued", labels[beside_counts:], "estimate")]
    if scores.against:
        further.append((f"{title}, difference from {scores.against}", labels, "difference"))
    for caption, wanted, part in further:
        for start in range(0, len(wanted), _METRICS_ACROSS):
            across = wanted[start : start + _METRICS_ACROSS]
            rows = [
                [group.name, *_cells(scored, across, part)]
                for group, scored in zip(groups, own, strict=True)
                if scored.keys() & across
            ]
            yield _table(caption, [kind, *across], rows)


def _cells(scored: dict[str, Compared], labels: Sequence[str], part: str) -> list[Value]:
    return [getattr(scored[label], part) if label in scored else None for label in labels]


def _sites(by_site: BySite, scores: Scorecard) -> Iterator[Block]:
    sites, column = by_site.sites, Name(by_site.column)
    if not any(site.metrics for site in sites):
        says = "No score is shown for each {column}, since it would count a few participants."
        yield Items("Sites", [Text(says, column=column)])
        return
    is_long = len(sites) > _MOST_SITES_LISTED
    largest = sorted(sites, key=lambda site: -(site.rows or len(site.metrics)))[:_MOST_SITES_LISTED]
    yield from _subgroups(f"Each {by_site.column}", "site", largest if is_long else sites, scores)
    if is_long:
        says = "These are {shown} of {n:site}, of which {remarks} have a remark. The JSON has all."
        remarks = sum(bool(site.remark) for site in sites)
        yield Text(says, shown=len(largest), n=len(sites), remarks=remarks)
    if by_site.spread:
        yield _spell_spread(by_site.spread)


def _spell_spread(spread: Spread) -> Text:
    says = (
        "Across {n:site}, {label} runs from {lowest} to {highest}, with a median of {median} and a "
        "standard deviation of {deviation}."
    )
    chance = None
    if spread.by_chance is not None:
        chance = Text("Sampling alone would give about {sd}.", sd=Figure(spread.by_chance, 3))
    measured = Text(
        says,
        n=spread.sites,
        label=spread.label,
        lowest=Figure(spread.lowest, 3),
        highest=Figure(spread.highest, 3),
        median=Figure(spread.median, 3),
        deviation=Figure(spread.standard_deviation, 3),
    )
    return sentences(measured, chance)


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
