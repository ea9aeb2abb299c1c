"""Reads the bins out of a reply. Whatever cannot be read for certain is no answer."""

import json
import re
import tomllib
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, get_args

from knowable.errors import InputError
from knowable.findings import Text
from knowable.reports.page import printable
from knowable.study import ColumnSpec
from knowable.study.recipes import LATE_BINS, Bin
from knowable.tables.table import fold_name

from .documents import (
    Names,
    Rows,
    entries_in,
    holds_a_table,
    read_rows,
    read_text,
    sentences_in,
    tables_in,
)

# One sentence was asked for, and a study file has one line for it.
_LONGEST_REASON = 300
_NAME_KEYS = ("name", "column", "feature")
_WHY_KEYS = ("why", "reason", "explanation")
_THOUGHTS = re.compile(r"\A\s*<think>.*?(?:</think>|\Z)", re.DOTALL)
_OBJECT_START = re.compile(r'\{\s*"')
# A bin stands apart from its reason. In "before or after, who knows" it does not.
_BIN_AND_REASON = re.compile(
    r"[`*\"']*(\w+)[`*\"']*(?:\s*$|\s*[.,;:(\t\N{EN DASH}\N{EM DASH}]|\s+-+\s)(.*)"
)


@dataclass
class Answers:
    bins: dict[str, ColumnSpec] = field(default_factory=dict)
    unknown: list[str] = field(default_factory=list)
    """The names that were answered for, and that no column has."""
    failure: str | None = None
    """Why some columns could not be asked about."""
    notes: list[Text] = field(default_factory=list)


class _Said(NamedTuple):
    name: str
    bin: object
    why: object = None


class _Object(list[tuple[str, object]]):
    """A JSON object as its pairs, so that a key which comes twice is seen twice."""


def answer(bin_word: object, why: object) -> ColumnSpec | None:
    """A model's entry for `[columns]`, or None if the word is no bin. The reason becomes one plain line."""
    word = fold_name(str(bin_word)).strip("_`*\"'.")
    if word not in get_args(Bin):
        return None
    keys = {"bin": word, "by": "model"}
    if isinstance(why, str) and (reason := _one_line(why)):
        keys["why"] = reason
    return ColumnSpec.model_validate(keys)


def read_reply(
    text: str, asked: Collection[str], names: Names, scrub: Callable[[str], str] = str
) -> Answers:
    """The answers for the `asked` among the table's `names`. `scrub` takes keys out of what is kept."""
    text = _THOUGHTS.sub("", text)
    said = [one for value in _json_objects(text) for one in _in_json(value)]
    if not any(answer(one.bin, None) for one in said):
        said = list(_in_toml(text)) or list(_in_text(text, names))
    return _settled(said, names, set(asked), scrub)


def read_answers(file: Path, asked: Collection[str], names: Names) -> Answers:
    """A reply that was saved as a file, which may be a table too."""
    if holds_a_table(file):
        said = _in_table(read_rows(file, "answers", ["bin", *_WHY_KEYS]), names)
        answers = _settled(said, names, names.exact, str)
    else:
        answers = read_reply(read_text(file), names.exact, names)
    if not answers.bins:
        raise InputError(
            f"{file} sorts none of the table's columns. It should hold the JSON that --prompt asks "
            'for, a table with the headings name, bin and why, or lines such as "age: before".'
        )
    answers.bins = {name: answers.bins[name] for name in asked if name in answers.bins}
    return answers


def _settled(
    said: Iterable[_Said], names: Names, asked: Collection[str], scrub: Callable[[str], str]
) -> Answers:
    answers = Answers()
    given: dict[str, list[ColumnSpec]] = defaultdict(list)
    for one in said:
        if not (spec := answer(one.bin, scrub(one.why) if isinstance(one.why, str) else None)):
            continue
        if not (name := names.find(one.name)):
            answers.unknown.append(_one_line(scrub(one.name)))
        elif name in asked:
            given[name].append(spec)
    for name, specs in given.items():
        bins = {spec.bin for spec in specs}
        # A reply that contradicts itself has not answered, unless either way the column is too late.
        if len(bins) == 1 or bins.issubset(LATE_BINS):
            answers.bins[name] = specs[0]
    return answers


def _one_line(text: str) -> str:
    line = printable(" ".join(text.split()))
    return line if len(line) <= _LONGEST_REASON else f"{line[: _LONGEST_REASON - 3]}..."


def _json_objects(text: str) -> Iterator[object]:
    """Every whole object, whatever is around it. Of a list that was cut off, that leaves the whole entries."""
    decoder, at = json.JSONDecoder(object_pairs_hook=_Object, strict=False), 0
    while start := _OBJECT_START.search(text, at):
        try:
            value, at = decoder.raw_decode(text, start.start())
        except ValueError:
            at = start.end()
        except RecursionError:
            return
        else:
            yield value


def _in_json(value: object, key: str | None = None) -> Iterator[_Said]:
    """Entries with a name and a bin, or bins by name, at any depth. `key` is what `value` is under."""
    if isinstance(value, dict):
        value = _Object(value.items())
    if isinstance(value, _Object):
        if said := _as_entry(value, key):
            yield from said
        else:
            for inner_key, item in value:
                yield from _in_json(item, inner_key)
    elif isinstance(value, list):
        for item in value:
            yield from _in_json(item)
    elif key and isinstance(value, str):
        yield _Said(key, value)


def _as_entry(pairs: _Object, key: str | None) -> list[_Said]:
    """What an object says, if it is about one column."""
    keys = {name.casefold(): item for name, item in pairs}
    name = next((keys[one] for one in _NAME_KEYS if one in keys), key)
    why = next((keys[one] for one in _WHY_KEYS if one in keys), None)
    # With further bins, it holds the bins of several columns, of which one is called "bin".
    further = (item for one, item in keys.items() if one not in ("bin", *_NAME_KEYS, *_WHY_KEYS))
    if not isinstance(name, str | int) or any(answer(item, None) for item in further):
        return []
    return [_Said(str(name), item, why) for one, item in pairs if one.casefold() == "bin"]


def _in_toml(text: str) -> Iterator[_Said]:
    try:
        page = tomllib.loads(text)
    except tomllib.TOMLDecodeError:
        return
    yield from _in_json(page.get("columns", page))


def _in_text(text: str, names: Names) -> Iterator[_Said]:
    for rows in tables_in(text):
        yield from _in_table(rows, names)
    for name, rest in (*entries_in(text, names), *sentences_in(text, names)):
        if found := _BIN_AND_REASON.match(rest):
            reason = found[2].strip()
            yield _Said(name, found[1], reason if "(" in reason else reason.removesuffix(")"))


def _in_table(rows: Rows, names: Names) -> Iterator[_Said]:
    place = names.place_in(rows)
    if place is None:
        return
    others = [at for at in range(len(rows[0])) if at != place]
    of_bin = _headed(rows[0], ["bin"])
    if of_bin is None:
        counts = {at: sum(bool(answer(row[at], None)) for row in rows) for at in others}
        of_bin = max(counts, key=counts.__getitem__, default=place)
    of_why = _headed(rows[0], _WHY_KEYS)
    if of_why is None and of_bin + 1 in others:
        of_why = of_bin + 1
    for row in rows:
        yield _Said(row[place], row[of_bin], None if of_why is None else row[of_why])


def _headed(header: Sequence[str], headings: Collection[str]) -> int | None:
    return next((at for at, cell in enumerate(header) if cell.casefold() in headings), None)
