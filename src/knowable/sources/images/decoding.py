"""Reads an image file of any format, and keeps a thumbnail, a checksum and a few header values."""

import hashlib
import logging
import os
import warnings
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from knowable.errors import InputError
from knowable.progress import announce
from knowable.sources.images.listing import NIBABEL, NOT_DECODED, NUMPY, PILLOW, image_ending
from knowable.tables.images import SIDE, Images

_TAGS = [
    "PatientID",
    "PatientName",
    "PatientBirthDate",
    "IssuerOfPatientID",
    "StudyInstanceUID",
    "SeriesInstanceUID",
    "Modality",
    "InstitutionName",
    "Manufacturer",
    "ManufacturerModelName",
]
# An image is blank if less than this share of it differs from its background.
_LEAST_CONTENT = 0.005
# Below this size a file's time goes on Python, which threads only slow down.
_BYTES_WORTH_A_THREAD = 50_000
# Each thread holds a whole volume.
_MOST_THREADS = 8
# RGB, and RGB with an alpha channel.
_CHANNELS = (3, 4)
# A label map has a value for each structure. One with more, or one saved as JPEG, is still mostly flat.
_MOST_VALUES_IN_A_MASK = 32
_FLAT_SHARE_OF_A_MASK = 0.9
# An array with fewer planes than this holds channels.
_FEWEST_IN_A_STACK = 8
# An array that is this many times longer than it is wide may be a table.
_LONGEST_PICTURE = 3
# Planes are unrelated if neighbours differ by this share of what distant ones do.
_AS_FAR = 0.9

Header = Mapping[str, str]
Planes = NDArray[Any]
"""Pixels whose first two axes are the picture's. Any others are colours, frames or slices."""


@dataclass(frozen=True, eq=False)
class Scan:
    header: Header = field(default_factory=dict)
    """Empty unless the file is DICOM."""
    checksum: str | None = None
    thumbnail: NDArray[np.float16] | None = None
    levels: tuple[float, float] = (0, 0)
    is_blank: bool = False
    is_array_of_many: bool = False
    """Whether it is an `.npy` file that could hold many pictures or rows, and not one volume."""
    has_unrelated_planes: bool = False


def read_scans(files: Sequence[Path]) -> list[Scan]:
    """One for each file. That of a file which cannot be decoded has no checksum."""
    _require_libraries({image_ending(file.name) for file in files})
    announce(f"Reading {len(files):,} images")
    sizes = [file.stat().st_size for file in files[:: len(files) // 20 + 1] if _exists(file)]
    with _quietly():
        if sum(sizes) <= _BYTES_WORTH_A_THREAD * len(sizes):
            return list(map(_read, files))
        with ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_THREADS)) as pool:
            return list(pool.map(_read, files))


def as_images(files: Sequence[Path], scans: Sequence[Scan]) -> Images:
    thumbnails = np.zeros((len(scans), SIDE, SIDE), dtype=np.float16)
    for row, scan in enumerate(scans):
        if scan.thumbnail is not None:
            thumbnails[row] = scan.thumbnail
    return Images(
        files,
        thumbnails,
        np.array([scan.levels for scan in scans], dtype=float).reshape(-1, 2),
        [scan.checksum for scan in scans],
        np.array([scan.is_blank for scan in scans], dtype=bool),
    )


def _require_libraries(endings: set[str]) -> None:
    modules = {"pillow": "PIL"}
    if endings & {*NIBABEL}:
        modules["nibabel"] = "nibabel"
    if endings - {*PILLOW, *NIBABEL, *NUMPY, *NOT_DECODED}:
        modules["pydicom"] = "pydicom"
    if missing := [name for name, module in modules.items() if not find_spec(module)]:
        raise InputError(
            f"Reading these images needs {' and '.join(missing)}, from the images extra: "
            'pip install ".[images]".'
        )


@contextmanager
def _quietly() -> Iterator[None]:
    """The libraries' warnings about a file quote its path and its header."""
    level = logging.root.manager.disable
    logging.disable(logging.CRITICAL)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(level)


def _exists(file: Path) -> bool:
    return os.path.isfile(file)  # noqa: PTH113, as Path.is_file raises on some names


def _read(file: Path) -> Scan:
    header: dict[str, str] = {}
    try:
        planes = _decode(file, header)
        scan = _summarise(planes, header)
        return _as_array(scan, planes) if image_ending(file.name) in NUMPY else scan
    except Exception:
        # A damaged file makes a decoder raise almost anything. It is counted as unread.
        return Scan(header)


def could_be_mask(file: Path) -> bool:
    """Whether it has few values, or flat areas and little else, or cannot be read."""
    _require_libraries({image_ending(file.name)})
    try:
        with _quietly():
            planes = _decode(file, {})
            is_flat = np.mean(planes[1:] == planes[:-1]) >= _FLAT_SHARE_OF_A_MASK
            return bool(is_flat or len(np.unique(planes)) <= _MOST_VALUES_IN_A_MASK)
    except Exception:
        return True


