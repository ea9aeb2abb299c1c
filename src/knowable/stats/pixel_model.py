"""A small model of thumbnails, which stands in for a network when a study of images is priced.

A network can learn what a class looks like, and can also recognise a subject that it has seen. A
linear model does the first here, and nearest neighbours do the second.
"""

from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import normalize

from knowable.errors import InputError
from knowable.stats.models import estimate
from knowable.stats.refitting import Model
from knowable.stats.sample import Sample
from knowable.stats.targets import Target
from knowable.stats.threads import one_thread
from knowable.stats.variables import Floats, Fold, Ints

# Enough to tell some hundreds of subjects apart. Further components are mostly noise.
_COMPONENTS = 64
_NEIGHBOURS = 5
# The strongest components are scaled down to the spread of this one. They hold the anatomy that all
# scans share, which would otherwise decide who is near.
_FLATTENED = 16


class Components:
    """The principal components of some thumbnails."""

    def __init__(self, training: Floats) -> None:
        self._pca = PCA(min(_COMPONENTS, *training.shape), random_state=0).fit(training)
        self._spread = np.sqrt(self._pca.explained_variance_)

    def scores(self, pixels: Floats) -> Floats:
        """On a scale that suits a linear model's usual penalty."""
        return np.asarray(self._pca.transform(pixels) / self._spread[:_FLATTENED].mean())

    def directions(self, pixels: Floats) -> Floats:
        """Unit vectors, which are near for pictures with the same detail."""
        # Where the pictures vary in fewer ways, the further components are rounding error.
        floor = max(self._spread[:_FLATTENED].min(), 0.01 * self._spread[0])
        return np.asarray(normalize(self._pca.transform(pixels) / self._spread.clip(floor)))


def fit_pixels(pixels: Floats, target: Target, train_rows: Ints, test_rows: Ints) -> Floats:
    """Estimates for `test_rows`, in the shape of `target.matrix`."""
    labels, training = target.matrix[train_rows], pixels[train_rows]
    if not np.ptp(target.y[train_rows]) or not np.ptp(training, axis=0).any():
        return np.tile(labels.mean(axis=0), (len(test_rows), 1))
    with one_thread():
        components, tested = Components(training), pixels[test_rows]
        search = NearestNeighbors(n_neighbors=min(_NEIGHBOURS, len(training)))
        search.fit(components.directions(training))
        distances, neighbours = search.kneighbors(components.directions(tested))
        linear = target.linear_model().fit(components.scores(training), target.labels[train_rows])
        learned = estimate(linear, target, components.scores(tested))
    # A copy, at no distance, outweighs the other neighbours.
    weights = 1 / (distances**2 + 1e-6)
    weights /= weights.sum(axis=1, keepdims=True)
    recalled = np.einsum("rn,rnc->rc", weights, labels[neighbours])
    return np.asarray((recalled + learned) / 2)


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
