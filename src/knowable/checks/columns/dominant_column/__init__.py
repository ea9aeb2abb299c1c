from collections.abc import Iterator
from typing import TYPE_CHECKING

from knowable.checks.columns._screen import scored, screen, suspect
from knowable.findings import Finding, Name, Text, sentences

if TYPE_CHECKING:
    from knowable.checks.columns._column_screens import ColumnScreens


@screen("dominant-column", "No column is worth more than all the others together.", precedence=100)
def dominant_column(screens: "ColumnScreens") -> Iterator[Finding]:
    """One column, or a few, predict far better alone than all the others together.

    Honest information about an outcome is usually spread over many columns. When one holds nearly
    all of it, that column has often been written after the outcome. The strongest columns are set
    aside together, so that a leak cannot hide behind its twin. A strong column stays quiet if the
    others can do as well without it, unless it behaves as the target plus noise: once the target is
    known, an honest column is still tied to the others, and a copy of the target is not.

    The bar is lower for a column whose name speaks of a duration, a total, an outcome or the target
    itself: it is enough that a third of the model's skill goes with it. A name alone is never enough.

    Find out when the column gets its value.
    """
    validator = screens.validator
    for found in screens.dominant:
        variable, name = found.variable, Name(found.variable.name)
        also = tuple(Name(companion.name) for companion in found.companions)
        measured = Text(
            "{name} alone scores {alone}. All features together score {whole}, and {rest} without it"
            + (
                ", {also} and any other leak."
                if also
                else "."
                if len(screens.flagged) == 1
                else " and the other suspects."
            ),
            name=name,
            alone=scored(screens, validator.alone(variable)),
            whole=scored(screens, validator.without(())),
            rest=scored(screens, found.rest),
            also=also,
        )
        hint = screens.hints.get(variable)
        says = sentences(
            measured, Text("Its name suggests {what}.", what=hint.suggests) if hint else None
        )
        yield suspect(screens, says, [variable.column])
