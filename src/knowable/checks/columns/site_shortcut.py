from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from knowable.checks.columns._screen import Screens, about_columns, scored, screen
from knowable.checks.needs import FEATURES
from knowable.checks.registry import Need, skipped
from knowable.findings import Finding, Name, Share, Text, Verdict, sentences
from knowable.study import Claim

if TYPE_CHECKING:
    from knowable.stats.cross_validation import Fit
    from knowable.stats.variables import Ints, Variable


_SITE = Need("examples.site (--site)", lambda data: data.examples.site)
# A folder of images has sites, and no feature.
_FEATURES_OR_SITE = Need(FEATURES.declaration, lambda data: FEATURES.met(data) or _SITE.met(data))
# A judgement: with less skill than this, the site adds too little to a score to be worth a warning.
_LEAST_SKILL = 0.04
# Seasons are of about one size. A calendar column stands for a campaign if its largest period has
# this many times the rows of a small one.
_UNEVEN_RATIO = 5
# Room for the weeks of a year. A column with more values is a date rather than a period.
_MOST_PERIODS = 60
# The positive share of a site with fewer rows is too noisy to quote.
_FEWEST_ROWS = 20
# A scanner still lies within its hospital if a few rows are mislabelled, or were scanned elsewhere.
_NESTED_SHARE = 0.95


@screen(
    "site-shortcut",
    "No site or campaign predicts the label.",
    _FEATURES_OR_SITE,
    leakage="sampling",
    answers="site",
)
def site_shortcut(screens: Screens) -> Iterator[Finding]:
    """A site, or a calendar column that stands for a campaign, predicts the label.

    This is no leak, since the site is known in time. But a model can score well by recognising a
    hospital's scanner, or the month in which only promising customers were called. That does not
    carry over to other hospitals or other months. The check examines:

    - Each column of `examples.site`, such as a hospital and a scanner.
    - Features that are named like a site.
    - Calendar features in which some periods have five times as many rows as others. Campaigns are
      that uneven, and seasons are not.

    Two columns make one finding if one is nested in the other, as scanners are in hospitals, or if
    one tells nothing more about the label than the other.

    Report the score within each site or period, or hold whole sites out with the claim `new-sites`.
    """
    from knowable.tables.column_names import names_site
    from knowable.tables.in_memory import load

    validator, sites = screens.validator, screens.data.examples.sites
    candidates = load(screens.data, sites, screens.sample.rows)
    undeclared = [feature for feature in validator.features if feature.column not in sites]
    candidates += [feature for feature in undeclared if names_site(feature.name)]
    places = list(candidates)
    if validator.target.has_classes:
        candidates += filter(_is_campaign, undeclared)
    if not candidates:
        yield skipped(_SITE)
    # Under a survival target, a site that joined late has few events only because it had little time.
    candidates = [one for one in candidates if not screens.tells_only_of_censoring(one)]
    fits = {variable: validator.look_up(variable.codes) for variable in candidates}
    telling = {one: fit for one, fit in fits.items() if _adds(screens, fit, validator.baseline)}
    for cause in _by_cause(screens, telling):
        main, *others = cause
        name, score = Name(main.name), scored(screens, fits[main])
        says = sentences(
            Text(
                "Not a leak, but a shortcut: {name} alone scores {score}.", name=name, score=score
            ),
            _share_range(screens, main),
            *(_beside(screens, other, main, fits[other]) for other in others),
        )
        columns = [variable.column for variable in cause]
        finding = about_columns(screens.data, Verdict.SUSPECT, says, columns)
        # A shortcut is known in time, so there is nothing to repair and the price keeps its column.
        yield replace(
            finding, advises=_advice(screens, cause, is_place=main in places), repair=None
        )


def _adds(screens: Screens, fit: "Fit", to: "Fit") -> bool:
    return fit.skill - max(to.skill, 0) >= _LEAST_SKILL and screens.validator.surely_better(fit, to)


def _by_cause(screens: Screens, fits: "dict[Variable, Fit]") -> list[list["Variable"]]:
    """The columns that tell one story, each list with the one that tells it best first."""
    validator = screens.validator
    causes: list[list[Variable]] = []
    for variable in sorted(fits, key=lambda variable: -fits[variable].skill):
        for cause in causes:
            is_nested = any(
                _lies_within(variable, one) or _lies_within(one, variable) for one in cause
            )
            both = validator.look_up(_pairs(variable, cause[0]))
            if is_nested or not _adds(screens, both, fits[cause[0]]):
                cause.append(variable)
                break
        else:
            causes.append([variable])
    order = list(fits)
    for cause in causes:
        # A hospital is named before its scanners, unless they tell clearly more.
        best = fits[cause[0]]
        cause.sort(
            key=lambda one: (_adds(screens, best, fits[one]), len(one.levels), order.index(one))
        )
    return causes


def _pairs(one: "Variable", other: "Variable") -> "Ints":
    """A number for each combination of their values."""
    from knowable.stats.variables import combinations_of

    return combinations_of([one.codes, other.codes])


def _lies_within(inner: "Variable", outer: "Variable") -> bool:
    """Whether each value of `inner` keeps to one value of `outer`, on nearly every row."""
    import numpy as np

    pairs = _pairs(inner, outer)
    commonest = np.zeros(inner.codes.max() + 1)
    np.maximum.at(commonest, inner.codes, np.bincount(pairs)[pairs])
    return bool(commonest.sum() >= _NESTED_SHARE * len(pairs))


def _beside(screens: Screens, other: "Variable", main: "Variable", fit: "Fit") -> Text:
    says = "{other} scores {score}, and adds little to {main}."
    if _lies_within(other, main):
        says = "{other}, which lies within {main}, scores {score}."
    elif _lies_within(main, other):
        says = "{main} lies within {other}, which scores {score}."
    return Text(says, other=Name(other.name), main=Name(main.name), score=scored(screens, fit))


def _advice(screens: Screens, cause: list["Variable"], *, is_place: bool) -> Text:
    data, name = screens.data, Name(cause[0].name)
    site = data.examples.site
    if not is_place:
        says = "Report the score within each {name}, or on ones that training never saw."
    elif data.study.claim is not Claim.NEW_SITES:
        says = (
            "Report the score within each {name}. If the model is meant for others, hold whole ones "
            "out: claim new-sites, with {name} as the site."
        )
    elif any(variable.column == site for variable in cause):
        says = (
            "Holding sites out keeps a model from being scored on one that it knows, but a pooled score "
            "still compares rows of different sites. Report each site's own, as knowable score does."
        )
    else:
        says = (
            "Holding {site} out does not hold {name} out. Report the score within each {name}, or keep "
            "them apart too with examples.groups."
        )
    return Text(says, name=name, site=Name(site.name) if site else None)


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
