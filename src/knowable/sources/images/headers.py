"""What DICOM headers say of the patient, once anonymisers have been at them."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence

from knowable.sources.images.decoding import Header
from knowable.sources.images.layout import Names

# DICOM objects that describe images and are none: contours, plans, reports and so on.
_NO_IMAGE = {
    "DOC",
    "ECG",
    "KO",
    "PR",
    "REG",
    "RTDOSE",
    "RTPLAN",
    "RTRECORD",
    "RTSTRUCT",
    "SEG",
    "SR",
}
_PLACEHOLDER = re.compile(
    r"(?i)[\W_0]*(?:anon[a-z]*|unknown|none|null|n/?a|removed|redacted|de-?identified|x+|patient|id)?"
    r"[\W_0]*"
)
# A value on over half of the images is a placeholder, if it has this many studies or patients under it.
_FEWEST_UNDER_A_PLACEHOLDER = 5


def is_no_image(header: Header) -> bool:
    return header.get("Modality") in _NO_IMAGE


def values(headers: Sequence[Header], tag: str) -> Names:
    """A tag's value for each image, or None where it is empty or a word such as `Anonymous`."""
    written = [header.get(tag, "") for header in headers]
    real = {value for value in {*written} if not _PLACEHOLDER.fullmatch(value)}
    # Among numbered patients, `P0` or `000` is just the first.
    shapes = {re.sub(r"\d+", "#", value) for value in real}
    real |= {value for value in {*written} if value and re.sub(r"\d+", "#", value) in shapes}
    return [value if value in real else None for value in written]


def patients(headers: Sequence[Header]) -> tuple[Names, str]:
    """Each image's patient, and the tag that names them."""
    studies = values(headers, "StudyInstanceUID")
    for tag in ("PatientID", "PatientName"):
        if any(found := _without_constant(values(headers, tag), studies)):
            return found, tag
    return [None] * len(headers), ""


def acquisitions(headers: Sequence[Header], subjects: Names) -> list[Names]:
    """Each image's study and series. Images that share either are of one patient."""
    tags = ("StudyInstanceUID", "SeriesInstanceUID")
    return [_without_constant(values(headers, tag), subjects) for tag in tags]


def _without_constant(found: Names, under: Names) -> Names:
    """Without a value that a tool wrote into all files, or into most."""
    counts = Counter(filter(None, found))
    if len(counts) < 2:
        return [None] * len(found)
    covered: dict[str | None, set[str | None]] = defaultdict(set)
    for value, other in zip(found, under, strict=True):
        covered[value].add(other)
    commonest, count = counts.most_common(1)[0]
    if 2 * count > counts.total() and len(covered[commonest]) >= _FEWEST_UNDER_A_PLACEHOLDER:
        return [None if value == commonest else value for value in found]
    return found
