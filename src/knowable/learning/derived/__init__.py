"""Formulas that reproduce a column from the rest of the table.

Each is found on a few rows, and then tried on all of them.
"""

from knowable.learning.derived.features import formulas
from knowable.learning.derived.formula import FEWEST_ROWS, Formula
from knowable.learning.derived.windows import numeric_features

__all__ = ["FEWEST_ROWS", "Formula", "formulas", "numeric_features"]
