"""Formulas that reproduce a column from the rest of the table.

Each is found on a few rows, and believed only once it has held on all of them.
"""

from knowable.learning.derived.features import formulas
from knowable.learning.derived.formula import Formula

__all__ = ["Formula", "formulas"]
