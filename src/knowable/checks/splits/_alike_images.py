"""What `hidden-groups` finds where the examples are images."""

from collections.abc import Iterator

import numpy as np

from knowable.checks.splits._claims import has_usable_split
from knowable.checks.splits._clusters import crossing, with_clusters
from knowable.findings import (
    Evidence,
    Figure,
    Finding,
    Private,
    SplitAgain,
    Text,
    Verdict,
    sentences,
)
from knowable.grouping import Grouping
from knowable.grouping.hidden_units.pictures import comparable_images, picture_groups
from knowable.grouping.hidden_units.readings import Weighed, known_subjects, plausible_readings
from knowable.stats.graphs import join
from knowable.stats.variables import Ints
from knowable.tables import Data

# To keep a doubtful group together costs nothing, unless one then has more than this share of the rows.
_LARGEST_SHARE = 0.2
_EVIDENCE = {
    "pictures": "Their pictures are alike, as one subject's are.",
    "labels": "They share their labels too, as one subject's images do.",
    "none": "Nothing shows whether each group is one subject.",
}


def groups_of_images(data: Data) -> Iterator[Grouping]:
    together = known_subjects(data)
    for weighed in plausible_readings(data):
        joined = join(len(together), [together, weighed.reading.numbers])
        sizes = np.bincount(joined)
        largest = max(_LARGEST_SHARE * len(joined), 2 * np.bincount(together).max())
        if len(sizes) < len(np.unique(together)) and sizes.max() <= largest:
            together = joined
            called = Text("the images that share {shared}", shared=weighed.reading.shared)
            yield Grouping(called, weighed.reading.numbers)
    if groups := picture_groups(data):
        yield Grouping(Text("{n:cluster} of alike images", n=groups.count), groups.numbers)


def hidden_subjects(data: Data) -> Finding:
    """The gravest of what the names, the pictures and the headers leave in doubt."""
    findings = (_other_reading(data, weighed) for weighed in plausible_readings(data))
    by_name = next(filter(None, findings), None)
    if by_name and by_name.verdict is Verdict.SUSPECT:
        return by_name
    by_pictures = _alike_images(data)
    if by_pictures.verdict is Verdict.SUSPECT:
        return by_pictures
    return by_name or _only_studies(data) or by_pictures


def _cut_rows(data: Data, groups: Ints) -> Ints:
    """The held-out rows that `groups` tie to training and their subject does not. With no split, all
    that are grouped."""
    if not has_usable_split(data):
        return np.flatnonzero(np.bincount(groups)[groups] > 1)
    subjects = known_subjects(data)
    rows, known = crossing(data, groups), crossing(data, subjects)
    # Where the subjects themselves are on both sides, that is the cause, and it has its finding.
    return rows[:0] if len(known) >= len(rows) / 2 else np.setdiff1d(rows, known)


def _cut(data: Data, rows: Ints) -> Text | None:
    says = "{n:held-out image} {n:has its|have their} group in training."
    return Text(says, n=len(rows)) if has_usable_split(data) else None


def _other_reading(data: Data, weighed: Weighed) -> Finding | None:
    assert data.sources.image_examples
    reading, is_shown = weighed.reading, weighed.evidence != "none"
    if not (is_shown or has_usable_split(data)) or not len(
        rows := _cut_rows(data, reading.numbers)
    ):
        return None
    files = data.sources.image_examples.images.files
    pair = [Private("/".join(files[row].parts[-2:])) for row in weighed.pair]
    found = Text(
        "In {n:group}, {whose} share {shared}.",
        n=weighed.count,
        whose="images that were taken for several subjects" if data.examples.entity else "images",
        shared=reading.shared,
    )
    if_one = Text(
        "If each group is one subject, split with knowable split, which keeps the groups whole, or "
        "declare them with --entity path and an --entity-pattern."
    )
    if_several = Text("If not, waive this check.")
    if not is_shown:
        if_several = reading.remedy or Text("If not, declare the subjects with --entity subject.")
    counts = {"rows": len(rows), "entities": len(np.unique(reading.numbers[rows]))}
    return Finding(
        Verdict.SUSPECT if is_shown else Verdict.UNCHECKED,
        sentences(found, Text(_EVIDENCE[weighed.evidence]), _cut(data, rows)),
        sentences(if_one, if_several),
        SplitAgain(),
        counts=counts | {"compared": data.examples.count},
        evidence=(Evidence("Two images of one group", ["one", "the other"], [[*pair]]),),
        tables={"rows": lambda: with_clusters(data, reading.numbers, rows)},
        causes=("duplicate-rows",) if is_shown else (),
    )


def _only_studies(data: Data) -> Finding | None:
    assert data.sources.image_examples
    count = data.sources.image_examples.doubts.only_studies
    if not (count and data.sources.is_inferred("entity") and has_usable_split(data)):
        return None
    says = "No patient is named for {n:image}, so two studies of one patient may be on two sides."
    remedy = Text(
        "If each patient has one study, declare it with --entity subject. If not, write the patients "
        "into the column subject of a manifest, and audit that."
    )
    return Finding(Verdict.UNCHECKED, Text(says, n=count), remedy, counts={"unchecked": count})


def _alike_images(data: Data) -> Finding:
    counts = {"compared": int(comparable_images(data).sum())}
    if not counts["compared"]:
        says = "The search for alike pictures needs enough images with a label."
        return Finding(Verdict.SKIPPED, Text(says))
    if not (groups := picture_groups(data)):
        if data.examples.entity:
            says = "The pictures show no groups of subjects that lift the score."
            return Finding(Verdict.CLEAR, Text(says), counts=counts)
        says = "No subject is named, and the pictures show none, as a subject's need not be alike."
        return Finding(Verdict.SKIPPED, Text(says))
    says = "The images resemble one another in {n} small clusters, as one subject's slices do: "
    if data.examples.entity:
        says = (
            "The subjects resemble one another in {n} small clusters, as one person's visits do: "
        )
    found = Text(
        says + "a quick model scores {metric} {by_row} by {unit}, and {by_group} with each cluster "
        "kept whole.",
        n=groups.count,
        metric=groups.metric,
        unit="subject" if data.examples.entity else "image",
        by_row=Figure(groups.by_row),
        by_group=Figure(groups.by_group),
    )
    if not len(rows := _cut_rows(data, groups.numbers)):
        whole = Text("The split cuts them no further than it cuts the subjects.")
        if not len(crossing(data, groups.numbers)):
            whole = Text("The split keeps each of them whole.")
        return Finding(Verdict.CLEAR, sentences(found, whole), counts=counts)
    return Finding(
        Verdict.SUSPECT,
        sentences(found, _cut(data, rows)),
        Text(
            "Find out whose the images are, and split by that. knowable split keeps the clusters whole."
        ),
        SplitAgain(),
        counts=counts | {"rows": len(rows), "entities": len(np.unique(groups.numbers[rows]))},
        figures={"by_row": groups.by_row, "by_group": groups.by_group},
        tables={"rows": lambda: with_clusters(data, groups.numbers, rows)},
        causes=("duplicate-rows",),
    )
