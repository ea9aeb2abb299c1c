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
    """One column, or a few, carry much of the score, and there is a second sign of a leak.

    Honest information about an outcome is usually spread over many columns. When one column holds
    nearly all of it, that column has often been written after the outcome. But an honest cause can
    dominate too: a boat's speed largely decides its drag. So if a column is merely strong, the
    report asks you whether it is known in time, and the verdict stays clear. The column is a
    suspect if it also shows one of these signs:

    - It behaves like the target plus noise. Among rows with the same target, an honest column is
      still related to the other columns, and a noisy copy of the target is not.
    - Its values are close to the target's own, or separate the classes almost perfectly.
    - Its name suggests an outcome, a duration, a total, a later visit or the target itself. It is
      then enough that the model loses a third of its skill without the column. Skill is the share
      of the target's variance that a model explains. If the name is hardly ever innocent, such as
      `cause_of_death`, any skill that is clearly beyond chance is enough. A name alone is never
      enough.

    The check removes the strongest columns from the model together, so that two columns with the
    same leak cannot cover for each other.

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
