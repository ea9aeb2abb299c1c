"""The part of a column's name that may be a concept's name, as in `hx_peptic_ulcer_365d`."""

import re
from typing import NamedTuple

from knowable.tables.hierarchy import name_key
from knowable.tables.words import word_set

# These say how a concept's records were summarised. Any other word may change what the column is
# about, as in `family_history_of_asthma` and `asthma_inhaler`.
_HOW_SUMMARISED = word_set(
    "n num number nr count counts cnt total sum any ever has had have is was flag flg ind indicator "
    "bin binary yn present hx history hist prior previous prev past pre recent baseline current "
    "active dx diag diagnosis diagnoses diagnosed rx px cond condition conditions comorbid comorbidity "
    "drug drugs med meds proc procedure procedures lab labs meas measurement obs observation "
    "occurrence exposure era group concept code codes record records event events episode episodes "
    "feat feature cov covariate f x value val mean avg median min max sd std first last latest "
    "since time d day days h hr hrs hour hours w wk week weeks m mo month months y yr yrs year years "
    "of in on at to the within before during through relative index all short medium long term"
)
_WORD = re.compile(r"[0-9]+|[^\W\d_]+")
_CAPITAL = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
# FeatureExtraction's covariate names put these words between the window and the concept's name.
_COVARIATE_NAME = re.compile(r"(?i)relative[ ._]to[ ._]index[:._]")
# Shorter names are mostly abbreviations, of which a vocabulary holds nearly every one.
_FEWEST_LETTERS = 4


class Naming(NamedTuple):
    key: str
    """As `name_key` gives it."""
    is_whole: bool
    """Whether the column's name says nothing else."""


def namings(name: str) -> list[Naming]:
    """What is left of the name without some of the summarising words at its ends, the longest first."""
    name = _COVARIATE_NAME.split(name)[-1]
    words = [word.lower() for word in _WORD.findall(_CAPITAL.sub(" ", name))]
    telling = [
        at for at, word in enumerate(words) if not (word in _HOW_SUMMARISED or word.isdigit())
    ]
    if not telling:
        return []
    spans = [
        words[start:stop]
        for start in range(telling[0] + 1)
        for stop in range(telling[-1] + 1, len(words) + 1)
    ]
    found = [Naming(name_key("".join(span)), span == words) for span in spans]
    found.sort(key=lambda naming: -len(naming.key))
    return [naming for naming in found if len(naming.key) >= _FEWEST_LETTERS]
