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
    """A column is related to one that leaks, and so is likely to be known just as late.

    Leaks often come in groups: the other measures of the same later visit, the other parts of the
    same total, or the date beside a status. The weaker columns of a group show too little to be
    flagged on their own, yet the model leans on them once the strongest is gone. So when a column
    is declared, proved or suspected to come after the prediction time, this check names:

    - Columns that are named for the same visit, form or occasion, or are empty on the same rows.
    - Columns that are computed from the leaking column, are parts of it, or are nearly the same
      measure.
    - Columns that stand beside it in the table, and vary with it more than the target explains.
    - Columns whose names suggest something that follows the outcome. One late column shows that the
      table was drawn up afterwards, so such a name is then enough.

    The check does not flag columns that are named as earlier or as planned, or that are sorted as
    known in time. Nor does it flag those that `late-feature` reproduces from records that were
    available in time. If you waive the finding on the first column, that also waives the related
    columns.

    Find out when each column gets its value, and sort it in `[columns]`.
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
