"""The screen `too-good`. `search.py` finds the columns that are too good in one place alone."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from knowable.checks.columns._screen import Screens, about_columns, scored, screen
from knowable.findings import Figure, Finding, Name, Text, Verdict, sentences
from knowable.tables.sites import site_name

if TYPE_CHECKING:
    from knowable.stats.cross_validation import Fit

    from .search import Giveaway

# A judgement: few honest tasks score above this. Being wrong costs only a line of advice.
_TOO_GOOD = 0.95
# Where nearly all rows are of one class, guessing that class is accurate too. So the model must
# also remove half of the squared error of a guess.
_LEAST_SKILL = 0.5
# More places than these would not be read.
_PLACES_NAMED = 3


@screen("too-good")
def too_good(screens: Screens) -> Iterator[Finding]:
    """A quick model scores above 0.95, or a column gives the label away in one external set or site.

    Many honest tasks are that easy, such as telling species apart by their measurements. So for a
    high score the check names no column and only gives advice, and the verdict stays clear. The
    score is the AUC, the accuracy, R² or the concordance, according to the target. It is
    cross-validated, with each entity's rows kept in one fold.

    A leak in one place is diluted when all rows are pooled. For example, one hospital sent the last
    value of a test, where the others sent the first. So the check also examines each external test
    set by itself, and each site that has scored rows. A column is a suspect if all of these hold:

    - One threshold on its values, or whether it is empty, predicts the label in that place with a
      balanced accuracy of at least 0.9.
    - On the other rows that accuracy is at least 0.2 lower, and the difference is beyond chance.
    - The model does not score above 0.95 without the column.

    Compare the score with what experts and published models achieve on the same question. For a
    suspect column, ask how and when that place records it.
    """
    validator = screens.of_outcome
    fit = validator.without(())
    high = _is_high(screens, fit)
    says, advises = "A quick model scores {score} out of fold.", None
    if high and screens.flagged:
        says += " The flagged columns may explain that."
    elif high:
        says += (
            " That is very high, and no screen explains it: an easy task, or a leak that none sees."
        )
        advises = Text("Hold the score against what experts achieve on the same question.")
    yield Finding(Verdict.CLEAR, Text(says, score=scored(screens, fit, validator)), advises)
    data = screens.data
    if data.examples.site or (data.split and data.split.external):
        yield from (_suspect(screens, giveaway) for giveaway in _giveaways(screens))


def _is_high(screens: Screens, fit: "Fit") -> bool:
    return screens.of_outcome.score(fit)[1] > _TOO_GOOD and fit.skill > _LEAST_SKILL


def _giveaways(screens: Screens) -> list["Giveaway"]:
    from .search import find_giveaways

    features = (one for one in screens.sample.features if one not in screens.known_in_time)
    columns = [one.column for one in features if one.column not in screens.data.examples.sites]
    found = list(find_giveaways(screens.original, columns))
    if not found:
        return []
    explained = {feature.column for feature in screens.flagged | screens.target_lags}
    found = [giveaway for giveaway in found if giveaway.column not in explained]
    if not found:
        return []
    # Where the task is easy anyway, honest columns often settle it within one place.
    first = {one for one in screens.sample.features if one.column == found[0].column}
    return [] if _is_high(screens, screens.of_outcome.without(screens.flagged | first)) else found


def _suspect(screens: Screens, giveaway: "Giveaway") -> Finding:
    from knowable.checks.columns._finding_rows import FindingRows

    data, places, column = screens.data, giveaway.places, giveaway.column
    names = [places.names[place] for place in giveaway.found_in[:_PLACES_NAMED]]
    first, *others = (
        site_name(data, name) if places.kind == "site" else Name(name) for name in names
    )
    says = "In the {kind} {place}, "
    says += "whether {name} is empty" if giveaway.by_gaps else "{name} alone"
    says += " gives the label away, as it does not on the other rows."
    found = Text(says, kind=places.kind, place=first, name=Name(column.name))
    measured = None
    # An accuracy near 1 counts the few rows that are wrong.
    if not data.study.private:
        says = "Its balanced accuracy{task} is {here} there, and {elsewhere} elsewhere."
        here, elsewhere = Figure(giveaway.accuracy), Figure(giveaway.elsewhere)
        measured = Text(says, task=giveaway.question.words, here=here, elsewhere=elsewhere)
    also = Text("It does so in {others} too.", others=tuple(others)) if others else None
    rows = FindingRows(data, [column], places.rows_of(giveaway.found_in))
    return about_columns(
        data, Verdict.SUSPECT, sentences(found, measured, also), [column], rows=rows
    )
