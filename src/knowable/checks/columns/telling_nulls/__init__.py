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
    """Whether a column is filled in matches the target.

    A lifeboat number exists only for survivors, and a cancellation reason only for those who
    cancelled. Imputing the gaps does not help, since the imputed value marks them just as well. A
    column is flagged if its being empty gives half of all the skill there is, if it is filled in for
    only one class or one end of a quantity, or mostly for the cases of a rare class, or if it nearly
    fixes the outcome where the other columns expect ten times as many exceptions.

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
