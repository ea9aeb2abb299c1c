"""The scores within each site, and how far they spread."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from knowable.engines import Column
from knowable.findings import Text
from knowable.findings.scorecard import BySite, Spread, Subgroup
from knowable.progress import announce
from knowable.stats.estimates import Compared
from knowable.stats.metrics import Metric
from knowable.stats.roll_up import differing
from knowable.stats.scoring import compare
from knowable.tables import Data
from knowable.tables.sites import site_name, sites_of
from knowable.workflows.score.all_of_us import hidden_parts
from knowable.workflows.score.details import as_shown, sizes
from knowable.workflows.score.scored import Scored, on_one_class, one_sided

# Beside the first metric, these show a threshold or a calibration that does not travel. A site with
# one class still has some of them.
_ALSO_BY_SITE = ("observed-expected", "sensitivity", "specificity")
_NO_SITE = -1


def by_site(
    data: Data, scored: Scored, shown: Sequence[Metric], notes: list[Text]
) -> Iterator[BySite]:
    columns = data.examples.sites
    if not (columns and shown):
        return
    if scored.private and columns[1:]:
        # A hospital less one of its scanners could be a few participants.
        notes.append(Text("Only the first column of sites is scored, under the All of Us rule."))
        columns = columns[:1]
    placed = (sites_of(data, column).numbers[scored.rows].astype(float) for column in columns)
    if scored.is_aggregated and any(differing(at, scored.scorer.entities) for at in placed):
        notes.append(Text("An entity with rows at several sites counts at that of its first row."))
    first, *others = shown
    metrics = [first, *(one for name in _ALSO_BY_SITE for one in others if one.name == name)]
    for column in columns:
        announce(f"Scoring each {column.name}")
        yield _by_column(data, column, scored, metrics)


def _by_column(data: Data, column: Column, scored: Scored, metrics: Sequence[Metric]) -> BySite:
    numbers = sites_of(data, column).numbers[scored.main_rows]
    in_order = np.argsort(numbers, kind="stable")
    present, starts = np.unique(numbers[in_order], return_index=True)
    parts = np.split(in_order, starts[1:])
    whole, predicted = replace(scored.main, sites=None), scored.predicted
    hidden: dict[Metric, set[int]] = {}
    so_far: set[int] = set()
    for metric in metrics:
        if scored.private:
            so_far = hidden_parts(predicted, whole, metric, parts, so_far)
        hidden[metric] = so_far
    sites, unplaced = [], []
    for place, (number, rows) in enumerate(zip(present, parts, strict=True)):
        scorer = whole.take(rows)
        own = [metric for metric in metrics if place not in hidden[metric]]
        remark = one_sided(predicted, scorer) if own else None
        if remark:
            own = list(map(on_one_class, own))
        if len(own) < len(metrics):
            remark = "; ".join(filter(None, [remark, "partly hidden" if own else "hidden"]))
        scores = tuple(compare([(scorer, metric)]) for metric in own)
        site = Subgroup("(none)", *sizes(scored, scorer.entities), scores, remark)
        if number == _NO_SITE:
            unplaced.append(site)
        else:
            name = site_name(data, sites_of(data, column).names[number], column)
            sites.append(replace(site, name=as_shown(scored, name, number)))
    spread = _spread([site.metrics[0] for site in sites if site.metrics])
    return BySite(column.name, (*sites, *unplaced), spread)


def _spread(scores: Sequence[Compared]) -> Spread | None:
    known = [score for score in scores if score.estimate.value is not None]
    if len(known) < 2:
        return None
    values = np.array([score.estimate.value for score in known])
    variances = [score.variance for score in known if not np.isnan(score.variance)]
    return Spread(
        known[0].metric,
        known[0].label,
        len(known),
        float(values.min()),
        float(np.median(values)),
        float(values.max()),
        float(values.std(ddof=1)),
        float(np.sqrt(np.mean(variances))) if len(variances) == len(known) else None,
    )
