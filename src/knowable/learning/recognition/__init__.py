"""Finds the recipe that reproduces a feature from the records, and how far that recipe reads."""

from knowable.learning.recognition.search import Recognised, recognise

__all__ = ["Recognised", "recognise"]
