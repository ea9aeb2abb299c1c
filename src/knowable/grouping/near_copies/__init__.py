"""Rows, texts, images and embeddings that are nearer to one another than chance allows."""

from knowable.grouping.row_hashes import can_resemble
from knowable.tables import Data


def can_be_compared(data: Data) -> bool:
    """Whether the rows are images, or say enough for two of them to be nearly the same."""
    return bool(data.sources.image_examples) or can_resemble(data)
