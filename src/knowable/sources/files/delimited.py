"""CSV and TSV as people save them. Every cell is read as text, and no row is lost in silence."""

import csv
import itertools
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from knowable.engines import DuckDB, QueryError, Relation
from knowable.errors import InputError
from knowable.findings import Name, Text
from knowable.sources.files import header
from knowable.sources.files.unpacking import NAME_THE_ENCODING, open_text
from knowable.study import Reading
from knowable.tables.missing_values import NaQuoting, na_quoting
from knowable.tables.table import Table

# In a tie the comma loses: it is the one that also turns up inside numbers and prose.
_DELIMITERS = "\t;|,"
# Characters copied at a time: few enough for the processor's cache, and enough that the loop costs little.
_BLOCK, _LINES_IN_BLOCK = 2**17, 20_000
# A quote among the first rows that is still open after this many lines is taken to be a stray one.
_MOST_LINES_IN_RECORD = 20


def read_delimited(engine: DuckDB, file: Path, reading: Reading, wanted: Collection[str]) -> Table:
    body = engine.scratch / "rows.csv"
    quote = '"' if reading.quote is None else reading.quote
    try:
        with open_text(file, reading.encoding) as text:
            head = list(itertools.islice(text, (reading.skip or 0) + header.ROWS_SEARCHED))
            delimiter = reading.delimiter or _delimiter(head, quote, wanted)
            blocks: Iterable[str] = iter(lambda: text.read(_BLOCK) + text.readline(), "")
            if not reading.delimiter and (width := _spaced_width(head[reading.skip :], wanted)):
                above = reading.skip or 0
                tabbed = _with_tabs(file, itertools.chain(head[above:], text), width, above)
                head[above:], delimiter = itertools.islice(tabbed, len(head) - above), "\t"
                blocks = iter(lambda: "".join(itertools.islice(tabbed, _LINES_IN_BLOCK)), "")
            rows = _cells(head, delimiter, quote)
            start = header.find_start(rows, wanted, reading)
            if start is None:
                raise InputError(f"{file} is empty.")
            if "\0" in head[start]:
                fault = f"{file} is not a text table, or is not UTF-8."
                raise InputError(f"{fault} {NAME_THE_ENCODING}")
            # A quoted name may hold a line break, so the header can be longer than one line.
            records = _records(head[start:], delimiter, quote)
            names = header.column_names(next(records))
            end = start + records.line_num
            rules: tuple[Text, ...] = ()
            if reading.header is not False and header.is_underlined(names, rows[end:]):
                head[end], rows[end] = "\n", []
                says = "Passed over the row of dashes under the header of {file}."
                rules = (Text(says, file=Name(file.name)),)
            below = [(line, row) for line, row in zip(head[end:], rows[end:], strict=True) if row]
            if below and all(_has_r_row_name(line, row, len(names)) for line, row in below):
                names = header.column_names(["", *names])
            elif not header.is_header(file, rows[start : start + 1] + rows[end:], reading, wanted):
                names = header.plain_names(max(len(names), header.usual_width(rows[start:])[0]))
                end = start
            lines, quoting = _copy_rows(["\n" * end, *head[end:]], blocks, body, delimiter)
            # A bare NA says something only in a file that quotes its text.
            if not all('"' in line for line in (head[start], *(line for line, _ in below[:1]))):
                quoting = NaQuoting.UNKNOWN
        loader = _Loader(engine, file, body, names, delimiter)
        settled = reading.quote is not None or (quote in head[start] and end > start)
        relation = loader.load(quote) if settled else loader.load_quoted_or_not(lines)
    except csv.Error as error:
        raise InputError(f"Cannot read {file} as a table: {error}") from None
    finally:
        body.unlink(missing_ok=True)
    notes = (*header.skipped_note(file.name, rows[:start]), *rules, *loader.notes)
    notes += header.units_note(file.name, rows[end:])
    table = Table.of(engine, str(file), relation, reading)
    return replace(table, delimiter=delimiter, notes=notes, na_quoting=quoting)


def _has_r_row_name(line: str, row: Sequence[str], width: int) -> bool:
    """R starts each row with its number in quotes, and gives that column no heading."""
    return line[0] == '"' and len(row) == width + 1 and row[0].isdigit()


def _records(lines: Iterable[str], delimiter: str, quote: str, *, strict: bool = False) -> Any:
    return csv.reader(
        lines,
        delimiter=delimiter,
        quotechar=quote or None,
        quoting=csv.QUOTE_MINIMAL if quote else csv.QUOTE_NONE,
        skipinitialspace=True,
        strict=strict,
    )


def _cells(lines: Sequence[str], delimiter: str, quote: str) -> list[list[str]]:
    """The record that starts on each line. A stray quote in a title must not swallow the header."""

    def starting_at(index: int) -> list[str]:
        try:
            following = lines[index : index + _MOST_LINES_IN_RECORD]
            return next(_records(following, delimiter, quote, strict=True), [])
        except csv.Error:
            return next(_records([lines[index]], delimiter, quote), [])

    return list(map(starting_at, range(len(lines))))


def _delimiter(head: Sequence[str], quote: str, wanted: Collection[str]) -> str:
    def fit(delimiter: str) -> tuple[int, int]:
        """The most wanted names in one row, and then how many rows agree on their width."""
        rows = [row for row in _cells(head, delimiter, quote) if len(row) > 1]
        names = max((header.names_found(row, wanted) for row in rows), default=0)
        return names, header.usual_width(rows)[1]

    fits = {delimiter: fit(delimiter) for delimiter in _DELIMITERS}
    best = max(fits, key=fits.__getitem__)
    # One column, whose values hold a stray comma, is not two.
    alone = any(header.names_found([line.strip().strip(quote)], wanted) for line in head[:1])
    return "\t" if alone and not fits[best][0] else best


