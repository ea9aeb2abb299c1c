"""Weighs the other readings of images' names, each of which would make one subject of several."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from knowable.stats.graphs import first_in_group
from knowable.stats.resemblance import ALIKE, MOST_PAIRS, resemblance
from knowable.stats.variables import Ints, renumber
from knowable.tables import Data
from knowable.tables.data import once
from knowable.tables.images import OtherReading
from knowable.tables.in_memory import unit_numbers, whole_target
from knowable.tables.sites import sites_of

Evidence = Literal["pictures", "labels", "none"]

# A group with more than this share of the subjects is a hospital, a kind or a slice's number.
_LARGEST_SHARE = 0.1
# Pairs are never too large, however few the subjects. Few people have more visits than the second.
_PAIR, _MOST_VISITS = 2, 20
# Without any evidence, a group of more subjects than this is more likely a hospital than a person.
_MOST_UNPROVEN = 6
# Many readings are tried, so each must beat chance by this many standard errors.
_STANDARD_ERRORS = 3.5
# Cohen's kappa of the labels within groups. One person's mostly agree, and strangers' give 0.
_SAME_LABELS, _OTHER_LABELS = 0.6, 0.5
# Alike pictures in groups larger than this, whose labels agree less than that, are of one scanner.
_MOST_WITH_MIXED_LABELS, _MIXED_LABELS = 3, 0.25
# The pictures speak against a reading if so many of its pairs are at about chance, which is a half.
_FEWEST_TO_REFUTE, _UNLIKE = 20, 0.6


@dataclass(frozen=True, eq=False)
class Weighed:
    reading: OtherReading
    evidence: Evidence
    count: int
    """The groups that hold several subjects."""
    pieces: int
    """Into how many parts it cuts the subjects, which the right reading leaves whole."""
    pair: tuple[int, int]
    """Two rows that it joins."""


def known_subjects(data: Data) -> Ints:
    """The first row of each row's subject. An image that has none stands alone."""
    if not data.examples.entity:
        return np.arange(data.examples.count)
    return first_in_group(unit_numbers(data, "entity"))


@once
def plausible_readings(data: Data) -> list[Weighed]:
    """Those with the best evidence first, and among them the finest."""
    assert data.sources.image_examples
    subjects = known_subjects(data)
    classes = _classes(data)
    sites = first_in_group(sites_of(data).numbers) if data.examples.site else None
    found = [
        weighed
        for reading in data.sources.image_examples.doubts.readings
        if (sites is None or not np.array_equal(sites, reading.numbers))
        and (weighed := _weigh(data, reading, subjects, classes))
    ]
    order = ["pictures", "labels", "none"]
    return sorted(found, key=lambda one: (order.index(one.evidence), one.pieces, -one.count))


def _classes(data: Data) -> Ints | None:
    """Each row's class, or -1 if it has none."""
    if not data.examples.target or (classes := whole_target(data).class_of_row) is None:
        return None
    return np.where(np.isnan(classes), -1, renumber(classes))


