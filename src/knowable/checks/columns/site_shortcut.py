from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from knowable.checks.columns._screen import Screens, scored, screen, suspect
from knowable.checks.registry import Need, skipped
from knowable.findings import Finding, Name, Share, Text, sentences

if TYPE_CHECKING:
    from knowable.stats.variables import Variable


_SITE = Need("examples.site (--site)", lambda data: data.examples.site)
# A judgement: with less skill than this, the site adds too little to a score to be worth a warning.
_LEAST_SKILL = 0.04
# Seasons are of about one size. A calendar column stands for a campaign if its largest period has
# this many times the rows of a small one.
_UNEVEN_RATIO = 5
# Room for the weeks of a year. A column with more values is a date rather than a period.
_MOST_PERIODS = 60
# The positive share of a site with fewer rows is too noisy to quote.
_FEWEST_ROWS = 20


@screen(
    "site-shortcut", "No site or campaign predicts the label.", leakage="sampling", answers="site"
)
def site_shortcut(screens: Screens) -> Iterator[Finding]:
    """A site, or a calendar column that stands for a campaign, predicts the label.

    This is no leak: the site is known in time. But a model can score by recognising the hospital's
    scanner, or the month in which only promising customers were called, and that skill does not
    travel. The check examines `examples.site`, features that are named like a site, and calendar
    features whose periods differ fivefold in size, which seasons do not.

    Report the score within each site or period, or hold whole sites out with `examples.groups`.
    """
    from knowable.tables.column_names import names_site
    from knowable.tables.in_memory import load

    validator, site = screens.validator, screens.data.examples.site
    undeclared = [feature for feature in validator.features if feature.column != site]
    candidates = [feature for feature in undeclared if names_site(feature.name)]
    if site:
        candidates += load(screens.data, [site], screens.sample.rows)
    if validator.target.has_classes:
        candidates += filter(_is_campaign, validator.features)
    if not candidates:
        yield skipped(_SITE)
    for variable in dict.fromkeys(candidates):
        fit = validator.look_up(variable.codes)
        if fit.skill < _LEAST_SKILL or not validator.surely_better(fit, validator.baseline):
            continue
        name, score = Name(variable.name), scored(screens, fit)
        template = "Not a leak, but a shortcut: {name} alone scores {score}."
        says = sentences(Text(template, name=name, score=score), _share_range(screens, variable))
        remedy = "Report the score within each {name}, or on ones that training never saw."
        finding = suspect(screens, says, variable)
        # A shortcut is known in time, so there is nothing to repair and the price keeps its column.
        yield replace(finding, advises=Text(remedy, name=name), repair=None)


def _is_campaign(feature: "Variable") -> bool:
    """Whether this is a calendar column whose periods differ in size far more than seasons do."""
    import numpy as np

    from knowable.tables.column_names import names_calendar

    # A column with two values is a flag, such as "is a holiday", and is uneven by nature.
    if not names_calendar(feature.name) or not 2 < len(feature.levels) <= _MOST_PERIODS:
        return False
    # In `credits_year2`, the year says when the column was measured.
    if feature.name[-1].isdigit():
        return False
    sizes = np.bincount(feature.codes)
    # The lower quartile stands for a small period, since the very smallest may be cut short.
    return bool(sizes.max() >= _UNEVEN_RATIO * np.quantile(sizes, 0.25))


def _share_range(screens: Screens, variable: "Variable") -> Text | None:
    """How far the share of positive labels differs between the sites or periods."""
    import numpy as np

    target, sizes = screens.sample.target, np.bincount(variable.codes)
    rates = (np.bincount(variable.codes, target.y) / np.maximum(sizes, 1))[sizes >= _FEWEST_ROWS]
    if not target.is_binary or len(rates) < 2:
        return None
    says = "The positive share runs from {low} in one to {high} in another."
    return Text(says, low=Share(float(rates.min())), high=Share(float(rates.max())))
