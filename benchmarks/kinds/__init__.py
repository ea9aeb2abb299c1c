"""Kinds of leak. Each changes an honest study, on a `share` of its rows; with none, it is the twin.

A kind returns the check that should find it, and for an exact one the count that it should give.
"""

from . import basic, copies, dependence, formulas, meaning, sites, targets  # noqa: F401
from .case import KINDS, Case

__all__ = ["KINDS", "Case"]
