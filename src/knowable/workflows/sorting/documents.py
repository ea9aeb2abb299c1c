"""Reads what people write about columns: a table, or lines of Markdown or text."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import groupby, islice
from pathlib import Path

from knowable.engines.connections import Connections
from knowable.errors import InputError
from knowable.sources.files import is_table_file, open_table
from knowable.study import Reading
from knowable.tables.table import fold_name

Rows = Sequence[Sequence[str]]
"""A table's cells, in rows of one length. The first row is its header, if it has one."""

_MARKER = re.compile(r"\s*(?:(?:#+|[-*+•>]|\(?\d+\s?[.):]|\d+\s+-)\s+)*")
_MARKUP = "`*\"'“”\N{LEFT SINGLE QUOTATION MARK}\N{RIGHT SINGLE QUOTATION MARK}[]"
_DASHES = "\N{EN DASH}\N{EM DASH}"
# What may follow a name. A space or a comma may too, but that is how any sentence begins.
_AFTER_A_NAME = re.compile(rf"[:=\t|({_DASHES}→]|\s-+>?\s|\s\s|(?<=\S)(?:`|\*\*)\s|$")
# A name may itself hold such marks, as `Rain (mm): total` does, but never more than these.
_MOST_MARKS_IN_A_NAME = 8
_BETWEEN_WORDS = re.compile("[ ,;]+")
_LIKE_AN_ENTRY = re.compile(rf"\S+(?: \S+){{0,2}}(?::|\s[-={_DASHES}]\s|\t)")


class Names:
    """Finds a column by a name that may differ from its own in letter case, spacing or markup."""

    def __init__(self, names: Collection[str]) -> None:
        self.exact = set(names)
        folded = Counter(map(fold_name, self.exact))
        self._folded = {fold_name(name): name for name in names if folded[fold_name(name)] == 1}

    def find(self, written: str) -> str | None:
        bare = written.strip().replace("\\_", "_").strip(_MARKUP)
        spellings = (written, written.strip(), bare, bare.removeprefix("__").removesuffix("__"))
        exact = (one for one in spellings if one in self.exact)
        near = (self._folded.get(fold_name(one)) for one in spellings)
        return next(exact, None) or next(filter(None, near), None)

    def place_in(self, rows: Rows) -> int | None:
        """Which of a table's columns holds the most names."""
        found = {(at, self.find(cell)) for row in rows for at, cell in enumerate(row)}
        counts = Counter(at for at, name in found if name)
        return max(sorted(counts), key=counts.__getitem__, default=None)


def holds_a_table(file: Path) -> bool:
    return is_table_file(file) and file.suffix.lower() not in (".txt", ".json")


def read_text(file: Path) -> str:
    from bs4 import UnicodeDammit

    try:
        content = file.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {file}: {error.strerror}.") from None
    text = UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""
    if "\0" in text or text.startswith("%PDF"):
        raise InputError(f"{file} is neither a table nor text. Save it as CSV, Markdown or text.")
    return "\n".join(text.splitlines())


def read_rows(source: object, label: str, headings: Collection[str]) -> Rows:
    """A file or a frame, read as any other table is. `headings` help to find its header and sheet."""
    # The first row comes back with the others, so nothing is lost if it is no header.
    table = open_table(Connections(), source, Reading(source=None, header=True), label, headings)
    cells = ", ".join(table.as_written(column) for column in table.columns)
    rows = table.engine.rows(f"SELECT {cells} FROM {table.in_order}")
    header = [re.sub(r"^Unnamed: \d+$", "", column.name) for column in table.columns]
    return [header, *([cell or "" for cell in row] for row in rows)]


def tables_in(text: str) -> Iterator[Rows]:
    """The tables of a Markdown text, and those whose cells have tabs between them."""
    for between, lines in groupby(text.splitlines(), key=_between_cells):
        rows = [_cells(line, between) for line in lines] if between else []
        # The row of hyphens under a header holds nothing.
        if rows := [row for row in rows if "".join(row).strip("-: ")]:
            width = max(map(len, rows))
            yield [row + [""] * (width - len(row)) for row in rows]


def _between_cells(line: str) -> str | None:
    return next((mark for mark in "|\t" if mark in line.strip()), None)


def _cells(line: str, between: str) -> list[str]:
    cells = re.split(rf"(?<!\\)[{between}]", line.strip(" ").removeprefix("|"))
    return [cell.strip().replace("\\|", "|") for cell in cells]


def entries_in(text: str, names: Names) -> Iterator[tuple[str, str]]:
    """Each line that starts with a column's name, with what follows that and belongs to it."""
    lines = text.splitlines()
    starts = {at: entry for at, line in enumerate(lines) if (entry := _entry(line, names))}
    for at, (name, rest) in starts.items():
        below = (lines[later] for later in _until(starts, at + 1, len(lines)))
        yield name, " ".join([rest, *_continuation(lines[at], rest, below)]).strip()


def sentences_in(text: str, names: Names) -> Iterator[tuple[str, str]]:
    """Each line whose first word is a column's name, unless it is a mere list of names."""
    for line in text.splitlines():
        word, *rest = _BETWEEN_WORDS.split(_unmarked(line), maxsplit=1)
        name = names.find(word)
        if name and rest and not all(map(names.find, re.split("[,;]", rest[0]))):
            yield name, rest[0]


def _until(stops: Collection[int], start: int, end: int) -> Iterator[int]:
    while start < end and start not in stops:
        yield start
        start += 1


def _unmarked(line: str) -> str:
    """Without its bullet, its number or the marks of a heading."""
    return _MARKER.sub("", line, count=1).rstrip()


def _entry(line: str, names: Names) -> tuple[str, str] | None:
    for written in (_unmarked(line), line.strip()):
        marks = list(islice(_AFTER_A_NAME.finditer(written), _MOST_MARKS_IN_A_NAME))
        # The longest name wins: `age (years): ...` may be about `age`, or about `age (years)`.
        for mark in reversed(marks):
            if name := names.find(written[: mark.start()]):
                rest = written[mark.start() :].lstrip(f"`*:=|>→ \t-{_DASHES}")
                return name, rest
    return None


def _continuation(first: str, rest: str, below: Iterable[str]) -> Iterator[str]:
    """The paragraph that an entry starts, or the one under a name that stands alone."""
    is_heading = first.lstrip().startswith("#")
    awaits_text = is_heading or not rest
    for line in below:
        if not line.strip(" \t=-"):
            if awaits_text:
                continue
            return
        is_indented = len(line) - len(line.lstrip()) > len(first) - len(first.lstrip())
        is_new = _unmarked(line) != line.strip() or _LIKE_AN_ENTRY.match(line.strip())
        if line.startswith(("#", "|", "```")) or (is_new and not (is_indented or is_heading)):
            return
        awaits_text = False
        yield _unmarked(line).removeprefix(": ")
