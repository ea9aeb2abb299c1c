"""Tells the masks and label maps in a folder from the images that they annotate."""

import re
from collections.abc import Sequence

from knowable.tables.side_labels import is_side
from knowable.tables.words import tokens, word_set

_WORDS = word_set(
    "mask masks label labels labelmap seg segs dseg segmentation segmentations gt groundtruth "
    "annotation annotations anno contour contours"
)
# What else a folder of masks may be called, as in `labelsTr`, `train_masks` or `ground_truth`.
_QUALIFIERS = word_set("ts binary brain lung lesion tumor tumour infection roi manual")
# With classes such as `mask` and `no_mask`, the pictures are of faces.
_NO_MASK = re.compile(r"(?i)(?<![a-z])(?:no|non|not|un|with|without)[ _-]?mask")


def are_masks(paths: Sequence[tuple[str, ...]]) -> list[bool]:
    """Each path is its folders and then its stem. Where all are named as masks, none is one."""
    words = _WORDS
    if any(_NO_MASK.search("/".join(path)) for path in paths):
        words = _WORDS - {"mask"}
    folders = {name for path in paths for name in path[:-1]}
    of_masks = {name for name in folders if _holds_masks(name, words)}
    found = [
        not of_masks.isdisjoint(path[:-1]) or _is_named_as_mask(path[-1], words) for path in paths
    ]
    return [False] * len(paths) if all(found) else found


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
