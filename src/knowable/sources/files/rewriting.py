"""A changed copy of a JSON, SQLite, Stata or SPSS file.

It is made from the file itself and not from the table, which lacks its nesting, its labels and so on.
"""

from pathlib import Path
from tempfile import TemporaryDirectory

from knowable.errors import InputError
from knowable.output import IsInput, replacing
from knowable.sources.files import formats
from knowable.sources.files.edits import Edit
from knowable.sources.files.formats import JSON, SPSS, SQLITE, STATA, Format
from knowable.sources.files.json_tables import write_json
from knowable.sources.files.sqlite import write_sqlite
from knowable.sources.files.statistical import write_statistical
from knowable.sources.files.unpacking import inner_suffix, is_packed
from knowable.tables.table import Table

_REWRITTEN = (JSON, SQLITE, STATA, SPSS)


def _format_to_write(path: Path) -> Format | None:
    named = SQLITE if path.suffix.lower() == ".db" else formats.named_format(path)
    can_be_packed = named is JSON and path.suffix.lower() == ".gz"
    return named if named in _REWRITTEN and (can_be_packed or not is_packed(path)) else None


def is_rewritten(path: Path) -> bool:
    """Whether an output of this name is for `rewrite`."""
    return _format_to_write(path) is not None


def _own_format(table: Table) -> Format | None:
    """Only JSON's records can be joined from several files."""
    own = next((one for one in _REWRITTEN if one.name == table.format), None)
    return own if own is JSON or len(table.files) == 1 else None


def own_ending(table: Table) -> str | None:
    """How the name of a copy in the table's own format ends, if `rewrite` can make one."""
    if not (own := _own_format(table)):
        return None
    first = table.files[0]
    ending = inner_suffix(first)
    if _format_to_write(Path(f"copy{ending}")) is not own:
        ending = own.suffixes[0]
    return f"{ending}.gz" if own is JSON and first.suffix.lower() == ".gz" else ending


def rewrite(table: Table, edit: Edit, path: Path, is_input: IsInput) -> None:
    asked = _format_to_write(path)
    assert asked
    if asked is not _own_format(table):
        raise InputError(
            f"Cannot write {path}: that format is written only as a copy of {asked.name}. "
            "End the name in .csv or .parquet."
        )
    for fingerprint in table.fingerprints:
        fingerprint.refuse_if_changed()
    with replacing(path, is_input) as draft, TemporaryDirectory() as scratch:
        if asked is JSON:
            write_json(table, edit, draft)
        elif asked is SQLITE:
            write_sqlite(table, edit, draft, Path(scratch))
        else:
            write_statistical(table, edit, draft, Path(scratch), asked)
