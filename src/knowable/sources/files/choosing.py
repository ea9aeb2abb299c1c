"""Which of the tables in a file is meant."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from knowable.errors import EmptyError, InputError, suggest
from knowable.findings import Name, Text
from knowable.sources.files.header import names_found

# More names than these would bury a message.
_MOST_LISTED = 10


def choose_table(
    file: Path, columns: Mapping[str, Sequence[str]], given: str | None, wanted: Collection[str]
) -> tuple[str, tuple[Text, ...]]:
    """The table that was `given`, or the only one with the `wanted` columns; and a note on a choice."""
    if not columns:
        raise EmptyError(f"{file} is empty: it holds no table.")
    if given is not None:
        matches = [name for name in columns if name.casefold() == given.casefold()]
        if not matches:
            raise InputError(f"{file} has no table {given!r}. {suggest(given, columns)}")
        return (given if given in matches else matches[0]), ()
    found = {name: names_found(names, wanted) for name, names in columns.items()}
    most = max(found.values())
    best = [name for name in found if found[name] == most]
    if len(best) > 1:
        listed = ", ".join(map(repr, best[:_MOST_LISTED])) + (
            " and more" if best[_MOST_LISTED:] else ""
        )
        raise InputError(
            f"{file} has several tables that could be meant: {listed}. "
            f'Choose one, such as table = "{best[0]}" (--table).'
        )
    if len(columns) == 1:
        return best[0], ()
    says = "Of {file}, the table {chosen} was read, and not its {n:other}."
    return best[0], (Text(says, file=Name(file.name), chosen=Name(best[0]), n=len(columns) - 1),)
