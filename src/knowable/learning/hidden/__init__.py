"""Entities that nobody declared."""

from knowable.learning.hidden.support import Proposal, proposals

__all__ = ["Proposal", "proposals"]
