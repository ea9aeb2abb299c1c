"""The screen `telling-nulls`.

`search.py` finds columns whose gaps alone predict the target. Gaps that nearly fix the outcome are
a kind of pure value, so the code in `pure_value` finds and words those, and they are reported here.
"""

from collections.abc import Iterator

from knowable.checks.columns._screen import Screens, cell_value, scored, screen, suspect
from knowable.findings import Finding, Name, Share, Text, sentences


@screen(
    "telling-nulls",
    "No column gives the outcome away by being empty.",
    precedence=80,
    statistical=True,
)
def telling_nulls(screens: Screens) -> Iterator[Finding]:
    """Whether a column is filled in gives the target away.

    A lifeboat number exists only for survivors, and a cancellation reason only for those who
    cancelled. Imputing the missing values does not help, since the imputed value marks those rows
    just as well. A column is flagged if any of these holds:

    - Knowing only whether the column is empty explains at least half of the target's variance.
    - The column is filled in for only one class, or only at one end of a numeric target.
    - The column is filled in mostly for the rows of a rare class.
    - Being empty, or being filled in, nearly fixes the outcome, and a model of the other columns
      expects at least ten times as many exceptions as there are.

    Find out what causes the column to be filled in, and when.
    """
    from knowable.checks.columns.pure_value.finding import pure_finding

    pure_gaps = {pure.variable: pure for pure in screens.pure_values if pure.about_nulls}
    yield from (pure_finding(screens, pure) for pure in pure_gaps.values())
    target = screens.validator.target.variable
    for variable in screens.telling_nulls:
        if variable in pure_gaps:
            continue
        says = Text(
            "{name} is empty on {share} of the rows, and that fact alone scores {score}.",
            name=Name(variable.name),
            share=Share(float(variable.missing.mean())),
            score=scored(screens, screens.validator.look_up(variable.missing.astype(int))),
        )
        labels = target.values[~variable.missing]
        if labels.min() == labels.max():
            only = "It is filled in only where the target is {label}."
            says = sentences(says, Text(only, label=cell_value(screens.data, target, labels[0])))
        yield suspect(screens, says, variable)
