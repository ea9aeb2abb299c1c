"""Works out each image's class, subject, visit and site from its path and its header."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from knowable.findings import Text
from knowable.sources.images import headers as dicom
from knowable.sources.images.decoding import Header
from knowable.sources.images.layout import Folders, Names, read_layout
from knowable.sources.images.namings import EXPORTED_SERIES, named_site, named_subject, named_visit
from knowable.sources.images.restarts import restarted
from knowable.sources.images.stems import subjects_in_stems
from knowable.stats.graphs import join
from knowable.stats.variables import Ints
from knowable.tables.images import Images

# A naming that fits fewer of the images than this fits them by accident.
_LEAST_NAMED = 0.05


@dataclass
class Roles:
    """A value of each role for each image."""

    classes: Names
    subjects: Names
    visits: Names
    sites: Names
    grounds: list[str] = field(default_factory=list)
    """What the subjects were taken from."""
    notes: list[Text] = field(default_factory=list)
    namesakes: Ints | None = None

    def fill(self, subjects: Names, ground: str) -> None:
        """Give these subjects to the images that have none yet."""
        filled = _either(self.subjects, subjects)
        if filled != self.subjects:
            self.subjects = filled
            self.grounds.append(ground)


def find_roles(
    folders: Sequence[Folders],
    stems: Sequence[str],
    sides: Names,
    headers: Sequence[Header],
    images: Images,
) -> Roles:
    paths = ["/".join((*above, stem)) for above, stem in zip(folders, stems, strict=True)]
    roles = _from_namings(paths)
    patients, tag = dicom.patients(headers)
    layout = read_layout(folders, sides, _either(patients, roles.subjects))
    roles.classes = layout.classes
    # A header, where there is one, knows better than a guess from the path.
    roles.fill(_unless(patients, layout.subject_folders), "a folder for each")
    studies = dicom.acquisitions(headers, _either(patients, roles.subjects))[0]
    in_headers = _either(patients, studies)
    roles.fill(_unless(in_headers, _exported_series(stems)), EXPORTED_SERIES.called)
    known = _either(roles.subjects, patients)
    # With only a study to go by, a name may still show that two studies are of one patient.
    guessed = _from_stems(stems, sides, roles.classes, known)
    roles.fill(guessed, "the start of the files' names")
    _part_namesakes(roles, sides, stems, images, _either(guessed, patients))
    if any(headers):
        _add_headers(roles, headers, patients, tag)
    return roles


def _either(first: Names, second: Names) -> Names:
    return [one or other for one, other in zip(first, second, strict=True)]


def _unless(known: Names, guesses: Names) -> Names:
    return [None if one else guess for one, guess in zip(known, guesses, strict=True)]


def _from_namings(paths: Sequence[str]) -> Roles:
    nobody: Names = [None] * len(paths)
    found = list(map(named_subject, paths))
    if sum(map(bool, found)) < _LEAST_NAMED * len(paths):
        found = [None] * len(paths)
    groups = [named[1].groupdict() if named else {} for named in found]
    # `Patient_01` and `patient01` are one, under the first of their spellings.
    spellings: dict[str, str] = {}
    subjects = [
        spellings.setdefault(re.sub(r"(?<=\D)[\W_]|[\W_](?=\D)", "", name.lower()), name)
        if (name := group.get("subject"))
        else None
        for group in groups
    ]
    visits = _either([group.get("visit") for group in groups], list(map(named_visit, paths)))
    sites = _either(list(map(named_site, paths)), [group.get("site") for group in groups])
    if 2 * sum(map(bool, sites)) < len(paths):
        sites = nobody
    grounds = list(dict.fromkeys(named[0].called for named in found if named))
    return Roles(nobody, subjects, visits, sites, grounds)


def _exported_series(stems: Sequence[str]) -> Names:
    matches = map(EXPORTED_SERIES.pattern.match, stems)
    return [match["subject"] if match else None for match in matches]


def _from_stems(stems: Sequence[str], sides: Names, classes: Names, known: Names) -> Names:
    guessed: Names = [None] * len(stems)
    if rows := [row for row, subject in enumerate(known) if not subject]:
        found = subjects_in_stems(
            [stems[row] for row in rows],
            [sides[row] for row in rows],
            [classes[row] for row in rows],
        )
        for row, subject in zip(rows, found, strict=True):
            guessed[row] = subject
    return guessed


def _part_namesakes(
    roles: Roles, sides: Names, stems: Sequence[str], images: Images, doubtful: Names
) -> None:
    """`patient1` on two sides is left as one person, since to part them could hide the leak.

    The sides count only for `doubtful` images, whose name is a guess or has a header beside it.
    """
    as_named = roles.subjects
    own_sides = [side if doubt else None for side, doubt in zip(sides, doubtful, strict=True)]
    for word, scopes in (("class", roles.classes), ("side", own_sides)):
        if names := restarted(roles.subjects, scopes, stems, images, by_side=word == "side"):
            roles.subjects = [
                f"{scope}/{subject}" if scope and subject in names else subject
                for subject, scope in zip(roles.subjects, scopes, strict=True)
            ]
            says = (
                "The subjects' numbers start again in each {word}, so one number in two was taken "
                "for two subjects. If it is one, declare it with --entity path --entity-pattern."
            )
            roles.notes.append(Text(says, word=word))
            roles.namesakes = _numbered(as_named)


def _add_headers(roles: Roles, headers: Sequence[Header], patients: Names, tag: str) -> None:
    """Images are of one subject if their paths, their patient, their study or their series say so."""
    names = _either(patients, roles.subjects)
    studies, series = dicom.acquisitions(headers, names)
    ties = [patients, roles.subjects, studies, series]
    together = join(len(headers), list(map(_numbered, ties))).tolist()
    called: dict[int, str] = {}
    for tie in ties:
        for number, name in zip(together, tie, strict=True):
            if name:
                called.setdefault(number, name)
    roles.subjects = [called.get(number) for number in together]
    if tag:
        roles.grounds.insert(0, f"the DICOM {tag}")
    if merged := len({*names} - {None, *roles.subjects}):
        says = (
            "{n:identifier} {n:shares|share} a DICOM study, a series or a path's subject with "
            "another, and {n:was|were} taken for the same subject."
        )
        roles.notes.append(Text(says, n=merged))
    if nameless := sum(map(bool, _unless(names, roles.subjects))):
        roles.grounds.append("the DICOM study or series")
        says = (
            "For {n:image} no header or path names the patient, so each study stands for a subject. "
            "Two studies of one patient were not compared."
        )
        roles.notes.append(Text(says, n=nameless))
    roles.visits = _either(studies, roles.visits)
    roles.sites = _either(roles.sites, dicom.values(headers, "InstitutionName"))


def _numbered(names: Names) -> Ints:
    """The first row with each row's name. A row with none stands alone."""
    firsts: dict[str, int] = {}
    return np.array(
        [firsts.setdefault(name, row) if name else row for row, name in enumerate(names)]
    )
