from collections.abc import Iterator

from knowable.checks.columns._screen import Screens, scored, screen
from knowable.findings import Finding, Text, Verdict

# A judgement: few honest tasks score above this. Being wrong costs only a line of advice.
_TOO_GOOD = 0.95
# Where nearly all rows are of one class, guessing that class is accurate too. So the model must
# also remove half of the squared error of a guess.
_LEAST_SKILL = 0.5


@screen("too-good")
def too_good(screens: Screens) -> Iterator[Finding]:
    """A quick model scores above 0.95, and no other screen explains why.

    Many honest tasks are that easy, such as telling species apart by their measurements. So this
    check names no column and only advises: its verdict stays clear. The score is AUC, accuracy,
    R² or concordance, out of fold and with entities kept together.

    Hold the score against what experts and published models achieve on the same question.
    """
    validator = screens.of_outcome
    fit = validator.without(())
    high = validator.score(fit)[1] > _TOO_GOOD and fit.skill > _LEAST_SKILL
    says, advises = "A quick model scores {score} out of fold.", None
    if high and screens.flagged:
        says += " The flagged columns may explain that."
    elif high:
        says += (
            " That is very high, and no screen explains it: an easy task, or a leak that none sees."
        )
        advises = Text("Hold the score against what experts achieve on the same question.")
    yield Finding(Verdict.CLEAR, Text(says, score=scored(screens, fit, validator)), advises)
