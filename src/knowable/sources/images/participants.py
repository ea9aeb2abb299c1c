"""The columns of a BIDS `participants.tsv`, for each image of those participants."""

from collections.abc import Sequence
from pathlib import Path

from knowable.engines.connections import Connections
from knowable.errors import InputError
from knowable.sources.files import open_table
from knowable.sources.images.layout import Names
from knowable.sources.images.listing import PARTICIPANTS
from knowable.study import Reading
from knowable.tables.table import fold_name

_ID = "participant_id"
# What such files call the two roles that have a column of their own here, likeliest first.
_ALSO_CALLED = {
    "label": ("diagnosis", "dx", "dx_group", "group", "class"),
    "site": ("site_id", "center", "centre", "institution"),
}


def participants_columns(
    connections: Connections, files: Sequence[Path], subjects: Names
) -> dict[str, Names]:
    known: dict[str, dict[str, str | None]] = {}
    for file in files:
        if file.name == PARTICIPANTS:
            known = _read(connections, file) | known
    rows = [known.get(_label(subject), {}) if subject else {} for subject in subjects]
    names = dict.fromkeys(name for row in known.values() for name in row)
    columns = {name: [row.get(name) for row in rows] for name in names}
    for role, others in _ALSO_CALLED.items():
        if found := next((name for name in (role, *others) if name in columns), None):
            columns[role] = columns[found]
    return columns


def _label(subject: str) -> str:
    """People often leave `sub-` out of the table."""
    return subject.rpartition("/")[2].removeprefix("sub-")


def _read(connections: Connections, file: Path) -> dict[str, dict[str, str | None]]:
    try:
        table = open_table(connections, file, Reading(source=file), PARTICIPANTS, [_ID])
    except InputError as error:
        raise InputError(str(error).replace(str(file), PARTICIPANTS)) from None
    identifier = table.find(_ID) or table.columns[0]
    others = [column for column in table.columns if column != identifier]
    texts = ", ".join(table.text(column, category=True) for column in (identifier, *others))
    names = [fold_name(column.name) for column in others]
    return {
        _label(subject): dict(zip(names, cells, strict=True))
        for subject, *cells in table.engine.rows(f"SELECT {texts} FROM {table.sql}")
        if subject
    }
