"""Images with the very same pixels on two sides of the split."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from knowable.checks.splits._affected import affected_sets
from knowable.checks.splits._claims import partly_compared
from knowable.checks.splits._clusters import comparisons, with_clusters
from knowable.checks.wording import SAMPLE_ROWS
from knowable.findings import Evidence, Finding, Private, SplitAgain, Text, Verdict, sentences
from knowable.grouping import Grouping
from knowable.grouping.near_copies.images import Identical, identical_images
from knowable.tables import Data
from knowable.tables.data import once
from knowable.tables.in_memory import unit_numbers


@once
def _identical(data: Data) -> Identical:
    assert data.sources.image_examples
    owners = unit_numbers(data, "entity") if data.examples.entity else None
    return identical_images(data.sources.image_examples.images, owners)


def sets_of_identical_images(data: Data) -> Iterator[Grouping]:
    firsts = _identical(data).firsts
    if np.any(firsts != np.arange(len(firsts))):
        yield Grouping("each set of identical images", firsts)


def repeated_images(data: Data) -> Finding:
    assert data.split
    assert data.sources.image_examples
    images, same = data.sources.image_examples.images, _identical(data)
    originals = np.full(len(same.firsts), -1)
    is_held_out, mostly = np.zeros(len(same.firsts), dtype=bool), False
    for training, held_out in comparisons(data):
        in_training = np.full(len(same.firsts), -1)
        in_training[same.firsts[training]] = training
        found = in_training[same.firsts[held_out]]
        originals[held_out[found >= 0]], is_held_out[held_out] = found[found >= 0], True
        pictures = same.firsts[held_out[same.is_telling[held_out]]]
        copied = np.unique(same.firsts[held_out[found >= 0]])
        mostly |= 2 * len(copied) >= max(1, len(np.unique(pictures)))
    rows, is_read = np.flatnonzero(originals >= 0), images.is_read
    counts = {"compared": int(np.sum(is_held_out & is_read)), "matches": len(rows)}
    counts |= {"unchecked": data.split.unplaced + int(np.sum(~is_read)), "total": len(is_read)}
    aside = None
    if empty := int(np.sum(is_read & ~same.is_telling)):
        says = "{n:image} {n:is|are} blank or the same for many subjects, and so no copy."
        aside = Text(says, n=empty)
    if not len(rows):
        none = sentences(Text("No held-out image has the pixels of a training image."), aside)
        clear = partly_compared(none, counts)
        # The search for near copies says which images could not be read.
        return clear if is_read.all() else replace(clear, causes=("near-duplicates",))
    says = "{n:held-out image} {n:has|have} the very pixels of a training image."
    pairs = [
        [
            row + 1,
            int(originals[row]) + 1,
            *(Private(images.files[at].name) for at in (row, originals[row])),
        ]
        for row in rows[:SAMPLE_ROWS].tolist()
    ]
    headings = ["held-out row", "repeats row", "its file", "the other's"]
    return Finding(
        Verdict.VIOLATION if mostly else Verdict.SUSPECT,
        sentences(Text(says, n=len(rows)), affected_sets(data, rows), aside),
        Text("Find where the copies came from, and keep each image and its copies on one side."),
        SplitAgain(),
        counts=counts | {"rows": len(rows)},
        evidence=(Evidence("First copies", headings, pairs),),
        tables={"rows": lambda: with_clusters(data, same.firsts, rows)},
    )
