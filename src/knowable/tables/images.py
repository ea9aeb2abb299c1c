"""What is kept of image files once they are read."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from knowable.engines import Column
from knowable.findings import Text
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
class OtherReading:
    """Another way to read from the paths or headers whose the images are."""

    numbers: Ints
    """Rows with one number would be of one subject."""
    shared: str
    """Completes "They share ...". It is shown in reports, and so holds nothing of the user's."""
    is_identifier: bool = False
    """Whether what is shared is written as subjects are, and not as an age or a counter is."""
    is_likely: bool = False
    """Whether it stays in doubt even if neither the pictures nor the labels speak for it."""
    remedy: Text | None = None
    """Set where declaring the inferred subjects does not settle it."""


@dataclass(frozen=True, eq=False)
class Doubts:
    """Where the inferred subjects may be wrong."""

    are_guessed: bool = False
    """Whether neither a header nor a known naming says that they are subjects."""
    may_be_classes: bool = False
    only_studies: int = 0
    """The images whose subject is a DICOM study, for want of a patient."""
    readings: tuple[OtherReading, ...] = ()


@dataclass(frozen=True, eq=False)
class ImageExamples:
    """The examples, where each is an image."""

    images: Images
    """One for each row."""
    path: Column
    inferred: frozenset[str]
    """The keys of `[examples]` that the study left open, and that were filled in from the files."""
    doubts: Doubts
