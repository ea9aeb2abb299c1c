"""Views for outputs that have markup. In each, users' text stays text."""

import re
from html import escape

from knowable.findings import Disclosure, Evidence, Private
from knowable.reports.page import printable


class Html(Disclosure):
    def verbatim(self, text: str) -> str:
        return escape(printable(text))

    def wording(self, text: str) -> str:
        return re.sub("`([^`]+)`", r"<code>\1</code>", escape(text))

    def name(self, text: str) -> str:
        return f"<code>{self.verbatim(text)}</code>"


class Markdown(Disclosure):
    def verbatim(self, text: str) -> str:
        # The marks that start something inline, a link made from a bare address among them.
        escaped = re.sub(r"([\\`*_\[\]<>|~$&!#@]|:(?=\S)|(?<=www)\.)", r"\\\1", printable(text))
        return escaped.replace("\\:", "&#58;").replace("\\.", "&#46;").replace("\\@", "&#64;")

    def name(self, text: str) -> str:
        plain = re.fullmatch(r"[^`|\\<]+", text) and text.isprintable()
        return f"`{text}`" if plain else self.verbatim(text)


def worth_showing(evidence: Evidence, view: Disclosure) -> bool:
    """A table of rows says nothing once their values are hidden."""
    return view.show_ids or not any(
        isinstance(cell, Private) for row in evidence.rows for cell in row
    )