def _decode(file: Path, header: dict[str, str]) -> Planes:
    ending = image_ending(file.name)
    if ending in NOT_DECODED or not _exists(file):
        raise ValueError("There is nothing to decode.")
    if ending in PILLOW:
        return _from_pillow(file)
    if ending in NIBABEL:
        return _from_nibabel(file)
    if ending in NUMPY:
        return _picture_first(np.load(file, mmap_mode="r", allow_pickle=False))
    return _from_dicom(file, header)


def _as_array(scan: Scan, planes: Planes) -> Scan:
    """In a volume, a slice is more like the next than like a distant one. In a stack it is not."""
    height, width, *rest = planes.shape
    count = max(rest, default=1)
    if count < _FEWEST_IN_A_STACK:
        is_table = max(height, width) > _LONGEST_PICTURE * min(height, width)
        return replace(scan, is_array_of_many=is_table)
    stack = np.moveaxis(planes, 2 + rest.index(count), 0)
    some = np.arange(0, count - 1, count // _FEWEST_IN_A_STACK)
    drawn = stack[some].astype(np.float32)
    near, far = (np.abs(drawn - stack[(some + step) % count]).mean() for step in (1, count // 2))
    return replace(scan, is_array_of_many=True, has_unrelated_planes=bool(near > _AS_FAR * far))


def _from_pillow(file: Path) -> Planes:
    from PIL import Image, ImageSequence

    def pixels(frame: Image.Image) -> Planes:
        if frame.has_transparency_data:
            white = Image.new("RGBA", frame.size, "white")
            frame = Image.alpha_composite(white, frame.convert("RGBA"))
        is_plain = frame.mode in ("L", "RGB", "F") or frame.mode.startswith("I")
        return np.asarray(frame if is_plain else frame.convert("RGB"))

    with Image.open(file) as image:
        frames = [pixels(frame) for frame in ImageSequence.Iterator(image)]
    # A TIFF may hold smaller previews beside its pages.
    return np.stack([frame for frame in frames if frame.shape == frames[0].shape], axis=-1)


def _from_nibabel(file: Path) -> Planes:
    import nibabel
    from numpy.lib.recfunctions import structured_to_unstructured

    image: Any = nibabel.loadsave.load(file)
    # A series of volumes can take gigabytes, and its first volume tells it from any other.
    first = (..., *[0] * len(image.shape[3:]))
    voxels = np.asarray(image.dataobj[first])
    if 1 in voxels.shape:
        voxels = voxels.squeeze()
    return structured_to_unstructured(voxels) if voxels.dtype.names else voxels


def _from_dicom(file: Path, header: dict[str, str]) -> Planes:
    """Fills `header` first, since it names the patient even where the pixels cannot be decoded."""
    import pydicom
    from pydicom.pixels.utils import pixel_array

    dataset = pydicom.dcmread(file, force=True)
    header |= {tag: str(dataset.get(tag) or "").strip() for tag in _TAGS}
    if "TransferSyntaxUID" not in dataset.file_meta:
        dataset.file_meta.TransferSyntaxUID = pydicom.uid.ImplicitVRLittleEndian
    pixels = pixel_array(dataset)
    if int(dataset.get("NumberOfFrames") or 1) > 1:
        pixels = np.moveaxis(pixels, 0, -1)
    # In MONOCHROME1, the lowest value is white.
    is_negative = dataset.get("PhotometricInterpretation") == "MONOCHROME1"
    return pixels.max() - pixels if is_negative else pixels


def _picture_first(array: NDArray[Any]) -> Planes:
    """An array does not say which axes are the picture's. They are the two longest that adjoin."""
    array = array.squeeze()
    shape = array.shape
    first = max(
        range(len(shape) - 1),
        key=lambda axis: (
            shape[axis] == shape[axis + 1] > max(_CHANNELS),
            min(shape[axis], shape[axis + 1]),
        ),
    )
    return np.moveaxis(array, (first, first + 1), (0, 1))


def _summarise(planes: Planes, header: Header) -> Scan:
    from PIL import Image

    planes = np.ascontiguousarray(planes).reshape(planes.shape[0], planes.shape[1], -1)
    checksum = hashlib.sha256(f"{planes.shape} {planes.dtype}".encode())
    checksum.update(planes.data)
    if planes.dtype.kind in "fc":
        planes = np.nan_to_num(planes.real, posinf=0, neginf=0)
    # Colours are averaged into grey, and so are the slices of a volume into one picture.
    grey = planes.mean(axis=2, dtype=np.float32)
    small = np.asarray(Image.fromarray(grey).resize((SIDE, SIDE), Image.Resampling.LANCZOS), float)
    mean, spread = float(small.mean()), float(small.std())
    if not np.isfinite(spread):
        return Scan(header)
    is_blank = bool(np.mean((planes != planes[0, 0]).any(axis=2)) < _LEAST_CONTENT)
    # Frames may cancel out, and leave a flat picture of an image that is not blank.
    thumbnail = (small - mean) / spread if np.ptp(grey) and spread else np.zeros_like(small)
    # 128 bits leave no chance of two images sharing a checksum.
    return Scan(
        header, checksum.hexdigest()[:32], thumbnail.astype(np.float16), (mean, spread), is_blank
    )
