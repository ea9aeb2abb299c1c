"""What is kept of image files once they are read."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from knowable.engines import Column
from knowable.stats.variables import Floats, Ints, Mask

# The side of a thumbnail. It shows enough to tell two scans apart, in 2 kB.
SIDE = 32


@dataclass(frozen=True, eq=False)
class Images:
    files: Sequence[Path]
    thumbnails: NDArray[np.float16]
    """Grey, and each with a mean of 0 and a standard deviation of 1. Zeros for an unread file."""
    levels: Floats
    """The mean and the standard deviation that each thumbnail had."""
    checksums: Sequence[str | None]
    """Of all of an image's pixels, whatever its header says. None if they could not be read."""
    is_blank: Mask
    """Images with next to nothing on them, which are alike without being copies."""

    @property
    def is_read(self) -> Mask:
        return np.array([checksum is not None for checksum in self.checksums], dtype=bool)

    def pixels(self) -> Floats:
        """A row for each image, for a model: its thumbnail at half the side, and its two levels."""
        half = SIDE // 2
        small = self.thumbnails.reshape(-1, half, 2, half, 2).mean(axis=(2, 4), dtype=np.float32)
        # Scanners' units differ by orders of magnitude, and may be negative.
        return np.column_stack([small.reshape(len(small), -1), np.arcsinh(self.levels)])


@dataclass(frozen=True, eq=False)
class ImageExamples:
    """The examples, where each is an image."""

    images: Images
    """One for each row."""
    path: Column
    inferred: frozenset[str]
    """The keys of `[examples]` that the study left open, and that were filled in from the files."""
    namesakes: Ints | None = None
    """Rows with one number have one name for their subject, yet were taken for several people."""