def _spaced_width(head: Sequence[str], wanted: Collection[str]) -> int | None:
    """The number of columns, if they are mostly numbers and only spaces part them, as NumPy writes."""
    lines = [line for line in head if line.strip()]
    if not lines or any(mark in line for line in lines for mark in (*_DELIMITERS, '"')):
        return None
    rows = list(map(_between_spaces, lines))
    if len(set(map(len, rows))) > 1 or header.names_found(lines[:1], wanted):
        return None
    return len(rows[0]) if len(rows[0]) > 1 and header.is_mostly_numbers(rows[-1]) else None


def _between_spaces(line: str) -> list[str]:
    # NumPy writes its header as a comment.
    return line.removeprefix("# ").split()


def _with_tabs(file: Path, lines: Iterable[str], width: int, above: int) -> Iterator[str]:
    for number, line in enumerate(lines, above + 1):
        cells = _between_spaces(line)
        if len(cells) not in (0, width):
            raise InputError(
                f"{file}: spaces part its {width} columns, but line {number} has {len(cells)}. "
                "Mend that line, or set delimiter (--delimiter) if the file was misread."
            )
        yield "\t".join(cells) + "\n"


def _copy_rows(
    head: Sequence[str], blocks: Iterable[str], body: Path, delimiter: str
) -> tuple[int, NaQuoting]:
    """Write the rows as UTF-8, each on the line that it came from.

    Returns the number of lines with text, and how they write NA.
    """
    blank = re.compile(f"\n[ \t{re.escape(delimiter)}]+(?=\n)")
    lines, quoting = 0, NaQuoting.UNKNOWN
    with body.open("w", encoding="utf-8", newline="\n") as copy:
        for block in itertools.chain(["".join(head)], blocks):
            cleaned = blank.sub("\n", "\n" + block.removesuffix("\n") + "\n")[1:]
            lines += sum(map(bool, cleaned.split("\n")))
            quoting |= na_quoting(cleaned, delimiter)
            copy.write(cleaned)
    return lines, quoting


@dataclass
class _Loader:
    """Loads the rows that were copied to `body`, and finds the line at fault if that fails."""

    engine: DuckDB
    file: Path
    body: Path
    names: Sequence[str]
    delimiter: str
    notes: list[Text] = field(default_factory=list)

    def load(self, quote: str) -> Relation:
        attach = partial(self.engine.attach_delimited, self.body, self.names, self.delimiter)
        try:
            return attach(quote)
        except QueryError:
            if fault := next(self._faults(quote), None):
                raise InputError(f"{self.file}: {fault}") from None
        # Excel leaves out the separators of empty cells at the end of a row.
        width = len(self.names)
        short = [line for line, row in self._numbered(quote) if row and len(row) < width]
        says = "In {file}, {n:row} {n:stops|stop} short of the header, first on line {line}."
        says += " The cells left out were read as empty."
        if short:
            self.notes.append(Text(says, file=Name(self.file.name), n=len(short), line=short[0]))
        return attach(quote, padded=True)

    def load_quoted_or_not(self, lines: int) -> Relation:
        """Quotes in a file whose header has none may be quoting, or just text."""
        try:
            quoted = self.load('"')
        except InputError:
            # Tab-separated files often have no quoting, and then a quote is only a character.
            if self.delimiter == "\t" and self._whole_without_quoting():
                return self.load("")
            raise
        fewer = self.engine.count(quoted.sql) < lines
        spanning = (line for line, row in self._numbered('"') if "\n" in "".join(row or ()))
        line = next(spanning, None) if fewer else None
        if line and self._whole_without_quoting():
            raise InputError(
                f"{self.file}, line {line}: a quote joins several lines, each of which is also "
                'a whole row. Set quote = "" (--quote "") if quotes are plain text, '
                "or quote = '\"' if they enclose one value."
            )
        return quoted

    def _whole_without_quoting(self) -> bool:
        return all(len(row or ()) in (0, len(self.names)) for _, row in self._numbered(""))

    def _numbered(self, quote: str) -> Iterator[tuple[int, list[str] | None]]:
        """Each record with its first line. One whose quoting is broken is None, and the last."""
        with self.body.open(encoding="utf-8") as text:
            records = _records(text, self.delimiter, quote, strict=True)
            line = 1
            try:
                for record in records:
                    yield line, record
                    line = records.line_num + 1
            except csv.Error:
                yield line, None

    def _faults(self, quote: str) -> Iterator[str]:
        width = len(self.names)
        for line, row in self._numbered(quote):
            if row is None:
                yield (
                    f"line {line} has a quote that is not closed at the end of its value. "
                    'Mend it, or set quote = "" (--quote "") if quotes are plain text.'
                )
            # A row is too long, or is one lone cell where the header has three or more.
            elif any(row[width:]) or (len(row) == 1 and width > 2):
                yield (
                    f"the header has {width} fields, but line {line} has {len(row)}, starting "
                    f"{row[0][:40]!r}. Mend that line, or set delimiter, quote or skip "
                    "(--delimiter, --quote, --skip-rows) if the file was misread."
                )
