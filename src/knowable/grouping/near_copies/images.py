"""Image files that show one picture, however it was resized, recompressed, flipped or turned."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import imagehash
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from knowable.stats.variables import Ints

from .candidates import nearest
from .null_distribution import NullTail, random_pairs

# The hash keeps this many frequencies each way. The usual 8 give only 64 bits, which leaves less
# room between copies and different pictures of one kind.
_SIDE = 12
_BITS = _SIDE**2
# Unrelated hashes differ in half of their bits. These bounds on the radius are judgements: lower
# misses resized and recompressed copies, and higher pairs different pictures with one layout.
_ALWAYS_NEAR = 0.07 * _BITS
_NEVER_NEAR = 0.18 * _BITS
# Between those bounds, the radius is halfway to the distance at which the null tail starts.
_OF_NULL_DISTANCE = 0.5
# The candidates for each orientation. A larger set of copies is still joined, through its members.
_NEIGHBOURS = 6


def link_images(paths: Sequence[Path], seed: int) -> tuple[Ints, Ints, list[int]]:
    """Pairs of positions in `paths`, and the positions of those that could not be read."""
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        hashed = list(pool.map(_hashes, paths))
    unreadable = [place for place, turns in enumerate(hashed) if turns is None]
    read = np.delete(np.arange(len(paths)), unreadable)
    if len(read) < 2:
        return read, read, unreadable
    every = np.stack([turns for turns in hashed if turns is not None])
    _, firsts, same = np.unique(every[:, 0], axis=0, return_index=True, return_inverse=True)
    distinct = every[firsts]
    turned, others, distances = nearest(distinct[:, 0], _NEIGHBOURS, np.concatenate(distinct))
    near = distances <= _radius(distinct, seed)
    ones = np.append(firsts[turned[near] // distinct.shape[1]], firsts[same.ravel()])
    return read[ones], np.append(read[firsts[others[near]]], read), unreadable


def _radius(hashes: NDArray[np.uint8], seed: int) -> float:
    """Pictures of one kind, such as chest films, all resemble one another, and get less room."""
    if len(hashes) < 2:
        return _ALWAYS_NEAR
    # 100,000 pairs leave ten beyond the furthest quantile that the tail reads.
    ones, others = random_pairs(len(hashes), seed, 100_000)
    distances = np.bitwise_count(hashes[ones] ^ hashes[others, :1]).sum(axis=2).min(axis=1)
    null_distances = np.append(distances[distances > _ALWAYS_NEAR], _BITS)
    usual = -NullTail.of(-1.0 * null_distances, len(hashes)).score
    return float(np.clip(_OF_NULL_DISTANCE * usual, _ALWAYS_NEAR, _NEVER_NEAR))


def _hashes(path: Path) -> NDArray[np.uint8] | None:
    """The perceptual hash of the picture in each of its eight orientations."""
    if not os.path.isfile(path):  # noqa: PTH113, as Path.is_file raises on some names
        return None
    try:
        with Image.open(path) as image:
            # The perceptual hash itself works on an image of four times its side.
            small = _grey(image).resize((4 * _SIDE, 4 * _SIDE), Image.Resampling.LANCZOS)
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        return None
    # Stretched to the full range, since a cast to bytes would turn a 16-bit scan all white.
    pixels = np.nan_to_num(np.asarray(small))
    small = Image.fromarray(((pixels - pixels.min()) * 255 / (np.ptp(pixels) or 1)).astype("uint8"))
    turns = [small, *map(small.transpose, Image.Transpose)]
    return np.stack([np.packbits(imagehash.phash(turn, _SIDE).hash) for turn in turns])


def _grey(image: Image.Image) -> Image.Image:
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("F")
