"""What `sort` gives back."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from knowable.findings import Name, Text, in_words
from knowable.reports.page import Page
from knowable.study import ColumnSpec, Study

# The bins that need a look come first.
_HEADINGS = {
    "after": "AFTER: filled in or overwritten later",
    "future": "FUTURE: computed from later rows",
    "unsure": "UNSURE: nobody knows yet",
    "at": "AT: fixed at the moment itself",
    "before": "BEFORE: known before the moment",
}
_BY = {"model": "a model", "guess": "a guess", None: "the study"}


@dataclass(frozen=True, repr=False)
class Sorted:
    """Each feature's bin, and who proposed it."""

    study: Study
    """The study with these bins, ready for `audit`."""
    columns: Mapping[str, ColumnSpec]
    """Each feature's entry, with its `bin`, `why` and `by`."""
    notes: tuple[Text, ...]
    prompt: str | None = None
    """The request, if that is what was asked for."""
    failure: str | None = None
    """Why the model could not be asked about some columns."""
    written: Path | None = None

    @property
    def bins(self) -> dict[str, str]:
        """Each feature's bin, by its name."""
        return {name: spec.bin for name, spec in self.columns.items()}

    def exit_code(self) -> int:
        """What the command exits with: 3 if the model could not be asked about some columns, or 0."""
        return 3 if self.failure else 0

    def to_dict(self) -> dict[str, Any]:
        """What `--format json` prints."""
        return {
            "format": 1,
            "question": self.study.question,
            "target": self.study.examples.model_dump(include={"target"}, mode="json")["target"],
            "columns": {
                name: {"bin": spec.bin, "why": spec.why, "by": spec.by}
                for name, spec in self.columns.items()
            },
            "notes": [in_words(note) for note in self.notes],
            "prompt": self.prompt,
            "failure": self.failure,
            "written": self.written and str(self.written),
        }

    def to_text(self, width: int = 100) -> str:
        """What the command prints."""
        if self.prompt:
            return self.prompt
        page = Page(width)
        lines = page.wrap(self._headline())
        for word, heading in _HEADINGS.items():
            own = {name: spec for name, spec in self.columns.items() if spec.bin == word}
            entries = [_entry(name, spec) for name, spec in own.items() if not _is_bare(spec)]
            # Each is named, however many there are, since each is somebody's next question.
            if bare := [in_words(Name(name)) for name, spec in own.items() if _is_bare(spec)]:
                entries.append(Text("With nothing to go by: {names}", names=", ".join(bare)))
            lines += page.section(heading, entries)
        lines += page.section("Notes", self.notes)
        return "\n".join([*lines, "", *page.wrap(self._next_step())])

    def __repr__(self) -> str:
        return self.to_text()

    def _headline(self) -> Text:
        bins = list(self.bins.values())
        counts = tuple(f"{bins.count(word):,} {word}" for word in _HEADINGS if word in bins)
        return Text("Sorted {n:feature}: {counts}.", n=len(bins), counts=counts)

    def _next_step(self) -> Text:
        if not self.written:
            return Text(
                "What a model or a guess proposes is no proof. To keep it, add -o study.toml."
            )
        says = (
            "Wrote {file}. Check each entry that has `by`, and remove that key to confirm it. Until "
            "then it is at most a suspect in knowable audit."
        )
        return Text(says, file=str(self.written))


def _is_bare(spec: ColumnSpec) -> bool:
    return spec.is_open and not spec.by


def _entry(name: str, spec: ColumnSpec) -> Text:
    says = "{name}, by {who}" + (": {why}" if spec.why else ".")
    return Text(says, name=Name(name), who=_BY[spec.by], why=spec.why)
