"""The outputs of `score`."""

import os
from pathlib import Path
from typing import Any

from knowable.errors import InputError
from knowable.findings import Disclosure, Evidence, Text
from knowable.findings.scorecard import Scorecard
from knowable.output import replacing
from knowable.reports.page import Page
from knowable.reports.score_document import to_document
from knowable.reports.score_layout import Heading, Items, blocks


class Scores(Scorecard):
    """What `score` measured. In a notebook it shows itself."""

    targets: tuple["Scores", ...]
    external: tuple["Scores", ...]

    def to_dict(self, *, show_ids: bool = False) -> dict[str, Any]:
        """The scores as the command prints them in JSON. A site that may be a person has an alias."""
        return {"format": 1, **to_document(self, Disclosure(show_ids=show_ids))}

    def to_text(self, width: int = 100) -> str:
        """The scores as tables for a terminal."""
        page = Page(width)
        lines: list[str] = []
        for block in blocks(self):
            match block:
                case Heading(says):
                    lines += ["", "", *page.wrap(says)]
                case Items(title, items):
                    lines += page.section(title, items)
                case Evidence():
                    lines += ["", *page.table(block)]
                case Text():
                    lines += page.wrap(block, "  ")
        return "\n".join(lines[2:])

    def to_html(self, file: str | os.PathLike[str] | None = None, *, show_ids: bool = False) -> str:
        """One offline page with the tables and the calibration picture, also written to any `file`."""
        from knowable.reports.score_page import to_html

        page = to_html(self, show_ids=show_ids)
        if file is not None:
            self._write(Path(file), page.encode())
        return page

    def to_svg(self) -> str:
        """The calibration picture, with a panel for each target and each test set."""
        from knowable.reports.score_page import to_svg

        if not any(part.curves for part in self.with_parts()):
            raise InputError(
                "There is no calibration curve to draw. It needs predicted chances of a target with "
                "two classes, and no --metric but one of calibration. The All of Us rule may hide it too."
            )
        return to_svg(self)

    def to_png(self) -> bytes:
        """Like `to_svg`, as a PNG. It needs the `png` extra."""
        from knowable.reports.png import to_png

        return to_png(self.to_svg())

    def write_plot(self, file: str | os.PathLike[str]) -> None:
        """Write the calibration picture as SVG or PNG, as the file's name says."""
        from knowable.reports.png import is_png

        self._write(Path(file), self.to_png() if is_png(file) else self.to_svg().encode())

    def _write(self, file: Path, content: bytes) -> None:
        with replacing(file, self.is_input) as draft:
            draft.write_bytes(content)

    def _repr_html_(self) -> str:
        from knowable.reports.score_page import to_html

        return to_html(self, show_ids=True, whole_page=False)

    def __repr__(self) -> str:
        return self.to_text()
