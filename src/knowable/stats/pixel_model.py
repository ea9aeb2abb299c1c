"""A small model of thumbnails, which stands in for a network when a study of images is priced.

A network can learn what a class looks like, and can also recognise a subject that it has seen. A
linear model does the first here, and nearest neighbours do the second.
"""

import numpy as np
from sklearn.decomposition import PCA
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import normalize

from knowable.stats.models import estimate, one_thread
from knowable.stats.targets import Target
from knowable.stats.variables import Floats, Ints

# Enough to tell some hundreds of subjects apart. Further components are mostly noise.
_COMPONENTS = 64
_NEIGHBOURS = 5
# Components with less than this share of the first one's spread are rounding error.
_LEAST_SPREAD = 1e-4


def fit_pixels(pixels: Floats, target: Target, train_rows: Ints, test_rows: Ints) -> Floats:
    """Estimates for `test_rows`, in the shape of `target.matrix`."""
    labels, training = target.matrix[train_rows], pixels[train_rows]
    if not np.ptp(target.y[train_rows]) or not np.ptp(training, axis=0).any():
        return np.tile(labels.mean(axis=0), (len(test_rows), 1))
    with one_thread():
        pca = PCA(min(_COMPONENTS, *training.shape), random_state=0).fit(training)
        spread = np.sqrt(pca.explained_variance_)
        real = spread > _LEAST_SPREAD * spread[0]
        # Whitened, so that the anatomy which all scans share does not decide who is near.
        known, new = (
            normalize(pca.transform(rows)[:, real] / spread[real])
            for rows in (training, pixels[test_rows])
        )
        search = NearestNeighbors(n_neighbors=min(_NEIGHBOURS, len(known))).fit(known)
        distances, neighbours = search.kneighbors(new)
        linear = target.linear_model().fit(known, target.labels[train_rows])
    # A copy, at no distance, outweighs the other neighbours.
    weights = 1 / (distances**2 + 1e-6)
    weights /= weights.sum(axis=1, keepdims=True)
    recalled = np.einsum("rn,rnc->rc", weights, labels[neighbours])
    return np.asarray((recalled + estimate(linear, target, new)) / 2)
