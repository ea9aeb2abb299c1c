"""Tells the header from the titles, notes and blank rows above it, and from a row of data."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from itertools import islice, pairwise
from pathlib import Path

from knowable.errors import InputError
from knowable.findings import Name, Text
from knowable.study import Reading
from knowable.tables.date_formats import looks_like_a_date
from knowable.tables.missing_values import MISSING, NO_VALUE
from knowable.tables.table import fold_name

# Far more rows than titles and notes take up, so that the table's own rows set the usual width.
ROWS_SEARCHED = 200

_NUMBER = re.compile(r"[-+]?[$£€]?([0-9][0-9.,'\s]*|[.,][0-9]+)([eE][-+]?[0-9]+)?[%€]?")
_INTEGER = re.compile(r"[-+]?[0-9]+")
_RULE = re.compile(r"-[-+ ]*|=+")
_YEAR = re.compile(r"(19|20)[0-9][0-9]")
_BLANKS = {"", *MISSING, *NO_VALUE}
# By chance, six different values of one row are in order once in 360 times.
_FEWEST_IN_ORDER = 6
# A judgement: a header has more words above its numbers than one in this many.
_MEASURES_FOR_A_WORD = 3
# The rows that the first one is compared with. More would only slow the reading of a wide file.
_ROWS_COMPARED = 50

Row = Sequence[str]


def names_found(row: Row, wanted: Collection[str]) -> int:
    return len(set(map(fold_name, row)) & set(map(fold_name, wanted)))


def usual_width(rows: Sequence[Row]) -> tuple[int, int]:
    """The commonest number of fields among rows that hold something, and how many rows have it."""
    widths = Counter(len(row) for row in rows if _filled(row))
    return max(widths.items(), key=lambda item: (item[1], item[0]), default=(0, 0))


def find_start(rows: Sequence[Row], wanted: Collection[str], reading: Reading) -> int | None:
    """The position of the header, or of the first row if there is none. None if all are blank."""
    present = [index for index, row in enumerate(rows) if _filled(row)]
    if reading.skip is not None or reading.header is False or not present:
        return next((index for index in present if index >= (reading.skip or 0)), None)
    width, fullest = usual_width(rows)[0], max(map(_filled, rows))

    def likeness(index: int) -> tuple[int, bool]:
        """The wanted names that it holds, and then whether it is full width and over half filled."""
        row = rows[index]
        # A saved index has no name.
        filled = _filled(row) + (not row[0].strip())
        return names_found(row, wanted), len(row) >= width and filled > min(width, fullest) / 2

    return max(present, key=likeness)


def is_header(file: Path, rows: Sequence[Row], reading: Reading, wanted: Collection[str]) -> bool:
    """Whether the first of `rows` holds the names. An error where it plainly is not what was expected."""
    filled = islice(filter(_filled, rows), _ROWS_COMPARED)
    first, *below = ([cell.strip().lstrip("\N{BYTE ORDER MARK}") for cell in row] for row in filled)
    # A wanted name settles it, unless it is a number, which any row may hold.
    is_wanted = names_found([cell for cell in first if not _NUMBER.fullmatch(cell)], wanted)
    if reading.header or (is_wanted and reading.header is None):
        return True
    # Joined files repeat their header, but numbers may well come again as a row.
    if any(map(str.isalpha, "".join(first))):
        below = [row for row in below if row != first]
    columns = _columns(below, len(first))
    if reading.header is False:
        # A copy that `split` wrote has the names that its original was given.
        if first[0] == plain_names(1)[0]:
            return True
        if reading.skip is None and _stands_apart(first, columns, usual_width(below)[0]):
            raise InputError(
                f"{file} is said to have no header, but its first row, starting {first[0][:40]!r}, looks "
                "like a header or a title. Take out header = false (--no-header), or set skip "
                "(--skip-rows) to the number of lines above the data, which may be 0."
            )
        return False
    if _is_like_the_rest(first, columns):
        of_sides = (
            " The sides need the same header row, or none."
            if isinstance(reading.source, Mapping)
            else ""
        )
        raise InputError(
            f"{file} seems to have no header: its first row is like the others. Set header = false "
            "(--no-header), which calls the columns column_1, column_2 and so on; or header = true "
            f"(--header) if that row does hold their names.{of_sides}"
        )
    return True


def is_underlined(names: Row, below: Sequence[Row]) -> bool:
    """Whether a rule follows the header, as SQL clients write. A row of lone dashes is missing values."""
    cells = [cell.strip() for cell in below[0]] if below else []
    if not cells or not all(map(_RULE.fullmatch, cells)):
        return False
    return max(map(len, cells)) > 2 or list(map(len, cells)) == list(map(len, names))


def is_mostly_numbers(row: Row) -> bool:
    return 2 * sum(bool(_NUMBER.fullmatch(cell)) for cell in row) > len(row)


def _is_measure(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell)) or looks_like_a_date(cell)


def _words_over_measures(first: Row, columns: Sequence[Row]) -> list[bool]:
    """For each column that is mostly numbers or dates, whether its first cell is something else."""
    return [
        not _is_measure(cell)
        for cell, column in zip(first, columns, strict=True)
        if cell not in _BLANKS and 2 * sum(map(_is_measure, column)) > len(column)
    ]


def _stands_apart(first: Row, columns: Sequence[Row], width: int) -> bool:
    words = _words_over_measures(first, columns)
    is_title = _filled(first) == 1 and width > 2 and not _is_measure(first[0])
    return is_title or 2 * sum(words) > len(words)


def _is_like_the_rest(first: Row, columns: Sequence[Row]) -> bool:
    pairs = [(cell, column) for cell, column in zip(first, columns, strict=True) if cell and column]
    measures = [(cell, column) for cell, column in pairs if _is_measure(cell)]
    # Nearly every header shows itself here. A row may have one such word, as "unknown", among many numbers.
    words = sum(_words_over_measures(first, columns))
    if words and _MEASURES_FOR_A_WORD * words > len(measures):
        return False
    if not measures:
        recurring = sum(cell in column for cell, column in pairs)
        return 2 * recurring >= len(pairs) > 1 or _are_codes_of_their_columns(pairs)
    if _is_a_scale(list(filter(_is_measure, first))) and not _recurs_whole(first, columns):
        return False
    return 2 * sum(_could_be_in(cell, column) for cell, column in measures) > len(measures)


def _recurs_whole(first: Row, columns: Sequence[Row]) -> bool:
    """0,1 heads a frame without names, unless both columns hold such values."""
    return len(first) <= 2 and all(
        cell in column for cell, column in zip(first, columns, strict=True)
    )


def _are_codes_of_their_columns(pairs: Sequence[tuple[str, Row]]) -> bool:
    """Whether each cell recurs, or differs from those below only in its digits, as P001 from P002."""

    def fits(cell: str, column: Row) -> bool:
        shapes = {re.sub("[0-9]+", "0", other) for other in column}
        return re.sub("[0-9]+", "0", cell) in shapes

    return any(map(str.isdigit, "".join(cell for cell, _ in pairs))) and all(
        fits(*pair) for pair in pairs
    )


def _could_be_in(cell: str, column: Row) -> bool:
    if not _NUMBER.fullmatch(cell):
        return any(map(looks_like_a_date, column))
    # Whole numbers above fractions are the names of some of a matrix's columns.
    kind = _INTEGER if _INTEGER.fullmatch(cell) and cell != "0" else _NUMBER
    return any(map(kind.fullmatch, column))


def _is_a_scale(cells: Row) -> bool:
    """Whether numbers or dates name the columns: their places, years, wavelengths or days."""
    if len(set(cells)) < len(cells):
        return False
    if all(map(_YEAR.fullmatch, cells)) and len(cells) > 1:
        return True
    try:
        numbers = [float(cell.replace(",", ".")) for cell in cells]
    except ValueError:
        return False
    steps = [later - earlier for earlier, later in pairwise(numbers)]
    if cells in (["0"], ["0", "1"]) or (len(steps) > 1 and len(set(steps)) == 1):
        return True
    return len(cells) >= _FEWEST_IN_ORDER and (min(steps) > 0 or max(steps) < 0)


def plain_names(width: int) -> list[str]:
    """The names of the columns of a table that has none."""
    return [f"column_{number}" for number in range(1, width + 1)]


def column_names(header: Row) -> list[str]:
    return [name.strip() or f"Unnamed: {position}" for position, name in enumerate(header)]


def skipped_note(label: str, above: Sequence[Row]) -> tuple[Text, ...]:
    titles = sum(1 for row in above if _filled(row))
    note = Text("Passed over {n:row} above the header of {file}.", n=titles, file=Name(label))
    return (note,) if titles else ()


def units_note(label: str, below: Sequence[Row]) -> tuple[Text, ...]:
    """Instruments write units under the names, and survey tools the questions."""
    rows = list(islice(filter(_filled, below), _ROWS_COMPARED))
    first = [cell.strip() for cell in rows[0]] if len(rows) > 2 else []
    if any(map(_is_measure, first)):
        return ()
    says = "The first row of {file} has words above numbers, as a row of units has. It was read as data."
    is_odd = sum(_words_over_measures(first, _columns(rows[1:], len(first)))) > 1
    return (Text(says, file=Name(label)),) if is_odd else ()


def _columns(rows: Sequence[Row], width: int) -> list[list[str]]:
    """The cells of each column that hold a value."""
    columns = ([row[place].strip() for row in rows if place < len(row)] for place in range(width))
    return [[cell for cell in column if cell not in _BLANKS] for column in columns]


def _filled(row: Row) -> int:
    return sum(1 for cell in row if cell.strip())
