"""A study as the text of a study file."""

import os
from collections.abc import Mapping
from datetime import timedelta
from pathlib import Path
from typing import Any

import tomlkit

from knowable.study.durations import micros, spell_duration
from knowable.study.model import Study
from knowable.study.recipes import ColumnSpec
from knowable.study.values import Section
from knowable.study.warehouses import Warehouse


def to_toml(study: Study, folder: Path, remarks: Mapping[str, str]) -> str:
    """Paths are written from `folder`. `remarks` are comments for some of the top-level keys."""
    page = tomlkit.document()
    for key, value in _plain(study, folder).items():
        if key in ("events", "columns") and not value:
            continue
        if key == "events":
            value = {name: _inline_within(source) for name, source in value.items()}
        elif isinstance(value, dict):
            value = _inline_within(value)
        if key in remarks:
            page.add(tomlkit.comment(remarks[key]))
        page[key] = value
    return tomlkit.dumps(page)


def _plain(section: Section, folder: Path) -> dict[str, Any]:
    """The keys that were given, in their usual order, as values that TOML has."""

    def plain(key: str, value: Any) -> Any:
        match value:
            case ColumnSpec() if value.model_fields_set == {"bin"}:
                return value.bin
            case Warehouse() if value.file and value.url and "$" not in value.url:
                return _plain(value, folder) | {"url": f"duckdb:///{plain(key, value.file)}"}
            case Section():
                keys = _plain(value, folder)
                return keys["column"] if key == "entity" and len(keys) == 1 else keys
            case Path():
                return Path(os.path.relpath(value.resolve(), folder.resolve())).as_posix()
            case timedelta():
                return "-" * (value < timedelta(0)) + spell_duration(micros(value), exact=True)
            case Mapping():
                return {name: plain("", one) for name, one in value.items()}
            case tuple():
                return [plain("", one) for one in value]
            case bool() | int() | float():
                return value
            case _:
                return str(value)

    given = section.declared()
    return {
        field.alias or key: plain(key, given[key])
        for key, field in type(section).model_fields.items()
        if given.get(key) is not None
    }


def _inline_within(section: Mapping[str, Any]) -> dict[str, Any]:
    """One line for each key, as people write them."""
    return {key: inline(value) for key, value in section.items()}


def inline(value: Any) -> Any:
    if not isinstance(value, Mapping):
        return value
    table = tomlkit.inline_table()
    table.update(_inline_within(value))
    return table
