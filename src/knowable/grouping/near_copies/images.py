"""Images that show one picture, however it was resized, recompressed, flipped or turned.

Each is described by the low frequencies of its thumbnail, as in a perceptual hash. But scans of one
body part all resemble one another, so no distance is small enough in itself. A pair counts if it is
much nearer than the next neighbours are, and if its two images share detail that those lack.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.fft import dctn

from knowable.stats.graphs import first_in_group
from knowable.stats.variables import Ints, Mask
from knowable.tables.images import Images

from .candidates import nearest

Spectra = NDArray[np.float32]
"""For each image, a square of frequencies, whose squares sum to 1."""
Vectors = NDArray[np.float32]

# The frequencies that are kept each way. Higher ones do not survive resizing and compression.
_FREQUENCIES = 16
# The neighbours of each image. A set of more near-copies than this has no strangers to stand out from.
_NEIGHBOURS = 16
# Unrelated pictures are about 1.4 apart. The next three are judgements: lower misses small or much
# compressed copies, and higher pairs different pictures with one layout.
_NEVER_NEAR = 0.5
# A copy is at most this share of the distance to the strangers among the neighbours...
_OF_STRANGERS = 0.45
# ...and what those strangers leave unexplained in the two images is correlated at least this much.
_LEAST_SHARED_DETAIL = 0.65
# Detail is also what this many principal components leave unexplained. Each must rest on several
# images, or it would be some picture's own.
_MOST_PATTERNS = 48
_IMAGES_PER_PATTERN = 8
# Less detail than this share of a picture is rounding, which smooth pictures have in common.
_LEAST_DETAIL = 0.055
# At this share of the distance to the strangers, a pair is a copy even if it has no such detail.
_SURELY_OF_STRANGERS = 0.08
# Nearer than this, two thumbnails differ only by rounding, and need no strangers to compare with.
_SAME = 0.005
# The candidates that are tried for each image. A larger set is still joined, through its members.
_MOST_TRIED = 3
# A picture that more subjects than both of these have is a placeholder or an atlas, and is nobody's.
_MOST_OWNERS = 5
_MOST_SHARE_OF_OWNERS = 0.1
# This many images' neighbours take about 30 MB.
_AT_ONCE = 2000

_ALTERNATING = (-1.0) ** np.arange(_FREQUENCIES)
# To flip a picture changes the sign of its odd frequencies, and to transpose it transposes them.
_FLIPS = np.array(
    [
        np.outer(down, across)
        for down in (_ALTERNATING**2, _ALTERNATING)
        for across in (_ALTERNATING**2, _ALTERNATING)
    ],
    dtype=np.float32,
)


@dataclass(frozen=True, eq=False)
class Identical:
    firsts: Ints
    """For each image, the first with the very same pixels."""
    is_telling: Mask
    """False for one that is unread, blank or a placeholder. It is its own first."""


def identical_images(images: Images, owners: Ints | None = None) -> Identical:
    """`owners` number the images' subjects, where those are known."""
    count = len(images.files)
    firsts = first_in_group(np.array([checksum or "" for checksum in images.checksums]))
    is_telling = images.is_read & ~images.is_blank
    if owners is not None:
        each = np.unique(np.column_stack([firsts, owners]), axis=0)[:, 0]
        most = max(_MOST_OWNERS, _MOST_SHARE_OF_OWNERS * len(np.unique(owners)))
        is_telling &= np.bincount(each, minlength=count)[firsts] <= most
    return Identical(np.where(is_telling, firsts, np.arange(count)), is_telling)


def link_images(images: Images, owners: Ints | None = None) -> tuple[Ints, Ints]:
    """Pairs of positions. Near copies are sought only between different `owners`."""
    same, every = identical_images(images, owners), np.arange(len(images.files))
    is_shown = same.is_telling & images.thumbnails.any(axis=(1, 2))
    distinct = np.flatnonzero(is_shown & (same.firsts == every))
    pairs = list(zip(same.firsts.tolist(), every.tolist(), strict=True))
    if len(distinct) > 1:
        whose = distinct if owners is None else owners[distinct]
        near = _near_pairs(_spectra(images.thumbnails[distinct]), whose)
        pairs += [(distinct[one], distinct[other]) for one, other in near]
    ones, others = np.array(pairs, dtype=np.intp).reshape(-1, 2).T
    return ones[ones != others], others[ones != others]


