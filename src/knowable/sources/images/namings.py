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
    is_sure: bool = True
    """False where what it names may be one visit or one specimen of a subject."""


def _naming(called: str, pattern: str, *, is_sure: bool = True) -> Naming:
    return Naming(called, re.compile(rf"(?i)(?<![a-z0-9])(?:{pattern})"), is_sure)


POSITION_WORDS = word_set(
    "axial ax coronal cor sagittal sag slice slices slc sl z x y frame fr echo time t vol view "
    "channel ch rep run aug augmented rot rotated rotation angle copy crop patch tile row col "
    "layer section batch"
)
"""A number after one of these says where in a subject an image lies, or which version it is."""

_PERSON_WORDS = "patient|paciente|pid|mrn|subject|subj|sbj|person|participant|volunteer|donor"
# A `case` may be one examination, and `pt` a part.
_LOOSER_WORDS = "pat|pt|sub|case|control|ctrl"
SUBJECT_WORDS = frozenset(f"{_PERSON_WORDS}|{_LOOSER_WORDS}".split("|"))
_SHORT_FOR = {"pat": "patient", "pt": "patient", "ctrl": "control"} | dict.fromkeys(
    ("sub", "subj", "sbj"), "subject"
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
    *(
        _naming(
            "a word for a subject in the paths",
            rf"(?P<subject>(?:{words})(?:[ _-]?(?:id|no|nr))?(?:{_NUMBER}))",
            is_sure=words == _PERSON_WORDS,
        )
        for words in (_PERSON_WORDS, _LOOSER_WORDS)
    ),
)
EXPORTED_SERIES = _naming("Kermany's X-ray names", r"(?P<subject>(?:NORMAL2-)?IM-\d{4})-\d{4}")
"""A viewer's names for exported images. They name a patient only where no folder or header does."""

DATE = r"(?:19|20)\d\d[-_]?(?:0[1-9]|1[0-2])[-_]?(?:0[1-9]|[12]\d|3[01])"
_VISIT = re.compile(
    r"(?i)(?<![a-z0-9])(?:ses-[a-z0-9]+|(?:visit|session|study|exam|timepoint|tp|week|month)[ _-]?\d+"
    rf"|baseline|follow[ _-]?up\d*|(?:{DATE}|\d\d-\d\d-(?:19|20)\d\d)(?!\d))"
)
# What tells apart the visits, the eyes or the limbs of one subject, where it is a part of a name.
_OCCASION = re.compile(
    rf"(?i)(?<![a-z0-9])(?:{DATE}|\d\d-\d\d-(?:19|20)\d\d|bl|baseline|follow[ _-]?up\d*|fu\d*"
    r"|(?:visit|ses|session|timepoint|tp|day|week|month|year)[ _-]?\d+|[mv]\d{1,2}"
    r"|pre|post|preop|postop|before|after|left|right|od|os|l|r)(?![a-z0-9])"
    r"|(?<![a-z0-9])[lr](?=\d)|(?<=\d)(?:od|os|l|r)(?![a-z0-9])"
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


def plain_spelling(subject: str) -> str:
    """The same for `Patient_5`, `patient005` and `pt5`."""
    parts = re.findall(r"[^\W\d_]+|\d+", subject.lower())
    word = re.sub(r"(?<=..)(?:id|no|nr)$", "", parts[0])
    if word not in SUBJECT_WORDS:
        return re.sub(r"(?<=\D)[\W_]|[\W_](?=\D)", "", subject.lower())
    rest = [part.lstrip("0") or "0" for part in parts[1:] if part not in ("id", "no", "nr")]
    return " ".join([_SHORT_FOR.get(word, word), *rest])


def without_occasion(name: str) -> str:
    """`700003` for `700003_20200411`, `700003_m12` or `700003_OD`."""
    return re.sub(r"([ _.-])[ _.-]+", r"\1", _OCCASION.sub("", name)).strip(" _.-") or name


def named_visit(path: str) -> str | None:
    match = _VISIT.search(path)
    return match[0] if match else None


def named_site(path: str) -> str | None:
    match = _SITE.search(path)
    return match[0] if match else None
