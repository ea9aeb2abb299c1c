"""Whether a pooled score says more about how the sites differ than about the rows within each."""

from collections.abc import Iterator, Sequence

import numpy as np

from knowable.findings import Name, Text, Value
from knowable.findings.scorecard import BySite
from knowable.stats.estimates import MetricScore
from knowable.workflows.score.scored import Scored

# What guessing scores, for the metrics that set one row against another, and so one site against another.
_BY_GUESSING = {"auc": 0.5, "concordance": 0.5, "r2": 0.0}
# Judgements: a gap is worth a warning from this size, if it is also this share of what the higher
# of the two scores has over guessing.
_LEAST_GAP, _LEAST_SHARE = 0.05, 0.5
# The gap must be this many standard errors, so that a score that holds in every site is hardly ever doubted.
_STANDARD_ERRORS = 3
# That of a uniform share, which stands in where a site has a single case and so no variance of its own.
_VARIANCE_OF_ONE_CASE = 1 / 12


def between_sites(scored: Scored, first: MetricScore, columns: Sequence[BySite]) -> Iterator[Text]:
    """It reads only the figures that are shown, and so gives nothing further away."""
    view = first.aggregated if scored.is_aggregated else first.by_row
    if not view or (guessing := _BY_GUESSING.get(first.metric)) is None:
        return
    estimates = filter(None, [view.estimate, view.against])
    for model, (name, estimate) in enumerate(zip(scored.predicted.names, estimates, strict=True)):
        if (pooled := estimate.value) is not None:
            found = (_gap(column, model, name, first, pooled, guessing) for column in columns)
            # A hospital and its scanners would tell one story twice.
            if warning := next(filter(None, found), None):
                yield warning


def within_sites(column: BySite, metric: str, model: int) -> tuple[float, float] | None:
    """The mean of the sites' own scores, weighted by their rows, and its standard error."""
    own = []
    for site in column.sites:
        for score in (score for score in site.metrics if score.metric == metric):
            estimate, variance = score.against if model else score.estimate, score.variance
            if np.isnan(variance) and metric != "r2":
                variance = _VARIANCE_OF_ONE_CASE
            if estimate and estimate.value is not None and not np.isnan(variance):
                own.append((estimate.value, variance, site.rows or 1))
    if not own:
        return None
    values, variances, sizes = np.array(own).T
    shares = sizes / sizes.sum()
    return float(shares @ values), float(np.sqrt(shares**2 @ variances))


def _gap(
    column: BySite, model: int, name: str, first: MetricScore, pooled: float, guessing: float
) -> Text | None:
    shown = [site.metrics[0] for site in column.sites if site.metrics]
    is_whole = len(shown) == len(column.sites) > 1
    words: dict[str, Value] = {
        "name": Name(name),
        "label": first.label,
        "site": Name(column.column),
    }
    if is_whole and all(score.estimate.value is None for score in shown):
        says = (
            "No {site} has both kinds of label, so the {label} of {name} only compares one site with "
            "another, and says nothing of the rows within one."
        )
        return Text(says, **words)
    if not (found := within_sites(column, first.metric, model)):
        return None
    within, error = found
    least = max(_LEAST_GAP, _LEAST_SHARE * (max(pooled, within) - guessing))
    if max(pooled, within) <= guessing or abs(pooled - within) < max(
        least, _STANDARD_ERRORS * error
    ):
        return None
    says = "The {label} of {name} is {pooled} when pooled, but {within} on average within each {site}. "
    if pooled > within:
        says += "So it comes mostly from differences between sites. Report each site's own."
    else:
        says += (
            "So differences between sites hide how well it does in each. Report each site's own."
        )
    return Text(says, pooled=f"{pooled:.3f}", within=f"{within:.3f}", **words)
