from collections.abc import Iterator
from typing import TYPE_CHECKING

from knowable.checks.columns._screen import cell_value, scored, screen, suspect
from knowable.findings import Finding, Name, Share, Text, sentences

if TYPE_CHECKING:
    from knowable.checks.columns._column_screens import ColumnScreens


@screen("telling-nulls", "No column gives the outcome away by being empty.", precedence=80)
def telling_nulls(screens: "ColumnScreens") -> Iterator[Finding]:
    """Whether a column is filled in matches the target.

    A lifeboat number exists only for survivors, and a cancellation reason only for those who
    cancelled. Imputing the gaps does not help, since the imputed value marks them just as well. A
    column is flagged if its being empty gives half of all the skill there is, if it is filled in for
    only one class or one end of a quantity, or if it nearly fixes the outcome where the other columns
    expect ten times as many exceptions.

    Find out what causes the column to be filled in, and when.
    """
    from knowable.checks.columns.pure_value.finding import pure_finding

    pure = {one.variable: one for one in screens.pure if one.about_nulls}
    yield from (pure_finding(screens, one) for one in pure.values())
    for variable in (variable for variable in screens.nulls if variable not in pure):
        says = Text(
            "{name} is empty on {share} of the rows, and that fact alone scores {score}.",
            name=Name(variable.name),
            share=Share(float(variable.missing.mean())),
            score=scored(screens, screens.validator.look_up(variable.missing.astype(int))),
        )
        labels = screens.validator.target.variable.values[~variable.missing]
        if labels.min() == labels.max():
            label = cell_value(screens.data, screens.validator.target.variable, labels[0])
            says = sentences(
                says, Text("It is filled in only where the target is {label}.", label=label)
            )
        yield suspect(screens, says, [variable.column])
