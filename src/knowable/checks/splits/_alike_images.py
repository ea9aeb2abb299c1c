"""What `hidden-groups` finds where the examples are images."""

from collections.abc import Iterator

import numpy as np

from knowable.checks.splits._clusters import crossing, with_clusters
from knowable.findings import Figure, Finding, SplitAgain, Text, Verdict, sentences
from knowable.grouping import Grouping
from knowable.grouping.hidden_units.pictures import comparable_images, picture_groups
from knowable.tables import Data

# To keep namesakes together costs nothing, unless it leaves too few groups for an even split.
_FEWEST_NAMES = 20


def groups_of_images(data: Data) -> Iterator[Grouping]:
    assert data.sources.image_examples
    namesakes = data.sources.image_examples.namesakes
    if namesakes is not None and len(np.unique(namesakes)) >= _FEWEST_NAMES:
        yield Grouping("the subjects that share a number", namesakes)
    if not data.examples.entity and (groups := picture_groups(data)):
        yield Grouping(Text("{n:cluster} of alike images", n=groups.count), groups.numbers)


def alike_images(data: Data) -> Finding:
    if data.examples.entity:
        return Finding(Verdict.SKIPPED, Text("The images' subjects are known."))
    counts = {"compared": int(comparable_images(data).sum())}
    if not (groups := picture_groups(data)):
        says = "No subject is named, and the pictures show none, as a subject's need not be alike."
        return Finding(Verdict.SKIPPED, Text(says))
    found = Text(
        "The images resemble one another in {n} small clusters, as one subject's slices do: a quick "
        "model scores {metric} {by_row} by image, and {by_group} with each cluster kept whole.",
        n=groups.count,
        metric=groups.metric,
        by_row=Figure(groups.by_row),
        by_group=Figure(groups.by_group),
    )
    rows, cut = np.flatnonzero(np.bincount(groups.numbers)[groups.numbers] > 1), None
    if data.split and not data.split.fault:
        rows = crossing(data, groups.numbers)
        if not len(rows):
            whole = Text("The split keeps each of them whole.")
            return Finding(Verdict.CLEAR, sentences(found, whole), counts=counts)
        cut = Text("{n:held-out image} {n:has its|have their} cluster in training.", n=len(rows))
    return Finding(
        Verdict.SUSPECT,
        sentences(found, cut),
        Text(
            "Find out whose the images are, and split by that. knowable split keeps the clusters whole."
        ),
        SplitAgain(),
        counts=counts | {"rows": len(rows), "entities": len(np.unique(groups.numbers[rows]))},
        figures={"by_row": groups.by_row, "by_group": groups.by_group},
        tables={"rows": lambda: with_clusters(data, groups.numbers, rows)},
        causes=("duplicate-rows",),
    )
