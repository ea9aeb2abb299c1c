"""Lines for a terminal: wrapped sentences, lists and tables."""

import textwrap
from collections.abc import Iterable, Iterator

from knowable.findings import Disclosure, Evidence, Figure, Share, Value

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
        from rich.cells import cell_len

        cells = [evidence.headings, *([*map(self._view.cell, row)] for row in evidence.rows)]
        texts = [[_clip(printable(cell)) for cell in row] for row in cells]
        widths = [max(map(cell_len, column)) for column in zip(*texts, strict=True)]
        numeric = [
            any(isinstance(row[place], int | Share | Figure) for row in evidence.rows)
            for place in range(len(widths))
        ]
        yield f"  {printable(evidence.title)}" + ("" if evidence.title.endswith("?") else ":")
        for row in texts:
            padded = []
            for cell, width, right in zip(row, widths, numeric, strict=True):
                padding = " " * (width - cell_len(cell))
                padded.append(padding + cell if right else cell + padding)
            yield ("    " + "  ".join(padded)).rstrip()


def _clip(cell: str) -> str:
    return cell if len(cell) <= _WIDEST_CELL else f"{cell[: _WIDEST_CELL - 3]}..."
