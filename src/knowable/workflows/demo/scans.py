"""Invented scans, split by slice. Their labels are drawn at random, so there is nothing to learn."""

import io
from importlib.util import find_spec

import numpy as np
from scipy.ndimage import gaussian_filter

from knowable.errors import InputError

_PATIENTS, _SLICES, _SIDE = 160, 6, 32


def files_of_scans() -> dict[str, bytes]:
    if not find_spec("PIL"):
        raise InputError('The scans need the images extra: pip install ".[images]".')
    from PIL import Image

    rng = np.random.default_rng(0)
    down, across = np.meshgrid(*[np.linspace(-1, 1, _SIDE)] * 2)
    is_head = np.hypot(down, across) < 0.85
    files = {}
    for patient in range(1, _PATIENTS + 1):
        label = rng.choice(["healthy", "tumour"])
        # Each head has a texture of its own, which changes slowly from slice to slice.
        texture = gaussian_filter(rng.normal(size=(_SLICES, _SIDE, _SIDE)), (2, 1.5, 1.5))
        volume = is_head * (130 + 25 * texture / texture.std()) + rng.normal(8, 4, texture.shape)
        for number, pixels in enumerate(volume.clip(0, 255).astype(np.uint8), 1):
            side, png = "test" if rng.random() < 0.25 else "train", io.BytesIO()
            Image.fromarray(pixels).save(png, "PNG")
            files[f"scans/{side}/{label}/patient{patient:03}_slice{number}.png"] = png.getvalue()
    return files
