"""What the folders above the images stand for: a class, a subject, or nothing."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from knowable.sources.images.namings import named_site, named_subject, named_visit
from knowable.tables.words import tokens, word_set

Folders = tuple[str, ...]
Names = list[str | None]

# Folders that only hold images, or that sort them by how they were taken.
_CONTAINERS = word_set(
    "all data dataset db files folder image images img imgs input inputs original originals aug "
    "augmented raw rawdata sourcedata derivatives processed preprocessed resized cropped slices "
    "scans volumes frames patches tiles series png jpg jpeg tif tiff npy nii nifti dicom dcm "
    "unlabeled unlabelled anat func dwi fmap perf mri mr ct cxr xray t tw w ce gd flair adc "
    "axial coronal sagittal frontal lateral ap pa cc mlo oblique x"
)
_PLANES = word_set(
    "axial coronal sagittal frontal lateral ap pa cc mlo t1 t2 t1w t2w flair adc dwi"
)
_CLASS_WORDS = word_set("category class cls digit grade group label level score stage type")
# Below a subject's folder these are views of it, though elsewhere they may be classes.
_VIEWS = word_set("left right l r od os pre post before after pet us")
# Up to this many numbered folders may be grades or digits.
_MOST_NUMBERED_CLASSES = 20
# Fewer folders than this are too few to tell subjects from kinds by their names.
_FEWEST_SUBJECTS = 4
# Inside a class, folders with names and no numbers are kinds of it, unless there are this many.
_FEWEST_NAMED_SUBJECTS = 10
# Identifiers are written in one way, or in one for each cohort or hospital.
_MOST_SHAPES = 6
# A split has few sides. More folders than this, each with every class, are collections.
_MOST_SIDES = 4
_PART_WORDS = word_set("set subset part partition split cohort phase")


@dataclass(frozen=True)
class Layout:
    classes: Names
    subject_folders: Names
    """For each image, the folder that holds one subject's images, if it is not named as such."""
    may_have_sides: bool
    """Whether a few folders divide the images as a split would, under names that are no side's."""


def read_layout(folders: Sequence[Folders], sides: Names, subjects: Names) -> Layout:
    """`subjects` are those that names or headers already give."""
    folders = _in_one_spelling(folders)
    everywhere = set.intersection(*map(set, folders))
    names = {name for path in folders for name in path} - everywhere
    with_site = sum(any(map(named_site, path)) for path in folders)
    # A few such names among many are classes, such as `hospital_room`.
    sites = set(filter(named_site, names)) if 2 * with_site > len(folders) else set()
    of_subjects = set(filter(named_subject, names))
    unexplained = {name for name in names - sites - of_subjects if not _says_nothing(name)}
    levels = _aligned([[name for name in path if name in unexplained] for path in folders])
    nobody: Names = [None] * len(folders)
    classes, own_folders, parts = nobody, nobody, nobody
    for depth in range(max(map(len, levels))):
        level = [path[depth] if depth < len(path) else None for path in levels]
        if own_folders is nobody and _are_subjects(level, sides, classes, subjects):
            own_folders = level
        elif classes is nobody or (own_folders is nobody and _recur_in(classes, level)):
            is_inside = own_folders is not nobody or _is_below(of_subjects, level, folders)
            if _are_classes(level, inside_subjects=is_inside):
                parts, classes = classes, level
    if all(name and not _PART_WORDS.isdisjoint(tokens(name)) for name in {*classes}):
        parts = classes
    return Layout(classes, own_folders, 1 < len({*parts} - {None}) <= _MOST_SIDES)


def _in_one_spelling(folders: Sequence[Folders]) -> list[Folders]:
    """`BENIGN` on one side is `benign` on the other. But `a` and `A` may be two classes."""
    firsts: dict[str, str] = {}
    usual = {
        name: firsts.setdefault(re.sub(r"(?<=\D)[ _-]+(?=\D)", "", name.casefold()), name)
        for name in dict.fromkeys(name for path in folders for name in path)
        if len(name) > 1
    }
    return [tuple(usual.get(name, name) for name in path) for path in folders]