def _weigh(
    data: Data, reading: OtherReading, subjects: Ints, classes: Ints | None
) -> Weighed | None:
    assert data.sources.image_examples
    # A piece is the images that one subject has in one group.
    pieces = first_in_group(reading.numbers * len(subjects) + subjects)
    firsts = np.unique(pieces)
    firsts = firsts[np.argsort(reading.numbers[firsts], kind="stable")]
    _, starts, sizes = np.unique(reading.numbers[firsts], return_index=True, return_counts=True)
    starts, sizes = starts[sizes > 1], sizes[sizes > 1]
    if not len(sizes):
        return None
    size, count = np.average(sizes, weights=sizes), len(np.unique(subjects))
    largest = max(_PAIR, _LARGEST_SHARE * count)
    # What was guessed to be a subject may be a single slice, of which a person has hundreds.
    if data.examples.entity and not data.sources.image_examples.doubts.are_guessed:
        largest = min(largest, _MOST_VISITS)
    if reading.is_likely and len(sizes) > _PAIR:
        largest = max(largest, _MOST_UNPROVEN)
    if size > largest and not reading.remedy:
        return None
    # Neighbouring rows are often of one class because of their folder, so the second is drawn.
    rng = np.random.default_rng(data.seed)
    drawn = rng.permutation(len(starts))[:MOST_PAIRS]
    one = rng.integers(sizes[drawn])
    other = (one + rng.integers(1, sizes[drawn])) % sizes[drawn]
    ones, others = firsts[starts[drawn] + one], firsts[starts[drawn] + other]
    likeness = _likeness(data, pieces, ones, others, classes)
    kappa, error = _agreement(classes, ones, others)
    evidence: Evidence
    # Under chance, each pair's share of strangers is uniform.
    if likeness >= max(ALIKE, 0.5 + _STANDARD_ERRORS / np.sqrt(12 * len(ones))):
        if data.examples.entity and size > _MOST_WITH_MIXED_LABELS and kappa < _MIXED_LABELS:
            return None
        evidence = "pictures"
    elif not data.examples.entity or len(firsts) >= 2 * count:
        # Where a subject's images fall into many groups, those are its slices or its series.
        return None
    elif reading.is_identifier and kappa >= max(_SAME_LABELS, _STANDARD_ERRORS * error):
        evidence = "labels"
    elif (size <= _MOST_UNPROVEN or reading.remedy) and _stays_open(data, reading, kappa):
        # Every number in every class is how a paired design looks, whatever its pictures show.
        is_firm = sizes.sum() == count if reading.remedy else reading.is_likely
        are_unlike = len(ones) >= _FEWEST_TO_REFUTE and likeness < _UNLIKE
        if are_unlike and not is_firm and _pictures_show_subjects(data):
            return None
        evidence = "none"
    else:
        return None
    return Weighed(reading, evidence, len(sizes), len(firsts), (ones[0], others[0]))


def _likeness(data: Data, pieces: Ints, ones: Ints, others: Ints, classes: Ints | None) -> float:
    assert data.sources.image_examples
    pairs = [
        [np.flatnonzero(pieces == first).tolist() for first in pair]
        for pair in zip(ones, others, strict=True)
    ]
    kinds = None if classes is None else classes[others]
    return resemblance(data.sources.image_examples.images.thumbnails, pairs, kinds)


@once
def _pictures_show_subjects(data: Data) -> bool:
    """Whether one half of a subject's images is like the other. If not, to be unlike says nothing."""
    assert data.sources.image_examples
    subjects = known_subjects(data)
    repeated = np.flatnonzero(np.bincount(subjects) > 1)[:MOST_PAIRS]
    halves = [np.array_split(np.flatnonzero(subjects == first), 2) for first in repeated]
    pairs = [[half.tolist() for half in both] for both in halves]
    thumbnails = data.sources.image_examples.images.thumbnails
    return len(pairs) >= _FEWEST_TO_REFUTE and resemblance(thumbnails, pairs) >= ALIKE


def _stays_open(data: Data, reading: OtherReading, kappa: float) -> bool:
    """Whether the names alone are reason to doubt the subjects."""
    assert data.sources.image_examples
    if reading.remedy:
        return True
    if not data.sources.is_inferred("entity"):
        return False
    are_guessed = data.sources.image_examples.doubts.are_guessed
    return reading.is_likely or (are_guessed and reading.is_identifier and kappa > _OTHER_LABELS)


def _agreement(classes: Ints | None, ones: Ints, others: Ints) -> tuple[float, float]:
    """Cohen's kappa, and its standard error under chance. With no classes, nothing disagrees."""
    if classes is None or not (labelled := (classes[ones] >= 0) & (classes[others] >= 0)).any():
        return 1, np.inf
    ones, others, counts = ones[labelled], others[labelled], np.bincount(classes[classes >= 0])
    chance = np.sum((counts / counts.sum()) ** 2)
    if chance == 1:
        return 1, np.inf
    kappa = (np.mean(classes[ones] == classes[others]) - chance) / (1 - chance)
    return float(kappa), float(np.sqrt(chance / (1 - chance) / len(ones)))
