"""The screen `related-column`. `search.py` finds the relatives, by the signs in `kinship.py`."""

from collections.abc import Iterator
from dataclasses import replace

from knowable.checks.columns._screen import Screens, about_columns, screen
from knowable.findings import Finding, Name, Text, Verdict


@screen(
    "related-column",
    "No column is named as the relative of a leak.",
    precedence=120,
    statistical=True,
)
def related_column(screens: Screens) -> Iterator[Finding]:
    """A column is a relative of one that leaks, and so is likely to be as late.

    Leaks come in families: the other measures of the same later visit, the other parts of the same
    total, the date beside the status. The weaker ones show too little to be flagged on their own,
    and yet the model leans on them once the strongest is gone. So when a column is declared, proved
    or suspected to come after the moment, this check names the columns that

    - are named for the same visit, form or occasion, or are empty on the same rows;
    - are made from it, are parts of it, or are nearly the same measure;
    - stand beside it in the table, and move with it more than the target explains;
    - or have names that speak of the aftermath, since the table was plainly drawn up afterwards.

    Columns that are named as earlier or as planned are spared, and so are those sorted as known in
    time or reproduced by `late-feature` within the boundary. If you waive the finding on the first
    column, its relatives go with it.

    Find out when each gets its value, and sort it in `[columns]`.
    """
    families: dict[tuple[str, str], list[str]] = {}
    for relative in screens.relatives:
        families.setdefault((relative.leak.name, relative.why), []).append(relative.variable.name)
    features = {column.name: column for column in screens.data.examples.features}
    for (leak, why), names in families.items():
        template = "{names} may be as late as {leak}: " + why + "."
        says = Text(template, names=tuple(map(Name, names)), leak=Name(leak))
        columns = [features[name] for name in names]
        finding = about_columns(screens.data, Verdict.SUSPECT, says, columns, [features[leak]])
        yield replace(finding, follows_from=leak)
