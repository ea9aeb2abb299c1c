"""What ICD codes mean, as far as a feature's name may say it: `hx_chf` points to 428 and I50."""

import re
import tomllib
from functools import cache
from importlib.resources import files

_SPEAKS_OF_DIAGNOSES = re.compile(r"icd|diag|dx", re.IGNORECASE)
_CODE_AT_THE_END = re.compile(r"(?:^|[^\w.])([A-Z]?\d[\dA-Z.]*)$")


def meaning_of(label: str, column: str) -> str:
    """Words for the conditions that a code belongs to, or for those of every code with this prefix."""
    if not _SPEAKS_OF_DIAGNOSES.search(f"{column} {label}") or "PROC" in label:
        return ""
    if not (found := _CODE_AT_THE_END.search(label)):
        return ""
    code = found[1].replace(".", "")
    return " ".join(words for words, starts in _conditions().items() if code.startswith(starts))


@cache
def _conditions() -> dict[str, tuple[str, ...]]:
    listed = tomllib.loads(files(__package__).joinpath("diagnoses.toml").read_text("utf-8"))
    return {words: tuple(starts.split()) for words, starts in listed.items()}
