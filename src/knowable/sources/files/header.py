"""Tells the header from the titles, notes and blank rows above it."""

from collections import Counter
from collections.abc import Collection, Sequence

from knowable.findings import Name, Text
from knowable.tables.table import fold_name

# Far more rows than titles and notes take up, so that the table's own rows set the usual width.
ROWS_SEARCHED = 200

Row = Sequence[str]


def names_found(row: Row, wanted: Collection[str]) -> int:
    return len(set(map(fold_name, row)) & set(map(fold_name, wanted)))


def usual_width(rows: Sequence[Row]) -> tuple[int, int]:
    """The commonest number of fields among rows that hold something, and how many rows have it."""
    widths = Counter(len(row) for row in rows if _filled(row))
    return max(widths.items(), key=lambda item: (item[1], item[0]), default=(0, 0))


def find_header(rows: Sequence[Row], wanted: Collection[str], skip: int | None) -> int | None:
    """The position of the header among the first rows, or None if all are blank."""
    present = [index for index, row in enumerate(rows) if _filled(row)]
    if skip is not None or not present:
        return next((index for index in present if index >= (skip or 0)), None)
    width, fullest = usual_width(rows)[0], max(map(_filled, rows))

    def likeness(index: int) -> tuple[int, bool]:
        """The wanted names that it holds, and then whether it is full width and over half filled."""
        row = rows[index]
        # A saved index has no name.
        filled = _filled(row) + (not row[0].strip())
        return names_found(row, wanted), len(row) >= width and filled > min(width, fullest) / 2

    return max(present, key=likeness)


def column_names(header: Row) -> list[str]:
    return [name.strip() or f"Unnamed: {position}" for position, name in enumerate(header)]


def skipped_note(label: str, above: Sequence[Row]) -> tuple[Text, ...]:
    titles = sum(1 for row in above if _filled(row))
    note = Text("Passed over {n:row} above the header of {file}.", n=titles, file=Name(label))
    return (note,) if titles else ()


def _filled(row: Row) -> int:
    return sum(1 for cell in row if cell.strip())
