"""Finds the recipe that reproduces a feature from the records, and how far that recipe reads.

`guesses` lists plausible recipes, `screening` tries them on the few examples in `histories`, and
`trials` tries the best on every row. `search` alternates the two, and `outcomes` judges the result.
"""

from knowable.learning.recognition.histories import columns_to_search
from knowable.learning.recognition.outcomes import Outcome, Recognised, recognise

__all__ = ["Outcome", "Recognised", "columns_to_search", "recognise"]
