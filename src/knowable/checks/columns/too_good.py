from collections.abc import Iterator
from typing import TYPE_CHECKING

from knowable.checks.columns._screen import scored, screen
from knowable.findings import Finding, Text, Verdict

if TYPE_CHECKING:
    from knowable.checks.columns._column_screens import ColumnScreens


_TOO_GOOD = 0.95


@screen("too-good")
def too_good(screens: "ColumnScreens") -> Iterator[Finding]:
    """A quick model scores above 0.95, and no other screen explains why.

    Many honest tasks are that easy, such as telling species apart by their measurements. So this
    check names no column and only advises: its verdict stays clear. The score is AUC, accuracy or
    R², out of fold and with entities kept together.

    Hold the score against what experts and published models achieve on the same question.
    """
    validator = screens.validator
    fit = validator.without(())
    # Accuracy is high for nothing where nearly all rows are of one class.
    high = validator.score(fit)[1] > _TOO_GOOD and fit.skill > 0.5
    says, advises = "A quick model scores {score} out of fold.", None
    if high and screens.flagged:
        says += " The flagged columns may explain that."
    elif high:
        says += (
            " That is very high, and no screen explains it: an easy task, or a leak that none sees."
        )
        advises = Text("Hold the score against what experts achieve on the same question.")
    yield Finding(Verdict.CLEAR, Text(says, score=scored(screens, fit)), advises)
