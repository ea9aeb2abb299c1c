"""A small model of thumbnails, which stands in for a network when a study of images is priced.

A network can learn what a class looks like, and can also recognise a subject that it has seen. A
linear model does the first here, and nearest neighbours do the second.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import normalize

from knowable.errors import InputError
from knowable.stats.models import estimate, one_thread
from knowable.stats.refitting import Model
from knowable.stats.sample import Sample
from knowable.stats.targets import Target
from knowable.stats.variables import Floats, Fold, Ints

# Enough to tell some hundreds of subjects apart. Further components are mostly noise.
_COMPONENTS = 64
_NEIGHBOURS = 5
# Components with less than this share of the first one's spread are rounding error.
_LEAST_SPREAD = 1e-4


def directions(training: Floats) -> Callable[[Floats], Floats]:
    """From rows of pixels to unit vectors, in which what all scans share no longer dominates."""
    pca = PCA(min(_COMPONENTS, *training.shape), random_state=0).fit(training)
    spread = np.sqrt(pca.explained_variance_)
    real = spread > _LEAST_SPREAD * spread[0]
    return lambda rows: normalize(pca.transform(rows)[:, real] / spread[real])


def fit_pixels(pixels: Floats, target: Target, train_rows: Ints, test_rows: Ints) -> Floats:
    """Estimates for `test_rows`, in the shape of `target.matrix`."""
    labels, training = target.matrix[train_rows], pixels[train_rows]
    if not np.ptp(target.y[train_rows]) or not np.ptp(training, axis=0).any():
        return np.tile(labels.mean(axis=0), (len(test_rows), 1))
    with one_thread():
        describe = directions(training)
        known, new = describe(training), describe(pixels[test_rows])
        search = NearestNeighbors(n_neighbors=min(_NEIGHBOURS, len(known))).fit(known)
        distances, neighbours = search.kneighbors(new)
        linear = target.linear_model().fit(known, target.labels[train_rows])
    # A copy, at no distance, outweighs the other neighbours.
    weights = 1 / (distances**2 + 1e-6)
    weights /= weights.sum(axis=1, keepdims=True)
    recalled = np.einsum("rn,rnc->rc", weights, labels[neighbours])
    return np.asarray((recalled + estimate(linear, target, new)) / 2)


def on_pixels(pixels: Floats, estimator: Any = None) -> Model:
    """For the price: this model, or else the user's estimator. `pixels` has a row for each example."""

    def fit(sample: Sample, fold: Fold) -> tuple[Floats]:
        rows, target, (training, held_out) = pixels[sample.rows], sample.target, fold
        if estimator is None:
            return (fit_pixels(rows, target, training, held_out),)
        try:
            model = clone(estimator).fit(rows[training], target.labels[training])
            return (estimate(model, target, rows[held_out]),)
        except (ValueError, TypeError) as error:
            raise InputError(f"The estimator failed on the thumbnails: {error}") from error

    return fit