def _aligned(paths: Sequence[list[str]]) -> list[Names]:
    """A test set often lacks the classes' folders, and its subjects' are then a level higher."""
    deepest = max(map(len, paths))
    full = [path for path in paths if len(path) == deepest > 1]
    first, last = ({_shape(path[at]) for path in full} for at in (0, -1))
    lower = last - first
    return [
        [None] * (deepest - 1) + [*path] if len(path) == 1 and _shape(path[0]) in lower else [*path]
        for path in paths
    ]


def _recur_in(upper: Names, level: Names) -> bool:
    """Where each collection or hospital has the same folders, those are the classes."""
    held = _values_in_each(level, upper)
    return bool(held) and not _mostly_one(held) and _are_classes(level, inside_subjects=True)


def view_of(folders: Folders) -> str | None:
    """The folder that names a plane, a projection or a sequence."""
    return next((name for name in folders if name.lower() in _PLANES), None)


def _says_nothing(folder: str) -> bool:
    """Of a class or a subject. `T1w`, `40X` and `images_003` only sort the images."""
    words = tokens(folder)
    is_numbered_like_a_subject = bool(re.fullmatch(r"(?i)[a-z]{1,3}[_-]?\d{2,}", folder))
    is_container = bool(words) and _CONTAINERS.issuperset(words) and not is_numbered_like_a_subject
    visit = named_visit(folder)
    return is_container or bool(visit and folder.startswith(visit))


def _is_below(above: set[str], level: Names, folders: Sequence[Folders]) -> bool:
    return any(
        name and not above.isdisjoint(path[: path.index(name)])
        for name, path in zip(level, folders, strict=True)
    )


def _are_classes(level: Names, *, inside_subjects: bool) -> bool:
    names = {name for name in level if name}
    if not inside_subjects:
        return len(names) > 1
    # Inside a subject's folder, the others are more often its series or its views.
    is_view = any(_VIEWS.issuperset(tokens(name) or [""]) for name in names)
    return 1 < len(names) <= _FEWEST_NAMED_SUBJECTS and not is_view and None not in level


def _are_subjects(level: Names, sides: Names, classes: Names, subjects: Names) -> bool:
    names = {name for name in level if name}
    if len(names) < _FEWEST_SUBJECTS or any(_is_named_as_class(name) for name in names):
        return False
    if held := _values_in_each(level, subjects):
        return _mostly_one(held)
    # A class is on every side, and in no other class.
    on_sides, in_classes = _values_in_each(level, sides), _values_in_each(level, classes)
    sides_with_several = sum(len(own) > 1 for own in _values_in_each(sides, level))
    if sides_with_several > 1 and _mostly_one(on_sides):
        return True
    if not _look_like_identifiers(names):
        return len(names) >= _FEWEST_NAMED_SUBJECTS and _mostly_one(in_classes)
    # Grades and digits are counted from 0 or 1 and have no letters.
    are_grades = all(name.isdigit() and len(name) <= 2 for name in names)
    are_grades |= all(re.fullmatch(r"[cC]\d", name) for name in names)
    return bool(in_classes) or len(names) > _MOST_NUMBERED_CLASSES or not are_grades


def _is_named_as_class(folder: str) -> bool:
    """As `grade_2` is, or one of ImageNet's classes."""
    words = tokens(folder)
    return bool(words and _CLASS_WORDS.issuperset(words)) or bool(re.fullmatch(r"n\d{8}", folder))


def _look_like_identifiers(names: set[str]) -> bool:
    """`P017` and `P018` have one shape, but `1_glioma` and `2_meningioma` do not."""
    shapes = set(map(_shape, names))
    are_few = len(shapes) <= min(_MOST_SHAPES, len(names) / 2)
    return are_few and all("#" in shape for shape in shapes)


def _shape(name: str) -> str:
    return re.sub(r"(?i)[0-9a-f-]{8,}|\d+", "#", name)


def _values_in_each(level: Names, values: Names) -> list[set[str]]:
    held: dict[str, set[str]] = defaultdict(set)
    for name, value in zip(level, values, strict=True):
        if name and value:
            held[name].add(value)
    return list(held.values())


def _mostly_one(sets: Sequence[set[str]]) -> bool:
    return 2 * sum(len(values) == 1 for values in sets) > len(sets)
