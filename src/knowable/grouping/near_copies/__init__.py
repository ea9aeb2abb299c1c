"""Rows, texts, images and embeddings that are nearer to one another than chance allows."""

from .search import Near, near_duplicates

__all__ = ["Near", "near_duplicates"]
