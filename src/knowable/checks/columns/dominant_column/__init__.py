"""The screen `dominant-column`. It words the columns that `search.py` finds."""

from collections.abc import Iterator

from knowable.checks.columns._screen import Screens, scored, screen, suspect
from knowable.findings import Finding, Name, Text, sentences


@screen(
    "dominant-column",
    "No column is worth more than all the others together.",
    precedence=100,
    statistical=True,
)
def dominant_column(screens: Screens) -> Iterator[Finding]:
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
    for dominant in screens.dominant:
        variable = dominant.variable
        template = "{name} alone scores {alone}. All features together score {whole}, and {rest}"
        if dominant.companions:
            template += " without it, {also} and any other leak."
        elif len(screens.flagged) == 1:
            template += " without it."
        else:
            template += " without it and the other suspects."
        measured = Text(
            template,
            name=Name(variable.name),
            alone=scored(screens, validator.alone(variable)),
            whole=scored(screens, validator.without(())),
            rest=scored(screens, dominant.rest),
            also=tuple(Name(companion.name) for companion in dominant.companions),
        )
        hint = screens.hints.get(variable)
        by_name = Text("Its name suggests {what}.", what=hint.suggests) if hint else None
        yield suspect(screens, sentences(measured, by_name), variable)
