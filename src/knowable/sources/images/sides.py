"""Which side of the split each image is on, from the names of its folders or of its file."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from knowable.errors import InputError
from knowable.sources.images.layout import Folders, Names
from knowable.sources.images.namings import named_subject
from knowable.tables.side_labels import is_side
from knowable.tables.words import tokens, word_set

# What people join to a side's name, as in `testdata`.
_JOINED = re.compile(r"(?:data|dataset|set|images?|imgs?|files|dir|folder|split|scans|samples)$")
# Beside one of these, `train` is a class.
_VEHICLES = word_set(
    "aeroplane airplane automobile bicycle bike boat bus car motorbike motorcycle plane ship tram truck"
)
# A split has few sides. Among more folders than this, the only one named like a side is a class.
_MOST_SIDES = 4


def take_sides(paths: Sequence[Folders]) -> tuple[Names, list[Folders]]:
    """Each image's side, and its other folders. A path is the folders and then the file's stem."""
    side_of = {name: _side(name) for name in {name for path in paths for name in path[:-1]}}
    side_of |= _with_percentages(side_of)
    found = [[side for name in path[:-1] if (side := side_of[name])] for path in paths]
    if len({sides[0] for sides in found if sides[1:] and _is_fold(sides[0])}) > 1:
        raise InputError(
            "The folder holds several folds, each with sides of its own. Give one fold at a time."
        )
    # A fold beside a side says which of several splits this is.
    sides = [min(named, key=_is_fold, default=None) for named in found]
    unknown = _beside_sides(paths, sides, side_of)
    if len({*sides} - {None}) < 2 and None in sides and not unknown:
        in_names = [_side(next(iter(tokens(path[-1])), "")) for path in paths]
        if None in in_names or len({*in_names}) < 2:
            in_names = [None] * len(paths)
        return in_names, [path[:-1] for path in paths]
    classes = _classes_beside_sides(side_of)

    def is_the_side(name: str, side: str | None) -> bool:
        # An archive often unpacks as `train/train`. But `test/train` may be the class of trains.
        return side_of[name] == side and name not in classes if side else name in unknown

    return sides, [
        tuple(classes.get(name, name) for name in path[:-1] if not is_the_side(name, side))
        for path, side in zip(paths, sides, strict=True)
    ]


def _with_percentages(folders: Iterable[str]) -> dict[str, str | None]:
    """The sides of `Train_80` and `Test_20`, whose numbers add up to 100."""
    matches = (re.fullmatch(r"(\D{3,})[ _-](\d\d?)%?", name) for name in folders)
    numbered = [match for match in matches if match and _side(match[1])]
    sides = {match[0]: _side(match[1]) for match in numbered}
    is_one_each = len({*sides.values()}) == len(sides)
    return sides if is_one_each and sum(int(match[2]) for match in numbered) == 100 else {}


def _beside_sides(
    paths: Sequence[Folders], sides: Names, side_of: dict[str, str | None]
) -> set[str]:
    """The folders that stand beside a side's, and so are likely sides under names of their own."""
    folders = {(path[:-1], side) for path, side in zip(paths, sides, strict=True)}
    depths = {at for path, _ in folders for at, name in enumerate(path) if side_of[name]}
    if not depths:
        return set()
    depth = min(depths)
    beside = [path[depth:] for path, side in folders if not side and path[depth:]]
    names = {path[0] for path in beside}
    inside = {name for path, side in folders if side for name in path[depth + 1 :]}
    have_the_same_folders = any(not inside.isdisjoint(path[1:]) for path in beside)
    if not _VEHICLES.isdisjoint(map(str.lower, names)):
        return set()
    return names if len(names) < _MOST_SIDES or have_the_same_folders else set()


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
    bare = {_JOINED.sub("", word) for word in words}
    named = {word for word in bare if word.startswith(("train", "test", "val")) and is_side(word)}
    if named == {"train", "val"}:
        return "train"
    return named.pop() if len(named) == 1 else None
