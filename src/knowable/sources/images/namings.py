"""How people and public collections write a subject, a visit or a site in a path."""

import re
from dataclasses import dataclass

from knowable.tables.words import word_set


@dataclass(frozen=True)
class Naming:
    called: str
    """Completes "from ...". It is shown in reports, and so holds nothing of the user's."""
    pattern: re.Pattern[str]
    """With a group `subject`, and perhaps `site` and `visit`."""


def _naming(called: str, pattern: str) -> Naming:
    return Naming(called, re.compile(rf"(?i)(?<![a-z0-9])(?:{pattern})"))


POSITION_WORDS = word_set(
    "axial ax coronal cor sagittal sag slice slices slc sl z x y frame fr echo time t vol view "
    "channel ch rep run aug augmented rot rotated rotation angle copy crop patch tile row col "
    "layer section"
)
"""A number after one of these says where in a subject an image lies, or which version it is."""

_SUBJECT_WORDS = (
    "patient|paciente|pat|pt|pid|mrn|subject|subj|sub|sbj|person|participant|volunteer|donor|case"
    "|control|ctrl"
)
_NO_POSITION = rf"(?!(?:{'|'.join(sorted(POSITION_WORDS))}|img|image|scan)[ _-]?\d)"
# Letters need a separator before them, or `patch1` would be patient `ch1`.
_NUMBER = (
    r"[ _=#-]?[0-9a-f]{8,}(?![a-z0-9])"
    rf"|[ _=#-]?\d+|[ _=#-]{_NO_POSITION}[a-z]{{1,4}}[_-]?\d+|[ _=#-]?(?-i:[A-Z])(?![a-z0-9])"
)

NAMINGS = (
    _naming("BIDS names", r"(?P<subject>(?-i:sub)-[a-z0-9]+?)(?=[-_/ .]|$|slice\d)"),
    _naming("OASIS names", r"(?P<subject>OAS\d_?\d{4,5})(?:_(?P<visit>MR\d|MR_d\d+))?"),
    _naming("ADNI names", r"(?P<subject>(?P<site>\d{3})_S_\d{4,5})"),
    _naming("BraTS names", r"(?P<subject>BraTS1\d_(?P<site>[a-z0-9]+)_[a-z0-9]+)_(?P<visit>\d)"),
    _naming(
        "BraTS names", r"(?P<subject>BraTS\d*[_-](?:[a-z]+[_-])?\d+)(?:-(?P<visit>\d{3})(?!\d))?"
    ),
    _naming("LIDC names", r"(?P<subject>LIDC[_-]IDRI[_-]\d+)"),
    _naming("TCGA names", r"(?P<subject>TCGA[_-](?P<site>[a-z0-9]{2})[_-][a-z0-9]{4})"),
    _naming("IXI names", r"(?P<subject>IXI\d{3})-(?P<site>[a-z]+)"),
    # A last letter tells apart the slides of one patient.
    _naming("BreakHis names", r"SOB_[BM]_[a-z]+[_-](?P<subject>\d\d-\d+)"),
    _naming("MIMIC-CXR names", r"(?P<subject>p\d{8})/(?P<visit>s\d{8})"),
    _naming("Kermany's OCT names", r"(?-i:CNV|DME|DRUSEN|NORMAL)-(?P<subject>\d+)-\d+$"),
    _naming(
        "a word for a subject in the paths",
        rf"(?P<subject>(?:{_SUBJECT_WORDS})(?:[ _-]?(?:id|no|nr))?(?:{_NUMBER}))",
    ),
)
EXPORTED_SERIES = _naming("Kermany's X-ray names", r"(?P<subject>(?:NORMAL2-)?IM-\d{4})-\d{4}")
"""A viewer's names for exported images. They name a patient only where no folder or header does."""

DATE = r"(?:19|20)\d\d[-_]?[01]\d[-_]?[0-3]\d"
_VISIT = re.compile(
    r"(?i)(?<![a-z0-9])(?:ses-[a-z0-9]+|(?:visit|session|study|exam|timepoint|tp|week|month)[ _-]?\d+"
    rf"|baseline|follow[ _-]?up\d*|(?:{DATE}|\d\d-\d\d-(?:19|20)\d\d)(?!\d))"
)
_SITE = re.compile(
    r"(?i)(?<![a-z0-9])(?:site|cent(?:er|re)|hospital|hosp|institution|clinic)"
    r"(?:[ _-][a-z0-9]+|\d+|[a-z](?![a-z]))"
)


def named_subject(path: str) -> tuple[Naming, re.Match[str]] | None:
    for naming in NAMINGS:
        if (match := naming.pattern.search(path)) and not _names_its_class(match):
            return naming, match
    return None


def _names_its_class(match: re.Match[str]) -> bool:
    """As `person/person_1` does, beside `car/car_1`."""
    word = match["subject"].rstrip("0123456789_- ").lower()
    return bool(word) and word in match.string.lower().split("/")[:-1]


def named_visit(path: str) -> str | None:
    match = _VISIT.search(path)
    return match[0] if match else None


def named_site(path: str) -> str | None:
    match = _SITE.search(path)
    return match[0] if match else None
