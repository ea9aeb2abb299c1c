"""What the folders above the images stand for: a side, a class, a subject, or nothing."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from knowable.errors import InputError
from knowable.sources.images.namings import named_site, named_subject, named_visit
from knowable.tables.side_labels import is_side
from knowable.tables.words import tokens, word_set

Folders = tuple[str, ...]
Names = list[str | None]

# Folders that only hold images, or that sort them by how they were taken.
_CONTAINERS = word_set(
    "all data dataset db files folder image images img imgs input inputs original originals aug "
    "augmented raw rawdata sourcedata derivatives processed preprocessed resized cropped slices "
    "scans volumes frames patches tiles series png jpg jpeg tif tiff npy nii nifti dicom dcm "
    "unlabeled unlabelled anat func dwi fmap perf mri mr ct cxr xray t tw w ce gd flair adc "
    "axial coronal sagittal frontal lateral ap pa cc mlo x"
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


@dataclass(frozen=True)
class Layout:
    classes: Names
    subject_folders: Names
    """For each image, the folder that holds one subject's images, if it is not named as such."""


def take_sides(paths: Sequence[Folders]) -> tuple[Names, list[Folders]]:
    """Each image's side, and its other folders. A path is the folders and then the file's stem."""
    side_of = {name: _side(name) for name in {name for path in paths for name in path[:-1]}}
    found = [[side for name in path[:-1] if (side := side_of[name])] for path in paths]
    if len({sides[0] for sides in found if sides[1:] and _is_fold(sides[0])}) > 1:
        raise InputError(
            "The folder holds several folds, each with sides of its own. Give one fold at a time."
        )
    # A fold beside a side says which of several splits this is.
    sides = [min(named, key=_is_fold, default=None) for named in found]
    if len({*sides} - {None}) < 2 and None in sides:
        # Among other folders a lone `train` is a class, and the sides may be in the files' names.
        in_names = [_side(next(iter(tokens(path[-1])), "")) for path in paths]
        if None in in_names or len({*in_names}) < 2:
            in_names = [None] * len(paths)
        return in_names, [path[:-1] for path in paths]
    classes = _classes_beside_sides(side_of)
    # An archive often unpacks as `train/train`. But `test/train` may be the class of trains.
    return sides, [
        tuple(
            classes.get(name, name)
            for name in path[:-1]
            if not side or side_of[name] != side or name in classes
        )
        for path, side in zip(paths, sides, strict=True)
    ]


def _classes_beside_sides(side_of: dict[str, str | None]) -> dict[str, str]:
    """The class of each folder that is named for both, as `cats_train` and `dogs_test` are."""
    rests = {
        name: re.sub(f"(?i){re.escape(side)}", "", name).strip(" _-")
        for name, side in side_of.items()
        if side
    }
    on_several = {rest for rest, count in Counter(rests.values()).items() if rest and count > 1}
    return {
        name: rest for name, rest in rests.items() if rest in on_several and len(on_several) > 1
    }


def _is_fold(side: str) -> bool:
    return side.startswith("fold")


def _side(folder: str) -> str | None:
    """The side that a folder is named for, as in `Training`, `imagesTs` or `val_images`."""
    words = tokens(folder)
    if not words or named_subject(folder):
        return None
    if fold := re.fullmatch(r"(?i)fold[ _-]?(\d+)", folder):
        return f"fold{int(fold[1])}"
    if words[0] in ("external", "ext") and is_side(folder):
        return folder
    if words[0] == "images" and words[1:] in (["tr"], ["ts"]):
        return "train" if words[1] == "tr" else "test"
    # Short words such as `te` are too often something else, and `test_07` may be a subject.
    if len(words) == 1 and re.fullmatch(r"\D+[ _-]\d+|\D+0\d+", folder):
        return None
    if is_side(whole := "".join(words)) and len(whole) > 2:
        return whole.removesuffix("set")
    named = {word for word in words if word.startswith(("train", "test", "val")) and is_side(word)}
    if named == {"train", "val"}:
        return "train"
    return named.pop() if len(named) == 1 else None


def read_layout(folders: Sequence[Folders], sides: Names, subjects: Names) -> Layout:
    """`subjects` are those that names or headers already give."""
    everywhere = set.intersection(*map(set, folders))
    names = {name for path in folders for name in path} - everywhere
    with_site = sum(any(map(named_site, path)) for path in folders)
    # A few such names among many are classes, such as `hospital_room`.
    sites = set(filter(named_site, names)) if 2 * with_site > len(folders) else set()
    of_subjects = set(filter(named_subject, names))
    unexplained = {name for name in names - sites - of_subjects if not _says_nothing(name)}
    levels = _aligned([[name for name in path if name in unexplained] for path in folders])
    nobody: Names = [None] * len(folders)
    classes, own_folders = nobody, nobody
    for depth in range(max(map(len, levels))):
        level = [path[depth] if depth < len(path) else None for path in levels]
        if own_folders is nobody and _are_subjects(level, sides, classes, subjects):
            own_folders = level
        elif classes is nobody or (own_folders is nobody and _recur_in(classes, level)):
            is_inside = own_folders is not nobody or _is_below(of_subjects, level, folders)
            if _are_classes(level, inside_subjects=is_inside):
                classes = level
    return Layout(classes, own_folders)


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
