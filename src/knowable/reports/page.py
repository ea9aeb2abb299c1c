"""Lines for a terminal: wrapped sentences, lists and tables."""

import textwrap
from collections.abc import Iterable, Iterator

from knowable.findings import Disclosure, Evidence, Figure, Share, Value

# A longer cell is cut, so that a table still fits a terminal beside its other columns.
_WIDEST_CELL = 60
_HARMLESS = (
    "\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{ZERO WIDTH JOINER}\N{ZERO WIDTH NON-JOINER}"
)


def printable(text: str) -> str:
    """Users' text with its control characters spelled out, so that a terminal obeys none."""
    return "".join(
        char if char.isprintable() or char in _HARMLESS else repr(char)[1:-1] for char in text
    )


class Page:
    def __init__(self, width: int) -> None:
        self._view, self._width = Disclosure(show_ids=True), width

    def wrap(self, text: Value, lead: str = "", hang: int | None = None) -> list[str]:
        return textwrap.wrap(
            printable(self._view.words(text)),
            self._width,
            initial_indent=lead,
            subsequent_indent=" " * (len(lead) if hang is None else hang),
            break_on_hyphens=False,
            break_long_words=False,
        )

    def section(self, heading: str, items: Iterable[Value]) -> Iterator[str]:
        if lines := [line for item in items for line in self.wrap(item, "  ", hang=4)]:
            yield from ("", heading, *lines)

    def table(self, evidence: Evidence) -> Iterator[str]:
        from rich.console import Console
        from rich.table import Table
        from rich.text import Text

        table = Table(box=None, pad_edge=False)
        for place, heading in enumerate(evidence.headings):
            numeric = any(isinstance(row[place], int | Share | Figure) for row in evidence.rows)
            table.add_column(Text(_clip(heading)), justify="right" if numeric else "left")
        for row in evidence.rows:
            table.add_row(*(Text(_clip(self._view.cell(value))) for value in row))
        # Wide enough for the widest cells, so that no row is wrapped. Only the text is taken.
        console = Console(width=4 * _WIDEST_CELL * len(table.columns), height=1)
        yield f"  {printable(evidence.title)}" + ("" if evidence.title.endswith("?") else ":")
        for line in console.render_lines(table, pad=False):
            yield ("    " + "".join(segment.text for segment in line)).rstrip()


def _clip(cell: str) -> str:
    cell = printable(cell)
    return cell if len(cell) <= _WIDEST_CELL else f"{cell[: _WIDEST_CELL - 3]}..."
