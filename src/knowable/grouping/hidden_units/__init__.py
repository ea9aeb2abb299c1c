"""Entities that nobody declared."""

from .support import Proposal, proposals

__all__ = ["Proposal", "proposals"]
