"""A picture as a PNG, for places that take no SVG."""

import os
from pathlib import Path

from knowable.errors import InputError


def is_png(file: str | os.PathLike[str]) -> bool:
    """Whether a picture's file is to be a PNG, and not an SVG."""
    suffix = Path(file).suffix.lower()
    if suffix not in (".svg", ".png"):
        raise InputError(f"Cannot write {file}: its name must end in .svg or .png.")
    return suffix == ".png"


def to_png(svg: str) -> bytes:
    try:
        from resvg_py import svg_to_bytes
    except ImportError:
        raise InputError('A PNG needs the png extra: pip install ".[png]". Or write SVG.') from None
    return bytes(svg_to_bytes(svg_string=svg, zoom=2))
