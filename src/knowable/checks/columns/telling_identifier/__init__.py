"""The screen `telling-identifier`. It words the identifiers that `search.py` finds."""

from collections.abc import Iterator
from dataclasses import replace

from knowable.checks.columns._screen import Screens, scored, screen, suspect
from knowable.findings import Finding, Name, Text


@screen("telling-identifier", "No identifier predicts the target.", precedence=90)
def telling_identifier(screens: Screens) -> Iterator[Finding]:
    """An identifier predicts the target.

    A record number means nothing in itself. If it predicts the target, then the cases and the
    controls were numbered separately, the file was sorted by the label, or one entity has many
    rows.

    A column counts as an identifier if its name says so, if it numbers the rows, or if it is a
    unique code. The declared key and entity are not features, and nor is a row index that was saved
    with the table. These columns are flagged only if they predict the target strongly.

    Leave the identifier out of the model, and find out why it predicts the target. Whatever set the
    numbers apart may have set other columns apart too.
    """
    for variable, fit in screens.identifiers.items():
        name = Name(variable.name)
        says = "{name} looks like an identifier, yet its value or its order alone scores {score}."
        if variable in screens.sample.features:
            remedy = "Declare {name} as the key or the entity, so that the model does not use it."
        else:
            remedy = "Make sure that the model does not use {name}."
        remedy += " Then find out whether the classes were collected or numbered apart."
        finding = suspect(screens, Text(says, name=name, score=scored(screens, fit)), variable)
        yield replace(finding, advises=Text(remedy, name=name))
