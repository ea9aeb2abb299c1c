"""Formulas that reproduce a column from the rest of the table.

Each is found on a few rows, and believed only once it has held on all of them.
"""

from knowable.learning.derived.encodings import find_encodings
from knowable.learning.derived.formula import Formula
from knowable.learning.derived.scalings import find_scalings
from knowable.learning.derived.windows import find_windows

__all__ = ["Formula", "find_encodings", "find_scalings", "find_windows"]
