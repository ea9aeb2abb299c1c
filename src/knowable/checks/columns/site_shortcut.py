from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from knowable.checks.columns._screen import scored, screen, suspect
from knowable.checks.registry import Need, skipped
from knowable.findings import Finding, Name, Share, Text, Verdict, sentences

if TYPE_CHECKING:
    from knowable.checks.columns._column_screens import ColumnScreens
    from knowable.stats.variables import Variable


_SITE = Need("examples.site (--site)", lambda data: data.examples.site)
_LEAST_SKILL = 0.04
_UNEVEN = 5
_MOST_PERIODS = 60
_FEWEST_ROWS = 20


@screen("site-shortcut", leakage="sampling", answers="site")
def site_shortcut(screens: "ColumnScreens") -> Iterator[Finding]:
    """A site, or a calendar column that stands for a campaign, predicts the label.

    This is no leak: the site is known in time. But a model can score by recognising the hospital's
    scanner, or the month in which only promising customers were called, and that skill does not
    travel. The check examines `examples.site`, features that are named like a site, and calendar
    features whose periods differ fivefold in size, which seasons do not.

    Report the score within each site or period, or hold whole sites out with `examples.groups`.
    """
    import numpy as np

    from knowable.tables.column_names import names_calendar, names_site
    from knowable.tables.in_memory import load

    validator, site = screens.validator, screens.data.examples.site
    places = [
        feature
        for feature in validator.features
        if names_site(feature.name) and feature.column != site
    ]
    places += load(screens.data, [site] if site else [], screens.sample.rows)
    periods = [
        feature
        for feature in validator.features
        if validator.target.has_classes
        and names_calendar(feature.name)
        and 2 < len(feature.levels) <= _MOST_PERIODS
        and (sizes := np.bincount(feature.codes)).max() >= _UNEVEN * np.quantile(sizes, 0.25)
    ]
    found = False
    for variable in dict.fromkeys([*places, *periods]):
        fit = validator.look_up(variable.codes)
        if fit.skill < _LEAST_SKILL or not validator.surely_better(fit, validator.nothing):
            continue
        found, name = True, Name(variable.name)
        says = Text(
            "Not a leak, but a shortcut: {name} alone scores {score}.",
            name=name,
            score=scored(screens, fit),
        )
        advises = Text(
            "Report the score within each {name}, or on ones that training never saw.", name=name
        )
        # A shortcut is known in time, so the price keeps its column.
        finding = suspect(
            screens, sentences(says, _range(screens, variable)), [variable.column], advises
        )
        yield replace(finding, repair=None)
    if not found:
        quiet = Finding(Verdict.CLEAR, Text("No site or campaign predicts the label."))
        yield quiet if places or periods else skipped(_SITE)


def _range(screens: "ColumnScreens", variable: "Variable") -> Text | None:
    import numpy as np

    target, sizes = screens.sample.target, np.bincount(variable.codes)
    rates = (np.bincount(variable.codes, target.y) / np.maximum(sizes, 1))[sizes >= _FEWEST_ROWS]
    if not target.is_binary or len(rates) < 2:
        return None
    says = "The positive share runs from {low} in one to {high} in another."
    return Text(says, low=Share(float(rates.min())), high=Share(float(rates.max())))
