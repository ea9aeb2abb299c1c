"""Reads `vocabulary.toml`, and matches its words against columns' names."""

import re
import tomllib
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from importlib.resources import files

from knowable.tables.words import tokens


class Strength(IntEnum):
    """How seldom an honest column has such a word in its name."""

    WEAK = 1
    MODERATE = 2
    STRONG = 3
    TELLING = 4


class Words:
    """Words and phrases. `name in words` says whether a column's name has one of them."""

    def __init__(self, entries: str) -> None:
        self.entries = [" ".join(entry.split()) for entry in entries.split(",") if entry.strip()]

    def __contains__(self, name: str) -> bool:
        return bool(self.entries and self._pattern.search(" ".join(tokens(name))))

    def besides(self, name: str) -> list[str]:
        """The words of `name` that are none of these."""
        return self._pattern.sub(" ", " ".join(tokens(name))).split()

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        wildcards = str.maketrans({"*": r"\w*", "?": r"\w", " ": " ?"})
        # The longest come first, so that a phrase is taken whole.
        entries = sorted(self.entries, key=len, reverse=True)
        return re.compile(rf"\b(?:{'|'.join(entry.translate(wildcards) for entry in entries)})\b")


@dataclass(frozen=True)
class Meaning:
    suggests: str
    strength: Strength
    words: Words
    unless_target: Words
    says_late: bool


_FILE = tomllib.loads(files(__package__).joinpath("vocabulary.toml").read_text(encoding="utf-8"))
WORDS = {kind: Words(entries) for kind, entries in _FILE["words"].items()}
MEANINGS = [
    Meaning(
        entry["suggests"],
        Strength[entry["strength"].upper()],
        Words(entry["words"]),
        Words(entry.get("unless_target", "")),
        entry.get("says_late", True),
    )
    for entry in _FILE["hint"]
]
OCCASIONS = {entry["name"]: Words(entry["words"]) for entry in _FILE["occasion"]}
ILLNESS = OCCASIONS["the course of an illness"]
