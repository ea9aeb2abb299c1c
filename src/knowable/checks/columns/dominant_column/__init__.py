"""The screen `dominant-column`.

`search.py` finds the columns and weighs what speaks against them, with the tests in `likeness.py`.
"""

from collections.abc import Iterator

from knowable.checks.columns._screen import Screens, scored, screen, suspect
from knowable.findings import Extras, Finding, Name, Text, Verdict, sentences


@screen(
    "dominant-column",
    "No column is worth more than all the others together.",
    precedence=100,
    statistical=True,
)
def dominant_column(screens: Screens) -> Iterator[Finding | Extras]:
    """One column, or a few, carry much of the score, and something else speaks against them.

    Honest information about an outcome is usually spread over many columns. When one holds nearly
    all of it, that column has often been written after the outcome. But a cause can dominate too, as
    speed does a boat's drag. So strength alone is a question for you, which the report asks, and its
    verdict stays clear. A column is a suspect if there is a second sign:

    - It behaves as the target plus noise. Once the target is known, an honest column is still tied
      to the others, and a copy of the target is not.
    - Its values are close to the target's own, or part the classes almost perfectly.
    - Its name speaks of an outcome, a duration, a total, a later visit or the target itself. Then it
      is enough that a third of the model's skill goes with it. For a name that is hardly ever
      innocent, such as `cause_of_death`, any sure skill is. A name alone is never enough.

    The strongest columns are set aside together, so that a leak cannot hide behind its twin.

    Find out when the column gets its value.
    """
    validator, questions = screens.validator, []
    for dominant in screens.dominant:
        variable = dominant.variable
        template = "{name} alone scores {alone}. All features together score {whole}, and {rest}"
        if dominant.companions:
            template += " without it, {also} and any other leak."
        elif len(screens.flagged | {variable}) == 1:
            template += " without it."
        else:
            template += " without it and the suspects found before it."
        measured = Text(
            template,
            name=Name(variable.name),
            alone=scored(screens, validator.alone(variable)),
            whole=scored(screens, validator.without(())),
            rest=scored(screens, dominant.rest),
            also=tuple(Name(companion.name) for companion in dominant.companions),
        )
        if dominant.is_suspect:
            yield suspect(screens, sentences(measured, dominant.sign), variable)
        elif variable not in screens.flagged and variable not in screens.known_in_time:
            asks = "Nothing else speaks against it. Is it known at the moment of prediction?"
            questions.append(sentences(measured, Text(asks)))
    yield Extras(questions=questions)
    if questions:
        says = "No column is both dominant and suspect. One that only dominates is under Ask first."
        yield Finding(Verdict.CLEAR, Text(says))
