"""Subjects that no path or header names, or that one names twice, found as small clusters of alike pictures."""

from dataclasses import dataclass

import numpy as np

from knowable.grouping.hidden_units.readings import known_subjects
from knowable.grouping.near_copies.candidates import nearest
from knowable.stats.graphs import components
from knowable.stats.pixel_model import Components, fit_pixels
from knowable.stats.sample import Sample, whole_units
from knowable.stats.targets import Target
from knowable.stats.threads import one_thread
from knowable.stats.variables import Floats, Ints, Mask, renumber
from knowable.tables import Data
from knowable.tables.data import once
from knowable.tables.in_memory import whole_target
from knowable.tables.usable_rows import FEWEST_ROWS, usable_rows

# A slice's nearest are the slices on either side of it, and these few join a volume end to end.
_NEIGHBOURS = 4
# Unrelated pictures are about 1.4 apart. The widest of these radii that keeps clusters small is used.
_RADII = (0.9, 0.8, 0.7, 0.6, 0.45, 0.3)
# A cluster with more than this share of the images is a kind of picture, and no subject.
_LARGEST_SHARE = 0.1
# Subjects are many, have a few images each, and account for a good part of the folder.
_FEWEST_CLUSTERS = 10
_FEWEST_IN_A_CLUSTER = 3
_LEAST_COVERED = 0.25
# Where subjects are known, two make a cluster, and only some of them need have come twice.
_FEWEST_VISITS = 2
_LEAST_RETURNING = 0.1
# A judgement: a smaller fall in AUC, accuracy or R² is not worth a warning.
_LEAST_FALL = 0.05
# The fall in squared error must be this many standard errors, counted by cluster.
_STANDARD_ERRORS = 3
_FOLDS = 5
# Enough for a steady score, from ten fits in a few seconds.
_MOST_ROWS = 5000


@dataclass(frozen=True, eq=False)
class PictureGroups:
    numbers: Ints
    count: int
    metric: str
    by_row: float
    by_group: float


def comparable_images(data: Data) -> Mask:
    """Those with a label and with something on them."""
    assert data.sources.image_examples
    images = data.sources.image_examples.images
    usable = usable_rows(data)[0] if data.examples.target else None
    return images.is_read & ~images.is_blank & (False if usable is None else usable)


@once
def picture_groups(data: Data) -> PictureGroups | None:
    """The clusters, if a model scores clearly worse once each is kept on one side."""
    rows, pixels = np.flatnonzero(comparable_images(data)), data.sources.pixels()
    if pixels is None or len(rows) < FEWEST_ROWS or not np.ptp(pixels[rows], axis=0).any():
        return None
    subjects = renumber(known_subjects(data)[rows])
    if (
        clusters := _clusters(pixels[rows], subjects, are_known=bool(data.examples.entity))
    ) is None:
        return None
    drawn = whole_units(clusters, np.ones(len(rows)), _MOST_ROWS, data.seed)
    target, units = whole_target(data).take(rows[drawn]), clusters[drawn]
    (metric, by_row, errors), (_, by_group, errors_by_group) = (
        _score(pixels[rows[drawn]], target, kept_whole, data.seed)
        for kept_whole in (subjects[drawn], units)
    )
    falls = np.bincount(units, errors_by_group - errors)
    if by_row - by_group < _LEAST_FALL or falls.sum() < _STANDARD_ERRORS * np.linalg.norm(falls):
        return None
    numbers = np.arange(data.examples.count) + len(rows)
    numbers[rows] = clusters
    sizes = np.bincount(clusters[np.unique(subjects, return_index=True)[1]])
    return PictureGroups(numbers, int(np.sum(sizes > 1)), metric, by_row, by_group)


def _clusters(pixels: Floats, subjects: Ints, *, are_known: bool) -> Ints | None:
    """Each subject counts as its mean picture, or its own slices would be all its neighbours."""
    count = subjects.max() + 1
    if count < _FEWEST_CLUSTERS * _FEWEST_VISITS:
        return None
    fewest, least = _FEWEST_IN_A_CLUSTER, _LEAST_COVERED
    if are_known:
        fewest, least = _FEWEST_VISITS, _LEAST_RETURNING
    with one_thread():
        directions = Components(pixels).directions(pixels)
    vectors = np.zeros((count, directions.shape[1]))
    np.add.at(vectors, subjects, directions)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-9)
    ones, others, distances = nearest(vectors, _NEIGHBOURS + 1)
    for radius in _RADII:
        near = distances <= radius
        clusters = components(count, ones[near], others[near])
        sizes = np.bincount(clusters)
        if sizes.max() <= _LARGEST_SHARE * count:
            sizes = sizes[sizes >= fewest]
            are_many = len(sizes) >= _FEWEST_CLUSTERS and sizes.sum() >= least * count
            return clusters[subjects] if are_many else None
    return None


def _score(pixels: Floats, target: Target, units: Ints, seed: int) -> tuple[str, float, Floats]:
    """The metric's name, the score out of fold, and each row's squared error."""
    every, labels = np.arange(len(units)), target.matrix
    folds, estimates = Sample(every, (), target, units, seed).folds(_FOLDS), np.zeros(labels.shape)
    for fold in np.unique(folds):
        held_out = folds == fold
        estimates[held_out] = fit_pixels(pixels, target, every[~held_out], every[held_out])
    errors = np.sum((labels - estimates) ** 2, axis=1)
    skill = 1 - errors.sum() / max(np.sum((labels - labels.mean(axis=0)) ** 2), 1e-12)
    return (*target.familiar_score(estimates, skill, folds), errors)
