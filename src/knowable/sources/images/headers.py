"""What DICOM headers say of the patient, once anonymisers have been at them."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence

from knowable.sources.images.decoding import Header
from knowable.sources.images.layout import Names
from knowable.tables.words import word_set

# DICOM objects that describe images and are none: contours, plans, reports and so on.
_NO_IMAGE = word_set("DOC ECG KO PR REG RTDOSE RTPLAN RTRECORD RTSTRUCT SEG SR")
_PLACEHOLDER = re.compile(
    r"(?i)[\W_0]*(?:anon[a-z]*|unknown|none|null|n/?a|removed|redacted|de-?identified|x+|patient|id)?"
    r"[\W_0]*"
)
# A value on over half of the images is a placeholder, if it has this many studies or patients under it.
_FEWEST_UNDER_A_PLACEHOLDER = 5
# So is one with that many subjects under it, if they are this share of all. Nobody has so many visits.
_SHARE_UNDER_A_PLACEHOLDER = 0.2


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


def patients(headers: Sequence[Header], in_paths: Names) -> tuple[Names, str]:
    """Each image's patient, and the tag that names them. `in_paths` are the subjects that paths name."""
    identifiers = _identifying(headers, "PatientID", in_paths)
    if any(identifiers):
        return _by_issuer(headers, identifiers), "PatientID"
    names = _identifying(headers, "PatientName", in_paths)
    return names, "PatientName" if any(names) else ""


def people(headers: Sequence[Header], patients: Names, in_paths: Names) -> tuple[Names, Names]:
    """Who each image shows by `PatientName`, and the bare names, which strangers may share.

    A name ties identifiers together only with a birth date, or where an identifier is missing.
    """
    written = _without_shared(_identifying(headers, "PatientName", in_paths), patients)
    names = [name and " ".join(re.findall(r"[^\W_]+", name.casefold())) for name in written]
    births = values(headers, "PatientBirthDate")
    born, identified = _under_each(names, births), _under_each(names, patients)
    sure: Names = []
    bare: Names = []
    for name, birth in zip(names, births, strict=True):
        are_several = len(born[name] - {None}) > 1
        bare.append(None if are_several else name)
        if name and None in identified[name] and not are_several:
            sure.append(name)
        else:
            sure.append(f"{name} {birth}" if name and birth else None)
    return sure, bare


def _identifying(headers: Sequence[Header], tag: str, in_paths: Names) -> Names:
    found = _without_constant(values(headers, tag), values(headers, "StudyInstanceUID"))
    return _without_shared(found, in_paths)


def _without_shared(found: Names, subjects: Names) -> Names:
    """Without the values that a good part of the `subjects` have, as a batch's placeholder is."""
    most = max(_FEWEST_UNDER_A_PLACEHOLDER, _SHARE_UNDER_A_PLACEHOLDER * len({*subjects}))
    shared = {value for value, own in _under_each(found, subjects).items() if len(own) >= most}
    return [None if value in shared else value for value in found]


def _by_issuer(headers: Sequence[Header], identifiers: Names) -> Names:
    """Two hospitals may give one number to two people. Their names or birth dates then differ too."""

    def differ(*tags: str) -> tuple[Names, set[str]]:
        """The first of these tags that varies, and the identifiers under which it does."""
        for tag in tags:
            found = values(headers, tag)
            under = _under_each(identifiers, found).items()
            if varied := {one for one, own in under if one and len(own) > 1 and None not in own}:
                return found, varied
        return [None] * len(headers), set()

    issuers, of_several = differ("IssuerOfPatientID", "InstitutionName")
    of_several &= differ("PatientBirthDate", "PatientName")[1]
    return [
        f"{issuer}:{identifier}" if identifier in of_several else identifier
        for identifier, issuer in zip(identifiers, issuers, strict=True)
    ]


def _under_each(found: Names, others: Names) -> dict[str | None, set[str | None]]:
    under: dict[str | None, set[str | None]] = defaultdict(set)
    for value, other in zip(found, others, strict=True):
        under[value].add(other)
    return under


def acquisitions(headers: Sequence[Header], subjects: Names) -> list[Names]:
    """Each image's study and series. Images that share either are of one patient."""
    tags = ("StudyInstanceUID", "SeriesInstanceUID")
    return [_without_constant(values(headers, tag), subjects) for tag in tags]


def _without_constant(found: Names, under: Names) -> Names:
    """Without a value that a tool wrote into all files, or into most."""
    counts = Counter(filter(None, found))
    if len(counts) < 2:
        return [None] * len(found)
    covered = _under_each(found, under)
    commonest, count = counts.most_common(1)[0]
    if 2 * count > counts.total() and len(covered[commonest]) >= _FEWEST_UNDER_A_PLACEHOLDER:
        return [None if value == commonest else value for value in found]
    return found
