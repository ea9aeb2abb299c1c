"""Changes the bins in the text of a study file, and leaves every other line as its author wrote it."""

import tomllib
from collections.abc import Callable, Mapping, MutableMapping
from typing import Any

import tomlkit
from tomlkit.items import InlineTable, Table

from knowable.errors import InputError
from knowable.study.families import written_out
from knowable.study.recipes import ColumnSpec
from knowable.study.writing import as_entry, as_key, as_string

_MARK = "\N{BYTE ORDER MARK}"
CONFIRMING = "An entry with `by` is only proposed. Remove that key to confirm or correct its bin."


def with_bins(
    text: str,
    bins: Mapping[str, ColumnSpec],
    column_of: Callable[[str], str],
    question: str | None = None,
) -> str:
    """`text` with `bins` in its `[columns]`, and with `question` if it has none.

    `column_of` gives the name of the column that a key of the file stands for.
    """
    plain = text.removeprefix(_MARK).replace("\r\n", "\n")
    page = tomlkit.parse(plain if plain.endswith("\n") else f"{plain}\n")
    if question and not page.get("question"):
        page["question"] = as_string(question)
    if "columns" not in page:
        page["columns"] = tomlkit.table().add(tomlkit.comment(CONFIRMING))
    table: Any = page["columns"]
    expected = _specs(tomllib.loads(plain).get("columns", {}))
    keys = {column_of(key): key for key in expected}
    for name in bins.keys() & keys:
        old = expected[keys[name]]
        if (new := old.taking(bins[name])) != old:
            _replace(table, keys[name], new)
            expected[keys[name]] = new
    added = {name: spec for name, spec in bins.items() if name not in keys}
    _add(table, added)
    updated = tomlkit.dumps(page)
    _refuse_if_garbled(plain, updated, expected | added)
    if "\r\n" in text:
        updated = updated.replace("\n", "\r\n")
    return _MARK * text.startswith(_MARK) + updated


def _specs(entries: Mapping[str, Any]) -> dict[str, ColumnSpec]:
    return {key: ColumnSpec.model_validate(one) for key, one in written_out(entries).items()}


def _add(table: Any, bins: Mapping[str, ColumnSpec]) -> None:
    entries = [(as_key(name), as_entry(spec)) for name, spec in bins.items()]
    has_heading = isinstance(table, Table) and not table.is_super_table()
    if not has_heading or any(isinstance(item, Table) for _, item in table.value.body):
        for key, entry in entries:
            table[key] = entry
        return
    # tomlkit would search the table once for each entry, and would put them below the comments that
    # belong to the next section.
    body = table.value.body
    end = max((at + 1 for at, (key, _) in enumerate(body) if key), default=len(body))
    body[end:end] = entries


def _replace(table: MutableMapping[str, Any], key: str, spec: ColumnSpec) -> None:
    """An entry that has further keys, or lines of its own, keeps them."""
    entry = table[key]
    is_plain = isinstance(entry, InlineTable) and entry.keys() <= {"bin", "why", "by"}
    if isinstance(entry, str) or is_plain:
        table[key] = as_entry(spec)
        return
    for part in ("bin", "why", "by"):
        if value := getattr(spec, part):
            entry[part] = as_string(value)
        elif part in entry:
            del entry[part]


def _refuse_if_garbled(before: str, after: str, expected: Mapping[str, ColumnSpec]) -> None:
    """TOML has many ways to lay a table out, and a person's file must survive the rarest."""
    try:
        old, new = tomllib.loads(before), tomllib.loads(after)
        columns = _specs(new["columns"])
        others = (old.keys() | new.keys()) - {"columns", "question"}
        if columns == expected and all(old.get(key) == new.get(key) for key in others):
            return
    except ValueError:
        pass
    raise InputError(
        "The study file's columns could not be updated as they are laid out. Put them under the "
        "heading [columns], one to a line."
    )
