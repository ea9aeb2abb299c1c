"""A study as the text of a study file."""

import json
import os
from collections.abc import Mapping
from datetime import timedelta
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.items import KeyType, SingleKey, String, StringType, Trivia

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
            # A frame has no place, and its text would be its cells.
            case _ if hasattr(value, "columns"):
                return "examples.csv"
            case _:
                return str(value)

    given = section.declared()
    return {
        field.alias or key: plain(key, given[key])
        for key, field in type(section).model_fields.items()
        if given.get(key) is not None
    }


def _inline_within(section: Mapping[str, Any]) -> dict[Any, Any]:
    """One line for each key, as people write them."""
    return {as_key(key): inline(value) for key, value in section.items()}


def inline(value: Any) -> Any:
    if isinstance(value, str):
        return as_string(value)
    if not isinstance(value, Mapping):
        return value
    table = tomlkit.inline_table()
    table.update(_inline_within(value))
    return table


def as_entry(spec: ColumnSpec) -> Any:
    """A line of `[columns]`."""
    return inline(spec.bin if spec.model_fields_set == {"bin"} else _plain(spec, Path()))


def as_string(text: str) -> String:
    return String(StringType.SLB, text, _escaped(text), Trivia())


def as_key(name: str) -> SingleKey:
    if name.isprintable():
        return SingleKey(name)
    return SingleKey(name, KeyType.Basic, original=f'"{_escaped(name)}"')


def _escaped(text: str) -> str:
    """JSON's escapes are TOML's too. tomlkit has one of its own, which Python's reader refuses."""
    return json.dumps(text, ensure_ascii=False)[1:-1].replace("\x7f", "\\u007f")
