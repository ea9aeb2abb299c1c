"""Tells the masks and label maps in a folder from the images that they annotate."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from knowable.sources.images.decoding import could_be_mask
from knowable.tables.side_labels import is_side
from knowable.tables.words import tokens, word_set

_WORDS = word_set(
    "mask masks label labels labelmap seg segs dseg segmentation segmentations gt groundtruth "
    "annotation annotations anno contour contours"
)
# What else a folder of masks may be called, as in `labelsTr`, `train_masks` or `ground_truth`.
_QUALIFIERS = word_set("ts binary brain lung lesion tumor tumour infection roi manual")
_OF_IMAGES = word_set("image images img imgs")
# So many files of a name settle whether they are masks.
_FILES_SEEN = 7
# With classes such as `mask` and `no_mask`, the pictures are of faces.
_NO_MASK = re.compile(r"(?i)(?<![a-z])(?:no|non|not|un|with|without)[ _-]?mask")


def are_masks(paths: Sequence[tuple[str, ...]], files: Sequence[Path]) -> list[bool]:
    """Each path is its folders and then its stem.

    A name is not enough, since `mask` and `seg` are also classes. The files of each name must pair
    with images, or look like masks.
    """
    names = _mask_names(paths)
    rows_of: dict[str, list[int]] = defaultdict(list)
    for row, name in enumerate(names):
        if name:
            rows_of[name].append(row)
    if not rows_of or all(names):
        return [False] * len(paths)
    images = {_bare(path) for path, name in zip(paths, names, strict=True) if not name}
    of_masks = set()
    for name, rows in rows_of.items():
        some = rows[:: len(rows) // _FILES_SEEN + 1]
        passing = sum(_bare(paths[row]) in images or could_be_mask(files[row]) for row in some)
        if 2 * passing > len(some):
            of_masks.add(name)
    return [name in of_masks for name in names]


def _mask_names(paths: Sequence[tuple[str, ...]]) -> list[str | None]:
    """The folder, or the words of the file's name, by which each path is named as a mask."""
    words = _WORDS
    if any(_NO_MASK.search("/".join(path)) for path in paths):
        words = _WORDS - {"mask"}
    folders = {name for path in paths for name in path[:-1]}
    of_masks = {name for name in folders if _holds_masks(name, words)}
    names = []
    for *above, stem in paths:
        name = next((f"{folder}/" for folder in above if folder in of_masks), None)
        if not name and _is_named_as_mask(stem, words):
            name = " ".join(sorted(words.intersection(tokens(stem))))
        names.append(name)
    return names


def _bare(path: tuple[str, ...]) -> tuple[str, ...]:
    """The same for an image and its mask, as `images/7` and `masks/7_seg` are."""
    parts = re.findall(r"[^\W\d_]+|\d+", "/".join(path).lower())
    return tuple(part for part in parts if part not in _WORDS and part not in _OF_IMAGES)


def _holds_masks(folder: str, words: frozenset[str]) -> bool:
    # `label_0` and `label_1` are classes, and `seg_train` is a side.
    if re.search(r"\d", folder):
        return False
    named = tokens(folder)
    own = "".join(word for word in named if word not in _QUALIFIERS and not is_side(word))
    return own in words and (own != "seg" or len(named) == 1)


def _is_named_as_mask(stem: str, words: frozenset[str]) -> bool:
    named = tokens(stem)
    # In `img7_label1`, the label is the image's class.
    if not named or re.search(r"(?i)label[ _=-]?\d", stem):
        return False
    return named[-1] in words or named[0] in words - {"label", "seg"}