def _spectra(thumbnails: NDArray[np.float16]) -> Spectra:
    spectra = dctn(thumbnails.astype(np.float32), axes=(1, 2), norm="ortho")
    # A picture's strength falls with the frequency. Unweighted, its outline alone would count.
    weights = np.hypot(*np.indices((_FREQUENCIES, _FREQUENCIES))).astype(np.float32)
    spectra = spectra[:, :_FREQUENCIES, :_FREQUENCIES] * weights
    return np.asarray(spectra / np.linalg.norm(spectra, axis=(1, 2), keepdims=True).clip(1e-9))


def _near_pairs(spectra: Spectra, owners: Ints) -> Iterator[tuple[int, int]]:
    neighbours, common = _neighbours(spectra), _common_patterns(spectra)
    for start in range(0, len(spectra), _AT_ONCE):
        rows = np.arange(start, min(start + _AT_ONCE, len(spectra)))
        own = spectra[rows].reshape(len(rows), -1)
        turned = _turned_to_match(spectra[rows], spectra[neighbours[rows]])
        distances = np.linalg.norm(turned - own[:, None], axis=2)
        is_other = neighbours[rows] != rows[:, None]
        # The third quartile, so that several copies of one picture do not hide one another.
        strangers = np.quantile(distances, 0.75, axis=1, keepdims=True, method="higher")
        is_near = distances <= np.clip(_OF_STRANGERS * strangers, _SAME, _NEVER_NEAR)
        is_near &= owners[neighbours[rows]] != owners[rows, None]
        for at in np.flatnonzero(is_near.any(axis=1)):
            tried = np.flatnonzero(is_near[at])
            for place in tried[np.argsort(distances[at, tried])][:_MOST_TRIED]:
                distance = distances[at, place]
                further = is_other[at] & (_OF_STRANGERS * distances[at] >= distance)
                known = np.vstack([turned[at, further], common])
                is_sure = distance <= max(_SAME, _SURELY_OF_STRANGERS * strangers[at, 0])
                if is_sure or _share_detail(own[at], turned[at, place], known):
                    yield int(rows[at]), int(neighbours[rows[at], place])


def _common_patterns(spectra: Spectra) -> Vectors:
    """The main ways in which all the images vary, as vectors."""
    vectors = spectra.reshape(len(spectra), -1)
    count = min(_MOST_PATTERNS, len(vectors) // _IMAGES_PER_PATTERN)
    return np.asarray(np.linalg.eigh(vectors.T @ vectors)[1].T[::-1][:count])


def _neighbours(spectra: Spectra) -> Ints:
    """The nearest to each image in any orientation, among which is the image itself."""
    # Sizes do not change with a flip, nor do their sums and differences across the diagonal with a turn.
    sizes = np.abs(spectra)
    mirrored = sizes.transpose(0, 2, 1)
    unoriented = np.triu(sizes + mirrored) + np.tril(np.abs(sizes - mirrored), -1)
    rows, others, _ = nearest(unoriented.reshape(len(spectra), -1), _NEIGHBOURS + 1)
    neighbours = np.repeat(np.arange(len(spectra))[:, None], min(_NEIGHBOURS + 1, len(spectra)), 1)
    neighbours[rows, np.arange(len(rows)) - np.searchsorted(rows, rows)] = others
    return neighbours


def _turned_to_match(spectra: Spectra, neighbours: Spectra) -> Vectors:
    """Each neighbour as a vector, in that of its eight orientations which is nearest to its image."""
    shape = (*neighbours.shape[:2], -1)
    upright, transposed = neighbours.reshape(shape), neighbours.swapaxes(2, 3).reshape(shape)
    flips = _FLIPS.reshape(len(_FLIPS), -1)
    flipped = (spectra.reshape(len(spectra), 1, -1) * flips).swapaxes(1, 2)
    best = np.concatenate([upright @ flipped, transposed @ flipped], axis=2).argmax(axis=2)
    is_transposed, flip = np.divmod(best, len(flips))
    return np.asarray(np.where(is_transposed[..., None], transposed, upright) * flips[flip])


def _share_detail(one: Vectors, other: Vectors, known: Vectors) -> bool:
    """Among look-alikes, some two come close by chance, but only in what the others have too."""
    basis = np.linalg.qr(known.T)[0]
    first, second = (vector - basis @ (vector @ basis) for vector in (one, other))
    sizes = np.linalg.norm([first, second], axis=1)
    return bool(
        sizes.min() >= _LEAST_DETAIL and first @ second >= _LEAST_SHARED_DETAIL * sizes.prod()
    )
