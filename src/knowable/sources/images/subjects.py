"""Works out each image's class, subject, visit and site from its path and its header."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from knowable.findings import Text
from knowable.sources.images import headers as dicom
from knowable.sources.images.decoding import Header
from knowable.sources.images.kinds import Kinds, as_kinds
from knowable.sources.images.layout import Folders, Names, read_layout, view_of
from knowable.sources.images.namings import (
    EXPORTED_SERIES,
    named_site,
    named_subject,
    named_visit,
    plain_spelling,
    without_occasion,
)
from knowable.sources.images.readings import numbered
from knowable.sources.images.restarts import restarted
from knowable.sources.images.stems import subjects_in_stems
from knowable.stats.graphs import join
from knowable.tables.images import Images, OtherReading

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
    readings: list[OtherReading] = field(default_factory=list)
    are_guessed: bool = False
    may_be_classes: bool = False
    may_have_sides: bool = False

    def fill(self, subjects: Names, ground: str) -> None:
        """Give these subjects to the images that have none yet."""
        filled = _either(self.subjects, subjects)
        if filled != self.subjects:
            self.subjects = filled
            self.grounds.append(ground)
            self.are_guessed = True


def find_roles(
    folders: Sequence[Folders],
    stems: Sequence[str],
    sides: Names,
    headers: Sequence[Header],
    images: Images,
) -> Roles:
    paths = ["/".join((*above, stem)) for above, stem in zip(folders, stems, strict=True)]
    roles = _from_namings(paths)
    in_paths, is_named = roles.subjects, any(roles.subjects)
    patients, tag = dicom.patients(headers, in_paths)
    layout = read_layout(folders, sides, _either(patients, roles.subjects))
    roles.classes, roles.may_have_sides = layout.classes, layout.may_have_sides
    # A header, where there is one, knows better than a guess from the path.
    roles.fill(_unless(patients, _across_visits(layout.subject_folders)), "a folder for each")
    studies = dicom.acquisitions(headers, _either(patients, roles.subjects))[0]
    in_headers = _either(patients, studies)
    roles.fill(_unless(in_headers, _exported_series(stems)), EXPORTED_SERIES.called)
    known = _either(roles.subjects, patients)
    # With only a study to go by, a name may still show that two studies are of one patient.
    guessed = _across_visits(_from_stems(folders, stems, sides, roles.classes, known))
    roles.fill(guessed, "the start of the files' names")
    if not (is_named or any(in_headers)):
        _tell_from_kinds(roles, as_kinds(roles.subjects, roles.classes, sides, stems, images))
    _part_namesakes(roles, sides, stems, images, _either(guessed, patients))
    if any(headers):
        _add_headers(roles, headers, patients, tag, in_paths)
    if not any(roles.subjects):
        # The day on which a photograph was taken is nobody's visit.
        roles.visits = [None if visit and visit[0].isdigit() else visit for visit in roles.visits]
    return roles


def _across_visits(names: Names) -> Names:
    """Without dates, visits and eyes, unless so little is left that those were the subjects."""
    bare = {name: without_occasion(name) for name in {*names} if name}
    if len({*bare.values()}) ** 2 < len(bare):
        bare = {name: name for name in bare}
    # `0017` on one side is `17` on the other.
    firsts: dict[str, str] = {}
    for name in sorted(bare):
        bare[name] = firsts.setdefault(re.sub(r"(?<!\d)0+(?=\d)", "", bare[name]), bare[name])
    return [name and bare[name] for name in names]


def _tell_from_kinds(roles: Roles, kinds: Kinds) -> None:
    roles.may_be_classes = kinds is Kinds.PERHAPS
    if kinds is not Kinds.SURELY:
        return
    says = (
        "{n} names were taken for kinds of picture and not for subjects, since nearly all are on "
        "every side and their pictures are not alike. If they are subjects, give --entity path with "
        "an --entity-pattern."
    )
    roles.notes.append(Text(says, n=len({*roles.subjects} - {None})))
    if not any(roles.classes):
        roles.classes = roles.subjects
    roles.subjects, roles.grounds = [None] * len(roles.subjects), []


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
        spellings.setdefault(plain_spelling(name), name) if (name := group.get("subject")) else None
        for group in groups
    ]
    visits = _either([group.get("visit") for group in groups], list(map(named_visit, paths)))
    sites = _either(list(map(named_site, paths)), [group.get("site") for group in groups])
    if 2 * sum(map(bool, sites)) < len(paths):
        sites = nobody
    grounds = list(dict.fromkeys(named[0].called for named in found if named))
    are_guessed = any(named and not named[0].is_sure for named in found)
    return Roles(nobody, subjects, visits, sites, grounds, are_guessed=are_guessed)


def _exported_series(stems: Sequence[str]) -> Names:
    matches = map(EXPORTED_SERIES.pattern.match, stems)
    return [match["subject"] if match else None for match in matches]


def _from_stems(
    folders: Sequence[Folders], stems: Sequence[str], sides: Names, classes: Names, known: Names
) -> Names:
    guessed: Names = [None] * len(stems)
    if rows := [row for row, subject in enumerate(known) if not subject]:
        found = subjects_in_stems(
            [stems[row] for row in rows],
            [sides[row] for row in rows],
            [classes[row] for row in rows],
            [view_of(folders[row]) for row in rows],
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


def _add_headers(
    roles: Roles, headers: Sequence[Header], patients: Names, tag: str, in_paths: Names
) -> None:
    """Images are of one subject if their paths, their patient, their study or their series say so."""
    people, bare_names = dicom.people(headers, patients, in_paths)
    names = _either(_either(patients, roles.subjects), people)
    studies, series = dicom.acquisitions(headers, names)
    ties = [patients, roles.subjects, people, studies, series]
    together = join(len(headers), list(map(numbered, ties))).tolist()
    if any(bare_names):
        shared = "a DICOM PatientName"
        roles.readings.append(OtherReading(numbered(bare_names), shared, is_likely=True))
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
            "{n:identifier} {n:shares|share} a DICOM study, a series, a name or a path's subject with "
            "another, and {n:was|were} taken for the same subject."
        )
        roles.notes.append(Text(says, n=merged))
    named = {number for number, name in zip(together, names, strict=True) if name}
    if nameless := sum(number in called and number not in named for number in together):
        roles.are_guessed = True
        roles.grounds.append("the DICOM study or series")
        says = (
            "For {n:image} no header or path names the patient, so each study stands for a subject. "
            "Two studies of one patient were not compared."
        )
        roles.notes.append(Text(says, n=nameless))
    roles.visits = _either(studies, roles.visits)
    sites = _either(roles.sites, dicom.values(headers, "InstitutionName"))
    # A damaged file has no header, but its subject's other files say where it was taken.
    site_of = {one: site for one, site in zip(roles.subjects, sites, strict=True) if one and site}
    roles.sites = _either(sites, [site_of.get(subject or "") for subject in roles.subjects])
